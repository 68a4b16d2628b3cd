import { type Exports, instantiate } from "../generated/core.js";
import { type WasmSource, loader } from "./compile.js";
import { refuse } from "./errors.js";
import { connect } from "./host.js";

/** The functions of the wasm module, once it is loaded. */
export const core = {} as Exports;

let loaded: { module: WebAssembly.Module; memory: WebAssembly.Memory } | undefined;

const load = loader(async (module) => {
  const instance = await instantiate(module);
  connect(core, instance);
  loaded = { module, memory: instance[3] };
});

/**
 * Loads the wasm module: from beside this script, unless `source` is given. Later calls wait for
 * the first, and try again if that failed.
 */
export function init(source?: WasmSource): Promise<void> {
  return load(source ?? new URL("./tallygrad.wasm", import.meta.url));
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
