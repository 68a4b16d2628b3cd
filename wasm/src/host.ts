// What the wasm module imports: see crate/src/host.rs. A typed array that it passes is a view of its
// memory, and must not be kept. None of these may throw, since Rust would not unwind.

import { type Code, TallygradError } from "./errors.js";
import { DTYPES, type Tensor, type TensorType, bytesOf } from "./tensor.js";

export { describe } from "./errors.js";

export const list = (): unknown[] => [];
export const push = (array: unknown[], value: unknown): number => array.push(value);
export const identity = (value: unknown): unknown => value;
export const call = (fn: (argument: unknown) => unknown, argument: unknown): unknown => fn(argument);
export const copy = (bytes: Uint8Array): ArrayBuffer => bytes.slice().buffer;
export const read = (array: ArrayBufferView, bytes: Uint8Array): void =>
  bytes.set(bytesOf(array).subarray(0, bytes.length));

export function numbers(values: ArrayLike<number>): number[] {
  // `Array.from` goes through the iterator, which is several times slower.
  const array: number[] = [];
  for (let at = 0; at < values.length; at++) array.push(values[at]!);
  return array;
}

export function tensorType(dtype: number, dims: Uint32Array): TensorType {
  return { dtype: DTYPES[dtype]!, shape: numbers(dims).map((dim) => (dim === 0xffffffff ? null : dim)) };
}

export function tensor(type: TensorType, bytes: Uint8Array): Tensor {
  return { ...type, data: new (type.dtype === "f32" ? Float32Array : Int32Array)(copy(bytes)) } as Tensor;
}

export function error(
  code: Code,
  message: string,
  cause: unknown,
  origin: Uint32Array,
  short: Uint32Array,
): TallygradError {
  const made = new TallygradError(
    cause instanceof TallygradError ? cause.code : code,
    message,
    cause === undefined ? {} : { cause },
  );
  const [device, replica] = origin;
  const [had, needed = 0, missingCount = 0, ...missing] = short;
  if (device !== undefined) made.origin = { device, replica };
  if (had !== undefined) made.shortfall = { had, needed, missingCount, missing };
  return made;
}
