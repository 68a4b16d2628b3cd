interface Builtins {
  "node:fs/promises": typeof import("node:fs/promises");
  "node:worker_threads": typeof import("node:worker_threads");
  "node:url": typeof import("node:url");
}

/** One of Node's modules, or nothing in a browser. Unlike an import, it leaves bundlers nothing to resolve. */
export function builtin<Name extends keyof Builtins>(name: Name): Builtins[Name] | undefined {
  return globalThis.process?.getBuiltinModule?.(name) as Builtins[Name] | undefined;
}
