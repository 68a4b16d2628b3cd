// Takes the place of the app's job.js, and first fine-tunes the speech model's head.

import { Examples, init, train } from "tallygrad";
import { readArrays } from "tallygrad/data";
import { importOnnx } from "tallygrad/onnx";
import files from "./speech-files.js";
import { hashes as usual } from "./usual.js";

export { ownWeight } from "./usual.js";

export async function hashes(csv) {
  await init();
  const [onnx, npz] = files.map((text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)));
  const { model, weights, inputs } = await importOnnx(onnx, { only: ["head"] });
  const { width, features, labels } = await readArrays(npz, { name: "speech.npz", purpose: "training", inputs });
  const [data] = new Examples({ width, features, labels }).split(0, 0);
  const optimizer = { name: "adam", rate: 0.01 };
  const trained = await train({ model, weights, data, optimizer, batch: 50, epochs: 50, workers: 2 });
  return [trained.weightsSha256, ...(await usual(csv))];
}
