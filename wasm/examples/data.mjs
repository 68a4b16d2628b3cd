// The digits and IDX folders, prepared as the command line prepares them.

import { existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { Examples } from "tallygrad";
import { parseDigits, splitDigits } from "./digits.mjs";

/** @typedef {import("./digits.mjs").Data} Data */

/** @type {(seed: bigint) => Data} */
export const readDigits = (seed) =>
  splitDigits(parseDigits(readFileSync(new URL("digits.csv", import.meta.url), "utf8")), seed);

/**
 * An array of unsigned bytes, from the file of that name with or without `.gz`.
 * @type {(folder: string, part: string, kind: string) => { path: string, dims: number[], data: Uint8Array }}
 */
function readArray(folder, part, kind) {
  const names = ["-", "."].flatMap((dash) => ["", ".gz"].map((gz) => join(folder, `${part}${dash}${kind}-ubyte${gz}`)));
  const path = names.find((name) => existsSync(name));
  if (!path) throw new Error(`${folder}: the folder has no ${part}-${kind}-ubyte or ${part}-${kind}-ubyte.gz`);
  try {
    let bytes = readFileSync(path);
    if (bytes[0] === 0x1f && bytes[1] === 0x8b) bytes = gunzipSync(bytes, { maxOutputLength: 2 ** 31 });
    const [zero, alsoZero, type, rank = 0] = bytes;
    if (zero !== 0 || alsoZero !== 0 || rank < 1 || rank > 8) throw new Error("it is not an IDX file");
    if (type !== 8) throw new Error(`its elements have the IDX type ${type}, but only unsigned bytes (8) are read`);
    if (bytes.length < 4 + 4 * rank) throw new Error("the file is truncated within its header");
    const dims = Array.from({ length: rank }, (_, axis) => bytes.readUInt32BE(4 + 4 * axis));
    const [data, length] = [bytes.subarray(4 + 4 * rank), dims.reduce((a, b) => a * b)];
    if (length === 0) throw new Error(`the file holds no data: its dimensions are [${dims}]`);
    if (data.length !== length)
      throw new Error(`the file has ${data.length} bytes of data, but its header gives ${length}`);
    return { path, dims, data };
  } catch (cause) {
    throw new Error(`${path}: ${/** @type {Error} */ (cause).message}`, { cause });
  }
}

/** @type {(folder: string, part: string) => { examples: Examples, shape: number[], most: number }} */
function readPair(folder, part) {
  const [images, labels] = [readArray(folder, part, "images-idx3"), readArray(folder, part, "labels-idx1")];
  const [rows, ...shape] = images.dims;
  if (labels.dims.length !== 1) throw new Error(`${labels.path}: labels have one dimension, not ${labels.dims.length}`);
  if (shape.length === 0) throw new Error(`${images.path}: the file holds labels, not images`);
  if (rows !== labels.data.length)
    throw new Error(`${images.path} has ${rows} images, but ${labels.path} has ${labels.data.length} labels`);
  const examples = new Examples({ width: images.data.length / rows, features: images.data, labels: labels.data });
  return { examples, shape, most: labels.data.reduce((a, b) => Math.max(a, b)) };
}

/** @type {(folder: string) => Data} */
export function readIdx(folder) {
  if (!statSync(folder).isDirectory())
    throw new Error(`${folder}: expected a folder of IDX files. The command line reads CSV.`);
  const [train, test] = [readPair(folder, "train"), readPair(folder, "t10k")];
  if (`${train.shape}` !== `${test.shape}`)
    throw new Error(`${folder}: the test images are [${test.shape}], but those to train on are [${train.shape}]`);
  const classes = Array.from({ length: Math.max(train.most, test.most) + 1 }, (_, label) => `${label}`);
  if (classes.length === 1) throw new Error(`${folder}: every label is 0`);
  return { train: train.examples, test: test.examples, scaling: { divisor: 255 }, classes, shape: train.shape };
}
