import * as core from "../generated/core.js";
import { choice, each, list, long, object, real, text, typed, whole, wholes } from "./check.js";
import { refuse } from "./errors.js";
import { Examples, dataOf } from "./examples.js";
import { type GradientFunction, type Parameter, byName, flatten } from "./gradients.js";
import type { WorkerExport } from "./protocol.js";
import { type Program, wrapProgram } from "./program.js";
import { Resource, behind, own } from "./resource.js";
import { runtime } from "./runtime.js";
import { type Scaling, checkScaling } from "./settings.js";
import { type Tensor, type TensorLike, checkShape } from "./tensor.js";

/** How a parameter's first values are chosen. Each one's depend only on the seed, its name and its shape. */
export type Init = "glorot" | { constant: number } | { uniform: number };

/** The flat vector, in name order, or every parameter by name. */
export type Weights = Float32Array | Record<string, Float32Array>;

export interface OwnModel {
  /** A parameter with no `init` needs its first values passed to `train`. */
  parameters: Record<string, { shape: readonly number[]; init?: Init }>;
  /** The function that the workers call. A plain function can only run with `workers: 0`. */
  gradients: WorkerExport | GradientFunction;
}

/** A model with its weights, and what is needed to feed it. */
export interface ModelFile<W extends Weights = Float32Array> {
  model: Model;
  weights: W;
  scaling?: Scaling | undefined;
  /** The name of each class. */
  classes?: readonly string[] | undefined;
  /** The seed that chose the rows held out of its training. */
  splitSeed?: number | bigint | undefined;
  /** How the command line turned a table's columns into features. It is kept, but not read. */
  schema?: string | undefined;
  /** The ONNX graph that it was imported from, which `exportOnnx` puts the weights back into. */
  origin?: Uint8Array | undefined;
}

export const modelOf = behind<core.Model>(() => Model, "a model");
/** The code of each model that is the user's own. */
export const ownCode = new WeakMap<Model, OwnModel["gradients"]>();

export const wrapModel = (make: () => core.Model): Model => own(Object.create(Model.prototype) as Model, make);

export function checkInit(init: Init): core.Init {
  if (init === "glorot") return {};
  const given: core.Init = object(init, "init");
  return "constant" in given ? { constant: real(given.constant, "init") } : { uniform: real(given.uniform, "init") };
}

function declareParameters(parameters: OwnModel["parameters"]): core.Model {
  const declared = new core.OwnParameters();
  try {
    for (const [name, parameter] of Object.entries(object(parameters, "parameters"))) {
      const { shape, init } = object(parameter, name);
      declared.add(name, checkShape(shape), init === undefined ? init : checkInit(init));
    }
    return declared.model();
  } finally {
    declared.free();
  }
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
  return core.weights_sha256(typed(weights, "the weights", "Float32Array"));
}

/** What is trained, without its weights: built in, from a `Builder` or a file, or your own code. */
export class Model extends Resource {
  /** A model whose gradients your own code computes. */
  constructor(options: OwnModel) {
    super();
    own(this, () => declareParameters(options?.parameters));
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
    return modelOf(this).parameters();
  }

  /** One of its two programs, whose first argument is the weights. The caller frees it. */
  program(kind: "training" | "prediction"): Program {
    const which = choice(kind, "the kind of program", ["training", "prediction"]);
    return wrapProgram(modelOf(this)[which]());
  }

  /** The first weights. */
  initialise(seed: number | bigint = 0): Float32Array<ArrayBuffer> {
    return modelOf(this).initialise(long(seed, "seed"));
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
    const flat = flatWeights(this, weights);
    return modelOf(this).evaluate(flat, dataOf(examples));
  }
}

/** A safetensors file, which the command line and any safetensors reader can load. */
export function encodeModelFile(file: ModelFile<Weights>): Uint8Array<ArrayBuffer> {
  const { model, weights, scaling, classes = [], splitSeed, schema, origin } = object(file, "the file");
  modelOf(model);
  if (ownCode.has(model))
    refuse("a model of your own code has no program for a model file: save the bytes of its weights");
  const contents = [
    flatWeights(model, weights),
    scaling ? checkScaling(scaling) : undefined,
    each(classes, "classes", (name) => text(name, "a class")),
    splitSeed === undefined ? splitSeed : long(splitSeed, "splitSeed"),
    schema === undefined ? schema : text(schema, "the schema"),
    origin === undefined ? origin : typed(origin, "the origin", "Uint8Array"),
  ] as const;
  return modelOf(model).encode(...contents);
}

/** Reads a model file, and verifies its programs and weights. The caller frees the model. */
export function loadModelFile(bytes: Uint8Array): ModelFile {
  runtime();
  const file = core.load_model_file(typed(bytes, "a model file", "Uint8Array"));
  return { ...file, model: wrapModel(() => file.model), scaling: file.scaling && asWritten(file.scaling) };
}

/** A file has the shortest decimal of each f32, such as 0.1 for what would widen to 0.10000000149. */
function asWritten(scaling: Scaling): Scaling {
  const shortest = (value: number, digits = 1): number => {
    const rounded = Number(value.toPrecision(digits));
    return Math.fround(rounded) === value ? rounded : shortest(value, digits + 1);
  };
  const each = (values: ArrayLike<number>): number[] => Array.from(values, (value) => shortest(value));
  if ("divisor" in scaling) return { divisor: shortest(scaling.divisor) };
  return { shifts: each(scaling.shifts), divisors: each(scaling.divisors) };
}
