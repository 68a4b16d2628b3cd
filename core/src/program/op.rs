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

impl Op {
    pub(super) fn new(kind: Kind, given: &[usize]) -> Self {
        let mut op = Self { kind, attributes: [0; Shape::MAX_RANK] };
        for (at, &given) in given.iter().enumerate().take(Shape::MAX_RANK) {
            op.attributes[at] = given.try_into().unwrap_or(u32::MAX);
        }
        op
    }

    pub(super) fn attributes(&self) -> [usize; Shape::MAX_RANK] {
        let mut attributes = [0; Shape::MAX_RANK];
        for (at, attribute) in attributes.iter_mut().enumerate() {
            *attribute = self.attributes[at] as usize;
        }
        attributes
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
            Kind::MatMul => is(product(a, at[0] != 0, b, at[1] != 0), out),
            Kind::CrossEntropy => labels(b, a) && b == out,
            Kind::OneHot => labels(a, out),
            Kind::Transpose => is(permuted(a, &at[..a.rank()]), out),
            Kind::Slice => contains(a, out, &at),
            Kind::Paste => contains(out, a, &at),
            Kind::Gather => is(gathered(a, b), out),
            Kind::Scatter => is(gathered(out, b), a),
            Kind::Conv(pass) => {
                let [image, filter, result] = convolution(pass, [a, b, out]);
                let inputs = if pass == Pass::ToImage { 3 } else { 2 };
                windows
                    && alike(image, result)
                    && filter.rank() == 4
                    && filter.elements().is_some_and(|len| len > 0)
                    && (image.at(3), result.at(3)) == (filter.at(inputs), filter.at(5 - inputs))
            }
            Kind::MaxPool => windows && pools(a, out),
            Kind::MaxPoolGradient => windows && pools(a, b) && a == out,
        }
    }
}

#[inline(always)]
fn is(found: Option<Shape>, expected: &Shape) -> bool {
    found.as_ref() == Some(expected)
}

/// Whether a program can have a tensor of this shape: the row count at most once, and no stride
/// too large even where another dimension is zero.
pub(super) fn is_valid(shape: &Shape) -> bool {
    const TOO_MANY: u64 = Shape::MAX_ELEMENTS as u64 + 1;
    let (mut unknown, mut product) = (0, 1);
    for axis in 0..shape.rank() {
        match shape.at(axis) {
            Shape::ANY => unknown += 1,
            dim => product = TOO_MANY.min(product * dim.max(1) as u64),
        }
    }
    unknown <= 1 && product < TOO_MANY
}

fn broadcasts(from: &Shape, to: &Shape) -> bool {
    let fits = |back| from.before_last(back) == 1 || from.before_last(back) == to.before_last(back);
    from.rank() <= to.rank() && (0..from.rank()).all(fits)
}

pub(super) fn product(a: &Shape, transpose_a: bool, b: &Shape, transpose_b: bool) -> Option<Shape> {
    let (i, j) = (usize::from(transpose_a), usize::from(transpose_b));
    let fits = a.rank() == 2 && b.rank() == 2 && a.at(1 - i) == b.at(j);
    fits.then(|| Shape::new([a.at(i), b.at(1 - j)]))
}

pub(super) fn labels(labels: &Shape, logits: &Shape) -> bool {
    logits.rank() == labels.rank() + 1
        && (0..labels.rank()).all(|axis| labels.at(axis) == logits.at(axis))
}

pub(super) fn permuted(shape: &Shape, axes: &[usize]) -> Option<Shape> {
    let (mut permuted, mut seen) = (Shape::SCALAR, 0_u32);
    for &axis in axes {
        seen |= 1 << axis.min(Shape::MAX_RANK);
        permuted.push(shape.at(axis));
    }
    (axes.len() == shape.rank() && seen + 1 == 1 << shape.rank()).then_some(permuted)
}

/// Whether `part` fits in `whole` from `begin` on. The row count can only be taken whole.
pub(super) fn contains(whole: &Shape, part: &Shape, begin: &[usize]) -> bool {
    let fits = |axis| match whole.at(axis) {
        Shape::ANY => part.at(axis) == Shape::ANY && begin[axis] == 0,
        len => part.at(axis).saturating_add(begin[axis]) <= len,
    };
    whole.rank() == part.rank() && (0..whole.rank()).all(fits)
}

pub(super) fn gathered(table: &Shape, indices: &Shape) -> Option<Shape> {
    let mut shape = *indices;
    (table.rank() > 0 && (1..table.rank()).all(|axis| shape.push(table.at(axis)))).then_some(shape)
}

/// Whether it is that of NHWC images, of which only the number may be the row count.
pub(super) fn is_images(shape: &Shape) -> bool {
    shape.rank() == 4 && (1..4).all(|axis| shape.at(axis) != Shape::ANY)
}

/// The images, the filter and the result, from a pass's `[a, b, out]`. The filter is HWOI on the way
/// to the images, and otherwise HWIO.
pub(super) fn convolution(pass: Pass, [a, b, out]: [&Shape; 3]) -> [&Shape; 3] {
    match pass {
        Pass::Forward => [a, b, out],
        Pass::ToImage => [out, b, a],
        Pass::ToFilter => [a, out, b],
    }
}

/// Whether both are as many images.
fn alike(a: &Shape, b: &Shape) -> bool {
    is_images(a) && is_images(b) && a.at(0) == b.at(0)
}

fn pools(input: &Shape, pooled: &Shape) -> bool {
    alike(input, pooled) && input.at(3) == pooled.at(3)
}
