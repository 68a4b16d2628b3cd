// JavaScript would coerce a bad argument on its way into wasm, so each is checked first.

import { refuse } from "./errors.js";

export const MOST = 2 ** 31 - 1;

export function whole(value: unknown, name: string, most = MOST, least = 0): number {
  if (Number.isInteger(value) && (value as number) >= least && (value as number) <= most) return value as number;
  return refuse(`${name} must be a whole number from ${least} to ${most}`);
}

export function wholes(values: unknown, name: string): Uint32Array {
  return new Uint32Array(each(values as number[], name, (value) => whole(value, `each of ${name}`)));
}

/** A 64-bit integer. */
export function long(value: unknown, name: string, signed = false): bigint {
  const big = Number.isSafeInteger(value) ? BigInt(value as number) : value;
  if (typeof big === "bigint" && big === (signed ? BigInt.asIntN : BigInt.asUintN)(64, big)) return big;
  return refuse(`${name} must be ${signed ? "a" : "an unsigned"} 64-bit integer`);
}

export function real(value: unknown, name: string): number {
  return typeof value === "number" ? value : refuse(`${name} must be a number`);
}

export function text(value: unknown, name: string): string {
  return typeof value === "string" ? value : refuse(`${name} must be a string`);
}

export function list<T>(value: readonly T[], name: string): readonly T[] {
  return Array.isArray(value) ? value : refuse(`${name} must be an array`);
}

/** Converts every element of an array. Unlike `map`, it does not pass over a hole. */
export const each = <T, U>(values: readonly T[], name: string, convert: (value: T, index: number) => U): U[] =>
  Array.from(list(values, name), convert);

export function object<T>(value: T, name: string): T {
  return value && typeof value === "object" ? value : refuse(`${name} must be an object`);
}

/** Refuses any option but those in `keys`. A misspelt one would do nothing. */
export function known<T extends object>(options: T, owner: string, keys: readonly string[]): T {
  for (const [key, value] of Object.entries(object(options, "the options"))) {
    if (value !== undefined && !keys.includes(key)) refuse(`${owner} has no option ${key}`);
  }
  return options;
}

export function choice<const T extends string>(value: unknown, name: string, choices: readonly T[]): T {
  return choices.includes(value as T) ? (value as T) : refuse(`${name} must be one of ${choices.join(", ")}`);
}

/** A typed array's kind, even if it is from another realm. */
export function kindOf(value: unknown): string {
  return ArrayBuffer.isView(value) ? (value as Uint8Array)[Symbol.toStringTag] : "";
}

/** A typed array of one of these kinds, whose buffer has not been transferred, and that wasm could hold. */
export function typed<T>(value: T, name: string, ...kinds: string[]): T {
  if (!kinds.includes(kindOf(value)))
    refuse(`${name} must be ${kinds[0]![0] === "I" ? "an" : "a"} ${kinds.join(" or ")}`);
  const array = value as Uint8Array;
  if (array.byteLength > MOST) refuse(`${name} has 2 GiB or more`, "resource_exhausted");
  try {
    // Node 20 has no `detached`, but nothing can be viewed of such a buffer.
    if (array.length === 0) array.subarray(0, 0);
  } catch {
    refuse(`${name} has a detached buffer`);
  }
  return value;
}
