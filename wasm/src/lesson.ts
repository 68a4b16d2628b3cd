// What one run learns, and from which rows: `train` and `serve` prepare it alike.

import * as core from "../generated/core.js";
import { entries, long, optional, real, texts } from "./check.js";
import { refuse } from "./errors.js";
import { Examples, dataOf, originOf } from "./examples.js";
import { type Data, type Form, datasetOf, fitted } from "./fit.js";
import type { OwnParameter } from "./gradients.js";
import { checkSameClasses } from "./labels.js";
import { type Model, formOf, modelOf, ownCode, wrapModel } from "./model.js";
import { isArray } from "./numbers.js";
import { type ExamplesOptions, rowsWith } from "./rows.js";
import type { LossOptions } from "./settings.js";
import { type Tensor, elements } from "./tensor.js";

export interface LessonOptions extends LossOptions {
  data?: Data | ExamplesOptions | undefined;
  /** Rows, or a share of `data`. */
  validation?: Data | ExamplesOptions | number | undefined;
  classes?: readonly string[] | undefined;
  seed?: number | bigint | undefined;
}

type Fitted = Examples | Tensor[];

/** Examples that have nothing but the labels in the last of some `columns`. */
function labelsOf(columns: Tensor[]): core.Examples {
  const { dtype, data, shape } = columns.at(-1)!;
  const outputs = elements(shape.slice(1));
  const values = outputs === 1 && dtype === "i32" ? new Int32Array(data) : new Float32Array(data);
  return new core.Examples(rowsWith(1, new Uint8Array(shape[0]!), { values, outputs }));
}

function picked(columns: Tensor[], rows: Uint32Array): Tensor[] {
  return columns.map(({ dtype, shape: [, ...row], data: all }) => {
    const width = elements(row);
    const data = all.slice(0, rows.length * width);
    rows.forEach((from, to) => data.set(all.subarray(from * width, (from + 1) * width), to * width));
    return { dtype, shape: [rows.length, ...row], data };
  });
}

/** A weight for each of so many `outputs`, from a list or by the classes' names or numbers. */
function weightsOf(
  given: readonly number[] | Record<string, number>,
  outputs: number,
  names: readonly string[],
): Float32Array {
  if (isArray(given)) return Float32Array.from(given, (weight) => real(weight, "a class weight"));
  if (typeof given === "string") refuse('classWeights must be "balanced", an array or an object');
  const all = Array.from({ length: outputs }, (_, at) => names[at] ?? `${at}`);
  const weights = new Float32Array(outputs).fill(1);
  for (const [name, weight] of entries(given as Record<string, number>, "classWeights")) {
    if (!all.includes(name)) refuse(`classWeights has no class ${name}; it has ${all.slice(0, 20).join(", ")}`);
    weights[all.indexOf(name)] = real(weight, "a class weight");
  }
  return weights;
}

/** The roles of own parameters, after `freeze` and `only`. The core does this for a model that has a program. */
function frozenOwn(parameters: OwnParameter[], freeze: string[] = [], only?: string[]): OwnParameter[] {
  const covered = (patterns: string[], name: string): boolean => patterns.some((it) => core.covers(it, name));
  for (const pattern of [...freeze, ...(only ?? [])])
    if (!parameters.some(({ name }) => core.covers(pattern, name))) refuse(`there is no parameter "${pattern}"`);
  const chosen = parameters.map((it): OwnParameter => {
    const isFrozen = covered(freeze, it.name) || (only && it.role === "trained" && !covered(only, it.name));
    return isFrozen ? { ...it, role: "frozen" } : it;
  });
  if (!chosen.some(({ role }) => role === "trained")) refuse("every parameter is frozen, so there is nothing to train");
  return chosen;
}

/** Validation rows that were made in another way would give scores that mean nothing. */
function checkAlike(data: Examples, validation: Examples): void {
  checkSameClasses(validation.classes, data.classes, "that of the training rows");
  if (originOf(data).isScaledByPlace && originOf(validation).isScaledByPlace === undefined)
    refuse("the training rows are scaled, but the validation rows are not: give them the same scaling");
}

export class Lesson {
  /** The model with this run's loss and frozen parameters. */
  readonly model: Model;
  /** Those of the user's own code. */
  readonly parameters: OwnParameter[] | undefined;
  readonly data: Fitted | undefined;
  /** The validation rows. */
  readonly heldOut: core.Data | undefined;
  readonly #made: { free(): void }[] = [];

  constructor(model: Model, options: LessonOptions) {
    try {
      const [own, all, validation] = [ownCode.get(model), this.#rows(options.data), this.#rows(options.validation)];
      const [freeze, only] = [optional(options.freeze, "freeze", texts), optional(options.only, "only", texts)];
      if (own && validation !== undefined)
        refuse("your own code has no prediction to score, so its validation must be a function of the weights");
      if (own && (options.classWeights ?? options.labelSmoothing) !== undefined)
        refuse("your own code computes the loss, so it must weight the classes and smooth the labels itself");
      const form = own ? undefined : formOf(model);
      const classes = all instanceof Examples ? all.classes : undefined;
      if (all instanceof Examples && validation instanceof Examples) checkAlike(all, validation);
      const [data, heldOut] =
        typeof validation === "number"
          ? this.#split(form!, all, validation, long(options.seed ?? 0, "seed"))
          : [all, validation];
      this.data = data === undefined ? data : fitted(form, data);
      this.heldOut = heldOut === undefined ? heldOut : this.keep(datasetOf(fitted(form, heldOut)));
      if (this.heldOut?.rows() === 0) refuse("there are no validation rows");
      this.parameters = own && frozenOwn(own.parameters, freeze, only);
      const names = classes ?? options.classes ?? form?.classes ?? [];
      this.model = own
        ? model
        : this.keep(wrapModel(() => this.#changed(modelOf(model), options, names, freeze, only)));
    } catch (error) {
      this.free();
      throw error;
    }
  }

  /** Frees `made` when the lesson is freed. */
  keep<T extends { free(): void }>(made: T): T {
    this.#made.push(made);
    return made;
  }

  /** The score of some weights on the validation rows. */
  score(weights: Float32Array): core.Score {
    return modelOf(this.model).score(weights, this.heldOut!);
  }

  free(): void {
    for (const made of this.#made.splice(0)) made.free();
  }

  /** `serve` takes what examples are made of, too. */
  #rows<T extends number | undefined>(given: Data | ExamplesOptions | T): Data | T {
    const isPlain = typeof given === "object" && !Array.isArray(given) && !(given instanceof Examples);
    return isPlain ? this.keep(new Examples(given as ExamplesOptions)) : (given as Data | T);
  }

  #split(form: Form, data: Data | undefined, share: number, seed: bigint): [Data, Data] {
    if (data === undefined) refuse("there is no data to take a share of, so validation needs rows of its own");
    if (!(share > 0 && share < 1)) refuse("a share of the rows for validation must be above 0 and below 1");
    if (data instanceof Examples) {
      if (originOf(data).labels?.values instanceof Int32Array && form.task === "regression")
        refuse('whole-number labels are split as classes: make the examples with `task: "regression"`');
      return data.split(share, seed).map((part) => this.keep(part)) as [Data, Data];
    }
    const columns = fitted(form, data) as Tensor[];
    const parts = this.keep(labelsOf(columns)).split_share(share, seed);
    return parts.map((part) => picked(columns, this.keep(part).stored_rows())) as [Tensor[], Tensor[]];
  }

  #changed(
    model: core.Model,
    options: LossOptions,
    names: readonly string[],
    freeze?: string[],
    only?: string[],
  ): core.Model {
    const [{ classWeights: given, labelSmoothing = 0 }, { data }] = [options, this];
    const loss = this.keep(new core.Loss(real(labelSmoothing, "labelSmoothing")));
    if (given === "balanced") {
      if (!data) refuse("the workers have the rows, so the classes cannot be balanced here: give their weights");
      loss.balance(data instanceof Examples ? dataOf(data) : this.keep(labelsOf(data)));
    } else if (given !== undefined) loss.weigh(weightsOf(given, model.form().outputs, names));
    return model.changed(loss, freeze, only);
  }
}
