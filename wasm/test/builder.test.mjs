import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { Builder, Examples, train } from "tallygrad";
import { f32, failure, path } from "./common.mjs";

/** The model of tests/tests/programs/every_layer.rs. */
function everyLayer() {
  const g = new Builder();
  const window = (stride, dilation, ends, groups) => ({
    strides: [stride, stride],
    dilations: [dilation, dilation],
    padding: [ends, ends],
    groups,
  });
  const input = g.input({ shape: [null, 64] });
  let x = g.convWith("stem", g.reshape(input, [null, 8, 8, 1]), [3, 3], 18, window(2, 1, [0, 1]));
  x = g.hardSwish(g.batchNorm("batch", x));
  x = g.convWith("depthwise", x, [3, 3], 18, window(1, 1, [1, 1], 18));
  x = g.silu(g.instanceNorm("instance", x));
  x = g.convWith("dilated", x, [2, 2], 8, window(1, 2, [2, 0], 2));
  x = g.averagePool(x, [3, 3], window(2, 1, [1, 1]));
  x = g.convTransposed("up", x, [2, 2], 8, { strides: [2, 2], groups: 4 });
  x = g.maxPoolWithin(g.groupNorm("group", x, 2), [3, 3], window(2, 1, [1, 0]));

  const places = g.iota([4, 8]);
  x = g.add(g.reshape(x, [null, 4, 8]), g.sin(places));
  const mask = g.cast(g.round(g.slice(g.cos(places), [0, 0], [4, 4])), "bool");
  x = g.gelu(g.layerNorm("layer", g.attention("attention", x, x, 2, { mask })));
  x = g.gru("gru", g.rmsNorm("rms", g.lstm("lstm", x, 6)), 6);

  const [narrow, wide] = g.split(x, 2, [2, 4]);
  x = g.pad(g.pow(g.softplus(narrow), g.atan(narrow)), [
    [0, 0],
    [0, 0],
    [1, 1],
  ]);
  return g.classifier(input, g.dense("head", g.globalAveragePool(g.add(x, wide)), 10));
}

test("every kind of layer trains to the weights that the Rust builder's does", async () => {
  const rust = readFileSync(path("../../tests/tests/same_bits.rs"), "utf8");
  const [, expected] = rust.match(/fn with_every_kind_of_layer[^]*?"(\w{64})"/);
  const features = Float32Array.from({ length: 20 * 64 }, (_, at) => (((at * at) % 61) - 30) / 16);
  const data = new Examples({ width: 64, features, labels: Int32Array.from({ length: 20 }, (_, at) => at % 10) });
  const job = { model: everyLayer(), data, optimizer: { name: "sgd", rate: 0.1 }, batch: 10, epochs: 2, workers: 0 };
  assert.equal((await train(job)).weightsSha256, expected);
});

test("each other operation is bound to its own", () => {
  const g = new Builder();
  const x = g.input({ shape: [1, 2, 2] });
  const [image, filter] = [g.reshape(x, [1, 1, 4, 1]), g.reshape(g.iota([2]), [1, 2, 1, 1])];
  const [low, high] = [1 / (1 + Math.E ** 2), 1 / (1 + Math.E ** -2)];
  const cases = [
    [g.abs(x), [1, 0.5, 1, 2.5]],
    [g.floor(x), [-1, 0, 1, 2]],
    [g.erf(x), [-0.8427, 0.5205, 0.8427, 0.9996]],
    [g.geluTanh(x), [-0.1588, 0.3457, 0.8412, 2.4849]],
    [g.equal(x, g.abs(x)), [0, 1, 1, 1]],
    [g.gate(x, g.neg(x)), [0, -0.5, -1, -2.5]],
    [g.broadcast(g.iota([2]), [2, 2]), [0, 1, 0, 1]],
    [g.scatterAdd(x, g.cast(g.fill([1, 2], 1), "i32"), [2, 2]), [0, 0, 0, 3]],
    [g.batchMatmul(x, g.abs(x), { transposeB: true }), [-0.75, 0.25, 2.25, 7.25]],
    [g.softmaxAlong(x, 1), [low, low, high, high]],
    [g.logSoftmax(x, 1), [low, low, high, high].map(Math.log)],
    [g.normalize(x, [1], 3), [-0.5, -0.5, 0.5, 0.5]],
    [g.globalMaxPool(x), [1, 2.5]],
    [g.convolve(image, filter, { dilations: [1, 2] }), [1, 2.5]],
    [g.convolveTransposed(image, filter, { strides: [1, 2] }, [1, 5]), [0, -1, 0, 0.5, 0]],
  ];
  const program = g.compile(
    [x],
    cases.map(([value]) => value),
  );
  program.run([{ shape: [1, 2, 2], data: f32(-1, 0.5, 1, 2.5) }]).forEach(({ data }, index) => {
    const [, expected] = cases[index];
    assert.equal(data.length, expected.length);
    assert.ok(
      expected.every((value, at) => Math.abs(data[at] - value) < 1e-4),
      `case ${index} gives ${data}`,
    );
  });
});

test("an option that is unknown or out of range is refused", () => {
  const g = new Builder();
  const [images, steps] = [g.input({ shape: [null, 4, 4, 2] }), g.input({ shape: [null, 4, 2] })];
  for (const [call, message] of [
    [() => g.convWith("it", images, [3, 3], 2, { stride: [2, 2] }), /has no option stride; it has strides,/],
    [() => g.convWith("it", images, [3, 3], 2, { padding: "same" }), /padding must be an array/],
    [() => g.convWith("it", images, [3, 3], 2, { padding: [1, 1] }), /\[before, after\]/],
    [() => g.convWith("it", images, [3, 3], 2, { padding: [[1, 1]] }), /a height and a width/],
    [() => g.convWith("it", images, [3, 3], 2, { groups: 0 }), /must be 1 to/],
    [() => g.maxPool(images, [2, 2], { dilations: [2, 2] }), /no dilations/],
    [() => g.layerNorm("it", steps, { momentum: 0.5 }), /has no option momentum/],
    [() => g.batchNorm("it", steps, { momentum: 2 }), /momentum from 0 to 1/],
    [() => g.rmsNorm("it", steps, { epsilon: -1 }), /epsilon must be/],
    [() => g.attention("it", steps, steps, 1, { causal: true }), /has no option causal/],
    [() => g.batchMatmul(steps, steps, { transpose: true }), /has no option transpose/],
    [() => g.pad(steps, [[0, 0]]), /a pair for each axis/],
  ]) {
    assert.throws(call, failure("invalid_argument", message), `${call}`);
  }
});
