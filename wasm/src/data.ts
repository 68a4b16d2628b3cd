/**
 * Reads a table or NumPy's arrays with the command line's own reader, which is a wasm module of its own.
 * @module
 */

import { choice, each, known, object, optional, text, whole } from "./check.js";
import { refuse } from "./errors.js";
import type { Rows } from "./mqtt/rows.js";
import { READ_OPTIONS, type ReadOptions, type Reading, read } from "./reader.js";
import { type Scaling, checkScaling } from "./settings.js";

export { TallygradError } from "./errors.js";
export { MOST_BYTES, type ReadOptions } from "./reader.js";

export interface TableOptions extends ReadOptions {
  /** That of the model file or the plan. The rows stay unscaled, but those far from the training rows get a notice. */
  scaling?: Scaling | undefined;
  /**
   * For `"prediction"` no row needs a label, and the rows cannot be trained on. A file with `x_train` and `x_test` gives
   * the first for `"training"`, which is the default, and else the second.
   */
  purpose?: Reading["purpose"] | undefined;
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
  /** What the labels are, in spite of their dtype. */
  task?: "classification" | "multilabel" | "regression" | undefined;
}

export interface ArrayRows extends Table {
  outputs: number;
  /** The schema that was given or inferred, by which other files can be read alike. */
  schema: string;
}

const OPTIONS = [...READ_OPTIONS, "scaling", "purpose"];

function checkReading({ scaling, purpose = "training" }: TableOptions): Pick<Reading, "scaling" | "purpose"> {
  return {
    scaling: scaling && checkScaling(scaling),
    purpose: choice(purpose, "purpose", ["training", "testing", "prediction"]),
  };
}

/**
 * The rows of a CSV or TSV file that have a label, unscaled and in order. The `schema` is that of a run's
 * plan or of a model file, and says how columns become features and labels.
 */
export async function readTable(bytes: Uint8Array, schema: string, options: TableOptions = {}): Promise<Table> {
  const reading = checkReading(known(options, "readTable", OPTIONS));
  if (!text(schema, "the schema")) refuse("there is no schema: `tallygrad serve` and `tallygrad train` write one");
  const { rows, outputs, classes } = await read(
    bytes,
    { ...reading, name: "the table", kind: "table", schema },
    options,
  );
  return { ...rows, ...(outputs > 1 && { outputs }), ...(classes.length > 0 && { classes }) };
}

/**
 * The rows of NumPy's `.npz` or `.npy`, unscaled and in order, as `Examples` takes them. The file has `x`, or an array
 * for each of the model's inputs, and `y`. Integer labels are classes, and float ones are numbers to predict.
 *
 * `new Examples(rows).split(0, seed)` puts them in the order in which `tallygrad train --test` takes them.
 */
export async function readArrays(bytes: Uint8Array, options: ArraysOptions = {}): Promise<ArrayRows> {
  const { schema: given, inputs = [], task } = known(options, "readArrays", [...OPTIONS, "schema", "inputs", "task"]);
  optional(given, "the schema", text);
  if (task !== undefined) choice(task, "task", ["classification", "multilabel", "regression"]);
  if (given && (options.inputs || task)) refuse("a schema has the inputs and the task, so give it or them");
  const reading = {
    ...checkReading(options),
    schema: given || undefined,
    task,
    inputs: each(inputs, "inputs", checkInput),
  };
  const { rows, outputs, schema } = await read(bytes, { ...reading, name: "the arrays", kind: "arrays" }, options);
  return { ...rows, outputs, schema };
}

function checkInput(input: ArrayInput): [string, (number | null)[], boolean] {
  const { name, shape, integer } = known(
    object(input, "each input"),
    "an input",
    ["name", "shape", "integer"],
    ["dtype"],
  );
  const sizes = each(shape, "an input's shape", (size) => (size === null ? size : whole(size, "a size", undefined, 1)));
  return [text(name, "an input's name"), sizes, Boolean(integer)];
}
