//! What a model predicts, for others to be compared with.

use std::{fs, path::Path, process::Command};

use fastrand::Rng;
use serde_json::json;
use tallygrad_core::{
    DType, Result, View, ViewMut,
    launch::{Executable, Frame},
    program::Interpreter,
    train::{ModelFile, Scaling},
};
use tallygrad_onnx::Onnx;

use super::models;

/// Some rows of each input, with integers and booleans as their values.
pub fn inputs(file: &ModelFile, rows: usize) -> Vec<Vec<f32>> {
    let mut rng = Rng::with_seed(rows as u64);
    let input = |ty: tallygrad_core::TensorType| {
        let values = (0..ty.with_rows(rows).shape.elements().unwrap()).map(|_| match ty.dtype {
            DType::F32 => 2.0 * rng.f32() - 1.0,
            _ => f32::from(rng.u8(..2)),
        });
        values.collect()
    };
    file.model.prediction().arguments().skip(1).map(input).collect()
}

/// The prediction from features that are not scaled yet, in the label's own units.
pub fn predict(file: &ModelFile, rows: usize, inputs: &[Vec<f32>]) -> Result<Vec<f32>> {
    let (program, mut words) = (file.model.prediction(), vec![file.weights.clone()]);
    words.extend_from_slice(inputs);
    for (at, x) in words[1].iter_mut().enumerate() {
        match &file.scaling {
            Some(Scaling::Divide(divisor)) => *x /= divisor,
            Some(Scaling::PerFeature { shifts, divisors }) => {
                *x = (*x - shifts[at % shifts.len()]) / divisors[at % shifts.len()];
            }
            _ => {}
        }
    }
    let types = Vec::from_iter(program.arguments().map(|ty| ty.with_rows(rows)));
    for (_, words) in types.iter().zip(&mut words).filter(|(ty, _)| ty.dtype != DType::F32) {
        words.iter_mut().for_each(|word| *word = f32::from_bits(*word as u32));
    }
    let arguments = types.iter().zip(&words).map(|(&ty, words)| View::from_words(ty, words));
    let arguments = arguments.collect::<Result<Vec<_>>>()?;
    let shape = program.outputs().next().unwrap().shape.with_rows(rows);
    let (mut y, mut arena) =
        (vec![0.0; shape.elements().unwrap()], vec![0.0; program.arena_len(rows)?]);
    let mut outputs = [ViewMut::f32(shape, &mut y)?];
    Interpreter::new(program.clone()).run(&mut Frame::new(&arguments, &mut outputs, &mut arena))?;

    let schema = file.schema.as_deref().map(|json| serde_json::from_str(json).unwrap());
    let target: &serde_json::Value = &schema.unwrap_or(json!({}))["target"];
    if let [Some(divisor), Some(shift)] = ["divisor", "shift"].map(|name| target[name].as_f64()) {
        y.iter_mut().for_each(|y| *y = *y * divisor as f32 + shift as f32);
    }
    Ok(y)
}

/// The model files of earlier releases, of which some have no graph.
pub fn released() -> Vec<(String, ModelFile)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let folders = ["tests/formats/v1", "tests/formats/v1/graphs", "cli/tests/formats/v1"];
    let paths = folders.into_iter().flat_map(|it| fs::read_dir(root.join(it)).unwrap());
    let paths = paths.map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_some_and(|it| it == "safetensors"));
    let load = |path: &Path| ModelFile::load(&fs::read(path).unwrap()).unwrap();
    paths.map(|path| (format!("v1-{}", path.file_stem().unwrap().display()), load(&path))).collect()
}

#[test]
#[ignore = "needs a $PYTHON that has onnx and onnxruntime"]
fn onnx_accepts_them_and_onnxruntime_agrees() -> Result<()> {
    let mut files = released();
    files.extend(models::built_in()?.into_iter().map(|(name, file)| (name.into(), file)));
    files.push(("inputs".into(), models::several_inputs()?));
    for seed in 0..8 {
        files.push((format!("random-{seed}"), models::random(seed)?));
        files.push((format!("saliency-{seed}"), models::saliency(seed)?));
    }
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("built");
    _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    for (name, file) in &files {
        let cases = [1, 3].map(|rows| {
            let inputs = inputs(file, rows);
            json!({ "rows": rows, "expected": predict(file, rows, &inputs).unwrap(), "inputs": inputs })
        });
        fs::write(folder.join(format!("{name}.onnx")), Onnx::export(file)?.encode()?).unwrap();
        fs::write(folder.join(format!("{name}.json")), json!(cases).to_string()).unwrap();
    }
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/built/check.py");
    let mut python = Command::new(std::env::var_os("PYTHON").unwrap_or("python3".into()));
    assert!(python.arg(script).arg(&folder).status().unwrap().success());
    Ok(())
}
