// A worker's CSV file, read by the columns that the coordinator describes. This module runs in a browser too.
// It refuses what it cannot be sure of: `tallygrad join` reads more kinds of table.

/**
 * @typedef {object} Column The schema is specified in docs/formats.md.
 * @property {string} [name]
 * @property {"number" | "category" | "label" | "ignored"} kind
 * @property {string[]} [categories]
 * @property {number | number[]} [fill]
 * @typedef {{ format: number, columns: Column[], target: { classes?: string[], shift: number, divisor: number } }} Schema
 * @typedef {{ line: number, cells: string[] }} Row
 */

export const MOST_BYTES = 256 << 20;
const NUMBER = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;
const MISSING = /^(|na|n\/a|nan|null|\?)$/i;

/** @type {(bytes: Uint8Array) => string} */
function decode(bytes) {
  const encoding =
    bytes[0] === 0xff && bytes[1] === 0xfe ? "utf-16le" : bytes[0] === 0xfe && bytes[1] === 0xff ? "utf-16be" : "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw new Error("it is not text in UTF-8 or UTF-16");
  }
}

/** The rows that are not empty, split at whichever separator the start of the text has most of. @type {(text: string) => Row[]} */
function parseRows(text) {
  const start = text.slice(0, 1 << 16).replace(/"[^"]*"/g, "");
  const separator = ["\t", ";", ","].reduce((best, next) =>
    start.split(next).length > start.split(best).length ? next : best,
  );
  const cell = new RegExp(`(?: *"([^"]*(?:""[^"]*)*)" *|([^${separator}\\r\\n]*))(${separator}|\\r\\n?|\\n|$)`, "y");
  /** @type {Row[]} */
  const rows = [];
  for (let line = 1; cell.lastIndex < text.length; line++) {
    /** @type {Row} */
    const row = { line, cells: [] };
    for (let end = separator; end === separator;) {
      const [, quoted, plain = "", after = ""] = cell.exec(text) ?? [];
      if (plain.trimStart().startsWith('"')) throw new Error(`line ${line}: a quotation mark is not closed`);
      row.cells.push((quoted?.replaceAll('""', '"') ?? plain).trim());
      if (quoted?.includes("\n")) line += quoted.split("\n").length - 1;
      end = after;
    }
    if (row.cells.some(Boolean)) rows.push(row);
  }
  return rows;
}

/** Each column's place in a row: by name if the first row has names, else by position. @type {(columns: Column[], first: Row) => [number[], boolean]} */
function locate(columns, { cells }) {
  const find = finder(cells);
  const places = columns.map(({ name }) => (name === undefined ? -1 : (find(name) ?? -1)));
  const absent = columns.find(({ kind }, at) => kind !== "ignored" && places[at] === -1);
  const twice = columns.find(
    ({ name, kind }) => kind !== "ignored" && name !== undefined && cells.indexOf(name) !== cells.lastIndexOf(name),
  );
  if (!absent && twice) throw new Error(`two columns are named ${JSON.stringify(twice.name)}`);
  if (!absent) return [places, true];
  const hasHeader = cells.every((cell) => !NUMBER.test(cell)) && columns.some(({ kind }) => kind === "number");
  if (absent.name !== undefined && (hasHeader || places.some((place) => place >= 0))) {
    throw new Error(`its first row has no column named ${JSON.stringify(absent.name)}`);
  }
  if (cells.length !== columns.length)
    throw new Error(`it has ${cells.length} columns, but the run's data has ${columns.length}`);
  return [columns.map((_, at) => at), hasHeader];
}

/** @type {(cell: string, fault: string) => never} */
function refuse(cell, fault) {
  throw new Error(`${JSON.stringify(cell.slice(0, 40))} ${fault}`);
}

/** @type {(cell: string, fill?: number | number[]) => number} */
function number(cell, fill) {
  if (MISSING.test(cell) && typeof fill === "number") return fill;
  if (NUMBER.test(cell) && Number.isFinite(Math.fround(Number(cell)))) return Number(cell);
  return refuse(cell, "is not a number like -1234.5");
}

/** Finds a name, or else the same number or word in another spelling. @type {(names: string[]) => (cell: string) => number | undefined} */
function finder(names) {
  const key = (/** @type {string} */ name) => (NUMBER.test(name) ? Number(name) : name.normalize("NFKC").toLowerCase());
  const [exact, alike] = [
    new Map(names.map((name, at) => [name, at])),
    new Map(names.map((name, at) => [key(name), at])),
  ];
  return (cell) => exact.get(cell) ?? alike.get(key(cell));
}

/** @type {(json: string) => Schema} */
function parseSchema(json) {
  try {
    const schema = JSON.parse(json);
    if (schema.format === 1 && Array.isArray(schema.columns) && schema.target) return schema;
  } catch {
    // It is refused below.
  }
  throw new Error("the coordinator does not describe its columns as `tallygrad serve` does");
}

/** @type {(bytes: Uint8Array, plan: Pick<import("tallygrad/mqtt").Plan, "schema" | "width">) => import("tallygrad/mqtt").Rows} */
export function readTable(bytes, { schema, width }) {
  const { columns, target } = parseSchema(schema);
  const described = columns.reduce(
    (sum, { kind, categories }) => sum + (categories?.length ?? Number(kind === "number")),
    0,
  );
  if (described !== width)
    throw new Error(`the coordinator describes ${described} features, but its model takes ${width}`);
  const all = parseRows(decode(bytes));
  if (!all[0]) throw new Error("it is empty");
  const [{ length }, [places, hasHeader]] = [all[0].cells, locate(columns, all[0])];
  const rows = all.slice(Number(hasHeader));
  if (rows.length === 0) throw new Error("it has a header, but no rows");

  const finders = columns.map(({ kind, categories }) => finder((kind === "label" ? target.classes : categories) ?? []));
  const [features, labels] = [
    new Float32Array(rows.length * width),
    new (target.classes ? Int32Array : Float32Array)(rows.length),
  ];
  rows.forEach(({ line, cells }, row) => {
    if (cells.length !== length)
      throw new Error(`line ${line} has ${cells.length} cells, but the first row has ${length}`);
    let next = row * width;
    columns.forEach(({ name, kind, fill }, at) => {
      const cell = cells[places[at] ?? 0] ?? "";
      const position = (/** @type {string} */ what) =>
        finders[at]?.(cell) ?? refuse(cell, `is not one of the run's ${what}`);
      try {
        if (kind === "number") features[next++] = number(cell, fill);
        if (kind === "label")
          labels[row] = target.classes ? position("classes") : (number(cell) - target.shift) / target.divisor;
        if (kind === "category" && Array.isArray(fill)) {
          if (MISSING.test(cell) && finders[at]?.(cell) === undefined) features.set(fill, next);
          else features[next + position("categories; correct it, or empty the cell")] = 1;
          next += fill.length;
        }
      } catch (cause) {
        throw new Error(
          `line ${line}, column ${JSON.stringify(name ?? at + 1)}: ${/** @type {Error} */ (cause).message}`,
          { cause },
        );
      }
    });
  });
  return { width, features, labels };
}
