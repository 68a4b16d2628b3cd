# shellcheck shell=bash
# Finds or installs the tools that the scripts need. Source it from the root of the checkout.
#
# A tool comes from the machine if it is there, else from conda-forge if micromamba is, else from
# rustup or the system's packages. What conda-forge supplies is kept in $TALLYGRAD_TOOLS.

TALLYGRAD_TOOLS=${TALLYGRAD_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/tallygrad}
CONDA_RUST=1.96.0

has() { command -v "$1" >/dev/null; }

# installed FOLDER PACKAGE...: whether that list was installed there, to the end.
installed() { [[ $(cat "$1/packages" 2>/dev/null) == "${*:2}" ]]; }

# alone NAME: waits until no other script holds that lock, and holds it until the subshell ends.
alone() {
    mkdir -p "$TALLYGRAD_TOOLS"
    if has flock; then exec 9>"$TALLYGRAD_TOOLS/$1.lock" && flock 9; fi
}

# conda_env NAME PACKAGE...: prints the folder of an environment that has the packages.
conda_env() (
    local prefix=$TALLYGRAD_TOOLS/$1
    shift
    alone conda
    # The list is written last, so an install that was cut short is done again.
    if ! installed "$prefix" "$@"; then
        rm -rf "$prefix"
        micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2 || return
        echo "$*" >"$prefix/packages"
    fi
    echo "$prefix"
)

conda_rust() {
    conda_env "rust-$CONDA_RUST" "rust=$CONDA_RUST" rust-src rust-std-wasm32-unknown-unknown
}

apt_install() (
    alone apt
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    [[ $EUID == 0 ]] || apt=(sudo "${apt[@]}")
    "${apt[@]}" update >&2 && "${apt[@]}" install --yes --no-install-recommends "$@" >&2 9>&-
)

# need PROGRAM [PACKAGE]: puts the program on PATH.
need() {
    local package=${2:-$1} prefix
    if has "$1"; then
        return
    elif has micromamba; then
        prefix=$(conda_env "$package" "$package") || return
        PATH=$PATH:$prefix/bin
    elif has brew; then
        brew install "$package"
    elif has apt-get; then
        apt_install "$package"
    else
        echo "error: please install $package" >&2
        return 1
    fi
}

# Puts the broker and its tools on PATH. conda-forge's build has no WebSockets, so Debian's comes first.
need_mosquitto() {
    PATH=$PATH:/usr/sbin:/usr/local/sbin:/opt/homebrew/sbin
    if has mosquitto && has mosquitto_pub; then
        return
    elif has apt-get; then
        apt_install mosquitto mosquitto-clients
    else
        need mosquitto
    fi
}

# need_qemu PROGRAM PACKAGE: puts an emulator on PATH, from Debian's package of that name if it can.
need_qemu() {
    if ! has "$1" && has apt-get; then apt_install "$2"; else need "$1" qemu; fi
}

# need_debian PROGRAM PACKAGE...: installs Debian's package for each program that is missing.
need_debian() {
    local missing=()
    while (($#)); do
        has "$1" || missing+=("$2")
        shift 2
    done
    ((${#missing[@]})) || return 0
    has apt-get || { echo "error: please install what Debian calls ${missing[*]}" >&2 && return 1; }
    apt_install "${missing[@]}"
}

# Builds the native program, which tests compare with and talk to, with the features that it has in
# `cargo test`, so that one build serves both.
need_cli() {
    cargo test --locked --no-run --test idx
    export TALLYGRAD=${CARGO_TARGET_DIR:-$PWD/target}/debug/tallygrad
}

# tallygrad ARGUMENT...: runs the program that $TALLYGRAD names, or else this checkout's.
tallygrad() {
    if [[ -n ${TALLYGRAD:-} ]]; then
        "$TALLYGRAD" "$@"
    else
        cargo run --quiet --locked --manifest-path "${BASH_SOURCE[0]%/*}/../../Cargo.toml" --package tallygrad-cli -- "$@"
    fi
}

# Makes `cargo fmt` and `cargo clippy` work.
need_linters() {
    local prefix
    if cargo fmt --version >/dev/null 2>&1 && cargo clippy --version >/dev/null 2>&1; then
        return
    elif has micromamba; then
        prefix=$(conda_rust) || return
        PATH=$prefix/bin:$PATH
    else
        rustup component add rustfmt clippy
    fi
}

# cross TARGET[,TARGET...] COMMAND ARGUMENT...: runs a cargo command for other targets.
cross() {
    local command=$2 library prefix target targets installed=true
    IFS=, read -ra targets <<<"$1"
    shift 2
    set -- "${targets[@]/#/--target=}" "$@"
    for target in "${targets[@]}"; do
        [[ -d $(rustc --print target-libdir --target "$target") ]] || installed=false
    done
    if $installed; then
        cargo "$command" "$@"
    elif has micromamba; then
        prefix=$(conda_rust) || return
        # Another compiler's files would make cargo rebuild everything at each change of compiler.
        local with=(env "PATH=$prefix/bin:$PATH" "CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}/cross")
        if [[ -d $prefix/lib/rustlib/$target ]]; then
            "${with[@]}" cargo "$command" "$@"
        else
            # conda-forge has few standard libraries, so it is built from source.
            [[ $target == *-none* ]] && library=core || library=std,panic_unwind
            "${with[@]}" RUSTC_BOOTSTRAP=1 cargo "$command" -Zbuild-std="$library" "$@"
        fi
    else
        rustup target add "${targets[@]}" && cargo "$command" "$@"
    fi
}

# readme_example FENCE: prints the README's first block of code that starts with ```FENCE.
readme_example() {
    awk -v fence="\`\`\`$1" '/^```/ && inside { exit } inside; $0 == fence { inside = 1 } END { exit !inside }' README.md
}

# python_env NAME PYTHON PACKAGE...: prints the Python of an environment that has PyPI's packages,
# on top of those of that Python.
python_env() (
    local prefix=$TALLYGRAD_TOOLS/$1 base=$2
    alone "$1"
    shift 2
    if ! installed "$prefix" "$base" "$@"; then
        "$base" -m venv --clear --system-site-packages "$prefix" || return
        "$prefix/bin/pip" install --quiet --disable-pip-version-check --no-compile "$@" >&2 || return
        echo "$base $*" >"$prefix/packages"
    fi
    echo "$prefix/bin/python"
)

# The onnx wheel of this version is the last that holds ONNX's own tests.
ONNX_PACKAGES=(onnx==1.19.1 onnxruntime==1.32.0 keras==3.15.1 numpy==2.4.6)

# pytorch_env NAME PACKAGE...: the same, with PyTorch and what ONNX needs.
pytorch_env() {
    local packages=("${ONNX_PACKAGES[@]}" onnxscript==0.7.2 "${@:2}") prefix
    # PyPI's build for Linux brings gigabytes of CUDA with it.
    if has micromamba; then
        prefix=$(conda_env peers/pytorch python=3.11 pytorch-cpu=2.13.0 numpy=2.4.6) || return
        python_env "$1" "$prefix/bin/python" "${packages[@]}"
    else
        python_env "$1" python3 torch==2.13.0 "${packages[@]}"
    fi
}
