//! What a model that was trained elsewhere takes, and which shapes of data fit it.

use std::fmt;

use tallygrad_core::Result;

use crate::message::{bail, quote};

/// One of a model's inputs.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Input {
    /// The name by which an array is found.
    pub name: String,
    /// The shape of one row, with `None` where the data decides.
    pub shape: Vec<Option<usize>>,
    /// Whether it takes integers or booleans, so that a fraction is refused.
    pub is_integer: bool,
}

impl Input {
    /// An input whose rows have this `shape`, which leaves out the axis of the batch.
    pub fn new(name: impl Into<String>, shape: Vec<Option<usize>>, is_integer: bool) -> Self {
        Self { name: name.into(), shape, is_integer }
    }

    pub(crate) fn known_shape(&self) -> Result<Vec<usize>> {
        match self.shape.iter().copied().collect() {
            Some(shape) => Ok(shape),
            None => bail!("the model takes {self}, and nothing gives its open sizes; see --dim"),
        }
    }

    /// This input with the sizes of the array `what`, whose first axis counts rows.
    ///
    /// Axes of length 1 may come and go, and either side may be flat, since neither moves an element.
    /// Any other shape is refused, even if it has as many elements.
    pub(crate) fn fit(&self, what: &str, shape: &[usize]) -> Result<Self> {
        let row = shape.get(1..).unwrap_or_default();
        let long = Vec::from_iter(row.iter().copied().filter(|&dim| dim != 1));
        let wanted = Vec::from_iter(self.shape.iter().copied().filter(|&dim| dim != Some(1)));
        let open = |wanted: &[Option<usize>], dims: &[usize]| {
            let open = wanted.iter().zip(dims).filter(|(wanted, _)| wanted.is_none());
            matches(wanted, dims).then(|| Vec::from_iter(open.map(|(_, &dim)| dim)))
        };
        if let Some(sizes) = open(&self.shape, row).or_else(|| open(&wanted, &long)) {
            return Ok(self.with_sizes(sizes));
        }
        // An open length is a sequence's, which several axes would not mean to fill.
        if (long.len() <= 1 || matches!(wanted[..], [Some(_)]))
            && let Some(mut inputs) = filled(std::slice::from_ref(self), row.iter().product())
        {
            return Ok(inputs.remove(0));
        }
        bail!("{what} is {shape:?}, but the model takes {self}{}", self.advice(shape))
    }

    /// How to correct an array that does not fit, if that is plain.
    fn advice(&self, shape: &[usize]) -> &'static str {
        let fits = |dims: &[usize]| matches(&self.shape, dims);
        match *shape {
            [_, h, w, c] if c <= 4 && fits(&[c, h, w]) => {
                ": the data has its channels last (NHWC) and the model first (NCHW); save x.transpose(0, 3, 1, 2)"
            }
            [_, c, h, w] if c <= 4 && fits(&[h, w, c]) => {
                ": the data has its channels first (NCHW) and the model last (NHWC); save x.transpose(0, 2, 3, 1)"
            }
            [_, a, b] if fits(&[b, a]) || fits(&[1, b, a]) || fits(&[b, a, 1]) => {
                ": two axes are the other way round; save x.transpose(0, 2, 1)"
            }
            _ if fits(shape) => ": the first axis must count rows, so save one row as x[None]",
            _ => "",
        }
    }

    fn with_sizes(&self, sizes: impl IntoIterator<Item = usize>) -> Self {
        let mut sizes = sizes.into_iter();
        let shape = self.shape.iter().map(|dim| dim.or_else(|| sizes.next())).collect();
        Self { shape, ..self.clone() }
    }

    /// The product of the sizes that are known.
    fn len(&self) -> usize {
        self.shape.iter().flatten().fold(1, |len, &dim| len.saturating_mul(dim))
    }
}

/// As `"x" [rows, 3, ?, ?]`.
impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} [rows", quote(&self.name))?;
        for dim in &self.shape {
            match dim {
                Some(dim) => write!(f, ", {dim}")?,
                None => f.write_str(", ?")?,
            }
        }
        f.write_str("]")
    }
}

fn matches(wanted: &[Option<usize>], dims: &[usize]) -> bool {
    wanted.len() == dims.len()
        && wanted.iter().zip(dims).all(|(wanted, &dim)| wanted.is_none_or(|it| it == dim))
}

/// The `inputs` that a flat row of `width` features fills exactly, with one open size at most.
pub(crate) fn filled(inputs: &[Input], width: usize) -> Option<Vec<Input>> {
    let open = |input: &Input| input.shape.iter().filter(|dim| dim.is_none()).count();
    let mut closed = inputs.iter().filter(|input| open(input) == 0);
    let rest = closed.try_fold(width, |rest, input| rest.checked_sub(input.len()))?;
    let size = match Vec::from_iter(inputs.iter().filter(|input| open(input) > 0))[..] {
        [] if rest == 0 => 0,
        [input] if open(input) == 1 && rest > 0 && rest.is_multiple_of(input.len()) => {
            rest / input.len()
        }
        _ => return None,
    };
    Some(inputs.iter().map(|input| input.with_sizes([size])).collect())
}
