//! Random graphs give the same bits at every SIMD level, on any number of threads, and with the passes
//! on or off. Their gradients agree with finite differences.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread, vec,
    vec::Vec,
};

use super::{Builder, Function, Value, testing::builder};
use crate::{
    Result, Shape, Simd, TensorType, View, ViewMut,
    launch::{Crew, Executable, Frame, Signature},
    program::{Interpreter, Program, Window},
    random::{Key, Stream},
};

/// Starts new threads for each call, and counts the calls.
#[derive(Debug)]
struct Threads(usize, AtomicUsize);

impl Crew for Threads {
    fn size(&self) -> usize {
        self.0
    }

    fn run(&self, threads: usize, work: &(dyn Fn() + Sync)) {
        self.1.fetch_add(1, Relaxed);
        thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    }

    fn wait(&self) {
        thread::yield_now();
    }
}

/// What a graph is built on.
#[derive(Clone, Copy)]
struct Weights {
    matrix: Value,
    bias: Value,
    filter: Value,
}

/// Some smooth operations on `values` that are rows of a width, which is a multiple of 4.
fn chain(
    g: &mut Builder,
    key: Key,
    with: Weights,
    mut values: Vec<Value>,
    depth: u32,
) -> Result<Value> {
    let width = g.ty(with.bias)?.shape.at(0);
    for step in 0..6 {
        let key = key.fold(step);
        let roll = |at, limit: usize| (key.bits(at) % limit as u64) as usize;
        let (a, b) = (values[values.len() - 1], values[roll(0, values.len())]);
        let value = match roll(1, 14 + depth as usize) {
            0 => g.add(a, b),
            1 => g.tanh(b).and_then(|b| g.mul(a, b)),
            2 => g.add(a, with.bias).and_then(|it| g.gelu(it)),
            3 => g.silu(a).and_then(|it| g.sub(it, b)),
            4 => g.transpose(with.matrix, &[1, 0]).and_then(|it| g.matmul(a, it)),
            5 => g.log_softmax(a, 1).and_then(|it| g.add(it, b)),
            6 => g.softmax(b).and_then(|it| g.add(a, it)),
            7 => g.reduce_mean(b, &[1], true).and_then(|mean| g.sub(a, mean)),
            8 => g.concat(&[a, b], 1).and_then(|it| g.slice(it, &[0, 1], [Shape::ANY, width])),
            9 => g.dropout(a, 0.25),
            10 => g.fill([width], 0.25).and_then(|it| g.exp(it)).and_then(|it| g.div(a, it)),
            11 => g.normalize(a, &[1], 0.5),
            12 | 13 => {
                let window = Window { padding: [[1, 1]; 2], ..Window::default() };
                let images = g.reshape(a, [Shape::ANY, 2, width / 4, 2])?;
                g.convolve(images, with.filter, &window).and_then(|it| g.flatten(it))
            }
            _ => {
                let predicate = g.fill([], roll(2, 2) as f32)?;
                let branch = |g: &mut Builder, at| chain(g, key.fold(at), with, values.clone(), 0);
                g.cond(predicate, |g| branch(g, 100), |g| branch(g, 101))
            }
        }?;
        values.push(value);
    }
    Ok(values[values.len() - 1])
}

/// The graph of a seed, whose outputs are a loss and then its gradient for each argument.
fn function(seed: u64, width: usize) -> Result<Function> {
    let mut g = builder();
    let x = g.input(TensorType::f32([Shape::ANY, width]))?;
    let with = Weights {
        matrix: g.input(TensorType::f32([width, width]))?,
        bias: g.input(TensorType::f32([width]))?,
        filter: g.input(TensorType::f32([3, 3, 2, 2]))?,
    };
    let first = g.matmul(x, with.matrix)?;
    let y = chain(&mut g, Key::new(seed, Stream::Launch), with, vec![x, first], 1)?;
    let y = g.add(y, first).and_then(|y| g.tanh(y))?;
    let loss = g.reduce_mean(y, &[0, 1], false)?;
    let (inputs, mut outputs) = ([x, with.matrix, with.bias, with.filter], vec![loss]);
    for (input, gradient) in inputs.into_iter().zip(g.gradients(loss, &inputs)?) {
        let shape = g.ty(input)?.shape;
        outputs.push(gradient.map_or_else(|| g.fill(shape, 0.0), |it| Ok(it.value))?);
    }
    g.bind(&inputs, &outputs)
}

/// A program's arguments, of a size that leaves no operation saturated.
fn point(program: &Program<'_>, seed: u64, rows: usize) -> Vec<Vec<f32>> {
    let tensor = |(number, ty): (u64, TensorType)| {
        let (key, shape) =
            (Key::new(seed, Stream::Initialise).fold(number), ty.with_rows(rows).shape);
        let scale = if number == 1 { libm::sqrtf(2.0 / shape.at(0) as f32) } else { 0.5 };
        Vec::from_iter((0..shape.len().unwrap()).map(|at| scale * key.signed_unit(at as u64)))
    };
    (0..).zip(program.arguments()).map(tensor).collect()
}

/// The elements of all the outputs.
fn run(program: &Program<'_>, point: &[Vec<f32>], simd: Simd, crew: &Threads) -> Vec<f32> {
    let rows = point[0].len() / point[2].len();
    let arguments = &Vec::from_iter(program.arguments().map(|ty| ty.with_rows(rows)));
    let outputs = &Vec::from_iter(program.outputs().map(|ty| ty.with_rows(rows)));
    let mut interpreter = Interpreter::new(program.clone());
    interpreter.allow_threads(crew.size(), rows);
    let mut arena =
        vec![f32::NAN; interpreter.arena_len(&Signature { arguments, outputs }).unwrap()];

    let mut results = Vec::from_iter(outputs.iter().map(|ty| vec![7.0; ty.shape.len().unwrap()]));
    let given = arguments.iter().zip(point).map(|(&ty, it)| View::from_words(ty, it).unwrap());
    let taken =
        outputs.iter().zip(&mut results).map(|(&ty, it)| ViewMut::from_words(ty, it).unwrap());
    let (given, mut taken) = (Vec::from_iter(given), Vec::from_iter(taken));
    let mut frame = Frame::new(&given, &mut taken, &mut arena);
    (frame.simd, frame.crew) = (simd, Some(crew as &dyn Crew));
    interpreter.run(&mut frame).unwrap();
    results.concat()
}

#[test]
fn nothing_changes_a_bit_and_the_gradients_are_right() -> Result<()> {
    let crews = [1, 2, 3, 5].map(|threads| Threads(threads, 0.into()));
    let (best, mut telling) = (Simd::available().next().unwrap(), 0);
    for seed in 0..60 {
        // This is work enough for several threads.
        let large = function(seed, 132)?;
        let (plain, optimised) = (large.assemble()?, large.compile()?);
        let at = point(&plain, seed, 250 + seed as usize);
        let bits = |program, simd, crew| {
            Vec::from_iter(run(program, &at, simd, crew).into_iter().map(f32::to_bits))
        };
        let expected = bits(&plain, best, &crews[0]);
        assert!(expected.iter().all(|&it| f32::from_bits(it).is_finite()), "seed {seed}");
        for (turn, simd) in (seed as usize..).zip(Simd::available()) {
            for (program, crew) in
                [(&optimised, &crews[turn % 4]), (&plain, &crews[(turn + 2) % 4])]
            {
                assert!(
                    bits(program, simd, crew) == expected,
                    "seed {seed}, {simd:?}, {crew:?}\n{program}"
                );
            }
        }

        let small = function(seed, 8)?.compile()?;
        let at = point(&small, seed, 2);
        let exact = run(&small, &at, best, &crews[0]);
        let places =
            (0..at.len()).flat_map(|tensor| (0..at[tensor].len()).map(move |it| (tensor, it)));
        for ((tensor, element), exact) in places.zip(&exact[1..]) {
            let [up, down] = [0.004, -0.004].map(|step| {
                let mut moved = at.clone();
                moved[tensor][element] += step;
                run(&small, &moved, best, &crews[0])[0]
            });
            let numeric = (up - down) / 0.008;
            assert!(
                (numeric - exact).abs() < 2e-4 + 5e-3 * exact.abs(),
                "seed {seed}: {numeric} {exact}"
            );
            telling += usize::from(exact.abs() > 0.01);
        }
    }
    assert!(telling > 1000, "{telling}");
    assert!(crews[1..].iter().all(|crew| crew.1.load(Relaxed) > 10), "{crews:?}");
    Ok(())
}
