/** Each entry's file in `dist`, and what users import. */
export const ENTRIES = {
  index: "tallygrad",
  worker: "tallygrad/worker",
  tfjs: "tallygrad/tfjs",
  mqtt: "tallygrad/mqtt",
};

/**
 * What a module offers: `name`, `Class.static`, `Class#member` and, for a setter, `Class#member =`.
 * @param {Record<string, Function>} module
 * @returns {string[]}
 */
export function exportsOf(module) {
  return Object.entries(module).flatMap(([name, value]) => [
    name,
    ...members(value, Function.prototype).map((member) => `${name}.${member}`),
    ...members(value.prototype, Object.prototype).map((member) => `${name}#${member}`),
  ]);
}

/** @param {object | undefined} object @param {object} root @returns {string[]} */
function members(object, root) {
  if (!object || [root, Error, Error.prototype].includes(object)) return [];
  const descriptors = Object.getOwnPropertyDescriptors(object);
  const own = Reflect.ownKeys(descriptors)
    .filter((key) => !["constructor", "length", "name", "prototype"].includes(key))
    .flatMap((key) => {
      // Node 20 has Symbol.dispose under another description.
      const name = key === Symbol.dispose ? "Symbol.dispose" : (key.description ?? key);
      return descriptors[key].set ? [name, `${name} =`] : [name];
    });
  return [...new Set([...own, ...members(Object.getPrototypeOf(object), root)])];
}
