import assert from "node:assert/strict";
import { test } from "node:test";
import { Examples } from "tallygrad";
import { readArrays } from "tallygrad/data";
import { failure } from "./common.mjs";
import { npy, npz } from "./fixtures/numpy.mjs";

const classes = npy(BigInt64Array.of(7n, 0n));

test("arrays fill a model's inputs by name, and their schema reads another file alike", async () => {
  const [ids, mask] = [npy(BigInt64Array.of(5n, 6n, 7n, 8n), [2, 2]), npy(Uint8Array.of(1, 0))];
  const inputs = [
    { name: "ids", shape: [null], integer: true },
    { name: "mask", shape: [1] },
  ];
  const { schema, ...rows } = await readArrays(npz({ mask, ids, y: classes }), { inputs });
  const features = Float32Array.of(5, 6, 1, 7, 8, 0);
  assert.deepEqual(rows, { width: 3, features, labels: Int32Array.of(7, 0), outputs: 1, notices: [] });
  assert.deepEqual((await readArrays(npz({ ids, mask }), { schema, purpose: "prediction" })).features, features);
  await assert.rejects(
    readArrays(npz({ ids: mask, mask, y: classes }), { schema, name: "mine" }),
    failure("invalid_argument", /^mine: "ids" is \[2\], but the model takes "ids" \[rows, 2\]/),
  );
});

test("float labels are a regression with several outputs, in every row of a long file", async () => {
  const counting = (length) => Float32Array.from({ length }, (_, at) => at / 2);
  const [x, y] = [counting(900 * 40), counting(900 * 3)];
  const examples = new Examples(await readArrays(npz({ x: npy(x, [900, 5, 8]), y: npy(y, [900, 3]) })));
  const [features, labels] = examples.batch();
  assert.deepEqual([features.data, labels.data, labels.shape], [x, y, [900, 3]]);
  const rows = { width: 40, features: x, labels: y };
  assert.throws(() => new Examples({ ...rows, outputs: 7 }), failure("invalid_argument", /not rows of 7/));
  assert.throws(
    () => new Examples({ ...rows, labels: new Int32Array(y), outputs: 3 }),
    failure("invalid_argument", /need a Float32Array/),
  );
});

test("the purpose chooses the part, and the task overrides the dtype", async () => {
  const file = npz({
    x_train: classes,
    y_train: classes,
    x_test: npy(Uint8Array.of(3)),
    y_test: npy(Uint8Array.of(9)),
  });
  const { labels, notices } = await readArrays(file, { purpose: "testing" });
  assert.deepEqual(labels, Int32Array.of(9));
  assert.match(
    notices.join("\n"),
    /^the arrays: passed over "x_train", "y_train"\n.* 10 classes, of which only 3 occur.*$/,
  );
  assert.deepEqual((await readArrays(file, { task: "regression" })).labels, Float32Array.of(7, 0));
  assert.deepEqual((await readArrays(classes, { purpose: "prediction" })).features, Float32Array.of(7, 0));
});

test("a bad file or option is refused", async () => {
  const file = npz({ x: npy(Float32Array.of(1, NaN)), y: classes });
  for (const [bytes, options, cause] of [
    [file, {}, /"x": row 1 \(from 0\) has NaN/],
    [file.subarray(0, 99), {}, /truncated or damaged/],
    [Buffer.from("a,b"), {}, /not a NumPy file/],
    ["x", {}, /must be a Uint8Array/],
    [file, { inputs: [{ name: "x", shape: [-1] }] }, /a size must be/],
    [file, { schema: "{}", task: "regression" }, /give it or them/],
    [file, { part: "test" }, /no option part/],
  ]) {
    await assert.rejects(readArrays(bytes, options), failure("invalid_argument", cause));
  }
});
