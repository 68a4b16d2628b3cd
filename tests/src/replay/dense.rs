//! The dense accumulator's side of a case.

use serde_json::Value;
use tallygrad::{
    Heap, Result, Shape,
    accumulator::{Accumulator, Applied, Contribution, Dense, Gradient},
};

use super::{
    Failure,
    accumulator::Recorded,
    json::{self, Element},
};

impl<T: Element> Recorded for Dense<Vec<T>> {
    fn declare(shape: Option<Shape>) -> Self {
        shape.map_or(Self::any_shape(Vec::new()), |shape| Self::new(shape, Vec::new()))
    }

    fn apply(
        to: &mut Accumulator<Self, Heap>,
        gradient: &Value,
        at: Contribution,
    ) -> Result<Result<Applied>, Failure> {
        let (shape, values) = json::tensor::<T>(gradient)?;
        Ok(to.apply(Gradient::shaped(shape, &values), at))
    }

    fn check(&self, expected: &Value) -> Result<(), Failure> {
        json::check_tensor(expected, self.shape().ok_or("the round has no shape")?, self.values())
    }
}
