# shellcheck shell=bash
step "formatting and lints"
need_linters
need shellcheck
cargo fmt --all --check
find scripts -type f \( -name '*.sh' -o ! -name '*.*' \) -exec shellcheck --external-sources .ci/run {} +
cargo clippy --locked --workspace --all-targets -- --deny warnings
# `--all-targets` leaves out the tests that `cargo test` does, even when they are named beside it.
cargo clippy --locked --workspace --test mqtt --test firmware --test c -- --deny warnings
cargo clippy --locked --package tallygrad-core -- --deny warnings
for feature in alloc model-file privacy; do
    cargo clippy --locked --package tallygrad-core --features "$feature" -- --deny warnings
done
RUSTDOCFLAGS="--deny warnings" cargo doc --locked --workspace --no-deps
