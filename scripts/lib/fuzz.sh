# shellcheck shell=bash
# fuzz_cargo COMMAND ARGUMENT...: runs a cargo command in fuzz/, with the main workspace's versions.
fuzz_cargo() {
    cp Cargo.lock fuzz/Cargo.lock
    cargo "$1" --manifest-path fuzz/Cargo.toml "${@:2}"
}
