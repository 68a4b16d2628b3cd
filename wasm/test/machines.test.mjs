import assert from "node:assert/strict";
import { test } from "node:test";
import { Builder, Devices, Handles, Outfeed, Program, WorkerPool, optionals, setOptionals } from "tallygrad";
import { f32, failure, isPending, path, run, scalar, turn } from "./common.mjs";
import { square } from "./fixtures/functions.mjs";

const one = [{ shape: [1] }];
const signature = { arguments: one, outputs: one };
const exported = (name) => ({ module: path("fixtures/functions.mjs"), name });

test("a handle is pending, then ready, and its first poison stays", async () => {
  const handles = new Handles();
  const x = handles.create({ shape: [null, 2] });
  const [value, shape, given] = [x.value(), x.shape(), f32(1, 2)];
  assert.ok((await isPending(shape)) && !x.isReady());
  assert.deepEqual(await handles.create({ shape: [3] }).shape(), [3]);
  assert.throws(() => x.set(f32(1, 2, 3)), failure("invalid_argument", /shape/));
  x.set({ shape: [1, 2], data: given });
  given.fill(0);
  (await value).data.fill(0);
  assert.deepEqual([await shape, (await x.value()).data], [[1, 2], f32(1, 2)]);

  const cause = new Error("first");
  x.poison(cause);
  x.poison(new Error("second"));
  await assert.rejects(x.value(), (error) => failure("failed", /first/)(error) && error.cause === cause);
});

test("a wait on a handle ends in every way, and errors come in order", async () => {
  const handles = new Handles({ handles: 3 });
  const [a, b, c] = [handles.create(), handles.create(), handles.create()];
  assert.throws(() => handles.create(), failure("resource_exhausted"));
  await assert.rejects(a.value({ timeout: 1 }), failure("deadline_exceeded"));
  const all = handles.values([a, b]);
  b.poison("b");
  assert.ok(await isPending(all));
  a.poison("a");
  await assert.rejects(all, failure("failed", /^a$/));

  const [other, waiting] = [c.retain(), c.value()];
  c.free();
  assert.ok(await isPending(waiting));
  other.free();
  await assert.rejects(waiting, failure("invalid_argument", /released/));
  const reused = handles.put(f32(1));
  assert.throws(() => c.set(f32(2)), failure("invalid_argument", /after free/));
  reused.delete();
  await assert.rejects(reused.value(), failure("invalid_argument", /deleted/));
  reused.free();
  const last = handles.create().value();
  handles.free();
  await assert.rejects(last, failure("closed"));
  a.free();
});

test("a full outfeed stalls its producers in order, or drops and counts", async () => {
  const outfeed = new Outfeed({ bytes: 32 });
  assert.throws(() => outfeed.register(3, [{ shape: [7] }]), failure("resource_exhausted", /never fit/));
  outfeed.register(1, [{ shape: [3] }]);
  outfeed.register(2, one, { whenFull: "drop" });
  outfeed.register(4, one);
  await assert.rejects(outfeed.send(1, [f32(1)]), failure("invalid_argument"));
  assert.equal(await outfeed.send(1, [f32(0, 0, 0)]), "queued");
  const stalled = [outfeed.send(1, [f32(1, 0, 0)]), outfeed.send(4, [f32(2)])];
  assert.ok(await isPending(stalled[1]));
  assert.deepEqual(
    [await outfeed.send(2, [f32(9)], { device: 1 }), await outfeed.send(2, [f32(8)], { device: 1 })],
    ["queued", "dropped"],
  );
  await assert.rejects(outfeed.send(1, [f32(7, 7, 7)], { timeout: 1 }), failure("deadline_exceeded"));
  assert.equal(outfeed.queuedBytes, 32);

  const [seen, over] = [[[], []], Promise.all(stalled).then(() => outfeed.shutDown())];
  for await (const { device, arrays } of outfeed) seen[device].push(arrays[0].data[0]);
  await over;
  assert.deepEqual(seen, [[0, 1, 2], [9]]);
  assert.deepEqual(outfeed.counters(2), { queued: 1, delivered: 1, dropped: 1 });
  await assert.rejects(outfeed.send(2, [f32(1)]), failure("closed"));
});

test("a barrier waits for delivery, and reports a listener's error once", async () => {
  const [outfeed, seen] = [new Outfeed(), []];
  outfeed.register(1, one);
  await outfeed.send(1, [f32(0)]);
  await outfeed.send(1, [f32(1)]);
  const barrier = outfeed.barrier();
  assert.ok(await isPending(barrier));
  const listening = outfeed.listen(async ({ arrays }) => {
    await turn();
    if (seen.push(arrays[0].data[0]) === 1) throw new Error("the plot is broken");
  });
  await assert.rejects(barrier, failure("failed", /the plot is broken/));
  assert.deepEqual(seen, [0, 1]);
  await outfeed.barrier();
  outfeed.free();
  await assert.rejects(listening, failure("closed"));
});

test("launches chain on pending handles, and poison reaches only what depends on it", async () => {
  const [devices, places] = [new Devices({ devices: 2 }), []];
  const [a, b] = [devices.create(), devices.put(f32(3))];
  const picky = (args, context) => {
    places.push(context);
    if (args[0].data[0] < 0) throw new Error("negative");
    return square(args);
  };
  const first = await devices.launch(picky, [[a], [b]], { ...signature, seed: 7 });
  const { outputs } = await devices.launch(square, first.outputs, signature);
  assert.deepEqual((await outputs[1][0].value()).data, f32(81));
  a.set(f32(-1));
  await assert.rejects(outputs[0][0].value(), {
    code: "failed",
    message: "replica 0 on device 0: negative",
    origin: { device: 0, replica: 0 },
  });
  assert.deepEqual(
    places.map((place) => [place.run, place.device]),
    [
      [1, 1],
      [1, 0],
    ],
  );
  assert.notEqual(places[0].seed, places[1].seed);
  for (const handle of [a, b, ...first.outputs.flat(), ...outputs.flat()]) handle.free();
  assert.equal(devices.live, 0);
});

test("a launch is checked whole before it donates, and waits for room", async () => {
  const devices = new Devices({ devices: 2, inFlightLimit: 1 });
  const [good, bad, late] = [devices.put(f32(2)), devices.put(f32(1, 2)), devices.create()];
  await assert.rejects(
    devices.launch(square, [[good], [bad]], { ...signature, donate: [0] }),
    failure("invalid_argument", /replica 1 on device 1: argument 0/),
  );
  await assert.rejects(
    devices.launch(square, [[new Handles().put(f32(1))]], signature),
    failure("invalid_argument", /another table/),
  );
  const { outputs } = await devices.launch(() => [f32(1, 2)], [[good]], { ...signature, donate: [0] });
  await assert.rejects(good.value(), failure("invalid_argument", /donated/));
  await assert.rejects(outputs[0][0].value(), failure("invalid_argument", /output 0/));

  const blocked = await devices.launch(square, [[late]], { ...signature, deadline: 200 });
  const next = devices.launch(() => [], [[]]);
  assert.ok(await isPending(next));
  await assert.rejects(blocked.outputs[0][0].value(), failure("deadline_exceeded"));
  assert.equal((await next).run, 3);
  await devices.barrier();
});

test("on workers, items wait for room, and a worker that exits or is late poisons only its own outputs", async () => {
  const pool = new WorkerPool({ workers: 2 });
  const [devices, seen] = [new Devices({ pool, outfeed: { bytes: 12 } }), []];
  devices.outfeed.register(1, one);
  void devices.outfeed.listen(({ arrays }) => seen.push(arrays[0].data[0])).catch(() => {});
  const x = devices.put(f32(3));
  const launch = async (name, options) =>
    (await devices.launch(exported(name), [[x]], { ...signature, ...options })).outputs[0][0].value();
  await launch("count");
  await devices.barrier();
  assert.deepEqual(seen, [0, 1, 2]);

  await assert.rejects(
    launch("exit"),
    failure("closed", /replica 0 on device 0: worker 0 was lost: it exited with code 3/),
  );
  await assert.rejects(launch("spin", { deadline: 300 }), failure("deadline_exceeded"));
  await assert.rejects(launch("absent"), failure("invalid_argument", /no function named absent/));
  await assert.rejects(devices.launch(square, [[x]], signature), failure("invalid_argument", /cannot be sent/));
  assert.deepEqual([(await launch("square")).data, pool.workers.map(({ id }) => id)], [f32(9), [3, 1]]);

  const graph = new Builder();
  const input = graph.input(one[0]);
  graph.outfeed(1, graph.neg(input));
  const { outputs } = await devices.launch(graph.compile([input], [graph.add(input, input)]), [[x], [x]]);
  assert.deepEqual(
    (await devices.values(outputs.flat())).map(({ data }) => data),
    [f32(6), f32(6)],
  );
  await devices.barrier();
  assert.deepEqual(seen.slice(3), [-3, -3]);
  devices.free();
  pool.free();
});

test("a program can be launched on a pool that is still starting", async () => {
  const [pool, graph] = [new WorkerPool(), new Builder()];
  const [devices, x] = [new Devices({ pool }), graph.input(one[0])];
  const { outputs } = await devices.launch(graph.compile([x], [graph.neg(x)]), [[devices.put(f32(3))]]);
  assert.deepEqual((await outputs[0][0].value()).data, f32(-3));
  devices.free();
  pool.free();
});

test("a worker that passes a deadline before it has started is replaced too", async () => {
  const pool = new WorkerPool({ workers: 1 });
  const devices = new Devices({ pool });
  const { outputs } = await devices.launch(exported("spin"), [[devices.put(f32(3))]], { ...signature, deadline: 1 });
  await assert.rejects(outputs[0][0].value(), failure("deadline_exceeded"));
  await pool.ready();
  assert.deepEqual(
    pool.workers.map(({ id }) => id),
    [1],
  );
  devices.free();
  pool.free();
});

for (const on of [true, false]) {
  test(`with optionals ${on ? "on" : "off"}, only the chosen branch runs, and an unused gradient is absent`, () => {
    const graph = new Builder({ optionals: on });
    const [x, y] = [graph.input({ shape: [] }), graph.input({ shape: [] })];
    const positive = graph.greater(x, graph.fill([], 0));
    const mistake = new Error("a mistake");
    assert.throws(
      () =>
        graph.cond(
          positive,
          () => x,
          () => assert.fail(mistake),
        ),
      (error) => error === mistake,
    );
    assert.throws(
      () =>
        graph.cond(
          positive,
          () => x,
          () => graph.fill([2], 0),
        ),
      failure("invalid_argument", /branch 1 returns/),
    );
    assert.throws(() => graph.neg(new Builder().fill([], 0)), failure("invalid_argument", /this builder/));
    const root = () => (graph.outfeed(1, x), graph.sqrt(x));
    const [dx, dy] = graph.gradients(
      graph.cond(positive, root, () => graph.mul(x, y)),
      [x, y],
    );
    const program = new Program(graph.compile([x, y], [dx.value, dy.value, dy.present]).bytes());
    const sent = [];
    const at = (value) =>
      program
        .run([scalar(value), scalar(3)], { onOutfeed: (_, array) => sent.push(array.data[0]) })
        .map(({ data }) => data[0]);
    assert.deepEqual([at(4), at(-4), sent], [[0.25, 0, 0], [3, -4, 1], [4]]);
  });
}

test("the optionals flag comes from the environment, unless it is set", () => {
  const script = `import * as t from "tallygrad"; await t.init(); const first = t.optionals(); t.setOptionals(true); console.log(first, new t.Builder().optionals)`;
  assert.equal(
    run(process.execPath, ["--input-type=module", "-e", script], {
      cwd: path(".."),
      env: { TALLYGRAD_OPTIONALS: "0" },
    }),
    "false true\n",
  );
  const earlier = new Builder({ optionals: true });
  setOptionals(false);
  assert.deepEqual([optionals(), new Builder().optionals, earlier.optionals], [false, false, true]);
});
