# shellcheck shell=bash
step "the released Rust API, under the features that no test is built with"
need_linters
# The first three are those of the lints, whose builds of the core are used again.
for features in "" alloc model-file terse-errors,defmt,embedded-storage alloc,defmt; do
    cargo clippy --locked --package tallygrad-core --features "$features" --test released -- --deny warnings
done
