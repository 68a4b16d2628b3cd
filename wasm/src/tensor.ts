import { choice, each, kindOf, known, list, object, typed, whole } from "./check.js";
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

/** A type as the wasm module takes and gives it. */
export type CheckedType = Required<TensorType>;

/** For crate/src/js.rs: `to` is a view of wasm memory. It throws if `from` has been detached. */
export function copyBytes(from: ArrayBufferView, start: number, to: Uint8Array): void {
  to.set(new Uint8Array(from.buffer, from.byteOffset + start, to.length));
}

export const elements = (shape: readonly number[]): number => shape.reduce((a, b) => a * b, 1);

/** Like every check, it gives a copy, which the caller can no longer change. */
export function checkShape(shape: Shape, name = "shape"): Shape {
  if (list(shape, name).length > 8) refuse(`${name} has more than 8 dimensions`);
  return Array.from(shape, (dim) => (dim === null ? dim : whole(dim, `a dimension of ${name}`)));
}

/** What a tensor, a parameter or a round's sum has besides its type. */
export const OF_TENSORS = ["data", "name", "start", "end", "init", "role", "step", "count", "weight"];

export function checkType(type: TensorType): CheckedType {
  const shape = checkShape(known(object(type, "a type"), "a type", ["dtype", "shape"], OF_TENSORS).shape);
  return { dtype: choice(type.dtype ?? "f32", "dtype", DTYPES), shape };
}

export const checkTypes = (types: readonly TensorType[]): CheckedType[] => each(types, "the types", checkType);

/** Checks a tensor. The result shares its elements. */
export function toTensor(value: TensorLike, name = "a tensor"): Tensor {
  const { data, shape, dtype }: Exclude<TensorLike, ArrayBufferView> =
    kindOf(value) || Array.isArray(value)
      ? { data: value as Float32Array }
      : known(
          object(value as Tensor, name),
          name,
          ["data", "shape", "dtype"],
          [...OF_TENSORS, "indices", "denseShape"],
        );
  const isFloat = kindOf(typed(data, name, "Float32Array", "Int32Array")) === "Float32Array";
  const tensor = {
    dtype: dtype ?? (isFloat ? "f32" : "i32"),
    shape: checkShape(shape ?? [data.length]) as number[],
    data,
  };
  choice(tensor.dtype, `the dtype of ${name}`, isFloat ? ["f32"] : ["i32", "bool"]);
  if (elements(tensor.shape) !== data.length || tensor.shape.includes(null!)) {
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

/** A view of rows `start` to `end - 1`. */
export function rowsOf({ dtype, shape: [, ...row], data }: Tensor, start: number, end: number): Tensor {
  return { dtype, shape: [end - start, ...row], data: data.subarray(start * elements(row), end * elements(row)) };
}
