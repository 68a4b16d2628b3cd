// The model file of docs/formats.md. Its JSON is read here, since a reader in wasm would be a third of
// the package. The programs in it are verified by the core.

import { list, long, object, text, typed } from "./check.js";
import { TallygradError, describe, refuse } from "./errors.js";
import { Model, type Weights, addParameter, flatWeights, modelOf, ownCode, weightsSha256, wrapModel } from "./model.js";
import { Program, programOf } from "./program.js";
import { core } from "./runtime.js";
import { type Scaling, scalingArrays } from "./settings.js";
import { bytesOf } from "./tensor.js";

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
}

const FORMAT = 1;

/** Calls `use` with two programs, and frees them. */
function withPrograms<T>(make: (index: 0 | 1) => Program, use: (training: Program, prediction: Program) => T): T {
  const programs: Program[] = [];
  try {
    for (const index of [0, 1] as const) programs.push(make(index));
    return use(programs[0]!, programs[1]!);
  } finally {
    for (const program of programs) program.free();
  }
}

const roles = (training: Program, prediction: Program): string[] =>
  training.arguments.map((_, at) => (at === 0 ? "weights" : at < prediction.arguments.length ? "features" : "targets"));

const base64 = (program: Program): string =>
  btoa(Array.from(program.bytes(), (byte) => String.fromCharCode(byte)).join(""));

/** What must hold of a file that is written, and of one that is read. */
function check({ model, weights, scaling, classes = [], schema = "" }: ModelFile): void {
  for (const [name, values] of Object.entries(model.named(weights))) {
    if (name === "__metadata__") refuse("safetensors reserves the name __metadata__");
    if (!values.every(Number.isFinite)) refuse(`the tensor ${name} has a NaN or an infinity`);
  }
  if (scaling) scalingArrays(scaling);
  for (const name of list(classes, "classes")) text(name, "a class");
  text(schema, "the schema");
}

/** A safetensors file, which the command line and any safetensors reader can load. */
export function encodeModelFile(file: ModelFile<Weights>): Uint8Array<ArrayBuffer> {
  const { model, scaling = null, classes = [], splitSeed, schema = null } = object(file, "the file");
  modelOf(model);
  if (ownCode.has(model))
    refuse("a model of your own code has no program for a model file: save the bytes of its weights");
  const [weights, { parameters }] = [flatWeights(model, file.weights), model];
  check({ ...file, weights });
  const about = withPrograms(
    (index) => model.program(index ? "prediction" : "training"),
    (training, prediction) => ({
      format: FORMAT,
      parameters: parameters.map(({ name, shape }) => [name, shape]),
      inputs: roles(training, prediction),
      classes,
      scaling,
      schema,
      weights_sha256: weightsSha256(weights),
      training: base64(training),
      prediction: base64(prediction),
    }),
  );
  // The seed may be too large for a number.
  const tallygrad = `{"split_seed":${splitSeed === undefined ? null : long(splitSeed, "splitSeed")},${JSON.stringify(about).slice(1)}`;
  const tensors = parameters.map(({ name, shape, start, end }) => [
    name,
    { dtype: "F32", shape, data_offsets: [4 * start, 4 * end] },
  ]);
  const header = new TextEncoder().encode(
    JSON.stringify(Object.fromEntries([["__metadata__", { tallygrad }], ...tensors])),
  );
  const start = 8 + Math.ceil(header.length / 8) * 8;
  const bytes = new Uint8Array(start + weights.byteLength).fill(32, 8, start);
  new DataView(bytes.buffer).setUint32(0, start - 8, true);
  bytes.set(header, 8);
  bytes.set(bytesOf(weights), start);
  return bytes;
}

/** Reads a model file, and verifies its programs and weights. The caller frees the model. */
export function loadModelFile(bytes: Uint8Array): ModelFile {
  typed(bytes, "a model file", "Uint8Array");
  const model = wrapModel(() => [core.parameters_new()]);
  try {
    return read(bytes, model);
  } catch (cause) {
    model.free();
    throw cause instanceof TallygradError
      ? cause
      : new TallygradError("invalid_argument", `the file's metadata is damaged (${describe(cause)})`, { cause });
  }
}

function read(bytes: Uint8Array, model: Model): ModelFile {
  if (bytes[8] !== 123) refuse("it is not a safetensors file");
  const start = 8 + Number(new DataView(bytes.buffer, bytes.byteOffset).getBigUint64(0, true));
  const truncated = (): never => refuse("the file is truncated, or has bytes after its end");
  if (start > bytes.length) truncated();
  const { __metadata__: metadata, ...tensors } = JSON.parse(
    new TextDecoder("utf-8", { fatal: true }).decode(bytes.subarray(8, start)),
  );
  const ends = Object.values<{ data_offsets: number[] }>(tensors).map((tensor) => tensor.data_offsets[1]!);
  if (start + ends.reduce((a, b) => Math.max(a, b), 0) !== bytes.length) truncated();
  const json: string = metadata?.tallygrad ?? refuse("the file has weights but no tallygrad program");
  const about = JSON.parse(json.replace(/([{,]\s*"split_seed"\s*:\s*)(\d+)/, '$1"$2"'));
  if (about.format !== FORMAT) refuse(`the file has format version ${about.format}, but this release reads ${FORMAT}`);

  for (const [name, shape] of about.parameters) addParameter(model, name, shape);
  const { parameters } = model;
  const length = parameters.at(-1)?.end ?? 0;
  const weights = new Float32Array(4 * length > bytes.length ? truncated() : length);
  for (const { name, shape, start: first, end } of parameters) {
    const { dtype, shape: found, data_offsets: [from, to] = [] } = tensors[name] ?? {};
    if (dtype !== "F32" || `${found}` !== `${shape}` || !(from >= 0) || to - from !== 4 * (end - first)) {
      refuse(`the file has no f32 tensor ${name} of [${shape}]`);
    }
    bytesOf(weights).set(bytes.subarray(start + from, start + to), 4 * first);
  }
  withPrograms(
    (index) =>
      new Program(Uint8Array.from(atob(about[index ? "prediction" : "training"]), (char) => char.charCodeAt(0))),
    (training, prediction) => {
      if ([training, prediction].some((program) => `${program.arguments[0]?.shape}` !== `${length}`))
        refuse("the file's programs are for other weights");
      if (`${about.inputs}` !== `${roles(training, prediction)}`)
        refuse("the file's inputs are not those of its programs");
      for (const program of [training, prediction]) modelOf(model).push(core.program_clone(programOf(program)));
    },
  );
  const splitSeed = about.split_seed ? long(BigInt(about.split_seed), "the split seed") : undefined;
  const file = {
    model,
    weights,
    scaling: about.scaling ?? undefined,
    classes: about.classes,
    splitSeed,
    schema: about.schema ?? undefined,
  };
  check(file);
  if (about.weights_sha256 && about.weights_sha256 !== weightsSha256(weights)) {
    refuse("the weights do not match their checksum: they are damaged, or another tool changed them");
  }
  return file;
}
