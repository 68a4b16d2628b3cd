import type * as core from "../generated/core.js";
import { choice, list, object, real, text, whole, wholes } from "./check.js";
import { refuse } from "./errors.js";
import { type Init, initWords } from "./model.js";
import { Resource, behind } from "./resource.js";
import {
  DTYPES,
  type DType,
  type Shape,
  type TensorLike,
  type TensorType,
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

export const graphOf = behind<core.Builder>(() => Operations, "a builder");

const places = new WeakMap<Value, [Operations, number]>();

export function valueAt(builder: Operations, place: number): Value {
  const value: Value = graphOf(builder).ty(place);
  places.set(value, [builder, place]);
  return value;
}

export function placesOf(builder: Operations, values: readonly Value[]): Uint32Array {
  return Uint32Array.from(list(values, "the values"), (value) => {
    const [owner, place] = places.get(value) ?? [];
    return owner === builder ? place! : refuse("expected a value of this builder");
  });
}

function pair(value: readonly number[], name: string): Uint32Array {
  return value?.length === 2 ? wholes(value, name) : refuse(`${name} must be a height and a width`);
}

function windowWords(options: WindowOptions, usualStrides: readonly [number, number]): number[] {
  const { strides = usualStrides, padding = "valid" } = object(options, "the options");
  return [choice(padding, "padding", ["valid", "same"]), ...pair(strides, "strides")];
}

/** A builder's operations. One whose operands do not fit throws, and leaves the graph usable. */
export abstract class Operations extends Resource {
  /** A tensor that each run is given. One dimension may be `null`, the row count. */
  input(type: TensorType): Value {
    return this.#op("input", [], typeWords([type]));
  }

  /** A tensor to train. */
  parameter(name: string, shape: readonly number[], init: Init = "glorot"): Value {
    const [kind, value] = initWords(init);
    return this.#op("parameter", [], [kind, ...dims(shape)], name, value);
  }

  constant(value: TensorLike): Value {
    const tensor = toTensor(value);
    return valueAt(this, graphOf(this).constant(typeWords([tensor]), tensor.data));
  }

  fill(shape: Shape, value: number): Value {
    return this.#op("fill", [], dims(shape), "", value);
  }

  /** These broadcast as NumPy does. */
  add(a: Value, b: Value): Value {
    return this.#op("add", [a, b]);
  }

  sub(a: Value, b: Value): Value {
    return this.#op("sub", [a, b]);
  }

  mul(a: Value, b: Value): Value {
    return this.#op("mul", [a, b]);
  }

  div(a: Value, b: Value): Value {
    return this.#op("div", [a, b]);
  }

  maximum(a: Value, b: Value): Value {
    return this.#op("maximum", [a, b]);
  }

  greater(a: Value, b: Value): Value {
    return this.#op("greater", [a, b]);
  }

  neg(x: Value): Value {
    return this.#op("neg", [x]);
  }

  exp(x: Value): Value {
    return this.#op("exp", [x]);
  }

  log(x: Value): Value {
    return this.#op("log", [x]);
  }

  sqrt(x: Value): Value {
    return this.#op("sqrt", [x]);
  }

  tanh(x: Value): Value {
    return this.#op("tanh", [x]);
  }

  sigmoid(x: Value): Value {
    return this.#op("sigmoid", [x]);
  }

  relu(x: Value): Value {
    return this.#op("relu", [x]);
  }

  stopGradient(x: Value): Value {
    return this.#op("stopGradient", [x]);
  }

  /** Over the last axis. */
  softmax(x: Value): Value {
    return this.#op("softmax", [x]);
  }

  /** Joins all axes after the first. */
  flatten(x: Value): Value {
    return this.#op("flatten", [x]);
  }

  /** Rows of `table`. */
  gather(table: Value, indices: Value): Value {
    return this.#op("gather", [table, indices]);
  }

  /** One loss for each row. */
  softmaxCrossEntropy(logits: Value, classes: Value): Value {
    return this.#op("softmaxCrossEntropy", [logits, classes]);
  }

  /** Both losses are means over the rows. */
  crossEntropyLoss(logits: Value, classes: Value): Value {
    return this.#op("crossEntropyLoss", [logits, classes]);
  }

  squaredErrorLoss(predicted: Value, actual: Value): Value {
    return this.#op("squaredErrorLoss", [predicted, actual]);
  }

  reduceSum(x: Value, axes: readonly number[], options?: { keepDims?: boolean }): Value {
    return this.#op("reduceSum", [x], [+!!options?.keepDims, ...wholes(axes, "axes")]);
  }

  reduceMean(x: Value, axes: readonly number[], options?: { keepDims?: boolean }): Value {
    return this.#op("reduceMean", [x], [+!!options?.keepDims, ...wholes(axes, "axes")]);
  }

  reduceMax(x: Value, axes: readonly number[], options?: { keepDims?: boolean }): Value {
    return this.#op("reduceMax", [x], [+!!options?.keepDims, ...wholes(axes, "axes")]);
  }

  select(mask: Value, a: Value, b: Value): Value {
    return this.#op("select", [mask, a, b]);
  }

  cast(x: Value, dtype: DType): Value {
    return this.#op("cast", [x], [choice(dtype, "dtype", DTYPES)]);
  }

  matmul(a: Value, b: Value, options?: { transposeA?: boolean; transposeB?: boolean }): Value {
    return this.#op("matmul", [a, b], [+!!options?.transposeA, +!!options?.transposeB]);
  }

  reshape(x: Value, shape: Shape): Value {
    return this.#op("reshape", [x], dims(shape));
  }

  transpose(x: Value, axes: readonly number[]): Value {
    return this.#op("transpose", [x], wholes(axes, "axes"));
  }

  slice(x: Value, begin: readonly number[], size: Shape): Value {
    const start = wholes(begin, "begin");
    return this.#op("slice", [x], [start.length, ...start, ...dims(size)]);
  }

  concat(parts: readonly Value[], axis: number): Value {
    return this.#op("concat", parts, [whole(axis, "axis")]);
  }

  /** NHWC images and an HWIO filter. The strides are 1 by default. */
  conv2d(images: Value, filter: Value, options: WindowOptions = {}): Value {
    return this.#op("conv2d", [images, filter], windowWords(options, [1, 1]));
  }

  /** The strides are the window by default. */
  maxPool(images: Value, window: readonly [number, number], options: WindowOptions = {}): Value {
    return this.#op("maxPool", [images], [...windowWords(options, window), ...pair(window, "window")]);
  }

  /** A layer has the parameters `{name}.weight` and, but for an embedding, `{name}.bias`. */
  dense(name: string, x: Value, units: number): Value {
    return this.#op("dense", [x], [whole(units, "units")], name);
  }

  /** A square convolution with stride 1 and `"same"` padding. */
  conv(name: string, x: Value, size: number, channels: number): Value {
    return this.#op("conv", [x], [whole(size, "size"), whole(channels, "channels")], name);
  }

  /** A vector of `width` for each id, from a table of `rows`. Training updates only the rows that it looks up. */
  embedding(name: string, ids: Value, rows: number, width: number): Value {
    return this.#op("embedding", [ids], [whole(rows, "rows"), whole(width, "width")], name);
  }

  dropout(x: Value, rate: number): Value {
    return this.#op("dropout", [x], [], "", rate);
  }

  /** Sends `value` to `consumer` in each run that gets here. */
  outfeed(consumer: number, value: Value): void {
    this.#op("outfeed", [value], [whole(consumer, "consumer")]);
  }

  #op(op: string, operands: readonly Value[], words: Iterable<number> = [], name = "", value = 0): Value {
    return valueAt(
      this,
      graphOf(this).op(
        op,
        placesOf(this, operands),
        new Uint32Array(words),
        text(name, "a name"),
        real(value, "the value"),
      ),
    );
  }
}
