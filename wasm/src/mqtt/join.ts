import * as wire from "../../generated/wire.js";
import { bridge } from "../bridge.js";
import { known, object, text, texts, typed, whole } from "../check.js";
import { refuse } from "../errors.js";
import type { Examples } from "../examples.js";
import { farNotices } from "../far.js";
import { ROLES } from "../gradients.js";
import { checkSameClasses } from "../labels.js";
import type { Model } from "../model.js";
import type { ExamplesOptions } from "../rows.js";
import { namesIn } from "../schema.js";
import type { Score } from "../scores.js";
import type { Scaling } from "../settings.js";
import { checkSignal, micros } from "../wait.js";
import { BROKER_OPTIONS, type BrokerOptions, checkBroker } from "./broker.js";
import { OwnCode } from "./code.js";
import { Link } from "./link.js";
import { load, nonce } from "./module.js";
import { type Privacy, type Spent, checkPrivacy, randomKey } from "./privacy.js";
import { isExamples, labelledRows } from "./rows.js";

/** What the coordinator says about its run. */
export interface Plan {
  mode: "sync" | "federated";
  /** It only asks for the mean and the variance of each feature, and another plan follows. */
  isSurvey?: true;
  /** If the run is secure, the fewest updates in a sum that the coordinator learns. */
  threshold?: number;
  parameters: number;
  /** The features in a row. */
  width: number;
  seed: bigint;
  /** From `tallygrad serve`, the JSON that names its columns and classes. */
  schema: string;
  /** What is done to each worker's features, which `readTable` checks them against. */
  scaling: Scaling | undefined;
}

export interface WorkerProgress {
  state: "joining" | "planned" | "waiting" | "receiving" | "computing" | "delivering" | "leaving";
  /** The coordinator has stopped answering. The worker goes on calling, until its patience runs out. */
  isUnanswered?: true;
  plan: Plan | undefined;
  /** How many of its results have been accepted. */
  contributions: number;
  /** The steps or rounds that the run has taken, as far as it knows. */
  steps: number;
  /** Its own latest loss, and at the end the run's. */
  loss: number;
  /** How the weights that came last did on its `test` rows. */
  test?: Score;
}

/** Examples, or what they are made of, which needs no `init`. */
type OwnRows = Examples | ExamplesOptions;

export interface JoinOptions extends BrokerOptions {
  /** This worker's name in the run: by default its user name, or else a random one. */
  name?: string | undefined;
  /**
   * Its own rows, for a federated run, or a function that is called for them when the plan of such a
   * run has come. The run's scaling takes the place of any that they have.
   *
   * Their labels are positions in the run's list of classes, which is in the plan's `schema`.
   */
  data?: OwnRows | ((plan: Plan) => OwnRows | Promise<OwnRows>) | undefined;
  /** Rows to score each round's weights on, and the last. Unless the run is secure, the coordinator is told how they did. */
  test?: OwnRows | undefined;
  /** Parameters or layers that are trained here from round to round, and never leave. */
  personal?: readonly string[] | undefined;
  /** The model's weights, if it has them already: the frozen ones are not fetched, and the personal ones go on. */
  weights?: Float32Array | undefined;
  /** A model of your own code, if that is what the run trains. Its gradients are computed on this thread. */
  model?: Model | undefined;
  /** It leaves for good after contributing to so many rounds or steps. */
  rounds?: number | undefined;
  /** It leaves a run that would see its updates, and not only their sum with those of `minPeers` others: 2 by default. */
  requireSecure?: boolean | undefined;
  minPeers?: number | undefined;
  /** Hides each of its rows, whose gradients are clipped to the norm `clip`. The budget is spread over `rounds`. */
  privacy?: (Privacy & { clip: number }) | undefined;
  /** It refuses a run that needs more bytes than this: 1 GiB by default. */
  maxMemory?: number | undefined;
  /** Whether it fetches the trained weights before it leaves: true by default. */
  finalWeights?: boolean | undefined;
  /** Whether it also fetches the model that they are for. */
  blankFile?: boolean | undefined;
  /** Called when its state or a count has changed. An error from it makes the worker leave, and rejects the join. */
  onProgress?: ((progress: WorkerProgress) => void) | undefined;
  /** Told before it trains if its features are far from those that the run's scaling is for, as in another unit. */
  onNotice?: ((notice: string) => void) | undefined;
}

export interface Departure extends Pick<WorkerProgress, "contributions" | "steps" | "loss" | "test"> {
  name: string;
  /** What `onNotice` was told. */
  notices: string[];
  privacy?: Spent;
  /** These are there if the run finished before the worker left. Only the weights have its personal ones. */
  weightsSha256: string | undefined;
  weights: Float32Array<ArrayBuffer> | undefined;
  /** For `loadModelFile`, if it was asked for and the coordinator has one. Give that the `weights`, and the plan's scaling. */
  blankFile?: Uint8Array<ArrayBuffer>;
}

function unscaled(data: OwnRows): ReturnType<typeof labelledRows> {
  const plain = isExamples(data) ? data.scaled({ divisor: 1 }) : undefined;
  try {
    return labelledRows(plain ?? data);
  } finally {
    plain?.free();
  }
}

function checkOwnPrivacy({ privacy, rounds }: JoinOptions): wire.Privacy | undefined {
  if (privacy === undefined) return undefined;
  const { clip, ...budget } = object(privacy, "privacy");
  return checkPrivacy(budget, clip, rounds ?? refuse("privacy needs rounds, to spread the budget over"));
}

const SITE_OPTIONS = ["data", "test", "personal", "weights", "model", "privacy"];
const OPTIONS = [
  ...BROKER_OPTIONS,
  ...SITE_OPTIONS,
  "name",
  "rounds",
  "requireSecure",
  "minPeers",
  "maxMemory",
  "finalWeights",
  "blankFile",
  "onProgress",
  "onNotice",
];

/**
 * Works for a run, on this thread, until the run ends. It may start before the broker or the
 * coordinator, and connects again whenever it must. It yields to the event loop every few milliseconds.
 *
 * The program, the scaling and the weights come from the coordinator, so it needs no `init`. The package's
 * `examples/join.mjs` is a whole program, which reads a CSV file as `tallygrad join` does.
 *
 * It rejects with one of these codes, among others:
 * - `failed_precondition` if the broker refused the login or a topic, its certificate is not trusted, or the name is
 *   taken.
 * - `invalid_argument` or `resource_exhausted` if the data, or `maxMemory`, does not fit the run.
 * - `deadline_exceeded` if `patience` ran out. If the broker was not reached, the message says why.
 * - `cancelled` if the coordinator was aborted.
 */
export async function join(options: JoinOptions): Promise<Departure> {
  known(options, "join", OPTIONS);
  const broker = checkBroker(options);
  const { data, rounds, maxMemory = 2 ** 30, patience = 6e5, finalWeights = true, onProgress, signal } = options;
  const name = text(options.name ?? options.username ?? `worker-${(nonce() >> 32n).toString(16)}`, "name");
  const most = rounds === undefined ? 2 ** 32 - 1 : whole(rounds, "rounds", undefined, 1);
  const personal = texts(options.personal ?? [], "personal");
  const weights = options.weights && typed(options.weights, "the weights", "Float32Array");
  const terms = {
    patience: micros(patience, "patience"),
    memory: whole(maxMemory, "maxMemory"),
    rounds: most,
    finalWeights: !!finalWeights,
    keepsModel: personal.length > 0 || !!options.blankFile,
    minPeers: options.requireSecure ? whole(options.minPeers ?? 2, "minPeers") : undefined,
    key: randomKey(),
    privacy: checkOwnPrivacy(options),
  };
  if (options.minPeers !== undefined && !options.requireSecure) refuse("minPeers needs requireSecure");
  const [test, testClasses] = options.test ? unscaled(options.test) : [];
  const compute = options.model && (await (bridge.gradientsOf ?? refuse("expected a model"))(options.model));
  const declared = options.model?.parameters ?? [];
  await load(options.wasm);
  checkSignal(signal);

  const client = new wire.Client(text(options.run, "run"), name, nonce(), terms);
  let link: Link;
  let plan: Plan | undefined;
  let reported = "";
  let isOver = false;

  let classes: readonly string[] | undefined;
  const notices: string[] = [];

  function setRows(own: OwnRows): void {
    const [rows, names] = unscaled(own);
    client.set_rows(rows);
    classes = names;
  }

  async function answer(given: Plan): Promise<void> {
    // Either way it is awaited, so that the answer is a turn of its own.
    const own = await (given.mode === "federated" && typeof data === "function" ? data(given) : undefined);
    if (isOver || plan !== given) return;
    if (own) setRows(own);
    const { classes: ofRun, isMultiLabel } = namesIn(given.schema);
    if (given.mode === "federated")
      for (const names of [classes, testClasses]) checkSameClasses(names, ofRun, "the run's");
    else if (test || compute || weights || personal.length || terms.privacy)
      refuse("test, personal, weights, model and privacy are for a federated run");
    const count = declared.at(-1)?.end ?? given.parameters;
    if (count !== given.parameters)
      refuse(`the run's model has ${given.parameters} weights, but this one has ${count}`);
    const roles = Uint8Array.from(declared, ({ start }) => client.role(start));
    const parameters = declared.map((it, at) => ({ ...it, role: ROLES[roles[at]!]! }));
    const site = {
      personal,
      weights,
      test,
      roles,
      objective: test?.labels instanceof Float32Array ? (isMultiLabel ? 1 : 2) : 0,
      code: compute && new OwnCode(compute, parameters, link),
      ends: Uint32Array.from(declared, ({ end }) => end),
    };
    link.turn(() => notices.push(...farNotices(client.accept(site).filter(({ shift }) => shift))));
    for (const notice of notices) options.onNotice?.(notice);
  }

  function report(): void {
    const progress = client.progress();
    // A survey is followed by another plan.
    if (progress.state === "joining") plan = undefined;
    if (progress.state === "planned" && !plan) {
      plan = client.plan()!;
      answer(plan).catch((error: unknown) => link.stop(error));
    }
    const news = `${progress.state} ${progress.contributions} ${progress.steps} ${progress.isUnanswered}`;
    if (news === reported) return;
    reported = news;
    onProgress?.({ ...progress, plan });
  }

  try {
    link = new Link(client, broker, options, report);
    // The coordinator may be minutes away, and what is wrong with the rows themselves can be told now.
    if (data !== undefined && typeof data !== "function") setRows(data);
    await link.finish();
    const { contributions, steps, loss, test: score } = client.progress();
    const [privacy, blankFile] = [client.spent(), options.blankFile ? client.blank_file() : undefined];
    return {
      name,
      contributions,
      steps,
      loss,
      notices,
      ...(score && { test: score }),
      ...(privacy && { privacy }),
      ...(blankFile && { blankFile }),
      weightsSha256: client.weights_sha256(),
      weights: client.weights(),
    };
  } finally {
    isOver = true;
    client.free();
  }
}
