/**
 * Reads a table or NumPy's arrays with the command line's own reader, which is a wasm module of its own.
 * @module
 */

import instantiate, { ArrayOptions, type Read, read_arrays, read_table } from "../generated/data.js";
import { choice, each, known, object, text, typed, whole } from "./check.js";
import { TallygradError, describe, refuse } from "./errors.js";
import type { Rows } from "./mqtt/rows.js";
import { type WasmSource, loader } from "./compile.js";

export { TallygradError } from "./errors.js";

/** The largest file that {@link readTable} or {@link readArrays} takes. */
export const MOST_BYTES = 256 << 20;

export interface TableOptions {
  /** What errors and notices call the file. */
  name?: string | undefined;
  /** The package's `data.wasm`, if that is not beside its scripts. */
  wasm?: WasmSource | undefined;
}

export interface Table extends Rows {
  /** What was skipped, guessed or filled in. Like an error's message, it can quote the file. */
  notices: string[];
}

/** One of a model's inputs. */
export interface ArrayInput {
  name: string;
  /** The shape of one row, with `null` where the data decides. */
  shape: readonly (number | null)[];
  /** Whether a fraction is refused. */
  integer?: boolean | undefined;
}

export interface ArraysOptions extends TableOptions {
  /** That of a run's plan or of a model file. */
  schema?: string | undefined;
  /** What the model takes, if there is no schema. With neither, `x` can have any shape. */
  inputs?: readonly ArrayInput[] | undefined;
  /** The array of labels, if that is not `y`. */
  label?: string | undefined;
  /** What the labels are, in spite of their dtype. */
  task?: "classification" | "regression" | undefined;
  /**
   * A file with `x_train` and `x_test` gives the first for `"training"`, which is the default, and else the second. For
   * `"prediction"` it needs no labels, and those that come back are zeros.
   */
  purpose?: "training" | "testing" | "prediction" | undefined;
}

export interface ArrayRows extends Table {
  outputs: number;
  /** The schema that was given or inferred, by which other files can be read alike. */
  schema: string;
}

const load = loader((module) => instantiate({ module_or_path: module }));

/**
 * The rows of a CSV or TSV file that have a label, unscaled and in order. The `schema` is that of a run's
 * plan or of a model file, and says how columns become features and labels.
 */
export async function readTable(bytes: Uint8Array, schema: string, options: TableOptions = {}): Promise<Table> {
  const { name = "the table", wasm } = known(options, "readTable", ["name", "wasm"]);
  text(name, "name");
  if (!text(schema, "the schema")) refuse("there is no schema: `tallygrad serve` and `tallygrad train` write one");
  const [width, features, labels, notices] = await read(bytes, "the table", name, wasm, () =>
    read_table(name, bytes, schema),
  );
  return { width, features, labels, notices };
}

/**
 * The rows of NumPy's `.npz` or `.npy`, unscaled and in order, as `Examples` takes them. The file has `x`, or an array
 * for each of the model's inputs, and `y`. Integer labels are classes, and float ones are numbers to predict.
 */
export async function readArrays(bytes: Uint8Array, options: ArraysOptions = {}): Promise<ArrayRows> {
  known(options, "readArrays", ["name", "wasm", "schema", "inputs", "label", "task", "purpose"]);
  const { name = "the arrays", wasm, schema: given, inputs = [], label, task, purpose = "training" } = options;
  text(name, "name");
  choice(purpose, "purpose", ["training", "testing", "prediction"]);
  if (given !== undefined) text(given, "the schema");
  if (label !== undefined) text(label, "label");
  if (task !== undefined) choice(task, "task", ["classification", "regression"]);
  if (given && (options.inputs || task)) refuse("a schema has the inputs and the task, so give it or them");
  const checked = each(inputs, "inputs", checkInput);
  const [width, features, labels, notices, outputs, schema] = await read(bytes, "the file", name, wasm, () => {
    const told = new ArrayOptions(label, task && task === "regression");
    for (const input of checked) told.add_input(...input);
    return read_arrays(name, bytes, given || undefined, purpose, told);
  });
  return { width, features, labels, outputs, schema, notices };
}

function checkInput(input: ArrayInput): [string, Uint32Array, boolean] {
  const { name, shape, integer } = object(input, "each input");
  const sizes = each(shape, "an input's shape", (size) => (size === null ? 0 : whole(size, "a size", undefined, 1)));
  return [text(name, "an input's name"), new Uint32Array(sizes), Boolean(integer)];
}

/** Loads the module, checks the file, and gives the errors of `call` their codes. */
async function read(
  bytes: Uint8Array,
  what: string,
  name: string,
  wasm: WasmSource | undefined,
  call: () => Read,
): Promise<Read> {
  await load(wasm ?? new URL("./data.wasm", import.meta.url));
  if (typed(bytes, what, "Uint8Array").length > MOST_BYTES)
    refuse(`${name}: the file is larger than the limit of ${MOST_BYTES >> 20} MiB`, "resource_exhausted");
  try {
    return call();
  } catch (cause) {
    const code = cause instanceof WebAssembly.RuntimeError ? "internal" : "invalid_argument";
    throw new TallygradError(code, describe(cause), { cause });
  }
}
