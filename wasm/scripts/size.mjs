// Prints what a page downloads for each use, and fails if that has grown past its ceiling.

import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";

/** The goal for training, 110,000 bytes, is not met. Each ceiling is just above today's size. */
const USES = [
  { use: "train on workers", ceiling: 157_000, entries: ["tallygrad.wasm", "index.js", "default-worker.js"] },
  { use: "join or serve a run, besides MQTT.js", ceiling: 157_000, entries: ["mqtt.wasm", "mqtt.js"] },
];
const dist = new URL("../dist/", import.meta.url);

for (const { use, ceiling, entries } of USES) {
  const files = new Set(entries);
  let total = 0;
  for (const name of files) {
    const bytes = readFileSync(new URL(name, dist));
    const imports = name.endsWith(".js") ? `${bytes}`.matchAll(/(?:from|import)"\.\/(.+?)"/g) : [];
    for (const [, used] of imports) files.add(`${used}`);
    const { length } = gzipSync(bytes, { level: 9 });
    console.log(`${String(length).padStart(7)}  ${name}`);
    total += length;
  }
  console.log(`${String(total).padStart(7)}  bytes gzipped to ${use}, of at most ${ceiling}\n`);
  if (total > ceiling) process.exitCode = 1;
}
