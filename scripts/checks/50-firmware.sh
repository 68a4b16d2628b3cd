# shellcheck shell=bash
step "the core for Cortex-M4F, with no allocator"
cross thumbv7em-none-eabihf build --locked --package tallygrad-core
