// From what `Examples` are made of to rows for crate/src/settings.rs. It needs no wasm module.

import { choice, entries, kindOf, known, object, whole } from "./check.js";
import { refuse } from "./errors.js";
import { type LabelOptions, type Labels, TASKS, checkLabels, flatLabels } from "./labels.js";
import {
  type Flat,
  type Numbers,
  type RowArray,
  copyRows,
  flatten,
  holdsIds,
  isArray,
  room,
  shown,
} from "./numbers.js";

export interface ExamplesOptions extends LabelOptions {
  /** The rows of a model with one input. A `Uint8Array` stays bytes until a batch is gathered. */
  features?: RowArray | undefined;
  /** In place of `features`, the rows of each of a model's inputs, by its name or in order. */
  inputs?: Record<string, RowArray> | readonly RowArray[] | undefined;
  /** The features in a row. Only flat `features` with no `labels` need it. */
  width?: number | undefined;
  /** Each row's group, such as its recording or its patient. A split keeps a group on one side. */
  groups?: Numbers | readonly (string | number | bigint)[] | undefined;
  /** Each row's time. A split holds out the latest rows. */
  times?: Numbers | readonly (number | bigint | Date)[] | undefined;
}

/** Rows of `width` features, with a label each. */
export interface CheckedRows {
  width: number;
  features: Float32Array | Uint8Array;
  hasBytes: boolean;
  labels: Int32Array | Float32Array;
  /** Only labels that are numbers have them. */
  outputs?: number | undefined;
  groups?: Uint32Array | undefined;
  times?: Float64Array | undefined;
}

/** One input's part of a row. */
export interface Part {
  name: string | undefined;
  width: number;
  shape: number[];
  areIds: boolean;
}

/** What rows were made of. */
export interface Source {
  width: number;
  parts: Part[];
  labels: Labels | undefined;
}

const OPTIONS = ["features", "inputs", "width", "labels", "outputs", "task", "classes", "groups", "times"];

/** Rows with no labels get zeros. */
export function rowsWith(width: number, features: CheckedRows["features"], labels?: Labels): CheckedRows {
  const values = labels?.values ?? new Int32Array(features.length / width);
  const outputs = values instanceof Float32Array ? labels?.outputs : undefined;
  return { width, features, hasBytes: kindOf(features) !== "Float32Array", labels: values, outputs };
}

function oneEach(given: unknown, name: string, rows: number): ArrayLike<unknown> {
  if (!isArray(given)) refuse(`${name} must be an array`);
  return given.length === rows ? given : refuse(`there are ${given.length} ${name} for ${rows} rows`);
}

function checkGroups(groups: ArrayLike<unknown>): Uint32Array {
  const ids = new Map<unknown, number>();
  return Uint32Array.from(groups, (group, row) => {
    if (group === undefined || typeof group === "object" || Number.isNaN(group))
      refuse(`row ${row} has the group ${shown(group)}, which is neither a name nor a number`);
    return ids.get(group) ?? ids.set(group, ids.size).size - 1;
  });
}

function checkTime(time: unknown, row: number): number {
  const number = time instanceof Date || typeof time === "bigint" ? Number(time) : time;
  return Number.isFinite(number)
    ? (number as number)
    : refuse(`row ${row} has the time ${shown(time)}, which is neither a number nor a date`);
}

/** The arrays of the inputs, with their names if they have any. */
function inputsOf({ features, inputs }: ExamplesOptions): [string | undefined, Flat][] {
  if ((features === undefined) === (inputs === undefined)) refuse("give either features or inputs");
  if (inputs === undefined) return [[undefined, flatten(features, "features")]];
  if (Array.isArray(inputs)) return Array.from(inputs, (input, at) => [undefined, flatten(input, `input ${at}`)]);
  return entries(inputs as Record<string, RowArray>, "inputs").map(([name, input]) => [name, flatten(input, name)]);
}

/** The inputs side by side. A lone array of floats or bytes is not copied. */
function joined(flats: Flat[], parts: Part[], rows: number, width: number): CheckedRows["features"] {
  const kind = flats.length === 1 && kindOf(flats[0]!.values);
  if (kind === "Uint8Array" || kind === "Uint8ClampedArray") return flats[0]!.values as Uint8Array;
  const features = kind === "Float32Array" ? undefined : room(Float32Array, rows * width, "the features");
  let start = 0;
  parts.forEach((part, at) => {
    copyRows(flats[at]!, part.width, features, start, width);
    start += part.width;
  });
  return features ?? (flats[0]!.values as Float32Array);
}

export function checkRows(options: ExamplesOptions, owner: string): [CheckedRows, Source] {
  const { task, groups, times } = known(object(options, "the options"), owner, OPTIONS, ["notices", "schema"]);
  if (task !== undefined) choice(task, "task", TASKS);
  const [inputs, flat] = [inputsOf(options), flatLabels(options)];
  const [flats, labels] = [inputs.map(([, input]) => input), flat && checkLabels(flat, options)];
  const lengths = flats.map(({ values }) => values.length);
  const total = lengths.reduce((sum, length) => sum + length, 0);
  const given = options.width === undefined ? undefined : whole(options.width, "width", undefined, 1);
  const labelled = labels && labels.values.length / labels.outputs;
  const rows =
    flats.find((input) => input.rows !== undefined)?.rows ??
    labelled ??
    (given
      ? Math.floor(total / given)
      : options.inputs
        ? Math.min(...lengths)
        : refuse("flat features need a width, or labels"));
  if (!given && !(rows && total)) refuse("the data has no rows, or no features");
  if (labelled !== undefined && labelled !== rows) refuse(`there are ${labelled} labels for ${rows} rows`);

  const parts = inputs.map(([name, input]): Part => {
    const { length } = input.values;
    if ((input.rows ?? rows) !== rows) refuse(`${input.name} has ${input.rows} rows, but another input has ${rows}`);
    if (given && total !== rows * given) refuse(`${total} features are not ${rows} rows of ${given}`);
    if (rows && length % rows) refuse(`${input.name} has ${length} values, which are not ${rows} rows`);
    const width = rows ? length / rows : given!;
    const shape = input.shape?.length ? input.shape : [width];
    return { name, width, shape, areIds: !!options.inputs && holdsIds(input.values) };
  });
  const width = given ?? total / rows;
  const checked = {
    ...rowsWith(width, joined(flats, parts, rows, width), labels),
    groups: groups === undefined ? groups : checkGroups(oneEach(groups, "groups", rows)),
    times: times === undefined ? times : Float64Array.from(oneEach(times, "times", rows), checkTime),
  };
  return [checked, { width, parts, labels }];
}
