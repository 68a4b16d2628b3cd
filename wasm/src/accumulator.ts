import type * as wasm from "../generated/core.js";
import { MOST, choice, kindOf, long, object, real, typed, whole } from "./check.js";
import { TallygradError, refuse } from "./errors.js";
import { Resource, behind, freed, own } from "./resource.js";
import { type Pointer, encode } from "./host.js";
import { core } from "./runtime.js";
import { type Shape, type TensorType, dims } from "./tensor.js";
import { Alarm, type WaitOptions, Waits, checkSignal, micros, now } from "./wait.js";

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
type RawSum = [ArrayBuffer, TensorType, number[]?, TensorType?];
type RawRound = [number, number, number, [string, RawSum][]];

const machineOf = behind<Pointer<wasm.Accumulator>>(() => BaseAccumulator, "an accumulator");

/** What dense, sparse and named accumulators share. */
export abstract class BaseAccumulator<In, Out> extends Resource {
  readonly #waits = new Waits();
  readonly #alarm = new Alarm(() => {
    core.accumulator_handle_timeout(machineOf(this), now());
    this.#settle(true);
  });
  readonly #wide: boolean;
  readonly #named: boolean;
  readonly #declared: wasm.Declared[];
  /** Each tensor's name as bytes, since encoding it takes longer than adding a small one, and whether it is sparse. */
  readonly #tensors = new Map<string, [Uint8Array, boolean]>();

  protected constructor(options: AccumulatorOptions, tensors: [string, Declared][], named: boolean) {
    super();
    const {
      dtype = "f32",
      reduction = "mean",
      guards = true,
      takes = 256,
      senders = 1 << 16,
      expecting = 0,
    } = object(options, "the options");
    this.#wide = choice(dtype, "dtype", ["f32", "f64"]) === 1;
    this.#named = named;
    const mean = choice(reduction, "reduction", ["mean", "sum"]) === 0;
    const room = [
      whole(takes, "takes", 1 << 20, 1),
      whole(senders, "senders", 1 << 24),
      whole(expecting, "expecting", senders),
    ] as const;
    this.#declared = tensors.map(([name, tensor]) => {
      const { shape, sparse, wholeRoundMean, capacity = MOST } = object(tensor, name);
      this.#tensors.set(name, [encode(name), !!sparse]);
      return [
        name,
        this.#wide,
        shape ? dims(shape) : undefined,
        !!sparse,
        !!wholeRoundMean,
        whole(capacity, "capacity"),
      ];
    });
    own(this, () => core.accumulator_new(mean, !!guards, ...room, this.#declared));
  }

  /**
   * Adds a copy of a gradient to the open round, and serves the first take if that is now enough.
   * A gradient that is refused throws, and changes nothing.
   */
  apply(gradient: In, contribution: Contribution): Applied {
    const machine = machineOf(this);
    const { step, weight = 1, sender } = object(contribution, "the contribution");
    const about = [
      long(step, "step", true),
      real(weight, "weight"),
      sender === undefined ? sender : whole(sender, "sender"),
    ] as const;
    const parts = this.#named ? Object.entries(object(gradient as object, "the gradients")) : [["", gradient] as const];
    if (this.#named && Symbol.iterator in (gradient as object))
      refuse("the gradients must be an object with a key for each tensor");
    const given = parts
      .filter(([, part]) => part !== undefined || !this.#named)
      .map(([name, part]) => this.#part(name, part));
    let status;
    try {
      status = core.accumulator_apply(machine, ...about, given);
    } catch (error) {
      // A lone tensor has the empty name.
      if (error instanceof TallygradError) error.message = error.message.replace(/^: /, "");
      throw error;
    }
    this.#settle();
    return status === 1 ? { status: "stale", current: this.step } : { status: status ? "duplicate" : "accepted" };
  }

  /**
   * Waits for a round of at least `count` contributions. Takes are served in order. One that is
   * aborted or times out consumes nothing, and a timeout's `shortfall` names the missing senders.
   */
  async take(count: number, options: WaitOptions = {}): Promise<Round & Out> {
    const [machine, { signal, timeout }] = [machineOf(this), object(options, "the options")];
    checkSignal(signal);
    const ticket = core.accumulator_take(machine, whole(count, "count"), micros(timeout) + now(), this.#declared);
    const abandon = (): void => {
      core.accumulator_abandon(machine, ticket);
      this.#settle(true);
    };
    const round = this.#waits.until(
      ticket,
      () => this.#round(core.accumulator_poll_take(machine, ticket)),
      { signal },
      abandon,
    );
    this.#settle(timeout !== undefined);
    return round;
  }

  /** The step that contributions must have. Each round that is taken adds one. */
  get step(): number {
    return core.accumulator_counts(machineOf(this))[0];
  }

  set step(step: number | bigint) {
    core.accumulator_set_step(machineOf(this), long(step, "step", true));
  }

  /** The contributions in the open round. */
  get count(): number {
    return core.accumulator_counts(machineOf(this))[1];
  }

  /** What has become of all contributions so far. */
  get counters(): Record<"accepted" | "stale" | "duplicate" | "refused", number> {
    const [, , accepted, stale, duplicate, refused] = core.accumulator_counts(machineOf(this));
    return { accepted, stale, duplicate, refused };
  }

  /** The senders that are expected or were in an earlier round, and are not in this one. */
  get missing(): number[] {
    return core.accumulator_missing(machineOf(this));
  }

  /** Fails every waiting take and every later call, with `reason` as the cause. */
  close(reason: unknown = new TallygradError("closed", "the accumulator has been closed")): void {
    core.accumulator_close(machineOf(this), reason);
    this.#settle();
  }

  override free(): void {
    this.#waits.failAll(freed());
    this.#alarm.set();
    super.free();
  }

  #part(name: string, part: unknown): wasm.Part {
    const label = name || "the gradient";
    const { data, dtype, shape, indices, denseShape } = (
      kindOf(part) || Array.isArray(part) ? { data: part } : object(part, label)
    ) as SparseGradient & { dtype?: string };
    const [encoded, isSparse] = this.#tensors.get(name) ?? refuse(`${name}: no tensor has this name`);
    const half = kindOf(data) === "Float16Array" ? "f16" : dtype;
    const encoding =
      half === undefined ? 0 : choice(half, `the dtype of ${label}`, this.#wide ? ["f64"] : ["f32", "f16", "bf16"]);
    typed(
      data,
      label,
      ...(encoding ? ["Uint16Array", "Float16Array"] : [this.#wide ? "Float64Array" : "Float32Array"]),
    );
    if (isSparse === !indices) refuse(`${label} must have ${indices ? "no " : ""}indices`);
    if (indices && !Array.isArray(indices)) typed(indices, "indices", "Int32Array", "Uint32Array", "BigInt64Array");
    const rows = indices && BigInt64Array.from(indices as number[], (index) => long(index, "an index", true));
    return [
      encoded,
      data,
      encoding,
      shape ? dims(shape) : undefined,
      rows || undefined,
      denseShape ? dims(denseShape) : undefined,
    ];
  }

  #round(raw: RawRound | undefined): (Round & Out) | undefined {
    if (!raw) return undefined;
    const [step, count, weight, rawSums] = raw;
    const sums = rawSums.map(([name, [bytes, { shape }, indices, dense]]) => {
      const data = new (this.#wide ? Float64Array : Float32Array)(bytes);
      return [name, dense ? { data, shape, indices, denseShape: dense.shape } : { data, shape }] as const;
    });
    return { step, count, weight, ...((this.#named ? { tensors: Object.fromEntries(sums) } : sums[0]![1]) as Out) };
  }

  /** Finding the next deadline walks the queue, so it is done only if that may have changed. */
  #settle(changed = false): void {
    const machine = machineOf(this);
    for (let ticket; (ticket = core.accumulator_poll_settled(machine)) !== undefined; changed = true)
      this.#waits.wake(ticket);
    if (changed) this.#alarm.set(core.accumulator_poll_at(machine));
  }
}

/** Averages dense gradients from many senders, round by round. */
export class Accumulator<D extends SumType = "f32"> extends BaseAccumulator<Gradient<D>, DenseSum<D>> {
  constructor(options: AccumulatorOptions<D> & DenseOptions = {}) {
    super(options, [["", { ...options, sparse: false }]], false);
  }
}

/** Averages gradients that have only some of a tensor's rows. */
export class SparseAccumulator<D extends SumType = "f32"> extends BaseAccumulator<SparseGradient<D>, SparseSum<D>> {
  constructor(options: AccumulatorOptions<D> & SparseOptions = {}) {
    super(options, [["", { ...options, sparse: true }]], false);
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
    super(options, Object.entries(object(options?.tensors, "tensors")), true);
  }
}
