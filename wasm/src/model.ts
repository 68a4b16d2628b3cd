import * as core from "../generated/core.js";
import { choice, list, long, object, real, text, typed, whole, wholes } from "./check.js";
import { refuse } from "./errors.js";
import { Examples, dataOf } from "./examples.js";
import { type GradientFunction, byName, flatten } from "./gradients.js";
import type { WorkerExport } from "./protocol.js";
import { type Program, wrapProgram } from "./program.js";
import { Resource, behind, own } from "./resource.js";
import { runtime } from "./runtime.js";
import { type Tensor, type TensorLike, type TensorType, dims, hex } from "./tensor.js";

/** How a parameter's first values are chosen. Each one's depend only on the seed, its name and its shape. */
export type Init = "glorot" | { constant: number } | { uniform: number };

/** One named tensor, and its place in the flat vector of weights. */
export interface Parameter {
  name: string;
  shape: number[];
  start: number;
  end: number;
}

/** The flat vector, in name order, or every parameter by name. */
export type Weights = Float32Array | Record<string, Float32Array>;

export interface OwnModel {
  /** A parameter with no `init` needs its first values passed to `train`. */
  parameters: Record<string, { shape: readonly number[]; init?: Init }>;
  /** The function that the workers call. A plain function can only run with `workers: 0`. */
  gradients: WorkerExport | GradientFunction;
}

export const modelOf = behind<core.Model>(() => Model, "a model");
/** The code of each model that is the user's own. */
export const ownCode = new WeakMap<Model, OwnModel["gradients"]>();

export const wrapModel = (make: () => core.Model): Model => own(Object.create(Model.prototype) as Model, make);

export function initWords(init: Init | undefined): [kind: number, value: number] {
  if (init === undefined || init === "glorot") return [init ? 2 : 3, 0];
  return "constant" in object(init, "init")
    ? [0, real((init as { constant: number }).constant, "init")]
    : [1, real((init as { uniform: number }).uniform, "init")];
}

export function flatWeights(model: Model, weights: Weights): Float32Array {
  const { parameters } = model;
  const length = parameters.at(-1)?.end ?? 0;
  if (ArrayBuffer.isView(weights) || Array.isArray(weights)) {
    const flat = typed(weights as Float32Array, "the weights", "Float32Array");
    return flat.length === length ? flat : refuse(`the model has ${length} weights, not ${flat.length}`);
  }
  const flat = new Float32Array(length);
  const absent = parameters[flatten(parameters, weights, flat).indexOf(0)];
  return absent ? refuse(`${absent.name}: its weights are missing`) : flat;
}

/** SHA-256 of a flat vector's little-endian bytes, in hex. Runs on different hosts are compared by it. */
export function weightsSha256(weights: Float32Array): string {
  runtime();
  return hex(core.weights_hash(typed(weights, "the weights", "Float32Array"), weights.length));
}

/** What is trained, without its weights: built in, from a `Builder` or a file, or your own code. */
export class Model extends Resource {
  /** A model whose gradients your own code computes. */
  constructor(options: OwnModel) {
    super();
    own(this, () => new core.Model());
    for (const [name, parameter] of Object.entries(object(options?.parameters, "parameters"))) {
      modelOf(this).add(text(name, "a name"), dims(object(parameter, name).shape), ...initWords(parameter.init));
    }
    ownCode.set(
      this,
      typeof options.gradients === "function" ? options.gradients : object(options.gradients, "gradients"),
    );
  }

  /** A classifier of dense layers with ReLU between them, as `--model mlp:W,...` makes. */
  static mlp(options: { features: number; hidden: readonly number[]; classes: number }): Model {
    const { features, hidden, classes } = object(options, "the options");
    return wrapModel(() =>
      core.Model.mlp(whole(features, "features"), wholes(hidden, "hidden"), whole(classes, "classes")),
    );
  }

  /** A classifier of images whose features are in HWC order, as `--model cnn` makes. */
  static cnn(options: { height: number; width: number; channels?: number; classes: number }): Model {
    const { height, width, channels = 1, classes } = object(options, "the options");
    return wrapModel(() =>
      core.Model.cnn(
        whole(height, "height"),
        whole(width, "width"),
        whole(channels, "channels"),
        whole(classes, "classes"),
      ),
    );
  }

  /** In name order. */
  get parameters(): Parameter[] {
    const all: [string, TensorType, number, number][] = modelOf(this).parameters();
    return all.map(([name, { shape }, start, end]) => ({ name, shape: shape as number[], start, end }));
  }

  /** One of its two programs, whose first argument is the weights. The caller frees it. */
  program(kind: "training" | "prediction"): Program {
    const program = modelOf(this).program(choice(kind, "the kind of program", ["training", "prediction"]));
    return wrapProgram(program ?? refuse("the model is your own code, and has no program"));
  }

  /** The first weights. */
  initialise(seed: number | bigint = 0): Float32Array<ArrayBuffer> {
    return new Float32Array(modelOf(this).initialise(long(seed, "seed")));
  }

  /** Views of the flat vector, by name. */
  named(weights: Float32Array): Record<string, Float32Array> {
    return byName(this.parameters, flatWeights(this, weights));
  }

  /** The prediction, which for a classifier is each row's logits. Tensors must already be scaled. */
  predict(weights: Weights, features: Examples | readonly TensorLike[]): Tensor {
    const program = this.program("prediction");
    try {
      return program.run([
        flatWeights(this, weights),
        ...(features instanceof Examples ? [features.batch()[0]] : list(features, "the features")),
      ])[0]!;
    } finally {
      program.free();
    }
  }

  /** How many rows a classifier gets right. */
  evaluate(weights: Weights, examples: Examples): { correct: number; rows: number; accuracy: number } {
    const [correct, { rows }] = [modelOf(this).evaluate(flatWeights(this, weights), dataOf(examples)), examples];
    return { correct, rows, accuracy: correct / rows };
  }
}
