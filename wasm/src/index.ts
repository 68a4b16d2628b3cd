/**
 * Trains one model on many workers, with the same bits as on any other host. Call `init` first.
 *
 * These rules hold throughout the package:
 * - Times are in milliseconds, unless a name says otherwise.
 * - An option that a function does not have is refused, with the names of those that it has.
 * - A call that is refused changes nothing.
 * - Returned arrays are copies and are the caller's own, unless they are called views.
 * - An array of 2 GiB or more is refused.
 *
 * @module
 */

export { Accumulator, NamedAccumulator, SparseAccumulator } from "./accumulator.js";
export type {
  AccumulatorOptions,
  Applied,
  BaseAccumulator,
  Contribution,
  DenseOptions,
  DenseSum,
  Gradient,
  NamedOptions,
  NamedSums,
  Round,
  SparseGradient,
  SparseOptions,
  SparseSum,
  SumType,
} from "./accumulator.js";
export { Builder, type Features, type ValueGradient, optionals, setOptionals } from "./builder.js";
export { Devices, type DevicesOptions, type LaunchOptions, type Launched } from "./devices.js";
export { type Code, type Shortfall, TallygradError } from "./errors.js";
export type { EarlyStopping, Epoch, History, Scorer } from "./epochs.js";
export { Examples } from "./examples.js";
export type { Context, LaunchFunction } from "./executable.js";
export { type LoadedModel, encodeModelFile, loadModelFile } from "./file.js";
export type { Data, ModelInput } from "./fit.js";
export type { Batch, GradientFunction, Gradients, Parameter, Role } from "./gradients.js";
export { type Declaration, Handle, Handles, type HandlesOptions } from "./handles.js";
export type { Task } from "./labels.js";
export type { BatchNormOptions, NormOptions } from "./layers.js";
export { type Head, type Init, Model, type ModelFile, type OwnModel, type Weights, weightsSha256 } from "./model.js";
export type { Nested, Numbers, RowArray } from "./numbers.js";
export type { Value, Window, WindowOptions } from "./operations.js";
export { type Item, Outfeed, type OutfeedOptions } from "./outfeed.js";
export type { WasmSource } from "./compile.js";
export { type AnyWorker, type PoolOptions, type PoolWorker, WorkerPool } from "./pool.js";
export { Program, type RunOptions } from "./program.js";
export type { WorkerExport } from "./protocol.js";
export type { Cell, Prediction, Predictions, RawOptions, RawRow, RawRows } from "./raw.js";
export type { ExamplesOptions } from "./rows.js";
export type { Progress } from "./run.js";
export { init, memoryBytes } from "./runtime.js";
export type { ClassScore, Evaluation, Score } from "./scores.js";
export type { LossOptions, Optimizer, Scaling, Schedule, Settings } from "./settings.js";
export type { DType, Shape, Tensor, TensorLike, TensorType } from "./tensor.js";
export { type EpochEnd, type TrainOptions, type Trained, type TrainingMemory, train, trainingMemory } from "./train.js";
export type { WaitOptions } from "./wait.js";
