import * as core from "../generated/core.js";
import { choice, entries, known, list, object, refuseSurplus, text } from "./check.js";
import { Layers } from "./layers.js";
import { type Model, namesOf, wrapModel } from "./model.js";
import { type Value, graphOf, isValue, placeOf, placesOf, valueAt } from "./operations.js";
import { type Program, wrapProgram } from "./program.js";
import { isLive, own } from "./resource.js";
import type { Task } from "./labels.js";
import { runtime } from "./runtime.js";

export interface ValueGradient {
  /** Zeros in a run whose chosen branches do not use the value. */
  value: Value;
  /** If there can be such runs: a scalar that is 0 in them, and 1 in the others. */
  present: Value | undefined;
}

/** Whether new builders let a conditional's branches share slots: as last set, or else unless `TALLYGRAD_OPTIONALS` is `0`. */
export function optionals(): boolean {
  runtime();
  return core.optionals(globalThis.process?.env?.TALLYGRAD_OPTIONALS);
}

/** Sets that for this thread. Builders that exist keep their own. Both layouts give the same bits. */
export function setOptionals(on: boolean): void {
  runtime();
  core.set_optionals(!!on);
}

/** A model's inputs: one, several in order, or several by the names that `Examples` then give them. */
export type Features = Value | readonly Value[] | Record<string, Value>;

/**
 * Makes a graph, differentiates it and compiles it.
 *
 * Its methods are those of Rust's `Builder` in camel case, but for `state`, `update_state`, `pool` and `evaluate`. A
 * window, a norm and a mask are objects of options, in which an unknown key is an error.
 */
export class Builder extends Layers {
  static {
    refuseSurplus(this);
  }

  #optionals: boolean;

  constructor(options: { optionals?: boolean } = {}) {
    super();
    this.#optionals = !!(known(options, "Builder", ["optionals"]).optionals ?? optionals());
    own(this, () => new core.Builder(this.#optionals));
  }

  /** The layout for the gradients that it makes from now on. */
  get optionals(): boolean {
    return this.#optionals;
  }

  set optionals(on: boolean) {
    graphOf(this).set_optionals(!!on);
    this.#optionals = !!on;
  }

  /**
   * Runs `then` if the scalar `predicate` is not zero, and `otherwise` if it is. Each is called once,
   * now, to build its branch, and they must return the same types.
   */
  cond<T extends Value | readonly Value[]>(predicate: Value, then: () => T, otherwise: () => T): T {
    return this.#branch(graphOf(this).begin_cond(placeOf(this, predicate)), [then, otherwise]);
  }

  /** Runs the branch that the scalar `i32` `index` names, or the last if it names none. */
  case<T extends Value | readonly Value[]>(index: Value, branches: readonly (() => T)[]): T {
    const count = list(branches, "the branches").length;
    return this.#branch(graphOf(this).begin_case(placeOf(this, index), count), branches);
  }

  /** The gradient of `loss` for each value, or nothing for one that it does not depend on. */
  gradients(loss: Value, values: readonly Value[]): (ValueGradient | undefined)[] {
    const gradients = graphOf(this).gradients(placeOf(this, loss), placesOf(this, values));
    return gradients.map(
      (gradient) =>
        gradient && {
          value: valueAt(this, gradient.value),
          present: gradient.present === undefined ? undefined : valueAt(this, gradient.present),
        },
    );
  }

  /** Leaves a parameter, or all of a layer's, out of training. */
  freeze(name: string): void {
    graphOf(this).freeze(text(name, "a name"));
  }

  compile(inputs: readonly Value[], outputs: readonly Value[]): Program {
    return wrapProgram(graphOf(this).compile(placesOf(this, inputs), placesOf(this, outputs)));
  }

  /** The model that minimises `loss`, a mean over the rows. The data's columns are `features` and then `targets`. */
  model(parts: { features: Features; targets: readonly Value[]; prediction: Value; loss: Value }): Model {
    known(object(parts, "the parts"), "model", ["features", "targets", "prediction", "loss"]);
    const { features, targets, prediction, loss } = parts;
    return this.#model(features, (inputs) =>
      graphOf(this).model(inputs, placesOf(this, targets), placeOf(this, prediction), placeOf(this, loss)),
    );
  }

  /**
   * The model that trains `logits` by cross-entropy. Each row has a class; or with `"binary"` one logit and a class of
   * 0 or 1; or with `"multilabel"` a 0 or a 1 for each logit.
   */
  classifier(features: Features, logits: Value, options?: { task?: Exclude<Task, "regression"> | undefined }): Model {
    const { task = "classification" } = known(options, "classifier", ["task"]);
    choice(task, "task", ["classification", "binary", "multilabel"]);
    return this.#model(features, (inputs) => graphOf(this).model_for(task, inputs, placeOf(this, logits)));
  }

  /** The model that trains `prediction` by squared error, with labels of the same shape. */
  regressor(features: Features, prediction: Value): Model {
    return this.#model(features, (inputs) => graphOf(this).model_for("regression", inputs, placeOf(this, prediction)));
  }

  #model(features: Features, make: (inputs: Uint32Array) => core.Model): Model {
    const isNamed = !isValue(features) && !Array.isArray(features);
    const named = isNamed ? entries(features as Record<string, Value>, "the features") : undefined;
    const model = wrapModel(() =>
      make(placesOf(this, named?.map(([, value]) => value) ?? ([features].flat() as Value[]))),
    );
    const inputs = named?.map(([name, { dtype, shape }]) => ({ name, dtype, shape: shape.slice(1) as number[] }));
    namesOf.set(model, { inputs });
    return model;
  }

  #branch<T extends Value | readonly Value[]>(conditional: core.Conditional, branches: readonly (() => T)[]): T {
    try {
      for (let index = 0; ; index++) {
        const built = branches[index]!();
        const places = placesOf(this, [built].flat() as Value[]);
        const results = graphOf(this).end_branch(conditional, places);
        const values = results?.map((place) => valueAt(this, place));
        if (values) return (Array.isArray(built) ? values : values[0]) as T;
      }
    } catch (error) {
      if (isLive(this)) graphOf(this).abandon(conditional);
      throw error;
    } finally {
      conditional.free();
    }
  }
}
