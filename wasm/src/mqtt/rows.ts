// Data on its way into the wire's wasm module, which shares no memory with the main one.

import { object } from "../check.js";
import { refuse } from "../errors.js";
import type { Examples } from "../examples.js";
import { NO_LABELS } from "../labels.js";
import { type CheckedRows, type ExamplesOptions, checkRows, rowsWith } from "../rows.js";
import type { Tensor } from "../tensor.js";

/** Flat rows, as the readers give them. With these, a worker has no need of `init` or the main wasm module. */
export interface Rows extends Pick<ExamplesOptions, "classes" | "groups" | "times"> {
  /** The features in a row. */
  width: number;
  features: Float32Array | Uint8Array;
  /** Each row's class or, as a `Float32Array`, its numbers to predict. */
  labels: Int32Array | Uint8Array | Float32Array;
  /** The numbers to predict for each row. The default is 1. */
  outputs?: number | undefined;
}

export const isExamples = (data: object): data is Examples =>
  typeof (object(data, "the data") as Examples).batch === "function";

const PIECE = 1024;

/** A piece at a time, since the main module's memory would never shrink again. */
function gather(examples: Examples): CheckedRows {
  const { rows, width } = examples;
  const { values, outputs } = examples.origin.labels ?? refuse(NO_LABELS);
  const features = new Float32Array(rows * width);
  const labels = values.slice(0, rows * outputs);
  for (let start = 0; start < rows; start += PIECE) {
    const piece = examples.batch(start, Math.min(start + PIECE, rows));
    features.set(piece[0].data, start * width);
    labels.set(piece[1].data, start * outputs);
  }
  return rowsWith(width, features, { values: labels, outputs });
}

/** The rows of a worker, and the names of their classes if they have any. */
export function labelledRows(data: Examples | ExamplesOptions): [CheckedRows, readonly string[] | undefined] {
  const [rows, { labels }] = isExamples(data) ? [gather(data), data.origin] : checkRows(data, "the data");
  if (!labels) refuse(NO_LABELS);
  return rows.labels.length ? [rows, labels.classes] : refuse("the data has no rows");
}

/** The rows of a coordinator, from what its model takes. */
export function fittedRows(data: Examples | Tensor[]): CheckedRows {
  if (!Array.isArray(data)) return labelledRows(data)[0];
  const [features, labels, another] = data;
  if (features?.dtype !== "f32" || !labels || another)
    refuse("across machines, a model takes one input of floats, and one label");
  const [width, outputs] = [features, labels].map(({ data: { length }, shape }) => length / shape[0]!);
  return rowsWith(width!, features.data as Float32Array, {
    values: labels.data,
    outputs: outputs!,
  });
}
