import * as core from "../generated/core.js";
import { bridge } from "./bridge.js";
import { callable, flag, known, optional, typed, whole } from "./check.js";
import {
  type EarlyStopping,
  type Epoch,
  type History,
  type Scorer,
  VALIDATION_OPTIONS,
  checkScore,
  checkValidation,
} from "./epochs.js";
import { refuse } from "./errors.js";
import { Examples } from "./examples.js";
import { encodeModelFile } from "./file.js";
import { type Data, checkColumns, datasetOf } from "./fit.js";
import { ROLES } from "./gradients.js";
import { Lesson } from "./lesson.js";
import { type Model, type Weights, flatWeights, modelOf, ownCode } from "./model.js";
import { WorkerPool, crewOf, exportOf } from "./pool.js";
import { type Callbacks, Run } from "./run.js";
import type { Score } from "./scores.js";
import { find } from "./service.js";
import { LOSS_OPTIONS, type LossOptions, SETTINGS, type Settings, checkSettings } from "./settings.js";
import { checkSignal, micros } from "./wait.js";

/** The workers, the lease and the deadline never change the trained weights. */
export interface TrainOptions extends Settings, LossOptions, EarlyStopping, Callbacks {
  model: Model;
  data: Data;
  /** The first weights. By default they come from the seed. Unlike `resume`, they start the optimizer afresh. */
  weights?: Weights | undefined;
  /** What scores each epoch: scaled rows, a share of `data` that is then not trained on, or a function. */
  validation?: Data | number | Scorer | undefined;
  /** Called after each epoch. The run waits for its promise, and is rejected by its error. */
  onEpoch?: ((epoch: EpochEnd) => unknown) | undefined;
  /** Aborting it ends the run after the steps that are finished, with their weights and a checkpoint. */
  stop?: AbortSignal | undefined;
  /** Whether the result has a checkpoint, however the run ends. */
  checkpoint?: boolean | undefined;
  /**
   * A checkpoint of the same job to go on from. `epochs` counts those before it too, and may be more than it was.
   *
   * It holds the optimizer's state and the best epoch too. Another model, other data or other settings refuse it.
   */
  resume?: Uint8Array | undefined;
  /** A pool, or how many workers to start for this run. With 0 it runs on this thread. One for each replica and core by default. */
  workers?: WorkerPool | number | undefined;
  /** Milliseconds that a worker may take over a replica before it is stopped: 30,000 by default. */
  lease?: number;
  /** Milliseconds that a step may take before the run fails: 300,000 by default. */
  deadline?: number;
  /** Aborting it rejects the run with its reason. */
  signal?: AbortSignal | undefined;
}

/** Its functions can be called until the callback has finished. */
export interface EpochEnd extends Epoch {
  /** Copies of the weights at its end, and of all that `resume` needs. */
  weights(): Float32Array<ArrayBuffer>;
  checkpoint(): Uint8Array<ArrayBuffer>;
  /** Makes it the last epoch, as the option `stop` would. */
  stop(): void;
}

export interface Trained extends History {
  /** The flat vector, in name order. */
  weights: Float32Array<ArrayBuffer>;
  weightsSha256: string;
  /** With those before a checkpoint. */
  steps: number;
  /** The mean over the last epoch's rows. */
  loss: number;
  /** From the first replica to the last, without the workers' start, validation or `onEpoch`. */
  seconds: number;
  samplesPerSecond: number;
  /** For `resume`, if the option `checkpoint` is on or the run was asked to stop. */
  checkpoint: Uint8Array<ArrayBuffer> | undefined;
}

/** Bytes of wasm memory, besides the data's. */
export interface TrainingMemory {
  /** On this thread: the weights, the optimizer's state and the gradients, and with no workers what one would need. */
  bytes: number;
  /** On each worker. Your own code's memory is not counted. */
  bytesPerWorker: number;
}

const OPTIONS = [
  "model",
  "data",
  "weights",
  ...SETTINGS,
  ...LOSS_OPTIONS,
  ...VALIDATION_OPTIONS,
  "stop",
  "checkpoint",
  "resume",
  "workers",
  "lease",
  "deadline",
  "signal",
  "onEpoch",
  "onProgress",
  "onOutfeed",
];

bridge.Lesson = Lesson;
bridge.encodeModelFile = encodeModelFile;
bridge.gradientsOf = async (model) => {
  const { code } =
    ownCode.get(model) ?? refuse("a worker's model is for your own code: a program comes from the coordinator");
  return typeof code === "function" ? code : find(code, {});
};

interface Plan {
  lesson: Lesson;
  dispatcher: core.Dispatcher;
  workers: WorkerPool | number;
}

/** Checks a run and lays out its memory, without touching a weight. The caller frees the lesson. */
function plan(options: TrainOptions, owner: string): Plan {
  const { model, data, validation, replicas = 2, lease = 3e4, deadline = 3e5 } = known(options, owner, OPTIONS);
  modelOf(model);
  const isHere = typeof ownCode.get(model)?.code === "function";
  const {
    workers = isHere ? 0 : Math.min(whole(replicas, "replicas"), globalThis.navigator?.hardwareConcurrency ?? 2),
  } = options;
  if (typeof workers === "number") whole(workers, "workers", 1024);
  else crewOf(workers);
  if (isHere && workers) refuse("a function cannot be sent to a worker: name its module and export");
  if (!(data instanceof Examples)) checkColumns(data);
  const isRows = validation instanceof Examples || Array.isArray(validation);
  if (!isRows && !["undefined", "number", "function"].includes(typeof validation))
    refuse("validation must be `new Examples(...)`, an array of columns, a share of the rows, or a function");
  const checked = {
    settings: checkSettings(options),
    validation: checkValidation(options),
    deadline: micros(deadline, "deadline"),
    lease: micros(lease, "lease"),
    // Each replica that is out at once has a gradient buffer here. A pool of the user's may grow.
    atOnce: typeof workers === "number" ? 2 * workers || 1 : Math.max(16, 2 * workers.workers.length),
    // Telling this job from others takes a pass over the data.
    hasCheckpoints: !!(options.checkpoint || options.resume || options.stop || options.onEpoch),
  };
  const lesson = new Lesson(model, {
    ...options,
    validation: typeof validation === "function" ? undefined : validation,
  });
  try {
    const roles = Uint8Array.from(lesson.parameters ?? [], ({ role }) => ROLES.indexOf(role));
    const dataset = lesson.keep(datasetOf(lesson.data!));
    const dispatcher = lesson.keep(new core.Dispatcher(modelOf(lesson.model), roles, dataset, checked));
    return { lesson, dispatcher, workers };
  } catch (error) {
    lesson.free();
    throw error;
  }
}

/**
 * The memory that `train` would need for these options. It allocates no weights, and refuses a run that cannot fit.
 *
 * A run's tensors must fit in 1 GiB. `train` too refuses a larger run before it makes any weight.
 */
export function trainingMemory(options: TrainOptions): TrainingMemory {
  const { lesson, dispatcher, workers } = plan(options, "trainingMemory");
  try {
    const bytesPerWorker = dispatcher.peer_bytes(modelOf(lesson.model));
    return { bytes: dispatcher.bytes() + (workers ? 0 : bytesPerWorker), bytesPerWorker };
  } finally {
    lesson.free();
  }
}

/**
 * Trains synchronously across workers. The weights are the same on any number of them, and if some
 * are lost on the way. An error that the model throws rejects the run, as itself.
 *
 * A worker that exits or passes its `lease` is replaced, and its replica runs again elsewhere. A replica that loses
 * eight workers fails the run.
 *
 * This thread gathers the next step's rows while the workers compute, but they wait while it sums, updates and
 * validates. Each replica also costs a message each way, so a small model is fastest with `workers: 0`.
 */
export async function train(options: TrainOptions): Promise<Trained> {
  const { lesson, dispatcher, workers } = plan(options, "train");
  let [isOver, isAsked] = [false, false];
  try {
    const { model, validation, signal, stop, replicas = 2, lease = 3e4 } = options;
    for (const name of ["onEpoch", "onProgress", "onOutfeed"] as const)
      optional(options[name] ?? undefined, name, callable);
    if (stop !== undefined && typeof stop?.addEventListener !== "function") refuse("stop must be an AbortSignal");
    const keepsCheckpoint = optional(options.checkpoint, "checkpoint", flag);
    checkSignal(signal);
    dispatcher.start(
      modelOf(model),
      options.weights ? flatWeights(model, options.weights) : undefined,
      optional(options.resume, "resume", (bytes, name) => typed(bytes, name, "Uint8Array")),
      lesson.heldOut?.checksum() ?? 0,
    );

    const score = async (): Promise<Score | undefined> =>
      typeof validation === "function"
        ? checkScore(await validation(model.named(dispatcher.weights())))
        : lesson.heldOut && dispatcher.score(modelOf(lesson.model), lesson.heldOut);
    async function endEpoch(): Promise<void> {
      const found = await score();
      let isOpen = true;
      const live = (): core.Dispatcher => (isOpen && !isOver ? dispatcher : refuse("the epoch is over", "closed"));
      const epoch = live().end_epoch(found?.loss, found?.accuracy);
      const [weights, checkpoint] = [() => live().weights(), () => live().checkpoint()];
      await options.onEpoch?.({ ...epoch, weights, checkpoint, stop: () => void (isAsked = true) });
      isOpen = false;
    }
    async function goOn(): Promise<boolean> {
      if (dispatcher.is_due()) await endEpoch();
      isAsked ||= !!stop?.aborted;
      return !isOver && !isAsked && dispatcher.go_on();
    }

    const own = ownCode.get(model)?.code;
    const code =
      typeof own === "object" ? exportOf(own) : (own ?? lesson.keep(lesson.model.program("training")).bytes());
    const pool =
      typeof workers !== "number"
        ? workers
        : workers && lesson.keep(new WorkerPool({ workers: Math.min(workers, replicas) }));
    const run = new Run(dispatcher, code, lesson.parameters ?? [], options, micros(lease), { stop, goOn });
    const before = dispatcher.samples();
    const seconds = await run.finish(pool ? crewOf(pool) : undefined, signal);
    const checkpoint = keepsCheckpoint || isAsked ? dispatcher.checkpoint() : undefined;
    const { hasStopped, ...outcome } = dispatcher.conclude();
    const stopped = outcome.steps === dispatcher.steps() ? undefined : hasStopped ? "early" : "asked";
    const samplesPerSecond = seconds && (dispatcher.samples() - before) / seconds;
    return { weights: dispatcher.weights(), ...outcome, seconds, samplesPerSecond, stopped, checkpoint };
  } finally {
    isOver = true;
    lesson.free();
  }
}
