// What fixes a run's weights, and its checks for crate/src/settings.rs.

import { choice, each, kindOf, long, object, real, whole } from "./check.js";
import { refuse } from "./errors.js";

export type Optimizer = {
  rate: number;
  /** The largest norm of a step's whole gradient. */
  clip?: number | undefined;
} & (
  | { name: "sgd"; momentum?: number | undefined }
  | {
      name: "adam" | "adamw";
      beta1?: number;
      beta2?: number;
      epsilon?: number;
      /** 0.01 for AdamW. */
      weightDecay?: number | undefined;
    }
);

export interface Settings {
  optimizer: Optimizer;
  /** The rows in a step, over all replicas: 32 by default. */
  batch?: number;
  /** 1 by default. */
  epochs?: number;
  /** The parts that each batch is cut into, which is also the most workers that can help: 2 by default. */
  replicas?: number;
  seed?: number | bigint;
}

export const SETTINGS = ["optimizer", "batch", "epochs", "replicas", "seed"];

/** What is done to each feature as it is read: `x / divisor`, or `(x - shift) / divisor` by feature. */
export type Scaling = { divisor: number } | { shifts: readonly number[]; divisors: readonly number[] };

/** Every option of one optimizer, with the defaults filled in. */
export type CheckedOptimizer = Record<string, number>;

export interface CheckedSettings {
  optimizer: CheckedOptimizer;
  batch: number;
  epochs: number;
  replicas: number;
  seed: bigint;
}

/** Rows of `width` features, with a label each. */
export type CheckedRows = { width: number } & (
  | { kind: "bytes"; features: Uint8Array; labels: Int32Array }
  | { kind: "floats"; features: Float32Array; labels: Int32Array }
  | { kind: "regression"; features: Float32Array; labels: Float32Array; outputs: number }
);

const ADAM = { beta1: 0.9, beta2: 0.999, epsilon: 1e-8 };
const DEFAULTS = { sgd: { momentum: 0 }, adam: { ...ADAM, weightDecay: 0 }, adamw: { ...ADAM, weightDecay: 0.01 } };

export function checkOptimizer(optimizer: Optimizer): CheckedOptimizer {
  const given = object(optimizer, "the optimizer") as Record<string, unknown>;
  const name = choice(given.name, "the optimizer's name", ["sgd", "adam", "adamw"]);
  const defaults = { clip: Infinity, rate: undefined, ...DEFAULTS[name] };
  for (const [key, value] of Object.entries(given)) {
    if (value !== undefined && !(key in defaults) && key !== "name") refuse(`${name} has no option ${key}`);
    if (Number.isNaN(value)) refuse(`${key} must be a number`);
  }
  return Object.fromEntries(Object.entries(defaults).map(([key, value]) => [key, real(given[key] ?? value, key)]));
}

export function checkSettings({
  optimizer,
  batch = 32,
  epochs = 1,
  replicas = 2,
  seed = 0,
}: Settings): CheckedSettings {
  return {
    optimizer: checkOptimizer(optimizer),
    batch: whole(batch, "batch"),
    epochs: whole(epochs, "epochs"),
    replicas: whole(replicas, "replicas"),
    seed: long(seed, "seed"),
  };
}

export function checkScaling(scaling: Scaling): Scaling {
  const given = object(scaling, "the scaling") as { divisor: number; shifts?: number[]; divisors?: number[] };
  const floats = (values: number[]): number[] =>
    each(values, "the scaling", (value) => Math.fround(real(value, "the scaling")));
  const shifts = given.shifts && floats(given.shifts);
  const divisors = floats(given.divisors ?? [given.divisor]);
  const areFinite = [...(shifts ?? []), ...divisors].every(Number.isFinite);
  if (!areFinite || divisors.includes(0) || divisors.length !== (shifts?.length ?? 1)) {
    refuse("the scaling needs finite shifts, and as many finite divisors that are not zero");
  }
  return shifts ? { shifts, divisors } : { divisor: divisors[0]! };
}

/** Rows whose labels are classes or, in a `Float32Array`, numbers. The kinds of their arrays have been checked. */
export function labelledRows(
  width: number,
  features: Float32Array | Uint8Array,
  labels: ArrayLike<number>,
  outputs = 1,
): CheckedRows {
  const hasBytes = kindOf(features) === "Uint8Array";
  whole(width, "width");
  whole(outputs, "outputs", undefined, 1);
  if (kindOf(labels) === "Float32Array") {
    const floats = hasBytes ? new Float32Array(features) : features;
    return { kind: "regression", width, features: floats, labels, outputs } as CheckedRows;
  }
  if (outputs > 1) refuse("several outputs need a Float32Array of labels");
  return { kind: hasBytes ? "bytes" : "floats", width, features, labels: new Int32Array(labels) } as CheckedRows;
}
