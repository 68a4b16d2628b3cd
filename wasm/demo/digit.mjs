// Prepares a drawing as NIST's programs prepared the data set's digits. It is scaled to 20 by 32 pixels,
// thickened to a usual amount of ink, sheared upright, and counted in blocks of 4 by 4.

/** @typedef {[number, number]} Point */
/** @typedef {Point[]} Stroke */

const SIDE = 32;
/** What is left of 20 by 32 for the middle of a line. */
const [WIDTH, HEIGHT] = [15, 27];
/** The black pixels of an average digit. */
const INK = 310;

/** @type {(strokes: Stroke[]) => Stroke[]} */
function fit(strokes) {
  const [xs, ys] = [strokes.flat().map(([x]) => x), strokes.flat().map(([, y]) => y)];
  const [left, right, top, bottom] = [Math.min(...xs), Math.max(...xs), Math.min(...ys), Math.max(...ys)];
  const down = HEIGHT / Math.max(bottom - top, right - left, 1);
  // A narrow digit is not made wider.
  const across = Math.min(down, WIDTH / Math.max(right - left, 1));
  return strokes.map((stroke) =>
    stroke.map(([x, y]) => [SIDE / 2 + (x - (left + right) / 2) * across, SIDE / 2 + (y - (top + bottom) / 2) * down]),
  );
}

/** How far a point is from a line with these ends. @type {(point: Point, from: Point, to: Point) => number} */
function distance([x, y], [x0, y0], [x1, y1]) {
  const [dx, dy] = [x1 - x0, y1 - y0];
  const along = Math.min(Math.max(((x - x0) * dx + (y - y0) * dy) / (dx * dx + dy * dy) || 0, 0), 1);
  return Math.hypot(x - x0 - along * dx, y - y0 - along * dy);
}

/** The pixels that are nearest to the strokes, row by row. @type {(strokes: Stroke[]) => Point[]} */
function ink(strokes) {
  const pixels = Array.from({ length: SIDE * SIDE }, (_, at) => {
    const [x, y] = [at % SIDE, Math.floor(at / SIDE)];
    const lines = strokes.flatMap((it) => it.map((to, nth) => distance([x + 0.5, y + 0.5], it[nth - 1] ?? to, to)));
    return { x, y, away: Math.min(...lines) };
  });
  const reach = pixels.map(({ away }) => away).toSorted((a, b) => a - b)[INK] ?? 0;
  return pixels.filter(({ away }) => away <= reach).map(({ x, y }) => [x, y]);
}

/** Slides the rows, until the ink starts equally far left in the top one and in the bottom one. @type {(pixels: Point[]) => Point[]} */
function shear(pixels) {
  const [topLeft, top] = pixels[0] ?? [0, 0];
  const [bottomLeft, bottom] = pixels.find(([, y]) => y === pixels.at(-1)?.[1]) ?? [0, 0];
  const slant = (topLeft - bottomLeft) / Math.max(bottom - top, 1);
  return pixels.map(([x, y]) => [x + Math.round((y + 0.5 - SIDE / 2) * slant), y]);
}

/** @type {(strokes: Stroke[]) => Float32Array} */
export function features(strokes) {
  const pixels = shear(ink(fit(strokes)));
  const count = (/** @type {number} */ block) =>
    pixels.filter(([x, y]) => x >> 2 === block % 8 && y >> 2 === block >> 3);
  return Float32Array.from({ length: 64 }, (_, block) => count(block).length);
}
