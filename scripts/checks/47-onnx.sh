# shellcheck shell=bash
step "ONNX, against onnxruntime, PyTorch and Keras"
python=$(pytorch_env onnx pillow==13.0.0 safetensors==0.8.0 pytest==9.2.0 ruff==0.17.8 mypy==2.5.0)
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
