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

/** An object whose keys are names. A `Map` or an array would seem to have none, or others. */
function plain<T extends object>(value: T, name: string): T {
  return Symbol.iterator in object(value, name) ? refuse(`${name} must be a plain object`) : value;
}

export const entries = <T>(record: Record<string, T>, name: string): [string, T][] =>
  Object.entries(plain(record, name));

/**
 * Refuses any option but those in `keys`, since a misspelt one would do nothing. `carried` are the other fields
 * of results that users spread into these options.
 */
export function known<T extends object>(
  options: T = {} as T,
  owner: string,
  keys: readonly string[],
  carried: readonly string[] = [],
): T {
  for (const key of Object.keys(plain(options, `the options of ${owner}`))) {
    if (!keys.includes(key) && !carried.includes(key) && options[key as keyof T] !== undefined)
      refuse(`${owner} has no option ${key}; it has ${keys.join(", ") || "none"}`);
  }
  return options;
}

/** Makes each method of a class refuse options after its last argument, as in `dense(name, x, 8, { activation })`. */
export function refuseSurplus({ prototype }: { prototype: object }): void {
  for (const [name, { value: method }] of Object.entries(Object.getOwnPropertyDescriptors(prototype))) {
    if (name === "constructor" || !method) continue;
    Reflect.set(prototype, name, function (this: unknown, ...args: unknown[]): unknown {
      for (const surplus of args.slice(method.length)) if (surplus?.constructor === Object) known(surplus, name, []);
      return method.apply(this, args);
    });
  }
}

export function flag(value: unknown, name: string): boolean {
  return typeof value === "boolean" ? value : refuse(`${name} must be true or false`);
}

export const texts = (values: readonly string[], name: string): string[] =>
  each(values, name, (value) => text(value, `each of ${name}`));

/** Checks a value, if there is one. */
export const optional = <T, U>(
  value: T | undefined,
  name: string,
  check: (value: T, name: string) => U,
): U | undefined => (value === undefined ? undefined : check(value, name));

export function callable<T>(value: T, name: string): T {
  return typeof value === "function" ? value : refuse(`${name} must be a function`);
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
