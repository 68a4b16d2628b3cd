// The model file, and what a loaded one can do. Reading and writing one takes nearly 60 KB of the gzipped main module,
// with `serde_json` and `safetensors`. That cannot be fetched on demand, since both functions are synchronous.

import * as core from "../generated/core.js";
import { entries, known, long, object, optional, text, texts, typed } from "./check.js";
import { refuse } from "./errors.js";
import type { Examples } from "./examples.js";
import type { ModelInput } from "./fit.js";
import {
  type Model,
  type ModelFile,
  type Weights,
  flatWeights,
  modelOf,
  namesOf,
  ownCode,
  wrapModel,
} from "./model.js";
import { type Predictions, type RawOptions, type RawRows, examplesFrom, predictFrom } from "./raw.js";
import { runtime } from "./runtime.js";
import { namesIn } from "./schema.js";
import { FILE_FIELDS, OF_FILES, type Scaling, checkScaling } from "./settings.js";
import { elements } from "./tensor.js";

/** The key of the metadata that keeps the names of a model's inputs. */
const INPUTS = "tallygrad.inputs";

/**
 * A model file that has been loaded. Its methods use its fields as they are then, so `weights` can be replaced.
 *
 * If it has a `schema`, give it rows through its methods, and not through `Examples` and `scaling`: the schema also
 * holds categories, offsets and a regression's units. The first call that needs a schema or reads text fetches
 * `data.wasm`.
 */
export class LoadedModel implements ModelFile {
  declare model: Model;
  declare weights: Float32Array;
  declare scaling: Scaling | undefined;
  declare classes: readonly string[];
  declare splitSeed: number | bigint | undefined;
  declare schema: string | undefined;
  declare origin: Uint8Array | undefined;
  declare metadata: Record<string, string>;

  /** Predicts from rows as they were before any scaling, and answers in the label's own names and units. */
  predict<Name extends string>(rows: RawRows<Name>, options?: RawOptions): Promise<Predictions> {
    return predictFrom(this, rows, options);
  }

  /** Such rows with their labels, scaled for this model, to go on training it or to evaluate it. */
  examples<Name extends string>(
    rows: RawRows<Name>,
    options?: RawOptions,
  ): Promise<{ examples: Examples; notices: string[] }> {
    return examplesFrom(this, rows, options);
  }
}

function checkMetadata([key, value]: [string, string]): string[] {
  if (key === INPUTS) refuse(`the key ${INPUTS} of the metadata is reserved`);
  if (typeof value !== "string") refuse(`metadata["${key}"] must be a string: see JSON.stringify`);
  return /\p{Cs}/u.test(`${key} ${value}`) ? refuse(`metadata["${key}"] has half of a surrogate pair`) : [key, value];
}

/** A safetensors file, which the command line and any safetensors reader can load. */
export function encodeModelFile(file: ModelFile<Weights>): Uint8Array<ArrayBuffer> {
  known(object(file, "the file"), "a model file", FILE_FIELDS, OF_FILES);
  const { model, weights, scaling, classes = [], splitSeed, schema, origin, metadata = {} } = file;
  modelOf(model);
  if (ownCode.has(model))
    refuse("a model of your own code has no program for a model file: save the bytes of its weights");
  const inputs = namesOf.get(model)?.inputs;
  const notes = entries(metadata, "the metadata").flatMap(checkMetadata);
  if (inputs) notes.push(INPUTS, JSON.stringify(inputs));
  const contents = {
    weights: flatWeights(model, weights),
    scaling: scaling ? checkScaling(scaling) : undefined,
    classes: texts(classes, "classes"),
    splitSeed: optional(splitSeed, "splitSeed", long),
    schema: optional(schema, "the schema", text),
    origin: optional(origin, "the origin", (bytes, name) => typed(bytes, name, "Uint8Array")),
  };
  return core.encode_model_file(modelOf(model), contents, notes);
}

/** The inputs by name, from the schema's arrays or else as they were noted, if they are still the model's. */
function namedInputs(model: Model, schema: string | undefined, noted = "[]"): ModelInput[] | undefined {
  const widths = (inputs: ModelInput[]): number[] => inputs.map(({ shape }) => elements(shape));
  try {
    const arrays = namesIn(schema).columns.filter(({ kind }) => kind === "array");
    const inputs: ModelInput[] = arrays.length
      ? arrays.map(({ name, shape, integer }) => ({ name, dtype: integer ? "i64" : "f32", shape: shape! }))
      : JSON.parse(noted);
    const [found, wanted] = [widths(inputs), widths(model.inputs)];
    return `${wanted}` === `${wanted.length > 1 ? found : found.reduce((a, b) => a + b, 0)}` ? inputs : undefined;
  } catch {
    // The file is whole, so another program wrote them. The inputs can still be given in order.
    return undefined;
  }
}

/**
 * Reads a model file, and verifies its programs and its checksums. The caller frees the model.
 *
 * A file with a tensor of 512 MiB or more is refused.
 */
export function loadModelFile(bytes: Uint8Array): LoadedModel {
  runtime();
  const file = core.load_model_file(typed(bytes, "a model file", "Uint8Array"));
  const { [INPUTS]: noted, ...metadata } = Object.fromEntries(file.metadata);
  const model = wrapModel(() => file.model);
  namesOf.set(model, { inputs: namedInputs(model, file.schema, noted), classes: [...file.classes] });
  return Object.assign(new LoadedModel(), file, { model, metadata, scaling: file.scaling && asWritten(file.scaling) });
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
