//! The interpreter's operations, and the shapes that each can work on.

use super::parts::{ARRANGING, TABLES, WINDOWS, has};
use crate::{
    kernel::{broadcast::Binary, conv::Pass, unary::Unary},
    shape::Shape,
};

/// What an instruction does with its operands `a` and `b`. Its attributes are in brackets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// Every element has these (bits).
    Fill,
    /// Every element is the row count times a (factor).
    Rows,
    /// The program's constants from an (offset) on.
    Constant,
    /// Zero with probability (rate's bits), else `1 / (1 - rate)`, from the run's seed and an (id).
    DropoutMask,
    Copy,
    Unary(Unary),
    Binary(Binary),
    /// Folds the axes along which the result would be broadcast.
    Reduce(Binary),
    /// (Whether `a` is transposed, whether `b` is.)
    MatMul,
    Softmax,
    /// One loss for each row of the logits `a`, with the labels `b`.
    CrossEntropy,
    OneHot,
    /// (The axis of `a` for each axis of the result.)
    Transpose,
    /// The part of `a` from (an index on each axis).
    Slice,
    /// Writes `a` into the result at (an index on each axis), and leaves the rest.
    Paste,
    /// The rows `b` of `a`.
    Gather,
    /// Zeros, with the rows of `a` added at the rows `b`.
    Scatter,
    /// (Strides down and across, padding above and to the left.)
    Conv(Pass),
    /// (As for `Conv`, then the window's height and width.)
    MaxPool,
    /// Of the images `a` and the pooled images' gradient `b`, with the attributes of `MaxPool`.
    MaxPoolGradient,
    /// Sends `a` to a (consumer). Its result is empty.
    Outfeed,
}

/// An operation's position here is its code in a file, so new ones go at the end.
const KINDS: [(Kind, &str); 44] = [
    (Kind::Fill, "fill"),
    (Kind::Rows, "rows"),
    (Kind::Constant, "constant"),
    (Kind::DropoutMask, "dropout_mask"),
    (Kind::Copy, "copy"),
    (Kind::Unary(Unary::Neg), "neg"),
    (Kind::Unary(Unary::Exp), "exp"),
    (Kind::Unary(Unary::Log), "log"),
    (Kind::Unary(Unary::Sqrt), "sqrt"),
    (Kind::Unary(Unary::Tanh), "tanh"),
    (Kind::Unary(Unary::Sigmoid), "sigmoid"),
    (Kind::Unary(Unary::FloatToInteger), "to_i32"),
    (Kind::Unary(Unary::IntegerToFloat), "to_f32"),
    (Kind::Unary(Unary::Not), "not"),
    (Kind::Binary(Binary::Add), "add"),
    (Kind::Binary(Binary::Sub), "sub"),
    (Kind::Binary(Binary::Mul), "mul"),
    (Kind::Binary(Binary::Div), "div"),
    (Kind::Binary(Binary::DivUnlessZero), "div_unless_zero"),
    (Kind::Binary(Binary::Maximum), "maximum"),
    (Kind::Binary(Binary::Greater), "greater"),
    (Kind::Binary(Binary::Equal), "equal"),
    (Kind::Binary(Binary::Gate), "relu"),
    (Kind::Binary(Binary::When), "when"),
    (Kind::Binary(Binary::Unless), "unless"),
    (Kind::Binary(Binary::Either), "either"),
    (Kind::Binary(Binary::First), "broadcast"),
    (Kind::Reduce(Binary::Add), "reduce_sum"),
    (Kind::Reduce(Binary::Maximum), "reduce_max"),
    (Kind::MatMul, "matmul"),
    (Kind::Softmax, "softmax"),
    (Kind::CrossEntropy, "softmax_cross_entropy"),
    (Kind::OneHot, "one_hot"),
    (Kind::Transpose, "transpose"),
    (Kind::Slice, "slice"),
    (Kind::Paste, "paste"),
    (Kind::Gather, "gather"),
    (Kind::Scatter, "scatter"),
    (Kind::Conv(Pass::Forward), "conv2d"),
    (Kind::Conv(Pass::ToImage), "conv2d_image_gradient"),
    (Kind::Conv(Pass::ToFilter), "conv2d_filter_gradient"),
    (Kind::MaxPool, "max_pool"),
    (Kind::MaxPoolGradient, "max_pool_gradient"),
    (Kind::Outfeed, "outfeed"),
];

impl Kind {
    pub(super) fn of_code(code: usize) -> Option<Self> {
        /// Without their names, which firmware then need not link.
        static BY_CODE: [Kind; KINDS.len()] = {
            let (mut kinds, mut code) = ([Kind::Fill; _], 0);
            while code < KINDS.len() {
                (kinds[code], code) = (KINDS[code].0, code + 1);
            }
            kinds
        };
        BY_CODE.get(code).copied()
    }

    pub(super) fn code(self) -> usize {
        KINDS.iter().position(|&(kind, _)| kind == self).unwrap_or(KINDS.len())
    }

    pub(super) fn name(self) -> &'static str {
        KINDS.get(self.code()).map_or("?", |&(_, name)| name)
    }

    pub(super) fn operands(self) -> usize {
        use Kind::*;
        match self {
            Fill | Rows | Constant | DropoutMask => 0,
            Copy | Unary(_) | Reduce(_) | Softmax | OneHot | Transpose | Slice | Paste
            | MaxPool | Outfeed => 1,
            Binary(_) | MatMul | CrossEntropy | Gather | Scatter | Conv(_) | MaxPoolGradient => 2,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Op {
    pub(super) kind: Kind,
    pub(super) attributes: [u32; Shape::MAX_RANK],
}

/// The largest stride, padding or pooling window.
pub(super) const MAX_WINDOW: usize = 1 << 12;

impl From<Kind> for Op {
    fn from(kind: Kind) -> Self {
        Self { kind, attributes: [0; Shape::MAX_RANK] }
    }
}

impl Op {
    pub(super) fn new(kind: Kind, given: impl IntoIterator<Item = usize>) -> Self {
        let mut op = Self::from(kind);
        op.attributes
            .iter_mut()
            .zip(given)
            .for_each(|(to, given)| *to = given.try_into().unwrap_or(u32::MAX));
        op
    }

    pub(super) fn attributes(&self) -> [usize; Shape::MAX_RANK] {
        self.attributes.map(|attribute| attribute as usize)
    }

    /// Whether these shapes keep the operation within its tensors, whatever the row count is.
    pub(super) fn accepts<const PARTS: u32>(&self, a: &Shape, b: &Shape, out: &Shape) -> bool {
        let at = self.attributes();
        let windows = at[0] > 0 && at[1] > 0 && at.iter().all(|&attribute| attribute <= MAX_WINDOW);
        match self.kind {
            Kind::Transpose | Kind::Slice | Kind::Paste if !has(PARTS, ARRANGING) => false,
            Kind::Gather | Kind::Scatter if !has(PARTS, TABLES) => false,
            Kind::Conv(_) | Kind::MaxPool | Kind::MaxPoolGradient if !has(PARTS, WINDOWS) => false,
            Kind::Fill | Kind::Rows | Kind::DropoutMask => true,
            Kind::Constant => out.is_known(),
            Kind::Outfeed => a.is_known(),
            Kind::Copy | Kind::Unary(_) | Kind::Softmax => a == out,
            Kind::Binary(_) => broadcasts(a, out) && broadcasts(b, out),
            Kind::Reduce(_) => broadcasts(out, a),
            Kind::MatMul => product(a, at[0] != 0, b, at[1] != 0) == Some(*out),
            Kind::CrossEntropy => labels(b, a) && b == out,
            Kind::OneHot => labels(a, out),
            Kind::Transpose => permuted(a, &at[..a.rank()]) == Some(*out),
            Kind::Slice => contains(a, out, &at),
            Kind::Paste => contains(out, a, &at),
            Kind::Gather => gathered(a, b) == Some(*out),
            Kind::Scatter => gathered(out, b) == Some(*a),
            Kind::Conv(pass) => match convolution(pass, [a, b, out]) {
                Some([[n, .., inputs], [.., from, to], [m, .., outputs]]) => {
                    windows && (n, inputs, outputs) == (m, from, to)
                }
                None => false,
            },
            Kind::MaxPool => windows && pools(a, out),
            Kind::MaxPoolGradient => windows && pools(a, b) && a == out,
        }
    }
}

pub(super) fn dims<const N: usize>(shape: &Shape) -> Option<[usize; N]> {
    (shape.rank() == N).then(|| core::array::from_fn(|axis| shape.dim(axis).unwrap_or(0)))
}

/// The shape of these dimensions, if they are not too many.
pub(super) fn shape_of(dims: impl IntoIterator<Item = usize>) -> Option<Shape> {
    let dims: heapless::Vec<usize, { Shape::MAX_RANK + 1 }> =
        dims.into_iter().take(Shape::MAX_RANK + 1).collect();
    Shape::from_slice(&dims)
}

/// Whether a program can have a tensor of this shape: the row count at most once, and no stride
/// too large even where another dimension is zero.
pub(super) fn is_valid(shape: &Shape) -> bool {
    let filled = shape_of(shape.with_rows(1).dims().map(|dim| dim.max(1)));
    shape.dims().filter(|&dim| dim == Shape::ANY).count() <= 1
        && filled.and_then(|shape| shape.elements()).is_some()
}

fn broadcasts(from: &Shape, to: &Shape) -> bool {
    from.rank() <= to.rank()
        && from.dims().rev().zip(to.dims().rev()).all(|(from, to)| from == 1 || from == to)
}

pub(super) fn product(a: &Shape, transpose_a: bool, b: &Shape, transpose_b: bool) -> Option<Shape> {
    let read = |shape, transposed| {
        dims(shape)
            .map(|[rows, columns]| if transposed { (columns, rows) } else { (rows, columns) })
    };
    let ((rows, inner), (depth, columns)) = (read(a, transpose_a)?, read(b, transpose_b)?);
    (inner == depth).then(|| Shape::new([rows, columns]))
}

pub(super) fn labels(labels: &Shape, logits: &Shape) -> bool {
    logits.rank() == labels.rank() + 1 && labels.dims().zip(logits.dims()).all(|(a, b)| a == b)
}

pub(super) fn permuted(shape: &Shape, axes: &[usize]) -> Option<Shape> {
    let is_permutation =
        axes.len() == shape.rank() && (0..shape.rank()).all(|axis| axes.contains(&axis));
    is_permutation.then(|| shape_of(axes.iter().filter_map(|&axis| shape.dim(axis))))?
}

/// Whether `part` fits in `whole` from `begin` on. The row count can only be taken whole.
pub(super) fn contains(whole: &Shape, part: &Shape, begin: &[usize]) -> bool {
    let fits = |((whole, part), &begin): ((usize, usize), &usize)| match whole {
        Shape::ANY => part == Shape::ANY && begin == 0,
        _ => part.saturating_add(begin) <= whole,
    };
    whole.rank() == part.rank() && whole.dims().zip(part.dims()).zip(begin).all(fits)
}

pub(super) fn gathered(table: &Shape, indices: &Shape) -> Option<Shape> {
    table.dim(0).and_then(|_| shape_of(indices.dims().chain(table.dims().skip(1))))
}

/// The dimensions of images, of which only the number may be the row count.
pub(super) fn images(shape: &Shape) -> Option<[usize; 4]> {
    dims(shape).filter(|dims| !dims[1..].contains(&Shape::ANY))
}

/// The dimensions of the images, the HWIO filter and the result, from a pass's `[a, b, out]`.
pub(super) fn convolution(pass: Pass, [a, b, out]: [&Shape; 3]) -> Option<[[usize; 4]; 3]> {
    let (image, filter, result) = match pass {
        Pass::Forward => (a, b, out),
        Pass::ToImage => (out, b, a),
        Pass::ToFilter => (a, out, b),
    };
    let mut filter = dims(filter).filter(|_| filter.elements().is_some_and(|len| len > 0))?;
    if pass == Pass::ToImage {
        filter.swap(2, 3);
    }
    Some([images(image)?, filter, images(result)?])
}

fn pools(input: &Shape, pooled: &Shape) -> bool {
    images(input)
        .zip(images(pooled))
        .is_some_and(|([n, .., channels], [m, .., same])| (n, channels) == (m, same))
}
