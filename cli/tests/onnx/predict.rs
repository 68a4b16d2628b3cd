//! Predictions, and `--outputs`.

use tallygrad_data::npy::Dtype;

use crate::{
    folder,
    graph::{F32, Graph, I8},
    printed,
};

#[test]
fn outputs_are_as_the_graph_gives_them_and_need_no_labels() {
    let folder = folder();
    let x = [0.0, 3_f32.ln(), 0.0, 0.0];
    folder.write_npz("one.npz", &[("x", Dtype::F32, &[1, 4], &x)]);
    folder.train(&format!("--model net --data data.npz {} --out file", crate::STILL));
    for model in ["net", "file"] {
        let args = format!("--model {model} --data one.npz");
        let outputs = folder.outputs(&args);
        assert!(outputs.shape == [1, 4] && (outputs.values[1] - 0.5).abs() < 1e-6, "{outputs:?}");
        assert_eq!(folder.predict(&args)[1], ["1", "0.5000"]);
    }
    assert_eq!(printed(&folder, "predict --model net --data one.npz").2, "");
    assert_eq!(
        printed(&folder, "predict --model net --data data.npz").2,
        "data.npz: accuracy 1.0000, 20 of 20\n"
    );
    folder.write_classes("steps.npz", &[3, 5, 4], 2);
    assert_eq!(folder.outputs("--model sequence --data steps.npz").shape, [3, 5, 4]);
}

#[test]
fn a_quantized_output_keeps_its_type_and_gives_probabilities() {
    let folder = folder();
    let graph = Graph::new("batch 2", I8, "batch 2")
        .tensor("scale", &[], &[1.0 / 256.0])
        .byte("zero", -128);
    graph.node("p = Softmax x").node("y = QuantizeLinear p scale zero").save(&folder, "bytes");
    folder.write_npz("one.npz", &[("x", Dtype::F32, &[1, 2], &[0.0, 3_f32.ln()])]);
    let outputs = folder.outputs("--model bytes --data one.npz");
    assert_eq!((outputs.dtype, outputs.values), (Dtype::I8, vec![-64.0, 64.0]));
    assert_eq!(folder.predict("--model bytes --data one.npz")[1], ["1", "0.7500"]);
}

#[test]
fn one_output_is_a_class_after_a_sigmoid_and_otherwise_a_number() {
    let folder = folder();
    Graph::new("batch 1", F32, "batch 1").node("y = Sigmoid x").save(&folder, "binary");
    Graph::new("batch 1", F32, "batch 1").node("y = Neg x").save(&folder, "number");
    folder.write_npz("one.npz", &[("x", Dtype::F32, &[1, 1], &[-(3_f32.ln())])]);
    assert_eq!(folder.predict("--model binary --data one.npz")[1], ["0", "0.7500"]);
    assert_eq!(folder.predict("--model number --data one.npz")[1], [3_f32.ln().to_string()]);
    assert_eq!(
        folder.predict("--model number --data one.npz --task classification")[1],
        ["1", "0.7500"]
    );
}

#[test]
fn several_sigmoids_are_each_a_probability() {
    let folder = folder();
    Graph::new("batch 2", F32, "batch 2").node("y = Sigmoid x").save(&folder, "each");
    folder.write_npz("one.npz", &[("x", Dtype::F32, &[1, 2], &[0.0, 3_f32.ln()])]);
    let row = folder.predict("--model each --data one.npz --probabilities").remove(1);
    assert_eq!(row, ["1", "0.7500", "0.5000", "0.7500"]);
}

#[test]
fn an_output_has_its_rows_where_the_graph_puts_them() {
    let folder = folder();
    Graph::new("batch 3", F32, "3 batch").node("y = Transpose x").save(&folder, "turned");
    folder.write_npz("two.npz", &[("x", Dtype::F32, &[2, 3], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0])]);
    let outputs = folder.outputs("--model turned --data two.npz");
    assert_eq!((outputs.shape, outputs.values), (vec![3, 2], vec![1.0, 4.0, 2.0, 5.0, 3.0, 6.0]));
}

#[test]
fn a_model_that_mixes_rows_is_run_as_one_batch() {
    let folder = folder();
    Graph::new("batch 2", F32, "batch 2").node("y = Softmax x axis:0").save(&folder, "mixing");
    folder.write_npz("rows.npz", &[("x", Dtype::F32, &[4, 2], &[1.0; 8])]);
    assert_eq!(folder.outputs("--model mixing --data rows.npz").values, [0.25; 8]);
    assert!(
        printed(&folder, "predict --model mixing --data rows.npz --outputs o")
            .2
            .contains("one batch")
    );
    folder.fails("predict --model mixing --data rows.npz", "--outputs");
}
