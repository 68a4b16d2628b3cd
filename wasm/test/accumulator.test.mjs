import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { test } from "node:test";
import { Accumulator, NamedAccumulator, SparseAccumulator, memoryBytes } from "tallygrad";
import { f32, failure, isPending, path, run } from "./common.mjs";

test("a round is the weighted mean, and says what became of each contribution", async () => {
  const mean = new Accumulator({ shape: [2] });
  const round = mean.take(2, { signal: AbortSignal.timeout(60_000) });
  assert.deepEqual(mean.apply(f32(2, 0), { step: 0, weight: 1, sender: 0 }), { status: "accepted" });
  assert.deepEqual(mean.apply(f32(9, 9), { step: 0, sender: 0 }), { status: "duplicate" });
  mean.apply(f32(6, 4), { step: 0, weight: 3, sender: 1 });
  assert.deepEqual(await round, { data: f32(5, 3), shape: [2], step: 0, count: 2, weight: 4 });
  assert.deepEqual(mean.apply(f32(1, 1), { step: 0 }), { status: "stale", current: 1 });
  assert.throws(() => mean.apply(f32(NaN, 1), { step: 1 }), failure("not_finite", /^the gradient has a NaN/));
  assert.throws(() => mean.apply(f32(1, 1), { step: 2 }), failure("invalid_argument", /future/));
  assert.deepEqual(mean.counters, { accepted: 2, stale: 1, duplicate: 1, refused: 2 });
});

test("a NaN anywhere in a long gradient leaves the sum as it was", async () => {
  const [length, sum] = [100_003, new Accumulator({ reduction: "sum" })];
  const ramp = Float32Array.from({ length }, (_, at) => at);
  for (let round = 0; round < 2; round++) {
    for (const at of [0, 50_000, length - 1])
      assert.throws(() => sum.apply(ramp.with(at, NaN), { step: 0 }), failure("not_finite"));
    sum.apply(ramp, { step: 0 });
  }
  assert.deepEqual(
    (await sum.take(2)).data,
    ramp.map((x) => 2 * x),
  );
});

test("an f32 sum takes half-precision bits, and a capacity is a limit", async () => {
  const sum = new Accumulator({ shape: [null], reduction: "sum", capacity: 2 });
  assert.throws(() => sum.apply(f32(1, 2, 3), { step: 0 }), failure("resource_exhausted", /room for 2/));
  sum.apply({ data: new Uint16Array([0x3c00]), dtype: "f16" }, { step: 0 });
  sum.apply({ data: new Uint16Array([0x4000]), dtype: "bf16" }, { step: 0 });
  assert.deepEqual((await sum.take(2)).data, f32(3));
});

test("sparse indices may be unsorted and repeated", async () => {
  const mean = new SparseAccumulator({ shape: [10, 1], wholeRoundMean: true });
  mean.apply({ indices: new Int32Array([7, 0, 7]), data: f32(1, 2, 3) }, { step: 0 });
  assert.throws(
    () => mean.apply({ indices: [10], data: f32(1) }, { step: 0 }),
    failure("invalid_argument", /index 10/),
  );
  mean.apply({ indices: [0n], data: f32(4) }, { step: 0 });
  const { indices, data, denseShape } = await mean.take(2);
  assert.deepEqual([indices, data, denseShape], [[0, 7], f32(3, 2), [10, 1]]);
});

test("names may come in any order, and a bad one is refused by name with the whole contribution", async () => {
  const tensors = {
    w: { shape: [2] },
    b: { shape: [1] },
    unsent: { shape: [1] },
    table: { shape: [4, 1], sparse: true },
  };
  const [w, b, table] = [f32(0.1, 0.7), f32(0.3), { indices: [2], data: f32(5) }];
  const rounds = [];
  for (const gradients of [
    { w, b, table },
    { table, b, w },
  ]) {
    const mean = new NamedAccumulator({ tensors });
    mean.apply(gradients, { step: 0, weight: 3 });
    assert.throws(() => mean.apply({ w, bias: b }, { step: 0 }), failure("invalid_argument", /^bias: no tensor/));
    assert.throws(() => mean.apply({ w, b: w }, { step: 0 }), failure("invalid_argument", /^b: .*1 elements/));
    assert.throws(() => mean.apply(new Map([["w", w]]), { step: 0 }), failure("invalid_argument"));
    mean.apply({ w }, { step: 0 });
    rounds.push(await mean.take(2));
  }
  assert.deepEqual(rounds[0], rounds[1]);
  assert.deepEqual(Object.keys(rounds[0].tensors), ["w", "b", "table"]);
  assert.deepEqual([rounds[0].weight, rounds[0].tensors.table.data], [4, f32(5)]);
});

test("a take ends when it times out, is aborted, or is closed, and consumes nothing", async () => {
  const mean = new Accumulator({ shape: [1], expecting: 3 });
  mean.apply(f32(1), { step: 0, sender: 1 });
  await assert.rejects(mean.take(3, { timeout: 5 }), {
    code: "deadline_exceeded",
    shortfall: { had: 1, needed: 3, missingCount: 2, missing: [0, 2] },
  });
  await assert.rejects(mean.take(1, { signal: AbortSignal.abort("early") }), (reason) => reason === "early");

  const controller = new AbortController();
  const [head, behind] = [mean.take(3, { signal: controller.signal }), mean.take(1)];
  assert.ok(await isPending(behind));
  controller.abort();
  await assert.rejects(head, { name: "AbortError" });
  assert.equal((await behind).count, 1);
  assert.equal(getEventListeners(controller.signal, "abort").length, 0);

  const [waiting, cause] = [mean.take(1), new Error("the job is over")];
  mean.close(cause);
  await assert.rejects(waiting, (error) => failure("failed", /the job is over/)(error) && error.cause === cause);
});

test("a returned array survives growth of the wasm memory", async () => {
  const mean = new Accumulator();
  mean.apply(f32(1, 2), { step: 0 });
  const [{ data }, before] = [await mean.take(1), memoryBytes()];
  mean.apply(new Float32Array(before), { step: 1 });
  assert.ok(memoryBytes() > before);
  assert.deepEqual(data, f32(1, 2));
  mean.free();
});

test("a bad argument throws a TallygradError, and the instance stays usable", async () => {
  const [mean, detached] = [new Accumulator(), f32(1, 2)];
  structuredClone(detached, { transfer: [detached.buffer] });
  assert.throws(() => mean.apply(detached, { step: 0 }), failure("invalid_argument", /detached/));
  for (const wrong of [new Float64Array(2), new Int32Array(2), [1, 2], new ArrayBuffer(8), null, "12"]) {
    assert.throws(() => mean.apply(wrong, { step: 0 }), failure("invalid_argument"));
  }
  for (const wrong of [
    undefined,
    {},
    { step: 0.5 },
    { step: 2n ** 63n },
    { step: 0, weight: "1" },
    { step: 0, sender: -1 },
  ]) {
    assert.throws(() => mean.apply(f32(1), wrong), failure("invalid_argument"));
  }
  for (const wrong of [null, { shape: [-1] }, { shape: Array(9).fill(1) }, { dtype: "i8" }])
    assert.throws(() => new Accumulator(wrong), failure("invalid_argument"));
  await assert.rejects(mean.take(0), failure("invalid_argument"));
  mean.apply(f32(1, 2), { step: 0 });
  assert.deepEqual((await mean.take(1)).data, f32(1, 2));

  const waiting = mean.take(1);
  mean[Symbol.dispose]();
  mean.free();
  await assert.rejects(waiting, failure("closed"));
  assert.throws(() => mean.apply(f32(1), { step: 1 }), failure("closed", /after free/));
  assert.equal(new Accumulator().count, 0);
});

test("memory is flat over 100,000 rounds", (t) => {
  const [early, late] = JSON.parse(run(process.execPath, ["--expose-gc", path("fixtures/rounds.mjs")]));
  t.diagnostic(JSON.stringify({ early, late }));
  assert.equal(late.wasm, early.wasm);
  assert.ok(late.heap - early.heap < 1e6);
});
