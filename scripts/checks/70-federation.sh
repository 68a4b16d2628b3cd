# shellcheck shell=bash
source scripts/lib/js.sh

step "the hosts of a federation"
need node nodejs
need openssl
need_mosquitto
need_chromium
need_qemu qemu-system-arm qemu-system-arm
scripts/build-wasm
need_cli
scripts/firmware join --build-only

step "JavaScript over MQTT, and one model from every kind of host"
cd wasm || exit
npm run --silent test:mqtt
