//! One channel of any pass, in one nest of loops. It is for builds whose size matters more than the
//! speed of the channels that do not fill a vector.

use super::{Pass, Rows};

#[inline(never)]
pub(super) fn channel(
    pass: Pass,
    rows: &Rows,
    a: &[f32],
    b: &[f32],
    out: &mut [f32],
    channel: usize,
) {
    let Rows { down, across, inputs, outputs, .. } = *rows;
    for y in rows.ys.clone() {
        let first = y * across.output;
        if pass == Pass::Forward {
            (first..first + across.output).for_each(|pixel| out[pixel * outputs + channel] = 0.0);
        }
        for tap in 0..down.window * across.window {
            let Some(line) = down.position(y, tap / across.window) else { continue };
            for x in 0..across.output {
                let Some(column) = across.position(x, tap % across.window) else { continue };
                let (image, result) =
                    ((line * across.input + column) * inputs, (first + x) * outputs);
                let mut at = tap * inputs * outputs + channel;
                // One pixel's channels meet a column of the filter, and one element of the other pixel.
                let (from, count, step, to) = match pass {
                    Pass::ToImage => (result, outputs, inputs, image + channel),
                    _ => (image, inputs, outputs, result + channel),
                };
                if pass == Pass::ToFilter {
                    for a in &a[from..][..count] {
                        (out[at], at) = (out[at] + a * b[to], at + step);
                    }
                } else {
                    let mut sum = out[to];
                    for a in &a[from..][..count] {
                        (sum, at) = (sum + a * b[at], at + step);
                    }
                    out[to] = sum;
                }
            }
        }
    }
}
