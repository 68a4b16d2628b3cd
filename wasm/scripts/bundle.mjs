// Turns generated/ and src/ into dist/. scripts/build-wasm runs it, in wasm/.

import { execFileSync } from "node:child_process";
import { copyFileSync, cpSync, readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

/** Each is exported in package.json, but for the script that a pool starts by default. */
const ENTRIES = ["index", "worker", "default-worker", "tfjs", "mqtt", "data", "onnx"];
/** The name that wasm-bindgen gave each module in generated/, and its name in dist/. */
const MODULES = { core: "tallygrad", wire: "mqtt", data: "data", onnx: "onnx" };

/** @type {(path: string, from: string, to: string) => void} */
const edit = (path, from, to) => writeFileSync(path, readFileSync(path, "utf8").replaceAll(from, to));

rmSync("dist", { recursive: true, force: true });
rmSync("generated/types", { recursive: true, force: true });
await build({
  entryPoints: ENTRIES.map((name) => `src/${name}.ts`),
  outdir: "dist",
  chunkNames: "shared-[hash]",
  format: "esm",
  target: "es2022",
  bundle: true,
  splitting: true,
  minify: true,
  external: ["@tensorflow/*", "mqtt"],
});

// Minifying drops the comment that tells bundlers to leave the import of a user's module alone.
for (const name of readdirSync("dist")) {
  edit(`dist/${name}`, "await import(", "$&/* @vite-ignore *//* webpackIgnore: true */");
}

for (const [from, to] of Object.entries(MODULES)) copyFileSync(`generated/${from}.wasm`, `dist/${to}.wasm`);

execFileSync("node_modules/.bin/tsc", { stdio: "inherit" });
cpSync("generated/types", "dist", { recursive: true });
// The declarations mention those of the bindings, which move into dist/ with them.
for (const name of Object.keys(MODULES)) {
  cpSync(`generated/${name}.d.ts`, `dist/generated/${name}.d.ts`);
  edit(`dist/generated/${name}.d.ts`, "../src/", "../");
}
for (const name of readdirSync("dist", { recursive: true, encoding: "utf8" })) {
  if (name.endsWith(".d.ts")) edit(`dist/${name}`, "../generated/", "./generated/");
}
copyFileSync("../cli/data/digits.csv", "examples/digits.csv");
for (const licence of ["LICENSE-MIT", "LICENSE-APACHE"]) copyFileSync(`../${licence}`, licence);
