//! An ONNX file, on its way in and back out.

use tallygrad::{
    Code, Error, Result, Shape, TensorType,
    program::{Builder, Optionals},
    train::{Model, ModelFile, Scaling},
};
use tallygrad_onnx::{Onnx, Options};
use tallygrad_tests::formats::SETTINGS;

use crate::{accepted, training::train};

pub fn seeds() -> Vec<Vec<u8>> {
    let models = [Model::mlp(3, &[4], 2), Model::cnn([4, 4, 1], 2), branching()];
    let export = |model| {
        let mut file = ModelFile::untrained(model?, 0)?;
        let width = file.model.prediction().arguments().last().and_then(|ty| ty.shape.dim(1));
        let numbers = Vec::from_iter((1..=width.unwrap_or(0)).map(|it| it as f32));
        let (shifts, divisors) = (numbers.clone().into(), numbers.into());
        file.scaling = Some(Scaling::PerFeature { shifts, divisors });
        Onnx::export(&file)?.encode()
    };
    models.map(|model| export(model).expect("it is valid")).into()
}

fn branching() -> Result<Model> {
    let mut b = Builder::new(Optionals::On);
    let x = b.input(TensorType::f32([Shape::ANY, 3]))?;
    let total = b.reduce_sum(x, &[0, 1], false)?;
    let y =
        b.cond(total, |b| b.dense("a", x, 2), |b| b.dense("b", x, 2).and_then(|y| b.gelu(y)))?;
    Model::classifier(b, x, y)
}

/// The file's length chooses the options.
pub fn run(bytes: &[u8]) -> bool {
    let mut options = Options::default();
    match bytes.len() % 8 {
        0 => options.head = Some(3),
        1 => options.lora = Some(2),
        2 => options.train_statistics = true,
        _ => {}
    }
    let absent = &mut |_: &str| Err(Error::new(Code::InvalidArgument, "there is no such file"));
    let Some(onnx) = accepted(Onnx::decode(bytes.into(), absent)) else { return false };
    let imported = accepted(onnx.import(&options));
    let Some(imported) = imported.or_else(|| accepted(onnx.import(&Options::default()))) else {
        accepted(onnx.predictor(&options));
        return false;
    };
    train(imported.file.model.training(), SETTINGS);
    if let Some(exported) = accepted(Onnx::export(&imported.file)) {
        let again = exported.encode().and_then(|bytes| Onnx::decode(bytes, absent));
        again.and_then(|it| it.predictor(&Options::default())).expect("an export can be read");
    }
    true
}
