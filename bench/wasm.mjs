// The npm package's side of scripts/bench. Usage: node wasm.mjs mlp | FILE.onnx

import { readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { gunzipSync } from "node:zlib";
import { Examples, Model, WorkerPool, init, train } from "../wasm/dist/index.js";
import { importOnnx } from "../wasm/dist/onnx.js";
import { emit } from "./peers/common.cjs";

/** @typedef {import("../wasm/dist/index.js").TrainOptions} Work */

/**
 * The median of three samples, after one more as a warm-up.
 * @type {(sample: () => Promise<number>) => Promise<number>}
 */
async function repeated(sample) {
  const samples = [];
  while (samples.length < 4) samples.push(await sample());
  return samples.slice(1).sort((a, b) => a - b)[1];
}

/** @type {() => Promise<Work>} */
async function mlp() {
  const [rows, width] = [128 * 234, 28 * 28];
  /** @type {(kind: string, header: number, length: number) => Uint8Array} */
  const read = (kind, header, length) => gunzipSync(readFileSync(`${process.env.FASHION_MNIST}/train-${kind}-ubyte.gz`)).subarray(header, header + length);
  const examples = new Examples({ width, features: read("images-idx3", 16, rows * width), labels: read("labels-idx1", 8, rows) });
  const model = Model.mlp({ features: width, hidden: [128], classes: 10 });
  return { model, data: examples.scaled({ divisor: 255 }), optimizer: { name: "adam", rate: 1e-3 }, batch: 128, epochs: 1 };
}

/**
 * A model that peers/export.py wrote, with its rows.
 * @type {(path: string) => Promise<Work>}
 */
async function imported(path) {
  /** @type {(extension: string) => ArrayBuffer} */
  const read = (extension) => new Uint8Array(readFileSync(path.replace(/onnx$/, extension))).buffer;
  const [features, labels] = [new Float32Array(read("rows")), new Int32Array(read("labels"))];
  const data = new Examples({ width: features.length / labels.length, features, labels });
  const { model, weights } = await importOnnx(readFileSync(path));
  return { model, weights, data, optimizer: { name: "adam", rate: 1e-5 }, batch: 64, epochs: 3 };
}

// Each sample is a whole run on a pool that has started, with a worker for each core.
const name = process.argv[2];
await init();
const work = await (name === "mlp" ? mlp() : imported(name));
const workers = new WorkerPool({ workers: availableParallelism() });
await workers.ready();
const value = await repeated(async () => (await train({ ...work, workers })).samplesPerSecond);
workers.free();
emit("tallygrad", name, "samples_per_s", { value });
