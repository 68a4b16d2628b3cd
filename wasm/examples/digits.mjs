// The digits are from "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (1998),
// UCI Machine Learning Repository, CC BY 4.0. This module runs in a browser too.

import { Examples } from "tallygrad";
import { readTable } from "tallygrad/data";

/**
 * @typedef {object} Data
 * @property {Examples} train Not scaled yet, since a model file may bring its own scaling.
 * @property {Examples} test
 * @property {import("tallygrad").Scaling} scaling
 * @property {string[]} classes
 * @property {number[]} shape That of one row.
 */

/** @type {(csv: string) => Examples} */
export function parseDigits(csv) {
  const rows = csv
    .trim()
    .split("\n")
    .slice(1)
    .map((line) => line.split(",").map(Number));
  const labels = Int32Array.from(rows, (row) => row.pop() ?? 0);
  return new Examples({ width: 64, features: new Float32Array(rows.flat()), labels });
}

/**
 * Holds out a fifth of the rows, as the command line does.
 * @type {(all: Examples, seed: number | bigint) => Data}
 */
export function splitDigits(all, seed) {
  const [train, test] = all.split(0.2, seed);
  return { train, test, scaling: train.standardScaling(), classes: [..."0123456789"], shape: [8, 8] };
}

/**
 * What a worker brings to a federated run by default: all but the fifth that the coordinator tests on.
 * @type {(csv: Uint8Array, plan: import("tallygrad/mqtt").Plan) => Promise<Examples>}
 */
export async function digitsFor(csv, plan) {
  const { width, features, labels } = await readTable(csv, plan.schema, { name: "the digits" });
  if (labels instanceof Float32Array) throw new Error("the run is a regression, and the digits have classes");
  const all = new Examples({ width, features, labels });
  return all.split(0.2, plan.seed)[0];
}
