import assert from "node:assert/strict";
import { test } from "node:test";
import { Builder, Examples, Model, encodeModelFile, loadModelFile, memoryBytes, train } from "tallygrad";
import { readArrays } from "tallygrad/data";
import { join, serve } from "tallygrad/mqtt";
import { importOnnx, joinInputs } from "tallygrad/onnx";
import { f32, failure } from "./common.mjs";
import { I64, model as onnxModel, node, port, tensor } from "./fixtures/app/depthwise.js";
import { npy } from "./fixtures/numpy.mjs";

const range = (length, each = (at) => at) => Array.from({ length }, (_, at) => each(at));
const XOR = range(4, (at) => [at >> 1, at & 1]);
const contents = (options) => new Examples(options).batch().map(({ data }) => data);
const settings = { optimizer: { name: "adam", rate: 0.05 }, epochs: 150, workers: 0 };
const classifier = Model.mlp({ features: 2, hidden: [8], classes: 2 });

test("rows are the same from arrays of any kind", () => {
  const expected = [f32(0, 0, 0, 1, 1, 0, 1, 1), Int32Array.of(0, 1, 1, 0)];
  for (const [features, labels] of [
    [XOR, [0, 1, 1, 0]],
    [XOR.flat(), [false, true, true, false]],
    [XOR.map((row) => Float64Array.from(row)), ["no", "yes", "yes", "no"]],
    [XOR.map((row) => [row]), [[0], [1], [1], [0]]],
    [{ data: Int16Array.from(XOR.flat()), shape: [4, 2] }, BigInt64Array.of(0n, 1n, 1n, 0n)],
    [BigInt64Array.from(XOR.flat(), BigInt), Uint8Array.of(0, 1, 1, 0)],
    [Uint8ClampedArray.from(XOR.flat()), Uint32Array.of(0, 1, 1, 0)],
  ]) {
    assert.deepEqual(contents({ features, labels }), expected);
  }
  assert.deepEqual(contents({ inputs: { a: [0, 0, 1, 1], b: [[0], [1], [0], [1]] }, labels: [0, 1, 1, 0] }), expected);
  assert.deepEqual(contents({ features: [1, 2], labels: [1, 2.5] })[1], f32(1, 2.5));
  assert.deepEqual(contents({ features: [1, 2], labels: [1, 2], task: "regression" })[1], f32(1, 2));
  assert.deepEqual(
    contents({ features: [1, 2], labels: ["b", "a"], classes: ["c", "b", "a"] })[1],
    Int32Array.of(1, 2),
  );
  assert.deepEqual(contents({ features: [1, 2, 3], labels: [[], ["b", "a"], ["b"]] })[1], f32(0, 0, 1, 1, 0, 1));
});

test("what is wrong with a row is refused, with its number", () => {
  for (const [options, cause, code = "invalid_argument"] of [
    [{ features: [[1, 2], [3]] }, /row 1 of features has 1 values, where row 0 has 2/],
    [{ features: [[1], 2] }, /row 1 of features has 2,/],
    [{ features: [[1], ["2"]] }, /row 1 of features has "2", which is not a number/],
    [{ features: [1, null], width: 1 }, /row 1 of features has null/],
    [{ features: f32(1, 2, 3, NaN), width: 2 }, /row 1 of features has NaN/, "not_finite"],
    [{ features: [[1e39]] }, /row 0 of features has 1e\+39/, "not_finite"],
    [{ inputs: { ids: BigInt64Array.of(1n, 16777217n) } }, /row 1 of ids has 16777217/],
    [{ inputs: { a: [[1], [2]], b: [[1]] } }, /b has 1 rows, but another input has 2/],
    [{ features: [1, 2, 3] }, /need a width, or labels/],
    [{ features: [], labels: [] }, /no rows/],
    [{ features: XOR, labels: [0, 1] }, /2 labels for 4 rows/],
    [{ features: [1, 2], labels: [0, NaN] }, /row 1 of labels has NaN/, "not_finite"],
    [{ features: [1, 2], labels: [0, 2.5], task: "classification" }, /row 1 has the label 2.5/],
    [{ features: [1, 2], labels: [0, 2], task: "binary" }, /row 1 has the label 2, but the classes are 0 to 1/],
    [{ features: [1, 2], labels: ["a", null] }, /row 1 has the label null/],
    [{ features: [1, 2], labels: ["a", "b"], classes: ["a"] }, /row 1 has the label "b"/],
    [{ features: [1], labels: [[0, 2]], task: "multilabel" }, /row 0 has the label 2/],
    [{ features: XOR, groups: [1, 2] }, /2 groups for 4 rows/],
    [{ features: XOR, times: [1, 2, "x", 4] }, /row 2 has the time "x"/],
  ]) {
    assert.throws(() => new Examples(options), failure(code, cause));
  }
});

test("labels that a model cannot take are refused by their first number, after a split too", async () => {
  const weights = classifier.initialise();
  for (const [labels, cause] of [
    [[0, 1, 2, 0], /row 2 has the label 2, but the classes are 0 to 1/],
    [[0, 1, 1, -1], /row 3 has the label -1/],
    [[0, 0.5, 1, 0], /row 1 has the label 0.5, but a class is a whole number/],
    [XOR, /not a one-hot row/],
    [[..."bbbb"], /1 of the model's 2 classes/],
  ]) {
    const [data] = new Examples({ features: XOR, labels }).split(0, 3);
    await assert.rejects(train({ ...settings, model: classifier, data }), failure("invalid_argument", cause));
    assert.throws(() => classifier.evaluate(weights, data), failure("invalid_argument", cause));
  }
  assert.throws(
    () => classifier.predict(weights, new Examples({ features: [[1]] })),
    failure("invalid_argument", /takes 2 features/),
  );
});

test("rows with no labels can only be predicted", async () => {
  const bare = new Examples({ features: XOR });
  const { width, features, labels } = await readArrays(npy(f32(...XOR.flat()), [4, 2]), { purpose: "prediction" });
  const [weights, refusal] = [classifier.initialise(), failure("invalid_argument", /no (column of )?labels/)];
  // Rows are checked before any connection is made.
  const run = { broker: "mqtt://127.0.0.1:1", run: "none", patience: 1 };
  const job = { ...settings, model: classifier };
  for (const data of [bare, bare.split(1)[0], bare.scaled({ divisor: 2 }), new Examples({ width, features, labels })]) {
    assert.equal(classifier.predict(weights, data).shape[0], data.rows);
    assert.throws(() => classifier.evaluate(weights, data), refusal);
    await assert.rejects(train({ ...job, data }), refusal);
    await assert.rejects(
      train({ ...job, data: new Examples({ features: XOR, labels: [0, 1, 1, 0] }), validation: data }),
      refusal,
    );
    await assert.rejects(serve({ ...run, model: classifier, optimizer: job.optimizer, data }), refusal);
    await assert.rejects(join({ ...run, data }), refusal);
  }
  await assert.rejects(join({ ...run, data: { width, features, labels } }), refusal);
  await assert.rejects(train({ ...job, data: [bare.batch()[0]] }), refusal);
});

test("a split keeps groups whole, holds out the latest, and leaves every class a row", () => {
  const ids = (examples) => [...examples.batch()[0].data].sort((a, b) => a - b);
  const rows = { features: range(20), labels: range(20, (at) => at % 2) };
  const [, grouped] = new Examples({ ...rows, groups: range(20, (at) => `take ${at >> 2}`) }).split(0.4, 1);
  assert.deepEqual([grouped.rows, new Set(ids(grouped).map((at) => at >> 2)).size], [8, 2]);
  const [, latest] = new Examples({ ...rows, times: range(20, (at) => new Date(1e12 - at)) }).split(3);
  assert.deepEqual(ids(latest), [0, 1, 2]);
  const rare = new Examples({ features: range(20), labels: range(20, (at) => +(at === 7)) });
  assert.throws(() => new Examples({ features: range(4), labels: range(4) }).split(1), /task: "regression"/);
  for (let seed = 0; seed < 10; seed++) assert.ok(ids(rare.split(10, seed)[0]).includes(7));
});

test("binary, multi-label and regression models learn, and are scored as such", async () => {
  const learned = async (head, labels) => {
    const [model, data] = [Model.mlp({ features: 2, hidden: [8], ...head }), new Examples({ features: XOR, labels })];
    return model.evaluate((await train({ ...settings, model, data })).weights, data);
  };
  const binary = await learned({ task: "binary" }, ["same", "other", "other", "same"]);
  assert.deepEqual(
    [binary.accuracy, binary.confusion.flat(), binary.classes.map(({ name }) => name)],
    [1, [2, 0, 0, 2], ["other", "same"]],
  );
  const several = await learned({ task: "multilabel", classes: 2 }, XOR);
  assert.deepEqual([several.accuracy, several.confusion, several.classes[1].recall], [1, undefined, 1]);
  const { rmse, mae, accuracy } = await learned({ task: "regression" }, [1, 2, 3, 4]);
  assert.ok(mae <= rmse && rmse < 0.05 && Number.isNaN(accuracy), `${rmse}`);
  assert.deepEqual(
    Model.cnn({ height: 4, width: 4, task: "regression", outputs: 3 }).program("prediction").outputs[0].shape,
    [null, 3],
  );
});

test("evaluating counts each class", () => {
  const model = Model.mlp({ features: 2, hidden: [], classes: 3 });
  const weights = { "dense0.weight": f32(1, 0, 0, 0, 1, 0), "dense0.bias": f32(0, 0, -99) };
  const data = new Examples({ features: range(4, (at) => (at < 3 ? [1, 0] : [0, 1])), labels: [0, 0, 1, 1] });
  const { loss, classes, ...rest } = model.evaluate(weights, data);
  assert.deepEqual(rest, {
    rows: 4,
    correct: 3,
    accuracy: 0.75,
    confusion: [
      [2, 0, 0],
      [1, 1, 0],
      [0, 0, 0],
    ],
  });
  assert.deepEqual(
    classes.map(({ precision, recall }) => [precision, recall]),
    [
      [2 / 3, 1],
      [1, 0.5],
      [NaN, NaN],
    ],
  );
  assert.ok(Math.abs(loss - (Math.log(1 + Math.E) - 0.75)) < 1e-9);
});

test("several inputs go to a built model by name or in order, and its file keeps the names", async () => {
  const graph = new Builder();
  const [ids, size] = [graph.input({ dtype: "i32", shape: [null, 2] }), graph.input({ shape: [null, 1] })];
  const joined = graph.concat([graph.flatten(graph.embedding("words", ids, 5, 2)), size], 1);
  const model = graph.classifier({ ids, size }, graph.dense("out", joined, 2));
  const [words, sizes, labels] = [range(10, (at) => [at % 5, 4]), range(10), range(10, (at) => +(at % 5 < 2))];
  const columns = [
    { shape: [10, 2], data: Int32Array.from(words.flat()) },
    { shape: [10, 1], data: f32(...sizes) },
    Int32Array.from(labels),
  ];
  const job = { ...settings, model, epochs: 40 };
  const { weights } = await train({ ...job, data: columns });
  for (const inputs of [{ size: sizes, ids: words }, [BigInt64Array.from(words.flat(), BigInt), sizes]]) {
    const data = new Examples({ inputs, labels });
    assert.deepEqual((await train({ ...job, data })).weights, weights);
    assert.deepEqual(model.predict(weights, data), model.predict(weights, columns.slice(0, 2)));
    assert.equal(model.evaluate(weights, data).accuracy, 1);
    assert.equal((await train({ ...job, data, epochs: 1, validation: 0.2 })).history[0].isBest, true);
  }
  const typed = new Examples({ inputs: { ids: columns[0], size: sizes }, labels });
  assert.deepEqual(typed.standardScaling().shifts, [0, 0, 4.5]);

  const file = loadModelFile(encodeModelFile({ model, weights, classes: ["late", "early"] }));
  const { predictions } = await file.predict([
    { size: 0, ids: [0, 4] },
    { ids: Int32Array.of(3, 4), size: 3 },
  ]);
  assert.deepEqual([predictions.map(({ label }) => label), file.metadata], [["early", "late"], {}]);

  const unordered = new Examples({ inputs: { size: sizes, ids: words } });
  for (const [examples, cause] of [
    [
      new Examples({ inputs: { ids: words, length: sizes } }),
      /inputs are ids, size, but the examples' are ids, length/,
    ],
    [new Examples({ inputs: [sizes, words] }), /input ids takes 2 values in a row, but the examples have 1/],
    [typed.scaled({ divisor: 8 }), /input ids takes unscaled whole numbers .* row 0 has 0.5/],
    [new Examples({ inputs: { ids: [[0, 16777217]], size: [1] } }), /below 2\^24, but row 0/],
    [unordered.scaled(unordered.standardScaling()), /in the model's order: ids, size/],
  ]) {
    assert.throws(() => model.predict(weights, examples), failure("invalid_argument", cause));
  }
});

test("and to an imported one", async () => {
  const bytes = onnxModel({
    nodes: [node("Gather", ["table.weight", "ids"], "found"), node("Mul", ["found", "gain"], "y")],
    tensors: [tensor("table.weight", [3, 2], [1, 2, 4, 3, 5, 6])],
    inputs: [port("ids", ["batch"], I64), port("gain", ["batch", 1])],
    outputs: [port("y", ["batch", 2])],
  });
  const imported = await importOnnx(bytes);
  const [inputs, labels] = [{ gain: f32(1, 2), ids: BigInt64Array.of(2n, 1n) }, [0, 1]];
  const job = { ...settings, model: imported.model, weights: imported.weights, epochs: 2 };
  assert.deepEqual(
    (await train({ ...job, data: new Examples({ inputs, labels }) })).weights,
    (await train({ ...job, data: new Examples({ ...joinInputs(imported.inputs, inputs), labels }) })).weights,
  );
  for (const file of [imported, loadModelFile(encodeModelFile(imported))]) {
    assert.deepEqual(file.model.predict(file.weights, new Examples({ inputs })).data, f32(5, 6, 8, 6));
    const { predictions } = await file.predict([
      { gain: 1, ids: 2 },
      { gain: 2, ids: 1 },
    ]);
    assert.deepEqual(
      predictions.map(({ label }) => label),
      ["1", "0"],
    );
  }
});

test("many rows are predicted a piece at a time", () => {
  const [model, rows] = [Model.mlp({ features: 1, hidden: [4096], classes: 2 }), 10_000];
  const [weights, features] = [model.initialise(), Float32Array.from({ length: rows }, (_, row) => row % 7)];
  const first = model.predict(weights, [{ shape: [7, 1], data: features.subarray(0, 7) }]).data;
  const before = memoryBytes();
  for (const given of [new Examples({ width: 1, features }), [{ shape: [rows, 1], data: features }]]) {
    const { shape, data } = model.predict(weights, given);
    assert.ok(`${shape}` === "10000,2" && data.every((value, at) => value === first[at % 14]));
  }
  // All at once, the hidden layer alone would take 164 MB.
  assert.ok(memoryBytes() - before < 64 << 20);
});

test("your own code is given each input as a column, in its shape", async () => {
  let seen;
  const gradients = ({ columns }) => ((seen = columns), { loss: 0, gradients: {} });
  const model = new Model({ parameters: { w: { shape: [1], init: "glorot" } }, gradients });
  const data = new Examples({ inputs: { image: [[[1], [2]]], word: Int32Array.of(7) }, labels: [[0, 1]] });
  await train({ ...settings, model, data, epochs: 1 });
  assert.deepEqual(seen, [
    { dtype: "f32", shape: [1, 2, 1], data: f32(1, 2) },
    { dtype: "i32", shape: [1, 1], data: Int32Array.of(7) },
    { dtype: "f32", shape: [1, 2], data: f32(0, 1) },
  ]);
});
