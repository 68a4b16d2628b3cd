//! Validation, early stopping, schedules and the loss's options.

use serde_json::Value;
use tallygrad::{
    Trainer,
    train::{Loss, Model, Optimizer, Schedule, Settings, Validation},
};
use tallygrad_data::{Csv, Options, Source};

use crate::common::Folder;

/// Two features that say little about the class, of which one row in eight is `rare`.
pub fn noisy(rows: std::ops::Range<usize>) -> String {
    let row = |row: usize| {
        let (is_rare, noise) =
            (row.is_multiple_of(8), |by: usize| (row * row * by % 101) as f32 / 50.0);
        let class = if is_rare { "rare" } else { "usual" };
        format!("{},{},{class}\n", noise(37) + f32::from(is_rare), noise(11))
    };
    "a,b,kind\n".to_owned() + &String::from_iter(rows.map(row))
}

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("rows.csv", noisy(0..200));
    folder.write("other.csv", noisy(200..260));
    folder
}

const JOB: &str = "--data rows.csv --model mlp:32 --lr 0.03 --batch 16";

#[test]
fn a_run_stops_early_and_gives_the_weights_of_its_best_epoch() {
    let folder = folder();
    let flags = "--validate other.csv --epochs 200 --stop-after 3 --metrics log --out model";
    let summary = folder.train(&format!("{JOB} {flags}"));
    let best = summary["best_epoch"].as_u64().unwrap();
    assert_eq!([&summary["epochs"], &summary["kept_epoch"]], [best + 3, best]);
    assert_eq!(summary["stopped_early"], true);
    let plain = folder.train(&format!("{JOB} --epochs {best}"));
    assert_eq!(plain["validation_loss"], Value::Null);
    for field in ["weights_sha256", "test_accuracy"] {
        assert_eq!(summary[field], plain[field]);
    }
    let log = String::from_utf8(folder.read("log")).unwrap();
    let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let losses = Vec::from_iter(lines.map(|line| line["validation_loss"].as_f64().unwrap()));
    assert_eq!(losses.len() as u64, best + 4);
    assert_eq!(summary["validation_loss"], losses.into_iter().reduce(f64::min).unwrap());

    let last = folder.train(&format!("{JOB} --epochs {}", best + 3))["weights_sha256"].clone();
    let watched = format!("{JOB} --validate other.csv --epochs {}", best + 3);
    assert_eq!(folder.train(&watched)["weights_sha256"], last);
    let kept = folder.train(&format!("{watched} --keep-best"));
    assert_eq!(kept["weights_sha256"], summary["weights_sha256"]);
}

#[test]
fn every_option_has_the_bits_of_the_library_through_a_resume() {
    let flags = "--validate 25% --stop-after 4 --schedule cosine:60 --warmup 5 --beta1 0.8 \
        --beta2 0.99 --adam-epsilon 1e-6 --class-weights balanced --label-smoothing 0.1 --seed 3";
    let folder = folder();
    folder.train(&format!("{JOB} {flags} --epochs 3 --checkpoint run"));
    let summary = folder.train(&format!("{JOB} {flags} --epochs 60 --resume run --threads 1"));

    let mut options = Options::default();
    options.split_seed = 3;
    let data = Csv::new("rows", noisy(0..200)).unwrap().split(None, &options).unwrap();
    let (rows, held) = data.train.hold_out_share(0.25, 3).unwrap();
    let loss = Loss::new().balanced(&rows).label_smoothing(0.1);
    let model = Model::mlp(2, &[32], 2).unwrap().with_loss(&loss).unwrap();
    let settings = Settings::new(Optimizer::adam_with(0.03, 0.8, 0.99, 1e-6));
    let settings =
        settings.schedule(Schedule::cosine(None).warm_up(5)).batch(16).epochs(60).seed(3);
    let trainer = Trainer::new(model.executable(), model.parameters(), rows, settings);
    let score = move |weights: &[f32]| Ok(model.score(weights, &held)?.score());
    let trained = trainer.validate(Validation::new().stop_after(4), score).run().unwrap();
    assert_eq!(summary["weights_sha256"], trained.hash().to_string());
    assert_eq!(summary["validation_loss"], trained.kept.unwrap().validation.unwrap().loss);
    assert!(trained.steps < 480 && summary["steps"] == trained.steps);

    for (change, cause) in [
        ("--schedule cosine:70", "a cosine over 60 epochs, not 70"),
        ("--label-smoothing 0.2", "another model"),
        ("--best-by accuracy", "another metric"),
    ] {
        folder.refuses(&format!("{JOB} {flags} --epochs 60 --resume run {change}"), cause);
    }
}

#[test]
fn class_weights_find_more_of_a_rare_class_however_they_are_spelled() {
    let folder = folder();
    let run = |weights| folder.train(&format!("{JOB} --test other.csv --epochs 3 {weights}"));
    let recall = |summary: &Value| summary["class_accuracy"]["rare"].as_f64().unwrap();
    let weighted = run("--class-weights 20,1");
    assert!(recall(&weighted) > recall(&run("")) + 0.3);
    for same in ["--class-weights Rare=20", "--class-weights {'usual':1,'rare':20}"] {
        assert_eq!(run(same)["weights_sha256"], weighted["weights_sha256"]);
    }
}

#[test]
fn a_binary_model_has_one_output_and_predicts_classes() {
    let folder = folder();
    folder.train(&format!("{JOB} --task binary --epochs 5 --out model"));
    let file = tallygrad::train::ModelFile::load(&folder.read("model")).unwrap();
    assert_eq!(file.model.parameters().get("dense1.bias").unwrap().range.len(), 1);
    let rows = folder.predict("--model model --data other.csv");
    assert!(rows[1..].iter().filter(|row| row[0] == "usual").count() > 40);
    folder.refuses("--task binary", "--task binary needs 2 classes, but there are 10");
}

#[test]
fn options_that_cannot_apply_are_refused() {
    let folder = folder();
    for (flags, cause) in [
        ("--stop-after 3", "--validate"),
        ("--validate 20", "such as 0.2 or 20%"),
        ("--validate absent.csv", "absent.csv"),
        ("--validate other.csv --out other.csv", "cannot write other.csv"),
        ("--schedule step", "step:EPOCHS"),
        ("--schedule step:2:3", "at most 1"),
        ("--schedule cosine:2 --epochs 3", "zero after 2 epochs"),
        ("--optimizer sgd --beta2 0.9", "need --optimizer adam"),
        ("--class-weights 1,2,3", "3 class weights for 2 classes"),
        ("--class-weights odd=2", "no class \"odd\"; the data has rare, usual"),
        ("--label a --ignore kind --label-smoothing 0.1", "a regression has no classes"),
        ("--label a --ignore kind --validate 0.2 --best-by accuracy", "only a loss"),
        ("--plot curves.png", "ends in .svg"),
    ] {
        folder.refuses(&format!("{JOB} {flags}"), cause);
    }
    folder.fails("export --out image --validate 0.2", "is for `train` and `serve`");
}

#[test]
fn a_run_that_diverges_still_saves_its_best_epoch() {
    let folder = folder();
    let rows = (0..200).map(|row| format!("{},{},{}.5\n", row % 17, row % 5, row % 17 + row % 5));
    folder.write("sums.csv", "a,b,sum\n".to_owned() + &String::from_iter(rows));
    let job = "--data sums.csv --model mlp:4 --optimizer sgd --lr 30 --warmup 2000 --validate 0.2";
    let failed = folder.run(&format!("train {job} --keep-best --epochs 1000 --out saved"));
    let log = String::from_utf8(failed.stderr).unwrap();
    assert!(failed.status.code() == Some(1) && log.contains("training diverged"), "{log}");
    let best = log.split("its best epoch, ").nth(1).and_then(|it| it.split(',').next()).unwrap();
    folder.train(&format!("{job} --epochs {best} --out best"));
    assert_eq!(folder.read("saved"), folder.read("best"));
}

#[test]
fn what_would_mislead_gets_a_notice() {
    let folder = folder();
    folder.write("usual.csv", noisy(1..8));
    let flags = "--epochs 1 --validate usual.csv --warmup 1000 --checkpoint run";
    let log = folder.log(&format!("{JOB} {flags}"));
    assert!(log.contains("no validation row has \"rare\""), "{log}");
    folder.write("rare.csv", noisy(0..1));
    let other = folder.log(&format!("{JOB} --epochs 1 --validate rare.csv"));
    assert!(other.contains("no validation row has \"usual\""), "{other}");
    assert!(log.contains("ends before --warmup"), "{log}");
    assert!(folder.log(&format!("{JOB} --epochs 1 --init run")).contains("last weights"));
}
