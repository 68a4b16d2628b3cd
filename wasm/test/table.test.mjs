import assert from "node:assert/strict";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { readTable } from "tallygrad/data";
import { failure } from "./common.mjs";

const columns = [
  { name: "id", kind: "ignored" },
  { name: "size", kind: "number", fill: 9 },
  { name: "colour", kind: "category", categories: ["red", 'a "b", c'], fill: [0.25, 0.75] },
  { name: "kind", kind: "label" },
];
const schemaOf = (target) => JSON.stringify({ format: 1, columns, target });
const schema = schemaOf({ task: "classification", classes: ["3", "7"] });
const read = (text) => readTable(Buffer.from(text), schema, { name: "mine" });

test("a table is read by the run's columns and classes, however it was saved", async () => {
  const usual = 'id,size,colour,kind\nx,1.5,"a ""b"", c",7\ny,,,3\n';
  for (const file of [
    usual,
    usual.replace(/.*\n/, "").trim(),
    Buffer.from(`\ufeff${usual}`, "utf16le"),
    gzipSync(usual),
    '\ufeffKind; colour; SIZE\r\n\r\n7.0;A "B", c;15e-1\r\n;;\r\n3;;NA',
    'Stock\nsize;colour;kind\n1,5;a "b", c;7\n2;red;#N/A\n#N/A;#N/A;3',
  ]) {
    const { width, features, labels } = await read(file);
    assert.deepEqual([width, features, labels], [3, Float32Array.of(1.5, 0, 1, 9, 0.25, 0.75), Int32Array.of(1, 0)]);
  }
});

test("a regression's labels are standardised, in every row of a long table", async () => {
  const rows = Array.from({ length: 600 }, (_, at) => at);
  const file = Buffer.from(["size,colour,kind", ...rows.map((at) => `${at},red,${2 * at + 10}`)].join("\n"));
  assert.deepEqual(await readTable(file, schemaOf({ task: "regression", shift: 10, divisor: 2 })), {
    width: 3,
    features: new Float32Array(rows.flatMap((at) => [at, 1, 0])),
    labels: new Float32Array(rows),
    notices: [
      'the table: column 3 ("kind") is far outside the training range, about 302 deviations from its mean; is it in another unit?',
    ],
  });
});

test("what was left out or filled in is told", async () => {
  assert.deepEqual((await read("size,colour,kind\n#N/A,pink,3\n1,red,")).notices, [
    "mine: left out 1 row with no label, the first at line 3",
    'mine: imputed 1 missing cell with the training rows\' mean: 1 in column 1 ("size")',
    'mine: line 2, column 2 ("colour"): "pink" is a category that the model was not trained on; 1 cell like it read as missing',
  ]);
});

test("what could be misread is refused, with its line", async () => {
  for (const [text, cause] of [
    ["", /^mine: the file is empty/],
    ["size,colour,kind\n", /no rows/],
    ["size,color,kind\n1,red,3", /needs the column "colour"/],
    ['size,colour,kind\n1,"red\n",3\n0x10,red,3', /line 4, .*"0x10" is not a number/],
    ["size,colour,kind\n1,red,4", /line 2: the model was not trained on the label "4"/],
    ["size,colour,kind\n1,red,3\n1,red,3\n1,red\n1,red,3", /line 4 has 2 columns/],
    ['size,colour,kind\n1,red,3\n1,red,3\n1,"red,3\n1,red,3\n', /line 4 has a quote that is never closed/],
  ]) {
    await assert.rejects(read(text), failure("invalid_argument", cause));
  }
  await assert.rejects(readTable("1,2", schema), failure("invalid_argument", /must be a Uint8Array/));
  await assert.rejects(readTable(Buffer.from("1,2"), ""), failure("invalid_argument", /there is no schema/));
  await assert.rejects(readTable(Buffer.from("1,2"), "{"), failure("invalid_argument", /schema is damaged/));
});
