/**
 * Trains a `tf.LayersModel` with tallygrad. Tensors are keyed by variable name, so give the layers
 * names, or build the model in the same way on every thread.
 *
 * It needs the packages `@tensorflow/tfjs-core` and `@tensorflow/tfjs-layers`.
 * @module
 */

import * as tf from "@tensorflow/tfjs-core";
import type { LayersModel } from "@tensorflow/tfjs-layers";
import { typed } from "./check.js";
import { refuse } from "./errors.js";
import type { GradientFunction, Role } from "./gradients.js";

type Variable = LayersModel["trainableWeights"][number];
type Named = Record<string, Float32Array>;

/** Such as `tf.losses.softmaxCrossEntropy`. The mean of what it gives is the loss. */
export type Loss = (labels: tf.Tensor, predictions: tf.Tensor) => tf.Tensor;

/** `name` has a suffix if an earlier model on this thread had the same layer. `originalName` does not. */
function variables(model: LayersModel): Map<string, Variable> {
  const all = new Map<string, Variable>();
  for (const variable of model.weights) {
    if ((all.get(variable.originalName) ?? variable) !== variable)
      refuse(`two variables are named ${variable.originalName}`);
    all.set(variable.originalName, variable);
  }
  return all;
}

const copyOf = (variable: Variable): Float32Array => new Float32Array(variable.read().dataSync());

const mapVariables = <T>(model: LayersModel, each: (variable: Variable) => T): Record<string, T> =>
  Object.fromEntries(Array.from(variables(model), ([name, variable]) => [name, each(variable)]));

/**
 * The variables that layers write themselves, such as moving statistics. TF.js updates them in a frozen layer too,
 * and its public `nonTrainableWeights` does not tell them from frozen weights.
 */
function statesOf(layer: object): Variable[] {
  const parts = layer as { layers?: object[]; layer?: object; cells?: object[]; cell?: object };
  const inner = [parts.layers, parts.layer, parts.cells, parts.cell].flatMap((part) => part ?? []);
  return [...(Reflect.get(layer, "_nonTrainableWeights") ?? []), ...inner.flatMap(statesOf)];
}

/** Every variable's shape and role: a `Model`'s `parameters`, or a `NamedAccumulator`'s `tensors`. */
export function parametersOf(model: LayersModel): Record<string, { shape: number[]; role?: Role }> {
  const [trained, states] = [new Set(model.trainableWeights), new Set(statesOf(model))];
  return mapVariables(model, (variable) => ({
    shape: variable.shape as number[],
    ...(!trained.has(variable) && { role: states.has(variable) ? "state" : "frozen" }),
  }));
}

/** Copies of all the variables, trainable or not. */
export const weightsOf = (model: LayersModel): Named => mapVariables(model, copyOf);

/** Calls `use` with a tensor for each array, once all have been checked, and disposes of them. */
function withTensors(model: LayersModel, arrays: Named, use: (pairs: [tf.Variable, tf.Tensor][]) => void): void {
  const all = variables(model);
  const checked = Object.entries(arrays).map(([name, values]) => {
    const variable = (all.get(name) ?? refuse(`${name}: no tensor has this name`)).read() as tf.Variable;
    const { length } = typed(values, name, "Float32Array");
    return length === variable.size
      ? ([variable, values] as const)
      : refuse(`${name}: expected ${variable.size} elements, found ${length}`);
  });
  // The CPU backend would keep the array itself.
  tf.tidy(() => use(checked.map(([variable, values]) => [variable, tf.tensor(values.slice(), variable.shape)])));
}

/** Writes weights, such as `model.named(trained.weights)`, to the variables. */
export function setWeights(model: LayersModel, weights: Named): void {
  withTensors(model, weights, (pairs) => pairs.forEach(([variable, values]) => variable.assign(values)));
}

/** The mean loss of a batch, with the layers' regularisers, and its gradient for each variable that it depends on. */
export function gradientsOf(
  model: LayersModel,
  loss: Loss,
  features: tf.Tensor | tf.Tensor[],
  labels: tf.Tensor,
): { loss: number; gradients: Named } {
  const trained = new Set(model.trainableWeights);
  const all = [...variables(model)].flatMap(([name, variable]) =>
    trained.has(variable) ? [[name, variable.read() as tf.Variable] as const] : [],
  );
  const objective = (): tf.Scalar => {
    const terms = [loss(labels, model.apply(features, { training: true }) as tf.Tensor), ...model.calculateLosses()];
    return tf.addN(terms.map((term) => tf.mean(term))) as tf.Scalar;
  };
  let result!: { loss: number; gradients: Named };
  // The result is not returned from `tidy`, which would search its arrays element by element for tensors.
  tf.tidy(() => {
    const { value, grads } = tf.variableGrads(
      objective,
      all.map(([, variable]) => variable),
    );
    const given = all.flatMap(([name, variable]) =>
      grads[variable.name] ? [[name, new Float32Array(grads[variable.name]!.dataSync())]] : [],
    );
    result = { loss: value.dataSync()[0]!, gradients: Object.fromEntries(given) };
  });
  return result;
}

/**
 * Steps a TF.js optimizer with the `tensors` of a `NamedAccumulator`'s round.
 *
 * This accumulates gradients on one thread:
 *
 * ```js
 * const mean = new NamedAccumulator({ tensors: parametersOf(layers) });
 * for (const [x, y] of pieces) mean.apply(gradientsOf(layers, loss, x, y).gradients, { step, weight: x.shape[0] });
 * applyGradients(layers, tfOptimizer, (await mean.take(pieces.length)).tensors);
 * ```
 */
export function applyGradients(
  model: LayersModel,
  optimizer: tf.Optimizer,
  tensors: Record<string, { data: Float32Array }>,
): void {
  const arrays = Object.fromEntries(Object.entries(tensors).map(([name, { data }]) => [name, data]));
  withTensors(model, arrays, (pairs) => {
    // An optimizer keeps its state by position, so absent gradients keep their places.
    const given = new Map<tf.Tensor, tf.Tensor>(pairs);
    const all = model.trainableWeights.map((variable) => variable.read() as tf.Variable);
    optimizer.applyGradients(all.map((variable) => ({ name: variable.name, tensor: given.get(variable)! })));
  });
}

/**
 * What a worker module exports, to be trained. The data's last column is the labels, and the others are the inputs.
 *
 * Every variable is shared. Frozen layers reach the workers, and batch normalisation's moving statistics come back as
 * state, averaged over the replicas. To validate, give `train` a function such as this:
 *
 * ```js
 * const validation = (weights) => {
 *   setWeights(layers, weights);
 *   return tf.tidy(() => tf.losses.softmaxCrossEntropy(heldLabels, layers.predict(heldImages)).arraySync());
 * };
 * ```
 */
export function gradientFunction(model: LayersModel, loss: Loss): GradientFunction {
  return ({ weights, columns }) => {
    setWeights(model, weights);
    const inputs = columns.map(({ data, shape }) => tf.tensor(data, shape));
    try {
      const result = gradientsOf(model, loss, inputs.length === 2 ? inputs[0]! : inputs.slice(0, -1), inputs.at(-1)!);
      const shared = statesOf(model).filter(({ originalName }) => Object.hasOwn(weights, originalName));
      return {
        ...result,
        state: Object.fromEntries(shared.map((variable) => [variable.originalName, copyOf(variable)])),
      };
    } finally {
      tf.dispose(inputs);
    }
  };
}
