//! Weights are given features and labels in the units that they have learned from.

mod common;

use common::Folder;
use safetensors::SafeTensors;
use tallygrad::train::{Export, Model, ModelFile, Scaling};

/// A run that leaves the weights all but as they are.
const STILL: &str = "--epochs 1 --optimizer sgd --lr 1e-20";

fn load(folder: &Folder, name: &str) -> ModelFile {
    ModelFile::load(&folder.read(name)).unwrap()
}

/// Saves a model's weights again as `bare`, which records nothing else, and as another tool would.
fn strip(folder: &Folder, name: &str) {
    let (file, bytes) = (load(folder, name), folder.read(name));
    folder.write("bare", ModelFile::new(file.model, file.weights).encode().unwrap());
    let tensors = SafeTensors::deserialize(&bytes).unwrap().tensors();
    folder.write("foreign", safetensors::serialize(tensors, None).unwrap());
}

#[test]
fn trained_weights_that_record_no_scaling_get_none_unless_it_is_asked_for() {
    let folder = Folder::new();
    let accuracy = |args: &str| folder.train(&format!("{args} {STILL}"))["test_accuracy"].clone();
    // With its biases frozen, they are as constant as an untrained model's.
    let raw = folder.train("--model mlp:32 --scale none --freeze *.bias --epochs 5 --out raw");
    strip(&folder, "raw");
    for start in [
        "--model raw",
        "--model bare",
        "--model mlp:32 --init bare",
        "--model mlp:32 --init foreign",
    ] {
        assert_eq!(accuracy(start), raw["test_accuracy"], "{start}");
        assert_ne!(accuracy(&format!("{start} --scale standard")), raw["test_accuracy"], "{start}");
    }
    assert!(folder.log(&format!("--model bare {STILL} --out again")).contains("are not rescaled"));
    assert!(matches!(load(&folder, "again").scaling, Some(Scaling::Divide(1.0))));
    assert!(folder.run("export --model bare --out board").status.success());
    let board = folder.read("board");
    let scaling =
        Export::load(&board).unwrap().scaling(&mut [0.0; 128]).map(|it| format!("{it:?}"));
    assert_eq!(scaling.unwrap(), "Some(Divide(1.0))");

    let standard = folder.train("--model mlp:32 --epochs 5 --out standard");
    strip(&folder, "standard");
    assert_eq!(accuracy("--model mlp:32 --init foreign"), standard["test_accuracy"]);
    assert!(
        folder.log(&format!("--model mlp:32 --init foreign {STILL}")).contains("pass --scale none")
    );
}

#[test]
fn an_untrained_model_is_standardised_whatever_its_seed() {
    let folder = Folder::new();
    let file = ModelFile::untrained(Model::mlp(64, &[4], 10).unwrap(), u64::MAX - 5).unwrap();
    folder.write("fresh", file.encode().unwrap());
    assert!(folder.log(&format!("--model fresh {STILL} --out out")).contains("it is untrained"));
    assert!(matches!(load(&folder, "out").scaling, Some(Scaling::PerFeature { .. })));
}

#[test]
fn a_trained_regression_keeps_the_units_of_its_labels() {
    let folder = Folder::new();
    let rows = (0..40).map(|row| format!("{row},{}\n", 2.0 * row as f32 + 0.5));
    folder.write("line.csv", "x,y\n".to_owned() + &String::from_iter(rows));
    let file = ModelFile::new(Model::mlp_regressor(1, &[]).unwrap(), vec![0.5, 2.0]);
    folder.write("line", file.encode().unwrap());
    let summary = folder.train(&format!("--model line --data line.csv {STILL} --out again"));
    assert_eq!(summary["test_rmse"], 0.0);
    assert_eq!(folder.predict("--model again --data line.csv")[4], ["6.500000"]);
}

#[test]
fn a_trained_classifier_with_no_names_keeps_its_numbers_on_data_that_lacks_a_class() {
    let folder = Folder::new();
    folder.write(
        "some.csv",
        String::from_iter((0..20).map(|row| ["0,1,0,1\n", "0,0,1,2\n"][row % 2])),
    );
    let identity = [0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0];
    let file = ModelFile::new(Model::mlp(3, &[], 3).unwrap(), identity.into());
    folder.write("model", file.encode().unwrap());
    assert_eq!(
        folder.train(&format!("--model model --data some.csv {STILL}"))["test_accuracy"],
        1.0
    );
}

#[test]
fn init_brings_the_scaling_of_its_first_layer_if_the_columns_are_the_same() {
    let folder = Folder::new();
    let table = |header: &str, from: usize| {
        let rows = (from..40).map(|row| format!("{row},{}\n", row as f32 * 1.5 + 0.25));
        format!("{header}\n{}", String::from_iter(rows))
    };
    folder.write("all.csv", table("x,y", 0));
    folder.write("high.csv", table("x,y", 30));
    folder.write("other.csv", table("z,y", 30));
    folder.train("--data all.csv --model mlp:4 --out old");
    folder.train(&format!("--data high.csv --model mlp:4 --init old {STILL} --out new"));
    let predict = |model| folder.predict(&format!("--model {model} --data all.csv"));
    assert_eq!(predict("new"), predict("old"));
    let log = folder.log(&format!("--data other.csv --model mlp:4 --init old {STILL}"));
    assert!(log.contains("trained on other columns"), "{log}");
}

#[test]
fn a_checkpoint_is_not_resumed_with_another_scaling() {
    let folder = Folder::new();
    folder.train("--model mlp:2 --epochs 1 --scale 16 --checkpoint run");
    folder.train("--model mlp:2 --epochs 2 --scale 16 --resume run");
    folder.refuses("--model mlp:2 --epochs 3 --resume run", "cannot resume");
    folder.refuses("--scale 0", "expected standard, none or a number");
}
