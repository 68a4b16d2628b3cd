import type * as wasm from "../generated/core.js";
import { long, object, typed, whole } from "./check.js";
import { Resource, behind, own } from "./resource.js";
import type { Pointer } from "./host.js";
import { core } from "./runtime.js";
import { type Tensor, type TensorLike, type TensorType, copied, toTensors } from "./tensor.js";

export interface RunOptions {
  /** For dropout. */
  seed?: number | bigint;
  /** Receives what the program sent to its outfeed, in order, once it has finished. */
  onOutfeed?: (consumer: number, array: Tensor) => void;
}

export const programOf = behind<Pointer<wasm.Program>>(() => Program, "a program");

export const wrapProgram = (program: Pointer<wasm.Program>): Program =>
  own(Object.create(Program.prototype) as Program, () => program);

/** A compiled and verified program. It gives the same bits as on any other host. */
export class Program extends Resource {
  /** Loads a program's file. */
  constructor(bytes: Uint8Array) {
    super();
    own(this, () => core.program_load(typed(bytes, "a program", "Uint8Array")));
  }

  get arguments(): TensorType[] {
    return core.program_signature(programOf(this))[0];
  }

  get outputs(): TensorType[] {
    return core.program_signature(programOf(this))[1];
  }

  /** Its file. */
  bytes(): Uint8Array<ArrayBuffer> {
    return new Uint8Array(core.program_bytes(programOf(this)));
  }

  /** The working memory of a run with so many rows. */
  arenaBytes(rows = 0): number {
    return 4 * core.program_arena_len(programOf(this), whole(rows, "rows"));
  }

  /** Runs it on this thread. */
  run(args: readonly TensorLike[], options: RunOptions = {}): Tensor[] {
    const { seed = 0, onOutfeed } = object(options, "the options");
    const items = core.program_run(programOf(this), toTensors(args, "argument").map(copied), long(seed, "seed"));
    const outputs: Tensor[] = items.pop();
    for (const [consumer, array] of items) onOutfeed?.(consumer, array);
    return outputs;
  }
}
