// Both sides of a call into a wasm module: `connect` makes its exports into plain functions, and the
// rest is what it imports (see crate/src/host.rs).

import { MOST } from "./check.js";
import { type RawError, describe, errorOf, refuse } from "./errors.js";
import { DTYPES, bytesOf } from "./tensor.js";

/** What is left of the call's arguments, with the next at the end. */
let pending: unknown[] = [];
/** The reply's array that is being filled, and those around it. */
let reply: unknown[] = [];
let around: unknown[][] = [];
let hasFailed = false;
/** Frees an object of the module that has been called. */
let freeObject: (address: number) => void;

const encoder = new TextEncoder();
export const encode = (text: string): Uint8Array => encoder.encode(text);

const forgotten = new FinalizationRegistry<() => void>((free) => free());

/** An object in a module's memory. */
export class Pointer<Kind> {
  declare readonly kind: Kind;
  /** 0 once it is freed. */
  address: number;
  readonly #free: () => void;

  constructor(address: number, free: () => void) {
    this.address = address;
    forgotten.register(this, (this.#free = free), this);
  }

  free(): void {
    if (forgotten.unregister(this)) this.#free();
    this.address = 0;
  }
}

/** A module's exports, its function that frees an object, its stack pointer and its memory. */
export type Instance = [
  exports: object,
  free: typeof freeObject,
  stack: WebAssembly.Global,
  memory: WebAssembly.Memory,
];

/** Gives `functions` one for each of a module's exports. */
export function connect(functions: object, [exports, free, stack]: Instance): void {
  const top = stack.value;
  for (const [name, run] of Object.entries(exports)) {
    (functions as Record<string, unknown>)[name] = (...args: unknown[]): unknown => {
      pending = [];
      for (let at = args.length; at--;) {
        const arg = args[at];
        pending.push(arg instanceof Pointer ? arg.address || refuse("it has been freed", "closed") : arg);
      }
      freeObject = free;
      start(false);
      try {
        run();
      } catch (error) {
        // An argument changed after its check, as when a getter detached it. Rust does not unwind.
        stack.value = top;
        throw error instanceof TypeError ? refuse(describe(error)) : error;
      } finally {
        pending = [];
      }
      const result = reply.pop();
      if (hasFailed) throw errorOf(result as RawError);
      return result;
    };
  }
}

function start(failed: boolean): void {
  reply = [];
  around = [];
  hasFailed = failed;
}

const next = (): unknown => pending.pop();
const put = (value: unknown): unknown => reply.push(value);

// WebAssembly converts the values, by the type of each import.
export { next as word, next as number, next as long, next as value };
export { put as put_number, put as put_long, put as put_text, put as put_value };

export function absent(): boolean {
  const isAbsent = (pending.at(-1) ?? null) === null;
  if (isAbsent) next();
  return isAbsent;
}

export function spread(): number {
  const elements = next() as unknown[];
  for (let at = elements.length; at--;) pending.push(elements[at]);
  return elements.length;
}

export function size(): number {
  const value = next() as string | ArrayBufferView;
  const view = typeof value === "string" ? encode(value) : value;
  pending.push(view);
  return view.byteLength;
}

/** A typed array that the module passes is a view of its memory, and must not be kept. */
export const read = (bytes: Uint8Array): void => bytes.set(bytesOf(next() as ArrayBufferView));

export const put_bytes = (bytes: Uint8Array): unknown => put(bytes.slice().buffer);
export const put_object = (address: number): unknown => put(new Pointer(address, freeObject.bind(null, address)));
export const fail = (): void => start(true);

export function open(): void {
  around.push(reply);
  reply = [];
}

function closed(): unknown[] {
  const array = reply;
  reply = around.pop()!;
  return array;
}

export const close = (): unknown => put(closed());

export function close_tensor(): void {
  const [code, bytes, ...dims] = closed() as [number, ArrayBuffer | undefined, ...number[]];
  const type = { dtype: DTYPES[code], shape: dims.map((dim) => (dim > MOST ? null : dim)) };
  put(bytes ? { ...type, data: new (code ? Int32Array : Float32Array)(bytes) } : type);
}
