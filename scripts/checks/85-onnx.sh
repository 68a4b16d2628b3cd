# shellcheck shell=bash
source scripts/lib/python.sh

step "ONNX, against onnxruntime, PyTorch and Keras"
python=$(package_env)
need_cli
# With no package named, these have the features of `cargo test`, and share its build.
cargo build --locked --example run
export TALLYGRAD_ONNX_RUN=${TALLYGRAD%/*}/examples/run
PYTHON=$python cargo test --locked --test built -- --ignored
cd tests/onnx || exit
"$python" -m ruff format --no-cache --check
"$python" -m ruff check --no-cache
"$python" -m mypy --cache-dir /dev/null
"$python" -m pytest --quiet --override-ini "cache_dir=$TALLYGRAD_TOOLS/pytest"
