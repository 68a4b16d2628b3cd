//! ONNX models going in and out, with arrays, tables and images.

#[path = "../common/mod.rs"]
mod common;
mod export;
mod graph;
mod predict;
mod train;
mod units;

use common::Folder;
use graph::{F32, Graph};

/// A run that leaves the weights all but as they are.
const STILL: &str = "--epochs 1 --optimizer sgd --lr 1e-20";

/// `net`, which is right on all of `data.npz`, and `sequence`, which takes any number of steps.
fn folder() -> Folder {
    let folder = Folder::new();
    let net = Graph::new("1 4", F32, "1 4").identity("a", "body", "x", 4).node("b = Relu a");
    net.identity("c", "last", "b", 4).node("y = Softmax c").save(&folder, "net");
    let sequence = Graph::new("batch steps 4", F32, "batch steps 4").identity("a", "mix", "x", 4);
    sequence.node("y = Tanh a").save(&folder, "sequence");
    let unsupported = Graph::new("batch n", F32, "batch n").node("a = Det x").node("y = NonZero a");
    unsupported.save(&folder, "unsupported");
    folder.write_classes("data.npz", &[20, 4], 4);
    folder
}

fn printed(folder: &Folder, args: &str) -> (Option<i32>, String, String) {
    let output = folder.run(args);
    let [out, log] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    (output.status.code(), out, log)
}

#[test]
fn inspect_lists_a_model_even_if_a_size_is_unknown_or_it_is_unsupported() {
    let folder = folder();
    let (status, text, _) = printed(&folder, "inspect net --rows 2");
    for line in [
        "  x f32[1, 4]\n",
        "  last.weight f32[4, 4]  weight\n",
        "MatMul 2, Relu 1",
        "to train every",
    ] {
        assert!(status == Some(0) && text.contains(line), "{text}");
    }
    let (status, text, _) = printed(&folder, "inspect sequence");
    assert!(
        status == Some(0) && text.contains("mix.weight") && text.contains("--dim steps="),
        "{text}"
    );
    assert!(printed(&folder, "inspect sequence --dim steps=5").1.contains("to predict: "));
    let (status, text, log) = printed(&folder, "inspect unsupported");
    assert!(status == Some(1) && text.contains("Det 1"), "{text}");
    assert!(log.contains("a_node") && log.contains("y_node"), "{log}");
}

#[test]
fn what_cannot_work_is_refused_before_the_data_is_opened() {
    let folder = folder();
    folder.write("cut", &folder.read("net")[..40]);
    folder.write("text.onnx", "no model is in here");
    folder.write("page.onnx", "<!DOCTYPE html>");
    for (args, cause) in [
        ("train --model text.onnx", "it is not an ONNX model"),
        ("predict --model page.onnx", "a web page"),
        ("train --model unsupported", "y_node"),
        ("predict --model unsupported", "y_node"),
        ("train --model cut", "truncated"),
        ("train --model net --only lost", "no tensor or layer \"lost\""),
        ("train --model net --train-statistics", "no batch norm"),
        ("train --model net --dim steps=3", "no row has a free dimension steps"),
        ("train --model net --dim steps", "expected a name and a size"),
        ("train --model cnn --head", "--init"),
        ("train --lora 2", "--lora is for ONNX models"),
        ("predict --model net --outputs net", "the model comes from it"),
    ] {
        folder.fails(&format!("{args} --data missing"), cause);
    }
    folder.fails("predict --model net --data data.npz --outputs data.npz", "cannot write data.npz");
}
