// The messages between a pool and its workers. Every request gets one reply with the same id.

import type { Order } from "../generated/core.js";
import { type Code, TallygradError, describe } from "./errors.js";
import type { Place } from "./executable.js";
import type { OwnParameter } from "./gradients.js";
import type { Tensor } from "./tensor.js";

/** Something that a worker can call. */
export interface WorkerExport {
  /** The absolute URL of the module, or a path in Node. Leave it out for what the worker passed to `serve`. */
  module?: string | URL | undefined;
  /** `"default"` by default. */
  name?: string | undefined;
}

/** A replica's arguments or its results, as crate/src/train.rs lays them out. */
export interface Payload {
  /** It goes back and forth, so that no step allocates one. */
  words: Float32Array<ArrayBuffer>;
  /** It starts with the weights, unless the worker already has this step's. */
  hasWeights: boolean;
}

export type Request =
  | { kind: "init"; module: WebAssembly.Module }
  | { kind: "launch"; code: Uint8Array | WorkerExport; args: Tensor[]; place: Place }
  | {
      kind: "prepare";
      job: number;
      code: Uint8Array | WorkerExport;
      mostRows: number;
      parameters: readonly OwnParameter[];
    }
  | ({ kind: "replica"; job: number; order: Order; columns?: Tensor[] | undefined } & Payload)
  | { kind: "forget"; job: number }
  // The only one that a worker makes. `from` is the id of the launch that sends.
  | { kind: "send"; from: number; consumer: number; arrays: Tensor[] };

export interface ReplicaReply {
  loss: number;
  words: Payload["words"];
  items: [number, Tensor][];
}

export interface Message {
  id: number;
  request?: Request;
  /** Milliseconds to wait before starting on the request. */
  delay?: number;
  value?: unknown;
  thrown?: Thrown;
}

/** Cloning an error keeps its message and stack, but not its own fields or an unusual name. */
type Thrown = [error: unknown, fields?: { name: string; code?: Code }];

export function packError(error: unknown): Thrown {
  try {
    return structuredClone(error instanceof Error ? [error, { ...error, name: error.name }] : [error]);
  } catch {
    return [new Error(describe(error))];
  }
}

export function unpackError([error, fields]: Thrown): unknown {
  if (!fields) return error;
  if (fields.name === "TallygradError") Object.setPrototypeOf(error, TallygradError.prototype);
  // A DOMException keeps its name, and does not let it be set.
  for (const [key, value] of Object.entries(fields)) Reflect.set(error as object, key, value);
  return error;
}

export const buffersOf = (tensors: Tensor[]): ArrayBuffer[] => tensors.map(({ data }) => data.buffer as ArrayBuffer);

/** Either end of the line to a worker. */
export interface Port {
  postMessage(message: Message, transfer: ArrayBuffer[]): void;
}
