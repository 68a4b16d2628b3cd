import * as core from "../generated/core.js";
import { known, long, typed, whole } from "./check.js";
import { Resource, behind, own } from "./resource.js";
import { type Tensor, type TensorLike, type TensorType, elements, toTensors } from "./tensor.js";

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
    const { seed = 0, onOutfeed } = known(options, "run", ["seed", "onOutfeed"]);
    const tensors = toTensors(args, "argument");
    const { outputs, items } = programOf(this).run(tensors, long(seed, "seed"));
    for (const [consumer, array] of items) onOutfeed?.(consumer, array);
    return outputs;
  }
}

/** The working memory of the rows that run at once, unless one row or the weights need more. */
const PIECE_BYTES = 16 << 20;

/** The first output of a prediction for so many `rows`, of which `inputs` gives some at a time. */
export function runByRows(
  program: Program,
  weights: Float32Array,
  rows: number,
  inputs: (start: number, end: number) => Tensor[],
): Tensor {
  const types = [...program.arguments.slice(1), program.outputs[0]!];
  const run = (start: number, end: number): Tensor => program.run([weights, ...inputs(start, end)])[0]!;
  if (types.some(({ shape }) => shape[0] !== null)) return run(0, rows);
  const widths = types.map(({ shape }) => elements(shape.slice(1) as number[]));
  const rowBytes = widths.reduce((sum, width) => sum + 4 * width, program.arenaBytes(1) - program.arenaBytes(0));
  const most = Math.ceil(Math.max(PIECE_BYTES, weights.byteLength) / rowBytes);
  const first = run(0, Math.min(most, rows));
  if (rows <= most) return first;
  const data = new (first.dtype === "f32" ? Float32Array : Int32Array)(rows * widths.at(-1)!);
  for (let start = 0; start < rows; start += most)
    data.set((start ? run(start, Math.min(start + most, rows)) : first).data, start * widths.at(-1)!);
  return { dtype: first.dtype, shape: [rows, ...first.shape.slice(1)], data };
}
