// Every option that the package does not know is refused.

import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { test } from "node:test";
import * as main from "tallygrad";
import { readArrays, readTable } from "tallygrad/data";
import { join, serve } from "tallygrad/mqtt";
import { exportOnnx, importOnnx, inspectOnnx, joinInputs, onnxPredictor } from "tallygrad/onnx";
import { f32, failure, path, scalar } from "./common.mjs";
import { depthwise } from "./fixtures/app/depthwise.js";

const { Accumulator, Builder, Devices, Examples, Handles, Model, NamedAccumulator, Outfeed, WorkerPool } = main;
const { SparseAccumulator, encodeModelFile, loadModelFile, train, trainingMemory } = main;

const graph = new Builder();
const [x, images] = [graph.input({ shape: [null, 2] }), graph.input({ shape: [null, 4, 4, 2] })];
const program = graph.compile([x], [x]);
const [devices, pool, mean] = [new Devices(), new WorkerPool({ workers: 0 }), new Accumulator()];
const handle = devices.put({ shape: [1, 2], data: f32(1, 2) });
const model = Model.mlp({ features: 2, hidden: [], classes: 2 });
const data = new Examples({ features: [[0, 1]], labels: [1] });
const optimizer = { name: "sgd", rate: 1 };
const job = { model, data, optimizer, workers: 0 };
const file = loadModelFile(encodeModelFile({ model, weights: model.initialise() }));
const own = (parameter, gradients = () => {}) => new Model({ parameters: { w: parameter }, gradients });
// Options are checked before any connection is made.
const run = { broker: "mqtt://127.0.0.1:1", run: "none", signal: undefined, patience: 1 };

/** By the declaration that takes the options, each call that gives it `odd` ones. */
const CALLS = {
  Accumulator: [(odd) => new Accumulator(odd)],
  SparseAccumulator: [(odd) => new SparseAccumulator(odd)],
  NamedAccumulator: [
    (odd) => new NamedAccumulator({ tensors: {}, ...odd }),
    (odd) => new NamedAccumulator({ tensors: { a: odd } }),
  ],
  apply: [(odd) => mean.apply(f32(1), { step: 0, ...odd }), (odd) => mean.apply({ data: f32(1), ...odd }, { step: 0 })],
  take: [(odd) => mean.take(1, odd)],
  Builder: [(odd) => new Builder(odd)],
  input: [(odd) => graph.input({ shape: [], ...odd })],
  parameter: [(odd) => graph.parameter("p", [1], { constant: 0, ...odd })],
  constant: [(odd) => graph.constant({ ...scalar(1), ...odd })],
  ...Object.fromEntries(
    Object.entries({
      reduceSum: [x, [0]],
      reduceMean: [x, [0]],
      reduceMax: [x, [0]],
      matmul: [x, x],
      batchMatmul: [x, x],
      conv2d: [images, images],
      maxPool: [images, [2, 2]],
      convolve: [images, images],
      convolveTransposed: [images, images],
      maxPoolWithin: [images, [2, 2]],
      averagePool: [images, [2, 2]],
      convWith: ["l", images, [1, 1], 1],
      convTransposed: ["l", images, [1, 1], 1],
      batchNorm: ["l", x],
      layerNorm: ["l", x],
      rmsNorm: ["l", x],
      groupNorm: ["l", x, 1],
      instanceNorm: ["l", x],
      attention: ["l", x, x, 1],
      classifier: [x, x],
      // These have no options at all.
      dense: ["l", x, 2],
      lstm: ["l", x, 2],
      dropout: [x, 0.5],
      regressor: [x, x],
    }).map(([name, args]) => [name, [(odd) => graph[name](...args, odd)]]),
  ),
  model: [(odd) => graph.model({ features: [x], targets: [], prediction: x, loss: x, ...odd })],
  run: [(odd) => program.run([], odd)],
  Devices: [(odd) => new Devices(odd), (odd) => new Devices({ outfeed: odd })],
  launch: [(odd) => devices.launch(program, [[handle]], odd), (odd) => devices.launch(odd, [[handle]])],
  barrier: [(odd) => devices.barrier(odd), (odd) => devices.outfeed.barrier(odd)],
  Handles: [(odd) => new Handles(odd)],
  create: [(odd) => devices.create(odd)],
  put: [(odd) => devices.put(f32(1), odd)],
  value: [(odd) => handle.value(odd)],
  shape: [(odd) => handle.shape(odd)],
  values: [(odd) => devices.values([], odd)],
  Outfeed: [(odd) => new Outfeed(odd)],
  register: [
    (odd) => devices.outfeed.register(1, [], odd),
    (odd) => devices.outfeed.register(1, [{ shape: [], ...odd }]),
  ],
  send: [(odd) => devices.outfeed.send(1, [], odd)],
  items: [(odd) => devices.outfeed.items(odd).next()],
  listen: [(odd) => devices.outfeed.listen(() => {}, odd)],
  shutDown: [(odd) => devices.outfeed.shutDown(odd)],
  WorkerPool: [(odd) => new WorkerPool(odd)],
  ready: [(odd) => pool.ready(odd)],
  Examples: [
    (odd) => new Examples({ features: [[1]], ...odd }),
    (odd) => new Examples({ features: { data: [1], shape: [1], ...odd } }),
  ],
  scaled: [(odd) => data.scaled({ divisor: 1, ...odd })],
  split: [(odd) => data.split(0, 0, odd)],
  Model: [
    (odd) => new Model({ parameters: {}, gradients: () => {}, ...odd }),
    (odd) => own({ shape: [1], ...odd }),
    (odd) => own({ shape: [1], init: { uniform: 1, ...odd } }),
    (odd) => own({ shape: [1] }, { name: "f", ...odd }),
  ],
  mlp: [(odd) => Model.mlp({ features: 1, hidden: [], classes: 2, ...odd })],
  cnn: [(odd) => Model.cnn({ height: 4, width: 4, classes: 2, ...odd })],
  predict: [(odd) => model.predict(file.weights, data, odd), (odd) => file.predict([[1, 2]], odd)],
  evaluate: [(odd) => model.evaluate(file.weights, data, odd)],
  examples: [(odd) => file.examples([[1, 2, 0]], odd)],
  encodeModelFile: [
    (odd) => encodeModelFile({ ...file, ...odd }),
    (odd) => encodeModelFile({ ...file, scaling: { divisor: 2, ...odd } }),
  ],
  train: [
    (odd) => train({ ...job, ...odd }),
    (odd) => train({ ...job, optimizer: { ...optimizer, ...odd } }),
    (odd) => train({ ...job, schedule: { name: "cosine", ...odd } }),
  ],
  trainingMemory: [(odd) => trainingMemory({ ...job, ...odd })],
  readTable: [(odd) => readTable(new Uint8Array(), "{}", odd)],
  readArrays: [
    (odd) => readArrays(new Uint8Array(), odd),
    (odd) => readArrays(new Uint8Array(), { inputs: [{ name: "x", shape: [], ...odd }] }),
  ],
  inspectOnnx: [(odd) => inspectOnnx(depthwise, odd)],
  importOnnx: [(odd) => importOnnx(depthwise, odd)],
  onnxPredictor: [(odd) => onnxPredictor(depthwise, odd)],
  exportOnnx: [(odd) => exportOnnx(file, odd), (odd) => exportOnnx({ ...file, ...odd })],
  joinInputs: [(odd) => joinInputs([{ name: "x", dtype: "f32", shape: [] }], { x: { data: f32(1), ...odd } })],
  join: [(odd) => join({ ...run, ...odd }), (odd) => join({ ...run, data: { features: [[1]], labels: [0], ...odd } })],
  serve: [
    (odd) => serve({ ...run, model, optimizer, data, ...odd }),
    (odd) => serve({ ...run, model, optimizer, federated: { rounds: 1, ...odd } }),
    (odd) => serve({ ...run, model, optimizer, federated: { rounds: 1, optimizer: { ...optimizer, ...odd } } }),
  ],
};

test("an unknown option is refused by name, with those that there are", async () => {
  for (const call of Object.values(CALLS).flat()) {
    const refusal = failure("invalid_argument", /has no option bogus; it has \w/);
    await assert.rejects(async () => call({ bogus: 1 }), refusal, `${call}`);
  }
  assert.throws(() => new Accumulator(new Map([["shape", [1]]])), failure("invalid_argument", /plain object/));
  assert.throws(
    () => Model.mlp({ features: 1, hidden: [], task: "regression", classes: 3 }),
    failure("invalid_argument", /no option classes; it has features, hidden, task, outputs$/),
  );
});

test("those calls cover every declaration that takes options", () => {
  const INTERNAL =
    /^(TallygradError|wordsOf|BaseAccumulator|Crew|Lesson|Link|Waits|until|known|read|check\w+|flatLabels|labelledRows|\w+From)$/;
  const found = readdirSync(path("../dist"), { recursive: true })
    .filter((name) => name.endsWith(".d.ts") && !name.startsWith("generated"))
    .flatMap((name) => {
      let owner;
      const declarations = readFileSync(path(`../dist/${name}`), "utf8").matchAll(
        /class (\w+)|(\w+)(?:<.*?>)?\(([^()]*)/g,
      );
      return [...declarations].flatMap(([, type, method, parameters]) => {
        owner = type ?? owner;
        return /\boptions\??:|: Window\b/.test(parameters) ? [method === "constructor" ? owner : method] : [];
      });
    });
  assert.ok(found.length > 50);
  assert.deepEqual(
    found.filter((name) => !(name in CALLS) && !INTERNAL.test(name)),
    [],
  );
});

test("the package's own results can be spread into its options", async () => {
  const trained = await train({ ...job, checkpoint: true });
  assert.deepEqual(loadModelFile(encodeModelFile({ ...file, ...trained })).weights, trained.weights);
  const tensors = Object.fromEntries(model.parameters.map((parameter) => [parameter.name, parameter]));
  assert.equal(new NamedAccumulator({ tensors }).count, 0);
  mean.apply(f32(3), { step: 0 });
  assert.deepEqual((await devices.put(await mean.take(1)).value()).data, f32(3));
  assert.deepEqual(graph.input(data.batch()[0]).shape, [1, 2]);
});
