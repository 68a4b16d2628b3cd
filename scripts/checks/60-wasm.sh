# shellcheck shell=bash
source scripts/lib/js.sh

step "the npm package"
need node nodejs
need_chromium &
browser=$!
scripts/build-wasm
wait "$browser"
need_cli
TALLYGRAD_NODES=$(node_at 20):$(node_at 24)
export TALLYGRAD_NODES

step "its lints and types"
need_linters
cargo fmt --manifest-path wasm/Cargo.toml --all --check
scripts/build-wasm clippy
cd wasm || exit
npm run --silent lint

step "its tests, in Node and Chromium"
npm test --silent

step "its size"
node scripts/size.mjs
