// train.mjs and the model file, against the native program.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { Model, encodeModelFile, init, loadModelFile } from "tallygrad";
import { REFERENCE, example, failure, native, temporaryFolder } from "./common.mjs";

const folder = temporaryFolder();
const essentials = ({ steps, weights_sha256, test_accuracy, loss }) => [
  steps,
  weights_sha256,
  test_accuracy,
  Math.fround(loss),
];
const agree = (...flags) => assert.deepEqual(essentials(example(...flags)), essentials(native(...flags)));

test("train.mjs prints the native summary for the digits", () => {
  agree(...REFERENCE, "--threads", "1");
  agree(..."--model cnn --optimizer adamw --clip 1 --replicas 3 --epochs 1 --seed 18446744073709551615".split(" "));
});

test("and for a folder of IDX files, whose faults it names", () => {
  const idx = (dims, value) =>
    Buffer.from([
      0,
      0,
      8,
      dims.length,
      ...dims.flatMap((dim) => [0, 0, 0, dim]),
      ...Array.from({ length: dims.reduce((a, b) => a * b) }, value),
    ]);
  for (const [part, rows] of [
    ["train", 50],
    ["t10k", 9],
  ]) {
    writeFileSync(
      join(folder, `${part}-images-idx3-ubyte.gz`),
      gzipSync(idx([rows, 6, 5], (_, at) => (at * 37) % 256)),
    );
    writeFileSync(
      join(folder, `${part}-labels-idx1-ubyte`),
      idx([rows], (_, at) => at % 3),
    );
  }
  agree("--data", folder, ..."--model mlp:8,4 --optimizer sgd --momentum 0.9 --batch 16 --epochs 3".split(" "));
  writeFileSync(join(folder, "t10k-labels-idx1-ubyte"), idx([9], () => 1).subarray(0, -1));
  assert.throws(() => example("--data", folder), {
    status: 1,
    stderr: /^error: .*t10k-labels-idx1-ubyte: the file has 8 bytes of data/,
  });
  assert.throws(() => example("--lr", "fast"), { status: 2, stderr: /^error: --lr: expected a finite number/ });
});

const [ours, theirs] = [join(folder, "js.safetensors"), join(folder, "native.safetensors")];
const first = "--model mlp:8 --epochs 1 --seed 9007199254740993".split(" ");

test("each host goes on from the other's model file to the same weights", () => {
  example(...first, "--out", ours);
  native(...first, "--out", theirs);
  const [viaNative, viaJs] = [native("--model", ours, "--epochs", "1"), example("--model", theirs, "--epochs", "1")];
  assert.deepEqual(essentials(viaJs), essentials(viaNative));
  assert.deepEqual(essentials(viaJs), essentials(native("--model", theirs, "--epochs", "1")));

  const file = loadModelFile(readFileSync(theirs));
  assert.deepEqual([file.splitSeed, file.classes.length], [9007199254740993n, 10]);
  assert.deepEqual({ ...loadModelFile(encodeModelFile(file)), model: null }, { ...file, model: null });
});

test("a damaged model file is refused with the cause", () => {
  const good = readFileSync(ours);
  const edited = (from, to) => Buffer.from(good.toString("latin1").replace(from, to), "latin1");
  for (const [bytes, cause] of [
    [new Uint8Array(), /not a safetensors file/],
    [good.subarray(0, 100), /truncated/],
    [good.subarray(0, -1), /truncated/],
    [edited('format\\":1', 'format\\":2'), /format version 2/],
    [edited('"F32"', '"I32"'), /no f32 tensor dense0.bias/],
    [edited("parameters", "parametres"), /metadata is damaged/],
    [edited(/(VEdQUg.{60})./, "$1/"), /checksum/],
    [edited(/....$/s, "\xff\xff\xff\x7f"), /dense1.weight has a NaN/],
    [edited(/....$/s, "\0\0\0\0"), /checksum/],
  ]) {
    assert.throws(() => loadModelFile(bytes), failure("invalid_argument", cause));
  }
});

test("a model file's scaling reads back as it was typed", async () => {
  await init();
  const model = Model.mlp({ features: 2, hidden: [], classes: 2 });
  for (const scaling of [{ divisor: 0.1 }, { shifts: [0, -1e-30], divisors: [3.3, 16_777_216] }]) {
    assert.deepEqual(loadModelFile(encodeModelFile({ model, weights: model.initialise(), scaling })).scaling, scaling);
  }
});
