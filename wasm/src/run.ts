// Carries a dispatcher's orders to workers and their gradients back. The dispatcher decides who runs
// what, what is run again, and when the run has failed.

import type * as core from "../generated/core.js";
import { TallygradError } from "./errors.js";
import type { GradientFunction, OwnParameter } from "./gradients.js";
import type { Crew, WorkerLink } from "./pool.js";
import { type WorkerExport, type Payload, type ReplicaReply, type Request, buffersOf } from "./protocol.js";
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
  /** Called after each replica of each step. */
  onProgress?: ((progress: Progress) => void) | undefined;
  /** Receives what the model's program sends to its outfeed. */
  onOutfeed?: ((consumer: number, array: Tensor, from: Progress) => void) | undefined;
}

/** A run pauses before its first step, at the end of each epoch, and as soon as it is asked to stop. */
export interface Pauses {
  stop: AbortSignal | undefined;
  /** Does what is due, and says whether the dispatcher has more to do. */
  goOn(): Promise<boolean>;
}

type Peer = Pick<WorkerLink, "id" | "replicas" | "request"> & Partial<Pick<WorkerLink, "error" | "wasKilled" | "lose">>;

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
      // A run that is over must free its memory before the next one starts.
      if (request.kind !== "forget" && now() - turned > 25_000) {
        await new Promise((resolve) => setTimeout(resolve));
        turned = now();
      }
      return (await service.handle(request))[0] as T;
    },
  };
}

let lastJob = 0;

export class Run {
  readonly #dispatcher: core.Dispatcher;
  readonly #callbacks: Callbacks;
  readonly #lease: number;
  readonly #prepare: Request & { kind: "prepare" };
  readonly #function: GradientFunction | undefined;
  readonly #members = new Map<Peer, Member>();
  readonly #alarm = new Alarm(() => this.#guard(() => this.#timeOut()));
  readonly #pauses: Pauses;
  /** Since when it has been training without a pause, and the microseconds before that. */
  #since: number | undefined;
  #spent = 0;
  #isPaused = false;
  /** Unset once the run is over. */
  #end: { resolve(seconds: number): void; reject(reason: unknown): void } | undefined;

  constructor(
    dispatcher: core.Dispatcher,
    code: Uint8Array | WorkerExport | GradientFunction,
    parameters: OwnParameter[],
    callbacks: Callbacks,
    lease: number,
    pauses: Pauses,
  ) {
    this.#pauses = pauses;
    this.#lease = lease;
    this.#dispatcher = dispatcher;
    this.#callbacks = callbacks;
    this.#function = typeof code === "function" ? code : undefined;
    this.#prepare = {
      kind: "prepare",
      job: ++lastJob,
      code: typeof code === "function" ? { name: "own" } : code,
      mostRows: dispatcher.most_rows(),
      parameters,
    };
  }

  /** Gives the seconds that it trained. */
  async finish(crew: Crew | undefined, signal: AbortSignal | undefined): Promise<number> {
    const stop = (): void => this.#guard(() => {});
    const abort = (): void => this.#fail(signal!.reason);
    const watch = (link?: WorkerLink): void =>
      this.#guard(() => {
        if (!link) throw new TallygradError("closed", "the worker pool has been freed");
        if (link.error) this.#lose(link);
        this.#enlist(crew!);
      });
    try {
      return await new Promise((resolve, reject) => {
        this.#end = { resolve, reject };
        signal?.addEventListener("abort", abort);
        this.#pauses.stop?.addEventListener("abort", stop);
        crew?.watchers.add(watch);
        this.#guard(() => {
          this.#pause();
          if (crew) this.#enlist(crew);
          else this.#join(thisThread({ own: this.#function }));
        });
      });
    } finally {
      signal?.removeEventListener("abort", abort);
      this.#pauses.stop?.removeEventListener("abort", stop);
      crew?.watchers.delete(watch);
      this.#alarm.set();
      this.#members.forEach((member, peer) => this.#dismiss(peer, member));
    }
  }

  /** Every event goes through here: it is ignored after the end, and followed by new orders. */
  #guard(event: () => void): void {
    try {
      if (this.#end) event();
      if (this.#end && !this.#isPaused) this.#dispatch();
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
    this.#dispatcher.lose(peer.id);
  }

  #timeOut(): void {
    for (let id; this.#end && (id = this.#dispatcher.handle_timeout(now())) !== undefined;) {
      for (const peer of this.#members.keys()) {
        if (peer.id === id) peer.lose?.(new TallygradError("deadline_exceeded", `worker ${id} passed its lease`));
      }
    }
  }

  #dispatch(): void {
    if (this.#dispatcher.has_paused() || this.#pauses.stop?.aborted) return this.#pause();
    for (const [peer, member] of this.#members) {
      const order = member.isFree && this.#dispatcher.poll_order(peer.id, now());
      if (order) this.#send(peer, member, order);
    }
    // Staging a batch can fail too.
    if (this.#dispatcher.has_paused()) return this.#pause();
    this.#dispatcher.gather_ahead();
    this.#alarm.set(this.#dispatcher.poll_at());
  }

  #pause(): void {
    this.#isPaused = true;
    this.#alarm.set();
    if (this.#since !== undefined) this.#spent += now() - this.#since;
    this.#since = undefined;
    const goOn = (hasMore: boolean): void => {
      this.#isPaused = false;
      if (hasMore) return this.#dispatcher.advance(now());
      this.#end!.resolve(this.#spent / 1e6);
      this.#end = undefined;
    };
    // The user's code starts outside this call, since it may call back in.
    Promise.resolve()
      .then(() => !!this.#end && this.#pauses.goOn())
      .then(
        (hasMore) => this.#guard(() => goOn(hasMore)),
        (error: unknown) => this.#fail(error),
      );
  }

  #send(peer: Peer, member: Member, order: core.Order): void {
    const { id, step, replica, rows } = order;
    const dispatcher = this.#dispatcher;
    const length = dispatcher.words_len(id);
    const words = member.words && member.words.length >= length ? member.words : new Float32Array(length);
    const hasWeights = member.step !== step;
    dispatcher.write_arguments(id, hasWeights, words);
    const columns = this.#prepare.code instanceof Uint8Array ? undefined : dispatcher.columns(id);
    member.isFree = false;
    member.step = step;
    this.#since ??= now();

    const request = { kind: "replica", job: this.#prepare.job, order, words, hasWeights, columns } as const;
    member.reply = peer.request<ReplicaReply>(request, [words.buffer, ...buffersOf(columns ?? [])]).then(
      (reply) =>
        this.#guard(() => {
          member.isFree = true;
          member.words = reply.words;
          // Only a run that is stopping pauses with orders out.
          if (this.#isPaused) return;
          const epoch = dispatcher.finish(id, reply.loss, reply.words, now());
          if (epoch === undefined) return;
          peer.replicas++;
          this.#report({ step, epoch, replica, worker: peer.id, rows, loss: reply.loss }, reply.items);
        }),
      // A loss has been dealt with already, and only the model's own error ends the run.
      (error: unknown) => peer.error || this.#fail(error),
    );
  }

  #report(replica: Omit<Progress, "steps" | "stepsDone" | "weights">, items: ReplicaReply["items"]): void {
    const { onProgress, onOutfeed } = this.#callbacks;
    if (!onProgress && !onOutfeed) return;
    const weights = (): Float32Array<ArrayBuffer> => {
      if (!this.#end) throw new TallygradError("closed", "the run is over");
      return this.#dispatcher.weights();
    };
    const progress = { ...replica, steps: this.#dispatcher.steps(), stepsDone: this.#dispatcher.steps_done(), weights };
    for (const [consumer, array] of items) onOutfeed?.(consumer, array, progress);
    onProgress?.(progress);
  }
}
