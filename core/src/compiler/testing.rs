//! Compares what a function computes with a pass and without it.

use std::{string::String, vec, vec::Vec};

use super::{Builder, Function, Value};
use crate::{
    Result, Shape, TensorType, View, ViewMut,
    launch::{Executable, Frame},
    program::{Interpreter, Optionals, Program},
    random::{Key, Stream},
};

pub(super) fn builder() -> Builder {
    Builder::new(Optionals::On)
}

/// The elements of all the outputs.
pub(super) fn run(program: &Program<'_>, rows: usize, inputs: &[&[f32]]) -> Vec<f32> {
    let types = || program.outputs().map(|ty| ty.with_rows(rows));
    let mut outputs = Vec::from_iter(types().map(|ty| vec![0.0; ty.shape.len().unwrap()]));
    let arguments = program.arguments().zip(inputs);
    let arguments =
        arguments.map(|(ty, words)| View::from_words(ty.with_rows(rows), words).unwrap());
    let views =
        types().zip(&mut outputs).map(|(ty, words)| ViewMut::from_words(ty, words).unwrap());
    let (arguments, mut views) = (Vec::from_iter(arguments), Vec::from_iter(views));
    let mut arena = vec![f32::NAN; program.arena_len(rows).unwrap()];
    Interpreter::new(program.clone())
        .run(&mut Frame::new(&arguments, &mut views, &mut arena))
        .unwrap();
    outputs.concat()
}

/// The names of a function's instructions.
pub(super) struct Compared {
    pub(super) before: String,
    pub(super) after: String,
    is_changed: bool,
}

/// Checks that a pass changes no bit of what is built on a 4 by 4 input.
pub(super) fn compare(
    pass: fn(&mut Function),
    build: impl Fn(&mut Builder, Value) -> Result<Value>,
) -> Compared {
    let mut g = builder();
    let x = g.input(TensorType::f32([4, 4])).unwrap();
    let output = build(&mut g, x).unwrap();
    let mut function = g.bind(&[x], &[output]).unwrap();
    let before = function.assemble().unwrap();
    pass(&mut function);
    let after = function.assemble().unwrap();
    for seed in 0..4 {
        let key = Key::new(seed, Stream::Initialise);
        let x = Vec::from_iter((0..16).map(|at| key.signed_unit(at)));
        let bits = |x: &f32| if x.is_nan() { u32::MAX } else { x.to_bits() };
        let [expected, found] = [&before, &after].map(|program| run(program, 0, &[&x]));
        let found = found[..expected.len()].iter().map(bits);
        assert!(found.eq(expected.iter().map(bits)), "{before}\n{after}");
    }
    let names = |program: &Program<'_>| {
        Vec::from_iter(program.instructions().map(|it| program.op(&it).unwrap().name())).join(" ")
    };
    let is_changed = before.as_bytes() != after.as_bytes();
    Compared { before: names(&before), after: names(&after), is_changed }
}

/// [`compare`] on the gradients of random graphs, some of which the pass must change.
pub(super) fn compare_at_random(pass: fn(&mut Function)) {
    let changed = (0..100).filter(|&seed| {
        let compared = compare(pass, |g, x| {
            let y = random(g, Key::new(seed, Stream::Launch), vec![x], 2)?;
            let loss = g.add(x, y).and_then(|y| g.reduce_mean(y, &[0, 1], false))?;
            let gradient = g.gradients(loss, &[x])?[0].expect("the loss adds x").value;
            g.concat(&[y, gradient], 0)
        });
        compared.is_changed
    });
    assert!(changed.count() > 20);
}

/// Some operations on 4 by 4 `values`, with conditionals up to a `depth`.
pub(super) fn random(
    g: &mut Builder,
    key: Key,
    mut values: Vec<Value>,
    depth: u32,
) -> Result<Value> {
    for step in 0..8 {
        let key = key.fold(step);
        let roll = |at, limit: usize| (key.bits(at) % limit as u64) as usize;
        let (a, b) = (values[values.len() - 1], values[roll(0, values.len())]);
        let value = match roll(1, 12) {
            0 => g.add(a, b),
            1 | 2 => g.mul(a, b),
            3 => g.tanh(b),
            4 | 5 => g.transpose(b, &[roll(2, 2), 1 - roll(2, 2)]),
            6 => g.matmul(a, b),
            7 => g.fill([4, 4], roll(2, 2) as f32),
            8 => {
                let words = Vec::from_iter((0..16).map(|at| key.signed_unit(at)));
                g.constant(View::f32([4, 4], &words)?).and_then(|it| g.exp(it))
            }
            9 => g.reduce_sum(b, &[roll(2, 2)], true).and_then(|sum| g.sub(a, sum)),
            _ if depth == 0 => g.concat(&[a, b], 1).and_then(|it| g.slice(it, &[0, 2], [4, 4])),
            _ => {
                let corner = g.slice(b, &[0, 0], [1, 1]).and_then(|it| g.relu(it))?;
                let predicate = g.reshape(corner, Shape::SCALAR)?;
                let branch =
                    |g: &mut Builder, at| random(g, key.fold(at), values.clone(), depth - 1);
                g.cond(predicate, |g| branch(g, 100), |g| branch(g, 101))
            }
        }?;
        values.push(value);
    }
    Ok(values[values.len() - 1])
}
