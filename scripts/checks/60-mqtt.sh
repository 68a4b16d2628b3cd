# shellcheck shell=bash
step "serve and join, through Mosquitto"
need_mosquitto
need openssl
cargo test --locked --package tallygrad-cli --test mqtt
need_linters
cargo clippy --locked --package tallygrad-cli --test mqtt -- --deny warnings
