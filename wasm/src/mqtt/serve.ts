import * as wire from "../../generated/wire.js";
import { bridge } from "../bridge.js";
import { known, text, texts, typed, whole } from "../check.js";
import {
  type EarlyStopping,
  type Epoch,
  type History,
  VALIDATION_OPTIONS,
  checkScore,
  checkValidation,
} from "../epochs.js";
import { type TallygradError, refuse } from "../errors.js";
import type { Examples } from "../examples.js";
import { ROLES } from "../gradients.js";
import type { Lesson } from "../lesson.js";
import type { Model, ModelFile } from "../model.js";
import type { ExamplesOptions } from "../rows.js";
import type { Score } from "../scores.js";
import {
  FILE_FIELDS,
  LOSS_OPTIONS,
  type LossOptions,
  OF_FILES,
  type Scaling,
  SETTINGS,
  type Settings,
  checkScaling,
  checkSettings,
} from "../settings.js";
import { elements } from "../tensor.js";
import { checkSignal, micros } from "../wait.js";
import { BROKER_OPTIONS, type BrokerOptions, checkBroker } from "./broker.js";
import { type Federation, checkFederation } from "./federation.js";
import { Link } from "./link.js";
import { load, nonce } from "./module.js";
import type { Spent } from "./privacy.js";
import { fittedRows } from "./rows.js";

/** A synchronous step or a federated round. */
export interface Step {
  kind: "step";
  /** It counts from 0, of `steps`. */
  step: number;
  steps: number;
  loss: number;
  /** Those of all its contributors. */
  rows?: number;
  /**
   * `test` is how the weights that the round began with did on a worker's own test rows. A secure run knows only
   * their names, and gives 0 for the numbers.
   */
  contributors: { name: string; rows: number; loss: number; test?: Score }[];
  /** Copies of the latest weights, and of all that `resume` needs, if they are called during the callback. */
  weights(): Float32Array<ArrayBuffer>;
  checkpoint(): Uint8Array<ArrayBuffer>;
}

/** An epoch or a federated round that has been validated. */
export type EpochEvent = Epoch & Pick<Step, "weights" | "checkpoint">;

/** A worker that is lost may come back. `refused` is about one of its frames or updates. */
export type RunEvent =
  Step | { kind: "joined" | "lost" | "left" | "refused"; name: string; error: TallygradError | undefined };

/** Give either `data` or `federated`. What `loadModelFile` returns can be spread into it. */
export interface ServeOptions extends BrokerOptions, Settings, LossOptions, EarlyStopping {
  /** If it is your own code, the run must be federated, and each worker brings the same. */
  model: Model;
  /** The first weights. By default they come from the seed. */
  weights?: Float32Array | undefined;
  /** The scaled rows of a synchronous run, which ends on the same weights as `train`. */
  data?: Examples | ExamplesOptions | undefined;
  federated?: Federation | undefined;
  /** What scores each epoch or round: scaled rows, a share of `data`, or a function that is not async. */
  validation?:
    Examples | ExamplesOptions | number | ((weights: Record<string, Float32Array>) => number | Score) | undefined;
  /** What the workers of a federated run apply to their features. */
  scaling?: Scaling | undefined;
  /** `tallygrad join` reads its table by one of these. With `classes`, a row is numbers and then one of them. */
  classes?: readonly string[] | undefined;
  schema?: string | undefined;
  /** The workers to wait for, and the updates that end a round: 1 by default. */
  quorum?: number;
  /** The most workers at once: 4,096 by default. */
  maxMembers?: number;
  /** Milliseconds that a round may stand still before it is tried again, or a replica before it goes to another worker: 60,000 by default. */
  deadline?: number;
  /** Milliseconds between a worker's calls: 1,000 by default. One is lost after ten times that. */
  heartbeat?: number;
  /** A checkpoint to go on from. */
  resume?: Uint8Array | undefined;
  /** Leaves the frozen weights out of checkpoints, so that `resume` needs the same first weights. */
  leanCheckpoints?: boolean | undefined;
  /** Called after each epoch or round that is validated. The run does not wait for it. */
  onEpoch?: ((epoch: EpochEvent) => void) | undefined;
  /** Called with the cause when a round is short of its quorum, and is tried again. */
  onRetry?: ((cause: Error) => void) | undefined;
  /** An error from any of these three ends the run, and rejects it. */
  onEvent?: ((event: RunEvent) => void) | undefined;
}

export interface Served extends History {
  weights: Float32Array<ArrayBuffer>;
  weightsSha256: string;
  steps: number;
  loss: number;
  /** How many results were accepted from each worker. */
  contributions: Map<string, number>;
  /** How the weights did on each worker's own test rows. */
  tests: Map<string, Score>;
  /** What the workers applied to their features, which `scaleBySites` finds. */
  scaling: Scaling | undefined;
  privacy?: Spent;
}

const RUN_OPTIONS = [
  "data",
  "federated",
  "quorum",
  "maxMembers",
  "deadline",
  "heartbeat",
  "onEvent",
  "onEpoch",
  "onRetry",
];
const OPTIONS = [
  ...BROKER_OPTIONS,
  ...SETTINGS,
  ...LOSS_OPTIONS,
  ...VALIDATION_OPTIONS,
  ...FILE_FIELDS,
  ...RUN_OPTIONS,
  "resume",
  "leanCheckpoints",
];

/** The schema of docs/formats.md, for `width` numbers and then a class. */
function plainSchema(width: number, classes: readonly string[]): string {
  const columns = [...Array.from({ length: width }, () => ({ kind: "number" })), { kind: "label" }];
  const target = { task: "classification", classes: texts(classes, "classes") };
  return JSON.stringify({ format: 1, columns, target });
}

/** A model that no file can hold can still be trained. */
function blankFile(file: Omit<ModelFile, "weights">): Uint8Array {
  try {
    const weights = new Float32Array(file.model.parameters.at(-1)?.end ?? 0);
    return bridge.encodeModelFile?.({ ...file, weights }) ?? new Uint8Array();
  } catch {
    return new Uint8Array();
  }
}

function checkRun(options: ServeOptions, lesson: Lesson): wire.Run {
  const { federated, scaling, classes, validation, resume, quorum = 1, maxMembers = 4096 } = options;
  const { model, data } = lesson;
  const given = options.weights && typed(options.weights, "the weights", "Float32Array");
  // It refuses a wrong length.
  if (given) model.named(given);
  if (given?.every(Number.isFinite) === false) refuse("the first weights have a NaN or an infinity", "not_finite");

  if (lesson.parameters && !federated) refuse("a model of your own code has no program, so its run must be federated");
  if (federated?.scaleBySites && typeof validation === "object")
    refuse("with scaleBySites, validation must be a function, since its rows cannot be scaled beforehand");
  const [training, prediction] = lesson.parameters ? [] : [model.program("training"), model.program("prediction")];
  try {
    const width = elements(training?.arguments[1]?.shape.map((dim) => dim ?? 1) ?? []);
    const plain = classes?.length && training?.arguments[2]?.dtype === "i32" ? plainSchema(width, classes) : "";
    const schema = text(options.schema ?? plain, "schema");
    const { origin, metadata } = options as Partial<ModelFile>;
    const blank = { model: options.model, scaling, classes, schema: options.schema, origin, metadata };
    return {
      name: text(options.run, "run"),
      parameters: model.parameters,
      training: training?.bytes(),
      prediction: prediction?.bytes(),
      roles: Uint8Array.from(lesson.parameters ?? [], ({ role }) => ROLES.indexOf(role)),
      blankFile: () => blankFile(blank),
      weights: () => given ?? options.model.initialise(options.seed),
      score: (weights) =>
        typeof validation === "function" ? checkScore(validation(model.named(weights))) : lesson.score(weights),
      validation: checkValidation(options),
      heldOut: lesson.heldOut?.checksum() ?? 0,
      settings: checkSettings(options),
      leanCheckpoints: Boolean(options.leanCheckpoints),
      quorum: whole(quorum, "quorum"),
      maxMembers: whole(maxMembers, "maxMembers"),
      deadline: micros(options.deadline ?? 60_000, "deadline"),
      patience: micros(options.patience ?? 600_000, "patience"),
      heartbeat: micros(options.heartbeat ?? 1000, "heartbeat"),
      schema,
      scaling: scaling ? checkScaling(scaling) : undefined,
      resume: resume ? typed(resume, "resume", "Uint8Array") : undefined,
      federation: federated ? checkFederation(federated, options.quorum) : undefined,
      rows: data && fittedRows(data),
    };
  } finally {
    training?.free();
    prediction?.free();
  }
}

/**
 * Coordinates a run, until it has finished and its workers have been told.
 *
 * Each row must be one vector of features with one label. In a federated run a round counts as an epoch, and the
 * schedule is the coordinator's.
 */
export async function serve(options: ServeOptions): Promise<Served> {
  known(options, "serve", OPTIONS, OF_FILES);
  const broker = checkBroker(options);
  await load(options.wasm);
  checkSignal(options.signal);
  const { model, data, federated, validation } = options;
  if (!bridge.Lesson || typeof model?.program !== "function") refuse("expected a model");
  if (!data === !federated) refuse("give either data, for a synchronous run, or federated");
  const lesson = new bridge.Lesson(model, {
    ...options,
    validation: typeof validation === "function" ? undefined : validation,
  });
  let live: wire.Server | undefined;
  const server = (): wire.Server => live ?? refuse("the run is over", "closed");
  const weights = (): Float32Array<ArrayBuffer> => server().weights();
  const checkpoint = (): Uint8Array<ArrayBuffer> => server().checkpoint();

  function report(): void {
    for (let event; (event = server().poll_event());) {
      if ("epoch" in event) options.onEpoch?.({ ...event, weights, checkpoint });
      else if (event.kind === "retried") options.onRetry?.(event.error);
      else options.onEvent?.(event.kind === "step" ? { ...event, weights, checkpoint } : event);
    }
  }

  try {
    live = new wire.Server(checkRun(options, lesson), nonce());
    await new Link(server(), broker, options, report).finish();
    const { hasStopped, contributions, tests, ...outcome } = server().poll_outcome()!;
    return {
      weights: weights(),
      ...outcome,
      stopped: hasStopped ? "early" : undefined,
      contributions: new Map(contributions),
      tests: new Map(tests),
    };
  } finally {
    live?.free();
    lesson.free();
    live = undefined;
  }
}
