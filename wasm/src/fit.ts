// Examples as one model takes them: its inputs in its order and types, and labels that suit its loss.

import * as core from "../generated/core.js";
import { MOST } from "./check.js";
import { refuse } from "./errors.js";
import { Examples, dataOf, originOf } from "./examples.js";
import { NO_LABELS, checkClass, checkMark, checkSameClasses } from "./labels.js";
import { MOST_EXACT, room } from "./numbers.js";
import { type CheckedType, type Tensor, type TensorLike, elements, toTensors } from "./tensor.js";

/**
 * Examples, or up to four columns that each have the row count as their first dimension.
 *
 * A column is a typed array with one value for each row, or a `{ shape, data }`. To your own code, examples give a
 * column for each input and then the labels.
 */
export type Data = Examples | readonly TensorLike[];

/** One input's part of a row. */
export interface ModelInput {
  name?: string | undefined;
  /** Such as `"f32"` or `"i32"`. */
  dtype: string;
  /** Its dimensions without the rows. */
  shape: number[];
}

/** What a model takes and gives, with the names that are known. */
export interface Form extends core.Form {
  inputs: ModelInput[];
  classes?: readonly string[] | undefined;
}

/** The features that are copied out of wasm memory at once, if a row has no more. That memory never shrinks. */
const PIECE = 1 << 18;

export const takesFloats = ({ dtype }: ModelInput): boolean => /^b?f/.test(dtype);

const widthOf = ({ shape }: CheckedType): number => elements(shape.slice(1) as number[]);

/** The user's own code takes the examples' inputs as they were given, and then their labels. */
function ownForm(examples: Examples): Form {
  const { parts, labels } = originOf(examples);
  const { values, outputs } = labels ?? refuse(`${NO_LABELS}; to train without any, give an array of columns`);
  const inputs = parts.map(({ name, shape, areIds }) => ({ name, shape, dtype: areIds ? "i32" : "f32" }) as const);
  const features = inputs.map(({ dtype, shape }) => ({ dtype, shape: [null, ...shape] }));
  const target: CheckedType =
    values instanceof Int32Array ? { dtype: "i32", shape: [null] } : { dtype: "f32", shape: [null, outputs] };
  return { inputs, features, targets: [target], outputs, task: undefined };
}

/** Where each of a model's `inputs` starts in the examples' rows. */
function startsOf(inputs: ModelInput[], examples: Examples): number[] {
  const { parts, width, isScaledByPlace } = originOf(examples);
  const [names, given] = [inputs.map(({ name }) => name), parts.map(({ name }) => name)];
  const widths = inputs.map(({ shape }) => elements(shape));
  const sum = (all: number[]): number => all.reduce((a, b) => a + b, 0);
  if (given[0] !== undefined && names[0] === undefined && parts.length > 1)
    refuse("the model's inputs have no names, so give `inputs` as an array, in their order");
  const isByName = given[0] !== undefined && names[0] !== undefined;
  if (!isByName && (parts.length < 2 || inputs.length < 2)) {
    if (sum(widths) !== width)
      refuse(`the model takes ${sum(widths)} features in a row, but the examples have ${width}`);
    return widths.map((_, at) => sum(widths.slice(0, at)));
  }
  const listed = (all: unknown[]): string => (isByName ? all.join(", ") : `${all.length}`);
  const places = names.map((name, at) => (isByName ? given.indexOf(name) : at));
  if (parts.length !== inputs.length || places.includes(-1))
    refuse(`the model's inputs are ${listed(names)}, but the examples' are ${listed(given)}`);
  return places.map((place, at) => {
    if (parts[place]!.width !== widths[at])
      refuse(
        `input ${names[at] ?? at} takes ${widths[at]} values in a row, but the examples have ${parts[place]!.width}`,
      );
    if (place !== at && isScaledByPlace)
      refuse(`a scaling goes by the place in the row, so give the inputs in the model's order: ${names.join(", ")}`);
    return sum(parts.slice(0, place).map((part) => part.width));
  });
}

const isMatrix = (type: CheckedType | undefined): boolean => type?.dtype === "f32" && type.shape.length === 2;

/** Whether the model takes the examples' features just as they are stored. */
function takesStoredFeatures({ inputs, features }: Form, examples: Examples): boolean {
  const isInOrder = startsOf(inputs, examples).every((start, at, all) => !at || start > all[at - 1]!);
  return features.length === 1 && isMatrix(features[0]) && isInOrder && inputs.every(takesFloats);
}

/** Makes the function that gives some rows of `examples` as the arguments of a model's prediction. */
export function featuresFor(form: Form, examples: Examples): (start: number, end: number) => Tensor[] {
  if (takesStoredFeatures(form, examples)) return (start, end) => [examples.batch(start, end)[0]];
  const [{ inputs, features: types }, { width }] = [form, examples];
  const starts = startsOf(inputs, examples);
  return (start, end) => {
    const rows = end - start;
    const columns = types.map((type): Tensor => ({
      dtype: type.dtype,
      shape: [rows, ...(type.shape.slice(1) as number[])],
      data: room<Tensor["data"]>(type.dtype === "f32" ? Float32Array : Int32Array, rows * widthOf(type), "an input"),
    }));
    for (let first = 0, most = Math.ceil(PIECE / width); first < rows; first += most) {
      const last = Math.min(first + most, rows);
      const piece = examples.batch(start + first, start + last)[0].data;
      let offset = 0;
      inputs.forEach((input, at) => {
        // An imported model has all its inputs in one argument.
        const column = types.length > 1 ? at : 0;
        const [{ data }, stride, length] = [columns[column]!, widthOf(types[column]!), elements(input.shape)];
        const needsIntegers = !takesFloats(input);
        for (let row = first; row < last; row++) {
          for (let index = 0; index < length; index++) {
            const value = piece[(row - first) * width + starts[at]! + index]!;
            if (needsIntegers && !(Number.isInteger(value) && Math.abs(value) < MOST_EXACT)) {
              const stored = dataOf(examples).stored_rows()[start + row];
              refuse(
                `input ${input.name ?? at} takes unscaled whole numbers below 2^24, but row ${stored} has ${value}`,
              );
            }
            data[row * stride + offset + index] = value;
          }
        }
        if (types.length === 1) offset += length;
      });
    }
    return columns;
  };
}

/** Refuses a label that the model's loss cannot take. `rowOf` gives the number by which the user knows a row. */
function checkTargets({ task, outputs }: core.Form, { data, shape }: Tensor, rowOf: (row: number) => number): void {
  const each = elements(shape.slice(1));
  if (task === "classification") data.forEach((label, at) => checkClass(label, rowOf(Math.floor(at / each)), outputs));
  if (task === "multilabel") data.forEach((label, at) => checkMark(label, rowOf(Math.floor(at / each))));
}

/** The examples' labels as the model's target, if it has one. */
function labelsFor(form: Form, examples: Examples): Tensor[] {
  const { labels } = originOf(examples);
  const [type, another] = form.targets;
  if (!type) return [];
  if (!labels) refuse(NO_LABELS);
  if (another) refuse("the model has several targets, so give its data as an array of columns");
  const [{ values, outputs }, wanted, stored] = [labels, widthOf(type), dataOf(examples).stored_rows()];
  if (outputs !== wanted) {
    const advice = type.dtype === "i32" && wanted === 1 ? ": give each row's class, and not a one-hot row" : "";
    refuse(`the model takes labels of length ${wanted}, but the examples' have ${outputs}${advice}`);
  }
  checkSameClasses(labels.classes, form.classes, "the model's");
  if (labels.areGuessed && form.task && !form.classes?.length && labels.classes!.length < form.outputs)
    refuse(
      `the examples have ${labels.classes!.length} of the model's ${form.outputs} classes: name all in \`classes\``,
    );
  const data = new Float32Array(stored.length * outputs).map(
    (_, at) => values[stored[Math.floor(at / outputs)]! * outputs + (at % outputs)]!,
  );
  const column: Tensor = { dtype: type.dtype, shape: [stored.length, ...(type.shape.slice(1) as number[])], data };
  checkTargets(form, column, (row) => stored[row]!);
  if (type.dtype === "f32") return [column];
  data.forEach((label, at) => Number.isInteger(label) || checkClass(label, stored[Math.floor(at / outputs)]!, MOST));
  return [{ ...column, data: new Int32Array(data) }];
}

export function checkColumns(data: readonly TensorLike[]): Tensor[] {
  if (!Array.isArray(data)) refuse("the data must be `new Examples(...)`, or an array of columns");
  const columns = toTensors(data, "column");
  const rows = columns[0]?.shape[0] || refuse("the data needs a column with at least one row");
  for (const { shape } of columns)
    if (shape[0] !== rows) refuse(`one column has ${rows} rows, but another has the shape [${shape}]`);
  return columns;
}

/** `data` as the model's loss takes it: the same examples if that can be, or else columns. Own code has no `form`. */
export function fitted(form: Form | undefined, data: Data): Examples | Tensor[] {
  if (!(data instanceof Examples)) {
    const columns = checkColumns(data);
    if (form?.targets.length && columns.length <= form.features.length)
      refuse("the data has no column of labels, so it can only be predicted");
    if (form) checkTargets(form, columns.at(-1)!, (row) => row);
    return columns;
  }
  form ??= ownForm(data);
  const labels = labelsFor(form, data);
  const [[target], hasClasses] = [labels, originOf(data).labels?.values instanceof Int32Array];
  const takesStoredLabels = hasClasses ? target?.dtype === "i32" && target.shape.length === 1 : isMatrix(target);
  return takesStoredLabels && takesStoredFeatures(form, data)
    ? data
    : [...featuresFor(form, data)(0, data.rows), ...labels];
}

/** The data set of what has been `fitted`. The caller frees it. */
export const datasetOf = (data: Examples | Tensor[]): core.Data =>
  data instanceof Examples ? core.Data.of_examples(dataOf(data)) : core.Data.of_columns(data[0]!.shape[0]!, data);
