# shellcheck shell=bash
step "serve and join, through Mosquitto"
need_mosquitto
need openssl
cargo test --locked --test mqtt
