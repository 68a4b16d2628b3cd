//! Checkpoints, signals, full disks and the metrics file.
#![cfg(unix)]

mod common;

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use common::Folder;
use serde_json::Value;
use tallygrad::train::{Checkpoint, ModelFile, WeightsHash};

const JOB: &str = "--data data --model mlp:8 --batch 4";
const ENDLESS: &str = "--epochs 10000000";

/// Its epochs have 12 steps.
fn folder() -> Folder {
    let folder = Folder::new();
    folder.write(
        "data",
        String::from_iter((0..60).map(|row| format!("{},{},{}\n", row % 7, row % 5, row % 3))),
    );
    folder
}

fn start(folder: &Folder, flags: &str) -> Child {
    let mut command = folder.command(&format!("train {JOB} {flags}"));
    command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
}

/// The step of the checkpoint in a file, which must be whole if it is there at all.
fn step(folder: &Folder, name: &str) -> u32 {
    let bytes = fs::read(folder.0.path().join(name));
    bytes.map_or(0, |bytes| Checkpoint::load(&bytes).unwrap().position().step())
}

fn lines(folder: &Folder) -> Vec<Value> {
    let text = String::from_utf8(folder.read("metrics")).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Resumes to two epochs past the checkpoint, and compares that with an unbroken run.
fn ends_as_an_unbroken_run(folder: &Folder, name: &str) {
    let job = format!("{JOB} --epochs {}", step(folder, name) / 12 + 2);
    let (resumed, unbroken) =
        (folder.train(&format!("{job} --resume {name} --threads 1")), folder.train(&job));
    for field in ["weights_sha256", "steps", "loss", "test_accuracy"] {
        assert_eq!(resumed[field], unbroken[field]);
    }
}

#[test]
fn a_run_that_is_killed_again_and_again_ends_on_the_same_weights() {
    let folder = folder();
    for kill in 0..8 {
        let (before, began) = (step(&folder, "state"), Instant::now());
        let mut child = start(
            &folder,
            &format!("{ENDLESS} --checkpoint state --checkpoint-every 0.001 --resume"),
        );
        // Every other kill comes while it is starting.
        while kill % 2 == 1 && step(&folder, "state") == before && began.elapsed().as_secs() < 120 {
            sleep(Duration::from_millis(2));
        }
        sleep(Duration::from_millis(7 * kill));
        child.kill().and_then(|()| child.wait()).unwrap();
        assert!(step(&folder, "state") >= before + kill as u32 % 2);
    }
    folder.write(".state.1-2.tmp", "left by a killed run");
    ends_as_an_unbroken_run(&folder, "state");
    assert_eq!(fs::read_dir(&folder.0).unwrap().count(), 2);
}

#[test]
fn ctrl_c_and_sigterm_save_and_exit() {
    for (signal, status, flags, file) in [
        ("INT", 130, "--checkpoint state", "state"),
        ("TERM", 143, "--out model", "model.checkpoint"),
    ] {
        let folder = folder();
        let mut child = start(&folder, &format!("{ENDLESS} {flags}"));
        let mut log = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        log.next();
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -{signal} {}", child.id())])
                .status()
                .unwrap()
                .success()
        );
        let last = log.last().unwrap();
        assert!(last.starts_with("stopped after") && last.ends_with(file), "{last}");
        assert_eq!(child.wait().unwrap().code(), Some(status));
        assert!(!folder.0.path().join("model").exists());
        ends_as_an_unbroken_run(&folder, file);
    }
}

#[test]
fn other_data_or_settings_are_refused_by_name_and_change_no_file() {
    let folder = folder();
    folder.train(&format!("{JOB} --epochs 2 --checkpoint state --metrics metrics --out model"));
    let (saved, data) = (folder.read("state"), String::from_utf8(folder.read("data")).unwrap());
    folder.write("changed", data.replacen("3,3", "3,4", 1));
    folder.write("longer", data.repeat(2));
    for (flags, cause) in [
        ("--data changed", "on other data"),
        ("--data longer", "on 48 rows, not 96"),
        ("--label 1", "on other data"),
        ("--batch 5", "batches of 4, not 5"),
        ("--replicas 3", "2 replicas, not 3"),
        ("--seed 1", "another seed"),
        ("--model mlp:9", "another model"),
        ("--init model", "other first weights"),
        ("--freeze dense0", "others frozen"),
        ("--optimizer sgd", "another optimizer"),
        ("--optimizer adamw", "another weight decay"),
        ("--lr 0.1", "another learning rate"),
        ("--clip 1", "another clipping norm"),
        ("--epochs 1", "it has taken 24 steps, but this run has only 12"),
        ("--resume nothing", "cannot resume from nothing"),
        ("--resume model", "not a tallygrad checkpoint"),
        ("--checkpoint model", "it is not a checkpoint, and would be lost"),
        ("--out state", "must differ"),
    ] {
        folder
            .refuses(&format!("{JOB} --epochs 3 --metrics metrics --resume state {flags}"), cause);
    }
    folder.refuses("--resume", "needs a file");
    assert!(folder.read("state") == saved && lines(&folder).len() == 3);

    // The same table, saved another way, is the same data.
    folder.write("data", data.replace(',', ";"));
    folder.train(&format!("{JOB} --epochs 2 --resume state"));
    folder.train(&format!("{JOB} --epochs 1 --checkpoint state"));
    assert!(folder.read("state.old") == saved && step(&folder, "state") == 12);
}

fn names(folder: &Folder) -> Vec<String> {
    let entries = fs::read_dir(&folder.0).unwrap();
    let mut names =
        Vec::from_iter(entries.map(|it| it.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

#[test]
fn a_disk_with_no_room_is_refused_before_training_and_changes_no_file() {
    let folder = folder();
    let job = format!("{JOB} --model mlp:200");
    folder.train(&format!("{job} --checkpoint state --out model --epochs 1"));
    let before = [folder.read("state"), folder.read("model")];
    for (flag, name) in [("--out", "model"), ("--out", "new.onnx"), ("--resume", "state")] {
        // A limit on the size of files fails a write as a full disk does.
        let script = format!("ulimit -f 2; exec \"$0\" train {job} {flag} {name} {ENDLESS}");
        let mut command = Command::new("sh");
        command.args(["-c", &script, env!("CARGO_BIN_EXE_tallygrad")]).current_dir(&folder.0);
        let output = command.output().unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(1) && log.starts_with("error: cannot write"), "{log}");
        assert!(log.contains(&format!("{name}, which needs")), "{log}");
    }
    assert_eq!([folder.read("state"), folder.read("model")], before);
    assert_eq!(names(&folder), ["data", "model", "state"]);
}

/// Starts a run that writes to `out/`, and removes that once it trains. It cannot end before its
/// output is read, since that does not fit in a pipe.
fn without_its_folder(
    folder: &Folder,
    flags: &str,
) -> (Child, impl Iterator<Item = String> + use<>) {
    fs::create_dir(folder.0.path().join("out")).unwrap();
    let mut command = folder.command(&format!("train {JOB} {flags} --json --metrics /dev/stdout"));
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    lines.next().unwrap();
    fs::remove_dir_all(folder.0.path().join("out")).unwrap();
    (child, lines)
}

#[test]
fn a_model_that_cannot_be_written_is_kept_elsewhere_and_the_summary_is_printed() {
    let folder = folder();
    let (child, lines) =
        without_its_folder(&folder, "--batch 48 --epochs 1500 --out out/model.bin");
    let summary: Value = serde_json::from_str(&lines.last().unwrap()).unwrap();
    let spare = format!("model.rescued-{}-1.bin", child.id());
    let output = child.wait_with_output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() == Some(1) && log.trim_end().ends_with(&spare), "{log}");
    let kept = ModelFile::load(&folder.read(&spare)).unwrap();
    assert_eq!(summary["weights_sha256"], WeightsHash::of(&kept.weights).to_string());
}

#[test]
fn so_is_the_checkpoint_of_an_interrupted_run() {
    for flag in ["--out", "--checkpoint"] {
        let folder = folder();
        let (child, lines) = without_its_folder(&folder, &format!("{ENDLESS} {flag} out/run"));
        Command::new("kill").args(["-INT", &child.id().to_string()]).status().unwrap();
        lines.for_each(drop);
        let output = child.wait_with_output().unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(130), "{log}");
        ends_as_an_unbroken_run(&folder, log.trim_end().rsplit_once("--resume ").unwrap().1);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_killed_run_leaves_no_reserved_space_behind() {
    let folder = folder();
    let flags = format!("{ENDLESS} --out model --checkpoint state --checkpoint-every 1000");
    let mut child = start(&folder, &flags);
    let mut log = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    log.find(|line| line.contains("parameters")).unwrap();
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(names(&folder), ["data"]);
}

#[test]
fn a_run_that_diverges_keeps_its_last_good_checkpoint() {
    let folder = folder();
    let job =
        format!("{JOB} --task regression --optimizer sgd --batch 64 --checkpoint state --resume");
    folder.train(&format!("{job} --lr 10 --epochs 1"));
    let output = folder.run(&format!("train {job} --lr 10 --epochs 1000 --checkpoint-every 1000"));
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(
        output.status.code() == Some(1) && log.ends_with("state; try a lower --lr, such as 0.1\n"),
        "{log}"
    );
    assert_eq!(step(&folder, "state"), 1);
    folder.train(&format!("{JOB} --task regression --init state --epochs 1"));
}

#[test]
fn the_metrics_have_each_epoch_once_and_then_the_summary() {
    let folder = folder();
    let summary = folder.train(&format!("{JOB} --epochs 3 --metrics metrics"));
    let unbroken = lines(&folder);
    assert_eq!(
        (&unbroken[1]["epoch"], &unbroken[1]["step"], &unbroken[3]),
        (&2.into(), &24.into(), &summary)
    );
    assert!(
        (unbroken[2]["loss"].as_f64().unwrap() - summary["loss"].as_f64().unwrap()).abs() < 1e-6
    );

    folder.train(&format!("{JOB} --epochs 1 --checkpoint state"));
    folder.train(&format!("{JOB} --epochs 4 --resume state --metrics metrics"));
    let epochs = Vec::from_iter(lines(&folder).iter().map(|line| line["epoch"].as_u64()));
    assert_eq!(epochs, [Some(1), Some(2), Some(3), Some(4), None]);
}

#[test]
fn a_checkpoint_leaves_out_the_frozen_weights_if_it_is_asked_to() {
    let folder = folder();
    let hash =
        |flags: &str| folder.train(&format!("--data data {flags}"))["weights_sha256"].clone();
    let is_lean = |name| Checkpoint::load(&folder.read(name)).unwrap().is_lean();
    hash("--model mlp:8 --epochs 1 --out base");
    hash("--model mlp:8 --epochs 2 --out other");

    let tuning = "--model base --freeze dense0";
    hash(&format!("{tuning} --epochs 1 --checkpoint lean --lean-checkpoints --out tuned"));
    hash(&format!("{tuning} --epochs 1 --checkpoint whole"));
    assert!(is_lean("lean") && !is_lean("whole"));

    let expected = hash("--model tuned --epochs 1");
    assert_eq!(hash("--model base --init lean --epochs 1"), expected);
    assert_eq!(hash("--model mlp:8 --init whole --epochs 1"), expected);
    folder.refuses("--data data --model other --init lean", "is of a run with other ones");
    folder.refuses("--data data --model mlp:8 --init lean", "is of a run with other ones");
    let seeded = "--model mlp:8 --freeze dense0 --epochs 1";
    hash(&format!("{seeded} --checkpoint seeded --lean-checkpoints --out tuned"));
    assert_eq!(hash("--model mlp:8 --init seeded --epochs 1"), hash("--model tuned --epochs 1"));
    assert_eq!(
        hash(&format!("{tuning} --epochs 3 --resume lean")),
        hash(&format!("{tuning} --epochs 3"))
    );
}
