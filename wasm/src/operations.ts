import * as core from "../generated/core.js";
import { choice, each, object, real, text, whole, wholes } from "./check.js";
import { refuse } from "./errors.js";
import { type Init, checkInit } from "./model.js";
import { Resource, behind } from "./resource.js";
import {
  DTYPES,
  type DType,
  type Shape,
  type TensorLike,
  type TensorType,
  checkShape,
  toTensor,
  checkType,
} from "./tensor.js";

declare const brand: unique symbol;

/** A tensor in one builder's graph. */
export type Value = Readonly<Required<TensorType>> & { readonly [brand]: true };

export interface WindowOptions {
  strides?: readonly [number, number];
  /** `"valid"` by default. */
  padding?: "valid" | "same";
}

/** The methods of the core's builder that add a value to its graph. */
type Operation = {
  [Name in keyof core.Builder]: core.Builder[Name] extends (...args: never) => number ? Name : never;
}[keyof core.Builder];

export const graphOf = behind<core.Builder>(() => Operations, "a builder");

const places = new WeakMap<Value, [Operations, number]>();

export function valueAt(builder: Operations, place: number): Value {
  const value = graphOf(builder).type_of(place) as Value;
  places.set(value, [builder, place]);
  return value;
}

export function placeOf(builder: Operations, value: Value): number {
  const [owner, place] = places.get(value) ?? [];
  return owner === builder ? place! : refuse("expected a value of this builder");
}

export const placesOf = (builder: Operations, values: readonly Value[]): Uint32Array =>
  new Uint32Array(each(values, "the values", (value) => placeOf(builder, value)));

function pair(value: readonly number[], name: string): Uint32Array {
  return value?.length === 2 ? wholes(value, name) : refuse(`${name} must be a height and a width`);
}

function checkWindow(options: WindowOptions, usualStrides: readonly [number, number]): core.Window {
  const { strides = usualStrides, padding = "valid" } = object(options, "the options");
  return { strides: pair(strides, "strides"), padding: choice(padding, "padding", ["valid", "same"]) };
}

const nameOf = (name: string): string => text(name, "a name");

/** A builder's operations. One whose operands do not fit throws, and leaves the graph usable. */
export abstract class Operations extends Resource {
  /** A tensor that each run is given. One dimension may be `null`, the row count. */
  input(type: TensorType): Value {
    return this.#op("input", checkType(type));
  }

  /** A tensor to train. */
  parameter(name: string, shape: readonly number[], init: Init = "glorot"): Value {
    return this.#op("parameter", nameOf(name), checkShape(shape), checkInit(init));
  }

  constant(value: TensorLike): Value {
    return this.#op("constant", toTensor(value));
  }

  fill(shape: Shape, value: number): Value {
    return this.#op("fill", checkShape(shape), real(value, "the value"));
  }

  /** These broadcast as NumPy does. */
  add(a: Value, b: Value): Value {
    return this.#op("add", this.#at(a), this.#at(b));
  }

  sub(a: Value, b: Value): Value {
    return this.#op("sub", this.#at(a), this.#at(b));
  }

  mul(a: Value, b: Value): Value {
    return this.#op("mul", this.#at(a), this.#at(b));
  }

  div(a: Value, b: Value): Value {
    return this.#op("div", this.#at(a), this.#at(b));
  }

  maximum(a: Value, b: Value): Value {
    return this.#op("maximum", this.#at(a), this.#at(b));
  }

  greater(a: Value, b: Value): Value {
    return this.#op("greater", this.#at(a), this.#at(b));
  }

  neg(x: Value): Value {
    return this.#op("neg", this.#at(x));
  }

  exp(x: Value): Value {
    return this.#op("exp", this.#at(x));
  }

  log(x: Value): Value {
    return this.#op("log", this.#at(x));
  }

  sqrt(x: Value): Value {
    return this.#op("sqrt", this.#at(x));
  }

  tanh(x: Value): Value {
    return this.#op("tanh", this.#at(x));
  }

  sigmoid(x: Value): Value {
    return this.#op("sigmoid", this.#at(x));
  }

  relu(x: Value): Value {
    return this.#op("relu", this.#at(x));
  }

  stopGradient(x: Value): Value {
    return this.#op("stop_gradient", this.#at(x));
  }

  /** Over the last axis. */
  softmax(x: Value): Value {
    return this.#op("softmax", this.#at(x));
  }

  /** Joins all axes after the first. */
  flatten(x: Value): Value {
    return this.#op("flatten", this.#at(x));
  }

  /** Rows of `table`. */
  gather(table: Value, indices: Value): Value {
    return this.#op("gather", this.#at(table), this.#at(indices));
  }

  /** One loss for each row. */
  softmaxCrossEntropy(logits: Value, classes: Value): Value {
    return this.#op("softmax_cross_entropy", this.#at(logits), this.#at(classes));
  }

  /** Both losses are means over the rows. */
  crossEntropyLoss(logits: Value, classes: Value): Value {
    return this.#op("cross_entropy_loss", this.#at(logits), this.#at(classes));
  }

  squaredErrorLoss(predicted: Value, actual: Value): Value {
    return this.#op("squared_error_loss", this.#at(predicted), this.#at(actual));
  }

  reduceSum(x: Value, axes: readonly number[], options?: { keepDims?: boolean }): Value {
    return this.#op("reduce_sum", this.#at(x), wholes(axes, "axes"), !!options?.keepDims);
  }

  reduceMean(x: Value, axes: readonly number[], options?: { keepDims?: boolean }): Value {
    return this.#op("reduce_mean", this.#at(x), wholes(axes, "axes"), !!options?.keepDims);
  }

  reduceMax(x: Value, axes: readonly number[], options?: { keepDims?: boolean }): Value {
    return this.#op("reduce_max", this.#at(x), wholes(axes, "axes"), !!options?.keepDims);
  }

  select(mask: Value, a: Value, b: Value): Value {
    return this.#op("select", this.#at(mask), this.#at(a), this.#at(b));
  }

  cast(x: Value, dtype: DType): Value {
    return this.#op("cast", this.#at(x), choice(dtype, "dtype", DTYPES));
  }

  matmul(a: Value, b: Value, options?: { transposeA?: boolean; transposeB?: boolean }): Value {
    return this.#op("matmul", this.#at(a), !!options?.transposeA, this.#at(b), !!options?.transposeB);
  }

  reshape(x: Value, shape: Shape): Value {
    return this.#op("reshape", this.#at(x), checkShape(shape));
  }

  transpose(x: Value, axes: readonly number[]): Value {
    return this.#op("transpose", this.#at(x), wholes(axes, "axes"));
  }

  slice(x: Value, begin: readonly number[], size: Shape): Value {
    return this.#op("slice", this.#at(x), wholes(begin, "begin"), checkShape(size));
  }

  concat(parts: readonly Value[], axis: number): Value {
    return this.#op("concat", placesOf(this, parts), whole(axis, "axis"));
  }

  /** NHWC images and an HWIO filter. The strides are 1 by default. */
  conv2d(images: Value, filter: Value, options: WindowOptions = {}): Value {
    return this.#op("conv2d", this.#at(images), this.#at(filter), checkWindow(options, [1, 1]));
  }

  /** The strides are the window by default. */
  maxPool(images: Value, window: readonly [number, number], options: WindowOptions = {}): Value {
    return this.#op("max_pool", this.#at(images), pair(window, "window"), checkWindow(options, window));
  }

  /** A layer has the parameters `{name}.weight` and, but for an embedding, `{name}.bias`. */
  dense(name: string, x: Value, units: number): Value {
    return this.#op("dense", nameOf(name), this.#at(x), whole(units, "units"));
  }

  /** A square convolution with stride 1 and `"same"` padding. */
  conv(name: string, x: Value, size: number, channels: number): Value {
    return this.#op("conv", nameOf(name), this.#at(x), whole(size, "size"), whole(channels, "channels"));
  }

  /** A vector of `width` for each id, from a table of `rows`. Training updates only the rows that it looks up. */
  embedding(name: string, ids: Value, rows: number, width: number): Value {
    return this.#op("embedding", nameOf(name), this.#at(ids), whole(rows, "rows"), whole(width, "width"));
  }

  dropout(x: Value, rate: number): Value {
    return this.#op("dropout", this.#at(x), real(rate, "the rate"));
  }

  /** Sends `value` to `consumer` in each run that gets here. */
  outfeed(consumer: number, value: Value): void {
    graphOf(this).outfeed(whole(consumer, "consumer"), this.#at(value));
  }

  #at(value: Value): number {
    return placeOf(this, value);
  }

  #op<Name extends Operation>(name: Name, ...args: Parameters<core.Builder[Name]>): Value {
    const graph = graphOf(this);
    return valueAt(this, Reflect.apply(graph[name], graph, args));
  }
}
