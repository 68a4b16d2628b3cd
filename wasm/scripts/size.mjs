// Prints what a page downloads to train on workers, and fails if that is over the limit.

import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";

const LIMIT = 110_000;
const dist = new URL("../dist/", import.meta.url);

const files = new Set(["tallygrad.wasm", "index.js", "default-worker.js"]);
let total = 0;
for (const name of files) {
  const bytes = readFileSync(new URL(name, dist));
  if (name.endsWith(".js")) for (const [, used] of `${bytes}`.matchAll(/(?:from|import)"\.\/(.+?)"/g)) files.add(`${used}`);
  const { length } = gzipSync(bytes, { level: 9 });
  console.log(`${String(length).padStart(7)}  ${name}`);
  total += length;
}
console.log(`${String(total).padStart(7)}  bytes gzipped, of at most ${LIMIT}`);
process.exitCode = total <= LIMIT ? 0 : 1;
