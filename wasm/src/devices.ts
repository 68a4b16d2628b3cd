import { each, long, object, whole, wholes } from "./check.js";
import { TallygradError, refuse } from "./errors.js";
import { type Context, type LaunchFunction, type Place, execute } from "./executable.js";
import { type Handle, Handles, type HandlesOptions, handleFor, locate, tableOf } from "./handles.js";
import type { Link } from "./link.js";
import { Outfeed, type OutfeedOptions } from "./outfeed.js";
import { type WorkerPool, crewOf, exportOf } from "./pool.js";
import { Program, programOf } from "./program.js";
import { type WorkerExport, buffersOf } from "./protocol.js";
import { isLive } from "./resource.js";
import { core } from "./runtime.js";
import { type Tensor, type TensorType, cloneTensor, held, typesWords } from "./tensor.js";
import { Alarm, type WaitOptions, micros, now } from "./wait.js";

export interface DevicesOptions extends HandlesOptions {
  /** The workers that run the parts. Without them, parts take turns on this thread. */
  pool?: WorkerPool;
  /** One for each worker of the pool by default, or else one. */
  devices?: number;
  /** How many unfinished launches a device may have: 32 by default. */
  inFlightLimit?: number;
  outfeed?: Omit<OutfeedOptions, "devices">;
}

/** `signal` and `timeout` limit the wait for room, and do not affect a launch that has been accepted. */
export interface LaunchOptions extends WaitOptions {
  /** The types of each part's arguments and outputs. A program has its own. */
  arguments?: readonly TensorType[];
  outputs?: readonly TensorType[];
  /** The parts of each replica: 1 by default. */
  partitions?: number;
  /** Each part's device. By default the parts are dealt round the devices. */
  devices?: readonly number[];
  /** The positions of arguments that are given away, uncopied. Their handles cannot be read afterwards. */
  donate?: readonly number[];
  seed?: number | bigint;
  step?: number | bigint;
  /** Milliseconds after which unfinished parts are poisoned. A worker that is running one is stopped. */
  deadline?: number;
}

export interface Launched {
  run: number;
  /** Each part's outputs, which the caller frees. */
  outputs: Handle[][];
}

interface Work {
  code: LaunchFunction | Uint8Array | WorkerExport;
  donated: number[];
  deadline: number;
}

const PROGRESS = 0;

/** Runs a program or a function on several devices at once, with handles for its arguments and outputs. */
export class Devices extends Handles {
  readonly outfeed: Outfeed;
  readonly #count: number;
  readonly #pool: WorkerPool | undefined;
  /** The deadline of each device that is busy on a worker. */
  readonly #remote = new Map<number, [Link, number]>();
  readonly #alarm = new Alarm(() => this.#timeOut());
  #lastRun = 0n;

  constructor(options: DevicesOptions = {}) {
    const {
      pool,
      devices = pool ? crewOf(pool).links.length : 1,
      inFlightLimit = 32,
      outfeed,
    } = object(options, "the options");
    super(options, whole(devices, "devices", 1024, 1), whole(inFlightLimit, "inFlightLimit"));
    this.#count = devices;
    this.#pool = pool;
    this.outfeed = new Outfeed({ ...outfeed, devices });
    tableOf(this).advance = () => this.#advance();
  }

  /**
   * Queues one part for each list of arguments, by replica and then by partition. Arguments may be
   * pending. Everything is checked first, so a launch that is refused changes nothing. A part that
   * fails, is late or loses its worker poisons its outputs and whatever depends on them.
   *
   * A function runs on this thread. For a pool, name a worker's export.
   */
  async launch(
    executable: Program | LaunchFunction | WorkerExport,
    args: readonly (readonly Handle[])[],
    options: LaunchOptions = {},
  ): Promise<Launched> {
    const table = tableOf(this);
    const { partitions = 1, devices, donate = [], seed = 0, step = 0 } = object(options, "the options");
    const isProgram = executable instanceof Program;
    const [takes = options.arguments ?? [], gives = options.outputs ?? [], consumers = []] = isProgram
      ? core.program_signature(programOf(executable))
      : [];
    const code = isProgram ? executable.bytes() : typeof executable === "function" ? executable : exportOf(executable);
    if (!isProgram && (typeof code === "function") === !!this.#pool) {
      refuse(
        this.#pool
          ? "a function cannot be sent to a worker: name its module and export"
          : "an export needs a pool to run on",
      );
    }
    const work: Work = {
      code,
      donated: wholes(donate, "donate"),
      deadline: micros(options.deadline, "deadline") + now(),
    };
    const ids = each(args, "the arguments", (part) =>
      each(part, "a part's arguments", (handle) => locate(handle, this)[1]),
    );
    const replicas = Math.ceil(ids.length / whole(partitions, "partitions", 1 << 16, 1));
    const listed = devices && wholes(devices, "devices").map((device) => whole(device, "a device", this.#count - 1));
    const parts = [typesWords(takes), typesWords(gives), replicas, partitions, listed || undefined, ids] as const;
    const rest = [work.donated, long(seed, "seed"), long(step, "step", true), work.deadline] as const;
    for (const [consumer, type] of consumers) if (!this.#hasConsumer(consumer)) this.outfeed.register(consumer, [type]);

    const attempt = (): [bigint, bigint[]] | undefined => {
      try {
        const launched = core.launcher_launch(table.machine, work, ...parts, ...rest);
        this.#lastRun = launched[0];
        return launched;
      } catch (error) {
        if ((error as TallygradError).code === "busy") return undefined;
        throw error;
      }
    };
    const [run, outputs] = await table.waits.until(PROGRESS, attempt, options);
    tableOf(this).settle();
    return {
      run: Number(run),
      outputs: ids.map(() => outputs.splice(0, gives.length).map((id) => handleFor(this, id))),
    };
  }

  /** Waits for all launches so far to leave their devices, and then for their items to be delivered. */
  async barrier(options?: WaitOptions): Promise<void> {
    const [table, run] = [tableOf(this), this.#lastRun];
    await table.waits.until(PROGRESS, () => core.launcher_has_finished(table.machine, run) || undefined, options);
    await this.outfeed.barrier(options);
  }

  /** Frees the handles and the outfeed too, but not the pool. */
  override free(): void {
    this.#alarm.set();
    super.free();
    this.outfeed.free();
  }

  #hasConsumer(consumer: number): boolean {
    try {
      return !!this.outfeed.counters(consumer);
    } catch {
      return false;
    }
  }

  #advance(): void {
    const { machine, waits } = tableOf(this);
    for (let device = 0; device < this.#count; device++) {
      const task = core.launcher_poll_task(machine, device);
      if (!task) continue;
      const [work, run, step, replica, partition, seed, values] = task as [
        Work,
        number,
        number,
        number,
        number,
        bigint,
        Tensor[],
      ];
      const args = values.map((value, at) => (work.donated.includes(at) ? value : cloneTensor(value)));
      // The user's code starts outside this call, since it may call back in.
      Promise.resolve()
        .then(() => this.#run(work, args, { run, step, replica, partition, device, seed }))
        .then(
          (outputs) => this.#complete(device, outputs),
          (error: unknown) => this.#complete(device, undefined, error),
        );
    }
    waits.wake(PROGRESS);
    this.#alarm.set(core.launcher_poll_at(machine));
  }

  async #run({ code, deadline }: Work, args: Tensor[], place: Place): Promise<Tensor[]> {
    const { device } = place;
    const send: Context["send"] = (consumer, arrays) => this.outfeed.send(consumer, arrays, { device });
    if (!this.#pool) return execute(code as Uint8Array, args, { ...place, send });
    const { links } = crewOf(this.#pool);
    const link = links[device % links.length] ?? refuse("the pool has no workers", "closed");
    this.#remote.set(device, [link, deadline]);
    return link.request({ kind: "launch", code: code as WorkerExport, args, place }, buffersOf(args), send);
  }

  #complete(device: number, outputs?: Tensor[], reason?: unknown): void {
    if (!isLive(this)) return;
    this.#remote.delete(device);
    core.launcher_complete(tableOf(this).machine, device, reason, outputs?.map(held));
    tableOf(this).settle();
  }

  #timeOut(): void {
    const time = now();
    core.launcher_handle_timeout(tableOf(this).machine, time);
    for (const [link, deadline] of this.#remote.values()) {
      if (deadline <= time) link.lose(new TallygradError("deadline_exceeded", `worker ${link.id} passed a deadline`));
    }
    tableOf(this).settle();
  }
}
