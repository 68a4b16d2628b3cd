import { known, optional, real, refuseSurplus, text, whole } from "./check.js";
import { Operations, type Value, type Window, addNode, pair, placeOf, wordsOf } from "./operations.js";

export interface NormOptions {
  /** What is added to the variance: 1e-5 by default. */
  epsilon?: number;
}

export interface BatchNormOptions extends NormOptions {
  /** How far the running statistics move towards those of each batch: 0.1 by default. */
  momentum?: number;
}

function checkNorm(
  options: BatchNormOptions | undefined,
  owner: string,
  ...more: string[]
): [number | undefined, number | undefined] {
  const { epsilon, momentum } = known(options, owner, ["epsilon", ...more]);
  return [optional(epsilon, "epsilon", real), optional(momentum, "momentum", real)];
}

/** A builder's layers. Each has the parameters `{name}.weight` and, if it has a bias, `{name}.bias`. */
export abstract class Layers extends Operations {
  static {
    refuseSurplus(this);
  }

  /** Along the last axis. */
  dense(name: string, x: Value, units: number): Value {
    return addNode(this, "dense", ...this.#start(name, x), whole(units, "units"));
  }

  /** A square convolution with stride 1 and `"same"` padding. */
  conv(name: string, x: Value, size: number, channels: number): Value {
    return addNode(this, "conv", ...this.#start(name, x), whole(size, "size"), whole(channels, "channels"));
  }

  /** `convolve` with a filter of this `size`, plus a bias. */
  convWith(name: string, x: Value, size: readonly [number, number], channels: number, window?: Window): Value {
    const filter = [pair(size, "size"), whole(channels, "channels")] as const;
    return addNode(this, "conv_with", ...this.#start(name, x), ...filter, wordsOf(window));
  }

  /** Gives the smallest images that `convWith` would turn into the size of `x`. */
  convTransposed(name: string, x: Value, size: readonly [number, number], channels: number, window?: Window): Value {
    const filter = [pair(size, "size"), whole(channels, "channels")] as const;
    return addNode(this, "conv_transposed", ...this.#start(name, x), ...filter, wordsOf(window));
  }

  /** A vector of `width` for each id, from a table of `rows`. Training updates only the rows that it looks up. */
  embedding(name: string, ids: Value, rows: number, width: number): Value {
    return addNode(this, "embedding", ...this.#start(name, ids), whole(rows, "rows"), whole(width, "width"));
  }

  /** The channels are the last axis. Training uses a replica's statistics, and a prediction the running ones. */
  batchNorm(name: string, x: Value, options?: BatchNormOptions): Value {
    return addNode(this, "batch_norm", ...this.#start(name, x), ...checkNorm(options, "batchNorm", "momentum"));
  }

  /** Over the last axis. */
  layerNorm(name: string, x: Value, options?: NormOptions): Value {
    return addNode(this, "layer_norm", ...this.#start(name, x), ...checkNorm(options, "layerNorm"));
  }

  /** Over the last axis, with no bias. */
  rmsNorm(name: string, x: Value, options?: NormOptions): Value {
    return addNode(this, "rms_norm", ...this.#start(name, x), ...checkNorm(options, "rmsNorm"));
  }

  groupNorm(name: string, x: Value, groups: number, options?: NormOptions): Value {
    const norm = checkNorm(options, "groupNorm");
    return addNode(this, "group_norm", ...this.#start(name, x), whole(groups, "groups"), ...norm);
  }

  instanceNorm(name: string, x: Value, options?: NormOptions): Value {
    return addNode(this, "instance_norm", ...this.#start(name, x), ...checkNorm(options, "instanceNorm"));
  }

  /**
   * Multi-head attention of `[rows, steps, features]` to `memory`, which for self-attention is `x` again. The boolean
   * `mask` is true where a step may attend, and broadcasts to `[rows, steps of x, steps of memory]`.
   */
  attention(name: string, x: Value, memory: Value, heads: number, options?: { mask?: Value }): Value {
    const { mask } = known(options, "attention", ["mask"]);
    const rest = [whole(heads, "heads"), mask === undefined ? mask : placeOf(this, mask)] as const;
    return addNode(this, "attention", ...this.#start(name, x), placeOf(this, memory), ...rest);
  }

  /** These take `[rows, steps, features]`, and give the hidden state after each step. */
  lstm(name: string, x: Value, units: number): Value {
    return addNode(this, "lstm", ...this.#start(name, x), whole(units, "units"));
  }

  gru(name: string, x: Value, units: number): Value {
    return addNode(this, "gru", ...this.#start(name, x), whole(units, "units"));
  }

  #start(name: string, x: Value): [string, number] {
    return [text(name, "a name"), placeOf(this, x)];
  }
}
