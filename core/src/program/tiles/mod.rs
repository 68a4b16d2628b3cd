//! Runs a program on a few rows at a time, whose tensors then stay in the cache.
//!
//! Most programs treat each row on its own, but for sums over the rows, such as a weight's gradient.
//! Those add their terms in the rows' order, so they can go on from tile to tile with no change of a bit.
//!
//! ```text
//! before      what needs no row, such as a transposed filter
//! each tile   what has rows, and the sums over them
//! after       what needs those sums
//! ```
//!
//! The arena has the tensors of the first and the last stage, then the sums, and then a tile's tensors
//! for each thread. This is worked out when a program is loaded, so files and workers know nothing of it.
//!
//! A tile has as many rows as keep 640 KiB of tensors alive or, for a large model, as many bytes as
//! its weights. So the arena does not grow with the batch.
//!
//! A program with a conditional or an outfeed, or whose rows affect each other as under a batch's
//! statistics, runs all its rows at once on one thread. So does one that is read in place, as in
//! firmware.

mod in_place;
mod run;
mod share;
mod sort;

use alloc::vec::Vec;

pub(super) use self::run::Cursor;
use crate::{
    kernel::overwrite::Rule,
    launch::Crew,
    ops::{Op, Operands},
    tensor::TensorType,
};

/// The `f32`s that a tile's tensors should stay within: half of a usual second-level cache.
const CACHED: usize = 160 << 10;
/// The work that is worth waking a thread for, in multiplications.
const WORTH_A_THREAD: usize = 1 << 22;

#[derive(Debug)]
pub(super) struct Tiles {
    /// Those before the tiles, then those of each, and then those after.
    tasks: Vec<Task>,
    /// Where those of each tile are among them.
    each: core::ops::Range<usize>,
    fixed_len: usize,
    sums_len: usize,
    len_per_row: usize,
    /// The elements that each tile reads or adds to, whatever its rows: mostly weights.
    shared_len: usize,
    /// About how many multiplications a row is worth.
    work_per_row: usize,
    can_share: bool,
}

/// An instruction, decoded.
#[derive(Debug)]
struct Task {
    op: Op,
    operands: Operands<Option<Slot>>,
    result: Slot,
    /// Whether it folds a tile's rows into its result.
    folds: bool,
    /// If it has a rule, that is applied in place of `op`, to what the result holds and its one operand.
    overwrites: Option<Rule>,
}

#[derive(Clone, Copy, Debug)]
struct Slot {
    ty: TensorType,
    /// Its elements, or those for each row if it has rows.
    len: usize,
    has_rows: bool,
    area: Area,
    offset: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Area {
    Argument(usize),
    Output(usize),
    Fixed,
    Sums,
    /// Its offset is for each row of the tile.
    Tile,
}

/// How one run's rows are cut up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Division {
    rows: usize,
    tiles: usize,
    threads: usize,
}

impl Division {
    fn most_rows(&self) -> usize {
        self.rows.div_ceil(self.tiles)
    }

    /// A tile's rows. They differ in number by at most one.
    fn tile(&self, index: usize) -> core::ops::Range<usize> {
        let start =
            |index: usize| index * (self.rows / self.tiles) + index.min(self.rows % self.tiles);
        start(index)..start(index + 1)
    }
}

impl Tiles {
    /// How many of at most so many `threads` are worth having for so many `rows`.
    pub(super) fn threads(&self, rows: usize, threads: usize) -> usize {
        let worth = rows.saturating_mul(self.work_per_row) / WORTH_A_THREAD;
        threads.min(rows).min(worth).clamp(1, if self.can_share { <dyn Crew>::MOST } else { 1 })
    }

    /// The rows that a tile should have. Each tile goes through all the weights, so a model whose
    /// weights do not stay in the cache gains from tiles that are as large as those.
    fn best_rows(&self) -> usize {
        (CACHED.max(self.shared_len / 2) / self.len_per_row).max(1)
    }

    /// The arena for up to so many `rows` on so many `threads`.
    pub(super) fn arena_len(&self, rows: usize, threads: usize) -> usize {
        let threads = self.threads(rows, threads);
        let each = self.best_rows().min(rows.div_ceil(threads)).max(1);
        let tiles = self.tile_len(each).saturating_mul(threads);
        tiles.saturating_add(self.fixed_len + self.sums_len)
    }

    /// Tiles start on cache lines.
    fn tile_len(&self, rows: usize) -> usize {
        self.len_per_row.saturating_mul(rows).saturating_add(15) & !15
    }

    /// The division that fits an arena, if any does. Each thread gets as many tiles as any other.
    pub(super) fn divide(&self, rows: usize, threads: usize, arena_len: usize) -> Option<Division> {
        let room = arena_len.checked_sub(self.fixed_len + self.sums_len)?;
        let most = room / self.tile_len(1);
        let threads = Some(self.threads(rows, threads).min(most)).filter(|&it| it > 0)?;
        let each = (((room / threads) & !15) / self.len_per_row).min(self.best_rows());
        let tiles = rows.div_ceil(each.max(1)).next_multiple_of(threads).min(rows).max(1);
        Some(Division { rows, tiles, threads })
    }
}
