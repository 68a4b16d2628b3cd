// The form that fine-tunes a visitor's own ONNX model on their own rows.

import { Examples, train } from "tallygrad";
import { drawChart } from "./chart.mjs";
import { download, find, setText } from "./dom.mjs";
import { WorkForm } from "./form.mjs";
import { readRows, widthOf } from "./read.mjs";

const form = new WorkForm("#tune");
/** @type {{ name: string, bytes: Uint8Array<ArrayBuffer> } | undefined} */
let tuned;

/** The schema of a table of numbers that ends in the number of a class. @type {(width: number, classes: number) => string} */
const plainSchema = (width, classes) =>
  JSON.stringify({
    format: 1,
    columns: [...Array.from({ length: width }, () => ({ kind: "number" })), { kind: "label" }],
    target: { task: "classification", classes: Array.from({ length: classes }, (_, at) => `${at}`) },
  });

/** @type {(history: import("tallygrad").Epoch[], epochs: number) => void} */
function drawCurves(history, epochs) {
  find("#tune .charts", HTMLElement).hidden = false;
  const curves = { training: history.map((it) => it.loss), validation: history.map((it) => it.validation?.loss ?? 0) };
  const most = Number((1.1 * Math.max(...Object.values(curves).flat(), 1e-9)).toPrecision(2));
  for (const [name, losses] of Object.entries(curves)) {
    const axes = { epochs, ticks: [0, most / 2, most], label: String };
    drawChart(
      find(`#${name}-chart`, HTMLCanvasElement),
      losses.map((loss, at) => [at + 1, loss]),
      axes,
    );
    setText(`#${name}`, losses.at(-1)?.toFixed(4) ?? "–");
  }
}

/** The chosen model, for the task that the rows' labels have, and those rows. */
async function load() {
  const { importOnnx } = await import("tallygrad/onnx");
  const [files, [rowsFile]] = [[...(form.field("model").files ?? [])], form.field("data").files ?? []];
  const main = files.find(({ name }) => /\.onnx$/i.test(name)) ?? files[0];
  if (!main || !rowsFile) throw new Error("choose a model and some rows");
  const read = async (/** @type {File} */ file) => new Uint8Array(await file.arrayBuffer());
  const others = await Promise.all(files.filter((it) => it !== main).map(async (it) => [it.name, await read(it)]));
  const [bytes, externalData] = [await read(main), Object.fromEntries(others)];
  const names = form
    .field("only")
    .value.split(",")
    .map((name) => name.trim())
    .filter(Boolean);
  const options = { externalData, only: names.length ? names : undefined };

  let file = await importOnnx(bytes, options);
  const { schema, inputs, outputShape, scaling } = file;
  const ofTables = schema ?? plainSchema(widthOf(inputs), Math.max(outputShape.at(-1) ?? 0, 2));
  const rows = await readRows(rowsFile, ofTables, schema ? { schema, scaling } : { inputs });
  if (rows.labels instanceof Float32Array && !schema) {
    file.model.free();
    file = await importOnnx(bytes, { ...options, task: "regression" });
  }
  form.notice([...file.notices, ...rows.notices]);
  return { name: main.name.replace(/(\.onnx)?$/i, "-tuned.onnx"), file, rows };
}

/** @param {AbortSignal} signal */
async function tune(signal) {
  form.show("", "Reading the files…");
  const { name, file, rows } = await load();
  const [rate, batch, epochs] = [
    form.field("rate").valueAsNumber,
    form.field("batch").valueAsNumber,
    form.field("epochs").valueAsNumber,
  ];
  const raw = new Examples({ width: rows.width, features: rows.features, labels: rows.labels, outputs: rows.outputs });
  const data = raw.scaled(file.scaling ?? { divisor: 1 });
  /** @type {import("tallygrad").Epoch[]} */
  const history = [];
  try {
    const { weights, best } = await train({
      model: file.model,
      weights: file.weights,
      optimizer: { name: "adam", rate },
      data,
      batch,
      epochs,
      validation: 0.2,
      keepBest: true,
      signal,
      onProgress: ({ stepsDone, steps }) => form.show("working", `Step ${stepsDone} of ${steps}`),
      onEpoch: (epoch) => (history.push(epoch), drawCurves(history, epochs)),
    });
    const { exportOnnx } = await import("tallygrad/onnx");
    tuned = { name, bytes: await exportOnnx({ ...file, weights }) };
    find("#save", HTMLButtonElement).disabled = false;
    const accuracy = best?.validation?.accuracy;
    const score = accuracy === undefined ? "" : `, with ${(100 * accuracy).toFixed(1)}% of the held-out rows right`;
    form.show("finished", `Finished. It keeps the weights of epoch ${(best?.epoch ?? 0) + 1}, the best${score}.`);
  } finally {
    for (const held of [raw, data, file.model]) held.free();
  }
}

export function enableTuning() {
  form.enable({ stop: "Stop", stopped: "Stopped." }, tune);
  find("#save", HTMLButtonElement).addEventListener("click", () => tuned && download(tuned.name, tuned.bytes));
}
