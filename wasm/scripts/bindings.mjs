// Fits what wasm-bindgen wrote, and the code that uses it, to the short names that wasm-opt chose.

import { readFileSync } from "node:fs";

/** @typedef {{ imports: [from: string, long: string, short: string][], exports: [long: string, short: string][] }} Names */

/** @type {(module: string) => Names} */
const namesOf = (module) => JSON.parse(readFileSync(`generated/${module}.names.json`, "utf8"));

/**
 * Shortens each `object.name` that is an export of the module.
 * @type {(source: string, object: string, module: string) => string}
 */
export function shorten(source, object, module) {
  const short = new Map(namesOf(module).exports);
  return source.replace(new RegExp(`(?<=\\b${object}\\.)\\w+`, "g"), (long) => short.get(long) ?? long);
}

/**
 * A module's bindings, with the `instantiate` of crate/src/call/types.d.ts in place of their loader.
 * @type {(module: string) => string}
 */
export function bindings(module) {
  let source = readFileSync(`generated/${module}.js`, "utf8");
  /** @type {string[]} */
  const direct = [];
  for (const [from, long, short] of namesOf(module).imports) {
    if (from.endsWith("/host.js")) direct.push(`${short}: import1.${long}`);
    else source = source.replace(`${long}:`, `${short}:`);
  }
  const imports = /return \{\s+__proto__: null,\s+"\.\/\w+_bg\.js": import0,[^}]*\}/;
  if (!imports.test(source)) throw new Error("wasm-bindgen has changed the layout of its imports");
  source = source.replace(imports, () => `return { a: { ...import0, ${direct} } }`);
  source += `
    export async function instantiate(module) {
      const wasm = __wbg_finalize_init(await WebAssembly.instantiate(module, __wbg_get_imports()));
      return [wasm, wasm.object_free, wasm.__stack_pointer, wasm.memory];
    }`;
  return shorten(source, "wasm", module);
}
