//! Runs the program in a folder of its own.

use std::{
    fs,
    process::{Command, Output},
};

use serde_json::Value;
use tempfile::TempDir;

pub struct Folder(pub TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), contents).unwrap();
    }

    pub fn run(&self, args: &str) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tallygrad"));
        command
            .args(args.split_whitespace())
            .current_dir(&self.0)
            .env_remove("TALLYGRAD_SIMD")
            .output()
            .unwrap()
    }

    /// The summary line of a run that must succeed.
    pub fn train(&self, args: &str) -> Value {
        let output = self.run(&format!("train --json {args}"));
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// Checks that a run fails with one line, which has `cause` in it.
    #[track_caller]
    pub fn refuses(&self, args: &str, cause: &str) {
        let output = self.run(&format!("train {args}"));
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(
            matches!(output.status.code(), Some(1 | 2)) && output.stdout.is_empty(),
            "{args}: {message}"
        );
        assert!(message.starts_with("error: ") && message.contains(cause), "{args}: {message}");
        assert_eq!(message.lines().count(), 1, "{message}");
    }
}
