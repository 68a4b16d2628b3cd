// The command line's reader of data, which is a wasm module of its own. The first call fetches it.

import instantiate, * as data from "../generated/data.js";
import { choice, flag, optional, text, texts, typed, whole } from "./check.js";
import { type WasmSource, loader } from "./compile.js";
import { TallygradError, describe, refuse } from "./errors.js";
import { placeholders } from "./labels.js";
import type { Scaling } from "./settings.js";

/** The largest file that is read. */
export const MOST_BYTES = 256 << 20;

/** The command line's flags of the same names. What is not given is detected, and a message names it as the flag. */
export interface ReadOptions {
  /** What errors and notices call the file. */
  name?: string | undefined;
  /** The column or the array of labels, if it has another name than it had. */
  label?: string | undefined;
  /** Further cells that stand for a missing one, such as `"-9999"`, and usual ones that do not, such as `"NA"`. */
  missing?: readonly string[] | undefined;
  notMissing?: readonly string[] | undefined;
  /** The columns that give each row's group and its time, for a split. */
  group?: string | readonly string[] | undefined;
  time?: string | readonly string[] | undefined;
  /** One ASCII character. */
  delimiter?: string | undefined;
  decimal?: "point" | "comma" | undefined;
  /** Whether the first row names the columns, and the lines above it. */
  header?: boolean | undefined;
  skip?: number | undefined;
  /** The package's `data.wasm`, if that is not beside its scripts. */
  wasm?: WasmSource | undefined;
}

export const READ_OPTIONS = [
  "name",
  "label",
  "missing",
  "notMissing",
  "group",
  "time",
  "delimiter",
  "decimal",
  "header",
  "skip",
  "wasm",
];

/** What else module-data/src/lib.rs is told, which the caller has checked. */
export interface Reading {
  name: string;
  /** Without one, the file's content decides. */
  kind?: "table" | "arrays" | undefined;
  purpose: "training" | "testing" | "prediction";
  schema?: string | undefined;
  scaling?: Scaling | undefined;
  task?: string | undefined;
  inputs?: [name: string, shape: (number | null)[], isInteger: boolean][];
}

const load = loader((module) => instantiate({ module_or_path: module }));

/** Loads the module, and gives the errors of `call` their codes. */
export async function withReader<T>(wasm: WasmSource | undefined, call: () => T): Promise<T> {
  await load(wasm ?? new URL("./data.wasm", import.meta.url));
  try {
    return call();
  } catch (cause) {
    const code = cause instanceof WebAssembly.RuntimeError ? "internal" : "invalid_argument";
    throw new TallygradError(code, describe(cause), { cause });
  }
}

export async function read(bytes: Uint8Array, reading: Reading, options: ReadOptions): Promise<data.Read> {
  const { name = reading.name, label, missing = [], notMissing = [], group = [], time = [], delimiter } = options;
  if (delimiter !== undefined && !/^[\t -~]$/.test(delimiter)) refuse("delimiter must be one ASCII character");
  const told = JSON.stringify({
    ...reading,
    name: text(name, "name"),
    label: optional(label, "label", text),
    missing: texts(missing, "missing"),
    not_missing: texts(notMissing, "notMissing"),
    group: texts([group].flat(), "group"),
    time: texts([time].flat(), "time"),
    delimiter: optional(delimiter, "delimiter", text)?.charCodeAt(0),
    decimal: optional(options.decimal, "decimal", (mark, key) => choice(mark, key, ["point", "comma"])),
    header: optional(options.header, "header", flag),
    skip: optional(options.skip, "skip", whole),
  });
  if (typed(bytes, "the file", "Uint8Array").length > MOST_BYTES)
    refuse(`${name}: the file is larger than the limit of ${MOST_BYTES >> 20} MiB`, "resource_exhausted");
  const found = await withReader(options.wasm, () => data.read(bytes, told));
  if (reading.purpose === "prediction") placeholders.add(found.rows.labels);
  return found;
}
