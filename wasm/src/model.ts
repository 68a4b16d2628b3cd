import type * as wasm from "../generated/core.js";
import { choice, list, long, object, real, text, typed, whole, wholes } from "./check.js";
import { refuse } from "./errors.js";
import { Examples, dataOf } from "./examples.js";
import { type GradientFunction, byName, flatten } from "./gradients.js";
import type { WorkerExport } from "./protocol.js";
import { type Program, wrapProgram } from "./program.js";
import { Resource, behind, own } from "./resource.js";
import type { Pointer } from "./host.js";
import { core, runtime } from "./runtime.js";
import { type Shape, type Tensor, type TensorLike, type TensorType, dims, hex } from "./tensor.js";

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

/** A model's parameters and, unless it is the user's own code, its programs for training and for prediction. */
type Parts = [Pointer<wasm.Parameters>, ...Pointer<wasm.Program>[]];

export const modelOf = behind<Parts>(() => Model, "a model");
/** The code of each model that is the user's own. */
export const ownCode = new WeakMap<Model, OwnModel["gradients"]>();

export const wrapModel = (make: () => Parts, model: Model = Object.create(Model.prototype)): Model =>
  own(model, () => {
    const parts = make();
    return Object.assign(parts, { free: () => parts.forEach((part) => part.free()) });
  });

export const addParameter = (model: Model, name: string, shape: Shape, init?: Init): void =>
  core.parameters_add(modelOf(model)[0], text(name, "a name"), dims(shape), initWords(init));

function programAt(model: Model, index: number): Pointer<wasm.Program> {
  return (
    (modelOf(model)[1 + index] as Pointer<wasm.Program>) ?? refuse("the model is your own code, and has no program")
  );
}

export function initWords(init: Init | undefined): wasm.Init {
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
  return hex(core.weights_hash(typed(weights, "the weights", "Float32Array")));
}

/** What is trained, without its weights: built in, from a `Builder` or a file, or your own code. */
export class Model extends Resource {
  /** A model whose gradients your own code computes. */
  constructor(options: OwnModel) {
    super();
    wrapModel(() => [core.parameters_new()], this);
    for (const [name, parameter] of Object.entries(object(options?.parameters, "parameters"))) {
      addParameter(this, name, object(parameter, name).shape, parameter.init);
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
      core.model_mlp(whole(features, "features"), wholes(hidden, "hidden"), whole(classes, "classes")),
    );
  }

  /** A classifier of images whose features are in HWC order, as `--model cnn` makes. */
  static cnn(options: { height: number; width: number; channels?: number; classes: number }): Model {
    const { height, width, channels = 1, classes } = object(options, "the options");
    return wrapModel(() =>
      core.model_cnn(
        whole(height, "height"),
        whole(width, "width"),
        whole(channels, "channels"),
        whole(classes, "classes"),
      ),
    );
  }

  /** In name order. */
  get parameters(): Parameter[] {
    const all: [string, TensorType, number, number][] = core.parameters_list(modelOf(this)[0]);
    return all.map(([name, { shape }, start, end]) => ({ name, shape: shape as number[], start, end }));
  }

  /** One of its two programs, whose first argument is the weights. The caller frees it. */
  program(kind: "training" | "prediction"): Program {
    const index = choice(kind, "the kind of program", ["training", "prediction"]);
    return wrapProgram(core.program_clone(programAt(this, index)));
  }

  /** The first weights. */
  initialise(seed: number | bigint = 0): Float32Array<ArrayBuffer> {
    return new Float32Array(core.parameters_initialise(modelOf(this)[0], long(seed, "seed")));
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
    const [program, flat] = [programAt(this, 1), flatWeights(this, weights)];
    const [data, { rows }] = [core.data_of_examples(dataOf(examples)), examples];
    try {
      const correct = core.program_evaluate(program, flat, data);
      return { correct, rows, accuracy: correct / rows };
    } finally {
      data.free();
    }
  }
}
