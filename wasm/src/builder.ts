import { list, object, text } from "./check.js";
import { type Model, wrapModel } from "./model.js";
import { Operations, type Value, graphOf, placeOf, placesOf, valueAt } from "./operations.js";
import { type Program, wrapProgram } from "./program.js";
import { isLive, own } from "./resource.js";
import { core, runtime } from "./runtime.js";

export interface ValueGradient {
  /** Zeros in a run whose chosen branches do not use the value. */
  value: Value;
  /** If there can be such runs: a scalar that is 0 in them, and 1 in the others. */
  present: Value | undefined;
}

/** Whether new builders let a conditional's branches share slots: as last set, or else unless `TALLYGRAD_OPTIONALS` is `0`. */
export function optionals(): boolean {
  runtime();
  return core.optionals_get(globalThis.process?.env?.TALLYGRAD_OPTIONALS);
}

/** Sets that for this thread. Builders that exist keep their own. Both layouts give the same bits. */
export function setOptionals(on: boolean): void {
  runtime();
  core.optionals_set(!!on);
}

/** Makes a graph, differentiates it and compiles it. */
export class Builder extends Operations {
  #optionals: boolean;

  constructor(options: { optionals?: boolean } = {}) {
    super();
    this.#optionals = !!(object(options, "the options").optionals ?? optionals());
    own(this, () => core.builder_new(this.#optionals));
  }

  /** The layout for the gradients that it makes from now on. */
  get optionals(): boolean {
    return this.#optionals;
  }

  set optionals(on: boolean) {
    core.builder_set_optionals(graphOf(this), (this.#optionals = !!on));
  }

  /**
   * Runs `then` if the scalar `predicate` is not zero, and `otherwise` if it is. Each is called once,
   * now, to build its branch, and they must return the same types.
   */
  cond<T extends Value | readonly Value[]>(predicate: Value, then: () => T, otherwise: () => T): T {
    return this.#branch(predicate, [then, otherwise], undefined);
  }

  /** Runs the branch that the scalar `i32` `index` names, or the last if it names none. */
  case<T extends Value | readonly Value[]>(index: Value, branches: readonly (() => T)[]): T {
    return this.#branch(index, branches, list(branches, "the branches").length);
  }

  /** The gradient of `loss` for each value, or nothing for one that it does not depend on. */
  gradients(loss: Value, values: readonly Value[]): (ValueGradient | undefined)[] {
    const all: ([number, number?] | undefined)[] = core.builder_gradients(
      graphOf(this),
      placeOf(this, loss),
      placesOf(this, values),
    );
    const at = (place: number | undefined): Value | undefined => (place === undefined ? place : valueAt(this, place));
    return all.map((places) => places && { value: at(places[0])!, present: at(places[1]) });
  }

  /** Leaves a parameter, or all of a layer's, out of training. */
  freeze(name: string): void {
    core.builder_freeze(graphOf(this), text(name, "a name"));
  }

  compile(inputs: readonly Value[], outputs: readonly Value[]): Program {
    return wrapProgram(core.builder_compile(graphOf(this), placesOf(this, inputs), placesOf(this, outputs)));
  }

  /** The model that minimises `loss`, a mean over the rows. The data's columns are `features` and then `targets`. */
  model(parts: { features: readonly Value[]; targets: readonly Value[]; prediction: Value; loss: Value }): Model {
    const { features, targets, prediction, loss } = object(parts, "the parts");
    return wrapModel(() =>
      core.builder_model(
        graphOf(this),
        placesOf(this, features),
        placesOf(this, targets),
        placeOf(this, prediction),
        placeOf(this, loss),
      ),
    );
  }

  /** The model that trains `logits` by cross-entropy, with a class for each row. */
  classifier(features: Value, logits: Value): Model {
    const labels = this.input({ dtype: "i32", shape: [null] });
    return this.model({
      features: [features],
      targets: [labels],
      prediction: logits,
      loss: this.crossEntropyLoss(logits, labels),
    });
  }

  #branch<T extends Value | readonly Value[]>(
    selector: Value,
    branches: readonly (() => T)[],
    count: number | undefined,
  ): T {
    const conditional = core.builder_begin(graphOf(this), placeOf(this, selector), count);
    try {
      for (let index = 0; ; index++) {
        const built = branches[index]!();
        const places = placesOf(this, [built].flat() as Value[]);
        const results: number[] | undefined = core.builder_end_branch(graphOf(this), conditional, places);
        const values = results?.map((place) => valueAt(this, place));
        if (values) return (Array.isArray(built) ? values : values[0]) as T;
      }
    } catch (error) {
      if (isLive(this)) core.builder_abandon(graphOf(this), conditional);
      throw error;
    } finally {
      conditional.free();
    }
  }
}
