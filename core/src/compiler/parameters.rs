//! A model's named tensors, which live one after another in name order in one flat vector.
//!
//! The sum, the optimizer and the hash are then each one pass, which can be cut anywhere.

use alloc::{string::String, vec::Vec};
use core::ops::Range;

use crate::{
    error::{Error, Result},
    random::{Key, Stream},
    shape::Shape,
};

/// How a parameter's first values are chosen.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Init {
    /// Every element is this.
    Constant(f32),
    /// Uniform between minus this and this.
    Uniform(f32),
    /// Uniform within `sqrt(6 / (fan_in + fan_out))`, where the last two axes are inputs and outputs.
    Glorot,
    /// They come from a file, so [`Parameters::initialise`] fails.
    Stored,
}

/// One named tensor of a model.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Parameter {
    /// Its name.
    pub name: String,
    /// Its shape.
    pub shape: Shape,
    /// Where it is in the flat vector.
    pub range: Range<usize>,
    init: Init,
}

/// The names and shapes of a model's tensors, in byte order of their names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Parameters(Vec<Parameter>);

impl Parameters {
    /// No parameters.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a parameter, which moves those whose names come after its own. Fails if the name is
    /// taken, a dimension is unknown, or the total would be more than [`Shape::MAX_ELEMENTS`].
    pub fn add(&mut self, name: &str, shape: impl Into<Shape>, init: Init) -> Result<()> {
        self.insert(name, &shape.into(), init).map(drop)
    }

    /// [`Parameters::add`], which gives its position.
    pub(crate) fn insert(&mut self, name: &str, shape: &Shape, init: Init) -> Result<usize> {
        let error = match (shape.len(), self.search(name)) {
            (Err(error), _) => error,
            (_, Ok(_)) => Error::invalid("there is already a parameter of this name"),
            (Ok(len), _) if len > Shape::MAX_ELEMENTS - self.elements() => {
                Error::invalid("a model has at most 2^31 - 1 parameters")
            }
            (Ok(len), Err(index)) => {
                let start = self.0.get(index).map_or(self.elements(), |next| next.range.start);
                for later in &mut self.0[index..] {
                    later.range = later.range.start + len..later.range.end + len;
                }
                let (name, range) = (name.into(), start..start + len);
                self.0.insert(index, Parameter { name, shape: *shape, range, init });
                return Ok(index);
            }
        };
        Err(error.named(name))
    }

    /// The length of the flat vector.
    pub fn elements(&self) -> usize {
        self.0.last().map_or(0, |last| last.range.end)
    }

    /// Every parameter, in name order.
    pub fn iter(&self) -> core::slice::Iter<'_, Parameter> {
        self.0.iter()
    }

    /// The parameter of this name.
    pub fn get(&self, name: &str) -> Option<&Parameter> {
        self.search(name).ok().map(|index| &self.0[index])
    }

    /// Writes the first values. Each parameter's depend only on the seed, its name and its shape.
    /// Fails if `weights` is not [`Parameters::elements`] long.
    pub fn initialise(&self, seed: u64, weights: &mut [f32]) -> Result<()> {
        let _mode = crate::FloatMode::standard();
        Shape::new([self.elements()]).check_len(weights.len())?;
        for Parameter { name, shape, range, init } in &self.0 {
            let weights = &mut weights[range.clone()];
            let limit = match *init {
                Init::Constant(value) => {
                    weights.fill(value);
                    continue;
                }
                Init::Stored => {
                    return Err(Error::invalid("its first values must be given").named(name));
                }
                Init::Uniform(limit) => limit,
                Init::Glorot => glorot(shape),
            };
            let key = key(seed, name);
            weights
                .iter_mut()
                .zip(0..)
                .for_each(|(weight, at)| *weight = limit * key.signed_unit(at));
        }
        Ok(())
    }

    pub(super) fn search(&self, name: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|parameter| parameter.name.as_str().cmp(name))
    }
}

/// Whether `pattern` chooses the parameter called `name`. A pattern is a name, or a layer: the part of
/// a name before a `.`. In either, `*` stands for any text. Spaces around the pattern are ignored.
///
/// ```
/// use tallygrad_core::program::covers;
///
/// assert!(covers("head", "head.bias") && !covers("head", "header.bias"));
/// assert!(covers("*.query", "layer.3.query.weight") && covers("conv*", "conv2.weight"));
/// ```
pub fn covers(pattern: &str, name: &str) -> bool {
    let is_end = |rest: &str| rest.is_empty() || rest.starts_with('.');
    let Some((front, last)) = pattern.trim().rsplit_once('*') else {
        return name.strip_prefix(pattern.trim()).is_some_and(is_end);
    };
    let mut pieces = front.split('*');
    let rest = pieces.next().and_then(|first| name.strip_prefix(first));
    let rest = pieces.fold(rest, |rest, piece| Some(rest?.split_once(piece)?.1));
    rest.is_some_and(|rest| {
        let mut ends = rest.match_indices('.').map(|(at, _)| at).chain([rest.len()]);
        ends.any(|end| rest[..end].ends_with(last))
    })
}

/// What the first values of the parameter of this name are drawn from.
pub(super) fn key(seed: u64, name: &str) -> Key {
    name.bytes().fold(Key::new(seed, Stream::Initialise), |key, byte| key.fold(byte.into()))
}

/// The limit of [`Init::Glorot`].
pub(super) fn glorot(shape: &Shape) -> f32 {
    libm::sqrtf(6.0 / fans(shape) as f32)
}

/// `fan_in + fan_out`.
fn fans(shape: &Shape) -> u64 {
    let outputs = shape.before_last(0) as u64;
    let inputs = if shape.rank() < 2 { outputs } else { shape.before_last(1) as u64 };
    // Only an empty tensor, which has no use for it, has enough to wrap round.
    (2..shape.rank())
        .fold(inputs + outputs, |fans, back| fans.wrapping_mul(shape.before_last(back) as u64))
}
