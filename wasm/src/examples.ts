import type * as wasm from "../generated/core.js";
import { kindOf, long, object, typed, whole } from "./check.js";
import { Resource, behind, own } from "./resource.js";
import type { Pointer } from "./host.js";
import { core } from "./runtime.js";
import { type Scaling, scalingArrays } from "./settings.js";
import type { Tensor } from "./tensor.js";

export interface ExamplesOptions {
  /** The features in a row. */
  width: number;
  /** Row after row. Bytes stay bytes until a batch is gathered. */
  features: Float32Array | Uint8Array;
  /** Each row's class. Rows that are only to be predicted need none. */
  labels?: Int32Array | Uint8Array;
}

export const dataOf = behind<Pointer<wasm.Examples>>(() => Examples, "examples");

const wrap = (data: Pointer<wasm.Examples>): Examples => own(Object.create(Examples.prototype) as Examples, () => data);

/** A copy, in wasm memory, of rows of features with a class each. What is made from it shares that copy. */
export class Examples extends Resource {
  constructor(options: ExamplesOptions) {
    super();
    const { width, features } = object(options, "the options");
    const bytes = kindOf(typed(features, "features", "Float32Array", "Uint8Array")) === "Uint8Array";
    const { labels = new Int32Array(features.length / whole(width, "width", undefined, 1)) } = options;
    const classes = new Int32Array(typed(labels, "labels", "Int32Array", "Uint8Array"));
    own(this, () =>
      (bytes ? core.examples_of_bytes : core.examples_of_floats)(whole(width, "width"), features, classes),
    );
  }

  get rows(): number {
    return core.examples_rows(dataOf(this));
  }

  /** Sets `heldOut` rows aside, chosen by `seed` as the command line does. Gives the rest, and then those. */
  split(heldOut: number, seed: number | bigint = 0): [Examples, Examples] {
    return core.examples_split(dataOf(this), whole(heldOut, "heldOut"), long(seed, "seed")).map(wrap);
  }

  /** The scaling that gives each feature a mean of 0 and a variance of 1 over these rows. */
  standardScaling(): Scaling {
    const [shifts, divisors] = core.examples_standard_scaling(dataOf(this));
    return { shifts: [...new Float32Array(shifts)], divisors: [...new Float32Array(divisors)] };
  }

  /** These examples with another scaling. */
  scaled(scaling: Scaling): Examples {
    return wrap(core.examples_scaled(dataOf(this), scalingArrays(scaling)));
  }

  /** The scaled features and the labels of rows `start` to `end - 1`. */
  batch(start = 0, end = this.rows): [features: Tensor, labels: Tensor] {
    return core.examples_batch(dataOf(this), whole(start, "start", whole(end, "end", this.rows)), end);
  }
}
