/**
 * Brings ONNX models in to be trained, and takes them back out. The importer is a wasm module of its own, which the
 * first call loads. All but `inspectOnnx` and `joinInputs` need `init` first.
 * @module
 */

import instantiate, * as onnx from "../generated/onnx.js";
import { choice, entries, flag, known, long, texts, typed, whole, wholes } from "./check.js";
import { type WasmSource, loader } from "./compile.js";
import { TallygradError, describe, refuse } from "./errors.js";
import { type LoadedModel, encodeModelFile, loadModelFile } from "./file.js";
import { type ModelFile, type Weights, namesOf } from "./model.js";
import type { Outline } from "./onnx/inputs.js";
import { type OnnxPredictor, wrapPredictor } from "./onnx/predictor.js";
import { runtime } from "./runtime.js";

export { TallygradError } from "./errors.js";
export { type InputArray, type OnnxInput, joinInputs } from "./onnx/inputs.js";
export type { OnnxPredictor } from "./onnx/predictor.js";

export interface ExportOptions {
  /** The package's `onnx.wasm`, if that is not beside its scripts. */
  wasm?: WasmSource | undefined;
}

export interface InspectOptions extends ExportOptions {
  /** Each file of external data, under the path that the model has for it. */
  externalData?: Record<string, Uint8Array> | undefined;
}

export interface PredictorOptions extends InspectOptions {
  /** The sizes of dimensions that the file names, such as a sequence's length. */
  dims?: Record<string, number> | undefined;
  /** The shape that one row of the data has for an input, which gives such sizes too. */
  shapes?: Record<string, readonly number[]> | undefined;
}

/** A message names an option as the command line does: `--only`. */
export interface ImportOptions extends PredictorOptions {
  /** By default a classification, unless a row of the output has more than one axis. */
  task?: "classification" | "regression" | "multilabel" | undefined;
  /** The outputs of a fresh last layer, which is called `head` and is always trained. */
  head?: number | undefined;
  /** The rank of adapters for the matrices that `only` chooses. All else is then frozen. */
  lora?: number | undefined;
  /** The tensors or layers to train, in whose names `*` stands for anything. By default, every weight. */
  only?: readonly string[] | undefined;
  /** Those not to train. */
  freeze?: readonly string[] | undefined;
  /** Whether batch norms use each batch's statistics, and update their own. */
  trainStatistics?: boolean | undefined;
  /** For the first values of a fresh head and of adapters. */
  seed?: number | bigint | undefined;
}

/** An input or an output, as the file declares it. */
export interface Port {
  name: string;
  /** Such as `"f32"` or `"i64"`. */
  dtype: string;
  /** With the batch. A dimension of any size is its name, or `null` if it has none. */
  shape: (number | string | null)[] | undefined;
}

export interface Inspected {
  opset: number;
  inputs: Port[];
  outputs: Port[];
  /** How many nodes it has of each operator. */
  operations: Record<string, number>;
}

/** A tensor that the file stores. */
export interface StoredTensor {
  name: string;
  /** The layer that it belongs to, if the file shows that and its name does not. */
  layer: string | undefined;
  dtype: string;
  shape: number[];
  /** Only a weight is trained. A statistic is a batch norm's, and a quantized weight stays as it is. */
  role: "weight" | "statistic" | "quantized" | "constant";
}

/** A classifier's `model` predicts logits, whatever the graph ends in. */
export interface ImportedOnnx extends LoadedModel, Outline {
  tensors: StoredTensor[];
  /** The parameters that `only` and `freeze` leave alone. They stay frozen in a model file of this `model`. */
  frozen: string[];
  /** What was changed or guessed. Like an error's message, it can quote the file. */
  notices: string[];
}

const READING = ["wasm", "externalData"];
const SHAPING = [...READING, "dims", "shapes"];
const TRAINING = [...SHAPING, "task", "head", "lora", "only", "freeze", "trainStatistics", "seed"];

/** Drops the module's instance for a new one, since its memory would never shrink again. */
const renew = onnx.__wbg_reset_state;

// Node never collects the first instance, so that one is given no work.
const load = loader((module) => instantiate({ module_or_path: module }).then(renew));

async function call<T>({ wasm }: ExportOptions, work: () => T): Promise<T> {
  await load(wasm ?? new URL("./onnx.wasm", import.meta.url));
  try {
    return work();
  } catch (cause) {
    if (!(cause instanceof WebAssembly.RuntimeError || cause instanceof RangeError)) throw cause;
    throw new TallygradError("internal", `the importer stopped, perhaps out of memory: ${describe(cause)}`, { cause });
  } finally {
    renew();
  }
}

function checked<T, U>(record: Record<string, T>, name: string, check: (value: T, key: string) => U): [string, U][] {
  return entries(record, name).map(([key, value]) => [key, check(value, `${name}["${key}"]`)]);
}

function sourceOf(bytes: Uint8Array, { externalData = {} }: InspectOptions): onnx.Source {
  const files = checked(externalData, "externalData", (file, name) => typed(file, name, "Uint8Array"));
  return {
    bytes: typed(bytes, "the model", "Uint8Array"),
    names: files.map(([name]) => name),
    files: files.map(([, file]) => file),
  };
}

/** For module-onnx/src/lib.rs. */
function checkOptions(options: ImportOptions): string {
  const { task, dims = {}, shapes = {}, head, lora, only = [], freeze = [], trainStatistics = false } = options;
  const size = (value: unknown, name: string): number => whole(value, name, undefined, 1);
  if (options.only?.length === 0) refuse("only is empty, so there is nothing to train");
  return JSON.stringify({
    task: task === undefined ? null : choice(task, "task", ["classification", "regression", "multilabel"]),
    dims: checked(dims, "dims", size),
    shapes: checked(shapes, "shapes", (shape, name) => [...wholes(shape, name)]),
    head: head === undefined ? null : size(head, "head"),
    lora: lora === undefined ? null : size(lora, "lora"),
    only: texts(only, "only"),
    freeze: texts(freeze, "freeze"),
    train_statistics: flag(trainStatistics, "trainStatistics"),
  });
}

/** What a model's file declares. It takes one that could not be imported, too. */
export async function inspectOnnx(bytes: Uint8Array, options: InspectOptions = {}): Promise<Inspected> {
  const found = await call(known(options, "inspectOnnx", READING), () => onnx.inspect(sourceOf(bytes, options)));
  return { ...found, operations: Object.fromEntries(found.operations) };
}

/**
 * A model of the first output with a loss, for `train`. `Examples` give it its `inputs` by name. The caller frees it.
 *
 * It works on the calling thread, so a page should import a large model in a worker. A file from `exportOnnx` gives
 * back its `scaling` and `schema`. What `only` and `freeze` leave alone stays frozen; to choose again, export the model
 * and import that. The package's `examples/fine-tune.mjs` is a whole program, for `.npz` files.
 */
export async function importOnnx(bytes: Uint8Array, options: ImportOptions = {}): Promise<ImportedOnnx> {
  const [told, seed] = [checkOptions(known(options, "importOnnx", TRAINING)), long(options.seed ?? 0, "seed")];
  runtime();
  const { file, ...rest } = await call(options, () => onnx.import_model(sourceOf(bytes, options), told, seed));
  const loaded = loadModelFile(file);
  namesOf.set(loaded.model, { ...namesOf.get(loaded.model), inputs: structuredClone(rest.inputs) });
  return Object.assign(loaded, rest);
}

/** Prepares to compute a model's first output as it is. It needs nothing that could be trained. The caller frees it. */
export async function onnxPredictor(bytes: Uint8Array, options: PredictorOptions = {}): Promise<OnnxPredictor> {
  const told = checkOptions(known(options, "onnxPredictor", SHAPING));
  runtime();
  return wrapPredictor(await call(options, () => onnx.predictor(sourceOf(bytes, options), told)));
}

/**
 * An imported model's own graph with these weights, and adapters merged. Any other model is built from its
 * prediction, with its scaling inside.
 */
export async function exportOnnx(
  file: ModelFile<Weights>,
  options: ExportOptions = {},
): Promise<Uint8Array<ArrayBuffer>> {
  known(options, "exportOnnx", ["wasm"]);
  const bytes = encodeModelFile(file);
  return call(options, () => onnx.export_model(bytes));
}
