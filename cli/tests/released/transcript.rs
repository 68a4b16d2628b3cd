//! A transcript has commands, each after `$ `, and what the last release printed for them.

use std::{fs, mem::discriminant};

use serde_json::{Map, Value};

use crate::common::Folder;

/// These measure the machine or the implementation, so only their types are promised.
const MEASURED: [&str; 9] = [
    "seconds",
    "samples_per_second",
    "threads",
    "simd",
    "memory_bytes",
    "arena_bytes",
    "ram_bytes",
    "export_bytes",
    "examples_bytes",
];

/// Each command and its output.
pub fn entries(transcript: &str) -> Vec<(&str, &str)> {
    transcript.split("$ ").skip(1).map(|entry| entry.split_once('\n').unwrap()).collect()
}

/// Copies the files that the commands name to `folder`.
pub fn add_files(folder: &Folder) {
    folder.write("semicolons.csv", include_bytes!("semicolons.csv"));
    for file in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/v1")).unwrap() {
        let file = file.unwrap();
        fs::copy(file.path(), folder.0.path().join(file.file_name())).unwrap();
    }
}

/// Checks that `line` has each field of `released`, with the same value. It may have more.
#[track_caller]
pub fn keeps_fields(line: &Value, released: &str, command: &str) {
    for (name, old) in serde_json::from_str::<Map<_, _>>(released).unwrap() {
        let is_kept = line.get(&name).is_some_and(|new| {
            *new == old || MEASURED.contains(&&*name) && discriminant(new) == discriminant(&old)
        });
        assert!(is_kept, "{command}: {name} was {old}, but the line is {line}");
    }
}
