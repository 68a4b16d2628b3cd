import instantiate from "../generated/core.js";
import { refuse } from "./errors.js";
import { type WasmSource, loader } from "./compile.js";

let loaded: { module: WebAssembly.Module; memory: WebAssembly.Memory } | undefined;

const load = loader(async (module) => {
  const { memory } = await instantiate({ module_or_path: module });
  loaded = { module, memory };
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
