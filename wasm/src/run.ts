// Carries a dispatcher's orders to workers and their gradients back. The dispatcher decides who runs
// what, what is run again, and when the run has failed.

import type * as wasm from "../generated/core.js";
import { TallygradError } from "./errors.js";
import type { GradientFunction } from "./gradients.js";
import type { Link } from "./link.js";
import type { Parameter } from "./model.js";
import type { Crew } from "./pool.js";
import { type WorkerExport, type Payload, type ReplicaReply, type Request, buffersOf } from "./protocol.js";
import type { Pointer } from "./host.js";
import { core, viewPlaces } from "./runtime.js";
import { Service } from "./service.js";
import type { Tensor } from "./tensor.js";
import { Alarm, now } from "./wait.js";

/** What one replica did in one step. */
export interface Progress {
  /** Both count from 0. */
  step: number;
  epoch: number;
  replica: number;
  worker: number;
  rows: number;
  /** The rows' mean loss, before the step's update. */
  loss: number;
  /** The steps that are finished, and those in the whole run. */
  stepsDone: number;
  steps: number;
  /** A copy of the weights after `stepsDone` steps, if it is called during the callback. */
  weights(): Float32Array<ArrayBuffer>;
}

/** An error from either of these rejects the run. */
export interface Callbacks {
  onProgress?: ((progress: Progress) => void) | undefined;
  /** Receives what the model's program sends to its outfeed. */
  onOutfeed?: ((consumer: number, array: Tensor, from: Progress) => void) | undefined;
}

type Peer = Pick<Link, "id" | "replicas" | "request"> & Partial<Pick<Link, "error" | "wasKilled" | "lose">>;

interface Member {
  isFree: boolean;
  /** The step whose weights it has. */
  step?: number;
  words?: Payload["words"];
  reply?: Promise<unknown>;
}

/** This thread as the only worker. It lets the event loop turn often enough for timers and a page. */
function thisThread(exports: object): Peer {
  const service = new Service(exports);
  let turned = now();
  return {
    id: 0,
    replicas: 0,
    async request<T>(request: Request): Promise<T> {
      if (now() - turned > 25_000) {
        await new Promise((resolve) => setTimeout(resolve));
        turned = now();
      }
      return (await service.handle(request))[0] as T;
    },
  };
}

let lastJob = 0;

export class Run {
  readonly #dispatcher: Pointer<wasm.Dispatcher>;
  readonly #callbacks: Callbacks;
  readonly #lease: number;
  readonly #prepare: Request & { kind: "prepare" };
  readonly #function: GradientFunction | undefined;
  readonly #members = new Map<Peer, Member>();
  readonly #alarm = new Alarm(() => this.#guard(() => this.#timeOut()));
  #began: number | undefined;
  /** Unset once the run is over. */
  #end: { resolve(outcome: [number, number]): void; reject(reason: unknown): void } | undefined;

  constructor(
    dispatcher: Pointer<wasm.Dispatcher>,
    code: Uint8Array | WorkerExport | GradientFunction,
    parameters: Parameter[],
    callbacks: Callbacks,
    lease: number,
  ) {
    this.#lease = lease;
    this.#dispatcher = dispatcher;
    this.#callbacks = callbacks;
    this.#function = typeof code === "function" ? code : undefined;
    const mostRows = core.dispatcher_counts(dispatcher)[1];
    this.#prepare = {
      kind: "prepare",
      job: ++lastJob,
      code: typeof code === "function" ? { name: "own" } : code,
      mostRows,
      parameters,
    };
  }

  /** Gives the loss and the seconds. */
  async finish(crew: Crew | undefined, signal: AbortSignal | undefined): Promise<[number, number]> {
    const abort = (): void => this.#fail(signal!.reason);
    const watch = (link?: Link): void =>
      this.#guard(() => {
        if (!link) throw new TallygradError("closed", "the worker pool has been freed");
        if (link.error) this.#lose(link);
        this.#enlist(crew!);
      });
    try {
      return await new Promise((resolve, reject) => {
        this.#end = { resolve, reject };
        signal?.addEventListener("abort", abort);
        crew?.watchers.add(watch);
        this.#guard(() => {
          core.dispatcher_advance(this.#dispatcher, now());
          if (crew) this.#enlist(crew);
          else this.#join(thisThread({ own: this.#function }));
        });
      });
    } finally {
      signal?.removeEventListener("abort", abort);
      crew?.watchers.delete(watch);
      this.#alarm.set();
      this.#members.forEach((member, peer) => this.#dismiss(peer, member));
    }
  }

  /** Every event goes through here: it is ignored after the end, and followed by new orders. */
  #guard(event: () => void): void {
    try {
      if (this.#end) event();
      if (this.#end) this.#dispatch();
    } catch (error) {
      this.#fail(error);
    }
  }

  #fail(reason: unknown): void {
    this.#end?.reject(reason);
    this.#end = undefined;
  }

  #enlist({ links, failure }: Crew): void {
    if (links.length === 0 && failure) throw failure;
    for (const link of links) if (link.hasStarted && !this.#members.has(link)) this.#join(link);
  }

  #join(peer: Peer): void {
    const member: Member = { isFree: false };
    this.#members.set(peer, member);
    peer.request(this.#prepare).then(
      () => this.#guard(() => (member.isFree = true)),
      // If loading the model kills a worker, it would kill the replacement too.
      (error: unknown) => peer.wasKilled || this.#fail(error),
    );
  }

  /** No lease watches a worker after the run, so one that is stuck in the model is stopped when its own would have ended. */
  #dismiss(peer: Peer, { reply }: Member): void {
    const forget = (): Promise<unknown> => peer.request({ kind: "forget", job: this.#prepare.job }).catch(() => {});
    const alarm = new Alarm(() =>
      peer.lose?.(new TallygradError("deadline_exceeded", `worker ${peer.id} passed its lease`)),
    );
    if (peer.lose) alarm.set(now() + this.#lease);
    void Promise.allSettled([reply])
      .then(forget)
      .then(() => alarm.set());
  }

  #lose(peer: Peer): void {
    this.#members.delete(peer);
    core.dispatcher_lose(this.#dispatcher, peer.id);
  }

  #timeOut(): void {
    for (let id; this.#end && (id = core.dispatcher_handle_timeout(this.#dispatcher, now())) !== undefined;) {
      for (const peer of this.#members.keys()) {
        if (peer.id === id) peer.lose?.(new TallygradError("deadline_exceeded", `worker ${id} passed its lease`));
      }
    }
  }

  #dispatch(): void {
    for (const [peer, member] of this.#members) {
      const order = member.isFree && core.dispatcher_poll_order(this.#dispatcher, peer.id, now());
      if (order) this.#send(peer, member, order);
    }
    const loss = core.dispatcher_poll_outcome(this.#dispatcher);
    if (loss === undefined) return this.#alarm.set(core.dispatcher_poll_at(this.#dispatcher));
    this.#end!.resolve([loss, (now() - this.#began!) / 1e6]);
    this.#end = undefined;
  }

  #send(peer: Peer, member: Member, order: number[]): void {
    const [low, high, step, replica, rows] = order as [number, number, number, number, number];
    const [dispatcher, id] = [this.#dispatcher, BigInt(high * 2 ** 32 + low)];
    const columns: Tensor[] | undefined =
      this.#prepare.code instanceof Uint8Array ? undefined : core.dispatcher_columns(dispatcher, id);
    const [[, dense, , sparse], [all, batch]] = [
      core.dispatcher_places(dispatcher, id, true),
      viewPlaces(core.dispatcher_places(dispatcher, id, false)),
    ];
    const length = Math.max(all.length + (columns ? 0 : batch.length), dense + sparse);
    const words = member.words && member.words.length >= length ? member.words : new Float32Array(length);
    const weights = member.step === step ? 0 : all.length;
    if (weights) words.set(all);
    if (!columns) words.set(batch, weights);
    Object.assign(member, { isFree: false, step });
    this.#began ??= now();

    const request = { kind: "replica", job: this.#prepare.job, order, words, weights, columns } as const;
    member.reply = peer.request<ReplicaReply>(request, [words.buffer, ...buffersOf(columns ?? [])]).then(
      (reply) =>
        this.#guard(() => {
          Object.assign(member, { isFree: true, words: reply.words });
          const epoch = this.#receive(id, reply);
          if (epoch === undefined) return;
          peer.replicas++;
          this.#report({ step, epoch, replica, worker: peer.id, rows, loss: reply.loss }, reply.items);
        }),
      // A loss has been dealt with already, and only the model's own error ends the run.
      (error: unknown) => peer.error || this.#fail(error),
    );
  }

  #receive(id: bigint, { words, loss }: ReplicaReply): number | undefined {
    const places = core.dispatcher_places(this.#dispatcher, id, true);
    if (!places) return undefined;
    const [dense, sparse] = viewPlaces(places);
    dense.set(words.subarray(0, dense.length));
    sparse.set(words.subarray(dense.length, dense.length + sparse.length));
    return core.dispatcher_finish(this.#dispatcher, id, loss, now());
  }

  #report(replica: Omit<Progress, "steps" | "stepsDone" | "weights">, items: ReplicaReply["items"]): void {
    const { onProgress, onOutfeed } = this.#callbacks;
    if (!onProgress && !onOutfeed) return;
    const [steps, , , stepsDone] = core.dispatcher_counts(this.#dispatcher);
    const weights = (): Float32Array<ArrayBuffer> => {
      if (!this.#end) throw new TallygradError("closed", "the run is over");
      return new Float32Array(core.dispatcher_weights(this.#dispatcher));
    };
    const progress = { ...replica, steps, stepsDone, weights };
    for (const [consumer, array] of items) onOutfeed?.(consumer, array, progress);
    onProgress?.(progress);
  }
}
