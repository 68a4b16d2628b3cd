//! The cnn, and model files going in and out.

mod common;

use std::fs;

use common::Folder;
use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use tallygrad::{
    Shape, TensorType,
    train::{Model, ModelFile},
};

#[test]
fn the_cnn_learns_with_the_same_hash_on_one_and_two_threads() {
    let [one, two] = [1, 2].map(|threads| {
        Folder::new().train(&format!("--model cnn --epochs 4 --lr 0.01 --threads {threads}"))
    });
    assert!(one["test_accuracy"].as_f64().unwrap() > 0.9);
    assert_eq!(one["weights_sha256"], two["weights_sha256"]);
}

#[test]
fn a_model_file_trains_as_the_model_that_it_holds() {
    let folder = Folder::new();
    folder.write(
        "fresh",
        ModelFile::untrained(Model::mlp(64, &[8], 10).unwrap(), 0).unwrap().encode().unwrap(),
    );
    let flags = "--epochs 1 --optimizer adamw --weight-decay 0.1 --clip 1";
    let first = folder.train(&format!("--model fresh {flags} --out fresh"));
    assert_eq!(
        first["weights_sha256"],
        folder.train(&format!("--model mlp:8 {flags}"))["weights_sha256"]
    );

    // With the weights all but still, another seed would score higher if it tested on other rows.
    let second = folder.train("--model fresh --epochs 1 --lr 1e-20 --seed 1");
    assert_eq!(second["test_accuracy"], first["test_accuracy"]);
}

#[test]
fn a_trained_model_keeps_its_classes_and_scaling_on_data_that_lacks_a_class() {
    let folder = Folder::new();
    let rows = |classes: &[usize]| {
        String::from_iter(
            (0..60)
                .map(|row| classes[row % classes.len()])
                .map(|class| format!("{class},c{class}\n")),
        )
    };
    folder.write("all.csv", rows(&[0, 1, 2]));
    folder.write("some.csv", rows(&[1, 2]));
    assert_eq!(folder.train("--data all.csv --lr 0.05 --out model")["test_accuracy"], 1.0);
    assert_eq!(
        folder.train("--data some.csv --lr 1e-20 --model model --out model")["test_accuracy"],
        1.0
    );
    let file = ModelFile::load(&fs::read(folder.0.path().join("model")).unwrap()).unwrap();
    assert_eq!(file.classes, ["c0", "c1", "c2"]);
}

#[test]
fn a_fault_in_the_test_rows_does_not_cost_the_weights() {
    let mut graph = tallygrad::builder();
    let x = graph.input(TensorType::f32([Shape::ANY, 1])).unwrap();
    let ids = graph.cast(x, tallygrad::DType::I32).unwrap();
    let logits = graph.embedding("ids", ids, 2, 2).and_then(|x| graph.flatten(x)).unwrap();
    let (mut file, folder) = (
        ModelFile::untrained(Model::classifier(graph, x, logits).unwrap(), 0).unwrap(),
        Folder::new(),
    );
    file.scaling = Some(tallygrad::train::Scaling::Divide(1.0));
    folder.write("model", file.encode().unwrap());
    // One of five rows is held out.
    let saved = (0..5).filter(|&bad| {
        folder.write(
            "ids.csv",
            String::from_iter(
                (0..5).map(|row| format!("{},{}\n", if row == bad { 9 } else { 1 }, row % 2)),
            ),
        );
        let message = String::from_utf8(
            folder.run(&format!("train --model model --data ids.csv --out {bad}")).stderr,
        )
        .unwrap();
        assert!(message.contains("the gather index 9"));
        assert_eq!(
            message.contains("in the test rows"),
            folder.0.path().join(bad.to_string()).exists()
        );
        message.contains("in the test rows")
    });
    assert_eq!(saved.count(), 1);
}

#[test]
fn inspect_prints_the_parameters_operations_and_memory() {
    let mut graph = tallygrad::builder();
    let x = graph.input(TensorType::f32([Shape::ANY, 4])).unwrap();
    let logits = graph.dense("first\x1b", x, 3).and_then(|x| graph.dense("last", x, 2)).unwrap();
    graph.freeze("first\x1b").unwrap();
    let (model, folder) = (Model::classifier(graph, x, logits).unwrap(), Folder::new());
    folder.write("program", model.prediction().as_bytes());
    folder.write("model", ModelFile::untrained(model, 0).unwrap().encode().unwrap());

    let inspect = |args| String::from_utf8(folder.run(args).stdout).unwrap();
    let text = inspect("inspect model");
    for line in [
        "parameters: 23 ",
        "  first\\u{1b}.weight f32[4, 3] at 3, frozen\n",
        "  last.bias f32[2] at 15\n",
        "softmax_cross_entropy",
    ] {
        assert!(text.contains(line), "{text}");
    }
    assert!(
        inspect("inspect program --rows 10")
            .ends_with("memory for 10 rows: an arena of 240 bytes\n")
    );
}

#[test]
fn a_model_that_is_damaged_or_does_not_fit_the_data_gives_one_line() {
    let folder = Folder::new();
    let rows = |labels: [&str; 2]| {
        String::from_iter((0..10).map(|row| format!("{row},1,{}\n", labels[row % 2])))
    };
    folder.write("pets.csv", rows(["cat", "dog"]));
    folder.write("other.csv", rows(["cat", "eel"]));
    folder.train("--data pets.csv --epochs 1 --out pets");
    folder.write("wide.csv", rows(["0,cat", "0,dog"]));
    folder.refuses(
        "--model pets --data wide.csv",
        "the file has 4 columns, but the model takes 2 features and a label",
    );
    folder.refuses(
        "--model pets --data other.csv",
        "line 2: the model was not trained on the label \"eel\"",
    );
    folder.refuses("--model cnn --data pets.csv", "2 features are not a square image");
    folder.write(
        "narrow",
        ModelFile::untrained(Model::mlp(64, &[], 3).unwrap(), 0).unwrap().encode().unwrap(),
    );
    folder.refuses("--model narrow", "not a score for each of 10 classes");

    let bytes = fs::read(folder.0.path().join("pets")).unwrap();
    let mut altered = bytes.clone();
    altered[bytes.len() - 3] ^= 1;
    for (contents, cause) in [
        (&[][..], "empty"),
        (&altered, "the weights do not match their checksum"),
        (&bytes[..bytes.len() - 4], "truncated"),
        (b"1,2,3,4,5,6", "not a safetensors file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
        (b"<!DOCTYPE html>", "a web page"),
        (b"PK\x03\x04", "a zip archive"),
        (&common::gzip(&bytes), "gzipped"),
    ] {
        folder.write("bad", contents);
        folder.refuses("--model bad", cause);
        let output = folder.run("inspect bad");
        assert!(
            output.status.code() == Some(1)
                && String::from_utf8(output.stderr).unwrap().contains(cause)
        );
    }
}

fn tensor(folder: &Folder, file: &str, name: &str) -> Vec<u8> {
    SafeTensors::deserialize(&folder.read(file)).unwrap().tensor(name).unwrap().data().to_vec()
}

#[test]
fn init_takes_weights_by_name_and_freeze_leaves_them_alone() {
    let folder = Folder::new();
    let rows = |classes| {
        String::from_iter((0..30).map(|row| format!("{},{},{}\n", row % 7, row % 5, row % classes)))
    };
    folder.write("two", rows(2));
    folder.write("three", rows(3));
    folder.train("--data two --model mlp:4 --epochs 1 --out first");
    let log = folder
        .log("--data three --model mlp:4 --epochs 1 --init first --freeze dense0.w* --out second");
    assert!(
        log.contains(
            "dense1.weight is [4, 2] in the file, but [4, 3] in the model, so it starts afresh"
        ),
        "{log}"
    );
    folder.train("--data three --model second --epochs 1 --freeze dense1,dense0.bias --out third");
    let same = |a, b, name| tensor(&folder, a, name) == tensor(&folder, b, name);
    assert!(same("first", "second", "dense0.weight") && !same("first", "second", "dense0.bias"));
    assert!(same("second", "third", "dense1.weight") && !same("second", "third", "dense0.weight"));

    let foreign = |name: &str, shape: [usize; 2], value: f32| {
        let bytes = half::bf16::from_f32(value).to_le_bytes().repeat(8);
        let view = TensorView::new(Dtype::BF16, shape.into(), &bytes).unwrap();
        folder.write("foreign", safetensors::serialize([(name, view)], None).unwrap());
        "--data two --model mlp:4 --epochs 1 --init foreign --freeze dense0 --out model"
    };
    folder.train(foreign("dense0.weight", [2, 4], 0.5));
    assert_eq!(tensor(&folder, "model", "dense0.weight"), 0.5_f32.to_le_bytes().repeat(8));
    assert!(folder.log(foreign("dense0.weight", [4, 2], 0.5)).contains("from PyTorch's layout"));
    folder.refuses(foreign("dense0.weight", [8, 1], 0.5), "no layer fits");
    folder.refuses(foreign("dense0.weight", [2, 4], f32::NAN), "has a NaN");
    folder.refuses(
        foreign("fc.weight", [2, 4], 0.5),
        "the file has fc.weight, but the model has dense0.bias",
    );
    folder.refuses("--data two --freeze dense", "there is no parameter \"dense\"");
    folder.refuses("--data two --freeze dense*", "every parameter is frozen");
}

#[test]
fn the_users_metadata_is_kept_by_training_and_by_onnx_and_is_shown() {
    let folder = Folder::new();
    let mut file = ModelFile::untrained(Model::mlp(64, &[], 10).unwrap(), 0).unwrap();
    file.metadata = [("by".into(), "A\n\u{1b}B".into()), ("words".into(), "é".repeat(90))].into();
    folder.write("first", file.encode().unwrap());
    folder.train("--model first --epochs 1 --out second.onnx");
    folder.train("--model second.onnx --epochs 1 --head --out third");
    assert_eq!(ModelFile::load(&folder.read("third")).unwrap().metadata, file.metadata);
    for name in ["second.onnx", "third"] {
        let text = String::from_utf8(folder.run(&format!("inspect {name}")).stdout).unwrap();
        let words = "é".repeat(80);
        let shown = format!("metadata:\n  by: A\\n\\u{{1b}}B\n  words: {words}... (180 bytes)\n");
        assert!(text.contains(&shown), "{text}");
    }
}
