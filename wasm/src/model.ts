import * as core from "../generated/core.js";
import { choice, entries, known, long, object, real, refuseSurplus, typed, whole, wholes } from "./check.js";
import { refuse } from "./errors.js";
import { Examples, originOf } from "./examples.js";
import { type Data, type Form, type ModelInput, datasetOf, featuresFor, fitted } from "./fit.js";
import { type GradientFunction, type OwnParameter, type Parameter, type Role, byName, inOrder } from "./gradients.js";
import { TASKS, type Task } from "./labels.js";
import { type Program, runByRows, wrapProgram } from "./program.js";
import type { WorkerExport } from "./protocol.js";
import { Resource, behind, own } from "./resource.js";
import { runtime } from "./runtime.js";
import type { Evaluation } from "./scores.js";
import type { Scaling } from "./settings.js";
import { OF_TENSORS, type Tensor, checkShape, rowsOf, toTensors } from "./tensor.js";

/** How a parameter's first values are chosen. Each one's depend only on the seed, its name and its shape. */
export type Init = "glorot" | { constant: number } | { uniform: number };

/** The flat vector, in name order, or every parameter by name. */
export type Weights = Float32Array | Record<string, Float32Array>;

export interface OwnModel {
  /** A parameter with no `init` needs its first values passed to `train`. Its `role` is `"trained"` by default. */
  parameters: Record<string, { shape: readonly number[]; init?: Init; role?: Role }>;
  /** The function that the workers call. A plain function can only run with `workers: 0`. */
  gradients: WorkerExport | GradientFunction;
}

/**
 * What a built-in model predicts: a class, yes or no from one logit, any of several labels, or quantities.
 *
 * A binary model is scored as a classifier is. Its prediction has two logits, of which the first is 0.
 */
export type Head =
  | { task?: "classification" | "multilabel" | undefined; classes: number }
  | { task: "binary" }
  | { task: "regression"; /** 1 by default. */ outputs?: number | undefined };

/** A model with its weights, and what is needed to feed it. */
export interface ModelFile<W extends Weights = Float32Array> {
  model: Model;
  weights: W;
  scaling?: Scaling | undefined;
  /** The name of each class. */
  classes?: readonly string[] | undefined;
  /** The seed that chose the rows held out of its training. */
  splitSeed?: number | bigint | undefined;
  /** How the command line turned a table's columns into features, and what the label is. */
  schema?: string | undefined;
  /** The graph that it was imported from, which an export puts the weights back into. */
  origin?: Uint8Array | undefined;
  /** Your own text by key, such as a vocabulary as JSON. It changes no result. */
  metadata?: Record<string, string> | undefined;
}

export const modelOf = behind<core.Model>(() => Model, "a model");
/** The code and the parameters of each model that is the user's own. */
export const ownCode = new WeakMap<Model, { code: OwnModel["gradients"]; parameters: OwnParameter[] }>();
/** What a model's builder or its file says of its inputs and classes. */
export const namesOf = new WeakMap<Model, { inputs?: ModelInput[] | undefined; classes?: readonly string[] }>();

/** What a model that has a program takes and gives. */
export const formOf = (model: Model): Form => ({
  ...modelOf(model).form(),
  inputs: model.inputs,
  classes: namesOf.get(model)?.classes,
});

export const wrapModel = (make: () => core.Model): Model => own(Object.create(Model.prototype) as Model, make);

export function checkInit(init: Init): core.Init {
  if (init === "glorot") return {};
  const { constant, uniform }: core.Init = known(object(init, 'init, unless it is "glorot",'), "init", [
    "constant",
    "uniform",
  ]);
  if (constant !== undefined && uniform !== undefined) refuse("init is either constant or uniform");
  return constant === undefined ? { uniform: real(uniform, "init") } : { constant: real(constant, "init") };
}

function declareParameters(parameters: OwnModel["parameters"], roles: Map<string, Role>): core.Model {
  const declared = new core.OwnParameters();
  try {
    for (const [name, parameter] of entries(parameters, "parameters")) {
      const {
        shape,
        init,
        role = "trained",
      } = known(object(parameter, name), name, ["shape", "init", "role"], [...OF_TENSORS, "dtype"]);
      roles.set(name, choice(role, "role", ["trained", "frozen", "state"]));
      declared.add(name, checkShape(shape), init === undefined ? init : checkInit(init));
    }
    return declared.model();
  } finally {
    declared.free();
  }
}

/** The task and the outputs of a built-in model, whose other options are `keys`. */
function checkHead(options: Head, owner: string, keys: string[]): [Task, number] {
  const {
    task = "classification",
    classes,
    outputs = 1,
  } = object(options, "the options") as { task?: string; classes?: number; outputs?: number };
  const checked = choice(task, "task", TASKS);
  known(options, owner, [
    ...keys,
    "task",
    ...(task === "regression" ? ["outputs"] : task === "binary" ? [] : ["classes"]),
  ]);
  return [checked, task === "regression" || task === "binary" ? whole(outputs, "outputs") : whole(classes, "classes")];
}

export function flatWeights(model: Model, weights: Weights): Float32Array {
  const { parameters } = model;
  const length = parameters.at(-1)?.end ?? 0;
  if (ArrayBuffer.isView(weights) || Array.isArray(weights)) {
    const flat = typed(weights as Float32Array, "the weights", "Float32Array");
    return flat.length === length ? flat : refuse(`the model has ${length} weights, not ${flat.length}`);
  }
  const [arrays, flat] = [inOrder(parameters, weights), new Float32Array(length)];
  parameters.forEach(({ name, start }, at) =>
    flat.set(arrays[at] ?? refuse(`${name}: its weights are missing`), start),
  );
  return flat;
}

/** SHA-256 of a flat vector's little-endian bytes, in hex. Runs on different hosts are compared by it. */
export function weightsSha256(weights: Float32Array): string {
  runtime();
  return core.weights_sha256(typed(weights, "the weights", "Float32Array"));
}

/** What is trained, without its weights: built in, from a `Builder` or a file, or your own code. */
export class Model extends Resource {
  static {
    refuseSurplus(this);
  }

  /**
   * A model whose gradients your own code computes.
   *
   * Your code has the loss, so `validation` must be a function, and there are no `classWeights` or `labelSmoothing`.
   * A model file needs a program, which such a model lacks. Keep a checkpoint, or the bytes of its weights:
   *
   * ```js
   * await writeFile("line.f32", weights); // from node:fs/promises
   * const saved = new Float32Array(new Uint8Array(await readFile("line.f32")).buffer);
   * await train({ ...job, weights: saved });
   * ```
   */
  constructor(options: OwnModel) {
    super();
    const { parameters, gradients } = known(options, "Model", ["parameters", "gradients"]);
    const code =
      typeof gradients === "function"
        ? gradients
        : known(object(gradients, "gradients"), "an export", ["module", "name"]);
    const roles = new Map<string, Role>();
    own(this, () => declareParameters(parameters, roles));
    ownCode.set(this, { code, parameters: this.parameters.map((it) => ({ ...it, role: roles.get(it.name)! })) });
  }

  /** Dense layers with ReLU between them, as `--model mlp:W,...` makes. */
  static mlp(options: { features: number; hidden: readonly number[] } & Head): Model {
    const [task, outputs] = checkHead(options, "Model.mlp", ["features", "hidden"]);
    const { features, hidden } = options;
    return wrapModel(() => core.Model.mlp(task, whole(features, "features"), wholes(hidden, "hidden"), outputs));
  }

  /** A model of images whose features are in HWC order, as `--model cnn` makes. */
  static cnn(options: { height: number; width: number; channels?: number } & Head): Model {
    const [task, outputs] = checkHead(options, "Model.cnn", ["height", "width", "channels"]);
    const { height, width, channels = 1 } = options;
    return wrapModel(() =>
      core.Model.cnn(task, whole(height, "height"), whole(width, "width"), whole(channels, "channels"), outputs),
    );
  }

  /** In name order. */
  get parameters(): Parameter[] {
    return modelOf(this).parameters();
  }

  /** What a row gives its prediction, in order. Your own code has no prediction. */
  get inputs(): ModelInput[] {
    const { features } = modelOf(this).form();
    const unnamed = features.map(({ dtype, shape }) => ({ dtype, shape: shape.slice(1) as number[] }));
    return structuredClone(namesOf.get(this)?.inputs) ?? unnamed;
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

  /**
   * The prediction, which for a classifier is each row's logits. Tensors must already be scaled. Many rows are run a
   * piece at a time.
   */
  predict(weights: Weights, features: Data): Tensor {
    const program = this.program("prediction");
    try {
      const flat = flatWeights(this, weights);
      if (features instanceof Examples)
        return runByRows(program, flat, features.rows, featuresFor(formOf(this), features));
      if (Array.isArray(features?.[0])) refuse("rows in plain arrays must be `new Examples({ features })`");
      const tensors = toTensors(features, "feature");
      const [rows, ...others] = new Set(tensors.map(({ shape }) => shape[0]));
      if (rows === undefined || others.length) return program.run([flat, ...tensors])[0]!;
      return runByRows(program, flat, rows, (start, end) => tensors.map((tensor) => rowsOf(tensor, start, end)));
    } finally {
      program.free();
    }
  }

  /** How well it predicts rows that have labels. */
  evaluate(weights: Weights, data: Data): Evaluation {
    const [flat, dataset] = [flatWeights(this, weights), datasetOf(fitted(formOf(this), data))];
    try {
      const { labels, unit = 1 } = data instanceof Examples ? originOf(data) : {};
      const names = labels?.classes ?? namesOf.get(this)?.classes;
      const scores = modelOf(this).evaluate(flat, dataset, unit);
      return { ...scores, classes: scores.classes.map((score, at) => ({ name: names?.[at] ?? `${at}`, ...score })) };
    } finally {
      dataset.free();
    }
  }
}
