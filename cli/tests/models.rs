//! The cnn, and model files going in and out.

mod common;

use std::fs;

use common::Folder;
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

    // Another seed holds out other rows, but the model keeps the scaling that it was trained with.
    let second = folder.train(&format!("--model fresh {flags} --seed 1 --out again"));
    assert!(second["loss"].as_f64() < first["loss"].as_f64());
    let scaling = |name| match ModelFile::load(&fs::read(folder.0.path().join(name)).unwrap())
        .unwrap()
        .scaling
    {
        Some(tallygrad::train::Scaling::PerFeature { shifts, .. }) => shifts.to_vec(),
        other => panic!("{other:?}"),
    };
    assert_eq!(scaling("fresh"), scaling("again"));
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
    folder.refuses("--model pets", "the model takes [f32[?, 2], i32[?]], but the data's features and labels are [f32[?, 64], i32[?]]");
    folder.refuses("--model pets --data other.csv", "its class 1 is dog, but the data's is eel");
    folder.refuses("--model cnn --data pets.csv", "2 features are not a square image");
    folder.write(
        "narrow",
        ModelFile::untrained(Model::mlp(64, &[], 3).unwrap(), 0).unwrap().encode().unwrap(),
    );
    folder.refuses("--model narrow", "not a score for each of 10 classes");

    let bytes = fs::read(folder.0.path().join("pets")).unwrap();
    for (contents, cause) in [
        (&[][..], "empty"),
        (&bytes[..bytes.len() - 4], "truncated"),
        (b"1,2,3,4,5,6", "not a safetensors file"),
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
