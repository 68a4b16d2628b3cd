//! The commands, flags, defaults and summary fields of the last release. If a test here fails, a
//! user's script no longer works: change the program and not the test.

#[path = "../common/mod.rs"]
mod common;
mod transcript;

use common::Folder;
use transcript::{add_files, entries, keeps_fields};

// Each flag is followed by the values that it must take.
const READING: &str = "--label y 3 --ignore a a,2 --decimal point . dot comma , --skip 0 2 \
    --delimiter comma semicolon tab \\t space | --header yes no y n true false on off 1 0";
const JOB: &str = "--data d --test t --task classification classify regression regress \
    --categorical a a,2 --model mlp:8 mlp:8,4 cnn frozen.safetensors --freeze a a.bias,b* \
    --init i --optimizer adam adamw sgd --lr 0.1 1e-3 --momentum 0 0.9 --weight-decay 0.1 --clip 1.5 \
    --batch 1 --epochs 1 --replicas 1 1024 --seed 0 18446744073709551615 --out o --json";
const RUNNING: &str = "--checkpoint c --checkpoint-every 0.5 --resume --resume c --threads 1 \
    --deadline 0.5 --simd scalar --metrics m";
const BROKER: &str = "--broker mqtt://127.0.0.1:1883 mqtts://127.0.0.1:8883 --run r --username u \
    --password-file p --ca-file c --max-packet 512 --patience 0 0.5";
const SERVE: &str = "--mode sync synchronous federated --quorum 1 --heartbeat 0.5 --max-members 2 \
    --rounds 1 --local-steps 1 --sample 2 --grace 0 0.5 --server-lr 0.5 --clip-update 1.5 \
    --server-optimizer average sgd momentum adam adamw";
const COMMANDS: [(&str, &[&str]); 6] = [
    ("train", &[READING, JOB, RUNNING]),
    ("serve", &[READING, JOB, RUNNING, BROKER, SERVE]),
    ("join", &[READING, BROKER, "--name n --rounds 1 --max-memory 1024 --data d --json"]),
    ("predict", &[READING, "--model m --data d --keep a a,b --probabilities"]),
    ("export", &[READING, JOB, "--examples e --shard s"]),
    ("inspect", &["--rows 1"]),
];

#[test]
fn every_command_takes_its_flags_and_their_values() {
    let folder = Folder::new();
    add_files(&folder);
    // Arguments are read in order, so help comes only if all before it were understood.
    let is_understood = |args: &str| folder.run(&format!("{args} --help")).status.success();
    assert!(!is_understood("train --optimizer unknown") && !is_understood("train --unknown"));
    for (command, lists) in COMMANDS {
        for flag in lists.iter().flat_map(|list| list.split("--").skip(1)) {
            let (flag, values) = flag.split_once(' ').unwrap_or((flag, ""));
            for value in values.trim().split(' ') {
                let args = format!("{command} --{flag} {value}");
                assert!(is_understood(&args), "{args}");
            }
        }
    }
    for args in ["", "help", "help train", "-h", "-V", "--version"] {
        assert!(folder.run(args).status.success(), "{args}");
    }
}

/// The first command is the reference run, and the others' hashes hold the defaults in place.
#[test]
fn every_command_of_the_transcript_prints_what_it_did() {
    let folder = Folder::new();
    add_files(&folder);
    for (command, expected) in entries(include_str!("transcript.txt")) {
        let printed = match command.strip_prefix("cat ") {
            Some(name) => folder.read(name),
            None => {
                let output = folder.run(command);
                let log = String::from_utf8_lossy(&output.stderr);
                assert!(output.status.success(), "{command}: {log}");
                output.stdout
            }
        };
        let printed = String::from_utf8(printed).unwrap();
        assert_eq!(printed.lines().count(), expected.lines().count(), "{command}: {printed}");
        for (line, expected) in printed.lines().zip(expected.lines()) {
            match serde_json::from_str(line) {
                Ok(line) if expected.starts_with('{') => keeps_fields(&line, expected, command),
                _ => assert_eq!(line, expected, "{command}"),
            }
        }
    }
}
