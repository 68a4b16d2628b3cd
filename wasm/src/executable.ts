// One part of a launch, which runs the same on this thread as on a worker.

import { Program } from "./program.js";
import { type Tensor, type TensorLike, cloneTensor, toTensors } from "./tensor.js";

/** Which part of which launch is running. */
export interface Place {
  run: number;
  step: number;
  replica: number;
  partition: number;
  device: number;
  /** For randomness. It depends only on the launch's seed, the step, the replica and the partition. */
  seed: bigint;
}

export interface Context extends Place {
  /** Sends an item to the devices' outfeed, and waits while that is full. */
  send(consumer: number, arrays: readonly TensorLike[]): Promise<"queued" | "dropped">;
}

/** Your own code, as something to launch. The arguments are its own. */
export type LaunchFunction = (
  args: Tensor[],
  context: Context,
) => readonly TensorLike[] | Promise<readonly TensorLike[]>;

export async function execute(
  executable: LaunchFunction | Uint8Array,
  args: Tensor[],
  context: Context,
): Promise<Tensor[]> {
  if (typeof executable === "function") return toTensors(await executable(args, context), "output").map(cloneTensor);
  const [program, items] = [new Program(executable), [] as [number, Tensor][]];
  try {
    const outputs = program.run(args, { seed: context.seed, onOutfeed: (...item) => items.push(item) });
    for (const [consumer, array] of items) await context.send(consumer, [array]);
    return outputs;
  } finally {
    program.free();
  }
}
