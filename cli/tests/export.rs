//! `tallygrad export`.

mod common;

use common::Folder;
use serde_json::Value;
use tallygrad::{
    Trainer,
    program::{Init, Interpreter, Parameters},
    train::{Dataset, Export, StoredExamples},
};

/// Trains what was exported, as firmware would, and gives the weights' hash.
fn train(folder: &Folder) -> tallygrad::Result<String> {
    let [export, examples] = ["job", "rows"].map(|name| {
        let bytes = folder.read(name);
        let words = bytes.as_chunks().0.iter().map(|&word| u32::from_ne_bytes(word));
        bytemuck::cast_slice(Vec::from_iter(words).leak())
    });
    let export = Export::load(export)?;
    let rows = StoredExamples::load(examples)?.train.scaled(export.scaling_in_place()?.unwrap())?;
    let (mut weights, mut flat) = (vec![0.0; export.parameters()], Parameters::new());
    export.initialise(&mut weights)?;
    flat.add("all", [weights.len()], Init::Stored)?;
    let executable = Interpreter::new(export.training().clone());
    let trained =
        Trainer::new(executable, &flat, rows, export.settings()).weights(weights).run()?;
    Ok(trained.hash().to_string())
}

#[test]
fn an_export_and_its_examples_train_to_the_hash_of_the_same_flags() {
    let folder = Folder::new();
    let rows = (0..40).map(|row| format!("{},{},{}.5\n", row % 7, ["a", "b"][row % 2], 3 * row));
    folder.write("prices.csv", "size,kind,price\n".to_owned() + &String::from_iter(rows));
    folder.train("--model mlp:8 --epochs 1 --out first.safetensors");
    for flags in [
        "--model mlp:32 --optimizer sgd --lr 0.1 --batch 32 --epochs 1 --seed 1",
        "--model first.safetensors --freeze dense0 --epochs 1 --replicas 3 --clip 0.5",
        "--data prices.csv --model mlp:4 --epochs 3",
    ] {
        let output = folder.run(&format!("export {flags} --out job --examples rows --json"));
        let sizes: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(train(&folder).unwrap(), folder.train(flags)["weights_sha256"], "{flags}");
        assert_eq!(sizes["arena_bytes"], 4 * Export::needs(&folder.read("job")).block_len);
        let in_place = Export::needs_in_place(&folder.read("job")).block_len;
        assert_eq!(sizes["arena_in_place_bytes"], 4 * in_place);
        assert_eq!(sizes["arena_bytes"] != 4 * in_place, flags.contains("--freeze"));
        assert_eq!(sizes["examples_bytes"], folder.read("rows").len());
    }
}

#[test]
fn a_shard_has_its_schema_and_every_row() {
    let folder = Folder::new();
    folder.write("rows.csv", "size,kind\n".to_owned() + &"1,pear\n2,fig\n".repeat(5));
    assert!(folder.run("export --data rows.csv --shard shard").status.success());
    let bytes = folder.read("shard");
    let words = Vec::from_iter(bytes.as_chunks().0.iter().map(|&word| u32::from_ne_bytes(word)));
    let line = bytes.iter().position(|&byte| byte == b'\n').unwrap() + 1;
    let (schema, rows) = bytemuck::cast_slice(&words).split_at(line);
    let schema: Value = serde_json::from_slice(schema).unwrap();
    assert_eq!(schema["target"]["classes"], serde_json::json!(["fig", "pear"]));
    let rows = StoredExamples::load(rows).unwrap();
    assert_eq!((rows.train.rows(), rows.test.rows()), (10, 0));
    folder.fails("export --data rows.csv --shard rows.csv", "the training data");
    folder.fails("export --shard shard --out job", "cannot be used with");
}

#[test]
fn no_output_replaces_an_input_or_the_other_output() {
    let folder = Folder::new();
    folder.write("rows.csv", "1,a\n2,b\n".repeat(5));
    folder.write("model", "weights");
    folder.fails("export", "--out");
    folder.fails("export --out job --examples ./job", "must differ");
    folder.fails("export --data rows.csv --out job --examples rows.csv", "the training data");
    folder.fails("export --model model --out model", "the model comes from it");
    folder.fails("export --out nowhere/job", "its folder does not exist");
    assert!(!folder.0.path().join("job").exists());
}
