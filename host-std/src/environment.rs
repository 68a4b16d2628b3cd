//! Settings from the environment, which the core never reads.

use tallygrad_core::program::{Builder, Optionals};

/// An empty graph, with the process's [`Optionals`]: on, unless `TALLYGRAD_OPTIONALS` is `0` or
/// [`Optionals::set_global`] has said otherwise.
///
/// This classifies a signal of 49 frames with a depthwise convolution, a batch norm and a GRU:
///
/// ```
/// use tallygrad::{Shape, TensorType, program::{Norm, Window}, train::Model};
///
/// let mut graph = tallygrad::builder();
/// let input = graph.input(TensorType::f32([Shape::ANY, 49 * 16]))?;
/// let frames = graph.reshape(input, [Shape::ANY, 1, 49, 16])?;
///
/// let mut depthwise = Window::default();
/// (depthwise.groups, depthwise.strides, depthwise.padding) = (16, [1, 2], [[0, 0], [1, 1]]);
/// let x = graph.conv_with("filter", frames, [1, 3], 16, &depthwise)?;
/// let x = graph.batch_norm("norm", x, &Norm::default())?;
/// let x = graph.reshape(x, [Shape::ANY, 25, 16])?;
/// let x = graph.gru("gru", x, 32)?;
/// let last = graph.split(x, 1, &[24, 1])?[1];
/// let last = graph.flatten(last)?;
/// let logits = graph.dense("head", last, 12)?;
///
/// assert_eq!(Model::classifier(graph, input, logits)?.parameters().elements(), 5324);
/// # Ok::<(), tallygrad::Error>(())
/// ```
pub fn builder() -> Builder {
    Builder::new(Optionals::global(|| std::env::var(Optionals::VARIABLE).ok()))
}
