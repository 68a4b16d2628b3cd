import * as core from "../generated/core.js";
import { long, object, typed, whole } from "./check.js";
import { Resource, behind, own } from "./resource.js";
import { type Tensor, type TensorLike, type TensorType, toTensors } from "./tensor.js";

export interface RunOptions {
  /** For dropout. */
  seed?: number | bigint;
  /** Receives what the program sent to its outfeed, in order, once it has finished. */
  onOutfeed?: (consumer: number, array: Tensor) => void;
}

export const programOf = behind<core.Program>(() => Program, "a program");

export const wrapProgram = (program: core.Program): Program =>
  own(Object.create(Program.prototype) as Program, () => program);

/** A compiled and verified program. It gives the same bits as on any other host. */
export class Program extends Resource {
  /** Loads a program's file. */
  constructor(bytes: Uint8Array) {
    super();
    own(this, () => new core.Program(typed(bytes, "a program", "Uint8Array")));
  }

  get arguments(): TensorType[] {
    return programOf(this).argument_types();
  }

  get outputs(): TensorType[] {
    return programOf(this).output_types();
  }

  /** Its file. */
  bytes(): Uint8Array<ArrayBuffer> {
    return programOf(this).bytes();
  }

  /** The working memory of a run with so many rows. */
  arenaBytes(rows = 0): number {
    return 4 * programOf(this).arena_len(whole(rows, "rows"));
  }

  /** Runs it on this thread. */
  run(args: readonly TensorLike[], options: RunOptions = {}): Tensor[] {
    const { seed = 0, onOutfeed } = object(options, "the options");
    const tensors = toTensors(args, "argument");
    const { outputs, items } = programOf(this).run(tensors, long(seed, "seed"));
    for (const [consumer, array] of items) onOutfeed?.(consumer, array);
    return outputs;
  }
}
