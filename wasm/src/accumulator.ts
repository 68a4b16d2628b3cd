import * as core from "../generated/core.js";
import { MOST, choice, entries, kindOf, known, long, object, real, typed, whole } from "./check.js";
import { TallygradError, refuse } from "./errors.js";
import { Resource, behind, freed, own } from "./resource.js";
import { OF_TENSORS, type Shape, checkShape } from "./tensor.js";
import { Alarm, WAIT, type WaitOptions, Waits, checkSignal, micros, now } from "./wait.js";

export type SumType = "f32" | "f64";
export type Elements<D extends SumType> = D extends "f64" ? Float64Array : Float32Array;

export interface AccumulatorOptions<D extends SumType = SumType> {
  /** `"f32"` by default. */
  dtype?: D;
  /** `"mean"` by default. */
  reduction?: "mean" | "sum";
  /** Whether to refuse a NaN, an infinity or a future step, and to notice overflow. On by default. */
  guards?: boolean;
  /** Expects senders `0` to `expecting - 1`, so that a timeout can name those that never came. */
  expecting?: number;
  /** The room for takes that wait at once (256), and for sender numbers (65,536). */
  takes?: number;
  senders?: number;
}

export interface DenseOptions {
  /** Without one, each round's first gradient fixes that round's shape. */
  shape?: Shape | null;
  /** The most elements in the sum. By default it grows to fit. */
  capacity?: number;
}

export interface SparseOptions extends DenseOptions {
  /** Divides by the round's whole weight, and not by that of the gradients that had the row. */
  wholeRoundMean?: boolean;
}

/** An `f32` sum also takes half-precision elements: a `Float16Array`, or their bits with a `dtype`. */
export type Values<D extends SumType> = { data: Elements<D> } | { data: ArrayBufferView; dtype: "f16" | "bf16" };
export type Gradient<D extends SumType = "f32"> = Elements<D> | (Values<D> & { shape?: readonly number[] });

/** One row of `data` for each index. Indices may be unsorted or repeated. */
export type SparseGradient<D extends SumType = "f32"> = Values<D> & {
  indices: readonly (number | bigint)[] | Int32Array | Uint32Array | BigInt64Array;
  /** The shape of `data`, and that of the whole tensor. */
  shape?: readonly number[];
  denseShape?: Shape | null;
};

export interface Contribution {
  /** The step whose weights the gradient was computed from. */
  step: number | bigint;
  /** 1 by default. Usually the number of examples. */
  weight?: number;
  /** A named sender counts once in a round. */
  sender?: number;
}

export type Applied = { status: "accepted" | "duplicate" } | { status: "stale"; current: number };

export interface Round {
  step: number;
  /** Its contributions, which can be more than the take asked for, and their total weight. */
  count: number;
  weight: number;
}

export interface DenseSum<D extends SumType = "f32"> {
  data: Elements<D>;
  shape: number[];
}

export interface SparseSum<D extends SumType = "f32"> extends DenseSum<D> {
  /** Ascending. */
  indices: number[];
  denseShape: Shape;
}

type Declared = SparseOptions & { sparse?: boolean };

/** The dtypes that each kind of sum takes, and the arrays that can hold each of those. */
const TAKES = { f32: ["f32", "f16", "bf16"], f64: ["f64"] } as const;
const HALVES = ["Uint16Array", "Float16Array"];
const ARRAYS = { f16: HALVES, bf16: HALVES, f32: ["Float32Array"], f64: ["Float64Array"] };

const OPTIONS = ["dtype", "reduction", "guards", "expecting", "takes", "senders"];
const DENSE = ["shape", "capacity"];
const SPARSE = [...DENSE, "wholeRoundMean"];

const machineOf = behind<core.Accumulator>(() => BaseAccumulator, "an accumulator");

/** What dense, sparse and named accumulators share. */
export abstract class BaseAccumulator<In, Out> extends Resource {
  readonly #waits = new Waits();
  readonly #alarm = new Alarm(() => {
    machineOf(this).handle_timeout(now());
    this.#settle(true);
  });
  readonly #dtype: SumType;
  readonly #named: boolean;
  /** By name, each tensor's position among the declarations, and whether it is sparse. */
  readonly #tensors = new Map<string, { position: number; isSparse: boolean }>();

  protected constructor(options: AccumulatorOptions, tensors: [string, Declared][], named: boolean) {
    super();
    const { dtype = "f32", reduction = "mean", guards = true, takes = 256, senders = 1 << 16, expecting = 0 } = options;
    this.#dtype = choice(dtype, "dtype", ["f32", "f64"]);
    this.#named = named;
    const mean = choice(reduction, "reduction", ["mean", "sum"]) === "mean";
    const room = [
      whole(takes, "takes", 1 << 20, 1),
      whole(senders, "senders", 1 << 24),
      whole(expecting, "expecting", senders),
    ] as const;
    const declared = tensors.map(([name, tensor], position): core.Declaration => {
      const { shape, sparse, wholeRoundMean, capacity = MOST } = object(tensor, name);
      if (named) known(tensor, name, ["sparse", ...(sparse ? SPARSE : DENSE)], OF_TENSORS);
      this.#tensors.set(name, { position, isSparse: !!sparse });
      return {
        name,
        dtype: this.#dtype,
        shape: shape ? checkShape(shape) : undefined,
        sparse: !!sparse,
        wholeRoundMean: !!wholeRoundMean,
        capacity: whole(capacity, "capacity"),
      };
    });
    own(this, () => new core.Accumulator(declared, mean, !!guards, ...room));
  }

  /**
   * Adds a copy of a gradient to the open round, and serves the first take if that is now enough.
   * A gradient that is refused throws, and changes nothing.
   */
  apply(gradient: In, contribution: Contribution): Applied {
    machineOf(this);
    const {
      step,
      weight = 1,
      sender,
    } = known(object(contribution, "the contribution"), "apply", ["step", "weight", "sender"]);
    const about = [
      long(step, "step", true),
      real(weight, "weight"),
      sender === undefined ? sender : whole(sender, "sender"),
    ] as const;
    const parts = this.#named
      ? entries(gradient as Record<string, unknown>, "the gradients")
      : [["", gradient] as const];
    const given = parts
      .filter(([, part]) => part !== undefined || !this.#named)
      .map(([name, part]) => this.#part(name, part));
    let status;
    try {
      status = machineOf(this).apply(given, ...about);
    } catch (error) {
      // A lone tensor has the empty name.
      if (error instanceof TallygradError) error.message = error.message.replace(/^: /, "");
      throw error;
    }
    this.#settle();
    return status === "stale" ? { status, current: this.step } : { status };
  }

  /**
   * Waits for a round of at least `count` contributions. Takes are served in order. One that is
   * aborted or times out consumes nothing, and a timeout's `shortfall` names the missing senders.
   */
  async take(count: number, options: WaitOptions = {}): Promise<Round & Out> {
    const { signal, timeout } = known(options, "take", WAIT);
    const machine = machineOf(this);
    checkSignal(signal);
    const ticket = machine.take(whole(count, "count"), micros(timeout) + now());
    const abandon = (): void => {
      machine.abandon(ticket);
      this.#settle(true);
    };
    const round = this.#waits.until(ticket, () => this.#round(machine.poll_take(ticket)), { signal }, abandon);
    this.#settle(timeout !== undefined);
    return round;
  }

  /** The step that contributions must have. Each round that is taken adds one. */
  get step(): number {
    return machineOf(this).step();
  }

  set step(step: number | bigint) {
    machineOf(this).set_step(long(step, "step", true));
  }

  /** The contributions in the open round. */
  get count(): number {
    return machineOf(this).count();
  }

  /** What has become of all contributions so far. */
  get counters(): Record<"accepted" | "stale" | "duplicate" | "refused", number> {
    return machineOf(this).counters();
  }

  /** The senders that are expected or were in an earlier round, and are not in this one. */
  get missing(): number[] {
    return machineOf(this).missing();
  }

  /** Fails every waiting take and every later call, with `reason` as the cause. */
  close(reason: unknown = new TallygradError("closed", "the accumulator has been closed")): void {
    machineOf(this).close(reason);
    this.#settle();
  }

  override free(): void {
    this.#waits.failAll(freed());
    this.#alarm.set();
    super.free();
  }

  #part(name: string, part: unknown): core.Gradient {
    const label = name || "the gradient";
    const { data, dtype, shape, indices, denseShape } = (
      kindOf(part) || Array.isArray(part)
        ? { data: part }
        : known(object(part as object, label), label, ["data", "dtype", "shape", "indices", "denseShape"], OF_TENSORS)
    ) as SparseGradient & { dtype?: string };
    const { position, isSparse } = this.#tensors.get(name) ?? refuse(`${name}: no tensor has this name`);
    const given = kindOf(data) === "Float16Array" ? "f16" : dtype;
    const type = choice(given === undefined ? this.#dtype : given, `the dtype of ${label}`, TAKES[this.#dtype]);
    typed(data, label, ...ARRAYS[type]);
    if (isSparse === !indices) refuse(`${label} must have ${indices ? "no " : ""}indices`);
    if (indices && !Array.isArray(indices)) typed(indices, "indices", "Int32Array", "Uint32Array", "BigInt64Array");
    return {
      tensor: position,
      dtype: type,
      data,
      shape: shape ? checkShape(shape) : undefined,
      indices: indices ? BigInt64Array.from(indices as number[], (at) => long(at, "an index", true)) : undefined,
      denseShape: denseShape ? checkShape(denseShape) : undefined,
    };
  }

  #round(taken: core.Round | undefined): (Round & Out) | undefined {
    if (!taken) return undefined;
    const { sums, ...round } = taken;
    return { ...round, ...((this.#named ? { tensors: Object.fromEntries(sums) } : sums[0]![1]) as Out) };
  }

  /** Finding the next deadline walks the queue, so it is done only if that may have changed. */
  #settle(changed = false): void {
    const machine = machineOf(this);
    for (let ticket; (ticket = machine.poll_settled()) !== undefined; changed = true) this.#waits.wake(ticket);
    if (changed) this.#alarm.set(machine.poll_at());
  }
}

/**
 * Averages dense gradients from many senders, round by round.
 *
 * ```js
 * const mean = new Accumulator({ shape: [2] });
 * const round = mean.take(2, { signal: AbortSignal.timeout(1000) });
 * mean.apply(Float32Array.of(2, 0), { step: 0 }).status; // "accepted", "stale" or "duplicate"
 * mean.apply(Float32Array.of(6, 4), { step: 0, weight: 3 });
 * (await round).data; // [5, 3]
 * mean.free();
 * ```
 */
export class Accumulator<D extends SumType = "f32"> extends BaseAccumulator<Gradient<D>, DenseSum<D>> {
  constructor(options: AccumulatorOptions<D> & DenseOptions = {}) {
    super(known(options, "Accumulator", [...OPTIONS, ...DENSE]), [["", { ...options, sparse: false }]], false);
  }
}

/** Averages gradients that have only some of a tensor's rows. */
export class SparseAccumulator<D extends SumType = "f32"> extends BaseAccumulator<SparseGradient<D>, SparseSum<D>> {
  constructor(options: AccumulatorOptions<D> & SparseOptions = {}) {
    super(known(options, "SparseAccumulator", [...OPTIONS, ...SPARSE]), [["", { ...options, sparse: true }]], false);
  }
}

export interface NamedOptions {
  tensors: Record<string, (DenseOptions & { sparse?: false }) | (SparseOptions & { sparse: true })>;
}

export interface NamedSums<D extends SumType = "f32"> {
  /** A tensor that nobody sent is absent. */
  tensors: Record<string, DenseSum<D> & Partial<SparseSum<D>>>;
}

/** Averages several tensors by name. A contribution may leave some out, and is accepted or refused whole. */
export class NamedAccumulator<D extends SumType = "f32"> extends BaseAccumulator<
  Record<string, Gradient<D> | SparseGradient<D> | undefined>,
  NamedSums<D>
> {
  constructor(options: AccumulatorOptions<D> & NamedOptions) {
    super(
      known(options, "NamedAccumulator", [...OPTIONS, "tensors"]),
      entries<Declared>(options?.tensors, "tensors"),
      true,
    );
  }
}
