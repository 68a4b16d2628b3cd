import type * as wasm from "../generated/core.js";
import { choice, each, kindOf, list, object, typed, whole } from "./check.js";
import { refuse } from "./errors.js";

export const DTYPES = ["f32", "i32", "bool"] as const;

/** Booleans are stored as 32-bit integers. */
export type DType = (typeof DTYPES)[number];

/** Up to 8 dimensions. `null` is one that is not known yet, such as the row count. */
export type Shape = readonly (number | null)[];

export interface TensorType {
  /** `"f32"` by default. */
  dtype?: DType;
  shape: Shape;
}

/** Row-major elements. Those that tallygrad returns are the caller's own. */
export interface Tensor {
  dtype: DType;
  shape: number[];
  data: Float32Array | Int32Array;
}

/** A tensor, whose dtype follows from its array and whose shape is a vector's unless they are given. */
export type TensorLike = Tensor["data"] | { data: Tensor["data"]; shape?: readonly number[]; dtype?: DType };

export const bytesOf = (array: ArrayBufferView): Uint8Array =>
  new Uint8Array(array.buffer, array.byteOffset, array.byteLength);

export const hex = (bytes: ArrayBuffer): string =>
  Array.from(new Uint8Array(bytes), (byte) => byte.toString(16).padStart(2, "0")).join("");

export const elements = (shape: readonly number[]): number => shape.reduce((a, b) => a * b, 1);

export function dims(shape: Shape, name = "shape"): number[] {
  if (list(shape, name).length > 8) refuse(`${name} has more than 8 dimensions`);
  return Array.from(shape, (dim) => (dim === null ? -1 : whole(dim, `a dimension of ${name}`)));
}

/** Checks a type, and lays it out for the wasm module. */
export function typeWords(type: TensorType): wasm.TensorType {
  const shape = dims(object(type, "a type").shape);
  return [choice(type.dtype ?? "f32", "dtype", DTYPES), shape];
}

export const typesWords = (types: readonly TensorType[]): wasm.TensorType[] => each(types, "the types", typeWords);

/** A tensor for the wasm module to copy, and one for it to keep a reference to. */
export const copied = (tensor: Tensor): wasm.View => [...typeWords(tensor), tensor.data];
export const held = (tensor: Tensor): wasm.Typed<Tensor> => [...typeWords(tensor), tensor];

/** Checks a tensor. The result shares its elements. */
export function toTensor(value: TensorLike, name = "a tensor"): Tensor {
  const { data, shape, dtype }: Exclude<TensorLike, ArrayBufferView> = ArrayBuffer.isView(value)
    ? { data: value }
    : object(value, name);
  const isFloat = kindOf(typed(data, name, "Float32Array", "Int32Array")) === "Float32Array";
  const tensor = { dtype: dtype ?? (isFloat ? "f32" : "i32"), shape: dims(shape ?? [data.length]), data };
  choice(tensor.dtype, `the dtype of ${name}`, isFloat ? ["f32"] : ["i32", "bool"]);
  if (elements(tensor.shape) !== data.length || shape?.includes(null!)) {
    refuse(`${name} has ${data.length} elements, which is not the shape [${shape}]`);
  }
  return tensor;
}

export const toTensors = (values: readonly TensorLike[], name: string): Tensor[] =>
  each(values, `${name}s`, (value, index) => toTensor(value, `${name} ${index}`));

export const cloneTensor = ({ dtype, shape, data }: Tensor): Tensor => ({
  dtype,
  shape: [...shape],
  data: data.slice(),
});
