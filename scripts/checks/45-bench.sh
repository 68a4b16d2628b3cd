# shellcheck shell=bash
step "lints of the benchmark, which is not run here"
source bench/install.sh
need_linters
need shellcheck
pip_env lint ruff==0.17.8 mypy==2.5.0
npm_env oxlint oxlint@1.99.0
shellcheck --external-sources bench/install.sh
cd bench || exit
"$PEERS/lint/bin/ruff" format --no-cache --check . ../scripts
"$PEERS/lint/bin/ruff" check --no-cache . ../scripts
"$PEERS/lint/bin/mypy" --cache-dir /dev/null
"$PEERS/lint/bin/mypy" --cache-dir /dev/null ../scripts/*.py
"$PEERS/oxlint/node_modules/.bin/oxlint" --deny-warnings ./*.mjs peers
cc -Wall -Wextra -Werror -fsyntax-only peers/aggregate.c
cargo fmt --check
# These are the folder and the settings of the candle check, whose build of candle is used again.
CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-../target}/candle CARGO_PROFILE_DEV_DEBUG=0 \
    RUSTC_WORKSPACE_WRAPPER=$(command -v clippy-driver) CLIPPY_ARGS=--deny=warnings \
    cargo build --locked --all-features
