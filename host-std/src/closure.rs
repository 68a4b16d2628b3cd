//! An executable made from the user's own gradient code.

use std::fmt;

use tallygrad_core::{
    Code, Error, Result, View,
    launch::{Context, Executable, Frame, Status},
};

/// Any error. `?` and `.into()` make one from another error or from a string.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// One replica's share of a step.
#[derive(Debug)]
#[non_exhaustive]
pub struct Batch<'a> {
    /// The parameters, one after another in name order.
    pub weights: &'a [f32],
    /// Where the gradient of the mean loss goes, laid out like the weights. It starts as zeros.
    pub gradient: &'a mut [f32],
    /// The data set's columns. For [`Examples`](crate::train::Examples): features, then labels.
    pub columns: &'a [View<'a>],
    /// The rows in each column.
    pub rows: usize,
    /// The step, replica, device and seed.
    pub context: Context,
}

/// Makes an executable that trains from a function that writes a batch's gradient and returns its
/// mean loss. Each device has a clone of the function.
///
/// The weights are the same on any number of threads if the function depends only on the batch, and
/// not on `context.device`. Its error or panic ends the run, and is the [`Error::cause`]. Take any
/// randomness from `context.seed`.
///
/// ```
/// use tallygrad::{Trainer, from_fn, program::{Init, Parameters}, train::*};
///
/// // Fits `label = slope * feature` by least squares.
/// let fit = from_fn(|batch| {
///     let (xs, ys) = (batch.columns[0].as_f32()?, batch.columns[1].as_i32()?);
///     let mut loss = 0.0;
///     for (&x, &y) in xs.iter().zip(ys) {
///         let error = batch.weights[0] * x - y as f32;
///         loss += error * error / batch.rows as f32;
///         batch.gradient[0] += 2.0 * error * x / batch.rows as f32;
///     }
///     Ok(loss)
/// });
/// let mut parameters = Parameters::new();
/// parameters.add("slope", [1], Init::Constant(0.0))?;
/// let data = Examples::floats(1, vec![1.0, 2.0, 3.0], vec![3, 6, 9])?;
///
/// let settings = Settings::new(Optimizer::sgd(0.05)).epochs(50);
/// let trained = Trainer::new(fit, &parameters, data, settings).run()?;
/// assert!((trained.weights[0] - 3.0).abs() < 1e-4);
/// # Ok::<(), tallygrad::Error>(())
/// ```
pub fn from_fn<F: FnMut(Batch<'_>) -> Result<f32, BoxError>>(function: F) -> FromFn<F> {
    FromFn(function)
}

/// The executable that [`from_fn`] makes.
#[derive(Clone)]
pub struct FromFn<F>(F);

impl<F: FnMut(Batch<'_>) -> Result<f32, BoxError>> Executable for FromFn<F> {
    fn poll(&mut self, frame: &mut Frame<'_, '_>, _: usize) -> Result<Status> {
        const MISUSED: Error = Error::new(
            Code::InvalidArgument,
            "expected weights and columns in, and a gradient and a loss out",
        );
        let ([weights, columns @ ..], [gradient, loss]) = (frame.arguments, &mut *frame.outputs)
        else {
            return Err(MISUSED);
        };
        let (gradient, [loss]) = (gradient.as_f32()?, loss.as_f32()?) else { return Err(MISUSED) };
        gradient.fill(0.0);
        let rows = columns.first().and_then(|column| column.ty().shape.dim(0)).unwrap_or(0);
        let batch =
            Batch { weights: weights.as_f32()?, gradient, columns, rows, context: frame.context };
        *loss = (self.0)(batch).map_err(|error| Error::with_cause(Code::Failed, error))?;
        Ok(Status::Done)
    }
}

impl<F> fmt::Debug for FromFn<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FromFn").finish_non_exhaustive()
    }
}
