// Drives the core's client or server: it connects, again if need be, and moves frames and the time.

import { TallygradError, describe } from "../errors.js";
import { Alarm, now } from "../wait.js";
import type { Broker, BrokerOptions } from "./broker.js";
import { Connection } from "./connection.js";

/** See crate/src/wire. */
export interface Machine {
  /** What it subscribes to, and what it publishes to unless a frame has a topic. */
  topics(): [string, string];
  frame_limit(packet: number): number;
  last_will?(): Uint8Array;
  handle_connected(limit: number, now: number): void;
  handle_frame(topic: string, frame: Uint8Array, now: number): void;
  poll_at(): number | undefined;
  handle_timeout(now: number): void;
  /** Does a little work, and says whether there is more. */
  poll_work?(): boolean;
  poll_transmit(now: number): { frame: Uint8Array; topic?: string; retain?: boolean } | undefined;
  /** Throws if it has failed. */
  is_done(): boolean;
  stop(hasFailed: boolean, now: number): void;
}

/** In milliseconds: the pauses between attempts to connect, and how long the last frames may take. */
const [FIRST_PAUSE, LONGEST_PAUSE, FLUSH] = [50, 2000, 5000];
/** A turn that is so many microseconds late means that the process or the tab was suspended. */
const LATENESS = 250_000;

/** Calls back once the event loop has turned. A timer would take 4 ms in a page, and a second in a hidden one. */
function soon(callback: () => void): void {
  if (typeof setImmediate === "function") return void setImmediate(callback);
  const { port1, port2 } = new MessageChannel();
  port1.onmessage = () => (port1.close(), callback());
  port2.postMessage(0);
}

export class Link {
  readonly #machine: Machine;
  readonly #broker: Broker;
  readonly #options: BrokerOptions;
  readonly #topics: [string, string];
  readonly #report: () => void;
  readonly #alarm = new Alarm(() => this.turn());
  #connection: Connection | undefined;
  #retry: ReturnType<typeof setTimeout> | undefined;
  #pause = FIRST_PAUSE;
  /** Why it is not connected. */
  #outage: TallygradError | undefined;
  /** Why the caller's side stopped it. */
  #stopped: { reason: unknown } | undefined;
  #isTurnDue = false;
  /** When it is next to be woken, and the time that it has spent suspended, which no deadline counts. */
  #wake = Infinity;
  #suspended = 0;
  #flushUntil = Infinity;
  /** Unset once it is over. */
  #end: { resolve(): void; reject(reason: unknown): void } | undefined;

  /** `report` is called in each turn, to pass on the machine's news. If it throws, the machine is stopped. */
  constructor(machine: Machine, broker: Broker, options: BrokerOptions, report: () => void) {
    machine.frame_limit(broker.maxPacket);
    this.#machine = machine;
    this.#broker = broker;
    this.#options = options;
    this.#topics = machine.topics();
    this.#report = report;
  }

  /** Runs until the machine is done, and leaves no timer or socket behind. */
  async finish(): Promise<void> {
    const { signal } = this.#options;
    const abort = (): void => this.stop(signal!.reason, false);
    signal?.addEventListener("abort", abort);
    try {
      await new Promise<void>((resolve, reject) => {
        this.#end = { resolve, reject };
        this.#connect();
      });
    } catch (error) {
      if (!this.#stopped) throw this.#withOutage(error);
    } finally {
      signal?.removeEventListener("abort", abort);
      clearTimeout(this.#retry);
      this.#alarm.set();
      await this.#connection?.close(FLUSH);
    }
    if (this.#stopped) throw this.#stopped.reason;
  }

  /** Has the machine say goodbye, after which `finish` rejects with `reason`. */
  stop(reason: unknown, hasFailed = true): void {
    if (!this.#end || this.#stopped) return;
    this.#stopped = { reason };
    this.#machine.stop(hasFailed, this.#now());
    this.#turnSoon();
  }

  /** Every event goes through here: it is ignored after the end, and followed by whatever is now due. */
  turn(event?: (now: number) => void): void {
    if (!this.#end) return;
    try {
      event?.(this.#now());
      if (!this.#advance()) return;
      this.#end.resolve();
    } catch (error) {
      this.#end.reject(error);
    }
    this.#end = undefined;
  }

  /** Says whether the machine is done and all has been sent. */
  #advance(): boolean {
    const [machine, time] = [this.#machine, this.#now()];
    if ((machine.poll_at() ?? Infinity) <= time) machine.handle_timeout(time);
    if (!this.#isTurnDue && machine.poll_work?.()) this.#turnSoon();
    const hasSentAll = this.#transmit(time);
    this.#tell(this.#report);
    this.#wake = machine.poll_at() ?? Infinity;
    if (this.#wake === Infinity) this.#wake = this.#flushUntil = Math.min(this.#flushUntil, time + 1000 * FLUSH);
    this.#alarm.set(this.#wake + this.#suspended);
    return (hasSentAll || time >= this.#flushUntil) && machine.is_done();
  }

  #transmit(time: number): boolean {
    while (this.#connection?.isOpen) {
      if (!this.#connection.hasRoom) return false;
      const { frame, topic = this.#topics[1], retain } = this.#machine.poll_transmit(time) ?? {};
      if (!frame) break;
      this.#connection.publish(topic, frame, retain);
    }
    return true;
  }

  #connect(): void {
    const { onConnection } = this.#options;
    const open = (packet: number, time: number): void => {
      this.#machine.handle_connected(this.#machine.frame_limit(packet), time);
      // A coordinator may have nothing to say for minutes, and is to learn now whether it may publish.
      if (!this.#machine.last_will) this.#connection!.publish(this.#topics[1], new Uint8Array());
      [this.#pause, this.#outage] = [FIRST_PAUSE, undefined];
      this.#tell(() => onConnection?.());
    };
    const ended = (error: TallygradError): void => {
      if (error.code !== "closed") throw error;
      this.#retry = setTimeout(() => this.#connect(), this.#pause);
      this.#pause = Math.min(2 * this.#pause, LONGEST_PAUSE);
      if (!this.#outage) this.#tell(() => onConnection?.(error));
      this.#outage = error;
    };
    this.turn(() => {
      const will = this.#machine.last_will?.();
      try {
        this.#connection = new Connection(this.#broker, this.#topics, will, {
          open: (packet) => this.turn((time) => open(packet, time)),
          message: (topic, frame) => this.turn((time) => this.#machine.handle_frame(topic, frame, time)),
          room: () => this.turn(),
          ended: (error) => this.turn(() => ended(error)),
        });
      } catch (cause) {
        // A page that came by HTTPS may not use ws://, for one.
        throw new TallygradError("failed_precondition", `the broker at ${this.#broker.shown}: ${describe(cause)}`, {
          cause,
        });
      }
    });
  }

  /** Runs the caller's code, unless that has stopped the machine. */
  #tell(callback: () => void): void {
    try {
      if (!this.#stopped) callback();
    } catch (error) {
      this.stop(error);
    }
  }

  #turnSoon(): void {
    if (this.#isTurnDue) return;
    this.#isTurnDue = true;
    soon(() => this.turn(() => (this.#isTurnDue = false)));
  }

  #now(): number {
    const time = now();
    const over = time - this.#suspended - this.#wake;
    if (over > LATENESS) this.#suspended += over;
    return time - this.#suspended;
  }

  #withOutage(error: unknown): unknown {
    if (!this.#outage || !(error instanceof TallygradError) || error.code !== "deadline_exceeded") return error;
    return new TallygradError(error.code, `${error.message}; ${this.#outage.message}`, { cause: this.#outage });
  }
}
