// What to say of features that lie far from a scaling's rows. The core decides what is far.

/** From crate/src/settings.rs. `shift` is the mean distance, if most rows are far off. */
export interface Far {
  feature: number;
  rows: number;
  far: number;
  farthest: number;
  shift: number | undefined;
}

/** The notices for rows that have no schema to name their columns. */
export function farNotices(features: Far[]): string[] {
  const [worst, ...others] = features.toSorted((a, b) => (b.shift ?? 0) - (a.shift ?? 0) || b.farthest - a.farthest);
  if (!worst) return [];
  const { feature, rows, far, farthest, shift } = worst;
  const how = shift
    ? `most rows, by about ${Math.round(shift)}`
    : `${far} of ${rows} rows, by up to ${Math.round(farthest)}`;
  const more = others.length ? `, as ${others.length === 1 ? "is 1 other" : `are ${others.length} others`}` : "";
  return [
    `feature ${feature} is far from the training rows in ${how} standard deviations${more}; is it in another unit?`,
  ];
}
