import * as core from "../generated/core.js";
import { each, known, long, whole, wholes } from "./check.js";
import { TallygradError, refuse } from "./errors.js";
import { type Context, type LaunchFunction, type Place, execute } from "./executable.js";
import { type Handle, Handles, type HandlesOptions, handleFor, locate, tableOf } from "./handles.js";
import { Outfeed, type OutfeedOptions } from "./outfeed.js";
import { type WorkerLink, type WorkerPool, crewOf, exportOf } from "./pool.js";
import { Program, programOf } from "./program.js";
import { type WorkerExport, buffersOf } from "./protocol.js";
import { isLive } from "./resource.js";
import { type Tensor, type TensorType, cloneTensor, checkTypes } from "./tensor.js";
import { Alarm, WAIT, type WaitOptions, micros, now } from "./wait.js";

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

interface Work extends core.Launch {
  code: LaunchFunction | Uint8Array | WorkerExport;
}

/** What a launch or a barrier waits for. The other waits are under their handles. */
const PROGRESS = "progress";

const LAUNCH = [...WAIT, "arguments", "outputs", "partitions", "devices", "donate", "seed", "step", "deadline"];

/**
 * Runs a program or a function on several devices at once, with handles for its arguments and outputs.
 *
 * ```js
 * const graph = new Builder();
 * const x = graph.input({ shape: [] });
 * const size = graph.cond(graph.greater(x, graph.fill([], 0)), () => x, () => graph.neg(x));
 * graph.outfeed(1, size);
 *
 * const devices = new Devices({ pool: new WorkerPool() });
 * const parts = [-3, 4].map((value) => [devices.put({ shape: [], data: Float32Array.of(value) })]);
 * const { outputs } = await devices.launch(graph.compile([x], [size]), parts);
 * await devices.values(outputs.flat()); // 3 and 4
 * for await (const { device, arrays } of devices.outfeed) break;
 * ```
 */
export class Devices extends Handles {
  readonly outfeed: Outfeed;
  readonly #count: number;
  readonly #pool: WorkerPool | undefined;
  /** The deadline of each device that is busy on a worker. */
  readonly #remote = new Map<number, [WorkerLink, number]>();
  readonly #alarm = new Alarm(() => this.#timeOut());
  #lastRun = 0n;

  constructor(options: DevicesOptions = {}) {
    const {
      pool,
      devices = pool ? crewOf(pool).links.length : 1,
      inFlightLimit = 32,
      outfeed,
      handles,
    } = known(options, "Devices", ["pool", "devices", "inFlightLimit", "outfeed", "handles"]);
    known(outfeed, "outfeed", ["bytes", "arrays"]);
    super({ handles }, whole(devices, "devices", 1024, 1), whole(inFlightLimit, "inFlightLimit"));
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
    const {
      partitions = 1,
      devices,
      donate = [],
      seed = 0,
      step = 0,
      signal,
      timeout,
    } = known(options, "launch", LAUNCH);
    const isProgram = executable instanceof Program;
    const code = isProgram ? executable.bytes() : typeof executable === "function" ? executable : exportOf(executable);
    if (!isProgram && (typeof code === "function") === !!this.#pool) {
      refuse(
        this.#pool
          ? "a function cannot be sent to a worker: name its module and export"
          : "an export needs a pool to run on",
      );
    }
    const parts = each(args, "the arguments", (part) =>
      BigUint64Array.from(each(part, "a part's arguments", (handle) => locate(handle, this)[1])),
    );
    const work: Work = {
      code,
      takes: checkTypes(isProgram ? executable.arguments : (options.arguments ?? [])),
      gives: checkTypes(isProgram ? executable.outputs : (options.outputs ?? [])),
      replicas: Math.ceil(parts.length / whole(partitions, "partitions", 1 << 16, 1)),
      partitions,
      devices: devices ? wholes(devices, "devices").map((at) => whole(at, "a device", this.#count - 1)) : undefined,
      donated: wholes(donate, "donate"),
      seed: long(seed, "seed"),
      step: long(step, "step", true),
      deadline: micros(options.deadline, "deadline") + now(),
    };
    for (const [consumer, type] of isProgram ? programOf(executable).consumers() : []) {
      if (!this.#hasConsumer(consumer)) this.outfeed.register(consumer, [type]);
    }

    const attempt = (): { run: bigint; outputs: bigint[] } | undefined => {
      try {
        const launched = tableOf(this).machine.launch(work, parts);
        this.#lastRun = launched.run;
        return launched;
      } catch (error) {
        if ((error as TallygradError).code === "busy") return undefined;
        throw error;
      }
    };
    const { run, outputs } = await table.waits.until(PROGRESS, attempt, { signal, timeout });
    tableOf(this).settle();
    return {
      run: Number(run),
      outputs: parts.map(() => outputs.splice(0, work.gives.length).map((id) => handleFor(this, id))),
    };
  }

  /** Waits for all launches so far to leave their devices, and then for their items to be delivered. */
  async barrier(options?: WaitOptions): Promise<void> {
    const [table, run] = [tableOf(this), this.#lastRun];
    await table.waits.until(PROGRESS, () => table.machine.has_finished(run) || undefined, options);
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
      const task = machine.poll_task(device);
      if (!task) continue;
      const { launch, args: values, ...place } = task;
      const work = launch as Work;
      const args = values.map((value, at) => (work.donated.includes(at) ? value : cloneTensor(value)));
      // The user's code starts outside this call, since it may call back in.
      Promise.resolve()
        .then(() => this.#run(work, args, { ...place, device }))
        .then(
          (outputs) => this.#complete(device, outputs),
          (error: unknown) => this.#complete(device, undefined, error),
        );
    }
    waits.wake(PROGRESS);
    this.#alarm.set(machine.poll_at());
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
    tableOf(this).machine.complete(device, outputs, reason);
    tableOf(this).settle();
  }

  #timeOut(): void {
    const time = now();
    tableOf(this).machine.handle_timeout(time);
    for (const [link, deadline] of this.#remote.values()) {
      if (deadline <= time) link.lose(new TallygradError("deadline_exceeded", `worker ${link.id} passed a deadline`));
    }
    tableOf(this).settle();
  }
}
