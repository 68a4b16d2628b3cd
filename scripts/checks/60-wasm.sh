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

step "its lints, types and size"
need_linters
cargo fmt --manifest-path wasm/Cargo.toml --all --check
scripts/build-wasm clippy
cd wasm || exit
npm run --silent lint
node scripts/size.mjs

step "its tests, in Node and Chromium"
npm test --silent
