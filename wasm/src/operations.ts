import type * as wasm from "../generated/core.js";
import { choice, each, object, real, text, whole, wholes } from "./check.js";
import { refuse } from "./errors.js";
import { type Init, initWords } from "./model.js";
import { Resource, behind } from "./resource.js";
import type { Pointer } from "./host.js";
import { core } from "./runtime.js";
import {
  DTYPES,
  type DType,
  type Shape,
  type TensorLike,
  type TensorType,
  copied,
  dims,
  toTensor,
  typeWords,
} from "./tensor.js";

declare const brand: unique symbol;

/** A tensor in one builder's graph. */
export type Value = Readonly<Required<TensorType>> & { readonly [brand]: true };

export interface WindowOptions {
  strides?: readonly [number, number];
  /** `"valid"` by default. */
  padding?: "valid" | "same";
}

type Graph = Pointer<wasm.Builder>;

export const graphOf = behind<Graph>(() => Operations, "a builder");

const places = new WeakMap<Value, [Operations, number]>();

export function valueAt(builder: Operations, place: number): Value {
  const value: Value = core.builder_type(graphOf(builder), place);
  places.set(value, [builder, place]);
  return value;
}

export function placeOf(builder: Operations, value: Value): number {
  const [owner, place] = places.get(value) ?? [];
  return owner === builder ? place! : refuse("expected a value of this builder");
}

export const placesOf = (builder: Operations, values: readonly Value[]): number[] =>
  each(values, "the values", (value) => placeOf(builder, value));

function pair(value: readonly number[], name: string): wasm.Pair {
  return value?.length === 2 ? (wholes(value, name) as [0, 0]) : refuse(`${name} must be a height and a width`);
}

function windowWords(options: WindowOptions, usualStrides: readonly [number, number]): [wasm.Pair, boolean] {
  const { strides = usualStrides, padding = "valid" } = object(options, "the options");
  return [pair(strides, "strides"), choice(padding, "padding", ["valid", "same"]) === 1];
}

const nameOf = (name: string): string => text(name, "a name");

/** A builder's operations. One whose operands do not fit throws, and leaves the graph usable. */
export abstract class Operations extends Resource {
  /** A tensor that each run is given. One dimension may be `null`, the row count. */
  input(type: TensorType): Value {
    return this.#op(core.builder_input, typeWords(type));
  }

  /** A tensor to train. */
  parameter(name: string, shape: readonly number[], init: Init = "glorot"): Value {
    return this.#op(core.builder_parameter, nameOf(name), dims(shape), initWords(init));
  }

  constant(value: TensorLike): Value {
    return this.#op(core.builder_constant, copied(toTensor(value)));
  }

  fill(shape: Shape, value: number): Value {
    return this.#op(core.builder_fill, dims(shape), real(value, "the value"));
  }

  /** These broadcast as NumPy does. */
  add(a: Value, b: Value): Value {
    return this.#op(core.builder_add, this.#at(a), this.#at(b));
  }

  sub(a: Value, b: Value): Value {
    return this.#op(core.builder_sub, this.#at(a), this.#at(b));
  }

  mul(a: Value, b: Value): Value {
    return this.#op(core.builder_mul, this.#at(a), this.#at(b));
  }

  div(a: Value, b: Value): Value {
    return this.#op(core.builder_div, this.#at(a), this.#at(b));
  }

  maximum(a: Value, b: Value): Value {
    return this.#op(core.builder_maximum, this.#at(a), this.#at(b));
  }

  greater(a: Value, b: Value): Value {
    return this.#op(core.builder_greater, this.#at(a), this.#at(b));
  }

  neg(x: Value): Value {
    return this.#op(core.builder_neg, this.#at(x));
  }

  exp(x: Value): Value {
    return this.#op(core.builder_exp, this.#at(x));
  }

  log(x: Value): Value {
    return this.#op(core.builder_log, this.#at(x));
  }

  sqrt(x: Value): Value {
    return this.#op(core.builder_sqrt, this.#at(x));
  }

  tanh(x: Value): Value {
    return this.#op(core.builder_tanh, this.#at(x));
  }

  sigmoid(x: Value): Value {
    return this.#op(core.builder_sigmoid, this.#at(x));
  }

  relu(x: Value): Value {
    return this.#op(core.builder_relu, this.#at(x));
  }

  stopGradient(x: Value): Value {
    return this.#op(core.builder_stop_gradient, this.#at(x));
  }

  /** Over the last axis. */
  softmax(x: Value): Value {
    return this.#op(core.builder_softmax, this.#at(x));
  }

  /** Joins all axes after the first. */
  flatten(x: Value): Value {
    return this.#op(core.builder_flatten, this.#at(x));
  }

  /** Rows of `table`. */
  gather(table: Value, indices: Value): Value {
    return this.#op(core.builder_gather, this.#at(table), this.#at(indices));
  }

  /** One loss for each row. */
  softmaxCrossEntropy(logits: Value, classes: Value): Value {
    return this.#op(core.builder_softmax_cross_entropy, this.#at(logits), this.#at(classes));
  }

  /** Both losses are means over the rows. */
  crossEntropyLoss(logits: Value, classes: Value): Value {
    return this.#op(core.builder_cross_entropy_loss, this.#at(logits), this.#at(classes));
  }

  squaredErrorLoss(predicted: Value, actual: Value): Value {
    return this.#op(core.builder_squared_error_loss, this.#at(predicted), this.#at(actual));
  }

  reduceSum(x: Value, axes: readonly number[], options?: { keepDims?: boolean }): Value {
    return this.#op(core.builder_reduce_sum, this.#at(x), wholes(axes, "axes"), !!options?.keepDims);
  }

  reduceMean(x: Value, axes: readonly number[], options?: { keepDims?: boolean }): Value {
    return this.#op(core.builder_reduce_mean, this.#at(x), wholes(axes, "axes"), !!options?.keepDims);
  }

  reduceMax(x: Value, axes: readonly number[], options?: { keepDims?: boolean }): Value {
    return this.#op(core.builder_reduce_max, this.#at(x), wholes(axes, "axes"), !!options?.keepDims);
  }

  select(mask: Value, a: Value, b: Value): Value {
    return this.#op(core.builder_select, this.#at(mask), this.#at(a), this.#at(b));
  }

  cast(x: Value, dtype: DType): Value {
    return this.#op(core.builder_cast, this.#at(x), choice(dtype, "dtype", DTYPES));
  }

  matmul(a: Value, b: Value, options?: { transposeA?: boolean; transposeB?: boolean }): Value {
    return this.#op(core.builder_matmul, this.#at(a), !!options?.transposeA, this.#at(b), !!options?.transposeB);
  }

  reshape(x: Value, shape: Shape): Value {
    return this.#op(core.builder_reshape, this.#at(x), dims(shape));
  }

  transpose(x: Value, axes: readonly number[]): Value {
    return this.#op(core.builder_transpose, this.#at(x), wholes(axes, "axes"));
  }

  slice(x: Value, begin: readonly number[], size: Shape): Value {
    return this.#op(core.builder_slice, this.#at(x), wholes(begin, "begin"), dims(size));
  }

  concat(parts: readonly Value[], axis: number): Value {
    return this.#op(core.builder_concat, placesOf(this, parts), whole(axis, "axis"));
  }

  /** NHWC images and an HWIO filter. The strides are 1 by default. */
  conv2d(images: Value, filter: Value, options: WindowOptions = {}): Value {
    return this.#op(core.builder_conv2d, this.#at(images), this.#at(filter), ...windowWords(options, [1, 1]));
  }

  /** The strides are the window by default. */
  maxPool(images: Value, window: readonly [number, number], options: WindowOptions = {}): Value {
    return this.#op(core.builder_max_pool, this.#at(images), pair(window, "window"), ...windowWords(options, window));
  }

  /** A layer has the parameters `{name}.weight` and, but for an embedding, `{name}.bias`. */
  dense(name: string, x: Value, units: number): Value {
    return this.#op(core.builder_dense, nameOf(name), this.#at(x), whole(units, "units"));
  }

  /** A square convolution with stride 1 and `"same"` padding. */
  conv(name: string, x: Value, size: number, channels: number): Value {
    return this.#op(core.builder_conv, nameOf(name), this.#at(x), whole(size, "size"), whole(channels, "channels"));
  }

  /** A vector of `width` for each id, from a table of `rows`. Training updates only the rows that it looks up. */
  embedding(name: string, ids: Value, rows: number, width: number): Value {
    return this.#op(core.builder_embedding, nameOf(name), this.#at(ids), whole(rows, "rows"), whole(width, "width"));
  }

  dropout(x: Value, rate: number): Value {
    return this.#op(core.builder_dropout, this.#at(x), real(rate, "the rate"));
  }

  /** Sends `value` to `consumer` in each run that gets here. */
  outfeed(consumer: number, value: Value): void {
    core.builder_outfeed(graphOf(this), whole(consumer, "consumer"), this.#at(value));
  }

  #at(value: Value): number {
    return placeOf(this, value);
  }

  #op<Args extends unknown[]>(add: (graph: Graph, ...args: Args) => number, ...args: Args): Value {
    return valueAt(this, add(graphOf(this), ...args));
  }
}
