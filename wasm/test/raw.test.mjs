// A loaded model file, against `tallygrad predict`.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Examples, Model, encodeModelFile, loadModelFile, train } from "tallygrad";
import { readTable } from "tallygrad/data";
import { CLI, f32, failure, native, path, run, temporaryFolder } from "./common.mjs";
import { npy, npz } from "./fixtures/numpy.mjs";

const folder = temporaryFolder();
const saved = (name, contents) => (writeFileSync(join(folder, name), contents), join(folder, name));
const csvOf = (rows) => [Object.keys(rows[0]), ...rows.map(Object.values)].map((cells) => cells.join()).join("\n");
const table = Array.from({ length: 60 }, (_, at) => ({
  at: 1.7e12 + 1000 * at,
  size: at % 10,
  colour: ["red", "green", "NA blue"][at % 3],
  kind: at % 10 < 5 ? "001" : "big",
  price: 1000.5 + 7 * (at % 10) + 20 * (at % 3),
}));
const fresh = [
  { at: 1.7e12 + 500, size: 1, colour: "green" },
  { at: 1.7e12 + 40_000, size: null, colour: "red" },
  { at: null, size: null, colour: null },
  { at: 1.7e12, size: 8.5, colour: "pink" },
];

function trained(name, data, ...flags) {
  const out = join(folder, name);
  native("--data", data, "--model", "mlp:8", "--epochs", "30", "--lr", "0.03", "--out", out, ...flags);
  return [out, loadModelFile(readFileSync(out))];
}

/** The cells that the command line prints for each row. */
const printed = (model, data) =>
  run(CLI, ["predict", "--model", model, "--data", data])
    .trim()
    .split("\n")
    .slice(1)
    .map((line) => line.split(","));

const [source, wanted] = [saved("table.csv", csvOf(table)), saved("fresh.csv", csvOf(fresh))];
const [prices, priced] = trained("price.safetensors", source, "--label", "price", "--ignore", "kind");
const [kinds, kinded] = trained("kind.safetensors", source, "--label", "kind", "--ignore", "price");
const FORMS = [
  fresh,
  fresh.map(Object.values),
  csvOf(fresh),
  readFileSync(wanted),
  fresh.map(({ at, ...rest }) => ({ ...rest, id: 7, at })),
];

test("a regression answers in the label's units, from rows in any form", async () => {
  const expected = printed(prices, wanted).map(Number);
  assert.ok(expected.length === 4 && Math.abs(expected[0] - 1027.5) < 10, `${expected}`);
  for (const rows of FORMS) {
    const { predictions } = await priced.predict(rows);
    assert.equal(predictions.length, 4);
    predictions.forEach(({ value }, row) => assert.ok(Math.abs(value - expected[row]) < 1e-4, `${value}`));
  }
});

test("a classifier answers with its classes' names", async () => {
  for (const rows of FORMS) {
    const { predictions } = await kinded.predict(rows);
    assert.deepEqual(
      predictions.map(({ label, confidence }) => [label, confidence.toFixed(4)]),
      printed(kinds, wanted),
    );
    assert.deepEqual(Object.keys(predictions[0].probabilities), ["001", "big"]);
  }
});

test("notices and refusals name the row", async () => {
  assert.match((await kinded.predict(fresh)).notices.join("\n"), /row 3, .*"pink"/);
  assert.match((await kinded.predict([{ ...fresh[0], size: 5000 }])).notices.join("\n"), /"size"/);
  assert.deepEqual((await kinded.predict([Object.values(fresh[0])])).notices, []);
  assert.deepEqual(await kinded.predict([]), { predictions: [], notices: [] });
  for (const [rows, cause] of [
    [
      [
        { ...fresh[0], colour: "a\nb" },
        { ...fresh[0], size: "tall" },
      ],
      /row 1, .*"tall" is not a number/,
    ],
    [[{ size: 1, colour: "red" }], /needs the column "at"/],
    [
      [
        [1, 2, "red"],
        [1, 2],
      ],
      /row 1 has 2 cells, but row 0 has 3/,
    ],
    [[1, 2, "red"], /row 0 is 1, but each row is an array or an object/],
    [fresh[0], /an array of rows/],
  ]) {
    await assert.rejects(kinded.predict(rows), failure("invalid_argument", cause));
  }
});

test("a file goes on training from raw rows, and is scored in the label's units", async () => {
  const file = loadModelFile(readFileSync(prices));
  const dearer = table.map((row) => ({ ...row, price: row.price + 30 }));
  const { examples } = await file.examples(dearer);
  const { predictions } = await file.predict(dearer);
  const mae = predictions.reduce((sum, { value }, row) => sum + Math.abs(value - dearer[row].price), 0) / dearer.length;
  assert.ok(Math.abs(file.model.evaluate(file.weights, examples).mae - mae) < 1e-3 && mae > 20);
  const read = new Examples(await readTable(Buffer.from(csvOf(dearer)), file.schema)).scaled(file.scaling);
  assert.deepEqual(read.batch(), examples.batch());

  const job = { model: file.model, weights: file.weights, optimizer: { name: "adam", rate: 0.03 }, workers: 0 };
  file.weights = (await train({ ...job, data: examples, epochs: 40 })).weights;
  const [{ value }] = (await file.predict([dearer[1]])).predictions;
  assert.ok(Math.abs(value - dearer[1].price) < 5, `${value}`);
});

test("a table's groups and markers are passed on", async () => {
  const text = Buffer.from(csvOf(table.map((row, at) => ({ ...row, take: at >> 2, size: at ? row.size : 77 }))));
  const rows = await readTable(text, kinded.schema, { group: "take", missing: ["77"] });
  assert.deepEqual([new Set(rows.groups).size, rows.classes], [15, ["001", "big"]]);
  assert.match(rows.notices.join(), /imputed 1 missing cell/);
  assert.equal(new Examples(rows).split(7)[1].rows, 8);
});

test("a model of arrays takes its rows, or NumPy's file", async () => {
  const x = Float32Array.from({ length: 120 }, (_, at) => Math.sin(at));
  const data = saved(
    "arrays.npz",
    npz({
      x: npy(x, [30, 2, 2]),
      y: npy(
        x.slice(0, 60).map((y) => 100 + y),
        [30, 2],
      ),
    }),
  );
  const [name, file] = trained("arrays.safetensors", data);
  const [expected] = printed(name, data);
  for (const rows of [readFileSync(data), [x.slice(0, 4)], [{ x: [x.slice(0, 2), x.slice(2, 4)] }]]) {
    const [{ values }] = (await file.predict(rows)).predictions;
    assert.ok(values.length === 2 && values.every((value, at) => Math.abs(value - expected[at]) < 1e-4), `${values}`);
  }
});

test("a file from JavaScript needs the reader only for text", async () => {
  const model = Model.mlp({ features: 2, hidden: [], task: "multilabel", classes: 2 });
  const [scaling, classes] = [{ shifts: [10, 20], divisors: [2, 2] }, ["wide", "tall"]];
  const file = loadModelFile(encodeModelFile({ model, weights: f32(0, 0, 1, 0, 0, 1), scaling, classes }));
  const wasm = path("absent.wasm");
  const { predictions, notices } = await file.predict([[12, 18], f32(12, 2000)], { wasm });
  assert.deepEqual(
    predictions.map(({ labels }) => labels),
    [["wide"], ["wide", "tall"]],
  );
  assert.match(`${notices}`, /^feature 1 is far .* in 1 of 2 rows, by up to 990 standard/);
  assert.ok(Math.abs(predictions[0].probabilities.wide - 1 / (1 + Math.exp(-1))) < 1e-7);
  assert.deepEqual((await file.predict("w,h\n12,18\n")).predictions, predictions.slice(0, 1));
  await assert.rejects(file.predict([{ w: 12, h: 18 }]), failure("invalid_argument", /have no names/));
});

test("the released files predict as the command line does", async () => {
  const released = (name) => path(`../../cli/tests/formats/v1/${name}.safetensors`);
  const digits = readFileSync(path("../examples/digits.csv"), "utf8").split("\n").slice(0, 9).join("\n");
  const { predictions } = await loadModelFile(readFileSync(released("javascript"))).predict(digits);
  assert.deepEqual(
    predictions.map(({ label, confidence }) => [label, confidence.toFixed(4)]),
    printed(released("javascript"), saved("digits.csv", digits)),
  );
});

test("a file carries the user's metadata", () => {
  const metadata = { vocabulary: JSON.stringify(["a", "né", "\n"]), ["__proto__"]: "kept" };
  const again = loadModelFile(encodeModelFile(loadModelFile(encodeModelFile({ ...kinded, metadata }))));
  assert.deepEqual(again.metadata, metadata);
  assert.throws(
    () => encodeModelFile({ ...kinded, metadata: { words: ["a"] } }),
    failure("invalid_argument", /JSON.stringify/),
  );
});
