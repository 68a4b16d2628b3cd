//! The operations that programs are made of, a file to a family.
//!
//! An operation is a struct of attributes that implements [`Operation`], and a line in the list
//! below. The builder, the verifier, the interpreter and the file format know no more than that.
//!
//! # Adding an operation
//!
//! First define it in its family's file. A function of one or two elements is an entry in a table of
//! `elementwise.rs`:
//!
//! ```text
//! Sin: F32 -> F32, libm::sinf,
//! gradient |g, x, _| g * x.map(Cos {});
//! ```
//!
//! Any other is a struct of `attributes!` that implements `Operation`: the shape rule `types`, the
//! kernel `run` and the rule `gradient`. `matmul.rs` is a short one, and `example.rs` has three
//! operands and two results. Then:
//!
//! 1. Give it the next code in the list at the end of this file, as in `54 "sin" elementwise::Sin,`.
//! 2. If users are to call it, give it a method in `compiler/builder/operations.rs`, as in
//!    `sin(x) = Sin;`.
//! 3. Test its gradient in `tests/tests/programs/functions.rs`.
//! 4. If it is large, give it a bit in `parts.rs`, so that other firmware does not link it.

pub(crate) mod arrange;
mod attributes;
pub(crate) mod convolution;
pub(crate) mod elementwise;
#[cfg(test)]
pub(crate) mod example;
pub(crate) mod int8;
mod linking;
pub(crate) mod matmul;
pub(crate) mod outfeed;
pub(crate) mod outputs_first;
pub(crate) mod pooling;
pub(crate) mod reduce;
pub(crate) mod softmax;
pub(crate) mod sources;
pub(crate) mod tables;
mod tape;
pub(crate) mod windows;

use core::{fmt, num::NonZeroU8, ops::Range};

use self::attributes::{Attribute, attributes};
pub use self::linking::Kernel;
#[cfg(feature = "alloc")]
pub(crate) use self::tape::Tape;
pub(crate) use self::{
    attributes::PerAxis,
    linking::{Pace, unverified},
    tape::{Edge, Expr},
};
use crate::{
    envelope::Words,
    error::{Error, Result},
    kernel::Isa,
    outfeed::Sink,
    parts::has,
    shape::Shape,
    tensor::{DType, TensorType},
};

/// All that there is to know of an operation with `IN` operands and `OUT` results.
pub(crate) trait Operation<const IN: usize, const OUT: usize = 1>: Attribute {
    /// Which of the [`parts`](crate::parts) it is in, if firmware can leave it out.
    const PART: u32 = 0;
    /// The element type of each operand, or `None` where any will do.
    const OPERANDS: [Option<DType>; IN] = [Some(DType::F32); IN];
    /// Whether it broadcasts its operands itself, so that they need not be written out in full.
    const BROADCASTS: bool = false;

    /// The shape rule, which the builder and the verifier share. It must refuse whatever could lead
    /// [`Operation::run`] out of bounds, at any row count.
    fn types(&self, operands: &[TensorType; IN]) -> Result<[TensorType; OUT]>;

    /// The program's constants that it reads.
    fn stored(&self) -> Range<usize> {
        0..0
    }

    /// How the kernel's work is cut up, so that it can be paused. By default a unit is an element
    /// of the first result.
    fn work(&self, _operands: &[Input; IN], results: &[Output; OUT]) -> Work {
        Work { units: results[0].data.len(), cost: 1 }
    }

    /// The kernel. It is given the units in order, from 0, and how they are grouped must change no
    /// bit. If there are none, it runs only if there are results to fill.
    fn run(&self, step: Step<IN, OUT>) -> Result<()>;

    /// The gradient rule: what the gradient of one result adds to that of one operand, before
    /// broadcasting is undone. It is `None` if it adds nothing. Only `f32` tensors are asked about.
    fn gradient<'t>(&self, edge: Edge<'t, IN, OUT>) -> Option<Expr<'t>>;
}

/// Some `units` of an operation's work, and what they are done on.
pub(crate) struct Step<'s, 'c, 't, const IN: usize, const OUT: usize = 1> {
    pub(crate) operands: &'s [Input<'s>; IN],
    pub(crate) results: &'s mut [Output<'t>; OUT],
    pub(crate) units: Range<usize>,
    pub(crate) context: &'s mut Context<'c>,
}

/// A tensor during a run, when its shape is known.
#[derive(Clone, Copy)]
pub(crate) struct Tensor<D> {
    pub(crate) dtype: DType,
    pub(crate) shape: Shape,
    pub(crate) data: D,
}

pub(crate) type Input<'a> = Tensor<&'a [f32]>;
pub(crate) type Output<'a> = Tensor<&'a mut [f32]>;

impl<D> Tensor<D> {
    pub(crate) fn new(TensorType { dtype, shape }: TensorType, data: D) -> Self {
        Self { dtype, shape, data }
    }

    pub(crate) fn ty(&self) -> TensorType {
        TensorType { dtype: self.dtype, shape: self.shape }
    }

    /// The length of the last axis.
    fn width(&self) -> usize {
        self.shape.before_last(0)
    }
}

impl<D: Default> Default for Tensor<D> {
    fn default() -> Self {
        Self::new(TensorType::f32(Shape::SCALAR), D::default())
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Work {
    pub(crate) units: usize,
    /// About how many multiplications one unit is worth.
    pub(crate) cost: usize,
}

/// About how many multiplications an exponential is worth.
pub(crate) const EXP_COST: usize = 16;

/// What a kernel has besides its tensors. Only an operation with no operands may read the seed or the
/// rows, since one whose operands are constants is run when compiling.
pub(crate) struct Context<'a> {
    pub(crate) simd: Isa,
    pub(crate) seed: u64,
    pub(crate) rows: usize,
    pub(crate) constants: Words<'a>,
    pub(crate) outfeed: Option<&'a mut dyn Sink>,
    /// A kernel sets this to be given the same units again later.
    pub(crate) is_stalled: bool,
    /// The elements of the result that came before these, if a run goes through its rows in tiles.
    #[cfg(feature = "alloc")]
    pub(crate) elements_before: usize,
    /// Whether this operation folds the rows away, and its result has the fold of those before.
    #[cfg(feature = "alloc")]
    pub(crate) goes_on: bool,
}

impl<'a> Context<'a> {
    /// That of no run in particular.
    pub(crate) fn new(simd: Isa, constants: Words<'a>) -> Self {
        Self {
            simd,
            seed: 0,
            rows: 0,
            constants,
            outfeed: None,
            is_stalled: false,
            #[cfg(feature = "alloc")]
            elements_before: 0,
            #[cfg(feature = "alloc")]
            goes_on: false,
        }
    }

    /// Where an element of the result is among those of all the rows.
    #[inline(always)]
    fn position(&self, at: usize) -> u64 {
        #[cfg(feature = "alloc")]
        let at = at + self.elements_before;
        at as u64
    }

    /// Whether a sum over the rows starts from nothing, and not from what its result holds.
    #[inline(always)]
    fn starts_afresh(&self) -> bool {
        #[cfg(feature = "alloc")]
        return !self.goes_on;
        #[cfg(not(feature = "alloc"))]
        return true;
    }
}

/// Makes a shape rule fail with a message, unless a condition holds.
macro_rules! ensure {
    ($holds:expr, $($message:tt)*) => {
        if !$holds {
            return Err($crate::ops::misfit(format_args!($($message)*)));
        }
    };
}
pub(crate) use ensure;

/// Always inlined, so that firmware, which cannot keep the message, links no formatting.
#[inline(always)]
pub(crate) fn misfit(_message: fmt::Arguments<'_>) -> Error {
    #[cfg(feature = "alloc")]
    return Error::formatted(crate::Code::InvalidArgument, _message);
    #[cfg(not(feature = "alloc"))]
    return Error::invalid("the operands do not fit");
}

/// Where row `index` is, among rows of one `width`.
fn row(index: usize, width: usize) -> Range<usize> {
    index * width..(index + 1) * width
}

/// The `i32` in `word`, which must be below `limit`. The `message` has room for both.
fn index(word: f32, limit: usize, message: &'static str) -> Result<usize> {
    let value = word.to_bits().cast_signed();
    let index = usize::try_from(value).ok().filter(|&index| index < limit);
    index.ok_or_else(|| Error::invalid(message).numbers([value.into(), limit as i64]))
}

/// How many of each thing an operation has.
#[derive(Clone, Copy)]
pub(crate) struct Arity {
    pub(crate) operands: usize,
    pub(crate) results: usize,
    /// The words that its attributes take.
    pub(crate) words: usize,
}

impl Arity {
    const fn of<T: Operation<IN, OUT>, const IN: usize, const OUT: usize>() -> Self {
        Self { operands: IN, results: OUT, words: T::WORDS }
    }

    const fn max(self, other: Self) -> Self {
        const fn max(a: usize, b: usize) -> usize {
            if a > b { a } else { b }
        }
        Self {
            operands: max(self.operands, other.operands),
            results: max(self.results, other.results),
            words: max(self.words, other.words),
        }
    }
}

/// What is known of an operation from its code. Firmware has one for each, even for those that it
/// leaves out, so it is small.
#[derive(Clone, Copy)]
struct Entry {
    operands: u8,
    results: NonZeroU8,
    words: u8,
    part: u16,
}

impl Entry {
    const fn of<T: Operation<IN, OUT>, const IN: usize, const OUT: usize>() -> Option<Self> {
        assert!((IN | OUT | T::WORDS) >> u8::BITS == 0 && T::PART >> u16::BITS == 0);
        let results = NonZeroU8::new(OUT as u8).expect("an operation has a result");
        Some(Self { operands: IN as u8, results, words: T::WORDS as u8, part: T::PART as u16 })
    }

    fn at(code: u32) -> Option<Self> {
        *ENTRIES.get(code as usize)?
    }
}

/// Room for the operands of any operation. Those past its own are ignored.
pub(crate) type Operands<T> = [T; MOST.operands];
pub(crate) type Results<T> = [T; MOST.results];
pub(crate) type AnyStep<'s, 'c, 't> = Step<'s, 'c, 't, { MOST.operands }, { MOST.results }>;
pub(crate) type AnyEdge<'t> = Edge<'t, { MOST.operands }, { MOST.results }>;

fn own<T, const N: usize>(all: &[T]) -> &[T; N] {
    all.first_chunk().expect("there is room for the most that any operation has")
}

fn own_mut<T, const N: usize>(all: &mut [T]) -> &mut [T; N] {
    all.first_chunk_mut().expect("there is room for the most that any operation has")
}

/// Not inlined, or the stack would have room for every operation's shapes at once.
#[inline(never)]
fn write_types<const IN: usize, const OUT: usize>(
    op: &impl Operation<IN, OUT>,
    operands: &[TensorType; IN],
    results: &mut [TensorType; OUT],
) -> Result<()> {
    op.types(operands).map(|types| *results = types)
}

fn left_out() -> Error {
    Error::invalid("the program has an operation that was left out")
}

/// Defines [`Op`], whose methods lead to each [`Operation`]'s. Those that take `PARTS` link only the
/// operations in them.
macro_rules! operations {
    ($($(#[$only:meta])* $code:literal $name:literal $family:ident::$op:ident,)*) => {
        /// Any operation.
        #[derive(Clone, Copy, Debug)]
        pub(crate) enum Op {
            $($(#[$only])* $op($family::$op),)*
        }

        $($(#[$only])* impl From<$family::$op> for Op {
            fn from(op: $family::$op) -> Self {
                Self::$op(op)
            }
        })*

        $($(#[$only])* #[cfg(feature = "c-symbols")] const _: () = {
            #[expect(unsafe_code, reason = "C finds it by its name")]
            #[unsafe(export_name = concat!("tallygrad_kernel_", $name))]
            static KERNEL: Kernel = Kernel::of::<$family::$op, _, _>($code);
        };)*

        /// The most that any operation has.
        pub(crate) const MOST: Arity = {
            let mut most = Arity { operands: 0, results: 0, words: 0 };
            $($(#[$only])* { most = most.max(Arity::of::<$family::$op, _, _>()); })*
            most
        };

        /// One for each code, up to the last.
        const ENTRIES: &[Option<Entry>] = &{
            const LEN: usize = {
                let mut len = 0;
                $($(#[$only])* if $code >= len { len = $code + 1; })*
                len
            };
            let mut entries = [None; LEN];
            $($(#[$only])* { entries[$code] = Entry::of::<$family::$op, _, _>(); })*
            entries
        };

        impl Op {
            /// The operation whose attributes are in `words`, and whose first result is a `result`.
            pub(crate) fn read<const PARTS: u32>(
                code: u32,
                mut words: &[u32],
                result: &TensorType,
            ) -> Option<Self> {
                match code {
                    $($(#[$only])* $code if has(PARTS, $family::$op::PART) => {
                        Some(Self::$op(Attribute::read(&mut words, result)))
                    })*
                    _ => None,
                }
            }

            /// Passes on the words of its attributes.
            pub(crate) fn write(&self, word: &mut dyn FnMut(u32)) {
                match self { $($(#[$only])* Self::$op(op) => op.write(word),)* }
            }

            pub(crate) fn code(&self) -> u32 {
                match self { $($(#[$only])* Self::$op(_) => $code,)* }
            }

            pub(crate) fn name(&self) -> &'static str {
                match self { $($(#[$only])* Self::$op(_) => $name,)* }
            }

            pub(crate) fn arity(&self) -> Arity {
                match self { $($(#[$only])* Self::$op(_) => Arity::of::<$family::$op, _, _>(),)* }
            }

            pub(crate) fn stored(&self) -> Range<usize> {
                match self { $($(#[$only])* Self::$op(op) => op.stored(),)* }
            }

            pub(crate) fn broadcasts(&self) -> bool {
                match self { $($(#[$only])* Self::$op(_) => $family::$op::BROADCASTS,)* }
            }

            pub(crate) fn operand_types(&self) -> &'static [Option<DType>] {
                match self { $($(#[$only])* Self::$op(_) => &$family::$op::OPERANDS,)* }
            }

            pub(crate) fn types<const PARTS: u32>(
                &self,
                operands: &Operands<TensorType>,
                results: &mut Results<TensorType>,
            ) -> Result<()> {
                match self {
                    $($(#[$only])* Self::$op(op) if has(PARTS, $family::$op::PART) => {
                        write_types(op, own(operands), own_mut(results))
                    })*
                    _ => Err(left_out()),
                }
            }

            pub(crate) fn work<const PARTS: u32>(
                &self,
                operands: &Operands<Input<'_>>,
                results: &Results<Output<'_>>,
            ) -> Result<Work> {
                match self {
                    $($(#[$only])* Self::$op(op) if has(PARTS, $family::$op::PART) => {
                        Ok(op.work(own(operands), own(results)))
                    })*
                    _ => Err(left_out()),
                }
            }

            pub(crate) fn run<const PARTS: u32>(&self, step: AnyStep) -> Result<()> {
                let Step { operands, results, units, context } = step;
                match self {
                    _ if linking::is_nothing(&units, results) => Ok(()),
                    $($(#[$only])* Self::$op(op) if has(PARTS, $family::$op::PART) => {
                        let (operands, results) = (own(operands), own_mut(results));
                        op.run(Step { operands, results, units, context })
                    })*
                    _ => Err(left_out()),
                }
            }

            pub(crate) fn gradient<'t>(&self, edge: AnyEdge<'t>) -> Option<Expr<'t>> {
                let Edge { g, from, to, .. } = edge;
                match self {
                    $($(#[$only])* Self::$op(op) => {
                        let (operands, results) = (*own(&edge.operands), *own(&edge.results));
                        op.gradient(Edge { operands, results, g, from, to })
                    })*
                }
            }
        }
    };
}

impl Op {
    /// The code of [`Op::Outfeed`], whose one word is its consumer.
    pub(crate) const OUTFEED: u32 = 43;

    /// The arity of the operation that has this code, if one has.
    pub(crate) fn arity_of(code: u32) -> Option<Arity> {
        let Entry { operands, results, words, .. } = Entry::at(code)?;
        Some(Arity {
            operands: operands.into(),
            results: results.get().into(),
            words: words.into(),
        })
    }

    pub(crate) fn part_of(code: u32) -> u32 {
        Entry::at(code).map_or(0, |entry| entry.part.into())
    }
}

// Files know an operation by its code, which therefore never changes. Messages use its name.
operations! {
    0 "fill" sources::Fill,
    1 "rows" sources::Rows,
    2 "constant" sources::Constant,
    3 "dropout_mask" sources::DropoutMask,
    4 "copy" arrange::Identity,
    5 "neg" elementwise::Neg,
    6 "exp" elementwise::Exp,
    7 "log" elementwise::Log,
    8 "sqrt" elementwise::Sqrt,
    9 "tanh" elementwise::Tanh,
    10 "sigmoid" elementwise::Sigmoid,
    11 "to_i32" elementwise::ToInteger,
    12 "to_f32" elementwise::ToFloat,
    13 "not" elementwise::Not,
    14 "add" elementwise::Add,
    15 "sub" elementwise::Sub,
    16 "mul" elementwise::Mul,
    17 "div" elementwise::Div,
    18 "div_unless_zero" elementwise::DivUnlessZero,
    19 "maximum" elementwise::Maximum,
    20 "greater" elementwise::Greater,
    21 "equal" elementwise::Equal,
    22 "relu" elementwise::Gate,
    23 "when" elementwise::When,
    24 "unless" elementwise::Unless,
    25 "either" elementwise::Either,
    26 "broadcast" reduce::Broadcast,
    27 "reduce_sum" reduce::ReduceSum,
    28 "reduce_max" reduce::ReduceMax,
    29 "matmul" matmul::MatMul,
    30 "softmax" softmax::Softmax,
    31 "softmax_cross_entropy" softmax::CrossEntropy,
    32 "one_hot" softmax::OneHot,
    33 "transpose" arrange::Transpose,
    34 "slice" arrange::Slice,
    35 "paste" arrange::Paste,
    36 "gather" tables::Gather,
    37 "scatter" tables::Scatter,
    38 "conv2d" convolution::Conv,
    39 "conv2d_image_gradient" convolution::ConvToImages,
    40 "conv2d_filter_gradient" convolution::ConvToFilter,
    41 "max_pool" pooling::MaxPool,
    42 "max_pool_gradient" pooling::MaxPoolGradient,
    43 "outfeed" outfeed::Outfeed,
    44 "grouped_conv" convolution::Grouped,
    45 "grouped_conv_image_gradient" convolution::GroupedToImages,
    46 "grouped_conv_filter_gradient" convolution::GroupedToFilter,
    47 "batch_matmul" matmul::BatchMatMul,
    48 "iota" sources::Iota,
    49 "erf" elementwise::Erf,
    50 "softplus" elementwise::Softplus,
    51 "floor" elementwise::Floor,
    52 "round" elementwise::Round,
    53 "pow" elementwise::Pow,
    54 "sin" elementwise::Sin,
    55 "cos" elementwise::Cos,
    56 "atan" elementwise::Atan,
    57 "by_mode" arrange::ByMode,
    58 "conv_outputs_first" outputs_first::ConvOutputsFirst,
    59 "int8_pack" int8::Int8Pack,
    60 "int8_unpack" int8::Int8Unpack,
    61 "int8_layer" int8::Int8Layer,
    62 "int8_add" int8::Int8Add,
    #[cfg(test)]
    1000 "example" example::Example,
}
