// A pad to draw on, read as the digits were: a 32 by 32 bitmap that the digit fills from top to
// bottom, counted in blocks of 4 by 4.

/** @typedef {[number, number][]} Stroke */

/** @type {(pen: CanvasRenderingContext2D | OffscreenCanvasRenderingContext2D, strokes: Stroke[], lineWidth: number) => void} */
function trace(pen, strokes, lineWidth) {
  Object.assign(pen, { lineWidth, lineCap: "round", lineJoin: "round" });
  for (const stroke of strokes) {
    pen.beginPath();
    for (const point of [...stroke.slice(0, 1), ...stroke]) pen.lineTo(...point);
    pen.stroke();
  }
}

/** @type {(strokes: Stroke[]) => Float32Array} */
function features(strokes) {
  const [xs, ys] = [strokes.flat().map(([x]) => x), strokes.flat().map(([, y]) => y)];
  const [left, right, top, bottom] = [Math.min(...xs), Math.max(...xs), Math.min(...ys), Math.max(...ys)];
  const down = 27 / Math.max(bottom - top, right - left, 1);
  // The data's outer columns are almost always empty.
  const across = Math.min(down, 17 / Math.max(right - left, 1));
  const pen = /** @type {OffscreenCanvasRenderingContext2D} */ (new OffscreenCanvas(32, 32).getContext("2d"));
  /** @type {Stroke[]} */
  const fitted = strokes.map((stroke) =>
    stroke.map(([x, y]) => [16 + (x - (left + right) / 2) * across, 16 + (y - (top + bottom) / 2) * down]),
  );
  trace(pen, fitted, 5);
  const { data } = pen.getImageData(0, 0, 32, 32);
  return Float32Array.from({ length: 64 }, (_, block) => {
    let ink = 0;
    for (let at = 0; at < 16; at++)
      ink += data[4 * (128 * (block >> 3) + 32 * (at >> 2) + 4 * (block & 7) + (at & 3)) + 3] ?? 0;
    return Math.round(ink / 255);
  });
}

/** @type {(canvas: HTMLCanvasElement, changed: (features?: Float32Array) => void) => { clear(): void }} */
export function drawingPad(canvas, changed) {
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  /** @type {Stroke[]} */
  let strokes = [];
  const redraw = () => {
    pen.reset();
    pen.strokeStyle = getComputedStyle(canvas).color;
    trace(pen, strokes, 20);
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
