//! The board's own examples. They were encoded before the run was known, so they are checked against
//! its schema, and their labels are translated to its classes or its units as they are read.
//!
//! Classes are matched by name, so a shard may have only some of the run's. Features need the run's
//! names and categories, in its order, and get the run's scaling. Missing cells have been filled from
//! the shard's own rows.

use core::fmt;

use board::console::CONSOLE;
use tallygrad_core::{
    Code, Error, Result, TensorType, ViewMut,
    train::{Dataset, Examples, Rows, Scaling, StoredExamples},
    wire::Plan,
};

use crate::schema::{MOST_CLASSES, Schema, Target};

/// What `tallygrad export --shard` wrote.
#[derive(Clone)]
pub struct Shard {
    schema: &'static [u8],
    examples: Examples<'static>,
}

/// A shard as one run needs it.
#[derive(Clone)]
pub struct Fitted<'a> {
    examples: Examples<'a>,
    /// The run's number for each of the shard's classes.
    classes: heapless::Vec<u8, MOST_CLASSES>,
    /// In a regression, the run's label is the shard's times the first, plus the second.
    units: [f64; 2],
}

impl Shard {
    /// Gives `None` if the flash is blank.
    pub fn load(flash: &'static [u8]) -> Result<Option<Self>> {
        if flash.first() != Some(&b'{') {
            return Ok(None);
        }
        let line = flash.iter().position(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        let (schema, examples) = flash.split_at(line);
        Ok(Some(Self { schema, examples: StoredExamples::load(examples)?.train }))
    }

    /// The `f32`s that [`Shard::fit`] keeps the run's input scaling in.
    pub fn scaling_len(&self) -> usize {
        2 * self.examples.width()
    }

    /// Says on the console why it does not fit, if it does not.
    #[inline(never)]
    pub fn fit<'a>(self, plan: &Plan<'_>, scaling: &'a mut [f32]) -> Result<Fitted<'a>> {
        if plan.schema().is_empty() {
            let cause = "the run's schema has not come: the coordinator has none, or this worker has no room for it";
            return Err(Error::new(Code::ResourceExhausted, cause));
        }
        let schemas = Schema::read(self.schema).zip(Schema::read(plan.schema().as_bytes()));
        let Some((own, run)) = schemas else {
            return Err(unfit(format_args!(
                "a schema is of another format, or has over {MOST_CLASSES} classes"
            )));
        };
        let (width, wanted) = (own.columns.width, run.columns.width);
        if width != wanted {
            return Err(unfit(format_args!(
                "the run's rows have {wanted} features, but these have {width}"
            )));
        }
        if !own.columns.matches(&run.columns) {
            return Err(unfit(format_args!(
                "the columns need the run's names and categories, in its order"
            )));
        }
        let (own, run) = (&own.target, &run.target);
        let classes = classes(own, run)?;
        let scaling = plan.export()?.scaling(scaling)?.unwrap_or(Scaling::Divide(1.0));
        let units = [own.divisor / run.divisor, (own.shift - run.shift) / run.divisor];
        Ok(Fitted { examples: self.examples.scaled(scaling)?, classes, units })
    }
}

fn classes(own: &Target<'_>, run: &Target<'_>) -> Result<heapless::Vec<u8, MOST_CLASSES>> {
    if own.classes.is_empty() != run.classes.is_empty() {
        let task = if run.classes.is_empty() { "regression" } else { "classification" };
        return Err(unfit(format_args!("the run is a {task}, so the shard needs --task {task}")));
    }
    let number = |name: &&str| {
        let found = run.classes.iter().position(|known| known == name);
        found
            .map(|at| at as u8)
            .ok_or_else(|| unfit(format_args!("the run has no class \"{name}\"")))
    };
    own.classes.iter().map(number).collect()
}

/// The cause can quote the data, which is to stay here, so it is not in the error.
fn unfit(cause: fmt::Arguments<'_>) -> Error {
    CONSOLE.display(&cause).text("\n");
    Plan::misfit(Code::InvalidArgument)
}

impl Dataset for Fitted<'_> {
    fn rows(&self) -> usize {
        self.examples.rows()
    }

    fn column(&self, index: usize) -> Option<TensorType> {
        self.examples.column(index)
    }

    fn gather(&self, rows: Rows, columns: &mut [ViewMut<'_>]) -> Result<()> {
        self.examples.gather(rows, columns)?;
        let (labels, [factor, shift]) = (&mut columns[1], self.units);
        if self.classes.is_empty() {
            for label in labels.as_f32()? {
                *label = (f64::from(*label) * factor + shift) as f32;
            }
        } else {
            for label in labels.as_i32()? {
                // The loss refuses a class that is out of range.
                *label = self.classes.get(*label as usize).map_or(-1, |&class| class.into());
            }
        }
        Ok(())
    }
}
