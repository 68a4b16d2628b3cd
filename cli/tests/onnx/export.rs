//! Models that leave as ONNX.

use tallygrad_data::npy::Dtype;

use crate::{
    STILL, folder,
    graph::{F32, Graph},
    printed,
};

#[test]
fn a_built_in_model_predicts_alike_as_onnx_and_goes_on_training() {
    let folder = folder();
    let rows = (0..40).map(|row| {
        format!("{},{},{}\n", 100 + row, ["Bern", "Oslo"][row % 2], ["cat", "dog"][row / 20])
    });
    folder.write("pets.csv", "kg,town,kind\n".to_owned() + &String::from_iter(rows));
    for label in ["kind", "kg"] {
        let job = format!(
            "--data pets.csv --label {label} --task {}",
            if label == "kg" { "regress" } else { "classify" }
        );
        let first = folder.train(&format!("{job} --model mlp:4 --out model"));
        folder.train(&format!("{job} --model mlp:4 --out direct.onnx"));
        assert!(folder.run("export --model model --out converted.onnx").status.success());
        assert_eq!(folder.read("converted.onnx"), folder.read("direct.onnx"));

        let [own, onnx] = ["model", "direct.onnx"]
            .map(|it| folder.outputs(&format!("--model {it} --data pets.csv")));
        assert!(
            own.values.iter().zip(&onnx.values).all(|(a, b)| (a - b).abs() < 1e-4),
            "{own:?} {onnx:?}"
        );
        // The held-out rows are the same under another seed, and the scaling is applied once.
        let again = folder.train(&format!("--data pets.csv --model direct.onnx --seed 5 {STILL}"));
        let field = if label == "kg" { "test_rmse" } else { "test_accuracy" };
        assert!((again[field].as_f64().unwrap() - first[field].as_f64().unwrap()).abs() < 1e-4);
        if label == "kind" {
            assert_eq!(
                folder.predict("--model direct.onnx --data pets.csv"),
                folder.predict("--model model --data pets.csv")
            );
        }
    }
}

#[test]
fn a_scaling_that_was_asked_for_goes_into_the_graph() {
    let folder = folder();
    folder.write_npz("one.npz", &[("x", Dtype::F32, &[1, 4], &[0.0, 4.0 * 3_f32.ln(), 0.0, 0.0])]);
    folder.train(&format!("--model net --data data.npz --scale 4 {STILL} --out trained.onnx"));
    assert!(folder.run("export --model net --scale 4 --out converted.onnx").status.success());
    for model in ["trained.onnx", "converted.onnx", "net --scale 4"] {
        assert_eq!(folder.predict(&format!("--model {model} --data one.npz"))[1], ["1", "0.5000"]);
    }
}

#[test]
fn a_checkpoint_becomes_onnx_and_an_import_becomes_firmware() {
    let folder = folder();
    folder.train("--model net --data data.npz --epochs 2 --checkpoint run --out trained.onnx");
    assert!(folder.run("export --model net --init run --out restored.onnx").status.success());
    let [trained, restored] = ["trained", "restored"]
        .map(|it| folder.outputs(&format!("--model {it}.onnx --data data.npz")));
    assert_eq!(trained.values, restored.values);
    assert!(
        folder
            .run("export --model net --data data.npz --only last --out board --examples rows")
            .status
            .success()
    );
    tallygrad::train::Export::load(&folder.read("board")).unwrap();
    folder.fails("export --model net --out net.onnx --examples rows", "--examples is for firmware");
}

#[test]
fn with_no_data_a_model_keeps_what_its_weights_need() {
    let folder = folder();
    let export = |args: &str| {
        let (status, _, log) = printed(&folder, &format!("export {args}"));
        assert_eq!(status, Some(0), "{log}");
        log
    };
    let outputs = |model: &str| folder.outputs(&format!("--model {model} --data data.npz")).values;
    let job = "--data data.npz --epochs 3 --lr 0.05";
    folder.train(&format!("--model net {job} --scale 4 --lora 2 --out adapted"));
    assert!(export("--model net --init adapted --out a.onnx").contains("adapters are merged"));
    assert_eq!(outputs("a.onnx"), outputs("adapted"));

    export("--model net --out plain.safetensors");
    assert_eq!(outputs("plain.safetensors"), outputs("net"));
    folder.train(&format!("--model plain.safetensors {job} --lora 2 --checkpoint run --out b"));
    let log = export("--model plain.safetensors --lora 2 --init run --out b.onnx");
    assert!(log.contains("pass its --data and flags"), "{log}");
    assert_eq!(outputs("b.onnx"), outputs("b"));
    folder.fails("export --model net --mean imagenet --out c.onnx", "need --data");
}

#[test]
fn no_output_replaces_what_a_model_needs() {
    let folder = folder();
    let parted = Graph::new("batch 4", F32, "batch 4").external("w", &[4, 4], "weights");
    parted.node("y = MatMul x w").save(&folder, "parted");
    folder.write("weights", [0; 64]);
    for command in ["predict --outputs", "train --metrics", "train --out", "export --out"] {
        folder.fails(
            &format!("{command} weights --model parted --data data.npz"),
            "holds the weights",
        );
    }
    assert_eq!(folder.read("weights"), [0; 64]);
    folder.refuses("--model net --data data.npz --out net --checkpoint run", "resuming");
}
