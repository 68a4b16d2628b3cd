//! Sending a tensor out of a run.

use super::{Edge, Expr, Input, Operation, Output, Step, Work, attributes, ensure};
use crate::{
    error::{Error, Result},
    outfeed::Sent,
    tensor::{DType, TensorType, View},
};

attributes! {
    /// Sends the operand to `consumer`. Its result is empty, and it runs though nothing reads that.
    Outfeed { consumer: u32 }
}

impl Operation<1> for Outfeed {
    const OPERANDS: [Option<DType>; 1] = [None];

    fn types(&self, [x]: &[TensorType; 1]) -> Result<[TensorType; 1]> {
        ensure!(x.shape.is_known(), "{x} has an unknown dimension");
        Ok([TensorType::f32([0])])
    }

    fn work(&self, _: &[Input; 1], _: &[Output; 1]) -> Work {
        Work { units: 1, cost: 1 }
    }

    fn run(&self, Step { operands: [x], context, .. }: Step<1>) -> Result<()> {
        let Some(outfeed) = &mut context.outfeed else {
            return Err(Error::out_of_turn("this run has no outfeed"));
        };
        let item = View::from_words(x.ty(), x.data)?;
        context.is_stalled = outfeed.send(self.consumer, &[item])? == Sent::Stalled;
        Ok(())
    }

    fn gradient<'t>(&self, _: Edge<'t, 1>) -> Option<Expr<'t>> {
        None
    }
}
