# shellcheck shell=bash
# What the checks in Python, and the package's benchmark, need. Source it after tools.sh.

# Prints the Python of an environment that has all that the package can work with, and that results are compared with.
package_env() {
    pytorch_env python flwr==1.42.0 pandas==3.1.2 seglearn==1.2.5 opacus==1.6.0 pillow==13.0.0 safetensors==0.8.0 \
        pytest==9.2.0 ruff==0.17.8 mypy==2.5.0
}

# need_extension debug|release: builds the extension into the checkout's package, and puts that on PYTHONPATH.
# Unlike maturin, this shares the build of `cargo test`, or of the program. scripts/check-packages checks the wheel.
need_extension() {
    local built=${CARGO_TARGET_DIR:-$PWD/target}/$1/lib_native what=(--workspace --lib --example run)
    [[ $1 == debug ]] || what=(--release --package tallygrad-python --package tallygrad-cli)
    PYO3_BUILD_EXTENSION_MODULE=1 PYO3_NO_PYTHON=1 cargo build --locked "${what[@]}"
    [[ -f $built.so ]] && built+=.so || built+=.dylib
    install "$built" python/tallygrad/_native.abi3.so
    export PYTHONPATH=$PWD/python
}
