import { known, object, text, whole } from "./check.js";
import { refuse } from "./errors.js";
import { type AnyWorker, Link, type PoolWorker } from "./link.js";
import { builtin } from "./platform.js";
import type { WorkerExport } from "./protocol.js";
import { Resource, behind, freed, own } from "./resource.js";
import { type WaitOptions, Waits } from "./wait.js";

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
  const { module, name = "default" } = object(value, "an export");
  const where = module instanceof URL || module === undefined ? module?.href : text(module, "module");
  const toUrl = (path: string): URL => builtin("node:url")?.pathToFileURL(path) ?? new URL(path, location.href);
  return { module: where === undefined || /^\w\w+:/.test(where) ? where : toUrl(where).href, name: text(name, "name") };
}

/** What the package's other modules see of a pool. */
export class Crew {
  /** The live workers. A replacement takes the place of the one it replaces. */
  readonly links: Link[] = [];
  /** Called when a worker has started or is lost, and with none when the pool is freed. */
  readonly watchers = new Set<(link?: Link) => void>();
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

  add(at = this.links.length): Link {
    const link = new Link(this.#next++, this.#options.spawn(), (changed) => this.#changed(changed));
    this.links.splice(at, 0, link);
    this.failure = undefined;
    return link;
  }

  free(): void {
    this.waits.failAll(freed());
    this.watchers.forEach((watch) => watch());
    while (this.links[0]) this.links[0].kill();
  }

  #changed(link: Link): void {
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
    const { workers = 2, spawn = spawnDefault, replace = true } = known(options, "a pool", "workers spawn replace");
    if (typeof spawn !== "function") refuse("spawn must be a function");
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
