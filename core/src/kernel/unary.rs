//! Functions of one element. Integers and booleans travel as the bits of `f32` words.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Unary {
    Neg,
    Exp,
    Log,
    Sqrt,
    Tanh,
    Sigmoid,
    /// Towards zero, saturating. NaN gives 0.
    FloatToInteger,
    IntegerToFloat,
    /// Of an integer or a boolean: whether it is zero.
    Not,
}

#[inline(always)]
pub(crate) fn integer(word: f32) -> i32 {
    word.to_bits().cast_signed()
}

#[inline(always)]
pub(super) fn is_true(word: f32) -> bool {
    word.to_bits() != 0
}

#[inline(always)]
pub(super) fn boolean(value: bool) -> f32 {
    f32::from_bits(value.into())
}

pub(crate) fn unary(op: Unary, input: &[f32], out: &mut [f32]) {
    let function: fn(f32) -> f32 = match op {
        Unary::Neg => |x| -x,
        Unary::Exp => libm::expf,
        Unary::Log => libm::logf,
        Unary::Sqrt => libm::sqrtf,
        Unary::Tanh => libm::tanhf,
        Unary::Sigmoid => |x| 1.0 / (1.0 + libm::expf(-x)),
        Unary::FloatToInteger => |x| f32::from_bits((x as i32).cast_unsigned()),
        Unary::IntegerToFloat => |x| integer(x) as f32,
        Unary::Not => |x| boolean(!is_true(x)),
    };
    out.iter_mut().zip(input).for_each(|(out, &x)| *out = function(x));
}
