// Written by record.mjs from the last release. Do not edit.

import type * as tf from "@tensorflow/tfjs-core";
import type { LayersModel } from "@tensorflow/tfjs-layers";
import * as index from "tallygrad";
import * as worker from "tallygrad/worker";
import * as tfjs from "tallygrad/tfjs";
import * as mqtt from "tallygrad/mqtt";
import { a, fits, resembles } from "./fits.js";

interface AccumulatorMembers<D extends SumType = "f32"> extends BaseAccumulatorMembers<Gradient<D>, DenseSum<D>> {}
interface AccumulatorClass {
  new <D extends SumType = "f32">(options?: AccumulatorOptions<D> & DenseOptions): Accumulator<D>;
}
type Accumulator<D extends SumType = "f32"> = index.Accumulator<D>;
type SumType = "f32" | "f64";
interface AccumulatorOptions<D extends SumType = SumType> {
  dtype?: D;
  reduction?: "mean" | "sum";
  guards?: boolean;
  expecting?: number;
  takes?: number;
  senders?: number;
}
interface DenseOptions {
  shape?: Shape | null;
  capacity?: number;
}
type Shape = readonly (number | null)[];
type Gradient<D extends SumType = "f32"> =
  | Elements<D>
  | (Values<D> & {
      shape?: readonly number[];
    });
type Elements<D extends SumType> = D extends "f64" ? Float64Array : Float32Array;
type Values<D extends SumType> =
  | {
      data: Elements<D>;
    }
  | {
      data: ArrayBufferView;
      dtype: "f16" | "bf16";
    };
interface DenseSum<D extends SumType = "f32"> {
  data: Elements<D>;
  shape: number[];
}
interface BaseAccumulatorMembers<In, Out> extends ResourceMembers {
  apply: (gradient: In, contribution: Contribution) => Applied;
  take: (count: number, options?: WaitOptions) => Promise<Round & Out>;
  get step(): number;
  set step(step: number | bigint);
  get count(): number;
  get counters(): Record<"accepted" | "stale" | "duplicate" | "refused", number>;
  get missing(): number[];
  close: (reason?: unknown) => void;
  free: () => void;
}

interface Contribution {
  step: number | bigint;
  weight?: number;
  sender?: number;
}
type Applied =
  | {
      status: "accepted" | "duplicate";
    }
  | {
      status: "stale";
      current: number;
    };
interface Round {
  step: number;
  count: number;
  weight: number;
}
interface ResourceMembers {
  free: () => void;
  [Symbol.dispose]: () => void;
}

interface WaitOptions {
  signal?: AbortSignal | undefined;
  timeout?: number | undefined;
}
interface SparseAccumulatorMembers<D extends SumType = "f32"> extends BaseAccumulatorMembers<
  SparseGradient<D>,
  SparseSum<D>
> {}
interface SparseAccumulatorClass {
  new <D extends SumType = "f32">(options?: AccumulatorOptions<D> & SparseOptions): SparseAccumulator<D>;
}
type SparseAccumulator<D extends SumType = "f32"> = index.SparseAccumulator<D>;
interface SparseOptions extends DenseOptions {
  wholeRoundMean?: boolean;
}
type SparseGradient<D extends SumType = "f32"> = Values<D> & {
  indices: readonly (number | bigint)[] | Int32Array | Uint32Array | BigInt64Array;
  shape?: readonly number[];
  denseShape?: Shape | null;
};
interface SparseSum<D extends SumType = "f32"> extends DenseSum<D> {
  indices: number[];
  denseShape: Shape;
}
interface NamedAccumulatorMembers<D extends SumType = "f32"> extends BaseAccumulatorMembers<
  Record<string, Gradient<D> | SparseGradient<D> | undefined>,
  NamedSums<D>
> {}
interface NamedAccumulatorClass {
  new <D extends SumType = "f32">(options: AccumulatorOptions<D> & NamedOptions): NamedAccumulator<D>;
}
type NamedAccumulator<D extends SumType = "f32"> = index.NamedAccumulator<D>;
interface NamedOptions {
  tensors: Record<
    string,
    | (DenseOptions & {
        sparse?: false;
      })
    | (SparseOptions & {
        sparse: true;
      })
  >;
}
interface NamedSums<D extends SumType = "f32"> {
  tensors: Record<string, DenseSum<D> & Partial<SparseSum<D>>>;
}
interface ValueGradient {
  value: Value;
  present: Value | undefined;
}
type ValueMembers = Readonly<Required<TensorType>>;
type Value = index.Value;
interface TensorType {
  dtype?: DType;
  shape: Shape;
}
type DType = (typeof DTYPES)[number];
declare const DTYPES: readonly ["f32", "i32", "bool"];
interface BuilderMembers extends OperationsMembers {
  get optionals(): boolean;
  set optionals(on: boolean);
  cond: <T extends Value | readonly Value[]>(predicate: Value, then: () => T, otherwise: () => T) => T;
  case: <T extends Value | readonly Value[]>(index: Value, branches: readonly (() => T)[]) => T;
  gradients: (loss: Value, values: readonly Value[]) => (ValueGradient | undefined)[];
  freeze: (name: string) => void;
  compile: (inputs: readonly Value[], outputs: readonly Value[]) => Program;
  model: (parts: { features: readonly Value[]; targets: readonly Value[]; prediction: Value; loss: Value }) => Model;
  classifier: (features: Value, logits: Value) => Model;
}
interface BuilderClass {
  new (options?: { optionals?: boolean }): Builder;
}
type Builder = index.Builder;
interface ModelMembers extends ResourceMembers {
  get parameters(): Parameter[];
  program: (kind: "training" | "prediction") => Program;
  initialise: (seed?: number | bigint) => Float32Array<ArrayBuffer>;
  named: (weights: Float32Array) => Record<string, Float32Array>;
  predict: (weights: Weights, features: Examples | readonly TensorLike[]) => Tensor;
  evaluate: (
    weights: Weights,
    examples: Examples,
  ) => {
    correct: number;
    rows: number;
    accuracy: number;
  };
}
interface ModelClass {
  new (options: OwnModel): Model;
  mlp: (options: { features: number; hidden: readonly number[]; classes: number }) => Model;
  cnn: (options: { height: number; width: number; channels?: number; classes: number }) => Model;
}
type Model = index.Model;
interface ExamplesMembers extends ResourceMembers {
  get rows(): number;
  split: (heldOut: number, seed?: number | bigint) => [Examples, Examples];
  standardScaling: () => Scaling;
  scaled: (scaling: Scaling) => Examples;
  batch: (start?: number, end?: number) => [features: Tensor, labels: Tensor];
}
interface ExamplesClass {
  new (options: ExamplesOptions): Examples;
}
type Examples = index.Examples;
interface ExamplesOptions {
  width: number;
  features: Float32Array | Uint8Array;
  labels?: Int32Array | Uint8Array;
}
type Scaling =
  | {
      divisor: number;
    }
  | {
      shifts: readonly number[];
      divisors: readonly number[];
    };
interface Tensor {
  dtype: DType;
  shape: number[];
  data: Float32Array | Int32Array;
}
interface Parameter {
  name: string;
  shape: number[];
  start: number;
  end: number;
}
type Weights = Float32Array | Record<string, Float32Array>;
interface OwnModel {
  parameters: Record<
    string,
    {
      shape: readonly number[];
      init?: Init;
    }
  >;
  gradients: WorkerExport | GradientFunction;
}
type GradientFunction = (batch: Batch) => Gradients | Promise<Gradients>;
interface Batch {
  weights: Record<string, Float32Array>;
  columns: Tensor[];
  rows: number;
  step: number;
  replica: number;
  seed: bigint;
}
interface Gradients {
  loss: number;
  gradients: Record<string, Float32Array | undefined>;
}
type Init =
  | "glorot"
  | {
      constant: number;
    }
  | {
      uniform: number;
    };
interface WorkerExport {
  module?: string | URL | undefined;
  name?: string | undefined;
}
interface ProgramMembers extends ResourceMembers {
  get arguments(): TensorType[];
  get outputs(): TensorType[];
  bytes: () => Uint8Array<ArrayBuffer>;
  arenaBytes: (rows?: number) => number;
  run: (args: readonly TensorLike[], options?: RunOptions) => Tensor[];
}
interface ProgramClass {
  new (bytes: Uint8Array): Program;
}
type Program = index.Program;
interface RunOptions {
  seed?: number | bigint;
  onOutfeed?: (consumer: number, array: Tensor) => void;
}
type TensorLike =
  | Tensor["data"]
  | {
      data: Tensor["data"];
      shape?: readonly number[];
      dtype?: DType;
    };
interface OperationsMembers extends ResourceMembers {
  input: (type: TensorType) => Value;
  parameter: (name: string, shape: readonly number[], init?: Init) => Value;
  constant: (value: TensorLike) => Value;
  fill: (shape: Shape, value: number) => Value;
  add: (a: Value, b: Value) => Value;
  sub: (a: Value, b: Value) => Value;
  mul: (a: Value, b: Value) => Value;
  div: (a: Value, b: Value) => Value;
  maximum: (a: Value, b: Value) => Value;
  greater: (a: Value, b: Value) => Value;
  neg: (x: Value) => Value;
  exp: (x: Value) => Value;
  log: (x: Value) => Value;
  sqrt: (x: Value) => Value;
  tanh: (x: Value) => Value;
  sigmoid: (x: Value) => Value;
  relu: (x: Value) => Value;
  stopGradient: (x: Value) => Value;
  softmax: (x: Value) => Value;
  flatten: (x: Value) => Value;
  gather: (table: Value, indices: Value) => Value;
  softmaxCrossEntropy: (logits: Value, classes: Value) => Value;
  crossEntropyLoss: (logits: Value, classes: Value) => Value;
  squaredErrorLoss: (predicted: Value, actual: Value) => Value;
  reduceSum: (
    x: Value,
    axes: readonly number[],
    options?: {
      keepDims?: boolean;
    },
  ) => Value;
  reduceMean: (
    x: Value,
    axes: readonly number[],
    options?: {
      keepDims?: boolean;
    },
  ) => Value;
  reduceMax: (
    x: Value,
    axes: readonly number[],
    options?: {
      keepDims?: boolean;
    },
  ) => Value;
  select: (mask: Value, a: Value, b: Value) => Value;
  cast: (x: Value, dtype: DType) => Value;
  matmul: (
    a: Value,
    b: Value,
    options?: {
      transposeA?: boolean;
      transposeB?: boolean;
    },
  ) => Value;
  reshape: (x: Value, shape: Shape) => Value;
  transpose: (x: Value, axes: readonly number[]) => Value;
  slice: (x: Value, begin: readonly number[], size: Shape) => Value;
  concat: (parts: readonly Value[], axis: number) => Value;
  conv2d: (images: Value, filter: Value, options?: WindowOptions) => Value;
  maxPool: (images: Value, window: readonly [number, number], options?: WindowOptions) => Value;
  dense: (name: string, x: Value, units: number) => Value;
  conv: (name: string, x: Value, size: number, channels: number) => Value;
  embedding: (name: string, ids: Value, rows: number, width: number) => Value;
  dropout: (x: Value, rate: number) => Value;
  outfeed: (consumer: number, value: Value) => void;
}

interface WindowOptions {
  strides?: readonly [number, number];
  padding?: "valid" | "same";
}
type WasmSource = URL | string | BufferSource | WebAssembly.Module;
interface DevicesOptions extends HandlesOptions {
  pool?: WorkerPool;
  devices?: number;
  inFlightLimit?: number;
  outfeed?: Omit<OutfeedOptions, "devices">;
}
interface HandlesOptions {
  handles?: number;
}
interface OutfeedOptions {
  bytes?: number;
  devices?: number;
  arrays?: number;
}
interface WorkerPoolMembers extends ResourceMembers {
  get workers(): PoolWorker[];
  add: () => PoolWorker;
  ready: (options?: WaitOptions) => Promise<void>;
}
interface WorkerPoolClass {
  new (options?: PoolOptions): WorkerPool;
}
type WorkerPool = index.WorkerPool;
interface PoolWorker {
  readonly id: number;
  readonly state: "starting" | "idle" | "busy" | "lost";
  readonly replicas: number;
  readonly error: TallygradError | undefined;
  delay: number;
  kill(): void;
}
interface TallygradErrorMembers extends Error {
  name: string;
  code: Code;
  origin?: {
    device: number;
    replica?: number | undefined;
  };
  shortfall?: Shortfall;
}
interface TallygradErrorClass {
  name: string;
  new (
    code: Code,
    message: string,
    options?: {
      cause?: unknown;
    },
  ): TallygradError;
}
type TallygradError = index.TallygradError;
type Code = (typeof CODES)[number];
declare const CODES: readonly [
  "invalid_argument",
  "failed_precondition",
  "resource_exhausted",
  "busy",
  "not_finite",
  "cancelled",
  "deadline_exceeded",
  "closed",
  "failed",
  "internal",
];
interface Shortfall {
  had: number;
  needed: number;
  missingCount: number;
  missing: number[];
}
interface PoolOptions {
  workers?: number;
  spawn?: () => AnyWorker;
  replace?: boolean;
}
interface AnyWorker {
  postMessage(message: never, transfer: never): void;
  terminate(): unknown;
}
interface LaunchOptions extends WaitOptions {
  arguments?: readonly TensorType[];
  outputs?: readonly TensorType[];
  partitions?: number;
  devices?: readonly number[];
  donate?: readonly number[];
  seed?: number | bigint;
  step?: number | bigint;
  deadline?: number;
}
interface Launched {
  run: number;
  outputs: Handle[][];
}
interface HandleMembers extends ResourceMembers {
  set: (value: TensorLike) => void;
  poison: (reason: unknown) => void;
  value: (options?: WaitOptions) => Promise<Tensor>;
  shape: (options?: WaitOptions) => Promise<number[]>;
  isReady: () => boolean;
  retain: () => Handle;
  delete: () => void;
  free: () => void;
}

type Handle = index.Handle;
interface DevicesMembers extends HandlesMembers {
  readonly outfeed: Outfeed;
  launch: (
    executable: Program | LaunchFunction | WorkerExport,
    args: readonly (readonly Handle[])[],
    options?: LaunchOptions,
  ) => Promise<Launched>;
  barrier: (options?: WaitOptions) => Promise<void>;
  free: () => void;
}
interface DevicesClass {
  new (options?: DevicesOptions): Devices;
}
type Devices = index.Devices;
type LaunchFunction = (args: Tensor[], context: Context) => readonly TensorLike[] | Promise<readonly TensorLike[]>;
interface Context extends Place {
  send(consumer: number, arrays: readonly TensorLike[]): Promise<"queued" | "dropped">;
}
interface Place {
  run: number;
  step: number;
  replica: number;
  partition: number;
  device: number;
  seed: bigint;
}
interface HandlesMembers extends ResourceMembers {
  create: (declaration?: Declaration) => Handle;
  put: (value: TensorLike, declaration?: Declaration) => Handle;
  values: (handles: readonly Handle[], options?: WaitOptions) => Promise<Tensor[]>;
  get live(): number;
}
interface HandlesClass {
  new (options?: HandlesOptions): Handles;
  new (options: HandlesOptions, devices: number, inFlightLimit: number): Handles;
}
type Handles = index.Handles;
interface Declaration extends Partial<TensorType> {
  device?: number;
}
interface OutfeedMembers extends ResourceMembers {
  register: (
    consumer: number,
    arrays: readonly TensorType[],
    options?: {
      whenFull?: "stall" | "drop";
    },
  ) => void;
  send: (
    consumer: number,
    arrays: readonly TensorLike[],
    options?: WaitOptions & {
      device?: number;
    },
  ) => Promise<"queued" | "dropped">;
  items: (options?: WaitOptions) => AsyncGenerator<Item, void>;
  [Symbol.asyncIterator]: () => AsyncGenerator<Item, void>;
  listen: (callback: (item: Item) => unknown, options?: WaitOptions) => Promise<void>;
  barrier: (options?: WaitOptions) => Promise<void>;
  shutDown: (options?: WaitOptions) => Promise<void>;
  counters: (consumer: number) => Record<"queued" | "delivered" | "dropped", number>;
  get queuedBytes(): number;
  free: () => void;
}
interface OutfeedClass {
  new (options?: OutfeedOptions): Outfeed;
}
type Outfeed = index.Outfeed;
interface Item {
  device: number;
  consumer: number;
  arrays: Tensor[];
}
interface ModelFile<W extends Weights = Float32Array> {
  model: Model;
  weights: W;
  scaling?: Scaling | undefined;
  classes?: readonly string[] | undefined;
  splitSeed?: number | bigint | undefined;
  schema?: string | undefined;
}
interface Progress {
  step: number;
  epoch: number;
  replica: number;
  worker: number;
  rows: number;
  loss: number;
  stepsDone: number;
  steps: number;
  weights(): Float32Array<ArrayBuffer>;
}
type Optimizer = {
  rate: number;
  clip?: number | undefined;
} & (
  | {
      name: "sgd";
      momentum?: number | undefined;
    }
  | {
      name: "adam" | "adamw";
      beta1?: number;
      beta2?: number;
      epsilon?: number;
      weightDecay?: number | undefined;
    }
);
interface Settings {
  optimizer: Optimizer;
  batch?: number;
  epochs?: number;
  replicas?: number;
  seed?: number | bigint;
}
interface TrainOptions extends Settings, Callbacks {
  model: Model;
  data: Examples | readonly TensorLike[];
  weights?: Weights | undefined;
  workers?: WorkerPool | number | undefined;
  lease?: number;
  deadline?: number;
  signal?: AbortSignal | undefined;
}
interface Callbacks {
  onProgress?: ((progress: Progress) => void) | undefined;
  onOutfeed?: ((consumer: number, array: Tensor, from: Progress) => void) | undefined;
}
interface Trained {
  weights: Float32Array<ArrayBuffer>;
  weightsSha256: string;
  steps: number;
  loss: number;
  seconds: number;
  samplesPerSecond: number;
}
type Loss = (labels: tf.Tensor, predictions: tf.Tensor) => tf.Tensor;
type Named = Record<string, Float32Array>;
interface BrokerOptions {
  broker: string | URL;
  run: string;
  username?: string | undefined;
  password?: string | undefined;
  ca?: string | undefined;
  maxPacket?: number | undefined;
  patience?: number | undefined;
  signal?: AbortSignal | undefined;
  onConnection?: ((outage?: TallygradError) => void) | undefined;
  wasm?: WasmSource | undefined;
}
interface Plan {
  mode: "sync" | "federated";
  parameters: number;
  width: number;
  seed: bigint;
  schema: string;
}
interface WorkerProgress {
  state: "joining" | "planned" | "waiting" | "receiving" | "computing" | "delivering" | "leaving";
  plan: Plan | undefined;
  contributions: number;
  steps: number;
  loss: number;
}
interface JoinOptions extends BrokerOptions {
  name?: string | undefined;
  data?: Examples | Rows | ((plan: Plan) => Examples | Rows | Promise<Examples | Rows>) | undefined;
  rounds?: number | undefined;
  maxMemory?: number | undefined;
  finalWeights?: boolean | undefined;
  onProgress?: ((progress: WorkerProgress) => void) | undefined;
}
interface Rows {
  width: number;
  features: Float32Array | Uint8Array;
  labels: Int32Array | Uint8Array | Float32Array;
}
interface Departure extends Pick<WorkerProgress, "contributions" | "steps" | "loss"> {
  name: string;
  weightsSha256: string | undefined;
  weights: Float32Array<ArrayBuffer> | undefined;
}
interface Federation {
  rounds: number;
  localSteps?: number;
  sample?: number;
  grace?: number;
  optimizer?: Optimizer;
  clip?: number;
}
interface Step {
  kind: "step";
  step: number;
  steps: number;
  loss: number;
  contributors: {
    name: string;
    rows: number;
    loss: number;
  }[];
  weights(): Float32Array<ArrayBuffer>;
  checkpoint(): Uint8Array<ArrayBuffer>;
}
type RunEvent =
  | Step
  | {
      kind: "joined" | "lost" | "left" | "refused";
      name: string;
      error: TallygradError | undefined;
    };
interface ServeOptions extends BrokerOptions, Settings {
  model: Model;
  weights?: Float32Array | undefined;
  data?: Examples | Rows | undefined;
  federated?: Federation | undefined;
  scaling?: Scaling | undefined;
  classes?: readonly string[] | undefined;
  schema?: string | undefined;
  quorum?: number;
  maxMembers?: number;
  deadline?: number;
  heartbeat?: number;
  resume?: Uint8Array | undefined;
  onEvent?: ((event: RunEvent) => void) | undefined;
}
interface Served {
  weights: Float32Array<ArrayBuffer>;
  weightsSha256: string;
  steps: number;
  loss: number;
  contributions: Map<string, number>;
}

fits<AccumulatorMembers>()(a<index.Accumulator>());
fits<AccumulatorMembers<"f64">>()(a<index.Accumulator<"f64">>());
fits<AccumulatorClass>()(index.Accumulator);
fits<SparseAccumulatorMembers>()(a<index.SparseAccumulator>());
fits<SparseAccumulatorMembers<"f64">>()(a<index.SparseAccumulator<"f64">>());
fits<SparseAccumulatorClass>()(index.SparseAccumulator);
fits<NamedAccumulatorMembers>()(a<index.NamedAccumulator>());
fits<NamedAccumulatorMembers<"f64">>()(a<index.NamedAccumulator<"f64">>());
fits<NamedAccumulatorClass>()(index.NamedAccumulator);
resembles<SumType>()(a<index.SumType>());
resembles<AccumulatorOptions>()(a<index.AccumulatorOptions>());
resembles<AccumulatorOptions<"f64">>()(a<index.AccumulatorOptions<"f64">>());
resembles<DenseOptions>()(a<index.DenseOptions>());
resembles<SparseOptions>()(a<index.SparseOptions>());
resembles<Gradient>()(a<index.Gradient>());
resembles<Gradient<"f64">>()(a<index.Gradient<"f64">>());
resembles<SparseGradient>()(a<index.SparseGradient>());
resembles<SparseGradient<"f64">>()(a<index.SparseGradient<"f64">>());
resembles<Contribution>()(a<index.Contribution>());
resembles<Applied>()(a<index.Applied>());
resembles<Round>()(a<index.Round>());
resembles<DenseSum>()(a<index.DenseSum>());
resembles<DenseSum<"f64">>()(a<index.DenseSum<"f64">>());
resembles<SparseSum>()(a<index.SparseSum>());
resembles<SparseSum<"f64">>()(a<index.SparseSum<"f64">>());
fits<BaseAccumulatorMembers<string, object>>()(a<index.BaseAccumulator<string, object>>());
resembles<NamedOptions>()(a<index.NamedOptions>());
resembles<NamedSums>()(a<index.NamedSums>());
resembles<NamedSums<"f64">>()(a<index.NamedSums<"f64">>());
resembles<ValueGradient>()(a<index.ValueGradient>());
fits<() => boolean>()(index.optionals);
fits<(on: boolean) => void>()(index.setOptionals);
fits<BuilderMembers>()(a<index.Builder>());
fits<BuilderClass>()(index.Builder);
resembles<WasmSource>()(a<index.WasmSource>());
resembles<DevicesOptions>()(a<index.DevicesOptions>());
resembles<LaunchOptions>()(a<index.LaunchOptions>());
resembles<Launched>()(a<index.Launched>());
fits<DevicesMembers>()(a<index.Devices>());
fits<DevicesClass>()(index.Devices);
resembles<Code>()(a<index.Code>());
resembles<Shortfall>()(a<index.Shortfall>());
fits<TallygradErrorMembers>()(a<index.TallygradError>());
fits<TallygradErrorClass>()(index.TallygradError);
resembles<ExamplesOptions>()(a<index.ExamplesOptions>());
fits<ExamplesMembers>()(a<index.Examples>());
fits<ExamplesClass>()(index.Examples);
resembles<Context>()(a<index.Context>());
resembles<LaunchFunction>()(a<index.LaunchFunction>());
resembles<Batch>()(a<index.Batch>());
resembles<Gradients>()(a<index.Gradients>());
resembles<GradientFunction>()(a<index.GradientFunction>());
resembles<Declaration>()(a<index.Declaration>());
fits<HandleMembers>()(a<index.Handle>());
resembles<HandlesOptions>()(a<index.HandlesOptions>());
fits<HandlesMembers>()(a<index.Handles>());
fits<HandlesClass>()(index.Handles);
resembles<AnyWorker>()(a<index.AnyWorker>());
resembles<PoolWorker>()(a<index.PoolWorker>());
resembles<ModelFile>()(a<index.ModelFile>());
fits<(file: ModelFile<Weights>) => Uint8Array<ArrayBuffer>>()(index.encodeModelFile);
fits<(bytes: Uint8Array) => ModelFile>()(index.loadModelFile);
resembles<Init>()(a<index.Init>());
resembles<Parameter>()(a<index.Parameter>());
resembles<Weights>()(a<index.Weights>());
resembles<OwnModel>()(a<index.OwnModel>());
fits<(weights: Float32Array) => string>()(index.weightsSha256);
fits<ModelMembers>()(a<index.Model>());
fits<ModelClass>()(index.Model);
fits<ValueMembers>()(a<index.Value>());
resembles<WindowOptions>()(a<index.WindowOptions>());
resembles<OutfeedOptions>()(a<index.OutfeedOptions>());
resembles<Item>()(a<index.Item>());
fits<OutfeedMembers>()(a<index.Outfeed>());
fits<OutfeedClass>()(index.Outfeed);
resembles<PoolOptions>()(a<index.PoolOptions>());
fits<WorkerPoolMembers>()(a<index.WorkerPool>());
fits<WorkerPoolClass>()(index.WorkerPool);
resembles<RunOptions>()(a<index.RunOptions>());
fits<ProgramMembers>()(a<index.Program>());
fits<ProgramClass>()(index.Program);
resembles<WorkerExport>()(a<index.WorkerExport>());
resembles<Progress>()(a<index.Progress>());
fits<(source?: WasmSource) => Promise<void>>()(index.init);
fits<() => number>()(index.memoryBytes);
resembles<Optimizer>()(a<index.Optimizer>());
resembles<Settings>()(a<index.Settings>());
resembles<Scaling>()(a<index.Scaling>());
resembles<DType>()(a<index.DType>());
resembles<Shape>()(a<index.Shape>());
resembles<TensorType>()(a<index.TensorType>());
resembles<Tensor>()(a<index.Tensor>());
resembles<TensorLike>()(a<index.TensorLike>());
resembles<TrainOptions>()(a<index.TrainOptions>());
resembles<Trained>()(a<index.Trained>());
fits<(options: TrainOptions) => Promise<Trained>>()(index.train);
resembles<WaitOptions>()(a<index.WaitOptions>());
fits<(exports?: Record<string, GradientFunction | LaunchFunction>) => void>()(worker.serve);
resembles<Loss>()(a<tfjs.Loss>());
fits<
  (model: LayersModel) => Record<
    string,
    {
      shape: number[];
    }
  >
>()(tfjs.parametersOf);
fits<(model: LayersModel) => Named>()(tfjs.weightsOf);
fits<(model: LayersModel, weights: Named) => void>()(tfjs.setWeights);
fits<
  (
    model: LayersModel,
    loss: Loss,
    features: tf.Tensor | tf.Tensor[],
    labels: tf.Tensor,
  ) => {
    loss: number;
    gradients: Named;
  }
>()(tfjs.gradientsOf);
fits<
  (
    model: LayersModel,
    optimizer: tf.Optimizer,
    tensors: Record<
      string,
      {
        data: Float32Array;
      }
    >,
  ) => void
>()(tfjs.applyGradients);
fits<(model: LayersModel, loss: Loss) => GradientFunction>()(tfjs.gradientFunction);
fits<TallygradErrorMembers>()(a<mqtt.TallygradError>());
fits<TallygradErrorClass>()(mqtt.TallygradError);
resembles<BrokerOptions>()(a<mqtt.BrokerOptions>());
resembles<Plan>()(a<mqtt.Plan>());
resembles<WorkerProgress>()(a<mqtt.WorkerProgress>());
resembles<JoinOptions>()(a<mqtt.JoinOptions>());
resembles<Departure>()(a<mqtt.Departure>());
fits<(options: JoinOptions) => Promise<Departure>>()(mqtt.join);
resembles<Rows>()(a<mqtt.Rows>());
resembles<Federation>()(a<mqtt.Federation>());
resembles<Step>()(a<mqtt.Step>());
resembles<RunEvent>()(a<mqtt.RunEvent>());
resembles<ServeOptions>()(a<mqtt.ServeOptions>());
resembles<Served>()(a<mqtt.Served>());
fits<(options: ServeOptions) => Promise<Served>>()(mqtt.serve);
