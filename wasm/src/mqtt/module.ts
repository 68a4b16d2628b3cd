import instantiate from "../../generated/wire.js";
import { type WasmSource, loader } from "../compile.js";

const loadOnce = loader((module) => instantiate({ module_or_path: module }));

/** Loads the wire's wasm module. The URL is that from the bundle, where this file ends up. */
export const load = (source: WasmSource | undefined): Promise<void> =>
  loadOnce(source ?? new URL("./mqtt.wasm", import.meta.url));

/** A number that tells this worker, coordinator or connection from every other. */
export const nonce = (): bigint => crypto.getRandomValues(new BigUint64Array(1))[0]!;
