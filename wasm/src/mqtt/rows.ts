// Data on its way into the wire's wasm module, which shares no memory with the main one.

import { kindOf, object, typed } from "../check.js";
import { refuse } from "../errors.js";
import type { Examples } from "../examples.js";
import { type CheckedRows, labelledRows } from "../settings.js";

/** What `Examples` are made from. With these, a worker has no need of `init` or the main wasm module. */
export interface Rows {
  /** The features in a row. */
  width: number;
  features: Float32Array | Uint8Array;
  /** Each row's class or, as a `Float32Array`, its numbers to predict. */
  labels: Int32Array | Uint8Array | Float32Array;
  /** The numbers to predict for each row. The default is 1. */
  outputs?: number | undefined;
}

export const isExamples = (data: Examples | Rows): data is Examples => "batch" in object(data, "the data");

const PIECE = 1024;

/** A piece at a time, since the main module's memory would never shrink again. */
function gather(examples: Examples): Rows {
  const { rows } = examples;
  const [first, label] = rows ? examples.batch(0, 1) : [];
  const [width, outputs] = [first?.data.length ?? 1, label?.data.length ?? 1];
  const features = new Float32Array(rows * width);
  const labels = new (label?.data instanceof Float32Array ? Float32Array : Int32Array)(rows * outputs);
  for (let start = 0; start < rows; start += PIECE) {
    const piece = examples.batch(start, Math.min(start + PIECE, rows));
    features.set(piece[0].data, start * width);
    labels.set(piece[1].data, start * outputs);
  }
  return { width, features, labels, outputs };
}

export function checkRows(data: Examples | Rows): CheckedRows {
  const { width, features, labels, outputs } = isExamples(data) ? gather(data) : data;
  const hasBytes = kindOf(typed(features, "features", "Float32Array", "Uint8Array")) === "Uint8Array";
  if (typed(labels, "labels", "Int32Array", "Uint8Array", "Float32Array").length === 0) refuse("the data has no rows");
  if (!labels.every(Number.isFinite) || !(hasBytes || features.every(Number.isFinite)))
    refuse("the data has a NaN or an infinity", "not_finite");
  return labelledRows(width, features, labels, outputs);
}
