// Data on its way into the wire's wasm module, which shares no memory with the main one.

import { kindOf, object, typed, whole } from "../check.js";
import { refuse } from "../errors.js";
import type { Examples } from "../examples.js";
import { type CheckedRows, classRows } from "../settings.js";

/** What `Examples` are made from. With these, a worker has no need of `init` or the main wasm module. */
export interface Rows {
  /** The features in a row. */
  width: number;
  features: Float32Array | Uint8Array;
  /** Each row's class or, as a `Float32Array`, the number to predict. */
  labels: Int32Array | Uint8Array | Float32Array;
}

export const isExamples = (data: Examples | Rows): data is Examples => "batch" in object(data, "the data");

const PIECE = 1024;

/** A piece at a time, since the main module's memory would never shrink again. */
function gather(examples: Examples): Rows {
  const { rows } = examples;
  const width = rows ? examples.batch(0, 1)[0].data.length : 1;
  const [features, labels] = [new Float32Array(rows * width), new Int32Array(rows)];
  for (let start = 0; start < rows; start += PIECE) {
    const piece = examples.batch(start, Math.min(start + PIECE, rows));
    features.set(piece[0].data, start * width);
    labels.set(piece[1].data, start);
  }
  return { width, features, labels };
}

export function checkRows(data: Examples | Rows): CheckedRows {
  const { width, features, labels } = isExamples(data) ? gather(data) : data;
  const hasBytes = kindOf(typed(features, "features", "Float32Array", "Uint8Array")) === "Uint8Array";
  const isRegression = kindOf(typed(labels, "labels", "Int32Array", "Uint8Array", "Float32Array")) === "Float32Array";
  if (labels.length === 0) refuse("the data has no rows");
  if (!labels.every(Number.isFinite) || !(hasBytes || features.every(Number.isFinite)))
    refuse("the data has a NaN or an infinity", "not_finite");
  if (!isRegression) return classRows(width, features, labels);
  const floats = hasBytes ? new Float32Array(features) : (features as Float32Array);
  return { kind: "regression", width: whole(width, "width"), features: floats, labels: labels as Float32Array };
}
