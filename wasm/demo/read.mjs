// Reads a visitor's rows on a worker, since a large file would freeze the page.

import { MOST_BYTES } from "tallygrad/data";

/**
 * @param {File} file A table, which needs a schema, or NumPy's arrays.
 * @param {import("tallygrad/data").ArraysOptions} options
 * @param {string} schema
 * @returns {Promise<import("tallygrad/data").Table>}
 */
export async function readRows(file, schema, options) {
  if (file.size > MOST_BYTES) throw new Error(`${file.name} is larger than the limit of ${MOST_BYTES >> 20} MiB`);
  const worker = new Worker(new URL("reader.mjs", import.meta.url), { type: "module" });
  try {
    return await new Promise((resolve, reject) => {
      worker.onmessage = ({ data }) => (typeof data === "string" ? reject(new Error(data)) : resolve(data));
      worker.onerror = () => reject(new Error("the script that reads files could not be loaded"));
      worker.postMessage({ file, schema, options });
    });
  } finally {
    worker.terminate();
  }
}

/** The features in a row for these inputs. @type {(inputs: readonly { shape: readonly number[] }[]) => number} */
export const widthOf = (inputs) => inputs.reduce((sum, { shape }) => sum + shape.reduce((a, b) => a * b, 1), 0);
