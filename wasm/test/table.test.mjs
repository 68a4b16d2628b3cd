import assert from "node:assert/strict";
import { test } from "node:test";
import { readTable } from "../examples/table.mjs";

const columns = [
  { name: "id", kind: "ignored" },
  { name: "size", kind: "number", fill: 9 },
  { name: "colour", kind: "category", categories: ["red", 'a "b", c'], fill: [0.25, 0.75] },
  { name: "kind", kind: "label" },
];
const plan = {
  width: 3,
  schema: JSON.stringify({ format: 1, columns, target: { task: "classification", classes: ["3", "7"] } }),
};
const read = (text, encoding) => readTable(Buffer.from(text, encoding), plan);

test("a table is read by the run's columns and classes, however it was saved", () => {
  const expected = { width: 3, features: Float32Array.of(1.5, 0, 1, 9, 0.25, 0.75), labels: Int32Array.of(1, 0) };
  const usual = 'id,size,colour,kind\nx,1.5,"a ""b"", c",7\ny,,,3\n';
  for (const [text, encoding] of [
    [usual],
    [usual.replace(/.*\n/, "").trim()],
    [`\ufeff${usual}`, "utf16le"],
    ['\ufeffKind; colour; SIZE\r\n\r\n7.0;A "B", c;15e-1\r\n;;\r\n3;;NA'],
  ]) {
    assert.deepEqual(read(text, encoding), expected);
  }
});

test("what could be misread is refused, with its line", () => {
  for (const [text, cause] of [
    ["", /empty/],
    ["size,colour,kind\n", /no rows/],
    ["size,color,kind\n1,red,3", /no column named "colour"/],
    ["size,size,colour,kind\n1,2,red,3", /two columns are named "size"/],
    ["size;colour;kind\n1,5;red;3", /^line 2, column "size": "1,5" is not a number/],
    ['size,colour,kind\n1,"red\n",3\n0x10,red,3', /^line 4, .*"0x10" is not a number/],
    ["size,colour,kind\n1,red,4", /^line 2, .*"4" is not one of the run's classes/],
    ["size,colour,kind\n1,pink,3", /^line 2, .*"pink" is not one of the run's categories/],
    ["size,colour,kind\n1,red", /^line 2 has 2 cells/],
    ['size,colour,kind\n1,"red,3', /^line 2: a quotation mark is not closed/],
  ]) {
    assert.throws(() => read(text), { message: cause });
  }
});
