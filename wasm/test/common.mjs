import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { TallygradError, init } from "tallygrad";

await init();

export const path = (relative) => fileURLToPath(new URL(relative, import.meta.url));
export const f32 = (...values) => new Float32Array(values);
export const scalar = (value) => ({ shape: [], data: f32(value) });
export const turn = () => new Promise((resolve) => setTimeout(resolve, 5));

/** For `assert.throws` and `assert.rejects`. */
export const failure =
  (code, message = /./) =>
  (error) => {
    assert.ok(error instanceof TallygradError, `${error?.stack}`);
    assert.match(error.message, message);
    assert.equal(error.code, code, error.message);
    return true;
  };

export async function isPending(promise) {
  const settled = promise.then(
    () => false,
    () => false,
  );
  return Promise.race([settled, new Promise((resolve) => setImmediate(resolve, true))]);
}

export function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), "tallygrad-"));
  process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export const run = (program, args, options) =>
  execFileSync(program, args, { encoding: "utf8", timeout: 240_000, stdio: "pipe", ...options });

export const REFERENCE = "--model mlp:32 --optimizer sgd --lr 0.1 --batch 32 --replicas 2 --epochs 10 --seed 1".split(
  " ",
);

export const CLI = process.env.TALLYGRAD ?? path("../../target/debug/tallygrad");

/** The summary of the native program, which `scripts/test wasm` builds. */
export const native = (...flags) => JSON.parse(run(CLI, ["train", "--json", ...flags]));
export const example = (...flags) =>
  JSON.parse(run(process.execPath, [path("../examples/train.mjs"), "--json", ...flags]));
