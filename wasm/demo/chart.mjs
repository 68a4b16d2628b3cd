import { surface } from "./dom.mjs";

/**
 * Draws points of (epoch, value) as a line, over a rule at each of the ascending `ticks`.
 * @param {HTMLCanvasElement} canvas
 * @param {[number, number][]} points
 * @param {{ epochs: number, ticks: number[], label(tick: number): string, scale?(value: number): number }} axes
 */
export function drawChart(canvas, points, { epochs, ticks, label, scale = (value) => value }) {
  const [pen, width, height] = surface(canvas);
  const [left, top, bottom] = [40, 8, height - 22];
  const [low, high] = [scale(Math.min(...ticks)), scale(Math.max(...ticks))];
  const x = (/** @type {number} */ epoch) => left + (epoch / epochs) * (width - left - 2);
  const y = (/** @type {number} */ value) =>
    bottom - Math.min(Math.max((scale(value) - low) / (high - low), 0), 1) * (bottom - top);

  Object.assign(pen, { font: "11px system-ui, sans-serif", textAlign: "right", textBaseline: "middle" });
  for (const tick of ticks) {
    pen.fillStyle = "#8883";
    pen.fillRect(left, Math.round(y(tick)), width - left, 1);
    pen.fillStyle = "#79818f";
    pen.fillText(label(tick), left - 6, y(tick));
  }
  pen.fillText(`epoch ${epochs}`, width, height - 7);
  pen.textAlign = "center";
  for (const epoch of [0, epochs / 2]) pen.fillText(`${epoch}`, x(epoch), height - 7);

  Object.assign(pen, { strokeStyle: getComputedStyle(canvas).color, lineWidth: 2, lineJoin: "round" });
  for (const [epoch, value] of points) pen.lineTo(x(epoch), y(value));
  pen.stroke();
}
