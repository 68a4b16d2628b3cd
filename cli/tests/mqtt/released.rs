//! The lines that `serve` and `join` printed in the last release.

#[path = "../released/transcript.rs"]
mod transcript;

use serde_json::Value;
use transcript::{add_files, entries, keeps_fields};

use crate::support::Site;

#[test]
fn each_coordinator_and_its_worker_print_what_they_did() {
    for pair in entries(include_str!("../released/network.txt")).chunks(2) {
        let site = Site::new("");
        add_files(&site.folder);
        let processes = Vec::from_iter(pair.iter().map(|(command, _)| site.start(command)));
        for (mut process, (command, expected)) in processes.into_iter().zip(pair) {
            for released in expected.lines() {
                let event = serde_json::from_str::<Value>(released).unwrap()["event"].take();
                keeps_fields(&process.until(|line| line["event"] == event), released, command);
            }
            assert_eq!(process.status(), Some(0), "{}", process.log());
        }
    }
}
