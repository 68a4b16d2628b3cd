// From an array for each of a model's inputs to flat rows.

import { each, kindOf, known, list, object, text, typed, wholes } from "../check.js";
import { refuse } from "../errors.js";
import { MOST_EXACT, type Numbers } from "../numbers.js";
import { elements } from "../tensor.js";

/** One input's part of a row. */
export interface OnnxInput {
  name: string;
  /** Its type in the file, such as `"f32"` or `"i64"`. */
  dtype: string;
  /** Its dimensions without the batch. */
  shape: number[];
}

export interface Outline {
  /** A row's parts, in order. */
  inputs: OnnxInput[];
  /** The shape of one row of the first output. */
  outputShape: number[];
}

/** A typed array of any kind, row after row. With a `shape`, whose first dimension is the rows, that is checked too. */
export type InputArray = Numbers | { data: Numbers; shape?: readonly number[] | undefined };

function partOf({ name, dtype, shape }: OnnxInput, given: InputArray): { data: Numbers; width: number } {
  const array: Exclude<InputArray, Numbers> = ArrayBuffer.isView(given)
    ? { data: given }
    : Array.isArray(given)
      ? { data: given as never }
      : known(object(given, name), name, ["data", "shape"], ["dtype"]);
  const [{ data }, width] = [array, elements([...wholes(shape, `the shape of ${name}`)])];
  typed(data, name, kindOf(data) || "typed array");
  if (array.shape && `${list(array.shape, "a shape")}` !== `${[data.length / width, ...shape]}`)
    refuse(`${name} has the shape [${array.shape}] and ${data.length} elements, but a row must be [${shape}]`);
  if (data.length % width !== 0) refuse(`${name} has ${data.length} elements, which are not rows of [${shape}]`);
  const isFloat = /^b?f/.test(dtype);
  for (let at = 0; !isFloat && at < data.length; at++) {
    const value = Number(data[at]);
    if (!Number.isInteger(value) || Math.abs(value) > MOST_EXACT)
      refuse(`${name} takes whole numbers of at most ${MOST_EXACT}, not ${data[at]}`);
  }
  return { data, width };
}

/** The rows of an imported model, for `new Examples({ ...rows, labels })`, from an array for each input by its name. */
export function joinInputs(
  inputs: readonly OnnxInput[],
  arrays: Record<string, InputArray>,
): { width: number; features: Float32Array<ArrayBuffer> } {
  const names = each(inputs, "the inputs", (input) => text(object(input, "an input").name, "an input's name"));
  const given = ArrayBuffer.isView(arrays) ? [] : Object.keys(object(arrays, "the arrays"));
  if (given.length !== names.length || !names.every((name) => given.includes(name)))
    refuse(`the model takes { ${names.join(", ")} }, not { ${given.join(", ")} }`);
  const parts = inputs.map((input) => partOf(input, arrays[input.name]!));
  const counts = parts.map(({ data, width }) => data.length / width);
  const [rows = 0] = counts;
  const other = counts.findIndex((count) => count !== rows);
  if (other >= 0) refuse(`${names[0]} has ${rows} rows, but ${names[other]} has ${counts[other]}`);

  const width = parts.reduce((sum, part) => sum + part.width, 0);
  const features = new Float32Array(rows * width);
  for (let row = 0, to = 0; row < rows; row++) {
    for (const { data, width: length } of parts) {
      for (let at = row * length; at < (row + 1) * length; at++) features[to++] = Number(data[at]);
    }
  }
  return { width, features };
}
