# shellcheck shell=bash
step "Rust tests"
cargo test --locked
