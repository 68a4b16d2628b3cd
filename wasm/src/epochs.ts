// Validation between epochs, and its checks for crate/src/settings.rs. The core decides what is best, and when to stop.

import { choice, flag, object, optional, real, whole } from "./check.js";
import { refuse } from "./errors.js";
import type { Score } from "./scores.js";

/** Scores weights that are given by name, and gives at least their loss. */
export type Scorer = (weights: Record<string, Float32Array>) => number | Score | Promise<number | Score>;

/** These need `validation`. */
export interface EarlyStopping {
  /** Ends the run once so many epochs in a row have been no better than the best. */
  stopAfter?: number | undefined;
  /** Whether the run gives its best epoch's weights, and not its last. By default it does with `stopAfter`. */
  keepBest?: boolean | undefined;
  /** What makes an epoch better: a lower validation `"loss"` by default. */
  bestBy?: "loss" | "accuracy" | undefined;
}

export const VALIDATION_OPTIONS = ["validation", "stopAfter", "keepBest", "bestBy"];

/** One finished epoch. */
export interface Epoch {
  /** It counts from 0. */
  epoch: number;
  /** The steps that had been taken at its end. */
  steps: number;
  /** The mean training loss over its rows. */
  loss: number;
  validation?: Score;
  /** Whether its validation was better than any before it. */
  isBest: boolean;
}

export interface History {
  /** The epochs in order. Those before a checkpoint are among them if they were validated. */
  history: Epoch[];
  /** The epoch with the best validation, whose weights the run gives with `keepBest`. */
  best: Epoch | undefined;
  /** Why it ended before its last step: for want of gain, or because it was asked to. */
  stopped: "early" | "asked" | undefined;
}

export interface CheckedValidation {
  stopAfter: number | undefined;
  keepBest: boolean | undefined;
  byAccuracy: boolean;
}

export function checkValidation(options: EarlyStopping & { validation?: unknown }): CheckedValidation | undefined {
  const { validation, stopAfter, keepBest, bestBy } = options;
  if (validation === undefined)
    return (stopAfter ?? bestBy) === undefined && !keepBest
      ? undefined
      : refuse("stopAfter, keepBest and bestBy need validation");
  return {
    stopAfter: optional(stopAfter, "stopAfter", whole),
    keepBest: optional(keepBest, "keepBest", flag),
    byAccuracy: choice(bestBy ?? "loss", "bestBy", ["loss", "accuracy"]) === "accuracy",
  };
}

/** What a `Scorer` gave. It may be all that `evaluate` gives, whose accuracy is NaN if there is none. */
export function checkScore(score: number | Score): Score {
  const { loss, accuracy } =
    typeof score === "number"
      ? { loss: score, accuracy: undefined }
      : object(score, "the validation's score, unless it is a number,");
  const checked = optional(accuracy, "the validation accuracy", real);
  return { loss: real(loss, "the validation loss"), accuracy: Number.isNaN(checked) ? undefined : checked };
}
