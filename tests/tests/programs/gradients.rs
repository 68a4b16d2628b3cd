//! Seeded random programs against finite differences.

use fastrand::Rng;
use tallygrad::{
    Result, TensorType,
    program::{Builder, Optionals, Value},
};
use tallygrad_tests::tensors::{Tensor, run, run_with};

use crate::{ANY, builder, flat, gradients, inputs};

/// Makes smooth functions of `[rows, 3]` values, which stay small.
struct Generator {
    random: Rng,
    matrix: Value,
    predicates: [Value; 2],
    index: Value,
}

impl Generator {
    fn chain(&mut self, g: &mut Builder, mut known: Vec<Value>, depth: u32) -> Result<Value> {
        for _ in 0..self.random.usize(1..=4 + depth as usize) {
            let (a, b) = (known[known.len() - 1], known[self.random.usize(..known.len())]);
            let (one, choice) =
                (g.fill([1], 1.0)?, self.random.u32(..if depth > 0 { 20 } else { 15 }));
            let positive = g.mul(b, b).and_then(|square| g.add(square, one))?;
            let value = match choice {
                0 => g.sub(b, a).and_then(|x| g.neg(x))?,
                1 => g.tanh(a).and_then(|x| g.mul(x, b))?,
                2 => g.div(a, positive)?,
                3 => g.sigmoid(a).and_then(|x| g.exp(x))?,
                4 => g.log(positive).and_then(|x| g.add(x, a))?,
                5 => g.sqrt(positive).and_then(|x| g.sub(x, a))?,
                6 => g.matmul_transposed(a, false, self.matrix, self.random.bool())?,
                7 => g
                    .matmul_transposed(a, true, b, false)
                    .and_then(|x| g.tanh(x))
                    .and_then(|x| g.matmul(a, x))?,
                8 => g
                    .matmul_transposed(self.matrix, true, a, true)
                    .and_then(|x| g.transpose(x, &[1, 0]))?,
                9 => g.reduce_mean(a, &[self.random.usize(..2)], true).and_then(|x| g.mul(x, b))?,
                10 => g
                    .reduce_sum(a, &[0], false)
                    .and_then(|x| g.tanh(x))
                    .and_then(|x| g.add(x, b))?,
                11 => g.softmax(a)?,
                12 => g.concat(&[a, b], 1).and_then(|x| g.slice(x, &[0, 1], [ANY, 3]))?,
                13 => g.relu(positive).and_then(|x| g.div(a, x))?,
                14 => g
                    .neg(positive)
                    .and_then(|x| g.maximum(x, positive))
                    .and_then(|x| g.div(a, x))?,
                15..18 => {
                    let seeds = [self.random.fork(), self.random.fork()];
                    let branch = |g: &mut Builder, at: usize| {
                        Self { random: seeds[at].clone(), ..*self }.chain(
                            g,
                            known.clone(),
                            depth - 1,
                        )
                    };
                    g.cond(
                        self.predicates[choice as usize % 2],
                        |g| branch(g, 0),
                        |g| branch(g, 1),
                    )?
                }
                _ => g.case(self.index, 3, |g, at| {
                    if at == 1 { Ok(b) } else { self.chain(g, known.clone(), depth - 1) }
                })?,
            };
            known.push(value);
        }
        Ok(known[known.len() - 1])
    }
}

/// Something of all `values` that is one number.
fn total(g: &mut Builder, values: &[Value]) -> Result<Value> {
    values.iter().try_fold(g.fill([], 0.0)?, |sum, &value| {
        let part = g
            .tanh(value)
            .and_then(|x| g.add(x, value))
            .and_then(|x| g.reduce_mean(x, &[0, 1], false))?;
        g.add(sum, part)
    })
}

#[test]
fn random_programs_agree_with_finite_differences_to_second_order() -> Result<()> {
    let mut telling = [0; 2];
    for seed in 0..120 {
        let [on, off] = [Optionals::On, Optionals::Off].map(|optionals| {
            let g = &mut Builder::new(optionals);
            let [x, matrix, p, q] = inputs(g, [&[ANY, 3], &[3, 3], &[], &[]]);
            let (index, start) = (g.input(TensorType::i32([]))?, g.matmul(x, matrix)?);
            let y = Generator { random: Rng::with_seed(seed), matrix, predicates: [p, q], index }
                .chain(g, vec![x, start], 2)?;
            let loss = total(g, &[y, start])?;
            let first = gradients(g, loss, &[x, matrix]);
            let of_first = total(g, &first)?;
            let outputs =
                [vec![loss], first, vec![of_first], gradients(g, of_first, &[x, matrix])].concat();
            g.compile(&[x, matrix, p, q, index], &outputs)
        });
        let (on, off, mut random) = (on?, off?, Rng::with_seed(!seed));
        let point = Vec::from_iter((0..15).map(|_| random.f32() * 1.6 - 0.8));
        let choices = [TensorType::f32([]), TensorType::f32([]), TensorType::i32([])]
            .map(|ty| Tensor::new(ty, [random.u8(..3).into()]));
        let data = |point: &[f32]| {
            [&[Tensor::f32([2, 3], &point[..6]), Tensor::f32([3, 3], &point[6..])], &choices[..]]
                .concat()
        };
        let results = run(&on, &data(&point))?;
        assert_eq!(run_with(&off, &data(&point), 7, |_| ())?, results, "seed {seed}");

        let exact = flat(results);
        for at in 0..point.len() {
            let [up, down] = [0.004, -0.004].map(|step| {
                let mut point = point.clone();
                point[at] += step;
                flat(run(&on, &data(&point)).unwrap())
            });
            for (order, value) in [0, 16].into_iter().enumerate() {
                let (numeric, exact) = ((up[value] - down[value]) / 0.008, exact[value + 1 + at]);
                assert!(
                    (numeric - exact).abs() < 1e-3 + 5e-3 * exact.abs(),
                    "seed {seed}, order {order}: {numeric} {exact}"
                );
                telling[order] += usize::from(exact.abs() > 0.05);
            }
        }
    }
    assert!(telling.iter().all(|&count| count > 900), "{telling:?}");
    Ok(())
}

#[test]
fn a_second_derivative_through_max_pooling_is_a_clear_error() -> Result<()> {
    let mut g = builder();
    let [images] = inputs(&mut g, [&[1, 2, 2, 1]]);
    let y = g.pool(images, 2)?;
    let loss = g.mul(y, y)?;
    let first = gradients(&mut g, loss, &[images])[0];
    let sum = g.reduce_sum(first, &[1, 2], false)?;
    let mut untouched = g.clone();
    let error = g.gradients(sum, &[images]).unwrap_err();
    assert!(error.to_string().ends_with("have no second derivative"));
    // A dropout's mask depends on its place in the graph, which the refusal must not move.
    assert_eq!(g.dropout(sum, 0.5)?, untouched.dropout(sum, 0.5)?);
    Ok(())
}
