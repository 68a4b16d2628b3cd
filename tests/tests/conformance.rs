//! The recordings from TensorFlow.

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
