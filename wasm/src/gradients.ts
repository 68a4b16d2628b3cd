// Your own model's side of a training step: named arrays to and from the flat vectors.

import { object, real, typed } from "./check.js";
import { refuse } from "./errors.js";
import type { Tensor } from "./tensor.js";

/** One named tensor, and its place in the flat vector of weights. */
export interface Parameter {
  name: string;
  shape: number[];
  start: number;
  end: number;
}

/** One replica's share of a step. */
export interface Batch {
  /** Each parameter's elements. They must not be changed, or kept after the call. */
  weights: Record<string, Float32Array>;
  /** Its rows of each column of the data. Examples have two: features and labels. */
  columns: Tensor[];
  rows: number;
  step: number;
  replica: number;
  /** For randomness. Take none from elsewhere, and the result is the same on any number of workers. */
  seed: bigint;
}

export interface Gradients {
  /** The mean loss over the rows. */
  loss: number;
  /** Its gradient by name, in any order. The optimizer passes over a tensor that no replica gave. */
  gradients: Record<string, Float32Array | undefined>;
}

/** What a worker module exports to be trained. */
export type GradientFunction = (batch: Batch) => Gradients | Promise<Gradients>;

/** Views of a flat vector. */
export function byName(parameters: readonly Parameter[], flat: Float32Array): Record<string, Float32Array> {
  return Object.fromEntries(parameters.map(({ name, start, end }) => [name, flat.subarray(start, end)]));
}

/** Writes named arrays to a flat vector, and gives 1 for each parameter that was among them, or 0. */
export function flatten(parameters: readonly Parameter[], named: Gradients["gradients"], flat: Float32Array): number[] {
  if (Symbol.iterator in object(named, "the tensors")) refuse("the tensors must be an object with a key for each");
  const given = new Map(Object.entries(named));
  const present = parameters.map(({ name, start, end }) => {
    const values = given.get(name);
    given.delete(name);
    if (values === undefined) flat.fill(0, start, end);
    else if (typed(values, name, "Float32Array").length === end - start) flat.set(values, start);
    else refuse(`${name}: expected ${end - start} elements, found ${values.length}`);
    return values ? 1 : 0;
  });
  for (const name of given.keys()) refuse(`${name}: no tensor has this name`);
  return present;
}

/** Writes the gradient and then the flags of its optional tensors, and gives the loss. */
export function writeGradients(parameters: readonly Parameter[], result: Gradients, words: Float32Array): number {
  words.set(flatten(parameters, object(result, "the result").gradients, words), parameters.at(-1)!.end);
  return real(result.loss, "the loss");
}
