//! Transposing a matrix, in squares that are turned in registers.

use crate::{Isa, dispatch, lanes::Lanes};

/// Writes each of the `rows` of `from` as a column of `to`. Each matrix comes with its stride.
#[inline(never)]
pub fn transpose(
    isa: Isa,
    from: (&[f32], usize),
    to: (&mut [f32], usize),
    size @ [rows, columns]: [usize; 2],
) {
    if rows == 0 || columns == 0 {
        return;
    }
    dispatch!(isa, lanes => {
        let mut done = in_squares(lanes, from, (to.0, to.1), size);
        if done == [0; 2] {
            done = in_eights(lanes, from, (to.0, to.1), size);
        }
        for row in done[0]..rows {
            let from = from.0[row * from.1..][..done[1]].iter();
            from.enumerate().for_each(|(column, &x)| to.0[column * to.1 + row] = x);
        }
        for column in done[1]..columns {
            let to = to.0[column * to.1..][..rows].iter_mut();
            to.enumerate().for_each(|(row, to)| *to = from.0[row * from.1 + column]);
        }
    });
}

#[inline(always)]
fn in_eights<L: Lanes>(
    lanes: L,
    from: (&[f32], usize),
    to: (&mut [f32], usize),
    size: [usize; 2],
) -> [usize; 2] {
    if const { L::LEN > 8 } { in_squares(lanes.eight(), from, to, size) } else { [0; 2] }
}

/// Says how many rows and columns it did. A last square overlaps the one before it, unless it would
/// be for one line.
#[inline(always)]
fn in_squares<L: Lanes>(
    lanes: L,
    from: (&[f32], usize),
    to: (&mut [f32], usize),
    [rows, columns]: [usize; 2],
) -> [usize; 2] {
    if L::LEN == 1 || rows.min(columns) < L::LEN {
        return [0; 2];
    }
    let [rows, columns] = [rows, columns].map(|len| len - usize::from(len % L::LEN == 1));
    let starts =
        |len: usize| (0..len.div_ceil(L::LEN)).map(move |at| (at * L::LEN).min(len - L::LEN));
    for row in starts(rows) {
        for column in starts(columns) {
            let mut square = [lanes.splat(0.0); 16];
            for (i, vector) in square[..L::LEN].iter_mut().enumerate() {
                *vector = lanes.load(&from.0[(row + i) * from.1 + column..]);
            }
            // Each perfect shuffle moves one bit of an element's row number into its column's.
            square = shuffle(lanes, shuffle(lanes, square));
            if L::LEN >= 8 {
                square = shuffle(lanes, square);
            }
            if L::LEN == 16 {
                square = shuffle(lanes, square);
            }
            for (i, &vector) in square[..L::LEN].iter().enumerate() {
                lanes.store(vector, &mut to.0[(column + i) * to.1 + row..]);
            }
        }
    }
    [rows, columns]
}

#[inline(always)]
fn shuffle<L: Lanes>(lanes: L, square: [L::V; 16]) -> [L::V; 16] {
    let mut next = square;
    for i in 0..L::LEN / 2 {
        (next[2 * i], next[2 * i + 1]) = lanes.interleave(square[i], square[i + L::LEN / 2]);
    }
    next
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::{vec, vec::Vec};

    #[test]
    fn every_level_moves_each_element_and_no_other() {
        let from = Vec::from_iter((0..40 * 41).map(|at| at as f32));
        let sizes = [0, 1, 4, 7, 9, 16, 17, 35];
        for size @ [rows, columns] in sizes.into_iter().flat_map(|rows| sizes.map(|it| [rows, it]))
        {
            for isa in Isa::available() {
                let mut to = vec![-1.0; 40 * 37];
                transpose(isa, (&from, 41), (&mut to, 37), size);
                for (at, &found) in to.iter().enumerate() {
                    let (row, column) = (at % 37, at / 37);
                    let is_inside = row < rows && column < columns;
                    assert_eq!(found, if is_inside { from[row * 41 + column] } else { -1.0 });
                }
            }
        }
    }
}
