//! `scripts/firmware` under QEMU, against native runs. `scripts/test firmware` installs what it needs.

#[path = "../common/mod.rs"]
mod common;
#[path = "../../../tests/tests/programs/every_layer.rs"]
mod every_layer;
#[expect(dead_code, reason = "the example's `main`")]
#[path = "../../examples/gated.rs"]
mod gated;
mod join;
#[expect(dead_code, reason = "the tests of MQTT use the rest")]
#[path = "../mqtt/support.rs"]
mod support;

use std::{process::Command, sync::Mutex, thread, time::Duration};

use common::Folder;
use serde_json::Value;
use support::Process;
use tallygrad::train::ModelFile;

const REFERENCE: &str =
    "--model mlp:32 --optimizer sgd --lr 0.1 --batch 32 --replicas 2 --epochs 10 --seed 1";
const GATED: &str = "--model gated --freeze trunk --batch 32 --replicas 3 --epochs 4 --clip 1";

const LAYERS: &str = "--model layers --optimizer sgd --batch 8 --epochs 1";

/// The training image is built in one place, for one job at a time.
static TRAINING: Mutex<()> = Mutex::new(());

fn firmware(args: &str) -> Command {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/firmware"));
    command.args(args.split_whitespace()).env("TALLYGRAD", env!("CARGO_BIN_EXE_tallygrad"));
    command.env_remove("TALLYGRAD_USERNAME").env_remove("TALLYGRAD_PASSWORD");
    command
}

/// The summary line of an image that must succeed.
fn run(folder: &Folder, args: &str) -> Value {
    let mut board = Process::start(folder, &mut firmware(args));
    let summary = board.until(|_| true);
    assert_eq!(board.status(), Some(0), "{}", board.log());
    println!("scripts/firmware {args}\n{summary}");
    summary
}

fn number(summary: &Value, name: &str) -> f64 {
    summary[name].as_f64().unwrap()
}

/// What `tallygrad export` says of a job.
fn sizes(folder: &Folder, job: &str) -> Value {
    serde_json::from_slice(&folder.run(&format!("export {job} --out job --json")).stdout).unwrap()
}

fn with_models() -> Folder {
    let folder = Folder::new();
    folder.write("gated", gated::model_file().unwrap());
    let layers = ModelFile::untrained(every_layer::model().unwrap(), 1).unwrap();
    folder.write("layers", layers.encode().unwrap());
    folder
}

#[test]
fn the_reference_job_has_the_native_hash_in_48_kib_of_ram_and_64_kib_of_code() {
    let (_only, folder) = (TRAINING.lock(), Folder::new());
    let (board, native) = (run(&folder, ""), folder.train(REFERENCE));
    assert_eq!(board["weights_sha256"], native["weights_sha256"]);
    for name in ["steps", "loss", "test_accuracy"] {
        assert!((number(&board, name) - number(&native, name)).abs() < 1e-6, "{name}");
    }
    assert!(number(&board, "ram_bytes") <= 48.0 * 1024.0);
    assert!(number(&board, "code_bytes") <= 64.0 * 1024.0);
    // The board's time is its count of instructions, and a step takes 140 ms of it.
    assert!(number(&board, "longest_delay_ms") <= 15.0);

    let foretold = number(&sizes(&folder, REFERENCE), "ram_bytes");
    assert!((1.0..1.02).contains(&(foretold / number(&board, "ram_bytes"))), "{foretold}");
}

#[test]
fn a_frozen_layer_stays_in_flash() {
    const JOB: &str =
        "--model mlp:256,8 --freeze dense0 --optimizer sgd --batch 32 --replicas 8 --epochs 1";
    let (_only, folder) = (TRAINING.lock(), Folder::new());
    // The frozen layer alone has 66,560 bytes.
    let (board, native) =
        (run(&folder, &format!("{JOB} --in-place --ram 65536")), folder.train(JOB));
    assert_eq!(board["weights_sha256"], native["weights_sha256"]);
    assert!((number(&board, "test_accuracy") - number(&native, "test_accuracy")).abs() < 1e-6);

    let foretold = |name| number(&sizes(&folder, JOB), name);
    let foretold =
        foretold("ram_bytes") - foretold("arena_bytes") + foretold("arena_in_place_bytes");
    assert!((1.0..1.05).contains(&(foretold / number(&board, "ram_bytes"))), "{foretold}");
}

#[test]
fn a_cond_and_a_frozen_layer_train_in_the_ram_that_is_asked_for_through_a_power_cut() {
    let (_only, folder) = (TRAINING.lock(), with_models());
    let mut refused = Process::start(&folder, &mut firmware(&format!("{GATED} --ram 20000")));
    assert_eq!(refused.status(), Some(2), "{}", refused.log());
    let log = refused.log();
    let (_, ram) = log.split_once("does not fit in 20000 bytes of RAM; it needs ").expect(&log);

    let args = format!("{GATED} {ram} --flash flash");
    let cut = Process::start(&folder, &mut firmware(&args));
    for _ in 0..12_000 {
        if cut.log().contains("epoch 2") || cut.log().contains("error") {
            break;
        }
        thread::sleep(Duration::from_millis(10));
    }
    drop(cut);
    let board = run(&folder, &args);
    assert!(number(&board, "resumed_from_step") > 0.0);
    assert_eq!(board["weights_sha256"], folder.train(GATED)["weights_sha256"]);
}

#[test]
fn a_model_with_every_kind_of_layer_links_their_parts_and_has_the_native_hash() {
    let (_only, folder) = (TRAINING.lock(), with_models());
    let board = run(&folder, &format!("{LAYERS} --ram 262144"));
    assert_eq!(board["weights_sha256"], folder.train(LAYERS)["weights_sha256"]);
}

#[test]
fn the_minimal_image_has_at_most_12_kib_of_code() {
    let board = run(&Folder::new(), "minimal");
    assert_eq!(board["total"], (0..20).map(|step| step + 2).sum::<u32>());
    assert!(number(&board, "code_bytes") <= 12.0 * 1024.0);
}

#[test]
fn an_interrupt_serves_tasks_that_wait() {
    let board = run(&Folder::new(), "interrupts");
    assert_eq!(board["rounds"], 20);
    assert!((1.0..3000.0).contains(&number(&board, "longest_masked_cycles")));
}

#[test]
fn the_neon_kernels_give_the_native_hash() {
    let folder = with_models();
    for job in [REFERENCE, GATED, LAYERS, "--model cnn --optimizer adamw --batch 50 --epochs 1"] {
        let output = firmware(&format!("neon {job}")).current_dir(&folder.0).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let hash = String::from_utf8(output.stdout).unwrap();
        assert_eq!(hash.trim(), folder.train(job)["weights_sha256"], "{job}");
    }
}
