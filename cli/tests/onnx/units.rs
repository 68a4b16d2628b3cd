//! A model gets its inputs and labels in the units that it learned, through every file and flag.

use std::fs;

use tallygrad_data::npy::Dtype;
use tallygrad_onnx::Onnx;

use crate::{
    STILL,
    common::Folder,
    folder,
    graph::{F32, Graph},
    printed,
};

fn assert_close(found: &[f32], expected: &[f32], case: &str) {
    let is_close = |(a, b): (&f32, &f32)| (a - b).abs() <= 1e-4 * b.abs().max(1.0);
    let is_same = found.len() == expected.len() && found.iter().zip(expected).all(is_close);
    assert!(is_same, "{case}: {found:?} is not {expected:?}");
}

fn open(folder: &Folder, name: &str) -> Onnx {
    Onnx::open(&folder.0.path().join(name)).unwrap()
}

/// `pooled`, which gives each channel's mean, and the same pictures as `images` and `bytes.npz`.
fn pictures() -> Folder {
    let (folder, mut x, mut y) = (Folder::new(), Vec::new(), Vec::new());
    for (class, name) in ["a", "b", "c"].into_iter().enumerate() {
        let path = folder.0.path().join("images").join(name);
        fs::create_dir_all(&path).unwrap();
        for at in 0..4 {
            let colour = [0, 1, 2].map(|channel| if channel == class { 204 - at } else { 51 });
            let image = image::RgbImage::from_pixel(2, 2, image::Rgb(colour));
            image.save(path.join(format!("{at}.png"))).unwrap();
            x.extend(colour.iter().flat_map(|&it| [f32::from(it); 4]));
            y.push(class as f32);
        }
    }
    for (name, dtype) in [("bytes.npz", Dtype::U8), ("floats.npz", Dtype::F32)] {
        folder.write_npz(name, &[("x", dtype, &[12, 3, 2, 2], &x), ("y", Dtype::I64, &[12], &y)]);
    }
    let pooled = Graph::new("batch 3 2 2", F32, "batch 3").node("a = GlobalAveragePool x");
    pooled.node("b = Flatten a").identity("y", "last", "b", 3).save(&folder, "pooled");
    folder
}

#[test]
fn the_scaling_inside_an_export_is_replaced_and_not_added_to() {
    let folder = folder();
    let outputs = |model: &str| folder.outputs(&format!("--model {model} --data data.npz")).values;
    for scale in ["--scale 4", "--scale standard"] {
        for out in ["first.onnx", "first"] {
            folder.train(&format!("--model net --data data.npz {scale} {STILL} --out {out}"));
        }
        for start in [
            "first.onnx".into(),
            "first.onnx --init first".into(),
            format!("first.onnx {scale}"),
            format!("first {scale} --lora 2"),
        ] {
            folder.train(&format!("--model {start} --data data.npz {STILL} --out again.onnx"));
            assert_close(&outputs("again.onnx"), &outputs("first"), &start);
            let [first, again] = ["first.onnx", "again.onnx"].map(|it| open(&folder, it));
            assert_eq!(first.operations(), again.operations(), "{start}");
        }
        assert_close(&outputs("first.onnx --scale 2"), &outputs("net --scale 2"), scale);
    }
}

#[test]
fn an_exported_table_model_trains_as_its_file_does_and_keeps_its_columns_under_a_head() {
    let folder = Folder::new();
    let town = |row: usize| ["Bern", "Oslo"][row % 2];
    let table = |header: &str, row: &dyn Fn(usize) -> String| {
        header.to_owned() + &String::from_iter((0..40).map(row))
    };
    let priced = |row| format!("{row},{},{}.5\n", town(row), 5000 + 100 * row);
    folder.write("prices.csv", table("size,town,price\n", &priced));
    let named = |row| format!("{},{},{row}\n", ["small", "large"][row / 20], town(row));
    folder.write("kinds.csv", table("kind,town,size\n", &named));
    folder.train("--model mlp:8 --data prices.csv --out file");
    assert!(folder.run("export --model file --out file.onnx").status.success());

    let [file, onnx] = ["file", "file.onnx"].map(|model| {
        folder.train(&format!("--model {model} --data prices.csv --optimizer sgd --out out.onnx"));
        folder.outputs("--model out.onnx --data prices.csv").values
    });
    assert_close(&onnx, &file, "sgd");
    let head = "--model file.onnx --head --lr 0.05 --out new.onnx";
    let summary = folder.train(&format!("{head} --data prices.csv"));
    assert!(summary["test_rmse"].as_f64() < Some(100.0), "{summary}");
    folder.train(&format!("{head} --data kinds.csv"));
    assert!(!open(&folder, "new.onnx").operations().contains_key("Mul"));
    let rows = folder.predict("--model new.onnx --data prices.csv");
    assert_eq!([&rows[1][0], &rows[40][0]], ["small", "large"]);
    folder.refuses(&format!("{head} --data kinds.csv --label town"), "one of the model's features");
}

#[test]
fn a_scale_takes_the_place_of_255_in_training_and_in_predicting() {
    let folder = pictures();
    let first = |args: &str| folder.outputs(&format!("--model {args} --data images")).values[0];
    for (flag, red, top) in [("", 0.8, 1), ("--scale none", 204.0, 255), ("--scale 255", 0.8, 255)]
    {
        let log =
            folder.log(&format!("--model pooled --data images {flag} {STILL} --out out.onnx"));
        let (_, _, other) =
            printed(&folder, &format!("predict --model pooled --data images {flag}"));
        let says =
            |log: &str| [',', ';'].iter().any(|end| log.contains(&format!("0 to {top}{end}")));
        assert!(says(&log) && says(&other), "{log}{other}");
        assert_close(&[first(&format!("pooled {flag}")), first("out.onnx")], &[red; 2], flag);
    }
    folder.refuses("--model pooled --data images --scale 2 --mean 0.5", "cannot apply");
}

#[test]
fn a_model_that_was_trained_on_arrays_gets_the_same_pictures_alike() {
    let folder = pictures();
    let outputs =
        |model: &str, data: &str| folder.outputs(&format!("--model {model} --data {data}")).values;
    for job in [
        "bytes.npz",
        "bytes.npz --scale 255",
        "floats.npz --scale 255",
        "floats.npz --scale standard",
    ] {
        for out in ["out", "out.onnx"] {
            folder.train(&format!("--model pooled --data {job} {STILL} --out {out}"));
            let expected = outputs(out, "bytes.npz");
            assert_close(&outputs(out, "images"), &expected, job);
            folder.train(&format!("--model {out} --data images {STILL} --out again.onnx"));
            for data in ["images", "bytes.npz", "floats.npz"] {
                assert_close(&outputs("again.onnx", data), &expected, job);
            }
        }
    }
}

#[test]
fn a_models_first_images_are_recorded_and_outlast_a_head() {
    let folder = pictures();
    for out in ["out", "out.onnx"] {
        folder.train(&format!("--model pooled --data floats.npz {STILL} --out {out}"));
        folder.train(&format!(
            "--model {out} --data images --mean 0.5 --std 0.1 {STILL} --out a.onnx"
        ));
        assert_close(&folder.outputs("--model a.onnx --data images").values[..1], &[3.0], out);
        assert_eq!(folder.predict("--model a.onnx --data images")[12][1], "c");
    }
    folder.train("--model a.onnx --data bytes.npz --head --epochs 1 --out b.onnx");
    let [before, after] = ["a.onnx", "b.onnx"].map(|it| open(&folder, it).about().scaling);
    assert!(before.is_some() && format!("{before:?}") == format!("{after:?}"), "{after:?}");
}
