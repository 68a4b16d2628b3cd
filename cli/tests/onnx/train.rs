//! Fine-tuning.

use std::fs;

use tallygrad::train::{ModelFile, Scaling};
use tallygrad_data::npy::Dtype;
use tallygrad_onnx::{Onnx, Options};

use crate::{
    STILL,
    common::Folder,
    folder,
    graph::{F32, Graph},
    printed,
};

/// The values of a tensor in an ONNX file.
fn tensor(folder: &Folder, file: &str, name: &str) -> Vec<f32> {
    let onnx = Onnx::open(&folder.0.path().join(file)).unwrap();
    let ModelFile { model, weights, .. } = onnx.import(&Options::default()).unwrap().file;
    weights[model.parameters().get(name).unwrap().range.clone()].into()
}

#[test]
fn only_what_is_chosen_changes_and_any_number_of_threads_agree() {
    let (folder, job) =
        (folder(), "--model net --data data.npz --test data.npz --batch 10 --epochs 3");
    let [one, two] =
        [1, 2].map(|it| folder.train(&format!("{job} --only last --threads {it} --out a.ONNX")));
    assert_eq!(one["weights_sha256"], two["weights_sha256"]);
    assert_eq!((&one["steps"], &one["test_accuracy"]), (&6.into(), &1.0.into()));
    let changed = |file| {
        ["body.weight", "last.weight"]
            .map(|it| tensor(&folder, file, it) != tensor(&folder, "net", it))
    };
    assert_eq!(changed("a.ONNX"), [false, true]);
    folder.train(&format!("{job} --lora 1 --only body --out b.onnx"));
    assert_eq!(changed("b.onnx"), [true, false]);

    // A model file keeps its adapters, and its graph's name for the last layer.
    folder.train(&format!("{job} --lora 1 --only body --out adapted"));
    folder.train("--model adapted --data data.npz --epochs 1 --out c.onnx");
    assert_eq!(changed("c.onnx"), [true, false]);
    folder.train(&format!("{job} {STILL} --only last --out plain"));
    folder.train("--model plain --data data.npz --epochs 1 --freeze head --out d.onnx");
    assert!(changed("d.onnx")[0] && tensor(&folder, "d.onnx", "last.weight")[0] == 1.0);
}

#[test]
fn more_classes_need_a_head_and_fewer_are_scored_over_every_output() {
    let folder = folder();
    let x = [[0.0, 0.0, 0.0, 9.0]; 10].concat();
    let labels = |classes| Vec::from_iter((0..10).map(|row| (row % classes) as f32));
    for (name, classes) in [("two.npz", 2), ("five.npz", 5)] {
        folder.write_npz(
            name,
            &[("x", Dtype::F32, &[10, 4], &x), ("y", Dtype::I64, &[10], &labels(classes))],
        );
    }
    assert_eq!(
        folder.train(&format!("--model net --data two.npz --test two.npz {STILL}"))["test_accuracy"],
        0.0
    );
    folder.refuses(
        "--model net --data five.npz",
        "5 classes, but the model has 4 outputs; pass --head",
    );
    folder.train("--model net --data data.npz --epochs 1 --out file");
    for model in ["net", "file"] {
        folder.train(&format!("--model {model} --data five.npz --head --epochs 1 --out five.onnx"));
        assert_eq!(folder.outputs("--model five.onnx --data five.npz").shape, [10, 5]);
    }
}

#[test]
fn the_data_gives_a_sequences_length_each_time() {
    let folder = folder();
    folder.write_classes("short.npz", &[20, 2, 4], 3);
    folder.refuses("--model sequence --data short.npz", "--head");
    folder.refuses("--model sequence --data short.npz --head --dim steps=3", "[20, 2, 4]");
    let summary =
        folder.train("--model sequence --data short.npz --head --lr 0.05 --out tuned.onnx");
    assert_eq!(summary["test_accuracy"], 1.0);

    let pooled = Graph::new("batch 4 steps", F32, "batch 4").node("a = GlobalAveragePool x");
    pooled.node("b = Flatten a").identity("y", "last", "b", 4).save(&folder, "pooled");
    folder.write_classes("short.npz", &[20, 4, 2], 3);
    folder.write_classes("long.npz", &[20, 4, 5], 3);
    folder.train("--model pooled --data short.npz --epochs 1 --out tuned.onnx");
    assert_eq!(folder.outputs("--model tuned.onnx --data long.npz").shape, [20, 4]);
    folder.train("--model tuned.onnx --data long.npz --epochs 1");
}

#[test]
fn a_regression_is_scored_over_all_elements_in_the_labels_units() {
    let folder = folder();
    Graph::new("batch 2", F32, "batch 2").identity("y", "line", "x", 2).save(&folder, "line");
    let (x, y) = ([10.0, 20.0, 12.0, 22.0], [13.0, 21.0, 15.0, 23.0]);
    folder
        .write_npz("pairs.npz", &[("x", Dtype::F32, &[2, 2], &x), ("y", Dtype::F32, &[2, 2], &y)]);
    let summary = folder.train(&format!("--model line --data pairs.npz --test pairs.npz {STILL}"));
    let found =
        ["loss", "test_rmse", "baseline_rmse"].map(|field| summary[field].as_f64().unwrap());
    assert_eq!(found, [5.0, 5_f64.sqrt(), 1.0]);
    let (_, table, log) = printed(&folder, "predict --model line --data pairs.npz");
    assert_eq!(
        (&*table, &*log),
        ("prediction_0,prediction_1\n10,20\n12,22\n", "pairs.npz: RMSE 2.236\n")
    );
    let hot = [0.0, 1.0, 1.0, 0.0];
    folder
        .write_npz("hot.npz", &[("x", Dtype::F32, &[2, 2], &x), ("y", Dtype::F32, &[2, 2], &hot)]);
    let (_, _, log) = printed(&folder, "predict --model line --data hot.npz");
    assert!(log.contains("pass --task classification"), "{log}");

    let summary =
        folder.train("--model mlp:8 --data pairs.npz --test pairs.npz --lr 0.2 --epochs 400");
    assert!(summary["test_rmse"].as_f64() < Some(0.1), "{summary}");
}

#[test]
fn a_table_fills_the_inputs_as_it_is() {
    let folder = folder();
    let rows = (0..20).map(|row| ["5,100,0,0,1\n", "0,100,200,0,2\n"][row % 2]);
    folder.write("table.csv", "a,b,c,d,label\n".to_owned() + &String::from_iter(rows));
    assert_eq!(
        folder.train(&format!("--model net --data table.csv {STILL} --out out.onnx"))["test_accuracy"],
        1.0
    );
    folder.write("new.csv", "d,c,b,a\n9,0,0,0\n");
    assert_eq!(folder.predict("--model out.onnx --data new.csv")[1][0], "3");
    assert_eq!(folder.predict("--model net --data table.csv")[2][0], "2");
}

#[test]
fn a_run_resumes_only_with_the_same_model() {
    let (folder, job) = (folder(), "--model net --data data.npz --head --lora 2");
    folder.train(&format!("{job} --epochs 2 --checkpoint run"));
    for other in ["--lora 1", "--seed 1", "--scale 2"] {
        folder.refuses(&format!("{job} --epochs 4 --resume run {other}"), "cannot resume");
    }
    let [resumed, whole] =
        ["--resume run", ""].map(|it| folder.train(&format!("{job} --epochs 4 {it}")));
    assert_eq!(resumed["weights_sha256"], whole["weights_sha256"]);
}

#[test]
fn images_keep_their_normalisation_through_every_file() {
    let folder = folder();
    for (class, colour) in [("green", [10, 200, 10]), ("red", [200, 10, 10])] {
        let path = folder.0.path().join("images").join(class);
        fs::create_dir_all(&path).unwrap();
        for side in 4..9 {
            let image = image::RgbImage::from_pixel(side, side, image::Rgb(colour));
            image.save(path.join(format!("{side}.png"))).unwrap();
        }
    }
    let pooled = Graph::new("batch 3 h w", F32, "batch 3")
        .node("a = GlobalAveragePool x")
        .node("b = Flatten a");
    pooled.identity("y", "last", "b", 3).save(&folder, "pooled");
    let flags = "--resize 4 --mean imagenet --std 0.5";
    let first = folder.outputs(&format!("--model pooled --data images {flags}")).values;
    assert!((first[1] - (200.0 / 255.0 - 0.456) / 0.5).abs() < 1e-5, "{first:?}");
    for out in ["same.onnx", "same"] {
        folder.train(&format!("--model pooled --data images {flags} {STILL} --out {out}"));
        let again = folder.outputs(&format!("--model {out} --data images")).values;
        assert!(again.iter().zip(&first).all(|(a, b)| (a - b).abs() < 1e-5), "{again:?}");
        folder.train(&format!("--model {out} --data images --head --lr 0.1 --out new"));
        assert!(ModelFile::load(&folder.read("new")).unwrap().schema.unwrap().contains("0.456"));
        assert_eq!(folder.predict("--model new --data images")[10][1], "red");
    }
    for model in ["cnn", "mlp:4"] {
        folder.train(&format!("--model {model} --data images {flags} --lr 0.02 --out built.onnx"));
        let (_, table, log) = printed(&folder, "predict --model built.onnx --data images");
        assert!(table.starts_with("file,prediction") && log.contains("10 of 10"), "{log}");
        folder.train("--model built.onnx --data images --head --only head --lr 0.1 --out new");
        let scaling = ModelFile::load(&folder.read("new")).unwrap().scaling;
        assert!(matches!(scaling, Some(Scaling::PerFeature { .. })), "it is out of the graph");
        assert!(folder.run("export --model new --out new.onnx").status.success());
        assert!(Onnx::open(&folder.0.path().join("new.onnx")).unwrap().about().scaling.is_none());
        assert!(printed(&folder, "predict --model new --data images").2.contains("10 of 10"));
    }
}

#[test]
fn a_model_file_takes_another_length_but_one_run_has_one() {
    let folder = folder();
    let pooled = Graph::new("batch 4 steps", F32, "batch 4").node("a = GlobalAveragePool x");
    pooled.node("b = Flatten a").identity("y", "last", "b", 4).save(&folder, "pooled");
    folder.write_classes("short.npz", &[20, 4, 2], 3);
    folder.write_classes("long.npz", &[20, 4, 5], 3);
    folder.train(&format!("--model pooled --data short.npz {STILL} --out file"));
    let [file, onnx] =
        ["file", "pooled"].map(|it| folder.predict(&format!("--model {it} --data long.npz")));
    assert_eq!(file, onnx);
    folder.train("--model file --data long.npz --epochs 1");
    folder.refuses("--model pooled --data short.npz --test long.npz", "--dim, so pad");
}

#[test]
fn the_head_of_a_model_with_adapters_is_its_last_layer() {
    let folder = folder();
    folder.train(&format!("--model net --data data.npz --lora 1 {STILL} --out adapted"));
    folder.train("--model adapted --data data.npz --only head --epochs 2 --out out.onnx");
    let moved = |name| (tensor(&folder, "out.onnx", name)[0] - 1.0).abs() > 1e-6;
    assert_eq!(["body.weight", "last.weight"].map(moved), [false, true]);
}

#[test]
fn labels_that_are_not_classes_are_explained() {
    let folder = folder();
    let (x, hot) = ([0.5; 40], [1.0; 40]);
    folder.write_npz(
        "numbers.npz",
        &[("x", Dtype::F32, &[10, 4], &x), ("y", Dtype::F32, &[10, 4], &x)],
    );
    folder.write_npz(
        "tags.npz",
        &[("x", Dtype::F32, &[10, 4], &x), ("y", Dtype::I64, &[10, 4], &hot)],
    );
    for out in ["tuned", "tuned.onnx"] {
        folder.train(&format!("--model net --data data.npz {STILL} --out {out}"));
        folder.refuses(&format!("--model {out} --data numbers.npz"), "regression with --head");
        folder.train(&format!("--model {out} --data numbers.npz --head --epochs 1"));
    }
    folder.refuses("--model net --data tags.npz", "pass --task multi-label");
    Graph::new("batch 4", F32, "batch 4").identity("y", "line", "x", 4).save(&folder, "same");
    let summary = folder.train(&format!("--model same --data data.npz --label x {STILL}"));
    assert_eq!(summary["test_rmse"], 0.0);
}
