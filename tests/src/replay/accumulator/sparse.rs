//! The sparse accumulator's side of a case.

use serde_json::Value;
use tallygrad::{
    Heap, Result, Shape,
    accumulator::{Accumulator, Applied, Contribution, Row, Sparse, SparseGradient},
};

use super::{
    super::{
        Failure,
        json::{self, Element},
    },
    Recorded,
};

impl<T: Element> Recorded for Sparse<Vec<T>, Vec<Row>> {
    fn declare(shape: Option<Shape>) -> Self {
        shape.map_or(Self::any_shape(vec![], vec![]), |shape| Self::new(shape, vec![], vec![]))
    }

    fn apply(
        to: &mut Accumulator<Self, Heap>,
        gradient: &Value,
        at: Contribution,
    ) -> Result<Result<Applied>, Failure> {
        let indices = json::list(&gradient["indices"], json::integer)?;
        let (shape, values) = json::tensor::<T>(&gradient["values"])?;
        let rows = SparseGradient::new(&indices, &values).shaped(shape);
        let dense_shape = json::optional_shape(&gradient["dense_shape"])?;
        Ok(to.apply(dense_shape.map_or(rows, |shape| rows.within(shape)), at))
    }

    fn check(&self, expected: &Value) -> Result<(), Failure> {
        let indices = json::list(&expected["indices"], json::integer)?;
        let wanted = (indices, Some(json::shape(&expected["dense_shape"])?));
        let found = (self.indices().collect::<Vec<_>>(), self.dense_shape());
        if wanted != found {
            return Err(format!("expected rows and shape {wanted:?}, found {found:?}").into());
        }
        let shape = self.shape().ok_or("the round has no shape")?;
        json::check_tensor(&expected["values"], shape, self.values())
    }
}
