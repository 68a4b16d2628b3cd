//! Runs the program in a folder of its own.

// Each test file uses only some of this.
#![allow(dead_code)]

pub mod arrays;

use std::{
    fs,
    io::Write,
    process::{Command, Output},
};

use flate2::{Compression, write::GzEncoder};
use serde_json::Value;
use tempfile::TempDir;

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub struct Folder(pub TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    pub fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tallygrad"));
        command.args(args.split_whitespace()).current_dir(&self.0).env_remove("TALLYGRAD_SIMD");
        command
    }

    pub fn run(&self, args: &str) -> Output {
        self.command(args).output().unwrap()
    }

    /// The summary line of a run that must succeed.
    pub fn train(&self, args: &str) -> Value {
        let output = self.run(&format!("train --json {args}"));
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// What a run that must succeed says on stderr.
    pub fn log(&self, args: &str) -> String {
        let output = self.run(&format!("train {args}"));
        let log = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{log}");
        log
    }

    /// The rows of predictions, after their header.
    pub fn predict(&self, args: &str) -> Vec<Vec<String>> {
        let output = self.run(&format!("predict {args}"));
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let mut reader =
            csv::ReaderBuilder::new().has_headers(false).from_reader(&output.stdout[..]);
        reader.deserialize().map(Result::unwrap).collect()
    }

    /// Checks that a run fails with one line, which has `cause` in it.
    #[track_caller]
    pub fn refuses(&self, args: &str, cause: &str) {
        self.fails(&format!("train {args}"), cause);
    }

    /// The same for any subcommand.
    #[track_caller]
    pub fn fails(&self, args: &str, cause: &str) {
        let output = self.run(args);
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(
            matches!(output.status.code(), Some(1 | 2)) && output.stdout.is_empty(),
            "{args}: {message}"
        );
        assert!(message.starts_with("error: ") && message.contains(cause), "{args}: {message}");
        assert_eq!(message.lines().count(), 1, "{message}");
    }
}
