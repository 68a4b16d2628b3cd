import load from "../generated/core.js";
import { TallygradError, describe, refuse } from "./errors.js";
import { builtin } from "./platform.js";

let loading: Promise<void> | undefined;
let loaded: { module: WebAssembly.Module; memory: WebAssembly.Memory } | undefined;

/** Where the wasm file is, its bytes, or the compiled module. */
export type WasmSource = URL | string | BufferSource | WebAssembly.Module;

/**
 * Loads the wasm module: from beside this script, unless `source` is given. Later calls wait for
 * the first, and try again if that failed.
 */
export function init(source?: WasmSource): Promise<void> {
  return (loading ??= instantiate(source ?? new URL("./tallygrad.wasm", import.meta.url)).catch((cause: unknown) => {
    loading = undefined;
    throw new TallygradError("failed", `cannot load the wasm module: ${describe(cause)}`, { cause });
  }));
}

async function instantiate(source: WasmSource): Promise<void> {
  if (typeof source === "string" || source instanceof URL) {
    const files = /^(https?|blob|data):/.test(`${source}`) ? undefined : builtin("node:fs/promises");
    if (files) {
      source = await files.readFile(`${source}`.startsWith("file:") ? new URL(source) : source);
    } else {
      const response = await fetch(source);
      source = response.ok ? await response.arrayBuffer() : refuse(`${source} gave status ${response.status}`);
    }
  }
  const module = source instanceof WebAssembly.Module ? source : await WebAssembly.compile(source);
  loaded = { module, memory: (await load({ module_or_path: module })).memory };
}

export function runtime(): NonNullable<typeof loaded> {
  return loaded ?? refuse("call `await init()` first", "failed_precondition");
}

/** The size of this thread's wasm memory, which never shrinks. */
export function memoryBytes(): number {
  return runtime().memory.buffer.byteLength;
}

/** Two ranges of `f32`s in wasm memory, each as an address and a length. */
export type Places = [number, number, number, number];

/** Views of them, which last until the next call into wasm. */
export function viewPlaces([a, aLength, b, bLength]: Places): [Float32Array, Float32Array] {
  const { buffer } = runtime().memory;
  return [new Float32Array(buffer, a, aLength), new Float32Array(buffer, b, bLength)];
}
