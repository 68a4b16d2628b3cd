import * as core from "../generated/core.js";
import { each, known, whole } from "./check.js";
import { refuse } from "./errors.js";
import { Resource, behind, freed, isLive, own } from "./resource.js";
import {
  OF_TENSORS,
  type Tensor,
  type TensorLike,
  type TensorType,
  cloneTensor,
  toTensor,
  checkType,
} from "./tensor.js";
import { WAIT, type WaitOptions, Waits } from "./wait.js";

/** What is known of a tensor before it exists. A value that does not fit is refused. */
export interface Declaration extends Partial<TensorType> {
  /** The only device that can read it. */
  device?: number;
}

/** A launcher, with the promises that wait on it. */
export class Table {
  readonly machine: core.Launcher;
  readonly waits = new Waits();
  /** Starts the parts that can now run. */
  advance = (): void => {};

  constructor(machine: core.Launcher) {
    this.machine = machine;
  }

  /** Follows every change. */
  settle(): void {
    this.advance();
    for (let id; (id = this.machine.poll_settled()) !== undefined;) this.waits.wake(id);
  }

  free(): void {
    this.waits.failAll(freed());
    this.machine.free();
  }
}

export const tableOf = behind<Table>(() => Handles, "a table of handles");

const names = new WeakMap<Handle, [Handles, bigint]>();

export function handleFor(handles: Handles, id: bigint): Handle {
  const handle = Object.create(Handle.prototype) as Handle;
  names.set(handle, [handles, id]);
  return handle;
}

/** A handle's table and number. With `handles`, it must be one of theirs. */
export function locate(handle: Handle, handles?: Handles): [Table, bigint] {
  const [owner, id] =
    names.get(handle) ?? refuse(handle instanceof Handle ? "the handle was used after free()" : "expected a handle");
  return handles && owner !== handles ? refuse("the handle is from another table") : [tableOf(owner), id];
}

/**
 * Names a tensor that is pending, ready or poisoned. Its place in the table is taken until it is freed.
 *
 * Free it promptly: the table has a fixed size, and the garbage collector cannot see it fill.
 */
export class Handle extends Resource {
  private constructor() {
    super();
  }

  /** Makes it ready, with a copy of `value`. Throws its poison, or if `value` does not fit the declaration. */
  set(value: TensorLike): void {
    const tensor = cloneTensor(toTensor(value));
    const [table, id] = locate(this);
    table.machine.set(id, tensor);
    table.settle();
  }

  /** Fails its waits and the work that depends on it, with `reason` as the cause. The first poison stays. */
  poison(reason: unknown): void {
    const [table, id] = locate(this);
    table.machine.poison(id, reason);
    table.settle();
  }

  /** Waits for a copy of the tensor. Rejects with its poison, or if it is deleted, donated or freed. */
  async value(options?: WaitOptions): Promise<Tensor> {
    const [table, id] = locate(this);
    return cloneTensor(await table.waits.until(id, () => table.machine.poll_value(id), options));
  }

  /** Waits for the shape, unless the declaration has all of it. */
  async shape(options?: WaitOptions): Promise<number[]> {
    const [table, id] = locate(this);
    return table.waits.until(id, () => table.machine.poll_shape(id), options);
  }

  /** Whether the tensor is there. Throws what `value` would reject with. */
  isReady(): boolean {
    const [table, id] = locate(this);
    return table.machine.poll_value(id) !== undefined;
  }

  /** Another owner of the same tensor, which must be freed too. */
  retain(): Handle {
    const [table, id] = locate(this);
    table.machine.retain(id);
    return handleFor(...names.get(this)!);
  }

  /** Makes the tensor unreadable for all its owners. They still free their handles. */
  delete(): void {
    const [table, id] = locate(this);
    table.machine.delete(id);
    table.settle();
  }

  /** Gives up this owner's share. The tensor goes when no owner and no launch needs it. */
  override free(): void {
    const [owner, id] = names.get(this) ?? [];
    names.delete(this);
    if (!owner || !isLive(owner)) return;
    const table = tableOf(owner);
    table.machine.release(id!);
    // An entry that is gone is no longer news.
    table.waits.wake(id);
    table.settle();
  }
}

export interface HandlesOptions {
  /** The room for live handles: 4,096 by default. */
  handles?: number;
}

/** A table of handles. */
export class Handles extends Resource {
  constructor(options?: HandlesOptions);
  /** @internal */
  constructor(options: HandlesOptions, devices: number, inFlightLimit: number);
  constructor(options: HandlesOptions = {}, devices = 0, inFlightLimit = 1) {
    super();
    const handles = whole(known(options, "Handles", ["handles"]).handles ?? 4096, "handles", 1 << 20, 1);
    const parts = devices && handles;
    own(this, () => new Table(new core.Launcher(devices, handles, parts, 4 * parts, inFlightLimit)));
  }

  /** A pending handle. */
  create(declaration: Declaration = {}): Handle {
    const { shape, dtype, device } = known(declaration, "a declaration", ["dtype", "shape", "device"], OF_TENSORS);
    if (dtype && !shape) refuse("a dtype must come with a shape");
    const type = shape ? checkType({ dtype, shape }) : undefined;
    return handleFor(this, tableOf(this).machine.create(type, device === undefined ? device : whole(device, "device")));
  }

  /** A ready handle, with a copy of `value`. */
  put(value: TensorLike, declaration?: Declaration): Handle {
    const handle = this.create(declaration);
    try {
      handle.set(value);
    } catch (error) {
      handle.free();
      throw error;
    }
    return handle;
  }

  /** Waits until none of `handles` is pending. Rejects with the first error in their order, not in time. */
  async values(handles: readonly Handle[], options?: WaitOptions): Promise<Tensor[]> {
    known(options, "values", WAIT);
    each(handles, "handles", (handle) => locate(handle, this));
    const outcomes = await Promise.allSettled(handles.map((handle) => handle.value(options)));
    return outcomes.map((outcome) => {
      if (outcome.status === "rejected") throw outcome.reason;
      return outcome.value;
    });
  }

  /** The places in use, with those of freed handles that a launch still needs. */
  get live(): number {
    return tableOf(this).machine.live();
  }
}
