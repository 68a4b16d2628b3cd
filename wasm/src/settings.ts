// What fixes a run's weights, checked and laid out for crate/src/settings.rs.

import type * as wasm from "../generated/core.js";
import { choice, list, long, object, real, whole } from "./check.js";
import { refuse } from "./errors.js";

export type Optimizer = {
  rate: number;
  /** The largest norm of a step's whole gradient. */ clip?: number | undefined;
} & (
  | { name: "sgd"; momentum?: number | undefined }
  | {
      name: "adam" | "adamw";
      beta1?: number;
      beta2?: number;
      epsilon?: number;
      /** 0.01 for AdamW. */ weightDecay?: number | undefined;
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

export const SETTINGS = "optimizer batch epochs replicas seed";

/** What is done to each feature as it is read: `x / divisor`, or `(x - shift) / divisor` by feature. */
export type Scaling = { divisor: number } | { shifts: readonly number[]; divisors: readonly number[] };

export function optimizerWords(optimizer: Optimizer): wasm.Optimizer {
  const all = object(optimizer, "the optimizer") as Record<string, unknown>;
  const kind = choice(all.name, "the optimizer's name", ["sgd", "adam", "adamw"]);
  const own = kind ? { beta1: 0.9, beta2: 0.999, epsilon: 1e-8, weightDecay: kind === 2 ? 0.01 : 0 } : { momentum: 0 };
  const defaults = { clip: Infinity, rate: null, ...own };
  for (const [key, value] of Object.entries(all)) {
    if (value !== undefined && !(key in defaults) && key !== "name") refuse(`${all.name} has no option ${key}`);
    if (Number.isNaN(value)) refuse(`${key} must be a number`);
  }
  return Object.entries(defaults).map(([key, value]) => real(all[key] ?? value, key));
}

export function settingsWords({ optimizer, batch = 32, epochs = 1, replicas = 2, seed = 0 }: Settings): wasm.Settings {
  return [
    optimizerWords(optimizer),
    whole(batch, "batch"),
    whole(epochs, "epochs"),
    whole(replicas, "replicas"),
    long(seed, "seed"),
  ];
}

/** Checks a scaling, and lays it out for the wasm module. */
export function scalingArrays(scaling: Scaling): wasm.Scaling {
  const {
    divisor,
    shifts,
    divisors = [divisor],
  } = object(scaling, "the scaling") as { divisor: number; shifts?: number[]; divisors?: number[] };
  const floats = (values: number[]): Float32Array =>
    Float32Array.from(list(values, "the scaling"), (value) => real(value, "the scaling"));
  const [from, by] = [shifts && floats(shifts), floats(divisors)];
  if (![...(from ?? []), ...by].every(Number.isFinite) || by.includes(0) || by.length !== (from?.length ?? 1)) {
    refuse("the scaling needs finite shifts, and as many finite divisors that are not zero");
  }
  return from ? [from, by] : [undefined, by[0]!];
}
