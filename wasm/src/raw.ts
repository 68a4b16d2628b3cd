// A model file's way from rows as users have them to answers. Only the reader's module applies a schema, and only it
// reads text. Rows of numbers for a file with no schema do without it.

import * as core from "../generated/core.js";
import * as data from "../generated/data.js";
import { entries, kindOf, known } from "./check.js";
import { TallygradError, refuse } from "./errors.js";
import { Examples, dataOf, originOf } from "./examples.js";
import { farNotices } from "./far.js";
import { takesFloats } from "./fit.js";
import type { Task } from "./labels.js";
import { type ModelFile, modelOf } from "./model.js";
import { type Nested, type Numbers, flatten, isArray, shown } from "./numbers.js";
import { READ_OPTIONS, type ReadOptions, read, withReader } from "./reader.js";
import type { ExamplesOptions } from "./rows.js";
import { namesIn } from "./schema.js";
import { checkScaling } from "./settings.js";
import { elements } from "./tensor.js";

/** `null`, `undefined`, `NaN` and `""` are missing. */
export type Cell = string | number | bigint | boolean | Date | null | undefined;

/** Cells in the order of the training file, or by their columns' names; or an array for each input by its name. */
export type RawRow<Name extends PropertyKey = string> =
  readonly Cell[] | Nested | { readonly [K in Name]?: Cell | Nested };

/** Rows, the text of a CSV file, or the bytes of a CSV or a NumPy file. */
export type RawRows<Name extends PropertyKey = string> = readonly RawRow<Name>[] | string | Uint8Array;

export type RawOptions = ReadOptions;

type Only<T> = T &
  Partial<Record<Exclude<"label" | "confidence" | "labels" | "probabilities" | "value" | "values", keyof T>, never>>;

/** One row's class with its probability, its labels whose probability is above a half, or its quantities and the first of them. */
export type Prediction =
  | Only<{ label: string; confidence: number; probabilities: Record<string, number> }>
  | Only<{ labels: string[]; probabilities: Record<string, number> }>
  | Only<{ value: number; values: number[] }>;

export interface Predictions {
  /** One for each row, in order. */
  predictions: Prediction[];
  /** What was guessed or filled in, and what is far from the training rows. It can quote the rows. */
  notices: string[];
}

/** What a model with no schema gives. One with a loss of its own is judged by its labels' type. */
function targetOf({ model, classes = [] }: ModelFile): { task: Task; outputs: number; names: readonly string[] } {
  const { task: usual, targets, outputs } = modelOf(model).form();
  const task = usual ?? (targets[0]?.dtype === "i32" ? "classification" : "regression");
  if (classes.length > outputs) refuse(`the model gives ${outputs} scores, but has ${classes.length} classes`);
  const numbers = (): string[] => Array.from({ length: outputs }, (_, at) => `${at}`);
  return { task, outputs, names: task === "regression" ? [] : classes.length ? classes : numbers() };
}

function plainSchema(file: ModelFile): string {
  const [{ task, outputs, names }, { inputs }] = [targetOf(file), file.model];
  const width = inputs.reduce((sum, { shape }) => sum + elements(shape), 0);
  const named = inputs.flatMap((input) => (input.name ? [[input.name, input.shape, !takesFloats(input)]] : []));
  return data.plain_schema(JSON.stringify([width, named, task, outputs, names]));
}

/** Each row as an array of cells, and the names of those if it has any. */
function tableOf({ model }: ModelFile, rows: readonly RawRow[]): [cells: ArrayLike<unknown>[], header?: string[]] {
  const isPlain = isArray(rows[0]);
  const all = Array.from(rows, (row, at) => {
    if (typeof row !== "object" || !row) refuse(`row ${at} is ${shown(row)}, but each row is an array or an object`);
    return isArray(row) === isPlain ? row : refuse(`row ${at} and row 0 must both be arrays, or both objects`);
  });
  const inputs = model.inputs.flatMap(({ name, shape }) =>
    name === undefined ? [] : [[name, elements(shape)] as const],
  );
  if (isPlain) return [all.map((row, at) => flatten(row, `row ${at}`).values)];
  const records = all.map((row, at) => new Map(entries(row as Record<string, unknown>, `row ${at}`)));
  if (!inputs.some(([name]) => records[0]!.has(name))) {
    const header = [...new Set(records.flatMap((record) => [...record.keys()]))];
    return [records.map((record) => header.map((name) => record.get(name))), header];
  }
  const cellsOf = (record: Map<string, unknown>, at: number): unknown[] =>
    inputs.flatMap(([name, width]) => {
      const given = record.get(name) ?? refuse(`row ${at} lacks the input ${name}`);
      const { values } = flatten(isArray(given) ? given : [given], `${name} of row ${at}`);
      return values.length === width
        ? Array.from(values)
        : refuse(`${name} of row ${at} has ${values.length} values, but the model takes ${width}`);
    });
  return [records.map(cellsOf)];
}

function written(cell: unknown, row: number): string {
  if (typeof cell === "number" || typeof cell === "bigint") return Number.isNaN(cell) ? '""' : `${cell}`;
  if (cell instanceof Date) return cell.toJSON() ?? '""';
  if (typeof cell === "object" && cell) refuse(`row ${row} has a cell that is neither text nor a number`);
  return `"${String(cell ?? "").replaceAll('"', '""')}"`;
}

/** The rows as the reader finds them by the file's schema. Rows that are not a file are written as one for it. */
async function readBy(
  file: ModelFile,
  rows: RawRows,
  purpose: "training" | "prediction",
  options: RawOptions,
): Promise<data.Read> {
  const schema = file.schema ?? (await withReader(options.wasm, () => plainSchema(file)));
  const reading = { purpose, schema, scaling: file.scaling && checkScaling(file.scaling) };
  const encode = (text: string): Uint8Array => new TextEncoder().encode(text);
  if (!Array.isArray(rows))
    return read(
      typeof rows === "string" ? encode(rows) : (rows as Uint8Array),
      { ...reading, name: "the data" },
      options,
    );

  const [table, header] = tableOf(file, rows);
  if (header && !namesIn(file.schema).columns.some(({ name }) => name !== undefined))
    refuse("the model's columns have no names, so each row must be an array of its cells in order");
  const lines = table.map((cells, row) => {
    if (cells.length !== table[0]!.length)
      refuse(`row ${row} has ${cells.length} cells, but row 0 has ${table[0]!.length}`);
    return Array.from(cells, (cell) => written(cell, row)).join();
  });
  // A message's line is a row, unless a cell has a line break.
  let last = header ? header.join().split("\n").length : 0;
  const ends = lines.map((line) => (last += line.split("\n").length));
  const byRow = (message: string): string =>
    message.replace(/\bline (\d+)/, (_, line) => `row ${ends.findIndex((end) => end >= +line)}`);
  const hasNumbers = table.some((cells) => Array.prototype.some.call(cells, (cell) => typeof cell === "number"));
  const layout = { delimiter: ",", header: !!header, skip: 0, ...(hasNumbers && { decimal: "point" as const }) };
  const text = [...(header ? [header.map((name) => written(name, 0)).join()] : []), ...lines, ""].join("\n");
  const found = await read(
    encode(text),
    { ...reading, name: "the rows", kind: "table" },
    { ...options, ...layout },
  ).catch((error: unknown) => {
    if (error instanceof TallygradError) error.message = byRow(error.message);
    throw error;
  });
  // That is what an array of cells asks for.
  const notices = found.rows.notices.filter((notice) => !notice.includes("matched by position")).map(byRow);
  // An answer is known only by its place.
  if (purpose === "prediction" && found.rows.features.length !== rows.length * found.rows.width)
    refuse(`some of the rows cannot be predicted: ${notices.join("; ")}`);
  return { ...found, rows: { ...found.rows, notices } };
}

function scaledFor({ scaling }: ModelFile, rows: ExamplesOptions): Examples {
  const plain = new Examples(rows);
  try {
    return plain.scaled(scaling ?? { divisor: 1 });
  } finally {
    plain.free();
  }
}

export async function examplesFrom(
  file: ModelFile,
  rows: RawRows,
  options: RawOptions = {},
): Promise<{ examples: Examples; notices: string[] }> {
  const {
    rows: found,
    outputs,
    classes,
    unit,
  } = await readBy(file, rows, "training", known(options, "examples", READ_OPTIONS));
  const examples = scaledFor(file, { ...found, outputs, classes });
  originOf(examples).unit = unit;
  return { examples, notices: found.notices };
}

/** The features of rows that need no schema: numbers for a file that has none, or the bytes of an array. */
function plainFeatures(file: ModelFile, rows: RawRows): Nested | undefined {
  if (!Array.isArray(rows)) return undefined;
  const areBytes = rows.every((row) => kindOf(row).startsWith("Uint8"));
  if (file.schema !== undefined && !(areBytes && namesIn(file.schema).columns.some(({ kind }) => kind === "array")))
    return undefined;
  const [table, header] = tableOf(file, rows);
  const hasText = table.some((cells) => Array.prototype.some.call(cells, (cell) => typeof cell === "string"));
  return header || hasText ? undefined : (table as Numbers[]);
}

export async function predictFrom(file: ModelFile, rows: RawRows, options: RawOptions = {}): Promise<Predictions> {
  known(options, "predict", READ_OPTIONS);
  if (!isArray(rows) && typeof rows !== "string") refuse("give an array of rows, or a file's text or bytes");
  if (Array.isArray(rows) && rows.length === 0) return { predictions: [], notices: [] };
  const [target, features] = [targetOf(file), plainFeatures(file, rows)];
  const found = features ? undefined : (await readBy(file, rows, "prediction", options)).rows;
  const examples = scaledFor(file, found ? { width: found.width, features: found.features } : { features });
  let outputs: Float32Array, notices: string[];
  try {
    outputs = new Float32Array(file.model.predict(file.weights, examples).data);
    notices = found?.notices ?? farNotices(dataOf(examples).far());
  } finally {
    examples.free();
  }
  const bad = outputs.findIndex((output) => !Number.isFinite(output));
  if (bad >= 0)
    refuse(
      `the prediction for row ${Math.floor(bad / target.outputs)} is not finite; is one of its numbers far too large?`,
      "not_finite",
    );

  const { schema } = file;
  const { task, names, answers } =
    schema === undefined
      ? {
          ...target,
          answers: core.answers(target.task, outputs, target.outputs, target.names.length || target.outputs),
        }
      : await withReader(options.wasm, () => data.answers(schema, outputs, target.outputs));
  const predictions = answers.map(([values, chosen]): Prediction => {
    if (task === "regression") return { value: values[0]!, values };
    const [labels, probabilities] = [
      chosen.map((at) => names[at]!),
      Object.fromEntries(names.map((name, at) => [name, values[at]!])),
    ];
    return task === "multilabel"
      ? { labels, probabilities }
      : { label: labels[0]!, confidence: values[chosen[0]!]!, probabilities };
  });
  return { predictions, notices };
}
