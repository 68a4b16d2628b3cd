import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "@tensorflow/tfjs-core";
import { layers as tfLayers, sequential } from "@tensorflow/tfjs-layers";
import { Model, NamedAccumulator, WorkerPool, train } from "tallygrad";
import { applyGradients, gradientFunction, gradientsOf, parametersOf, setWeights, weightsOf } from "tallygrad/tfjs";
import { f32, failure, path } from "./common.mjs";
import { loss, makeModel } from "./fixtures/tfjs-model.mjs";

const [ROWS, STEPS] = [15, 20];
const images = { shape: [ROWS, 4, 4, 1], data: Float32Array.from({ length: ROWS * 16 }, (_, at) => Math.sin(at * at)) };
const labels = {
  shape: [ROWS, 3],
  data: Float32Array.from({ length: ROWS * 3 }, (_, at) => +(Math.floor(at / 3) % 3 === at % 3)),
};
const [xs, ys] = [images, labels].map(({ data, shape }) => tf.tensor(data, shape));

// What TF.js does by itself, on one thread. Every step has all the rows, so their order is only rounding.
const plain = makeModel();
const first = weightsOf(plain);
plain.compile({ optimizer: tf.train.momentum(0.1, 0.5), loss });
await plain.fit(xs, ys, { batchSize: ROWS, epochs: STEPS, verbose: 0 });

function assertMatches(t, layers) {
  const [found, expected, start] = [weightsOf(layers), weightsOf(plain), first].map((all) =>
    Object.values(all).flatMap((values) => [...values]),
  );
  const distance = (other) => Math.max(...found.map((weight, at) => Math.abs(weight - other[at])));
  t.diagnostic(`the largest difference is ${distance(expected)}`);
  assert.ok(distance(expected) < 1e-5 && distance(start) > 0.1);
}

test("a TF.js model on 2 workers matches one thread after 20 steps, and leaks no tensors", async (t) => {
  const [layers, workers] = [makeModel(), new WorkerPool()];
  const before = tf.memory().numTensors;
  const model = new Model({ parameters: parametersOf(layers), gradients: { module: path("fixtures/tfjs-model.mjs") } });
  const job = {
    model,
    workers,
    weights: first,
    data: [images, labels],
    optimizer: { name: "sgd", rate: 0.1, momentum: 0.5 },
    batch: ROWS,
  };
  // Each worker joins once it has loaded TF.js.
  while (workers.workers.some(({ replicas }) => replicas === 0)) await train({ ...job, epochs: 5 });
  const counts = workers.workers.map(({ replicas }) => replicas);
  const trained = await train({ ...job, epochs: STEPS });
  assert.ok(workers.workers.every(({ replicas }, at) => replicas > counts[at]));
  setWeights(layers, model.named(trained.weights));
  assertMatches(t, layers);
  assert.equal(tf.memory().numTensors, before);
  workers.free();
});

test("gradients accumulated over uneven pieces match the whole batch, and leak no tensors", async (t) => {
  const [layers, optimizer] = [makeModel(), tf.train.momentum(0.1, 0.5)];
  setWeights(layers, first);
  const mean = new NamedAccumulator({ tensors: parametersOf(layers) });
  const pieces = [
    [0, 4],
    [4, 11],
  ].map(([start, rows]) => [xs, ys].map((all) => tf.slice(all, start, rows)));
  const counts = new Set();
  for (let step = 0; step < STEPS; step++) {
    for (const [x, y] of pieces) mean.apply(gradientsOf(layers, loss, x, y).gradients, { step, weight: x.shape[0] });
    applyGradients(layers, optimizer, (await mean.take(2)).tensors);
    counts.add(tf.memory().numTensors);
  }
  assert.equal(counts.size, 1);
  assert.throws(
    () => setWeights(layers, { "out/bias": f32(9, 9, 9), "out/kernel": f32(1) }),
    failure("invalid_argument", /^out\/kernel: expected 54/),
  );
  assertMatches(t, layers);
});

test("moving statistics come back from the workers as TF.js would have them, and frozen layers reach those", async () => {
  const make = () =>
    sequential({
      layers: [
        tfLayers.flatten({ inputShape: [4, 4, 1] }),
        tfLayers.dense({ name: "base", units: 6, trainable: false }),
        tfLayers.batchNormalization({ name: "norm", momentum: 0.5 }),
        tfLayers.dense({ name: "out", units: 3 }),
      ],
    });
  const [ours, theirs, alone] = [make(), make(), make()];
  const [parameters, start] = [parametersOf(ours), weightsOf(ours)];
  assert.deepEqual(
    ["base/kernel", "norm/moving_mean", "norm/gamma"].map((name) => parameters[name].role),
    ["frozen", "state", undefined],
  );
  // Far from 0, so that statistics that were left behind would show.
  const shifted = { ...images, data: images.data.map((value) => value + 20) };
  const inputs = tf.tensor(shifted.data, shifted.shape);
  setWeights(alone, start);
  alone.compile({ optimizer: tf.train.sgd(0.1), loss });
  await alone.fit(inputs, ys, { batchSize: ROWS, epochs: STEPS, verbose: 0 });

  const model = new Model({ parameters, gradients: gradientFunction(theirs, loss) });
  const job = { model, weights: start, data: [shifted, labels], optimizer: { name: "sgd", rate: 0.1 }, batch: ROWS };
  const trained = model.named((await train({ ...job, replicas: 1, epochs: STEPS })).weights);
  setWeights(ours, trained);
  assert.deepEqual([trained["base/kernel"], weightsOf(theirs)["base/kernel"]], Array(2).fill(start["base/kernel"]));
  const [found, expected] = [ours, alone].map((layers) => layers.predict(inputs).dataSync());
  assert.ok(found.every((value, at) => Math.abs(value - expected[at]) < 1e-3));
});
