import type { Worker as NodeWorker } from "node:worker_threads";
import { callable, known, object, text, whole } from "./check.js";
import { TallygradError, describe, refuse } from "./errors.js";
import type { Context } from "./executable.js";
import { builtin } from "./platform.js";
import { type Message, type Port, type Request, type WorkerExport, packError, unpackError } from "./protocol.js";
import { Resource, behind, freed, own } from "./resource.js";
import { runtime } from "./runtime.js";
import { type WaitOptions, Waits } from "./wait.js";

/** A Web Worker, or a `Worker` of `node:worker_threads`. */
export interface AnyWorker {
  postMessage(message: never, transfer: never): void;
  terminate(): unknown;
}

export interface PoolWorker {
  /** No other worker of the pool ever has it. */
  readonly id: number;
  readonly state: "starting" | "idle" | "busy" | "lost";
  /** The replicas of training steps that it has finished. */
  readonly replicas: number;
  /** Why it was lost. */
  readonly error: TallygradError | undefined;
  /** Milliseconds that it waits before each piece of work, to rehearse a straggler. */
  delay: number;
  /** Stops it at once. Its handles are poisoned and its replicas run elsewhere. It is not replaced. */
  kill(): void;
}

export interface PoolOptions {
  /** 2 by default. */
  workers?: number;
  /** Starts a worker whose script calls `serve` of `tallygrad/worker`. A bundler needs this for your own code. */
  spawn?: () => AnyWorker;
  /** Whether a worker that exits or passes a deadline is replaced: true by default. */
  replace?: boolean;
}

function spawnDefault(): AnyWorker {
  const threads = builtin("node:worker_threads");
  if (threads) {
    // A worker that is given a file refuses to start under flags such as `--input-type`.
    const source = `import(${JSON.stringify(new URL("./default-worker.js", import.meta["url"]))})`;
    return new threads.Worker(source, { eval: true });
  }
  // Bundlers look for exactly this expression.
  return new Worker(new URL("./default-worker.js", import.meta.url), { type: "module" });
}

/** Checks an export, and makes its module a URL that means the same on a worker. */
export function exportOf(value: WorkerExport): WorkerExport {
  if (value instanceof URL) refuse("give a module as `{ module: url }`");
  const { module, name = "default" } = known(object(value, "an export"), "an export", ["module", "name"]);
  const where = module instanceof URL || module === undefined ? module?.href : text(module, "module");
  const toUrl = (path: string): URL => builtin("node:url")?.pathToFileURL(path) ?? new URL(path, location.href);
  return { module: where === undefined || /^\w\w+:/.test(where) ? where : toUrl(where).href, name: text(name, "name") };
}

interface Pending {
  resolve(value: never): void;
  reject(reason: unknown): void;
  send: Context["send"] | undefined;
}

/** The pool's end of one worker. */
export class WorkerLink implements PoolWorker {
  readonly id: number;
  replicas = 0;
  delay = 0;
  error: TallygradError | undefined;
  hasStarted = false;
  wasKilled = false;
  readonly #worker: AnyWorker & Partial<Pick<NodeWorker, "on" | "ref" | "unref">>;
  readonly #changed: (link: WorkerLink) => void;
  readonly #pending = new Map<number, Pending>();
  /** What waits for the worker's first message, which says that it listens. */
  #held: (() => void)[] | undefined = [];
  #last = 0;

  /** `changed` is called when it has started, and when it is lost. */
  constructor(id: number, worker: AnyWorker, changed: (link: WorkerLink) => void) {
    this.id = id;
    this.#worker = worker;
    this.#changed = changed;
    const fail = (cause: unknown): void =>
      this.lose(new TallygradError("closed", `worker ${id} was lost: ${describe(cause)}`, { cause }));
    if (this.#worker.on) {
      this.#worker.on("message", (message: Message) => this.#receive(message)).on("error", fail);
      this.#worker.on("exit", (code: number) => fail(`it exited with code ${code}`));
    } else {
      (worker as Worker).addEventListener("message", ({ data }) => this.#receive(data));
      (worker as Worker).addEventListener("error", (event) => {
        event.preventDefault();
        fail(event.message ?? "its script could not be loaded");
      });
    }
    this.request({ kind: "init", module: runtime().module }).then(() => {
      this.hasStarted = true;
      changed(this);
    }, fail);
  }

  get state(): PoolWorker["state"] {
    return this.error ? "lost" : !this.hasStarted ? "starting" : this.#pending.size ? "busy" : "idle";
  }

  kill(): void {
    this.wasKilled ||= !this.error;
    this.lose(new TallygradError("closed", `worker ${this.id} was killed`));
  }

  lose(error: TallygradError): void {
    if (this.error) return;
    this.error = error;
    void this.#worker.terminate();
    this.#pending.forEach(({ reject }) => reject(error));
    this.#pending.clear();
    this.#changed(this);
  }

  /** Rejects with what the worker threw, or with `error` if it is lost. `send` takes its outfeed items. */
  request<T>(request: Request, transfer: ArrayBuffer[] = [], send?: Context["send"]): Promise<T> {
    return new Promise((resolve, reject) => {
      if (this.error) throw this.error;
      const id = ++this.#last;
      const post = (): void => (this.#worker as Port).postMessage({ id, request, delay: this.delay }, transfer);
      if (this.#held) this.#held.push(post);
      else post();
      // Only a worker that owes a reply keeps Node running.
      this.#worker.ref?.();
      this.#pending.set(id, { resolve, reject, send });
    });
  }

  #receive({ id, request, value, thrown }: Message): void {
    if (id === 0) {
      this.#held?.forEach((post) => post());
      this.#held = undefined;
    } else if (request?.kind === "send") {
      const reply = (message: Message): void => (this.#worker as Port).postMessage(message, []);
      (this.#pending.get(request.from)?.send?.(request.consumer, request.arrays) ?? Promise.resolve("dropped")).then(
        (sent) => reply({ id, value: sent }),
        (error: unknown) => reply({ id, thrown: packError(error) }),
      );
    } else {
      const pending = this.#pending.get(id);
      this.#pending.delete(id);
      if (this.#pending.size === 0) this.#worker.unref?.();
      if (thrown) pending?.reject(unpackError(thrown));
      else pending?.resolve(value as never);
    }
  }
}

/** What the package's other modules see of a pool. */
export class Crew {
  /** The live workers. A replacement takes the place of the one it replaces. */
  readonly links: WorkerLink[] = [];
  /** Called when a worker has started or is lost, and with none when the pool is freed. */
  readonly watchers = new Set<(link?: WorkerLink) => void>();
  readonly waits = new Waits();
  /** Why the last worker that never started did not. */
  failure: unknown;
  readonly #options: Required<PoolOptions>;
  #next = 0;

  constructor(options: Required<PoolOptions>) {
    this.#options = options;
    try {
      while (this.#next < options.workers) this.add();
    } catch (error) {
      this.free();
      throw error;
    }
  }

  add(at = this.links.length): WorkerLink {
    const link = new WorkerLink(this.#next++, this.#options.spawn(), (changed) => this.#changed(changed));
    this.links.splice(at, 0, link);
    this.failure = undefined;
    return link;
  }

  free(): void {
    this.waits.failAll(freed());
    this.watchers.forEach((watch) => watch());
    while (this.links[0]) this.links[0].kill();
  }

  #changed(link: WorkerLink): void {
    const at = this.links.indexOf(link);
    if (link.error && at >= 0) {
      this.links.splice(at, 1);
      try {
        // One that could not start would fail again. One that was only late for its work may not.
        if (!link.wasKilled && !link.hasStarted && link.error.code !== "deadline_exceeded") throw link.error;
        if (!link.wasKilled && this.#options.replace) this.add(at);
      } catch (error) {
        this.failure = error;
      }
    }
    this.watchers.forEach((watch) => watch(link));
    this.waits.wake(0);
  }
}

export const crewOf = behind<Crew>(() => WorkerPool, "a worker pool");

/** Web Workers or Node's worker threads, for training and launches. An idle pool does not keep Node running. */
export class WorkerPool extends Resource {
  constructor(options: PoolOptions = {}) {
    super();
    const {
      workers = 2,
      spawn = spawnDefault,
      replace = true,
    } = known(options, "a pool", ["workers", "spawn", "replace"]);
    callable(spawn, "spawn");
    own(this, () => new Crew({ workers: whole(workers, "workers", 1024), spawn, replace }));
  }

  /** The workers that have not been lost. */
  get workers(): PoolWorker[] {
    return [...crewOf(this).links];
  }

  /** Starts another worker, which joins the runs under way. */
  add(): PoolWorker {
    return crewOf(this).add();
  }

  /** Waits until every worker has started. Rejects with the cause if one could not. */
  async ready(options?: WaitOptions): Promise<void> {
    const crew = crewOf(this);
    const poll = (): true | undefined => {
      if (crew.failure) throw crew.failure;
      return crew.links.every((link) => link.hasStarted) || undefined;
    };
    await crew.waits.until(0, poll, options);
  }
}
