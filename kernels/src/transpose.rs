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
    dispatch!(isa, lanes => {
        if !(in_squares(lanes, from, (to.0, to.1), size)
            || in_squares(lanes.eight(), from, (to.0, to.1), size))
        {
            for column in 0..columns {
                let to = &mut to.0[column * to.1..][..rows];
                to.iter_mut().enumerate().for_each(|(row, to)| *to = from.0[row * from.1 + column]);
            }
        }
    });
}

/// Does it all, unless no square fits. The last square overlaps the one before it.
#[inline(always)]
fn in_squares<L: Lanes>(
    lanes: L,
    from: (&[f32], usize),
    to: (&mut [f32], usize),
    [rows, columns]: [usize; 2],
) -> bool {
    if L::LEN == 1 || rows.min(columns) < L::LEN {
        return false;
    }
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
    true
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
        let sizes = [0, 1, 4, 7, 9, 16, 35];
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
