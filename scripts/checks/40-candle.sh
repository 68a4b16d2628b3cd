# shellcheck shell=bash
step "the candle feature"
need_linters
# With clippy as the compiler of our own crates, one build of candle serves the lints and the tests.
# It has its own folder, so that these settings do not make the other checks build again.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-target}/candle
RUSTC_WORKSPACE_WRAPPER=$(command -v clippy-driver) CLIPPY_ARGS=--deny=warnings \
    cargo test --locked --package tallygrad --features candle \
    --config profile.dev.package.tallygrad-core.opt-level=0 --config profile.dev.package.tallygrad-kernels.opt-level=0
