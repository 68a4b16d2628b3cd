// What `evaluate` and validation give, from crate/src/scores.rs.

/** One class, or one of a multi-label model's labels. A share with nothing to divide by is NaN. */
export interface ClassScore {
  /** Its name if the examples or the model's file have one, or else its number. */
  name: string;
  /** The rows that have it, those that it was predicted for, and those that are both. */
  rows: number;
  predicted: number;
  correct: number;
  precision: number;
  recall: number;
  f1: number;
}

/** The two figures by which epochs are compared. */
export interface Score {
  /** The mean loss, with no class weights or smoothing. */
  loss: number;
  /** The share of the rows that were right, if the model has classes. */
  accuracy?: number | undefined;
}

export interface Evaluation extends Score {
  rows: number;
  /** The rows whose class was right, or all of whose labels were. Without classes, these are 0 and NaN. */
  correct: number;
  accuracy: number;
  /** It is empty for a regression. */
  classes: ClassScore[];
  /** `confusion[actual][predicted]`, for a classifier with at most 1,024 classes. */
  confusion?: number[][];
  /** A regression's root mean squared error and mean absolute error, in the units of the labels that were given. */
  rmse?: number;
  mae?: number;
}
