# shellcheck shell=bash
step "the core for wasm32"
RUSTFLAGS="-C target-feature=+simd128" cross wasm32-unknown-unknown build --locked --package tallygrad-core
