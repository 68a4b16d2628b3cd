// The npm package's side of scripts/bench. Usage: node wasm.mjs aggregate | mlp DATA | cnn DATA

import { readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { Accumulator, Examples, Model, WorkerPool, init, train } from "../wasm/dist/index.js";
import { emit } from "./peers/common.cjs";

const SENDERS = 8;
const BATCH = 128;
const PIXELS = 28 * 28;

/**
 * The median of three samples, after one more as a warm-up.
 * @type {(sample: () => Promise<number>) => Promise<number>}
 */
async function repeated(sample) {
  const samples = [];
  while (samples.length < 4) samples.push(await sample());
  return samples.slice(1).sort((a, b) => a - b)[1];
}

/** Each round copies eight arrays in, with the guards on, and a new one out. */
async function aggregate() {
  const n = 1_000_000;
  const gradients = Array.from({ length: SENDERS }, (_, sender) => new Float32Array(n).map((_, i) => (i % 100) + sender));
  const accumulator = new Accumulator({ shape: [n] });
  const round = async () => {
    const { step } = accumulator;
    for (const gradient of gradients) accumulator.apply(gradient, { step });
    return (await accumulator.take(SENDERS)).data;
  };
  const value = await repeated(async () => {
    const start = performance.now();
    let rounds = 0;
    for (; performance.now() - start < 250; rounds++) await round();
    return (1000 * rounds) / (performance.now() - start);
  });
  if (!(await round()).every((mean, i) => mean === (i % 100) + 3.5)) throw new Error("wrong mean");
  accumulator.free();
  emit("tallygrad", "aggregate", "rounds_per_s", { value, n });
}

/**
 * Each sample is a whole run on a pool that has started, with a worker and a replica for each core.
 * @type {(name: string, folder: string) => Promise<void>}
 */
async function speed(name, folder) {
  const rows = BATCH * (name === "mlp" ? 234 : 39);
  /** @type {(kind: string, header: number, length: number) => Uint8Array} */
  const read = (kind, header, length) => gunzipSync(readFileSync(join(folder, `train-${kind}-ubyte.gz`))).subarray(header, header + length);
  const examples = new Examples({ width: PIXELS, features: read("images-idx3", 16, rows * PIXELS), labels: read("labels-idx1", 8, rows) });
  const data = examples.scaled({ divisor: 255 });
  const model = name === "mlp" ? Model.mlp({ features: PIXELS, hidden: [128], classes: 10 }) : Model.cnn({ height: 28, width: 28, channels: 1, classes: 10 });
  const replicas = availableParallelism();
  const workers = new WorkerPool({ workers: replicas });
  await workers.ready();
  const settings = { optimizer: { name: "adam", rate: 1e-3 }, batch: BATCH, epochs: 1, replicas };
  const value = await repeated(async () => (await train({ ...settings, model, data, workers })).samplesPerSecond);
  workers.free();
  emit("tallygrad", name, "samples_per_s", { value });
}

const [work, folder] = process.argv.slice(2);
await init();
await (work === "aggregate" ? aggregate() : speed(work, folder));
