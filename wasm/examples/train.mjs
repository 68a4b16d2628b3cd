#!/usr/bin/env node
// `tallygrad train` in Node: the same flags, the same summary line and the same weights.

import { existsSync, readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { parseArgs } from "node:util";
import { Model, WorkerPool, encodeModelFile, init, loadModelFile, train } from "tallygrad";
import { readDigits, readIdx } from "./data.mjs";
import { UsageError, checkOut, fail, numberFlags, writeWhole } from "./flags.mjs";

const USAGE = `Usage: node train.mjs [FLAGS]

  --data FOLDER                IDX files, gzipped or not [default: the digits]
  --model MODEL                mlp:W[,W...], cnn or a model file [default: mlp:128]
  --optimizer adam|adamw|sgd   [default: adam]
  --lr RATE                    [default: 0.003, or 0.1 for sgd]
  --momentum M, --weight-decay RATE, --clip NORM
  --batch ROWS                 [default: 64]
  --epochs N                   [default: 20]
  --replicas N                 [default: 2]
  --seed N                     [default: 0]
  --threads N                  Workers, or 0 for the main thread alone [default: one for each core]
  --deadline SECONDS           For one step [default: 300]
  --out FILE                   Write the trained model
  --json                       Print the summary as one line of JSON`;

function readFlags() {
  const text = /** @type {const} */ ({ type: "string" });
  const { values } = parseArgs({
    options: {
      data: text,
      lr: text,
      momentum: text,
      "weight-decay": text,
      clip: text,
      batch: text,
      epochs: text,
      replicas: text,
      seed: text,
      threads: text,
      deadline: text,
      out: text,
      model: text,
      optimizer: text,
      json: { type: "boolean" },
      help: { type: "boolean", short: "h" },
    },
  });
  const { number, positive, count } = numberFlags(values);
  const { optimizer: name = "adam", seed = "0", model = "mlp:128" } = values;
  if (name !== "adam" && name !== "adamw" && name !== "sgd")
    throw new UsageError("--optimizer: expected adam, adamw or sgd");
  if (values.momentum && name !== "sgd") throw new UsageError("--momentum needs --optimizer sgd");
  if (values["weight-decay"] && name !== "adamw") throw new UsageError("--weight-decay needs --optimizer adamw");
  if (!/^\d+$/.test(seed)) throw new UsageError(`--seed: expected a whole number, found '${seed}'`);
  const momentum = number("momentum", "a number that is at least 0 and below 1", (value) => value >= 0 && value < 1);
  /** @type {import("tallygrad").Optimizer} */
  const optimizer = {
    name,
    rate: positive("lr") ?? (name === "sgd" ? 0.1 : 0.003),
    momentum,
    weightDecay: positive("weight-decay"),
    clip: positive("clip"),
  };
  const [batch = 64, epochs = 20, replicas = 2] = [count("batch"), count("epochs"), count("replicas")];
  const settings = {
    optimizer,
    batch,
    epochs,
    replicas,
    seed: BigInt(seed),
    deadline: 1000 * (positive("deadline") ?? 300),
  };
  return {
    ...values,
    model,
    settings,
    threads: Math.min(count("threads", 0) ?? availableParallelism(), replicas, batch),
  };
}

/** @type {(name: string, data: import("./digits.mjs").Data) => Model} */
function buildModel(name, { shape, classes }) {
  const [height = 0, width = 0, channels = 1] = shape;
  if (name === "cnn") return Model.cnn({ height, width, channels, classes: classes.length });
  if (!/^mlp:[1-9]\d*(,[1-9]\d*)*$/.test(name))
    throw new UsageError(`--model ${name}: expected a model file, cnn or mlp:WIDTH[,WIDTH...]`);
  return Model.mlp({
    features: shape.reduce((a, b) => a * b),
    hidden: name.slice(4).split(",").map(Number),
    classes: classes.length,
  });
}

async function main() {
  const flags = readFlags();
  if (flags.help) return console.log(USAGE);
  if (flags.out) checkOut(flags.out);
  await init();
  // The workers start while the data is read.
  const pool = flags.threads ? new WorkerPool({ workers: flags.threads }) : undefined;
  try {
    await run(flags, pool);
  } finally {
    pool?.free();
  }
}

/** @type {(flags: ReturnType<typeof readFlags>, pool: WorkerPool | undefined) => Promise<void>} */
async function run(flags, pool) {
  const isFile = !/^(cnn$|mlp:)/.test(flags.model) && existsSync(flags.model);
  const file = isFile ? loadModelFile(readFileSync(flags.model)) : undefined;
  const splitSeed = BigInt(file?.splitSeed ?? flags.settings.seed);
  const data = flags.data === undefined ? readDigits(splitSeed) : readIdx(flags.data);
  if (file?.classes?.length && `${file.classes}` !== `${data.classes}`)
    throw new Error(`--model ${flags.model}: it was trained on other classes`);
  const [model, scaling] = [file?.model ?? buildModel(flags.model, data), file?.scaling ?? data.scaling];
  console.error(
    `${flags.data ?? "digits (Alpaydin and Kaynak, CC BY 4.0)"}: ${data.train.rows} rows to train and ${data.test.rows} to test`,
  );

  await pool?.ready();
  const trained = await train({
    ...flags.settings,
    model,
    weights: file?.weights,
    data: data.train.scaled(scaling),
    workers: pool ?? 0,
  });
  const { weights, steps, loss, seconds, weightsSha256 } = trained;
  if (flags.out)
    writeWhole(flags.out, encodeModelFile({ ...file, model, weights, scaling, classes: data.classes, splitSeed }));
  const [{ accuracy }, speed] = [
    model.evaluate(weights, data.test.scaled(scaling)),
    Math.round(trained.samplesPerSecond),
  ];
  console.log(
    flags.json
      ? JSON.stringify({
          steps,
          loss,
          test_accuracy: accuracy,
          samples_per_second: speed,
          weights_sha256: weightsSha256,
          seconds,
          threads: flags.threads,
          simd: "simd128",
        })
      : `test accuracy ${accuracy.toFixed(4)}, loss ${loss.toFixed(4)}, after ${steps} steps in ${seconds.toFixed(2)}s (${speed} samples/s)\nweights sha256 ${weightsSha256}`,
  );
}

await main().catch((error) => fail(error, error.code === "not_finite" ? "; try a lower --lr" : ""));
