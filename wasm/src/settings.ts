// What fixes a run's weights, and its checks for crate/src/settings.rs.

import { choice, each, known, long, object, real, whole } from "./check.js";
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

/** How the optimizer's rate falls in the course of a run. */
export type Schedule =
  | "constant"
  | "cosine"
  /** To zero after so many `epochs`, which are the run's by default. Give them if a shorter run is to be resumed. */
  | { name: "cosine"; epochs?: number | undefined }
  /** By `factor`, 0.1 by default, each time that so many `epochs` have passed. */
  | { name: "step"; epochs: number; factor?: number | undefined };

export interface Settings {
  optimizer: Optimizer;
  schedule?: Schedule | undefined;
  /** The steps over which the rate first rises in a line: none by default. */
  warmup?: number | undefined;
  /** The rows in a step, over all replicas: 32 by default. */
  batch?: number;
  /** 1 by default. */
  epochs?: number;
  /** The parts that each batch is cut into, which is also the most workers that can help: 2 by default. */
  replicas?: number;
  seed?: number | bigint;
}

export const SETTINGS = ["optimizer", "schedule", "warmup", "batch", "epochs", "replicas", "seed"];

/** How one run changes what its model learns. */
export interface LossOptions {
  /**
   * What each class's rows count for: a weight for each in order, or for some by name (by number if they have no
   * names), or `"balanced"` for all to count alike.
   */
  classWeights?: "balanced" | readonly number[] | Record<string, number> | undefined;
  /** The share of each label that is spread over all the classes. */
  labelSmoothing?: number | undefined;
  /** The parameters or layers not to train, in whose names `*` stands for anything. */
  freeze?: readonly string[] | undefined;
  /** Those to train, and no others. */
  only?: readonly string[] | undefined;
}

export const LOSS_OPTIONS = ["classWeights", "labelSmoothing", "freeze", "only"];

/** What is done to each feature as it is read: `x / divisor`, or `(x - shift) / divisor` by feature. */
export type Scaling = { divisor: number } | { shifts: readonly number[]; divisors: readonly number[] };

/** Every option of one optimizer, with the defaults filled in. */
export type CheckedOptimizer = Record<string, number>;

export interface CheckedSettings {
  optimizer: CheckedOptimizer;
  /** A step schedule has a `factor`. */
  schedule: { isCosine: boolean; epochs: number | undefined; factor: number | undefined; warmup: number };
  batch: number;
  epochs: number;
  replicas: number;
  seed: bigint;
}

const ADAM = { beta1: 0.9, beta2: 0.999, epsilon: 1e-8 };
const DEFAULTS = { sgd: { momentum: 0 }, adam: { ...ADAM, weightDecay: 0 }, adamw: { ...ADAM, weightDecay: 0.01 } };

export function checkOptimizer(optimizer: Optimizer): CheckedOptimizer {
  const given = object(optimizer, "the optimizer") as Record<string, unknown>;
  const name = choice(given.name, "the optimizer's name", ["sgd", "adam", "adamw"]);
  const defaults = { clip: Infinity, rate: undefined, ...DEFAULTS[name] };
  for (const [key, value] of Object.entries(known(given, name, ["name", ...Object.keys(defaults)])))
    if (Number.isNaN(value)) refuse(`${key} must be a number`);
  return Object.fromEntries(Object.entries(defaults).map(([key, value]) => [key, real(given[key] ?? value, key)]));
}

function checkSchedule(schedule: Schedule, warmup: number): CheckedSettings["schedule"] {
  const given: { name: string; epochs?: number; factor?: number } =
    typeof schedule === "string" ? { name: schedule } : object(schedule, "the schedule");
  const keys = { constant: [], cosine: ["epochs"], step: ["epochs", "factor"] };
  const name = choice(given.name, "the schedule", ["constant", "cosine", "step"]);
  const { epochs, factor = 0.1 } = known(given, `a ${name} schedule`, ["name", ...keys[name]]);
  return {
    isCosine: name === "cosine",
    epochs: epochs === undefined && name !== "step" ? epochs : whole(epochs, "the schedule's epochs"),
    factor: name === "step" ? real(factor, "factor") : undefined,
    warmup: whole(warmup, "warmup"),
  };
}

export function checkSettings({
  optimizer,
  schedule = "constant",
  warmup = 0,
  batch = 32,
  epochs = 1,
  replicas = 2,
  seed = 0,
}: Settings): CheckedSettings {
  return {
    optimizer: checkOptimizer(optimizer),
    schedule: checkSchedule(schedule, warmup),
    batch: whole(batch, "batch"),
    epochs: whole(epochs, "epochs"),
    replicas: whole(replicas, "replicas"),
    seed: long(seed, "seed"),
  };
}

export function checkScaling(scaling: Scaling): Scaling {
  const given = object(scaling, "the scaling") as { divisor: number; shifts?: number[]; divisors?: number[] };
  known(given, "the scaling", ["divisor", "shifts", "divisors"]);
  if (given.divisor !== undefined && given.divisors) refuse("the scaling has either a divisor, or shifts and divisors");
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

export const FILE_FIELDS = ["model", "weights", "scaling", "classes", "splitSeed", "schema", "origin", "metadata"];

/** What an import or a run gives besides, and users spread into a model file with the rest. */
export const OF_FILES = [
  "inputs",
  "outputShape",
  "tensors",
  "frozen",
  "notices",
  "weightsSha256",
  "steps",
  "loss",
  "seconds",
  "samplesPerSecond",
  "history",
  "best",
  "stopped",
  "checkpoint",
  "name",
  "contributions",
];
