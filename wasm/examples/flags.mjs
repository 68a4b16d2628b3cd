// What the example programs share: checked numbers from flags, writing `--out`, and how they end on an error.

import { accessSync, constants, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";

export class UsageError extends Error {}

/**
 * @template {string} Name
 * @param {Partial<Record<Name, unknown>>} values What `parseArgs` found.
 */
export function numberFlags(values) {
  /** @type {(name: Name, expected: string, fits: (value: number) => boolean) => number | undefined} */
  const number = (name, expected, fits) => {
    if (values[name] === undefined) return undefined;
    if (values[name] !== "" && fits(Number(values[name]))) return Number(values[name]);
    throw new UsageError(`--${name}: expected ${expected}, found '${values[name]}'`);
  };
  /** @type {(name: Name) => number | undefined} */
  const positive = (name) => number(name, "a finite number above zero", (value) => value > 0 && value < Infinity);
  /** @type {(name: Name, least?: number) => number | undefined} */
  const count = (name, least = 1) =>
    number(name, `a whole number from ${least}`, (value) => Number.isInteger(value) && value >= least);
  return { number, positive, count };
}

/** Fails before the work if `--out` could not be written after it. @type {(path: string) => void} */
export function checkOut(path) {
  accessSync(dirname(path), constants.W_OK);
  if (statSync(path, { throwIfNoEntry: false })?.isFile() === false) throw new Error(`--out ${path}: it is not a file`);
}

/** Writes the file whole or not at all. @type {(path: string, bytes: Uint8Array) => void} */
export function writeWhole(path, bytes) {
  const partial = `${path}.${process.pid}.partial`;
  try {
    writeFileSync(partial, bytes, { flush: true });
    renameSync(partial, path);
  } finally {
    rmSync(partial, { force: true });
  }
}

/** Text from a file or from another machine must not steer the terminal. @type {(text: string) => string} */
export const printable = (text) => text.replace(/\p{Cc}/gu, " ");

/** Prints one line, and sets the exit status. @type {(error: Error & { code?: unknown }, hint?: string) => void} */
export function fail(error, hint = "") {
  console.error(`error: ${printable(`${error.message.split("\n")[0]}`)}${hint}`);
  process.exitCode = error instanceof UsageError || `${error.code}`.startsWith("ERR_PARSE_ARGS") ? 2 : 1;
}
