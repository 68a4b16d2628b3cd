//! Exporting models that did not come from ONNX, and importing them again.

mod models;
mod reference;

use tallygrad::Trainer;
use tallygrad_core::{
    Code, Result, Shape, TensorType,
    program::{Builder, Init, Optionals, Parameters, Window},
    train::{Examples, Model, ModelFile, Optimizer, Scaling, Settings},
};
use tallygrad_onnx::{Array, Imported, Onnx, Options, Role, Task};

use self::reference::{inputs, predict};

const ROWS: usize = 3;

fn exported(file: &ModelFile) -> Result<Onnx> {
    Onnx::decode(Onnx::export(file)?.encode()?, &mut |name| panic!("{name} is external"))
}

fn assert_close(found: &[f32], expected: &[f32], name: &str) {
    let most = expected.iter().fold(0.0, |most, it| it.abs().max(most));
    let is_close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 1e-5 * most);
    assert!(is_close && found.len() == expected.len(), "{name}: {found:?} is not {expected:?}");
}

/// Checks that the whole graph gives the model's prediction.
fn assert_runs(file: &ModelFile, name: &str) -> Result<()> {
    let (onnx, given) = (exported(file)?, inputs(file, ROWS));
    let types = file.model.prediction().arguments().skip(1);
    let arrays = onnx.inputs().into_iter().zip(types).zip(&given).map(|((port, ty), values)| {
        Array::new(port.element, ty.shape.with_rows(ROWS).dims().collect(), values.clone())
    });
    let outputs =
        onnx.run(&Vec::from_iter(arrays)).unwrap_or_else(|error| panic!("{name}: {error}"));
    assert_close(&outputs[0].values, &predict(file, ROWS, &given)?, name);
    Ok(())
}

/// Imports a model of one input again. It must predict the same, and train just the parameters.
fn round_trip(file: &ModelFile, name: &str) -> Result<Imported> {
    let mut options = Options::default();
    options.task = Some(Task::Regression);
    let back = exported(file)?.import(&options).unwrap_or_else(|error| panic!("{name}: {error}"));
    let given = inputs(file, ROWS);
    assert_close(&predict(&back.file, ROWS, &given)?, &predict(file, ROWS, &given)?, name);
    // The scalars only choose branches, so nothing could train them.
    for tensor in back.tensors.iter().filter(|it| !it.shape.is_empty()) {
        let is_parameter = file.model.parameters().get(&tensor.name).is_some();
        assert_eq!(tensor.role == Role::Weight, is_parameter, "{name}: {}", tensor.name);
    }
    Ok(back)
}

fn gradient_len(model: &Model) -> Option<usize> {
    model.training().outputs().next()?.shape.elements()
}

#[test]
fn built_in_models_come_back_with_their_scaling_applied_once() -> Result<()> {
    for (name, file) in models::built_in()? {
        let back = round_trip(&file, name)?;
        assert_eq!(gradient_len(&back.model()?), Some(file.weights.len()), "{name}");
        let scaling = file.scaling.clone().or(Some(Scaling::Divide(1.0)));
        assert_eq!(format!("{:?}", back.file.scaling), format!("{scaling:?}"), "{name}");
        let [first, again] = [&file, &back.file].map(|it| exported(it).unwrap());
        assert_eq!(first.operations(), again.operations(), "{name}");
        assert!(again.about().scaling.is_none(), "{name}");
        let unscaled = first.unscaled()?;
        assert_eq!(unscaled.encode()?, unscaled.unscaled()?.encode()?, "{name}");
        assert_runs(&back.file, name)?;
    }
    Ok(())
}

#[test]
fn a_cnn_is_written_as_the_usual_nodes() -> Result<()> {
    let onnx = exported(&models::built_in()?[1].1)?;
    let ports = [onnx.inputs(), onnx.outputs()].concat();
    let ports = Vec::from_iter(ports.iter().map(ToString::to_string));
    assert_eq!(ports, ["x f32[rows, 144]", "y f32[rows, 3]"]);
    assert_eq!(
        format!("{:?}", onnx.operations()).replace('"', ""),
        "{Add: 3, Constant: 4, Conv: 2, Div: 1, MatMul: 1, MaxPool: 2, Relu: 2, Reshape: 4, Transpose: 2}"
    );
    let tensors = onnx.import(&Options::default())?.tensors;
    assert_eq!(tensors.iter().find(|it| it.name == "conv0.weight").unwrap().shape, [8, 2, 3, 3]);
    Ok(())
}

#[test]
fn random_graphs_come_back_and_train_as_they_did() -> Result<()> {
    for seed in 0..30 {
        let (file, name) = (models::random(seed)?, format!("seed {seed}"));
        let (back, given) = (round_trip(&file, &name)?.file, inputs(&file, ROWS));
        let data = Examples::vector_regression(12, given[0].clone(), 2, vec![1.0; 2 * ROWS])?;
        let trained = |file: &ModelFile| {
            let ModelFile { model, weights, .. } = file;
            let settings = Settings::new(Optimizer::sgd(0.01).clipped(1.0)).batch(ROWS).epochs(2);
            let trainer =
                Trainer::new(model.executable(), model.parameters(), data.clone(), settings);
            let weights = trainer.weights(weights.clone()).run()?.weights;
            predict(&ModelFile::new(model.clone(), weights), ROWS, &given)
        };
        let expected = trained(&file)?;
        assert_ne!(expected, predict(&file, ROWS, &given)?);
        assert_close(&trained(&back)?, &expected, &name);
    }
    Ok(())
}

#[test]
fn the_files_of_earlier_releases_are_exported() -> Result<()> {
    let files = reference::released();
    assert!(files.iter().any(|(_, file)| file.model.graph().is_none()));
    files.iter().try_for_each(|(name, file)| assert_runs(file, name))
}

#[test]
fn several_inputs_keep_their_types_and_only_the_first_is_scaled() -> Result<()> {
    let file = models::several_inputs()?;
    let ports = Vec::from_iter(exported(&file)?.inputs().iter().map(ToString::to_string));
    assert_eq!(ports, ["x0 f32[rows, 2, 3]", "x1_1 i32[rows, 2]", "x2 bool[rows, 2, 1]"]);
    assert_runs(&file, "several")
}

#[test]
fn a_scaling_goes_in_front_of_an_imported_model_however_often_it_is_given() -> Result<()> {
    let mut file = models::built_in()?.remove(0).1;
    let scaling = file.scaling.clone();
    for _ in 0..2 {
        file = exported(&file)?.import(&Options::default())?.file;
        file.scaling = scaling.clone();
        assert_runs(&file, "rescaled")?;
    }
    Ok(())
}

#[test]
fn a_program_that_reads_the_flat_weights_itself_is_exported() -> Result<()> {
    let mut g = Builder::new(Optionals::On);
    let (flat, x) = (g.input(TensorType::f32([5]))?, g.input(TensorType::f32([Shape::ANY, 3]))?);
    let y = g.slice(flat, &[1], [3]).and_then(|middle| g.mul(x, middle))?;
    let (program, mut parameters) = (g.compile(&[flat, x], &[y])?, Parameters::new());
    parameters.add("a", [2], Init::Stored)?;
    parameters.add("b", [1, 3], Init::Stored)?;
    assert_runs(
        &models::weighted(Model::from_programs(parameters, program.clone(), program)?),
        "flat",
    )
}

#[test]
fn what_cannot_be_written_is_refused_with_its_cause() -> Result<()> {
    let assert_refused = |file: &ModelFile, cause: &str| {
        let error = Onnx::export(file).unwrap_err();
        assert_eq!(error.code(), Code::InvalidArgument);
        assert!(error.to_string().contains(cause), "{error}");
    };
    let mut file = models::built_in()?.remove(2).1;
    file.schema = Some(models::REGRESSION.replace("150.5", "1e300"));
    assert_refused(&file, "the label's shift is not an f32");
    file.schema = Some("{".into());
    assert_refused(&file, "schema is damaged");
    let (shifts, divisors) = (vec![0.0; 3].into(), vec![1.0; 3].into());
    (file.schema, file.scaling) = (None, Some(Scaling::PerFeature { shifts, divisors }));
    assert_refused(&file, "not for rows of 4 features");

    let mut window = Window::default();
    window.padding = [[2, 0]; 2];
    let pooled = models::regressor(4, |g, x| {
        g.reshape(x, [Shape::ANY, 2, 2, 1]).and_then(|x| g.max_pool_within(x, [2, 2], &window))
    });
    assert_refused(&pooled?, "max_pool with a window that is all padding");

    let mut g = Builder::new(Optionals::On);
    let x = g.input(TensorType::f32([Shape::ANY, 1]))?;
    let y = g.dense("out", x, 1).and_then(|y| g.dropout(y, 0.5))?;
    let (program, parameters) = (g.compile(&[x], &[y])?, g.parameters().clone());
    let noisy = Model::from_programs(parameters, program.clone(), program)?;
    assert_refused(&models::weighted(noisy), "the operation dropout_mask cannot be written");
    Ok(())
}
