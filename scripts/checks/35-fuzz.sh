# shellcheck shell=bash
step "the fuzzer's lints"
need_linters
source scripts/lib/fuzz.sh
fuzz_cargo fmt --check
fuzz_cargo clippy --no-default-features --target-dir "${CARGO_TARGET_DIR:-target}" -- --deny warnings
