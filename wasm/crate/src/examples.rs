//! Data sets: the core's examples, or any columns.

use alloc::{rc::Rc, vec::Vec};

use tallygrad_core::{
    TensorType, ViewMut,
    train::{self, Dataset, Rows},
};

use crate::{
    call::{Later, Made, Ref, Result, Scratch, Sent, bytes, exports, list, tuple},
    tensor::{Typed, blank},
};

type Examples = train::Examples<'static>;
type Scaling = train::Scaling<'static>;

/// Each column's type in a batch, and its rows. JavaScript has checked that they are as many.
struct Columns {
    rows: usize,
    columns: Vec<Typed<Vec<f32>>>,
}

/// Either kind, for what trains or evaluates.
#[derive(Clone)]
pub struct Data(Rc<dyn Dataset>);

exports!(
    fn examples_of_bytes(
        width: usize,
        features: Vec<u8>,
        labels: Vec<i32>,
    ) -> Result<Made<Examples>> {
        Examples::bytes(width, features, labels).map(Made)
    }

    fn examples_of_floats(
        width: usize,
        features: Vec<f32>,
        labels: Vec<i32>,
    ) -> Result<Made<Examples>> {
        Examples::floats(width, features, labels).map(Made)
    }

    fn examples_rows(it: Ref<Examples>) -> usize {
        it.rows()
    }

    /// The rest, and then those that are held out.
    fn examples_split(it: Ref<Examples>, held_out: usize, seed: u64) -> Result<Sent> {
        let (rest, held) = it.split(held_out, seed)?;
        Ok(tuple![Made(rest), Made(held)])
    }

    fn examples_scaled(it: Ref<Examples>, scaling: Scaling) -> Result<Made<Examples>> {
        it.clone().scaled(scaling).map(Made)
    }

    /// `[shifts, divisors]`.
    fn examples_standard_scaling(it: Ref<Examples>) -> Sent {
        if let Scaling::PerFeature { shifts, divisors } = &it.standard_scaling() {
            tuple![bytes(shifts), bytes(divisors)];
        }
        Sent
    }

    /// The features and the labels of some rows, as a model is given them.
    fn examples_batch(it: Ref<Examples>, start: u32, end: u32, scratch: Scratch) -> Result<Sent> {
        let rows = Rows::in_order(start..end);
        let column =
            |index| blank(scratch.0, &it.column(index).expect("there are two"), rows.len());
        let columns = &mut [column(0)?, column(1)?];
        it.gather(rows, columns)?;
        Ok(list(columns))
    }

    fn data_of_examples(examples: Ref<Examples>) -> Made<Data> {
        Made(Data(Rc::new(examples.clone())))
    }

    fn data_of_columns(rows: usize, given: Later<Typed<Vec<f32>>>) -> Result<Made<Data>> {
        let mut columns = Vec::new();
        for column in given {
            columns.push(column?);
        }
        Ok(Made(Data(Rc::new(Columns { rows, columns }))))
    }
);

impl Dataset for Columns {
    fn rows(&self) -> usize {
        self.rows
    }

    fn column(&self, index: usize) -> Option<TensorType> {
        Some(self.columns.get(index)?.0)
    }

    fn gather(&self, rows: Rows, outs: &mut [ViewMut<'_>]) -> Result<()> {
        for (at, row) in rows.enumerate() {
            for (index, Typed(_, words)) in self.columns.iter().enumerate() {
                let width = words.len() / self.rows;
                outs[index].words()[at * width..][..width]
                    .copy_from_slice(&words[row * width..][..width]);
            }
        }
        Ok(())
    }
}

impl Dataset for Data {
    fn rows(&self) -> usize {
        self.0.rows()
    }

    fn column(&self, index: usize) -> Option<TensorType> {
        self.0.column(index)
    }

    fn gather(&self, rows: Rows, outs: &mut [ViewMut<'_>]) -> Result<()> {
        self.0.gather(rows, outs)
    }
}
