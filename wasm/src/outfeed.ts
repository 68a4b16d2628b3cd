import * as core from "../generated/core.js";
import { choice, known, whole } from "./check.js";
import { Resource, behind, freed, isLive, own } from "./resource.js";
import { type Tensor, type TensorLike, type TensorType, cloneTensor, toTensors, checkTypes } from "./tensor.js";
import { WAIT, type WaitOptions, Waits } from "./wait.js";

export interface OutfeedOptions {
  /** The hard limit: 65,536 by default. An item takes 8 bytes, and 4 for each element. */
  bytes?: number;
  /** The room for devices (64), and for the arrays of all consumers (64). */
  devices?: number;
  arrays?: number;
}

export interface Item {
  device: number;
  consumer: number;
  arrays: Tensor[];
}

const machineOf = behind<core.Outfeed>(() => Outfeed, "an outfeed");
/** What a wait is for: an item to receive, or room and deliveries. */
const ITEM = "item";
const PROGRESS = "progress";
const checkConsumer = (consumer: number): number => whole(consumer, "consumer", 2 ** 32 - 1);

/** Carries values out of running programs, in a fixed number of bytes. Read it with `for await`. */
export class Outfeed extends Resource {
  readonly #waits = new Waits();
  /** Each device's last stalled send, which its next must not overtake. */
  readonly #stalled = new Map<number, Promise<unknown>>();
  #last = -1;

  constructor(options: OutfeedOptions = {}) {
    super();
    const { bytes = 1 << 16, devices = 64, arrays = 64 } = known(options, "Outfeed", ["bytes", "devices", "arrays"]);
    own(
      this,
      () =>
        new core.Outfeed(whole(bytes, "bytes"), whole(devices, "devices", 1 << 16), whole(arrays, "arrays", 1 << 16)),
    );
  }

  /**
   * Fixes, for good, the arrays of each item for `consumer`, a number above 0. When there is no room
   * its producers wait or, with `"drop"`, the item is dropped and counted.
   */
  register(consumer: number, arrays: readonly TensorType[], options: { whenFull?: "stall" | "drop" } = {}): void {
    const { whenFull = "stall" } = known(options, "register", ["whenFull"]);
    const drops = choice(whenFull, "whenFull", ["stall", "drop"]) === "drop";
    const types = checkTypes(arrays);
    machineOf(this).register(checkConsumer(consumer), types, drops);
  }

  /** Queues a copy of an item, and waits for room if its consumer stalls. An aborted send sends nothing. */
  async send(
    consumer: number,
    arrays: readonly TensorLike[],
    options: WaitOptions & { device?: number } = {},
  ): Promise<"queued" | "dropped"> {
    const { device = 0, signal, timeout } = known(options, "send", [...WAIT, "device"]);
    whole(device, "device");
    const item = toTensors(arrays, "array").map(cloneTensor);
    const machine = machineOf(this);
    let ahead = this.#stalled.get(device);
    let isSent = false;
    const attempt = (): "queued" | "dropped" | undefined => {
      const sent = ahead ? undefined : machine.send(device, checkConsumer(consumer), item);
      isSent = sent !== undefined;
      if (isSent) queueMicrotask(() => this.#waits.wake(ITEM));
      return sent;
    };
    const sending = this.#waits.until(PROGRESS, attempt, { signal, timeout });
    if (!isSent) {
      void ahead?.then(() => {
        ahead = undefined;
        this.#waits.wake(PROGRESS);
      });
      const over: Promise<unknown> = Promise.allSettled([ahead, sending]).then(
        () => this.#stalled.get(device) === over && this.#stalled.delete(device),
      );
      this.#stalled.set(device, over);
    }
    return sending;
  }

  /**
   * The items, each device's in the order they were sent. An item counts as delivered when the loop
   * asks for the next or ends. The loop ends once the outfeed is shut down and empty. `timeout`
   * limits the wait for each item.
   */
  async *items(options?: WaitOptions): AsyncGenerator<Item, void> {
    for (let item; (item = await this.#waits.until(ITEM, () => this.#receive(), options));) {
      this.#waits.wake(PROGRESS);
      try {
        yield item;
      } finally {
        this.#finish(item.device, false);
      }
    }
  }

  [Symbol.asyncIterator](): AsyncGenerator<Item, void> {
    return this.items();
  }

  /** Passes each item to `callback`, until shutdown. Its error stops nothing: the next barrier reports it. */
  async listen(callback: (item: Item) => unknown, options?: WaitOptions): Promise<void> {
    for await (const item of this.items(options)) {
      try {
        await callback(item);
      } catch (error) {
        this.#finish(item.device, true, error);
      }
    }
  }

  /** Waits until everything sent so far has been delivered. */
  async barrier(options?: WaitOptions): Promise<void> {
    const machine = machineOf(this);
    const barrier = machine.barrier();
    await this.#waits
      .until(PROGRESS, () => machine.poll_barrier(barrier) || undefined, options)
      .finally(() => barrier.free());
  }

  /** Refuses further items, and waits as `barrier` does. */
  async shutDown(options?: WaitOptions): Promise<void> {
    known(options, "shutDown", WAIT);
    machineOf(this).shut_down();
    this.#waits.wake(PROGRESS);
    this.#waits.wake(ITEM);
    return this.barrier(options);
  }

  /** What has become of a consumer's items. */
  counters(consumer: number): Record<"queued" | "delivered" | "dropped", number> {
    return machineOf(this).counters(checkConsumer(consumer));
  }

  get queuedBytes(): number {
    return machineOf(this).queued_bytes();
  }

  override free(): void {
    this.#waits.failAll(freed());
    super.free();
  }

  /** The devices take turns. `null` is the end. */
  #receive(): Item | null | undefined {
    const machine = machineOf(this);
    const senders = machine.senders();
    const device = senders.find((sender) => sender > this.#last) ?? senders[0];
    if (device === undefined) return machine.is_open() ? undefined : null;
    this.#last = device;
    return machine.receive(device);
  }

  #finish(device: number, failed: boolean, reason?: unknown): void {
    if (isLive(this)) machineOf(this).finish(device, failed, reason);
    this.#waits.wake(PROGRESS);
  }
}
