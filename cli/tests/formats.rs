//! The files in `tests/formats` were written by a release of the program, and every later one must
//! read them. If a test here fails, change the code and not the file.

mod common;

use common::Folder;

/// With `--epochs 40`, this wrote the classifier, and with `--label size` too, the regressor. The
/// checkpoint is of `--epochs 20`.
const RUN: &str = "--data table.csv --model mlp:3 --lr 0.05";

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("table.csv", include_bytes!("formats/v1/table.csv"));
    folder.write("checkpoint", include_bytes!("formats/v1/checkpoint.bin"));
    folder.write("classifier", include_bytes!("formats/v1/classifier.safetensors"));
    folder.write("regressor", include_bytes!("formats/v1/regressor.safetensors"));
    folder
}

#[test]
fn the_models_match_columns_fill_gaps_and_predict_as_they_did() {
    let folder = folder();
    folder.write("new.csv", "town,size,kind\nOslo,1,cat\nBern,13,dog\nRome,,dog\n");
    let predict = |model| folder.predict(&format!("--model {model} --data new.csv"));
    assert_eq!(
        predict("classifier")[1..],
        [["cat", "0.9994"], ["dog", "1.0000"], ["cat", "0.6329"]]
    );
    assert_eq!(predict("regressor")[1..], [["1.58914"], ["12.12314"], ["13.42580"]]);
}

#[test]
fn the_checkpoint_resumes_to_the_classifiers_weights() {
    let log = folder().run(&format!("train {RUN} --epochs 40 --resume checkpoint"));
    let [report, log] = [log.stdout, log.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(log.contains("resuming after 20 of 40 steps"), "{log}");
    assert!(report.ends_with("f8b9097b98aafba43a8868f49a6385b2623994ddefdf747f136bab6902e9af1f\n"));
}

/// Their fingerprints cover the first weights and, for a model file, its program as it was frozen.
#[test]
fn the_checkpoints_of_frozen_and_continued_runs_resume_to_the_weights_of_unbroken_ones() {
    const TUNED: &str = "aa082fcc509c6b372eeeffe98a8b7700cd48cf6f76c00daf26a6558da7bf4dc6";
    let runs: [(&[u8], _, _); 4] = [
        (
            include_bytes!("formats/v1/frozen-checkpoint.bin"),
            "--model mlp:3,2 --lr 0.05 --optimizer adamw --freeze dense0,dense2.bias --epochs 30",
            "c0c350d6720a7335ce7d160ea2905e2a9336af8dda3c8f3ea223c2da416a3fd6",
        ),
        (
            include_bytes!("formats/v1/init-checkpoint.bin"),
            "--model mlp:3 --init classifier --freeze dense0 --epochs 10",
            TUNED,
        ),
        (
            include_bytes!("formats/v1/tuned-checkpoint.bin"),
            "--model classifier --freeze dense0 --epochs 10",
            TUNED,
        ),
        (
            include_bytes!("formats/v1/continued-checkpoint.bin"),
            "--model classifier --epochs 10",
            "5baab5ac18cd7f244d5c8e867aba73bcbb64350c8083847ce63e0282a5ab6b54",
        ),
    ];
    let folder = folder();
    for (checkpoint, run, hash) in runs {
        folder.write("checkpoint", checkpoint);
        let output = folder.run(&format!("train --data table.csv {run} --resume checkpoint"));
        let [report, log] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert!(log.contains("resuming after"), "{run}: {log}");
        assert!(report.trim_end().ends_with(hash), "{run}: {report}");
    }
}

#[test]
fn inspect_lists_a_models_parameters_and_columns() {
    let report = String::from_utf8(folder().run("inspect classifier --rows 8").stdout).unwrap();
    for line in ["dense0.weight f32[3, 3]", "classes: cat, dog", "town: one of Bern, Oslo"] {
        assert!(report.contains(line), "{report}");
    }
}

/// Firmware that is already in the field reads it.
#[test]
fn a_shard_is_written_as_it_was() {
    let folder = folder();
    assert!(folder.run("export --data table.csv --shard shard").status.success());
    assert_eq!(folder.read("shard"), include_bytes!("formats/v1/shard.bin"));
}
