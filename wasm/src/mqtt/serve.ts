import * as wire from "../../generated/wire.js";
import { known, list, object, real, text, typed, whole } from "../check.js";
import { type TallygradError, refuse } from "../errors.js";
import type { Examples } from "../examples.js";
import type { Model } from "../model.js";
import {
  type Optimizer,
  type Scaling,
  SETTINGS,
  type Settings,
  optimizerWords,
  scalingArrays,
  settingsWords,
} from "../settings.js";
import { dims, elements, hex } from "../tensor.js";
import { checkSignal, micros } from "../wait.js";
import { BROKER_OPTIONS, type BrokerOptions, checkBroker } from "./broker.js";
import { Link } from "./link.js";
import { load, nonce } from "./module.js";
import { type Rows, wireRows } from "./rows.js";

export interface Federation {
  rounds: number;
  /** The steps that a worker takes in a round. By default it takes `epochs` over its data. */
  localSteps?: number;
  /** How many workers are invited to a round: all by default. */
  sample?: number;
  /** Milliseconds that a round which has its quorum waits for the others: none if `quorum` is given, else until the deadline. */
  grace?: number;
  /** What is done with the mean update: plain averaging by default. */
  optimizer?: Optimizer;
  /** Scales each worker's update down to at most this norm. */
  clip?: number;
}

/** A synchronous step or a federated round. */
export interface Step {
  kind: "step";
  /** It counts from 0, of `steps`. */
  step: number;
  steps: number;
  loss: number;
  contributors: { name: string; rows: number; loss: number }[];
  /** Copies of the latest weights, and of all that `resume` needs, if they are called during the callback. */
  weights(): Float32Array<ArrayBuffer>;
  checkpoint(): Uint8Array<ArrayBuffer>;
}

/** A worker that is lost may come back. `refused` is about one of its frames or updates. */
export type RunEvent =
  Step | { kind: "joined" | "lost" | "left" | "refused"; name: string; error: TallygradError | undefined };

/** Give either `data` or `federated`. What `loadModelFile` returns can be spread into it. */
export interface ServeOptions extends BrokerOptions, Settings {
  /** One that has a program: your own code cannot be sent to other machines. */
  model: Model;
  /** The first weights. By default they come from the seed. */
  weights?: Float32Array | undefined;
  /** The scaled rows of a synchronous run, which ends on the same weights as `train`. */
  data?: Examples | Rows | undefined;
  federated?: Federation | undefined;
  /** What the workers of a federated run apply to their features. */
  scaling?: Scaling | undefined;
  /** `tallygrad join` reads its table by one of these. With `classes`, a row is numbers and then one of them. */
  classes?: readonly string[] | undefined;
  schema?: string | undefined;
  /** The workers to wait for, and the updates that end a round: 1 by default. */
  quorum?: number;
  /** The most workers at once: 4,096 by default. */
  maxMembers?: number;
  /** Milliseconds that a round may take before the run fails, or a replica before it goes to another worker: 60,000 by default. */
  deadline?: number;
  /** Milliseconds between a worker's calls: 1,000 by default. One is lost after ten times that. */
  heartbeat?: number;
  /** A checkpoint to go on from. */
  resume?: Uint8Array | undefined;
  /** An error from it ends the run, and rejects it. */
  onEvent?: ((event: RunEvent) => void) | undefined;
}

export interface Served {
  weights: Float32Array<ArrayBuffer>;
  weightsSha256: string;
  steps: number;
  loss: number;
  /** How many results were accepted from each worker. */
  contributions: Map<string, number>;
}

/** The schema of docs/formats.md, for `width` numbers and then a class. */
function plainSchema(width: number, classes: readonly string[]): string {
  const columns = [...Array.from({ length: width }, () => ({ kind: "number" })), { kind: "label" }];
  const target = { task: "classification", classes: list(classes, "classes").map((name) => text(name, "a class")) };
  return JSON.stringify({ format: 1, columns, target });
}

function federate(parts: wire.Parts, federation: Federation, quorum: number | undefined): void {
  const {
    rounds,
    localSteps = 0,
    sample = 2 ** 31 - 1,
    clip = Infinity,
    optimizer = { name: "sgd", rate: 1 },
  } = known(object(federation, "federated"), "federated", "rounds localSteps sample grace optimizer clip");
  const grace = micros(federation.grace ?? (quorum === undefined ? Infinity : 0), "grace");
  parts.federate(
    whole(rounds, "rounds"),
    whole(localSteps, "localSteps"),
    whole(sample, "sample"),
    grace,
    optimizerWords(optimizer),
    real(clip, "clip"),
  );
}

function makeServer(options: ServeOptions): wire.Server {
  const { model, data, federated, scaling, classes, resume, quorum = 1, maxMembers = 4096 } = options;
  if (typeof model?.program !== "function") refuse("expected a model");
  if (!data === !federated) refuse("give either data, for a synchronous run, or federated");
  const weights = typed(options.weights ?? model.initialise(options.seed), "the weights", "Float32Array");
  // It refuses a wrong length.
  model.named(weights);
  if (!weights.every(Number.isFinite)) refuse("the first weights have a NaN or an infinity", "not_finite");
  const times = Object.entries({ deadline: 6e4, patience: 6e5, heartbeat: 1e3 }).map(([key, usual]) =>
    micros(options[key as "deadline"] ?? usual, key),
  );
  const limits = Float64Array.of(whole(quorum, "quorum"), whole(maxMembers, "maxMembers"), ...times);

  const [training, prediction, parts] = [model.program("training"), model.program("prediction"), new wire.Parts()];
  try {
    for (const { name, shape } of model.parameters) parts.add(name, dims(shape));
    if (scaling) parts.scale(...scalingArrays(scaling));
    if (federated) federate(parts, federated, options.quorum);
    const width = elements(training.arguments[1]?.shape.map((dim) => dim ?? 1) ?? []);
    const schema = text(options.schema ?? (classes?.length ? plainSchema(width, classes) : ""), "schema");
    const what = [
      parts,
      training.bytes(),
      prediction.bytes(),
      weights,
      ...settingsWords(options),
      limits,
      schema,
    ] as const;
    return new wire.Server(
      text(options.run, "run"),
      nonce(),
      ...what,
      resume && typed(resume, "resume", "Uint8Array"),
      data && wireRows(data),
    );
  } finally {
    for (const made of [training, prediction, parts]) made.free();
  }
}

/** Coordinates a run, until it has finished and its workers have been told. */
export async function serve(options: ServeOptions): Promise<Served> {
  const file = "model weights scaling classes schema splitSeed";
  const own = "data federated quorum maxMembers deadline heartbeat resume onEvent";
  known(options, "serve", `${BROKER_OPTIONS} ${SETTINGS} ${file} ${own}`);
  const broker = checkBroker(options);
  await load(options.wasm);
  checkSignal(options.signal);
  let live: wire.Server | undefined = makeServer(options);
  const server = (): wire.Server => live ?? refuse("the run is over", "closed");
  const weights = (): Float32Array<ArrayBuffer> => new Float32Array(server().weights());
  const checkpoint = (): Uint8Array<ArrayBuffer> => new Uint8Array(server().checkpoint());

  function report(): void {
    for (let event; (event = server().poll_event());) {
      const [kind, first, second, results = []] = event;
      const contributors = (results as [string, number, number][]).map(([name, rows, loss]) => ({ name, rows, loss }));
      options.onEvent?.(
        kind === "step"
          ? { kind, step: first, steps: server().steps(), loss: second, contributors, weights, checkpoint }
          : { kind, name: first, error: second },
      );
    }
  }

  try {
    await new Link(server(), broker, options, report).finish();
    const [steps, loss, hash, members] = server().outcome();
    return { weights: weights(), weightsSha256: hex(hash), steps, loss, contributions: new Map(members) };
  } finally {
    server().free();
    live = undefined;
  }
}
