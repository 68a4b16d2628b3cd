// Prints what a page downloads to train on workers, and fails if that has grown past the ceiling.

import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";

/** The goal is not met. The ceiling is just above today's size, and is only ever to be lowered. */
const [GOAL, CEILING] = [110_000, 192_000];
const dist = new URL("../dist/", import.meta.url);

const files = new Set(["tallygrad.wasm", "index.js", "default-worker.js"]);
let total = 0;
for (const name of files) {
  const bytes = readFileSync(new URL(name, dist));
  if (name.endsWith(".js"))
    for (const [, used] of `${bytes}`.matchAll(/(?:from|import)"\.\/(.+?)"/g)) files.add(`${used}`);
  const { length } = gzipSync(bytes, { level: 9 });
  console.log(`${String(length).padStart(7)}  ${name}`);
  total += length;
}
console.log(`${String(total).padStart(7)}  bytes gzipped, of at most ${CEILING}; the goal is ${GOAL}`);
process.exitCode = total <= CEILING ? 0 : 1;
