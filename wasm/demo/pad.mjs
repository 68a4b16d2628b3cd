// A pad to draw a digit on.

import { features } from "./digit.mjs";

/** @type {(canvas: HTMLCanvasElement, changed: (features?: Float32Array) => void) => { clear(): void }} */
export function drawingPad(canvas, changed) {
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  /** @type {import("./digit.mjs").Stroke[]} */
  let strokes = [];
  const redraw = () => {
    pen.reset();
    Object.assign(pen, {
      strokeStyle: getComputedStyle(canvas).color,
      lineWidth: 20,
      lineCap: "round",
      lineJoin: "round",
    });
    for (const stroke of strokes) {
      pen.beginPath();
      for (const point of [...stroke.slice(0, 1), ...stroke]) pen.lineTo(...point);
      pen.stroke();
    }
    changed(strokes.length ? features(strokes) : undefined);
  };
  /** @param {PointerEvent} event */
  const extend = ({ pointerId, offsetX, offsetY }) => {
    if (!canvas.hasPointerCapture(pointerId)) return;
    const scale = canvas.width / canvas.clientWidth;
    strokes.at(-1)?.push([offsetX * scale, offsetY * scale]);
    redraw();
  };
  canvas.addEventListener("pointermove", extend);
  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    strokes.push([]);
    extend(event);
  });
  return {
    clear() {
      strokes = [];
      redraw();
    },
  };
}
