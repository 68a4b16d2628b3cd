import type * as wasm from "../../generated/wire.js";
import { each, known, object, real, text, typed, whole } from "../check.js";
import { type TallygradError, errorOf, refuse } from "../errors.js";
import type { Examples } from "../examples.js";
import type { Pointer } from "../host.js";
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
import { Link, type Machine } from "./link.js";
import { load, nonce, wire } from "./module.js";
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

type Server = Pointer<wasm.Server>;

/** The schema of docs/formats.md, for `width` numbers and then a class. */
function plainSchema(width: number, classes: readonly string[]): string {
  const columns = [...Array.from({ length: width }, () => ({ kind: "number" })), { kind: "label" }];
  const target = { task: "classification", classes: each(classes, "classes", (name) => text(name, "a class")) };
  return JSON.stringify({ format: 1, columns, target });
}

function federationWords(federation: Federation, quorum: number | undefined): wasm.Federation {
  const {
    rounds,
    localSteps = 0,
    sample = 2 ** 31 - 1,
    clip = Infinity,
    optimizer = { name: "sgd", rate: 1 },
  } = known(object(federation, "federated"), "federated", "rounds localSteps sample grace optimizer clip");
  const grace = micros(federation.grace ?? (quorum === undefined ? Infinity : 0), "grace");
  const counts = [whole(rounds, "rounds"), whole(localSteps, "localSteps"), whole(sample, "sample")] as const;
  return [...counts, real(clip, "clip"), grace, optimizerWords(optimizer)];
}

function makeServer(options: ServeOptions): Server {
  const { model, data, federated, scaling, classes, resume, quorum = 1, maxMembers = 4096 } = options;
  if (typeof model?.program !== "function") refuse("expected a model");
  if (!data === !federated) refuse("give either data, for a synchronous run, or federated");
  const weights = typed(options.weights ?? model.initialise(options.seed), "the weights", "Float32Array");
  // It refuses a wrong length.
  model.named(weights);
  if (!weights.every(Number.isFinite)) refuse("the first weights have a NaN or an infinity", "not_finite");
  const time = (key: "deadline" | "patience" | "heartbeat", usual: number): number =>
    micros(options[key] ?? usual, key);
  const times = [time("deadline", 6e4), time("patience", 6e5), time("heartbeat", 1e3)] as const;
  const limits = [whole(quorum, "quorum"), whole(maxMembers, "maxMembers"), ...times] as const;

  const [training, prediction] = [model.program("training"), model.program("prediction")];
  let rows;
  try {
    const width = elements(training.arguments[1]?.shape.map((dim) => dim ?? 1) ?? []);
    return wire.server_new(
      text(options.run, "run"),
      nonce(),
      model.parameters.map(({ name, shape }) => [name, dims(shape)]),
      training.bytes(),
      prediction.bytes(),
      weights,
      settingsWords(options),
      ...limits,
      text(options.schema ?? (classes?.length ? plainSchema(width, classes) : ""), "schema"),
      scaling ? scalingArrays(scaling) : undefined,
      resume ? typed(resume, "resume", "Uint8Array") : undefined,
      federated ? federationWords(federated, options.quorum) : undefined,
      (rows = data ? wireRows(data) : undefined),
    );
  } finally {
    for (const made of [training, prediction, rows]) made?.free();
  }
}

const machineOf = (server: Server): Machine => ({
  topics: () => wire.server_topics(server),
  frame_limit: (packet) => wire.server_frame_limit(server, packet),
  handle_connected: (limit, now) => wire.server_handle_connected(server, limit, now),
  handle_frame: (topic, frame, now) => wire.server_handle_frame(server, topic, frame, now),
  poll_at: () => wire.server_poll_at(server),
  handle_timeout: (now) => wire.server_handle_timeout(server, now),
  poll_transmit: (now) => wire.server_poll_transmit(server, now),
  is_done: () => wire.server_is_done(server),
  stop: (hasFailed, now) => wire.server_stop(server, hasFailed, now),
});

/** Coordinates a run, until it has finished and its workers have been told. */
export async function serve(options: ServeOptions): Promise<Served> {
  const file = "model weights scaling classes schema splitSeed";
  const own = "data federated quorum maxMembers deadline heartbeat resume onEvent";
  known(options, "serve", `${BROKER_OPTIONS} ${SETTINGS} ${file} ${own}`);
  const broker = checkBroker(options);
  await load(options.wasm);
  checkSignal(options.signal);
  let live: Server | undefined = makeServer(options);
  const server = (): Server => live ?? refuse("the run is over", "closed");
  const weights = (): Float32Array<ArrayBuffer> => new Float32Array(wire.server_weights(server()));
  const checkpoint = (): Uint8Array<ArrayBuffer> => new Uint8Array(wire.server_checkpoint(server()));

  function report(): void {
    for (let event; (event = wire.server_poll_event(server()));) {
      const [kind, first, second, results = []] = event;
      const contributors = (results as [string, number, number][]).map(([name, rows, loss]) => ({ name, rows, loss }));
      options.onEvent?.(
        kind === "step"
          ? { kind, step: first, steps: wire.server_steps(server()), loss: second, contributors, weights, checkpoint }
          : { kind, name: first, error: second && errorOf(second) },
      );
    }
  }

  try {
    await new Link(machineOf(server()), broker, options, report).finish();
    const [steps, loss, hash, members] = wire.server_outcome(server());
    return { weights: weights(), weightsSha256: hex(hash), steps, loss, contributions: new Map(members) };
  } finally {
    server().free();
    live = undefined;
  }
}
