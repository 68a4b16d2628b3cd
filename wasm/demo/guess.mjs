// What a model makes of the drawing on the pad.

import { Examples } from "tallygrad";
import { enable, find, make, setText } from "./dom.mjs";
import { drawingPad } from "./pad.mjs";
import { widthOf } from "./read.mjs";

const DIGITS = [..."0123456789"];
const bars = DIGITS.map((digit) => make("progress", { value: 0, ariaLabel: `The chance of ${digit}` }));

/** @type {(file: import("tallygrad").ModelFile, features: Float32Array) => number[]} */
function chancesOf({ model, weights, scaling = { divisor: 1 } }, features) {
  const raw = new Examples({ width: 64, features });
  const scaled = raw.scaled(scaling);
  const logits = [...model.predict(weights, scaled).data];
  for (const examples of [raw, scaled]) examples.free();
  const odds = logits.map((logit) => Math.exp(logit - Math.max(...logits)));
  return odds.map((each) => each / odds.reduce((a, b) => a + b));
}

/** @type {(file?: import("tallygrad").ModelFile, drawn?: Float32Array) => void} */
function show(file, drawn) {
  const readsDigits = file && widthOf(file.model.inputs) === 64 && `${file.classes}` === `${DIGITS}`;
  const chances = file && drawn && readsDigits ? chancesOf(file, drawn) : [];
  bars.forEach((bar, digit) => (bar.value = chances[digit] ?? 0));
  const best = Math.max(...chances);
  if (!file) setText("#guess", "There is no model yet: train one, or join a run.");
  else if (!readsDigits) setText("#guess", "The run's model does not read digits.");
  else if (!drawn) setText("#guess", "Draw, and the model reads it.");
  else setText("#guess", `It reads ${chances.indexOf(best)}, with ${Math.round(100 * best)}% confidence.`);
}

/** Gives the function that changes the model. @returns {(file?: import("tallygrad").ModelFile) => void} */
export function enableGuessing() {
  /** @type {{ file?: import("tallygrad").ModelFile | undefined, drawn?: Float32Array | undefined }} */
  const now = {};
  const pad = drawingPad(find("#pad", HTMLCanvasElement), (drawn) => show(now.file, (now.drawn = drawn)));
  enable(find("#clear", HTMLButtonElement), pad.clear);
  find("#scores", HTMLElement).append(...bars.map((bar, digit) => make("li", {}, `${digit}`, bar)));
  show();
  return (file) => show((now.file = file), now.drawn);
}
