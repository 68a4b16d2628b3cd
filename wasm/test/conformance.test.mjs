// The cases recorded from TensorFlow: see tests/conformance/README.md.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { Accumulator, Builder, SparseAccumulator } from "tallygrad";
import { failure, isPending, path } from "./common.mjs";

function cases(name) {
  const text = readFileSync(path(`../../tests/conformance/${name}.jsonl`), "utf8").replace(
    /("(?:local_)?step": ?)(-?\d+)/g,
    '$1"$2"',
  );
  return text
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
}

const ARRAYS = { f32: Float32Array, f64: Float64Array, i32: Int32Array, bool: Int32Array };
const array = (dtype, data) =>
  ARRAYS[dtype].from(data, (x) => ({ nan: NaN, inf: Infinity, "-inf": -Infinity })[x] ?? Number(x));

async function replayAccumulator(Kind, { config, ops }) {
  const accumulator = new Kind({ ...config, guards: false });
  const values = ({ shape, data }) => ({ shape, data: array(config.dtype, data) });
  const unknown = (shape) => shape?.map((dim) => (dim === -1 ? null : dim));
  const tensor = (t) =>
    t.indices ? { ...values(t.values), indices: t.indices, denseShape: unknown(t.dense_shape) } : values(t);
  const check = async (take, op) => {
    if (op.status === "pending") return assert.ok(await isPending(take));
    if (op.status !== "ok") return assert.rejects(take, failure(op.status));
    const [round, expected] = [await take, tensor(op.result)];
    // Plain arrays are compared with Object.is: NaNs match, and the zeros differ.
    assert.deepEqual({ ...round, data: [...round.data] }, { ...round, ...expected, data: [...expected.data] });
  };
  const takes = new Map();
  for (const op of ops) {
    const apply = () => accumulator.apply(tensor(op.grad), { step: BigInt(op.local_step) });
    if (op.op === "apply" && op.status === "ok") apply();
    else if (op.op === "apply") assert.throws(apply, failure(op.status));
    else if (op.op === "set_global_step") accumulator.step = BigInt(op.step);
    else if (op.op === "take") await check(accumulator.take(op.n), op);
    else if (op.op === "take_poll") await check(takes.get(op.id).take, op);
    else if (op.op === "take_start") {
      const controller = new AbortController();
      takes.set(op.id, { controller, take: accumulator.take(op.n, { signal: controller.signal }) });
      takes.get(op.id).take.catch(() => {});
    } else if (op.op === "take_cancel") {
      takes.get(op.id).controller.abort("too late");
      await assert.rejects(takes.get(op.id).take, (reason) => reason === "too late");
    } else assert.equal(op.op, "num_accumulated");
    assert.equal(accumulator.count, op.count);
  }
  accumulator.free();
}

for (const [name, Kind] of [
  ["dense", Accumulator],
  ["sparse", SparseAccumulator],
]) {
  test(`${name} accumulators give TensorFlow's bits in f32 and f64`, async (t) => {
    const all = cases(name).filter(({ config }) => config.dtype !== "f16");
    assert.ok(all.length > 50);
    for (const each of all)
      await replayAccumulator(Kind, each).catch((cause) => Promise.reject(new Error(each.name, { cause })));
    t.diagnostic(`${all.length} cases`);
  });
}

const tensor = ({ dtype, shape, data }) => ({ dtype, shape, data: array(dtype, data) });

function define(graph, outer, ops) {
  const names = { ...outer };
  const block =
    ({ ops: inner, result }) =>
    () =>
      define(graph, names, inner)[result];
  for (const op of ops) {
    const args = op.args.map((name) => names[name]);
    const method = op.op.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
    const window = { strides: op.strides, padding: op.padding };
    const extra = {
      constant: () => [tensor(op.value)],
      matmul: () => [{ transposeA: op.transpose_a, transposeB: op.transpose_b }],
      reshape: () => [op.shape],
      transpose: () => [op.perm],
      slice: () => [op.begin, op.size],
      conv2d: () => [window],
      max_pool: () => [op.window, window],
      cond: () => [block(op.then), block(op.else)],
      case: () => [op.branches.map(block)],
    }[op.op]?.();
    names[op.id] =
      op.op === "concat"
        ? graph.concat(args, op.axis)
        : graph[method](...args, ...(extra ?? [op.axes, { keepDims: op.keepdims }]));
  }
  return names;
}

function runProgram({ inputs, ops, loss, outputs, gradients }, optionals) {
  const graph = new Builder({ optionals });
  const given = Object.fromEntries(Object.entries(inputs).map(([name, type]) => [name, graph.input(type)]));
  const names = define(graph, given, ops);
  const wanted = Object.keys(gradients).map((name) => names[name]);
  const slopes = graph
    .gradients(names[loss], wanted)
    .map((gradient, at) => gradient?.value ?? graph.fill(wanted[at].shape, 0));
  const program = graph.compile(Object.values(given), [...Object.keys(outputs).map((name) => names[name]), ...slopes]);
  return program.run(Object.values(inputs).map(tensor)).map((result) => ({ ...result, data: [...result.data] }));
}

test("programs agree with TensorFlow, and give the same bits with optionals on and off", () => {
  const all = cases("programs");
  assert.ok(all.some(({ ops }) => ops.some(({ op }) => op === "cond")));
  for (const each of all) {
    const results = runProgram(each, true);
    assert.deepEqual(runProgram(each, false), results, each.name);
    [...Object.values(each.outputs), ...Object.values(each.gradients)]
      .map(tensor)
      .forEach(({ dtype, shape, data }, index) => {
        const found = results[index];
        assert.deepEqual([found.dtype, found.shape], [dtype, shape], each.name);
        const close = (x, at) =>
          x === found.data[at] ||
          Object.is(x, found.data[at]) ||
          (Number.isFinite(x) && Math.abs(x - found.data[at]) <= 1e-5 + 1e-4 * Math.abs(x));
        assert.ok(data.every(close), `${each.name}: expected ${data}, found ${found.data}`);
      });
  }
});
