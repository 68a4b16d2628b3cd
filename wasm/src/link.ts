import type { Worker as NodeWorker } from "node:worker_threads";
import { TallygradError, describe } from "./errors.js";
import type { Context } from "./executable.js";
import { type Message, type Port, type Request, packError, unpackError } from "./protocol.js";
import { runtime } from "./runtime.js";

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

interface Pending {
  resolve(value: never): void;
  reject(reason: unknown): void;
  send: Context["send"] | undefined;
}

/** The pool's end of one worker. */
export class Link implements PoolWorker {
  readonly id: number;
  replicas = 0;
  delay = 0;
  error: TallygradError | undefined;
  hasStarted = false;
  wasKilled = false;
  readonly #worker: AnyWorker & Partial<Pick<NodeWorker, "on" | "ref" | "unref">>;
  readonly #changed: (link: Link) => void;
  readonly #pending = new Map<number, Pending>();
  /** What waits for the worker's first message, which says that it listens. */
  #held: (() => void)[] | undefined = [];
  #last = 0;

  /** `changed` is called when it has started, and when it is lost. */
  constructor(id: number, worker: AnyWorker, changed: (link: Link) => void) {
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
