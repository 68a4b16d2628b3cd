import * as wire from "../../generated/wire.js";
import { known, text, whole } from "../check.js";
import type { Examples } from "../examples.js";
import { farNotices } from "../far.js";
import { checkSameClasses } from "../labels.js";
import type { ExamplesOptions } from "../rows.js";
import { namesIn } from "../schema.js";
import type { Scaling } from "../settings.js";
import { checkSignal, micros } from "../wait.js";
import { BROKER_OPTIONS, type BrokerOptions, checkBroker } from "./broker.js";
import { Link } from "./link.js";
import { load, nonce } from "./module.js";
import { isExamples, labelledRows } from "./rows.js";

/** What the coordinator says about its run. */
export interface Plan {
  mode: "sync" | "federated";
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
  plan: Plan | undefined;
  /** How many of its results have been accepted. */
  contributions: number;
  /** The steps or rounds that the run has taken, as far as it knows. */
  steps: number;
  /** Its own latest loss, and at the end the run's. */
  loss: number;
}

/** Examples, or what they are made of, which needs no `init`. */
type OwnRows = Examples | ExamplesOptions;

export interface JoinOptions extends BrokerOptions {
  /** This worker's name in the run: by default its user name, or else a random one. */
  name?: string | undefined;
  /**
   * Its own rows, for a federated run, or a function that is called for them when the plan of such a
   * run has come. The run's scaling takes the place of any that they have.
   */
  data?: OwnRows | ((plan: Plan) => OwnRows | Promise<OwnRows>) | undefined;
  /** It leaves for good after contributing to so many rounds or steps. */
  rounds?: number | undefined;
  /** It refuses a run that needs more bytes than this: 1 GiB by default. */
  maxMemory?: number | undefined;
  /** Whether it fetches the trained weights before it leaves: true by default. */
  finalWeights?: boolean | undefined;
  /** Called when its state or a count has changed. An error from it makes the worker leave, and rejects the join. */
  onProgress?: ((progress: WorkerProgress) => void) | undefined;
  /** Told before it trains if its features are far from those that the run's scaling is for, as in another unit. */
  onNotice?: ((notice: string) => void) | undefined;
}

export interface Departure extends Pick<WorkerProgress, "contributions" | "steps" | "loss"> {
  name: string;
  /** What `onNotice` was told. */
  notices: string[];
  /** These are there if the run finished before the worker left. */
  weightsSha256: string | undefined;
  weights: Float32Array<ArrayBuffer> | undefined;
}

function unscaled(data: OwnRows): ReturnType<typeof labelledRows> {
  const plain = isExamples(data) ? data.scaled({ divisor: 1 }) : undefined;
  try {
    return labelledRows(plain ?? data);
  } finally {
    plain?.free();
  }
}

const OPTIONS = [...BROKER_OPTIONS, "name", "data", "rounds", "maxMemory", "finalWeights", "onProgress", "onNotice"];

/**
 * Works for a run, on this thread, until the run ends. It may start before the broker or the
 * coordinator, and connects again whenever it must. It yields to the event loop every few milliseconds.
 */
export async function join(options: JoinOptions): Promise<Departure> {
  known(options, "join", OPTIONS);
  const broker = checkBroker(options);
  const { data, rounds, maxMemory = 2 ** 30, patience = 6e5, finalWeights = true, onProgress, signal } = options;
  const name = text(options.name ?? options.username ?? `worker-${(nonce() >> 32n).toString(16)}`, "name");
  const most = rounds === undefined ? 2 ** 32 - 1 : whole(rounds, "rounds", undefined, 1);
  const terms = [micros(patience, "patience"), whole(maxMemory, "maxMemory"), most, !!finalWeights] as const;
  await load(options.wasm);
  checkSignal(signal);

  const client = new wire.Client(text(options.run, "run"), name, nonce(), ...terms);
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
    if (isOver) return;
    if (own) setRows(own);
    if (given.mode === "federated") checkSameClasses(classes, namesIn(given.schema).classes, "the run's");
    link.turn(() => notices.push(...farNotices(client.accept().filter(({ shift }) => shift))));
    for (const notice of notices) options.onNotice?.(notice);
  }

  function report(): void {
    const progress = client.progress();
    if (progress.state === "planned" && !plan) {
      plan = client.plan()!;
      answer(plan).catch((error: unknown) => link.stop(error));
    }
    const news = `${progress.state} ${progress.contributions} ${progress.steps}`;
    if (news === reported) return;
    reported = news;
    onProgress?.({ ...progress, plan });
  }

  try {
    link = new Link(client, broker, options, report);
    // The coordinator may be minutes away, and what is wrong with the rows themselves can be told now.
    if (data !== undefined && typeof data !== "function") setRows(data);
    await link.finish();
    const { contributions, steps, loss } = client.progress();
    return {
      name,
      contributions,
      steps,
      loss,
      notices,
      weightsSha256: client.weights_sha256(),
      weights: client.weights(),
    };
  } finally {
    isOver = true;
    client.free();
  }
}
