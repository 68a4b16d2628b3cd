// A data set's labels: classes by number or by name, quantities, or several labels for each row.

import { MOST, kindOf, texts, whole } from "./check.js";
import { refuse } from "./errors.js";
import { type Flat, type RowArray, copyRows, flatten, room, shown } from "./numbers.js";

export const TASKS = ["classification", "binary", "multilabel", "regression"] as const;

/** What a row's label is: a class, a class of 0 or 1, a 0 or a 1 for each of several labels, or quantities. */
export type Task = (typeof TASKS)[number];

export interface LabelOptions {
  /**
   * Each row's class as a number or a name, its quantities, or for several labels its 0s and 1s or their names. Rows
   * that are only to be predicted need none.
   */
  labels?: RowArray | readonly string[] | readonly (readonly string[])[] | undefined;
  /** The numbers in a row of flat `labels`: 1 by default. */
  outputs?: number | undefined;
  /** By default, one whole number for each row is a class, unless it is in a `Float32Array` or a `Float64Array`. */
  task?: Task | undefined;
  /**
   * The name of each class or label. By default they are the different names among `labels`, sorted.
   *
   * Other rows may lack some of the names, so give them the training rows' `classes`.
   */
  classes?: readonly string[] | undefined;
}

export interface Labels {
  /** Classes, or else numbers. */
  values: Int32Array | Float32Array;
  /** The values in a row. */
  outputs: number;
  classes?: readonly string[] | undefined;
  /** Whether the classes are only those that these rows have, so that other rows could number them otherwise. */
  areGuessed?: boolean;
}

/** The zeros that stand for the labels of rows that were read for prediction. */
export const placeholders = new WeakSet<object>();

export const NO_LABELS = "the examples have no labels, so they can only be predicted";

const isText = (value: unknown): value is string => typeof value === "string";

/** Labels that are names, as numbers. Without `classes`, those are the different names in sorted order. */
function numbered(labels: readonly unknown[], classes: readonly string[] | undefined): [unknown[], readonly string[]] {
  const names = classes ?? [...new Set(labels.flat().filter(isText))].sort();
  const places = new Map<unknown, number>(names.map((name, at) => [name, at]));
  const place = (name: unknown, row: number): number =>
    places.get(name) ?? refuse(`row ${row} has the label ${shown(name)}, which is not the name of a class`);
  const rowOf = (label: unknown, row: number): unknown => {
    if (!Array.isArray(label)) return place(label, row);
    const marks = new Uint8Array(names.length);
    for (const name of label) marks[place(name, row)] = 1;
    return marks;
  };
  return [Array.from(labels, rowOf), names];
}

/** The labels as one flat array, with the names of their classes, unless there are none. */
export function flatLabels(options: LabelOptions): (Flat & Pick<Labels, "classes">) | undefined {
  let labels: unknown = options.labels;
  if (labels === undefined || (placeholders.has(labels as object) && !(labels as Int32Array).some(Boolean))) return;
  let classes: Labels["classes"] =
    options.classes?.length === 0 ? undefined : options.classes && texts(options.classes, "classes");
  if (classes && new Set(classes).size < classes.length) refuse("two classes have the same name");
  const first = Array.isArray(labels) && labels.find((label) => label?.length !== 0);
  if (isText(first) || isText(first?.[0])) {
    if (options.task === "regression") refuse("a regression's labels must be numbers, not text");
    [labels, classes] = numbered(labels as unknown[], classes);
  }
  return { ...flatten(labels, "labels"), classes };
}

/** Refuses the label of a `row` unless it is one of so many `classes`. */
export function checkClass(label: number, row: number, classes: number): void {
  if (!Number.isInteger(label)) refuse(`row ${row} has the label ${label}, but a class is a whole number`);
  if (label < 0 || label >= classes)
    refuse(`row ${row} has the label ${label}, but the classes are 0 to ${classes - 1}`);
}

export function checkMark(label: number, row: number): void {
  if (!(label >= 0 && label <= 1)) refuse(`row ${row} has the label ${label}, but each of several labels is 0 or 1`);
}

export function checkLabels(
  flat: Flat & Pick<Labels, "classes">,
  { task, outputs: given, classes: named }: LabelOptions,
): Labels {
  const { values, rows, classes } = flat;
  const about = { classes, areGuessed: !!classes && !named?.length };
  const outputs = whole(given ?? (rows ? values.length / rows : 1), "outputs", undefined, 1);
  if (values.length % outputs || (rows && rows * outputs !== values.length))
    refuse(`${values.length} labels are not rows of ${outputs}`);
  const floats = room(Float32Array, values.length, "labels");
  const areTypedFloats = !rows && /Float/.test(kindOf(values));
  if (outputs > 1 && !rows && !task && kindOf(values) && !areTypedFloats)
    refuse("several outputs need a Float32Array of labels, or a task");
  const mayBeClasses = !task && outputs === 1 && !areTypedFloats;
  copyRows(flat, outputs, floats);
  // A model of the user's own may take any integers, such as -1 and 1.
  if (mayBeClasses && !classes && floats.every((label) => label === (label | 0)))
    return { values: new Int32Array(floats), outputs, ...about };
  if (task === "multilabel") floats.forEach((label, at) => checkMark(label, Math.floor(at / outputs)));
  if (task === "multilabel" || task === "regression" || (!task && (outputs > 1 || !classes)))
    return { values: floats, outputs, ...about };
  if (outputs > 1) refuse("a class is one number for each row, and not a one-hot row");
  floats.forEach((_, row) => checkClass(Number(values[row]), row, task === "binary" ? 2 : (classes?.length ?? MOST)));
  return { values: new Int32Array(floats), outputs, ...about };
}

/** A class must have the same number wherever it has a name. */
export function checkSameClasses(own: readonly string[] = [], others: readonly string[] = [], whose: string): void {
  const at = own.findIndex((name, place) => place < others.length && name !== others[place]);
  if (at >= 0)
    refuse(
      `class ${at} of the examples is "${own[at]}", but ${whose} is "${others[at]}": make them with the same \`classes\``,
    );
}
