// Arrays as users have them, flat or nested, typed or plain, and their checks. An error names the row, from 0.

import { MOST, kindOf, known, typed, wholes } from "./check.js";
import { refuse } from "./errors.js";
import { OF_TENSORS, elements } from "./tensor.js";

/** A typed array of any kind. */
export type Numbers = ArrayBufferView & ArrayLike<number | bigint>;

/** Numbers, or arrays of them to any depth. A boolean is 0 or 1. */
export type Nested = Numbers | readonly (number | bigint | boolean | Nested)[];

/** Row after row: an array of rows, one flat array, or that with a `shape` whose first dimension is the rows. */
export type RowArray = Nested | { data: Nested; shape: readonly number[] };

/** Features are `f32`, which holds every integer up to this. */
export const MOST_EXACT = 2 ** 24;

export interface Flat {
  name: string;
  values: ArrayLike<unknown>;
  /** The rows and the shape of each, if the array shows them. */
  rows?: number | undefined;
  shape?: number[];
}

export const isArray = (value: unknown): value is ArrayLike<unknown> => Array.isArray(value) || !!kindOf(value);

export const shown = (value: unknown): string =>
  typeof value === "string" ? JSON.stringify(value) : isArray(value) ? "an array" : String(value);

export function room<T>(kind: new (length: number) => T, length: number, name: string): T {
  return 4 * length > MOST ? refuse(`${name} would take 2 GiB or more`, "resource_exhausted") : new kind(length);
}

/** The elements of a nested array, whose rows must all have the first one's shape. */
function unnest(rows: ArrayLike<unknown>, name: string): Flat {
  const shape: number[] = [];
  for (let inner = rows[0]; isArray(inner) && shape.length < 8; inner = inner[0]) shape.push(inner.length);
  const flat = room(Float64Array, rows.length * elements(shape), name);
  let at = 0;
  function add(value: unknown, row: number, [length, ...rest]: number[]): void {
    if (!isArray(value) || value.length !== length) {
      const found = isArray(value) ? `${value.length} values` : shown(value);
      refuse(`row ${row} of ${name} has ${found}, where row 0 has ${length} values`);
    }
    for (let index = 0; index < value.length; index++) {
      if (rest.length) add(value[index], row, rest);
      else flat[at++] = numberOf(value[index], row, name);
    }
  }
  for (let row = 0; row < rows.length; row++) add(rows[row], row, shape);
  return { name, values: flat, rows: rows.length, shape };
}

export function flatten(given: unknown, name: string): Flat {
  if (kindOf(given)) return { name, values: typed(given as Numbers, name, kindOf(given)) };
  if (Array.isArray(given)) return isArray(given[0]) ? unnest(given, name) : { name, values: given };
  const { data, shape } = (given ?? {}) as { data: unknown; shape: number[] };
  if (!isArray(data)) refuse(`${name} must be an array, a typed array or { data, shape }`);
  known(given as object, name, ["data", "shape"], ["dtype", ...OF_TENSORS]);
  const { values } = flatten(data, name);
  if (elements([...wholes(shape, `the shape of ${name}`)]) !== values.length)
    refuse(`${name} has ${values.length} elements, which is not the shape [${shape}]`);
  return { name, values, rows: shape[0], shape: shape.slice(1) };
}

function numberOf(value: unknown, row: number, name: string): number {
  const kind = typeof value;
  if (kind !== "number" && kind !== "bigint" && kind !== "boolean")
    refuse(`row ${row} of ${name} has ${shown(value)}, which is not a number`);
  return Number(value);
}

/** Whether it is a typed array of the integers that ids come as. */
export const holdsIds = (values: ArrayLike<unknown>): boolean =>
  /(32|64)Array/.test(kindOf(values)) && !/Float/.test(kindOf(values));

/** Checks rows of `width` numbers and, given an array `to`, writes them there from `start` on, `stride` apart. */
export function copyRows({ name, values }: Flat, width: number, to?: Float32Array, start = 0, stride = width): void {
  const areIds = holdsIds(values);
  for (let row = 0, at = 0; at < values.length; row++) {
    for (let column = 0; column < width; column++, at++) {
      const value = numberOf(values[at], row, name);
      const rounded = Math.fround(value);
      if (!Number.isFinite(rounded))
        refuse(`row ${row} of ${name} has ${value}, which is not a finite 32-bit float`, "not_finite");
      if (areIds && rounded !== value)
        refuse(`row ${row} of ${name} has ${values[at]}, which a 32-bit float cannot hold: keep integers within 2^24`);
      if (to) to[row * stride + start + column] = rounded;
    }
  }
}
