/**
 * Reads a table with the command line's own reader, which is a wasm module of its own.
 * @module
 */

import instantiate, { read_table } from "../generated/data.js";
import { known, text, typed } from "./check.js";
import { TallygradError, describe, refuse } from "./errors.js";
import type { Rows } from "./mqtt/rows.js";
import { type WasmSource, loader } from "./compile.js";

export { TallygradError } from "./errors.js";

/** The largest file that {@link readTable} takes. */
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

const load = loader((module) => instantiate({ module_or_path: module }));

/**
 * The rows of a CSV or TSV file that have a label, unscaled and in order. The `schema` is that of a run's
 * plan or of a model file, and says how columns become features and labels.
 */
export async function readTable(bytes: Uint8Array, schema: string, options: TableOptions = {}): Promise<Table> {
  const { name = "the table", wasm } = known(options, "readTable", ["name", "wasm"]);
  text(name, "name");
  if (!text(schema, "the schema")) refuse("there is no schema: `tallygrad serve` and `tallygrad train` write one");
  await load(wasm ?? new URL("./data.wasm", import.meta.url));
  if (typed(bytes, "the table", "Uint8Array").length > MOST_BYTES)
    refuse(`${name}: the file is larger than the limit of ${MOST_BYTES >> 20} MiB`, "resource_exhausted");
  try {
    const [width, features, labels, notices] = read_table(name, bytes, schema);
    return { width, features, labels, notices };
  } catch (cause) {
    const code = cause instanceof WebAssembly.RuntimeError ? "internal" : "invalid_argument";
    throw new TallygradError(code, describe(cause), { cause });
  }
}
