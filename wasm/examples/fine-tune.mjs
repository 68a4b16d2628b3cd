#!/usr/bin/env node
// `tallygrad train` on an ONNX classifier and NumPy's arrays, in Node: the same flags and the same weights.

import { existsSync, readFileSync } from "node:fs";
import { basename } from "node:path";
import { parseArgs } from "node:util";
import { Examples, init, train } from "tallygrad";
import { readArrays } from "tallygrad/data";
import { exportOnnx, importOnnx } from "tallygrad/onnx";
import { UsageError, checkOut, fail, numberFlags, printable, writeWhole } from "./flags.mjs";

const USAGE = `Usage: node fine-tune.mjs --model FILE.onnx --data FILE.npz --test FILE.npz [FLAGS]

  --only NAMES, --freeze NAMES   The tensors or layers to train, or not to, with commas between
  --lr RATE                      For Adam [default: 0.003]
  --batch ROWS                   [default: 64]
  --epochs N                     [default: 20]
  --seed N                       [default: 0]
  --threads N                    Workers, or 0 for the main thread alone [default: 2]
  --out FILE.onnx                Write the trained model`;

function readFlags() {
  const text = /** @type {const} */ ({ type: "string" });
  const { values } = parseArgs({
    options: {
      model: text,
      data: text,
      test: text,
      only: text,
      freeze: text,
      lr: text,
      batch: text,
      epochs: text,
      seed: text,
      threads: text,
      out: text,
      help: { type: "boolean", short: "h" },
    },
  });
  const { positive, count } = numberFlags(values);
  const settings = {
    optimizer: /** @type {const} */ ({ name: "adam", rate: positive("lr") ?? 0.003 }),
    batch: count("batch") ?? 64,
    epochs: count("epochs") ?? 20,
    seed: count("seed", 0) ?? 0,
    workers: count("threads", 0) ?? 2,
  };
  return { ...values, settings };
}

async function main() {
  const flags = readFlags();
  if (flags.help) return console.log(USAGE);
  if (!flags.model || !flags.data || !flags.test) throw new UsageError("--model, --data and --test are needed");
  if (flags.out) checkOut(flags.out);
  await init();
  // This is where PyTorch puts external data.
  const beside = `${flags.model}.data`;
  const file = await importOnnx(readFileSync(flags.model), {
    only: flags.only?.split(","),
    freeze: flags.freeze?.split(","),
    externalData: existsSync(beside) ? { [basename(beside)]: readFileSync(beside) } : {},
  });
  for (const notice of file.notices) console.error(printable(notice));

  /** @type {(name: string, purpose: "training" | "testing") => Promise<Examples>} */
  async function read(name, purpose) {
    const wanted = file.schema ? { schema: file.schema } : { inputs: file.inputs };
    const { width, features, labels } = await readArrays(readFileSync(name), { name, purpose, ...wanted });
    return new Examples({ width, features, labels }).scaled(file.scaling ?? { divisor: 1 });
  }
  const [{ model }, all, test] = [file, await read(flags.data, "training"), await read(flags.test, "testing")];
  // The command line puts the rows in a split's order, even when it holds none out.
  const [data] = all.split(0, file.splitSeed ?? flags.settings.seed);
  const before = model.evaluate(file.weights, test);
  const trained = await train({ ...flags.settings, model, weights: file.weights, data });
  if (flags.out) writeWhole(flags.out, await exportOnnx({ ...file, weights: trained.weights }));
  const after = model.evaluate(trained.weights, test);
  console.log(`${before.correct} of ${test.rows} right before, and ${after.correct} after ${trained.steps} steps`);
  console.log(`weights sha256 ${trained.weightsSha256}`);
}

await main().catch(fail);
