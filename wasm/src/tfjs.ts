/**
 * Trains a `tf.LayersModel` with tallygrad. Tensors are keyed by variable name, so give the layers
 * names, or build the model in the same way on every thread.
 * @module
 */

import * as tf from "@tensorflow/tfjs-core";
import type { LayersModel } from "@tensorflow/tfjs-layers";
import { typed } from "./check.js";
import { refuse } from "./errors.js";
import type { GradientFunction } from "./gradients.js";

type Variable = LayersModel["trainableWeights"][number];
type Named = Record<string, Float32Array>;

/** Such as `tf.losses.softmaxCrossEntropy`. The mean of what it gives is the loss. */
export type Loss = (labels: tf.Tensor, predictions: tf.Tensor) => tf.Tensor;

/** `name` has a suffix if an earlier model on this thread had the same layer. `originalName` does not. */
function variables(model: LayersModel): Map<string, Variable> {
  const all = new Map<string, Variable>();
  for (const variable of model.trainableWeights) {
    if (all.has(variable.originalName)) refuse(`two variables are named ${variable.originalName}`);
    all.set(variable.originalName, variable);
  }
  return all;
}

const mapVariables = <T>(model: LayersModel, each: (variable: Variable) => T): Record<string, T> =>
  Object.fromEntries(Array.from(variables(model), ([name, variable]) => [name, each(variable)]));

/** The shapes of the trainable variables: a `Model`'s `parameters`, or a `NamedAccumulator`'s `tensors`. */
export const parametersOf = (model: LayersModel): Record<string, { shape: number[] }> =>
  mapVariables(model, (variable) => ({ shape: variable.shape as number[] }));

/** Copies of the trainable variables. */
export const weightsOf = (model: LayersModel): Named =>
  mapVariables(model, (variable) => new Float32Array(variable.read().dataSync()));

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
  const all = Array.from(variables(model), ([name, variable]) => [name, variable.read() as tf.Variable] as const);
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

/** Steps a TF.js optimizer with the `tensors` of a `NamedAccumulator`'s round. */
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

/** What a worker module exports, to be trained. The data's last column is the labels, and the others are the inputs. */
export function gradientFunction(model: LayersModel, loss: Loss): GradientFunction {
  return ({ weights, columns }) => {
    setWeights(model, weights);
    const inputs = columns.map(({ data, shape }) => tf.tensor(data, shape));
    try {
      return gradientsOf(model, loss, inputs.length === 2 ? inputs[0]! : inputs.slice(0, -1), inputs.at(-1)!);
    } finally {
      tf.dispose(inputs);
    }
  };
}
