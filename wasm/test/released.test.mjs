// What the last release offered. If a test here fails, change the package and not the record.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { loadModelFile, weightsSha256 } from "tallygrad";
import { path } from "./common.mjs";
import { exportsOf } from "./released/exports.mjs";

test("each entry has the released exports, and each class its members", async () => {
  const released = JSON.parse(readFileSync(path("released/exports.json"), "utf8"));
  for (const [entry, names] of Object.entries(released)) {
    const today = exportsOf(await import(entry));
    assert.deepEqual(
      names.filter((name) => !today.includes(name)),
      [],
      `${entry} has lost these`,
    );
  }
  for (const file of ["tallygrad.wasm", "mqtt.wasm", "package.json"]) {
    assert.ok(existsSync(new URL(import.meta.resolve(`tallygrad/${file}`))), file);
  }
});

test("today's types stand in for the released ones", () => {
  const tsc = spawnSync(path("../node_modules/.bin/tsc"), ["--project", path("released")], { encoding: "utf8" });
  assert.equal(tsc.status, 0, `${tsc.error ?? tsc.stdout + tsc.stderr}`);
});

test("the model files of the released package and program open whole", () => {
  const load = (name) => loadModelFile(readFileSync(path(`../../cli/tests/formats/v1/${name}.safetensors`)));
  const digits = load("javascript");
  assert.equal(weightsSha256(digits.weights), "61e839ce0625c6145042fe7a534305172e53403d58a0784cb31658b82853746f");
  assert.deepEqual([digits.classes, digits.scaling.shifts.length, digits.splitSeed], [[..."0123456789"], 64, 0n]);

  const { model, weights, classes, schema } = load("classifier");
  assert.equal(weightsSha256(weights), "f8b9097b98aafba43a8868f49a6385b2623994ddefdf747f136bab6902e9af1f");
  assert.deepEqual([classes, JSON.parse(schema).columns.length], [["cat", "dog"], 4]);
  const scores = model.predict(weights, [{ shape: [1, 3], data: new Float32Array([1, 0, 1]) }]);
  assert.deepEqual([...scores.data], [-2.2604169845581055, 2.8441829681396484]);
});
