# shellcheck shell=bash
source scripts/lib/python.sh

step "the privacy accountant, against Opacus"
python=$(package_env)
# With no package named, this has the features of `cargo test`, and shares its build.
cargo test --locked --no-run --test privacy
export ACCOUNTANT=${CARGO_TARGET_DIR:-$PWD/target}/debug/accountant
cd tests/privacy || exit
"$python" -m ruff format --no-cache --check --line-length 100
"$python" -m ruff check --no-cache
PYTHONDONTWRITEBYTECODE=1 "$python" -m pytest --quiet -p no:cacheprovider
