import * as core from "../generated/core.js";
import { known, whole } from "./check.js";
import { refuse } from "./errors.js";
import { Examples, dataOf } from "./examples.js";
import { type Model, type Weights, flatWeights, modelOf, ownCode, weightsSha256 } from "./model.js";
import { WorkerPool, crewOf, exportOf } from "./pool.js";
import { type Callbacks, Run } from "./run.js";
import { SETTINGS, type Settings, checkSettings } from "./settings.js";
import { type TensorLike, toTensors } from "./tensor.js";
import { checkSignal, micros } from "./wait.js";

/** The optimizer, batch, epochs, replicas and seed fix the trained weights. Nothing else here changes them. */
export interface TrainOptions extends Settings, Callbacks {
  model: Model;
  /** Examples, or up to four columns that each have the row count as their first dimension. */
  data: Examples | readonly TensorLike[];
  /** The first weights. By default they come from the seed. */
  weights?: Weights | undefined;
  /** A pool, or how many workers to start for this run. With 0 it runs on this thread. One for each replica and core by default. */
  workers?: WorkerPool | number | undefined;
  /** Milliseconds that a worker may take over a replica before it is stopped: 30,000 by default. */
  lease?: number;
  /** Milliseconds that a step may take before the run fails: 300,000 by default. */
  deadline?: number;
  /** Aborting it rejects the run with its reason. */
  signal?: AbortSignal | undefined;
}

export interface Trained {
  /** The flat vector, in name order. */
  weights: Float32Array<ArrayBuffer>;
  weightsSha256: string;
  steps: number;
  /** The mean over the last epoch's rows. */
  loss: number;
  /** From the first replica to the last, without the workers' start. */
  seconds: number;
  samplesPerSecond: number;
}

const OPTIONS = [
  ...SETTINGS,
  "model",
  "data",
  "weights",
  "workers",
  "lease",
  "deadline",
  "signal",
  "onProgress",
  "onOutfeed",
];

function columnsOf(data: readonly TensorLike[]): core.Data {
  if (!Array.isArray(data)) refuse("the data must be `new Examples(...)`, or an array of columns");
  const columns = toTensors(data, "column");
  const rows = columns[0]?.shape[0] || refuse("the data needs a column with at least one row");
  for (const { shape } of columns)
    if (shape[0] !== rows) refuse(`one column has ${rows} rows, but another has the shape [${shape}]`);
  return core.Data.of_columns(rows, columns);
}

/**
 * Trains synchronously across workers. The weights are the same on any number of them, and if some
 * are lost on the way. An error that the model throws rejects the run, as itself.
 */
export async function train(options: TrainOptions): Promise<Trained> {
  known(options, "train", OPTIONS);
  const { model, data, replicas = 2, seed, lease = 3e4, deadline = 3e5, signal } = options;
  modelOf(model);
  const own = ownCode.get(model);
  const isHere = typeof own === "function";
  const {
    workers = isHere ? 0 : Math.min(whole(replicas, "replicas"), globalThis.navigator?.hardwareConcurrency ?? 2),
  } = options;
  if (typeof workers === "number") whole(workers, "workers", 1024);
  else crewOf(workers);
  if (isHere && workers) refuse("a function cannot be sent to a worker: name its module and export");
  checkSignal(signal);

  const weights = options.weights ? flatWeights(model, options.weights) : model.initialise(seed);
  if (!weights.every(Number.isFinite)) refuse("the first weights have a NaN or an infinity", "not_finite");
  const settings = [checkSettings(options), micros(deadline, "deadline"), micros(lease, "lease")] as const;
  // Each replica that is out at once has a gradient buffer here. A pool of the user's may grow.
  const atOnce = typeof workers === "number" ? 2 * workers || 1 : Math.max(16, 2 * workers.workers.length);
  const cleanUp: { free(): void }[] = [];
  const temporary = <T extends { free(): void }>(made: T): T => (cleanUp.push(made), made);
  try {
    const source = temporary(data instanceof Examples ? core.Data.of_examples(dataOf(data)) : columnsOf(data));
    const dispatcher = temporary(new core.Dispatcher(modelOf(model), source, weights, ...settings, atOnce));
    const code = own ? (isHere ? own : exportOf(own)) : temporary(model.program("training")).bytes();
    const pool =
      typeof workers !== "number"
        ? workers
        : workers && temporary(new WorkerPool({ workers: Math.min(workers, replicas) }));
    const run = new Run(dispatcher, code, model.parameters, options, micros(lease));
    const [loss, seconds] = await run.finish(pool ? crewOf(pool) : undefined, signal);
    const trained = dispatcher.weights();
    return {
      weights: trained,
      weightsSha256: weightsSha256(trained),
      steps: dispatcher.steps(),
      loss,
      seconds,
      samplesPerSecond: dispatcher.samples() / seconds,
    };
  } finally {
    for (const made of cleanUp) made.free();
  }
}
