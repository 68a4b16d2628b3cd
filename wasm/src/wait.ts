// Promises and timers over polled machines.

import { MOST, known } from "./check.js";
import { TallygradError, refuse } from "./errors.js";

export interface WaitOptions {
  /** Aborting it rejects the wait with its reason. */
  signal?: AbortSignal | undefined;
  /** Milliseconds after which the wait fails with `deadline_exceeded`. There is no limit by default. */
  timeout?: number | undefined;
}

export const WAIT = ["signal", "timeout"];

/** The machines' clock, in microseconds. */
export const now = (): number => Math.floor(performance.now() * 1000);

export function micros(milliseconds = Infinity, name = "timeout"): number {
  return typeof milliseconds === "number" && milliseconds >= 0
    ? milliseconds * 1000
    : refuse(`${name} must be 0 or more milliseconds`);
}

export function checkSignal(signal: AbortSignal | undefined): void {
  if (signal !== undefined && typeof signal?.addEventListener !== "function") refuse("signal must be an AbortSignal");
  if (signal?.aborted) throw signal.reason;
}

/** One timer, which is moved whenever a machine's next deadline does. It may ring early. */
export class Alarm {
  #at = Infinity;
  #timer: ReturnType<typeof setTimeout> | undefined;
  readonly #ring: () => void;

  constructor(ring: () => void) {
    this.#ring = ring;
  }

  /** With no time, it is turned off. */
  set(at = Infinity): void {
    // A deadline that only moves later, as a run's does at every step, costs no new timer.
    if (at >= this.#at && at < Infinity) return;
    clearTimeout(this.#timer);
    this.#at = at;
    if (at === Infinity) return;
    const ring = (): void => {
      this.#at = Infinity;
      this.#ring();
    };
    this.#timer = setTimeout(ring, Math.min(Math.max(Math.ceil((at - now()) / 1000), 0), MOST));
  }
}

interface Waiter {
  poll(): void;
  fail(reason: unknown): void;
}

/** Promises that wait on a machine, each under the key of what would wake it. */
export class Waits {
  readonly #waiting = new Map<unknown, Set<Waiter>>();

  /** Calls `poll` now and at each wake, until it gives something or throws. `giveUp` is called if it stops first. */
  until<T>(key: unknown, poll: () => T | undefined, options: WaitOptions = {}, giveUp?: () => void): Promise<T> {
    return new Promise((resolve, reject) => {
      const { signal, timeout } = known(options, "a wait", WAIT);
      const deadline = micros(timeout) + (timeout === undefined ? 0 : now());
      checkSignal(signal);
      const first = poll();
      if (first !== undefined) return resolve(first);

      const peers = this.#waiting.get(key) ?? new Set();
      const end = (settle: (outcome: never) => void, outcome: unknown): void => {
        if (peers.delete(waiter) && peers.size === 0) this.#waiting.delete(key);
        signal?.removeEventListener("abort", abort);
        alarm.set();
        settle(outcome as never);
      };
      const stop = (reason: unknown): void => {
        end(reject, reason);
        giveUp?.();
      };
      const abort = (): void => stop(signal!.reason);
      const alarm: Alarm = new Alarm(() =>
        now() < deadline
          ? alarm.set(deadline)
          : stop(new TallygradError("deadline_exceeded", `the wait timed out after ${timeout} ms`)),
      );
      const waiter: Waiter = {
        fail: (reason) => end(reject, reason),
        poll() {
          try {
            const value = poll();
            if (value !== undefined) end(resolve, value);
          } catch (error) {
            end(reject, error);
          }
        },
      };
      this.#waiting.set(key, peers.add(waiter));
      signal?.addEventListener("abort", abort);
      alarm.set(deadline);
    });
  }

  wake(key: unknown): void {
    this.#waiting.get(key)?.forEach((waiter) => waiter.poll());
  }

  failAll(reason: unknown): void {
    this.#waiting.forEach((peers) => peers.forEach((waiter) => waiter.fail(reason)));
  }
}
