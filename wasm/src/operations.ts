// To expose an operation of the core's builder, add it here and to crate/src/builder.rs. There, one that takes only
// values is a line in the `operations!` list.

import * as core from "../generated/core.js";
import { choice, each, known, real, refuseSurplus, text, whole, wholes } from "./check.js";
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

type Ends = readonly [before: number, after: number];

/** How a filter or a pool moves over images. Each pair is down, and then across. */
export interface Window {
  /** 1 by default. */
  strides?: readonly [number, number];
  /** How far apart the taps are: 1 by default. */
  dilations?: readonly [number, number];
  /** None by default. */
  padding?: readonly [Ends, Ends];
  /** 1 by default. With as many as there are channels, a convolution is depthwise. */
  groups?: number;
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

export const isValue = (value: unknown): value is Value => places.has(value as Value);

export const placesOf = (builder: Operations, values: readonly Value[]): Uint32Array =>
  new Uint32Array(each(values, "the values", (value) => placeOf(builder, value)));

export function addNode<Name extends Operation>(
  builder: Operations,
  name: Name,
  ...args: Parameters<core.Builder[Name]>
): Value {
  const graph = graphOf(builder);
  return valueAt(builder, Reflect.apply(graph[name], graph, args));
}

export function pair(value: readonly number[], name: string): Uint32Array {
  return value?.length === 2 ? wholes(value, name) : refuse(`${name} must be a height and a width`);
}

function checkWindow(options: WindowOptions = {}, owner: string, usualStrides: readonly [number, number]): core.Window {
  known(options, owner, ["strides", "padding"], ["dilations", "groups"]);
  const { strides = usualStrides, padding = "valid" } = options;
  const { dilations = [1, 1], groups = 1 } = options as Window;
  if (groups !== 1 || String(dilations) !== "1,1")
    refuse("conv2d and maxPool take no dilations or groups; see convolve");
  return { strides: pair(strides, "strides"), padding: choice(padding, "padding", ["valid", "same"]) };
}

const checkPadding = (padding: readonly Ends[]): number[] =>
  each(padding, "padding", (ends) =>
    ends?.length === 2 ? [...wholes(ends, "padding")] : refuse("padding must have a [before, after] for each axis"),
  ).flat();

/** A window as the core's builder takes it. */
export function wordsOf(window: Window | undefined): Uint32Array {
  const {
    strides = [1, 1],
    dilations = [1, 1],
    padding,
    groups = 1,
  } = known(window, "a window", ["strides", "dilations", "padding", "groups"]);
  const ends = padding === undefined ? [0, 0, 0, 0] : checkPadding(padding);
  if (ends.length !== 4) refuse("padding must be for a height and a width");
  return Uint32Array.of(...pair(strides, "strides"), ...pair(dilations, "dilations"), ...ends, whole(groups, "groups"));
}

const keepsDims = (options?: { keepDims?: boolean }): boolean => !!known(options, "a reduction", ["keepDims"]).keepDims;

/** A builder's operations. One whose operands do not fit throws, and leaves the graph usable. */
export abstract class Operations extends Resource {
  static {
    refuseSurplus(this);
  }

  /** A tensor that each run is given. One dimension may be `null`, the row count. */
  input(type: TensorType): Value {
    return this.#op("input", checkType(type));
  }

  /** A tensor to train. */
  parameter(name: string, shape: readonly number[], init?: Init): Value {
    return this.#op("parameter", text(name, "a name"), checkShape(shape), checkInit(init ?? "glorot"));
  }

  constant(value: TensorLike): Value {
    return this.#op("constant", toTensor(value));
  }

  fill(shape: Shape, value: number): Value {
    return this.#op("fill", checkShape(shape), real(value, "the value"));
  }

  /** Its elements count up from 0. */
  iota(shape: Shape): Value {
    return this.#op("iota", checkShape(shape));
  }

  broadcast(x: Value, shape: Shape): Value {
    return this.#op("broadcast", this.#at(x), checkShape(shape));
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

  equal(a: Value, b: Value): Value {
    return this.#op("equal", this.#at(a), this.#at(b));
  }

  pow(a: Value, b: Value): Value {
    return this.#op("pow", this.#at(a), this.#at(b));
  }

  /** `b` where `a` is above zero, and zero elsewhere. */
  gate(a: Value, b: Value): Value {
    return this.#op("gate", this.#at(a), this.#at(b));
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

  abs(x: Value): Value {
    return this.#op("abs", this.#at(x));
  }

  erf(x: Value): Value {
    return this.#op("erf", this.#at(x));
  }

  sin(x: Value): Value {
    return this.#op("sin", this.#at(x));
  }

  cos(x: Value): Value {
    return this.#op("cos", this.#at(x));
  }

  atan(x: Value): Value {
    return this.#op("atan", this.#at(x));
  }

  floor(x: Value): Value {
    return this.#op("floor", this.#at(x));
  }

  /** A tie goes to the even number. */
  round(x: Value): Value {
    return this.#op("round", this.#at(x));
  }

  softplus(x: Value): Value {
    return this.#op("softplus", this.#at(x));
  }

  /** With `erf`. */
  gelu(x: Value): Value {
    return this.#op("gelu", this.#at(x));
  }

  geluTanh(x: Value): Value {
    return this.#op("gelu_tanh", this.#at(x));
  }

  silu(x: Value): Value {
    return this.#op("silu", this.#at(x));
  }

  hardSwish(x: Value): Value {
    return this.#op("hard_swish", this.#at(x));
  }

  stopGradient(x: Value): Value {
    return this.#op("stop_gradient", this.#at(x));
  }

  /** Over the last axis. */
  softmax(x: Value): Value {
    return this.#op("softmax", this.#at(x));
  }

  softmaxAlong(x: Value, axis: number): Value {
    return this.#op("softmax_along", this.#at(x), whole(axis, "axis"));
  }

  logSoftmax(x: Value, axis: number): Value {
    return this.#op("log_softmax", this.#at(x), whole(axis, "axis"));
  }

  /** `(x - mean) / sqrt(variance + epsilon)` over `axes`. */
  normalize(x: Value, axes: readonly number[], epsilon: number): Value {
    return this.#op("normalize", this.#at(x), wholes(axes, "axes"), real(epsilon, "epsilon"));
  }

  /** Joins all axes after the first. */
  flatten(x: Value): Value {
    return this.#op("flatten", this.#at(x));
  }

  /** Rows of `table`. */
  gather(table: Value, indices: Value): Value {
    return this.#op("gather", this.#at(table), this.#at(indices));
  }

  /** A table of zeros, with `rows` added at `indices`. */
  scatterAdd(rows: Value, indices: Value, shape: Shape): Value {
    return this.#op("scatter_add", this.#at(rows), this.#at(indices), checkShape(shape));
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
    return this.#op("reduce_sum", this.#at(x), wholes(axes, "axes"), keepsDims(options));
  }

  reduceMean(x: Value, axes: readonly number[], options?: { keepDims?: boolean }): Value {
    return this.#op("reduce_mean", this.#at(x), wholes(axes, "axes"), keepsDims(options));
  }

  reduceMax(x: Value, axes: readonly number[], options?: { keepDims?: boolean }): Value {
    return this.#op("reduce_max", this.#at(x), wholes(axes, "axes"), keepsDims(options));
  }

  select(mask: Value, a: Value, b: Value): Value {
    return this.#op("select", this.#at(mask), this.#at(a), this.#at(b));
  }

  cast(x: Value, dtype: DType): Value {
    return this.#op("cast", this.#at(x), choice(dtype, "dtype", DTYPES));
  }

  matmul(a: Value, b: Value, options?: { transposeA?: boolean; transposeB?: boolean }): Value {
    const { transposeA, transposeB } = known(options, "matmul", ["transposeA", "transposeB"]);
    return this.#op("matmul", this.#at(a), !!transposeA, this.#at(b), !!transposeB);
  }

  /** `matmul` in the last two axes. Those before them must be the same in both. */
  batchMatmul(a: Value, b: Value, options?: { transposeA?: boolean; transposeB?: boolean }): Value {
    const { transposeA, transposeB } = known(options, "batchMatmul", ["transposeA", "transposeB"]);
    return this.#op("batch_matmul", this.#at(a), !!transposeA, this.#at(b), !!transposeB);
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

  /** The parts along `axis` that have these `sizes`. */
  split(x: Value, axis: number, sizes: readonly number[]): Value[] {
    const args = [this.#at(x), whole(axis, "axis"), wholes(sizes, "sizes")] as const;
    return graphOf(this)
      .split(...args)
      .map((place) => valueAt(this, place));
  }

  /** For each axis, the zeros to put before it and after it. */
  pad(x: Value, padding: readonly Ends[]): Value {
    return this.#op("pad", this.#at(x), new Uint32Array(checkPadding(padding)));
  }

  /** NHWC images and an HWIO filter. The strides are 1 by default. */
  conv2d(images: Value, filter: Value, options?: WindowOptions): Value {
    return this.#op("conv2d", this.#at(images), this.#at(filter), checkWindow(options, "conv2d", [1, 1]));
  }

  /** The strides are the window by default. */
  maxPool(images: Value, window: readonly [number, number], options?: WindowOptions): Value {
    return this.#op("max_pool", this.#at(images), pair(window, "window"), checkWindow(options, "maxPool", window));
  }

  /** NHWC images and a filter of `[height, width, inputs / groups, outputs]`. */
  convolve(images: Value, filter: Value, window?: Window): Value {
    return this.#op("convolve", this.#at(images), this.#at(filter), wordsOf(window));
  }

  /** The gradient of `convolve` for images of this `size`, where `images` is that of its result. */
  convolveTransposed(images: Value, filter: Value, window: Window, size: readonly [number, number]): Value {
    return this.#op("convolve_transposed", this.#at(images), this.#at(filter), wordsOf(window), pair(size, "size"));
  }

  /** In both of these the padding does not count, and the strides are 1 by default. */
  maxPoolWithin(images: Value, size: readonly [number, number], window?: Window): Value {
    return this.#op("max_pool_within", this.#at(images), pair(size, "size"), wordsOf(window));
  }

  averagePool(images: Value, size: readonly [number, number], window?: Window): Value {
    return this.#op("average_pool", this.#at(images), pair(size, "size"), wordsOf(window));
  }

  /** These are over every axis but the first and the last. */
  globalAveragePool(x: Value): Value {
    return this.#op("global_average_pool", this.#at(x));
  }

  globalMaxPool(x: Value): Value {
    return this.#op("global_max_pool", this.#at(x));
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
    return addNode(this, name, ...args);
  }
}
