// What the Rust types in the exports' signatures are in JavaScript. It is copied into the
// declarations that wasm-bindgen writes.

import type { Instance, Pointer } from "../src/host.js";

/** scripts/bindings.mjs adds this. */
export function instantiate(module: WebAssembly.Module): Promise<Instance>;

type Reply<T, _ = void> = T;
type Result<T> = T;
type Done = void;
/** The export's comment has its layout. */
// oxlint-disable-next-line typescript/no-explicit-any
type Sent = any;

type bool = boolean;
type u8 = number;
type u32 = number;
type i32 = number;
type usize = number;
type f32 = number;
type f64 = number;
type u64 = bigint;
type i64 = bigint;
type Text = string;
type JsValue = unknown;
type Scratch = void;
type Option<T> = T | undefined;
type List<T> = readonly T[];
type Changed<T> = List<T>;
type Later<T> = List<T>;
type Elements<_> = ArrayBufferView;
type Vec<_> = ArrayBufferView;

type Made<T> = Pointer<T>;
type Ref<T> = Pointer<T>;
type Mut<T> = Pointer<T>;
export type Accumulator = "accumulator";
export type Barrier = "barrier";
export type Builder = "builder";
export type Client = "client";
export type Conditional = "conditional";
export type Data = "data";
export type Dispatcher = "dispatcher";
export type Examples = "examples";
export type Launcher = "launcher";
export type Outfeed = "outfeed";
export type Parameters = "parameters";
export type Peer = "peer";
export type Program = "program";
export type Server = "server";

/** In microseconds. A deadline may be infinite. */
type Instant = number;
type Duration = number;
type Deadline = number;

type DType = number;
type Shape = List<number>;
export type TensorType = readonly [DType, Shape];
export type Typed<T> = readonly [DType, Shape, T];
export type View = Typed<ArrayBufferView>;
type Handle = bigint;

export type Declared = readonly [
  name: string,
  isWide: boolean,
  shape: Option<Shape>,
  isSparse: boolean,
  wholeRoundMean: boolean,
  capacity: number,
];
export type Part = readonly [
  encodedName: Uint8Array,
  elements: ArrayBufferView,
  encoding: number,
  shape: Option<Shape>,
  indices: Option<BigInt64Array>,
  denseShape: Option<Shape>,
];

type Value = number;
type Optionals = boolean;
/** Whether it is "same". */
type Padding = boolean;
export type Pair = readonly [number, number];
export type Init = readonly [kind: number, value: number];
export type Model = [Pointer<Parameters>, training: Pointer<Program>, prediction: Pointer<Program>];

export type Optimizer = List<number>;
export type Settings = readonly [Optimizer, batch: number, epochs: number, replicas: number, seed: bigint];
export type Scaling = readonly [shifts: Float32Array, divisors: Float32Array] | readonly [undefined, divisor: number];
export type Federation = readonly [
  rounds: number,
  localSteps: number,
  sample: number,
  clip: number,
  grace: Duration,
  Optimizer,
];
export type Stored = readonly [name: string, Shape];
