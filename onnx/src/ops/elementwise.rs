//! Arithmetic, comparisons and activations.

use std::f32::consts::FRAC_PI_2;

use tallygrad_core::Result;

use super::{Operator, many, one};
use crate::{
    Element,
    lower::{Call, Operand, Tensor},
    message::{ensure, invalid},
};

pub const OPERATORS: &[Operator] = &[
    one("Add", "", |c| c.x()?.add(c.input(1)?)?.wrapped()),
    one("Sub", "", |c| c.x()?.sub(c.input(1)?)?.wrapped()),
    one("Mul", "", |c| c.x()?.mul(c.input(1)?)?.wrapped()),
    one("Div", "", |c| whole(c.x()?.div(c.input(1)?)?)),
    one("Mod", "fmod=0|1", remainder),
    one("Pow", "", power),
    one("Max", "", |c| fold(c, |a, b| a.maximum(b))),
    one("Min", "", |c| fold(c, |a, b| a.minimum(b))),
    one("Sum", "", |c| fold(c, |a, b| a.add(b))),
    one("Mean", "", |c| fold(c, |a, b| a.add(b))?.div(c.node.input.len() as f32)),
    one("Clip", "min:f max:f", clip),
    one("Neg", "", |c| c.x()?.neg()),
    one("Abs", "", |c| c.x()?.abs()),
    one("Sign", "", |c| sign(c.x()?)),
    one("Reciprocal", "", |c| c.x()?.reciprocal()),
    one("Floor", "", |c| c.x()?.floor()),
    one("Ceil", "", |c| c.x()?.neg()?.floor()?.neg()),
    one("Round", "", |c| c.x()?.round()),
    one("Sqrt", "", |c| c.x()?.sqrt()),
    one("Exp", "", |c| c.x()?.exp()),
    one("Log", "", |c| c.x()?.log()),
    one("Erf", "", |c| c.x()?.erf()),
    // It is not in ONNX, but tf2onnx writes it for a GELU.
    one("Erfc", "", |c| c.x()?.erf()?.not()),
    one("Sin", "", |c| c.x()?.sin()),
    one("Cos", "", |c| c.x()?.cos()),
    one("Tan", "", |c| c.x()?.sin()?.div(c.x()?.cos()?)),
    one("Atan", "", |c| c.x()?.atan()),
    one("Asin", "", |c| asin(c.x()?)),
    one("Acos", "", |c| asin(c.x()?)?.neg()?.add(FRAC_PI_2)),
    one("Cosh", "", |c| cosh(c.x()?)),
    one("Sinh", "", |c| cosh(c.x()?)?.mul(c.x()?.tanh()?)),
    // Comparisons and logic.
    one("Equal", "", |c| c.x()?.equal(c.input(1)?)),
    one("Greater", "", |c| c.x()?.greater(c.input(1)?)),
    one("Less", "", |c| c.x()?.less(c.input(1)?)),
    one("GreaterOrEqual", "", |c| at_least(c.x()?, c.input(1)?)),
    one("LessOrEqual", "", |c| at_least(c.input(1)?, c.x()?)),
    one("IsNaN", "", |c| c.x()?.equal(c.x()?)?.not()),
    one("IsInf", "detect_negative=0|1 detect_positive=0|1", is_infinite),
    one("Not", "", |c| c.x()?.not()),
    one("And", "", |c| c.x()?.mul(c.input(1)?)),
    one("Or", "", |c| c.x()?.maximum(c.input(1)?)),
    one("Xor", "", |c| c.x()?.equal(c.input(1)?)?.not()),
    one("Where", "", |c| c.x()?.select(c.input(1)?, c.input(2)?)),
    // `saturate` and `round_mode` are about types that are refused.
    one("Cast", "to:i saturate:i round_mode:s", |c| {
        c.x()?.cast(c.element("to").ok_or_else(|| invalid("it names no type"))?)
    }),
    one("CastLike", "saturate:i round_mode:s", |c| c.x()?.cast(c.input(1)?.element)),
    // Activations.
    one("Relu", "", |c| c.x()?.relu()),
    one("Sigmoid", "", |c| c.x()?.sigmoid()),
    one("Tanh", "", |c| c.x()?.tanh()),
    one("Softplus", "", |c| c.x()?.softplus()),
    one("Softsign", "", |c| c.x()?.div(c.x()?.abs()?.add(1.0)?)),
    one("LeakyRelu", "alpha:f", |c| leaky(c.x()?, c.float("alpha", 0.01))),
    one("PRelu", "", |c| leaky(c.x()?, c.input(1)?)),
    one("ThresholdedRelu", "alpha:f", |c| c.x()?.sub(c.float("alpha", 1.0))?.gate(c.x()?)),
    one("Elu", "alpha:f", |c| elu(c.x()?, c.float("alpha", 1.0))),
    one("Selu", "alpha:f gamma:f", |c| {
        elu(c.x()?, c.float("alpha", 1.673_263_2))?.mul(c.float("gamma", 1.050_701))
    }),
    one("Celu", "alpha:f", |c| {
        let alpha = c.float("alpha", 1.0);
        c.x()?.relu()?.add(c.x()?.minimum(0.0)?.div(alpha)?.exp()?.sub(1.0)?.mul(alpha)?)
    }),
    one("Gelu", "approximate=none|tanh", |c| match c.text("approximate", "none") {
        "tanh" => c.x()?.gelu_tanh(),
        _ => c.x()?.gelu(),
    }),
    one("HardSigmoid", "alpha:f beta:f", |c| {
        c.x()?.mul(c.float("alpha", 0.2))?.add(c.float("beta", 0.5))?.clamp(0.0, 1.0)
    }),
    one("HardSwish", "", |c| c.x()?.hard_swish()),
    one("Swish", "alpha:f", |c| c.x()?.mul(c.x()?.mul(c.float("alpha", 1.0))?.sigmoid()?)),
    one("Mish", "", |c| c.x()?.mul(c.x()?.softplus()?.tanh()?)),
    one("Shrink", "bias:f lambd:f", |c| {
        let shrunk = c.x()?.sub(sign(c.x()?)?.mul(c.float("bias", 0.0))?)?;
        c.x()?.abs()?.sub(c.float("lambd", 0.5))?.gate(shrunk)
    }),
    many("Dropout", "ratio:f seed:i", dropout),
];

fn fold<'g>(
    c: &Call<'_, 'g>,
    pair: fn(&Tensor<'g>, &Tensor<'g>) -> Result<Tensor<'g>>,
) -> Result<Tensor<'g>> {
    c.all()?[1..].iter().try_fold(c.x()?.clone(), |all, next| pair(&all, next))
}

/// A result without its fraction, if it is of integers.
pub fn whole(x: Tensor) -> Result<Tensor> {
    if x.element.is_float() { Ok(x) } else { x.trunc() }
}

fn remainder<'g>(c: &Call<'_, 'g>) -> Result<Tensor<'g>> {
    let (a, b) = (c.x()?, c.input(1)?);
    let times = if c.flag("fmod") { a.div(b)?.trunc()? } else { a.div(b)?.floor()? };
    a.sub(times.mul(b)?)
}

/// Norms and GELU have squares and cubes, for which products are much quicker.
fn power<'g>(c: &Call<'_, 'g>) -> Result<Tensor<'g>> {
    let (x, exponent) = (c.x()?, c.input(1)?);
    let is_one = exponent.len() == 1 && exponent.rank() <= x.rank();
    match is_one.then(|| exponent.known()).flatten().as_deref() {
        Some([2.0]) => x.square(),
        Some([3.0]) => x.square()?.mul(x),
        _ => whole(x.pow(exponent)?),
    }
}

fn clip<'g>(c: &Call<'_, 'g>) -> Result<Tensor<'g>> {
    let bound = |index, name| match c.optional(index) {
        Some(bound) => Some(Ok(bound.clone())),
        None => c.has(name).then(|| c.float(name, 0.0).tensor(c.graph)),
    };
    let x = c.x()?;
    match (bound(1, "min").transpose()?, bound(2, "max").transpose()?) {
        // At a tie the first has the gradient. ReLU6 passes none at its bounds, and a clamp does.
        (Some(least), Some(most)) => Ok(most.minimum(least.maximum(x)?)?.typed(x.element)),
        (Some(least), None) => x.maximum(least),
        (None, Some(most)) => x.minimum(most),
        (None, None) => Ok(x.clone()),
    }
}

fn sign<'g>(x: &Tensor<'g>) -> Result<Tensor<'g>> {
    Ok(x.greater(0.0)?.sub(x.less(0.0)?)?.typed(x.element))
}

fn asin<'g>(x: &Tensor<'g>) -> Result<Tensor<'g>> {
    x.div(x.not()?.mul(x.add(1.0)?)?.sqrt()?)?.atan()
}

fn cosh<'g>(x: &Tensor<'g>) -> Result<Tensor<'g>> {
    x.exp()?.add(x.neg()?.exp()?)?.div(2.0)
}

fn at_least<'g>(a: &Tensor<'g>, b: &Tensor<'g>) -> Result<Tensor<'g>> {
    a.greater(b)?.maximum(a.equal(b)?)
}

fn is_infinite<'g>(c: &Call<'_, 'g>) -> Result<Tensor<'g>> {
    let is = |value: f32, name| c.x()?.equal(value)?.mul(c.int(name, 1) as f32);
    is(f32::INFINITY, "detect_positive")?.maximum(is(f32::NEG_INFINITY, "detect_negative")?)
}

fn leaky<'g>(x: &Tensor<'g>, slope: impl Operand<'g>) -> Result<Tensor<'g>> {
    x.relu()?.add(x.minimum(0.0)?.mul(slope)?)
}

fn elu<'g>(x: &Tensor<'g>, alpha: f32) -> Result<Tensor<'g>> {
    x.relu()?.add(x.minimum(0.0)?.exp()?.sub(1.0)?.mul(alpha)?)
}

/// It drops only if its node says `training_mode`, and then not in a prediction.
fn dropout<'g>(c: &Call<'_, 'g>) -> Result<Vec<Tensor<'g>>> {
    let (x, ones) = (c.x()?, c.graph.fill(&c.x()?.dims, 1.0)?.typed(Element::Bool));
    c.optional(1);
    let rate = if c.number(2)? == Some(1.0) { c.number(1)?.unwrap_or(0.5) } else { 0.0 };
    if rate == 0.0 {
        return Ok(vec![x.clone(), ones]);
    }
    ensure!(!c.has("seed"), "its seed is not supported: the run's seed chooses what is dropped");
    Ok(vec![x.like(c.graph.build(|b| b.dropout(x.value, rate))?)])
}
