//! Training programs whose tensors are frozen, optional or sparse.

use tallygrad::{
    Code, DType, Result, Simd, TensorType, Trainer, ViewMut, from_fn,
    launch::{Executable, Form},
    program::{Builder, Init, Interpreter, Optionals, Parameters, Value},
    train::{Dataset, Examples, Model, Optimizer, Rows, Settings},
};
use tallygrad_tests::fixtures::{CLASSES, WIDTH, blobs};

use crate::{ANY, builder, inputs};

/// Two features that a function of the step and the row gives, and the row's parity as its label.
#[derive(Clone)]
pub struct Scripted(pub fn(u32, usize) -> [usize; 2]);

impl Dataset for Scripted {
    fn rows(&self) -> usize {
        7
    }

    fn column(&self, index: usize) -> Option<TensorType> {
        [TensorType::f32([ANY, 2]), TensorType::i32([ANY])].get(index).copied()
    }

    fn gather(&self, rows: Rows, columns: &mut [ViewMut<'_>]) -> Result<()> {
        let step = rows.step();
        for (at, row) in rows.enumerate() {
            columns[0].as_f32()?[2 * at..][..2]
                .copy_from_slice(&self.0(step, row).map(|x| x as f32));
            columns[1].as_i32()?[at] = row as i32 % 2;
        }
        Ok(())
    }
}

/// Feature 0 is a task and feature 1 a word, which is looked up twice. The heads are large enough
/// to be cut between devices. With `sparse` off, the table goes through an operation first.
pub fn mixed(optionals: Optionals, sparse: bool) -> Result<Model> {
    let (g, x, logits) = mixed_graph(optionals, sparse)?;
    Model::classifier(g, x, logits)
}

pub fn mixed_graph(optionals: Optionals, sparse: bool) -> Result<(Builder, Value, Value)> {
    let mut g = Builder::new(optionals);
    let [x] = inputs(&mut g, [&[ANY, 2]]);
    let (tasks, words) = (g.slice(x, &[0, 0], [ANY, 1])?, g.slice(x, &[0, 1], [ANY, 1])?);
    let task = g.reduce_max(tasks, &[0, 1], false).and_then(|task| g.cast(task, DType::I32))?;
    let (words, both) = (g.cast(words, DType::I32)?, g.cast(x, DType::I32)?);
    let table = g.parameter("embedding", [50, 3], Init::Uniform(1.0))?;
    let table = if sparse { table } else { g.neg(table).and_then(|table| g.neg(table))? };
    let vectors = [g.gather(table, words)?, g.gather(table, both)?];
    let trunk =
        g.concat(&vectors, 1).and_then(|x| g.flatten(x)).and_then(|x| g.dense("trunk", x, 900))?;
    let logits = g.case(task, 3, |g, task| {
        g.tanh(trunk).and_then(|x| g.dense(&format!("head{task}"), x, 2))
    })?;
    Ok((g, x, logits))
}

pub const DECAYING: Optimizer = Optimizer::adamw(0.01, 0.1);

pub fn trainer(
    model: &Model,
    data: Scripted,
    settings: Settings,
) -> Trainer<Interpreter<'static>, Scripted> {
    Trainer::new(model.executable(), model.parameters(), data, settings)
}

fn whole_batches(optimizer: Optimizer, steps: u32) -> Settings {
    Settings::new(optimizer).batch(7).replicas(3).epochs(steps)
}

fn part<'a>(model: &Model, weights: &'a [f32], name: &str) -> &'a [f32] {
    &weights[model.parameters().get(name).unwrap().range.clone()]
}

#[test]
fn a_head_that_no_replica_used_is_left_exactly_as_it_was() -> Result<()> {
    let model = mixed(Optionals::On, true)?;
    // Head 0 is used in step 0, head 1 from then on, and head 2 only by the replica with row 3 in step 2.
    let data =
        Scripted(|step, row| [if (step, row) == (2, 3) { 2 } else { step.min(1) as usize }, row]);
    for optimizer in [DECAYING, Optimizer::sgd_with_momentum(0.1, 0.9)] {
        let after = |steps| {
            Ok::<_, tallygrad::Error>(
                trainer(&model, data.clone(), whole_batches(optimizer, 5))
                    .run_until(steps)?
                    .0
                    .weights,
            )
        };
        let states = (0..=4).map(after).collect::<Result<Vec<_>>>()?;
        let changes = |name| {
            Vec::from_iter(
                states
                    .windows(2)
                    .map(|pair| part(&model, &pair[0], name) != part(&model, &pair[1], name)),
            )
        };
        assert_eq!(changes("head0.weight"), [true, false, false, false]);
        assert_eq!(changes("head1.weight"), [false, true, true, true]);
        assert_eq!(changes("head2.weight"), [false, false, true, false]);
        assert_eq!(changes("trunk.weight"), [true; 4]);
    }
    Ok(())
}

#[test]
fn an_optional_tensor_trains_as_if_the_steps_without_it_had_not_happened() -> Result<()> {
    let mut g = builder();
    let ([x], labels) = (inputs(&mut g, [&[ANY, 2]]), g.input(TensorType::i32([ANY]))?);
    let (used, w) = (g.reduce_max(x, &[0, 1], false)?, g.parameter("w", [], Init::Constant(2.0))?);
    let loss = g.cond(used, |g| g.mul(w, w), |g| g.fill([], 0.0))?;
    let model = Model::new(&g, &[x], &[labels], loss, loss)?;
    for optimizer in [DECAYING, Optimizer::sgd_with_momentum(0.1, 0.9)] {
        let sometimes = trainer(
            &model,
            Scripted(|step, _| [usize::from(step % 3 == 2), 0]),
            whole_batches(optimizer, 12),
        )
        .run()?;
        let always = trainer(&model, Scripted(|_, _| [1, 0]), whole_batches(optimizer, 4)).run()?;
        assert!(sometimes.weights == always.weights && always.weights != [2.0]);
    }
    Ok(())
}

#[test]
fn an_embeddings_gradient_stays_sparse_and_equals_the_dense_one() -> Result<()> {
    let [sparse, dense] = [mixed(Optionals::On, true)?, mixed(Optionals::On, false)?];
    assert_eq!(sparse.executable().trainable(0).unwrap().form, Form::Rows { width: 3, lookups: 3 });
    assert_eq!(dense.executable().trainable(0).unwrap().form, Form::Dense);
    let data = Scripted(|step, row| [0, 10 + row / 2 + 10 * step as usize]);
    let train = |model, optimizer, steps| {
        trainer(model, data.clone(), whole_batches(optimizer, 3))
            .run_until(steps)
            .unwrap()
            .0
            .weights
    };

    for optimizer in [Optimizer::sgd(0.5), Optimizer::sgd(0.5).clipped(0.01)] {
        let (a, b) = (train(&sparse, optimizer, 3), train(&dense, optimizer, 3));
        assert!(a.iter().zip(&b).all(|(a, b)| (a - b).abs() < 1e-5));
        assert_ne!(
            part(&sparse, &a, "embedding"),
            part(&sparse, &train(&sparse, optimizer, 0), "embedding")
        );
    }
    // The second step looks up rows 0 and 20 to 23. Momentum and decay move no other.
    let [before, after] =
        [1, 2].map(|steps| part(&sparse, &train(&sparse, DECAYING, steps), "embedding").to_vec());
    assert!(
        (0..50)
            .filter(|row| before[3 * row..][..3] != after[3 * row..][..3])
            .eq([0, 20, 21, 22, 23])
    );
    Ok(())
}

#[test]
fn a_large_table_costs_no_gradient_memory() -> Result<()> {
    let memory = |rows| {
        let mut g = builder();
        let [x] = inputs(&mut g, [&[ANY, 2]]);
        let logits = g
            .cast(x, DType::I32)
            .and_then(|ids| g.embedding("words", ids, rows, 4))
            .and_then(|x| g.flatten(x))?;
        trainer(
            &Model::classifier(g, x, logits)?,
            Scripted(|_, row| [row; 2]),
            whole_batches(DECAYING, 1),
        )
        .memory()
    };
    let (small, large) = (memory(10)?, memory(1_000_000)?);
    assert_eq!(
        (small.gradients, small.sum, small.arenas),
        (large.gradients, large.sum, large.arenas)
    );
    Ok(())
}

#[test]
fn the_bits_are_the_same_on_any_threads_and_levels_in_both_layouts() -> Result<()> {
    let data = Scripted(|step, row| [(step as usize + row / 6) % 3, row * 3 % 5]);
    let settings = Settings::new(DECAYING.clipped(0.5)).batch(5).replicas(4).epochs(4);
    let expected =
        trainer(&mixed(Optionals::On, true)?, data.clone(), settings).threads(1).run()?.hash();
    for (simd, threads) in Simd::available().zip([2, 3, 4].into_iter().cycle()) {
        assert_eq!(
            trainer(&mixed(Optionals::Off, true)?, data.clone(), settings.simd(simd))
                .threads(threads)
                .run()?
                .hash(),
            expected
        );
    }
    Ok(())
}

#[test]
fn a_gather_index_out_of_range_poisons_the_step() -> Result<()> {
    let data = Scripted(|step, row| [0, if (step, row) == (1, 0) { 50 } else { 0 }]);
    let error =
        trainer(&mixed(Optionals::On, true)?, data, whole_batches(DECAYING, 3)).run().unwrap_err();
    assert!(
        error.to_string().ends_with(": the gather index 50 is not one of the table's 50 rows"),
        "{error}"
    );
    assert!(error.code() == Code::InvalidArgument && error.origin().is_some());
    Ok(())
}

#[test]
fn freezing_the_first_layer_keeps_its_bits_and_lowers_the_size() -> Result<()> {
    let [(frozen, small), (free, large)] = [Some("a"), None].map(|layer| {
        let mut g = builder();
        let [x] = inputs(&mut g, [&[ANY, WIDTH]]);
        let logits = g
            .dense("a", x, 64)
            .and_then(|x| g.relu(x))
            .and_then(|x| g.dense("ab", x, CLASSES))
            .unwrap();
        assert!(g.freeze("a.").is_err());
        layer.into_iter().for_each(|layer| g.freeze(layer).unwrap());
        let model = Model::classifier(g, x, logits).unwrap();
        let trainer = || {
            Trainer::new(model.executable(), model.parameters(), blobs(64), Settings::new(DECAYING))
        };
        let [before, after] = [0, 2].map(|steps| trainer().run_until(steps).unwrap().0.weights);
        let kept = model
            .parameters()
            .iter()
            .map(|parameter| before[parameter.range.clone()] == after[parameter.range.clone()]);
        (Vec::from_iter(kept), trainer().memory().unwrap())
    });
    assert_eq!((frozen, free), (vec![true, true, false, false], vec![false; 4]));
    assert!(
        small.arenas < large.arenas
            && small.optimizer * 10 < large.optimizer
            && small.gradients * 10 < large.gradients
    );
    Ok(())
}

#[test]
fn clipping_and_weight_decay_follow_their_formulas() -> Result<()> {
    let mut parameters = Parameters::new();
    parameters.add("w", [2], Init::Constant(10.0))?;
    let step = |optimizer| {
        let slope = from_fn(|batch| {
            batch.gradient.copy_from_slice(&[3.0, 4.0]);
            Ok(0.0)
        });
        let data = Examples::floats(1, vec![0.0; 4], vec![0; 4]).unwrap();
        Trainer::new(slope, &parameters, data, Settings::new(optimizer))
            .run()
            .map(|trained| trained.weights)
    };
    assert_eq!(step(Optimizer::sgd(1.0).clipped(2.5))?, [8.5, 8.0]);
    assert_eq!(step(Optimizer::sgd(1.0).clipped(6.0))?, [7.0, 6.0]);
    // Adam's first step is the rate, and the decay takes a quarter.
    assert!(step(Optimizer::adamw(0.5, 0.5))?.iter().all(|w| (w - 7.0).abs() < 1e-5));
    for bad in [
        Optimizer::sgd(1.0).clipped(0.0),
        Optimizer::sgd(1.0).clipped(f32::NAN),
        Optimizer::adamw(0.5, -0.1),
        Optimizer::adamw(0.5, 2.0),
    ] {
        assert_eq!(step(bad).unwrap_err().code(), Code::InvalidArgument);
    }
    Ok(())
}

#[test]
fn an_embedding_that_only_some_branches_use_stays_sparse() -> Result<()> {
    let mut g = builder();
    let ([x], labels) = (inputs(&mut g, [&[ANY, 2]]), g.input(TensorType::i32([ANY]))?);
    let table = g.parameter("table", [20], Init::Constant(1.0))?;
    // Each feature is looked up, and counts only in the steps where it is not zero.
    let mut loss = g.fill([], 0.0)?;
    for column in 0..2 {
        let ids = g.slice(x, &[0, column], [ANY, 1])?;
        let found = g.cast(ids, DType::I32).and_then(|ids| g.gather(table, ids))?;
        let used = g.reduce_max(ids, &[0, 1], false)?;
        let term = g.cond(used, |g| g.reduce_mean(found, &[0, 1], false), |g| g.fill([], 0.0))?;
        loss = g.add(loss, term)?;
    }
    let model = Model::new(&g, &[x], &[labels], loss, loss)?;
    let data = Scripted(|step, row| [[0, 0], [1 + row % 2, 0], [0, 7], [9, 11]][step as usize]);
    let after = |steps| {
        trainer(&model, data.clone(), whole_batches(DECAYING.clipped(9.0), 4))
            .run_until(steps)
            .unwrap()
            .0
            .weights
    };
    let states = Vec::from_iter((0..=4).map(after));
    let changed = states
        .windows(2)
        .map(|pair| Vec::from_iter((0..20).filter(|&row| pair[0][row] != pair[1][row])));
    assert_eq!(Vec::from_iter(changed), [vec![], vec![1, 2], vec![7], vec![9, 11]]);
    Ok(())
}
