import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Examples, Model, encodeModelFile, loadModelFile, train, weightsSha256 } from "tallygrad";
import { exportOnnx, importOnnx, inspectOnnx, joinInputs, onnxPredictor } from "tallygrad/onnx";
import { f32, failure, native, path, run, temporaryFolder } from "./common.mjs";
import { I64, bytesOf, depthwise, model, node, port, tensor } from "./fixtures/app/depthwise.js";
import { npy, npz } from "./fixtures/numpy.mjs";

const TABLE = [1, 2, 3, 4, 5, 6];

/** Each id's row of a table, times a gain. */
const lookup = (table) =>
  model({
    nodes: [node("Gather", ["table.weight", "ids"], "found"), node("Mul", ["found", "gain"], "y")],
    tensors: [tensor("table.weight", [3, 2], table)],
    inputs: [port("ids", ["batch", "length"], I64), port("gain", ["batch", 1, 1])],
    outputs: [port("y", ["batch", "length", 2])],
  });

const pixels = (rows) => Float32Array.from({ length: 64 * rows }, (_, at) => (at * 7) % 17);

function assertClose(found, expected) {
  assert.equal(found.length, expected.length);
  found.forEach((value, at) => assert.ok(Math.abs(value - expected[at]) < 1e-5, `${value} is not ${expected[at]}`));
}

function softmax(logits) {
  const total = logits.reduce((sum, logit) => sum + Math.exp(logit), 0);
  return logits.map((logit) => Math.exp(logit) / total);
}

test("inspecting tells what a file declares", async () => {
  assert.deepEqual(await inspectOnnx(lookup(TABLE)), {
    opset: 17,
    inputs: [
      { name: "ids", dtype: "i64", shape: ["batch", "length"] },
      { name: "gain", dtype: "f32", shape: ["batch", 1, 1] },
    ],
    outputs: [{ name: "y", dtype: "f32", shape: ["batch", "length", 2] }],
    operations: { Gather: 1, Mul: 1 },
  });
});

test("a predictor gives the first output as it is, from arrays of any kind and external data", async () => {
  const externalData = { "table.bin": bytesOf(TABLE) };
  const predictor = await onnxPredictor(lookup("./table.bin"), { dims: { length: 2 }, externalData });
  const arrays = { gain: Uint8Array.of(1, 10), ids: { data: BigInt64Array.of(2n, 0n, 1n, 1n), shape: [2, 2] } };
  assert.deepEqual(predictor.predict(arrays), {
    dtype: "f32",
    shape: [2, 2, 2],
    data: f32(5, 6, 1, 2, 30, 40, 30, 40),
  });
  assert.deepEqual(joinInputs(predictor.inputs, arrays), { width: 3, features: f32(2, 0, 1, 1, 1, 10) });
  assert.deepEqual(predictor.predict({ ids: f32(), gain: f32() }).shape, [0, 2, 2]);

  // More rows than run at once.
  const gain = Float32Array.from({ length: 600_000 }, (_, row) => row);
  const { data } = predictor.predict({ gain, ids: new Uint8Array(2 * gain.length) });
  assert.ok(gain.every((row) => data[4 * row + 3] === 2 * row));
  predictor.free();
  assert.throws(() => predictor.predict(arrays), failure("closed"));
});

test("an imported classifier predicts logits, and trains only what was chosen", async () => {
  const file = await importOnnx(depthwise, { only: ["head"] });
  assert.deepEqual([file.inputs, file.outputShape], [[{ name: "x", dtype: "f32", shape: [1, 8, 8] }], [10]]);
  assert.deepEqual(file.frozen.toSorted(), ["depthwise.weight", "stem.weight"]);
  const { shape, role } = file.tensors.find(({ name }) => name === "head.weight");
  assert.deepEqual([shape, role], [[10, 64], "weight"]);

  const data = new Examples({ ...joinInputs(file.inputs, { x: pixels(2) }), labels: Int32Array.of(3, 7) });
  const optimizer = { name: "sgd", rate: 0.1 };
  const { weights } = await train({ model: file.model, weights: file.weights, data, optimizer, batch: 2, workers: 0 });
  const [before, after] = [file.model.named(file.weights), file.model.named(weights)];
  const changed = Object.keys(before).filter((name) => `${before[name]}` !== `${after[name]}`);
  assert.deepEqual(changed, ["head.bias", "head.weight"]);

  const exported = await exportOnnx(loadModelFile(encodeModelFile({ ...file, weights })));
  assert.deepEqual(await inspectOnnx(exported), await inspectOnnx(depthwise));
  const logits = file.model.predict(weights, data).data.subarray(0, 10);
  assertClose((await onnxPredictor(exported)).predict({ x: pixels(1) }).data, softmax(logits));
});

test("the example fine-tunes on arrays to the command line's weights", async () => {
  const folder = temporaryFolder();
  const [from, data, out] = ["model.onnx", "data.npz", "tuned.onnx"].map((name) => join(folder, name));
  const labels = BigInt64Array.from({ length: 30 }, (_, row) => BigInt(row % 10));
  writeFileSync(from, depthwise);
  writeFileSync(data, npz({ x: npy(pixels(30), [30, 1, 8, 8]), y: npy(labels) }));
  const flags = ["--model", from, "--data", data, "--test", data, ..."--batch 8 --epochs 2 --seed 3".split(" ")];
  const printed = run(process.execPath, [path("../examples/fine-tune.mjs"), ...flags, "--out", out]);
  const { weights } = await importOnnx(readFileSync(out));
  const expected = native(...flags).weights_sha256;
  assert.deepEqual([printed.trim().split(" ").at(-1), weightsSha256(weights)], [expected, expected]);
});

test("a fresh head, adapters and the task are passed on", async () => {
  const fresh = (seed) => importOnnx(depthwise, { head: 3, seed });
  const [first, same, other] = await Promise.all([fresh(1), fresh(1n), fresh(2)]);
  assert.deepEqual([first.outputShape, first.weights], [[3], same.weights]);
  assert.notDeepEqual(first.weights, other.weights);

  const adapted = await importOnnx(depthwise, { lora: 2, only: ["head.weight"] });
  assert.equal(adapted.weights.length, 2 * 36 + 650 + 2 * (10 + 64));
  const regression = await importOnnx(lookup(TABLE), { task: "regression", shapes: { ids: [1] } });
  assert.deepEqual(regression.model.program("training").arguments.at(-1), { dtype: "f32", shape: [null, 2] });
  const { model, weights } = await importOnnx(depthwise, { task: "multilabel", head: 3 });
  const labels = Float32Array.of(1, 0, 1);
  const data = new Examples({ width: 64, features: new Float32Array(64), labels, outputs: 3, task: "multilabel" });
  const tuned = await train({ model, weights, data, optimizer: { name: "sgd", rate: 1 }, epochs: 20, workers: 0 });
  assert.deepEqual([...model.predict(tuned.weights, data).data].map(Math.sign), [1, -1, 1]);
  await assert.rejects(importOnnx(depthwise, { trainStatistics: true }), failure("invalid_argument", /no batch norm/));
});

test("a built-in model exports with its scaling inside", async () => {
  const [cnn, scaling] = [Model.cnn({ height: 8, width: 8, classes: 10 }), { divisor: 16 }];
  const [weights, classes] = [cnn.initialise(1), [..."abcdefghij"]];
  const exported = await exportOnnx({ model: cnn, weights: cnn.named(weights), scaling, classes });
  const expected = cnn.predict(weights, new Examples({ width: 64, features: pixels(2) }).scaled(scaling));
  assertClose((await onnxPredictor(exported)).predict({ x: pixels(2) }).data, expected.data);
  const back = await importOnnx(exported);
  assert.deepEqual([back.scaling, back.classes], [scaling, classes]);
  const rows = new Examples({ width: 64, features: pixels(2) }).scaled(back.scaling);
  assertClose(back.model.predict(back.weights, rows).data, expected.data);
});

test("a bad file or option is refused with its cause, and the next call works", async () => {
  const [inputs, outputs] = [[port("x", ["batch", 2])], [port("y", ["batch", 2])]];
  const odd = model({ nodes: [node("Odd", ["x"], "a"), node("Odder", ["a"], "y")], inputs, outputs });
  for (const [bytes, options, cause] of [
    [depthwise.subarray(0, 500), {}, /truncated/],
    ["model.onnx", {}, /the model must be a Uint8Array/],
    [odd, {}, /Odd\b.*Odder/s],
    [lookup(TABLE), {}, /the size of length is not known/],
    [lookup("table.bin"), { dims: { length: 1 } }, /"table.bin".*not in `externalData`/],
    [depthwise, { onyl: ["head"] }, /importOnnx has no option onyl/],
    [depthwise, { only: "head" }, /only must be an array/],
    [depthwise, { only: [] }, /only is empty/],
    [depthwise, { only: ["tail"] }, /tail/],
    [depthwise, { head: true }, /head must be a whole number/],
    [depthwise, { dims: new Map([["length", 1]]) }, /dims must be a plain object/],
  ]) {
    await assert.rejects(importOnnx(bytes, options), failure("invalid_argument", cause));
  }
  await assert.rejects(onnxPredictor(depthwise, { head: 2 }), failure("invalid_argument", /no option head/));
  const file = await importOnnx(depthwise);
  const origin = file.origin.subarray(0, 50);
  await assert.rejects(exportOnnx({ ...file, origin }), failure("invalid_argument", /graph is damaged/));
});

test("arrays that do not fit the inputs are refused", async () => {
  const { inputs } = await onnxPredictor(lookup(TABLE), { dims: { length: 2 } });
  for (const [arrays, cause] of [
    [{ ids: f32(0, 1) }, /takes { ids, gain }, not { ids }/],
    [{ ids: f32(0, 1), gain: f32(1), mask: f32(1) }, /not { ids, gain, mask }/],
    [{ ids: f32(0, 1, 2), gain: f32(1) }, /ids has 3 elements, which are not rows of \[2\]/],
    [{ ids: f32(0, 1), gain: f32(1, 2) }, /ids has 1 rows, but gain has 2/],
    [{ ids: { data: f32(0, 1), shape: [2, 1] }, gain: f32(1) }, /a row must be \[2\]/],
    [{ ids: f32(0, 0.5), gain: f32(1) }, /whole numbers .* not 0.5/],
    [{ ids: Int32Array.of(0, 2 ** 24 + 1), gain: f32(1) }, /not 16777217/],
    [{ ids: [0, 1], gain: f32(1) }, /ids must be a typed array/],
  ]) {
    assert.throws(() => joinInputs(inputs, arrays), failure("invalid_argument", cause));
  }
});

test("the main entry does not load the importer", () => {
  const files = new Set(["index.js"]);
  for (const name of files) {
    const script = readFileSync(path(`../dist/${name}`), "utf8");
    assert.doesNotMatch(script, /onnx/i);
    for (const [, used] of script.matchAll(/(?:from|import)"\.\/(.+?)"/g)) files.add(used);
  }
});
