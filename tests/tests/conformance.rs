//! The recordings from TensorFlow.

use std::process::Command;

use tallygrad_tests::replay::Tally;

fn replay(text: &str) -> Tally {
    let mut tally = Tally::default();
    tally.replay(text);
    tally
}

const DENSE: &str = include_str!("../conformance/dense.jsonl");

#[test]
fn every_dense_case_passes_bit_for_bit() {
    let tally = replay(DENSE);
    assert_eq!((tally.failures, tally.passed), (vec![], 151));
}

#[test]
fn every_sparse_case_passes_bit_for_bit() {
    let tally = replay(include_str!("../conformance/sparse.jsonl"));
    assert_eq!((tally.failures, tally.passed), (vec![], 100));
}

#[test]
fn a_wrong_row_or_dense_shape_fails_a_sparse_case() {
    let case = r#"{"name":"a","config":{"dtype":"f32","shape":[4],"reduction":"sum"},"ops":[
        {"op":"apply","local_step":0,"status":"ok","count":1,
         "grad":{"dense_shape":null,"indices":[3],"values":{"shape":[1],"data":[1.0]}}},
        {"op":"take","n":1,"status":"ok","count":0,
         "result":{"indices":[3],"dense_shape":[4],"values":{"data":[1.0],"shape":[1]}}}]}"#
        .replace('\n', "");
    assert_eq!(replay(&case).passed, 1);
    for (right, wrong) in [(r#"{"indices":[3]"#, r#"{"indices":[2]"#), (r#"[4],"v"#, r#"[-1],"v"#)]
    {
        assert_eq!(replay(&case.replace(right, wrong)).failures.len(), 1, "{wrong}");
    }
}

#[test]
fn the_program_ends_with_the_totals_and_fails_on_a_bad_missing_or_empty_file() {
    let run = |files: &[&str]| {
        let output = Command::new(env!("CARGO_BIN_EXE_replay")).args(files).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        (output.status.code(), text.lines().last().unwrap_or_default().to_owned())
    };
    let (dense, sparse) = ("conformance/dense.jsonl", "conformance/sparse.jsonl");
    assert_eq!(run(&[dense, sparse]), (Some(0), "251 passed, 0 failed".into()));
    assert_eq!(run(&["missing.jsonl", sparse]), (Some(1), "100 passed, 1 failed".into()));
    let scratch = concat!(env!("CARGO_TARGET_TMPDIR"), "/replay.jsonl");
    for text in ["", "{\"name\":\"cut short\""] {
        std::fs::write(scratch, text).unwrap();
        assert_eq!(run(&[scratch]), (Some(1), "0 passed, 1 failed".into()));
    }
    assert_eq!(run(&[]).0, Some(2));
}

#[test]
fn a_wrong_bit_count_or_status_fails_a_case() {
    let case = r#"{"name":"a","config":{"dtype":"f32","shape":[null],"reduction":"mean"},"ops":[
        {"op":"apply","local_step":0,"grad":{"shape":[1],"data":[0.0]},"status":"ok","count":1},
        {"op":"take","n":1,"status":"ok","result":{"data":[0.0],"shape":[1]},"count":0}]}"#
        .replace('\n', "");
    assert_eq!(replay(&case).passed, 1);
    for (right, wrong) in [
        (r#"{"data":[0.0]"#, r#"{"data":[-0.0]"#),
        (r#""count":1"#, r#""count":2"#),
        (r#""ok","result""#, r#""pending","result""#),
    ] {
        assert_eq!(replay(&case.replace(right, wrong)).failures.len(), 1, "{wrong}");
    }
}
