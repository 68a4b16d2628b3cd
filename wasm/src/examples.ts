import * as core from "../generated/core.js";
import { long, real, refuseSurplus, whole } from "./check.js";
import { TallygradError } from "./errors.js";
import { Resource, behind, own } from "./resource.js";
import { type ExamplesOptions, type Source, checkRows } from "./rows.js";
import { type Scaling, checkScaling } from "./settings.js";
import type { Tensor } from "./tensor.js";

export const dataOf = behind<core.Examples>(() => Examples, "examples");

export interface Origin extends Source {
  /** Whether each feature has a scaling of its own, which ties it to its place in the row. It is unset if none has. */
  isScaledByPlace?: boolean;
  /** What a regression's labels have been divided by. */
  unit?: number | undefined;
}

const origins = new WeakMap<Examples, Origin>();

export const originOf = (examples: Examples): Origin => (dataOf(examples), origins.get(examples)!);

/**
 * A copy, in wasm memory, of rows of features with a label each. What is made from it shares that copy. An error
 * names a row by its place in the arrays that were given, from 0.
 *
 * Features are 32-bit floats. Ids must be below 2^24, and a large offset, such as that of epoch milliseconds, must be
 * subtracted first. A NaN, a ragged row or a label that the model cannot take is refused.
 */
export class Examples extends Resource {
  static {
    refuseSurplus(this);
  }

  constructor(options: ExamplesOptions) {
    super();
    const [rows, source] = checkRows(options, "Examples");
    origins.set(
      own(this, () => new core.Examples(rows)),
      source,
    );
  }

  get rows(): number {
    return dataOf(this).rows();
  }

  /** The features in a row, over all inputs. */
  get width(): number {
    return originOf(this).width;
  }

  /** The name of each class or label, if they have names. */
  get classes(): string[] | undefined {
    return originOf(this).labels?.classes?.slice();
  }

  /**
   * Sets rows aside as the command line does: so many, or a share below 1. Gives the rest, and then those. They are
   * whole groups, the latest rows, or else chosen by `seed`. Every class keeps a row among the rest, so the count can
   * differ from `heldOut`.
   */
  split(heldOut: number, seed: number | bigint = 0): [Examples, Examples] {
    const isShare = real(heldOut, "heldOut") > 0 && heldOut < 1;
    const [amount, key] = [isShare ? heldOut : whole(heldOut, "heldOut"), long(seed, "seed")];
    try {
      const [rest, held] = dataOf(this)[isShare ? "split_share" : "split"](amount, key);
      return [derived(this, rest), derived(this, held)];
    } catch (error) {
      if (error instanceof TallygradError && error.message.includes("class"))
        error.message += '; if the labels are quantities, make the examples with `task: "regression"`';
      throw error;
    }
  }

  /**
   * The scaling that gives each feature a mean of 0 and a variance of 1 over these rows. It leaves alone those of
   * `inputs` that came as arrays of 32-bit or 64-bit integers, which are taken for ids.
   */
  standardScaling(): Scaling {
    const scaling = dataOf(this).standard_scaling() as { shifts: number[]; divisors: number[] };
    let end = 0;
    for (const { width, areIds } of originOf(this).parts) {
      end += width;
      if (!areIds) continue;
      scaling.shifts.fill(0, end - width, end);
      scaling.divisors.fill(1, end - width, end);
    }
    return scaling;
  }

  /** These examples with another scaling. */
  scaled(scaling: Scaling): Examples {
    const checked = checkScaling(scaling);
    return derived(this, dataOf(this).scaled(checked), { isScaledByPlace: "shifts" in checked });
  }

  /** The scaled features and the labels of rows `start` to `end - 1`. Several inputs are side by side. */
  batch(start = 0, end = this.rows): [features: Tensor, labels: Tensor] {
    return dataOf(this).batch(whole(start, "start", whole(end, "end", this.rows)), end);
  }

  /** @internal For `tallygrad/mqtt`, which does not load this module. */
  get origin(): Origin {
    return originOf(this);
  }
}

function derived(from: Examples, data: core.Examples, change?: Partial<Origin>): Examples {
  const examples = own(Object.create(Examples.prototype) as Examples, () => data);
  origins.set(examples, { ...originOf(from), ...change });
  return examples;
}
