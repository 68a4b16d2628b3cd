//! Shares a run's tiles among threads.
//!
//! Each thread has its own tiles and its own part of the arena. A tile adds to a sum once the tile
//! before it has, so the threads follow each other through the program as through a pipeline, and each
//! sum keeps its order.
//!
//! Threads take tiles and not parts of one operation, since an operation on a tile takes
//! microseconds. A barrier after each would cost as much as the work.

#![expect(
    unsafe_code,
    reason = "threads take turns at sums whose places are known only at run time"
)]

use core::{
    array,
    marker::PhantomData,
    ops::Range,
    ptr::NonNull,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering},
};

use super::{Area, Division, Task, Tiles, run::Given};
use crate::{
    error::Result,
    launch::{Crew, Form, each_piece},
    ops::{Pace, unverified},
    tensor::ViewMut,
};

/// Those of a program that trains. One with more is run on one thread.
pub(super) const MOST_OUTPUTS: usize = 2 + 2 * Form::MAX_TABLES;

/// The sums and the outputs, which all the threads write to.
struct Common<'a> {
    sums: NonNull<[f32]>,
    outputs: heapless::Vec<NonNull<[f32]>, MOST_OUTPUTS>,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: its memory is reached only through `Common::result`, whose callers keep apart.
unsafe impl Sync for Common<'_> {}

impl Common<'_> {
    /// A task's result for a `tile`, unless that is in the tile's own area.
    ///
    /// # Safety
    ///
    /// No other thread may be using those elements.
    #[expect(clippy::mut_from_ref, reason = "the caller has the turn")]
    unsafe fn result(&self, task: &Task, tile: &Range<usize>) -> Result<Option<&mut [f32]>> {
        let area = match task.result.area {
            Area::Sums => self.sums,
            Area::Output(index) => *self.outputs.get(index).ok_or_else(unverified)?,
            _ => return Ok(None),
        };
        let range =
            Some(task.result.range(tile)).filter(|it| it.start <= it.end && it.end <= area.len());
        let range = range.ok_or_else(unverified)?;
        // SAFETY: the range is within an area that is borrowed for as long as `self` lives.
        let start = unsafe { area.cast::<f32>().add(range.start) };
        // SAFETY: the caller has these elements to itself.
        Ok(Some(unsafe { NonNull::slice_from_raw_parts(start, range.len()).as_mut() }))
    }
}

/// How many tasks of all the tiles come before the next one of a thread. It has its own cache line.
#[derive(Default)]
#[repr(align(64))]
struct Progress(AtomicUsize);

/// Tells the other threads not to wait for this one, unless it is forgotten.
struct Alarm<'a>(&'a AtomicBool);

impl Drop for Alarm<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Tiles {
    /// Does all the tiles.
    pub(super) fn share(
        &self,
        crew: &dyn Crew,
        (given, division): (Given<'_, '_>, Division),
        fixed: &[f32],
        [sums, tiles]: [&mut [f32]; 2],
        outputs: &mut [ViewMut<'_>],
    ) -> Result<()> {
        let outputs = outputs.iter_mut().take(MOST_OUTPUTS).map(|it| NonNull::from(it.words()));
        let common = &Common { sums: sums.into(), outputs: outputs.collect(), borrow: PhantomData };
        let (tasks, threads) = (&self.tasks[self.each.clone()], division.threads);
        let progress: [Progress; <dyn Crew>::MOST] = array::from_fn(|_| Progress::default());
        let has_failed = AtomicBool::new(false);

        let areas = tiles.chunks_mut(self.tile_len(division.most_rows())).take(threads);
        each_piece(crew, threads, areas.enumerate(), |(thread, own)| {
            let (alarm, before) =
                (Alarm(&has_failed), &progress[(thread + threads - 1) % threads].0);
            for index in (thread..division.tiles).step_by(threads) {
                let tile = division.tile(index);
                for (number, task) in (index * tasks.len()..).zip(tasks) {
                    while task.folds && before.load(Ordering::Acquire) + tasks.len() <= number {
                        if has_failed.load(Ordering::Relaxed) {
                            // The thread that failed gives the cause.
                            return Ok(());
                        }
                        crew.wait();
                    }
                    // SAFETY: no two tasks' results overlap there, unless they are one value with rows,
                    // and each tile has rows of its own. If the task folds, the tile before this one is
                    // past it, and the next waits for this one in turn.
                    let mut result = unsafe { common.result(task, &tile)? };
                    let mut pace = Pace::new(0, usize::MAX);
                    loop {
                        let areas = ((Area::Tile, &mut *own), fixed);
                        task.advance(given, &tile, areas, result.as_deref_mut(), &mut pace)?;
                        if pace.left == 0 {
                            break;
                        }
                    }
                    if task.folds {
                        progress[thread].0.store(number + 1, Ordering::Release);
                    }
                }
            }
            core::mem::forget(alarm);
            Ok(())
        })
    }
}
