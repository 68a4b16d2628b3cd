// Arguments and callbacks that misbehave in the middle of a call into the wasm module.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Accumulator, Builder, Devices, NamedAccumulator, memoryBytes } from "tallygrad";
import { f32, failure, scalar } from "./common.mjs";

/** `[value, <a hole>]` */
const holed = (value) => Object.assign([value], { length: 2 });

test("a hole in an array is refused", async () => {
  const [graph, devices] = [new Builder(), new Devices({ devices: 2 })];
  const x = graph.input({ shape: [] });
  const [program, handle] = [graph.compile([x], [x]), devices.put(scalar(1))];
  for (const call of [
    () => graph.input({ shape: holed(1) }),
    () => graph.compile([x], holed(x)),
    () => graph.gradients(x, holed(x)),
    () => devices.launch(program, holed([handle])),
    () => devices.launch(program, [holed(handle)]),
    () => devices.values(holed(handle)),
  ]) {
    await assert.rejects(async () => call(), failure("invalid_argument"), `${call}`);
  }
  const { outputs } = await devices.launch(program, [[handle]]);
  assert.deepEqual((await outputs[0][0].value()).data, f32(1));
  devices.free();
});

test("a buffer that is detached after its check is refused, and nothing leaks", async () => {
  const mean = new NamedAccumulator({ tensors: { a: { shape: [1] }, b: { shape: [1] } } });
  const attempt = () => {
    const a = f32(1);
    const b = {
      get data() {
        structuredClone(a, { transfer: [a.buffer] });
        return f32(2);
      },
    };
    assert.throws(() => mean.apply({ a, b }, { step: 0 }), failure("invalid_argument"));
  };
  const accept = () => mean.apply({ a: f32(3), b: f32(4) }, { step: 0 });
  attempt();
  const before = memoryBytes();
  for (let round = 1; round <= 10_000; round++) {
    attempt();
    if (round % 100 === 0) accept();
  }
  assert.equal(memoryBytes(), before);
  const { count, tensors } = await mean.take(1);
  assert.deepEqual([count, tensors.a.data, tensors.b.data], [100, f32(3), f32(4)]);
});

test("an array of 2 GiB is refused before it is copied", () => {
  const [mean, before] = [new Accumulator(), memoryBytes()];
  assert.throws(() => mean.apply(new Float32Array(2 ** 29), { step: 0 }), failure("resource_exhausted", /2 GiB/));
  assert.ok(memoryBytes() - before < 1 << 20);
  assert.equal(mean.apply(f32(1), { step: 0 }).status, "accepted");
});

test("a branch may throw, or free its builder", () => {
  const [graph, thrown] = [new Builder(), new Error("in the branch")];
  const x = graph.input({ shape: [] });
  const withElse = (otherwise) => graph.cond(x, () => x, otherwise);
  const fail = () => {
    throw thrown;
  };
  const free = () => {
    graph.free();
    return x;
  };
  assert.throws(() => withElse(fail), thrown);
  graph.compile([x], [withElse(() => graph.neg(x))]).free();
  assert.throws(() => withElse(free), failure("closed"));
});

test("the message of a cause may call the module", () => {
  const [mean, other] = [new Accumulator(), new Accumulator()];
  const reason = {
    get message() {
      return `the other has ${other.count}`;
    },
  };
  mean.close(reason);
  other.apply(f32(1), { step: 0 });
  assert.throws(() => mean.apply(f32(1), { step: 0 }), { message: /the other has 1$/, cause: reason });
});
