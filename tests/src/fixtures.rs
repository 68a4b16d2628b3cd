//! Small seeded data and models.

use tallygrad::{
    Result, Trainer,
    launch::{Executable, Frame, Signature, Status},
    program::Interpreter,
    train::{Examples, Model, Settings},
};

/// The features in a row of [`blobs`].
pub const WIDTH: usize = 37;
/// The classes of [`blobs`].
pub const CLASSES: usize = 3;

/// Noisy rows, half of whose features are zero, whose class shifts one feature.
pub fn blobs(rows: usize) -> Examples<'static> {
    let mut random = fastrand::Rng::with_seed(1);
    let labels: Vec<i32> = (0..rows).map(|_| random.i32(0..CLASSES as i32)).collect();
    let feature = |at: usize| {
        let shift = if (at % WIDTH) as i32 == labels[at / WIDTH] { 2.0 } else { 0.0 };
        shift + (random.f32() * 2.0 - 1.0).max(0.0)
    };
    let features: Vec<f32> = (0..rows * WIDTH).map(feature).collect();
    Examples::floats(WIDTH, features, labels).expect("the sizes agree")
}

/// A model for [`blobs`] that is large enough for the sum and the update to be cut into shares.
pub fn model() -> Model {
    Model::mlp(WIDTH, &[128, 67], CLASSES).expect("the widths are valid")
}

/// A run of [`model`] on so many [`blobs`], which calls `hook` before each poll of the executable.
pub fn hooked<F>(rows: usize, settings: Settings, hook: F) -> Trainer<Hooked<F>, Examples<'static>>
where
    F: FnMut(&mut Frame<'_, '_>) -> Result<()> + Clone + Send + 'static,
{
    let model = model();
    Trainer::new(Hooked(model.executable(), hook), model.parameters(), blobs(rows), settings)
}

/// The executable of [`hooked`].
#[derive(Clone, Debug)]
pub struct Hooked<F>(Interpreter<'static>, F);

impl<F: FnMut(&mut Frame<'_, '_>) -> Result<()>> Executable for Hooked<F> {
    fn arena_len(&self, signature: &Signature<'_>) -> Result<usize> {
        self.0.arena_len(signature)
    }

    fn start(&mut self) {
        self.0.start();
    }

    fn poll(&mut self, frame: &mut Frame<'_, '_>, budget: usize) -> Result<Status> {
        (self.1)(frame)?;
        self.0.poll(frame, budget)
    }
}
