// Records a release's exports in exports.json, and its types in api.ts, from its built package:
//
//     node test/released/record.mjs CHECKOUT_OF_THE_RELEASE/wasm/dist
//
// It reads declarations as tsc lays them out: a statement starts a line, and a member is indented once.

import { readFileSync, readdirSync, writeFileSync } from "node:fs";
import { posix, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { format } from "prettier";
import { ENTRIES, exportsOf } from "./exports.mjs";

const dist = resolve(process.argv[2]);
const STATEMENT = /^(?:export )?(?:declare )?(?:abstract )?(class|interface|type|function|const) (\w+)/;

/** @typedef {{ file: string, kind: string, name: string, text: string }} Declaration */

/** @param {string} file */
const read = (file) =>
  readFileSync(resolve(dist, `${file}.d.ts`), "utf8").replace(/(\/\*\*[^]*?\*\/|\/\/\/.*)\s*/g, "");

/** @type {Declaration[]} */
const declarations = readdirSync(dist, { recursive: true, encoding: "utf8" })
  .filter((file) => file.endsWith(".d.ts") && !file.startsWith("generated"))
  .map((file) => file.replace(".d.ts", ""))
  .flatMap((file) =>
    read(file)
      .split(/^(?=\w)/m)
      .flatMap((text) => {
        const [start, kind, name] = text.match(STATEMENT) ?? [];
        return start ? [{ file, kind, name, text: text.slice(start.length).trimEnd() }] : [];
      }),
  );

/** What an entry declares or passes on. @param {string} file @returns {Declaration[]} */
function exported(file) {
  const source = read(file);
  const own = declarations.filter(
    (it) => it.file === file && RegExp(`^export .*\\b${it.kind} ${it.name}\\b`, "m").test(source),
  );
  const passed = [...source.matchAll(/^export (?:type )?\{(.*)\} from "(.*)\.js"/gm)].flatMap(([, list, from]) => {
    const names = list.split(/\W+/);
    return declarations.filter((it) => it.file === posix.normalize(from) && names.includes(it.name));
  });
  return [...own, ...passed];
}

/** A class's `<D extends SumType = "f32">`, and what follows it. @param {string} text */
const splitGenerics = (text) =>
  text
    .match(/^(<[^>]*>)?([^]*)/)
    .slice(1)
    .map((part) => part ?? "");

/** A function's type. A method's parameters would be compared in both directions. @param {string} signature */
const arrow = (signature) => signature.replace(/\): (?![^]*\): )/, ") => ").replace(/;$/, "");

/** The interfaces of a class's instances and of its constructor. @param {Declaration} declaration */
function interfaces({ name, text }) {
  const [generics, rest] = splitGenerics(text);
  const [, base, body] = rest.match(/^(.*)\{\n([^]*)\}$/);
  const [instance, statics] = [[], []];
  for (const member of body.split(/^ {4}(?=[\w#[])/m).map((it) => it.trim())) {
    const [, key, signature] = member.match(/^((?:static )?[\w.[\]]+)([<(][^]*)/) ?? [];
    if (key === "constructor") statics.push(`new ${generics}${signature.slice(0, -1)}: ${name}${generics && "<D>"};`);
    else if (!/^(#|private |protected )/.test(member))
      (member.startsWith("static ") ? statics : instance).push(
        (key ? `${key}: ${arrow(signature)};` : member).replace(/^static /, ""),
      );
  }
  const extended = base.replace(/extends (?!Error)(\w+)/, "extends $1Members");
  const constructor = statics.length ? `interface ${name}Class {${statics.join("\n")}}` : "";
  return `interface ${name}Members${generics}${extended}{${instance.join("\n")}}\n${constructor}`;
}

const [types, checks, needed] = [[], [], new Set()];
const entries = Object.keys(ENTRIES).map((entry) => /** @type {const} */ ([entry, exported(entry)]));
const entryOf = (/** @type {Declaration} */ it) => entries.find(([, all]) => all.includes(it))?.[0];

/** Adds the types that `text` names. @param {string} text */
function addTypes(text) {
  const words = new Set(text.match(/\b[A-Z]\w+/g));
  for (const it of declarations.filter((it) => words.has(it.name) && !needed.has(it))) {
    if (needed.has(it)) continue;
    needed.add(it);
    // Classes and branded types are nominal, so signatures name today's.
    const [generics] = splitGenerics(it.text);
    const today = `type ${it.name}${generics} = ${entryOf(it)}.${it.name}${generics.replace(/ extends [^>]*/, "")};`;
    let type = `${it.kind === "const" ? "declare const" : it.kind} ${it.name}${it.text}`;
    if (it.kind === "class") type = interfaces(it);
    if (it.text.includes("[brand]")) type = `type ${it.name}Members${it.text.replace(/ & \{[^]*/, ";")}`;
    const isNominal = entryOf(it) && type.includes(`${it.name}Members`);
    types.push(type, isNominal && it.name !== "BaseAccumulator" ? today : "");
    // The first line has the name of the base class.
    addTypes(`${it.text.split("\n")[0]} ${type}`);
  }
}

for (const [entry, all] of entries) {
  for (const { kind, name, text } of all) {
    const today = `${entry}.${name}`;
    if (kind === "function" || kind === "const") {
      const type = kind === "function" ? arrow(text) : text.slice(2, -1);
      checks.push(`fits<${type}>()(${today});`);
      addTypes(type);
      continue;
    }
    addTypes(name);
    const generics = splitGenerics(text)[0];
    const cases = generics === "<In, Out>" ? ["<string, object>"] : generics.startsWith("<D") ? ["", '<"f64">'] : [""];
    for (const given of cases) {
      if (kind === "class" || text.includes("[brand]"))
        checks.push(`fits<${name}Members${given}>()(a<${today}${given}>());`);
      else checks.push(`resembles<${name}${given}>()(a<${today}${given}>());`);
    }
    if (types.some((type) => type.includes(`interface ${name}Class `))) checks.push(`fits<${name}Class>()(${today});`);
  }
}

const api = `// Written by record.mjs from the last release. Do not edit.

import type * as tf from "@tensorflow/tfjs-core";
import type { LayersModel } from "@tensorflow/tfjs-layers";
${Object.entries(ENTRIES)
  .map(([entry, specifier]) => `import * as ${entry} from "${specifier}";`)
  .join("\n")}
import { a, fits, resembles } from "./fits.js";

${types.filter(Boolean).join("\n")}

${checks.join("\n")}`;

/** @type {Record<string, string[]>} */
const names = {};
for (const [entry, specifier] of Object.entries(ENTRIES)) {
  const found = exportsOf(await import(pathToFileURL(resolve(dist, `${entry}.js`)).href));
  names[specifier] = found.filter((name) => api.includes(name.replace(/^\w+[.#]| =$/g, "")));
}
for (const [name, text] of [
  ["api.ts", api],
  ["exports.json", JSON.stringify(names)],
]) {
  writeFileSync(new URL(name, import.meta.url), await format(text, { filepath: name, printWidth: 120 }));
}
