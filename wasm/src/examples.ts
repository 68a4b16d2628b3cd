import * as core from "../generated/core.js";
import { long, object, typed, whole } from "./check.js";
import { Resource, behind, own } from "./resource.js";
import { type Scaling, checkScaling, labelledRows } from "./settings.js";
import type { Tensor } from "./tensor.js";

export interface ExamplesOptions {
  /** The features in a row. */
  width: number;
  /** Row after row. Bytes stay bytes until a batch is gathered. */
  features: Float32Array | Uint8Array;
  /** Each row's class or, as a `Float32Array`, its numbers to predict. Rows that are only to be predicted need none. */
  labels?: Int32Array | Uint8Array | Float32Array;
  /** The numbers to predict for each row. The default is 1. */
  outputs?: number | undefined;
}

export const dataOf = behind<core.Examples>(() => Examples, "examples");

const wrap = (data: core.Examples): Examples => own(Object.create(Examples.prototype) as Examples, () => data);

/** A copy, in wasm memory, of rows of features with a label each. What is made from it shares that copy. */
export class Examples extends Resource {
  constructor(options: ExamplesOptions) {
    super();
    const { width, features, outputs } = object(options, "the options");
    typed(features, "features", "Float32Array", "Uint8Array");
    const { labels = new Int32Array(features.length / whole(width, "width", undefined, 1)) } = options;
    typed(labels, "labels", "Int32Array", "Uint8Array", "Float32Array");
    const rows = labelledRows(width, features, labels, outputs);
    own(this, () => new core.Examples(rows));
  }

  get rows(): number {
    return dataOf(this).rows();
  }

  /** Sets `heldOut` rows aside, chosen by `seed` as the command line does. Gives the rest, and then those. */
  split(heldOut: number, seed: number | bigint = 0): [Examples, Examples] {
    const [rest, held] = dataOf(this).split(whole(heldOut, "heldOut"), long(seed, "seed"));
    return [wrap(rest), wrap(held)];
  }

  /** The scaling that gives each feature a mean of 0 and a variance of 1 over these rows. */
  standardScaling(): Scaling {
    return dataOf(this).standard_scaling();
  }

  /** These examples with another scaling. */
  scaled(scaling: Scaling): Examples {
    const checked = checkScaling(scaling);
    return wrap(dataOf(this).scaled(checked));
  }

  /** The scaled features and the labels of rows `start` to `end - 1`. */
  batch(start = 0, end = this.rows): [features: Tensor, labels: Tensor] {
    return dataOf(this).batch(whole(start, "start", whole(end, "end", this.rows)), end);
  }
}
