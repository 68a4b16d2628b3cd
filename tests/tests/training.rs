//! What training computes, against plain arithmetic in f64.

use std::sync::{Arc, Mutex};

use tallygrad::{
    Code, Shape, Trainer, View, ViewMut, from_fn,
    launch::{Executable, Frame},
    program::{Init, Parameters},
    train::{Dataset, Examples, Optimizer, Rows, Settings},
};
use tallygrad_tests::fixtures::{WIDTH, blobs, hooked, model};

/// Each row's one feature is its own number.
fn numbered(rows: usize) -> Examples<'static> {
    Examples::floats(1, Vec::from_iter((0..rows).map(|row| row as f32)), vec![0; rows]).unwrap()
}

fn one_weight() -> Parameters {
    let mut parameters = Parameters::new();
    parameters.add("w", [1], Init::Constant(1.0)).unwrap();
    parameters
}

fn read(data: &Examples<'_>) -> Vec<f32> {
    let (rows, width) = (data.rows(), data.width());
    let (mut features, mut labels) = (vec![0.0; rows * width], vec![0; rows]);
    let columns = &mut [
        ViewMut::f32([rows, width], &mut features).unwrap(),
        ViewMut::i32([rows], &mut labels).unwrap(),
    ];
    data.gather(Rows::in_order(0..rows as u32), columns).unwrap();
    features
}

#[test]
fn uneven_and_short_batches_give_the_whole_batchs_gradient() {
    // Batches of 10, 10 and 3 rows, on replicas of 3, 3, 2, 2 and then 1, 1, 1, 0.
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let settings = Settings::new(Optimizer::sgd(0.5)).batch(10).replicas(4);
    let trainer = hooked(23, settings, move |frame| {
        let [weights, features, labels] = frame.arguments else { unreachable!() };
        let entry = (
            frame.context.step,
            weights.as_f32()?.to_vec(),
            features.as_f32()?.to_vec(),
            labels.as_i32()?.to_vec(),
        );
        log.lock().unwrap().push(entry);
        Ok(())
    });
    let last = trainer.threads(1).run().unwrap().weights;
    let seen = seen.lock().unwrap();
    assert_eq!(
        Vec::from_iter(seen.iter().map(|entry| entry.3.len())),
        [3, 3, 2, 2, 3, 3, 2, 2, 1, 1, 1]
    );

    for step in 0..3 {
        let parts = || seen.iter().filter(|entry| entry.0 == step);
        let before = &parts().next().unwrap().1;
        let after = seen.iter().find(|entry| entry.0 == step + 1).map_or(&last, |entry| &entry.1);
        let features: Vec<f32> = parts().flat_map(|entry| entry.2.clone()).collect();
        let labels: Vec<i32> = parts().flat_map(|entry| entry.3.clone()).collect();
        let (mut gradient, mut loss, mut arena) =
            (vec![0.0; before.len()], [0.0], vec![0.0; 1 << 16]);
        let arguments = [
            View::f32([before.len()], before),
            View::f32([labels.len(), WIDTH], &features),
            View::i32([labels.len()], &labels),
        ];
        let outputs =
            [ViewMut::f32([before.len()], &mut gradient), ViewMut::f32(Shape::SCALAR, &mut loss)];
        let (arguments, mut outputs) = (arguments.map(Result::unwrap), outputs.map(Result::unwrap));
        model().executable().run(&mut Frame::new(&arguments, &mut outputs, &mut arena)).unwrap();

        assert!(gradient.iter().any(|g| g.abs() > 0.05));
        for ((before, after), whole) in before.iter().zip(after).zip(gradient) {
            assert!(((before - after) / 0.5 - whole).abs() < 3e-7, "step {step}");
        }
    }
}

#[test]
fn the_optimizers_follow_their_formulas() {
    type Reference = fn(&mut [f64; 3], f64, i32);
    let cases: [(Optimizer, Reference); 3] = [
        (Optimizer::sgd(0.1), |[w, ..], g, _| *w -= 0.1 * g),
        (Optimizer::sgd_with_momentum(0.1, 0.9), |[w, m, _], g, _| {
            *m = 0.9 * *m + g;
            *w -= 0.1 * *m;
        }),
        (Optimizer::adam_with(0.1, 0.8, 0.99, 0.01), |[w, m, v], g, t| {
            (*m, *v) = (0.8 * *m + 0.2 * g, 0.99 * *v + 0.01 * g * g);
            *w -= 0.1 * (*m / (1.0 - 0.8_f64.powi(t)))
                / ((*v / (1.0 - 0.99_f64.powi(t))).sqrt() + 0.01);
        }),
    ];
    for (optimizer, reference) in cases {
        let bowl = from_fn(|batch| {
            batch.gradient[0] += 2.0 * (batch.weights[0] - 3.0);
            Ok(0.0)
        });
        let trained =
            Trainer::new(bowl, &one_weight(), numbered(5), Settings::new(optimizer).epochs(12))
                .run()
                .unwrap();
        let mut state = [1.0, 0.0, 0.0];
        for step in 1..=12 {
            let gradient = 2.0 * (state[0] - 3.0);
            reference(&mut state, gradient, step);
        }
        assert!((f64::from(trained.weights[0]) - state[0]).abs() < 1e-5, "{optimizer:?}");
    }
}

#[test]
fn each_epoch_has_every_row_once_in_a_new_order_and_reports_its_mean_loss() {
    let (seen, progress) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new(Vec::new())));
    let (log, feed) = (seen.clone(), progress.clone());
    let mean_row = from_fn(move |batch| {
        let rows = batch.columns[0].as_f32()?;
        log.lock().unwrap().extend(rows.iter().map(|&row| row as u32));
        Ok(rows.iter().sum::<f32>() / batch.rows as f32 + (batch.context.step / 3 * 100) as f32)
    });
    let settings =
        Settings::new(Optimizer::sgd(1.0)).batch(8).replicas(3).epochs(2).outfeed_bytes(28);
    let trainer = Trainer::new(mean_row, &one_weight(), numbered(21), settings).threads(2);
    let trained = trainer.on_progress(move |item| feed.lock().unwrap().push(item)).run().unwrap();
    assert_eq!((trained.steps, trained.samples), (6, 42));
    assert!((trained.loss - 110.0).abs() < 1e-4);

    let mut seen = seen.lock().unwrap();
    assert_ne!(seen[..21], seen[21..]);
    for epoch in seen.chunks_mut(21) {
        epoch.sort_unstable();
        assert!(epoch.iter().copied().eq(0..21));
    }
    let progress = progress.lock().unwrap();
    assert_eq!(progress.iter().map(|item| item.rows).sum::<u32>(), 42);
    let on_device_0 =
        progress.iter().filter(|item| item.device == 0).map(|item| (item.step, item.replica));
    assert!(on_device_0.eq((0..6).flat_map(|step| [(step, 0), (step, 2)])));
}

#[test]
fn a_split_has_each_row_once_and_standard_scaling_uses_only_its_own() {
    let (rest, held_out) = numbered(50).split(10, 7).unwrap();
    let mut all = [read(&rest), read(&held_out)].concat();
    assert_eq!((rest.rows(), all.is_sorted()), (40, false));
    all.sort_by(f32::total_cmp);
    assert_eq!(all, read(&numbered(50)));
    assert_ne!(read(&held_out), read(&numbered(50).split(10, 8).unwrap().1));

    let scaled = read(&rest.clone().scaled(rest.standard_scaling()).unwrap());
    assert!(scaled.iter().sum::<f32>().abs() < 1e-4);
    assert!((scaled.iter().map(|x| x * x).sum::<f32>() - 40.0).abs() < 1e-3);
    let constant = Examples::floats(1, vec![0.1; 3], vec![0; 3]).unwrap();
    assert_eq!(read(&constant.clone().scaled(constant.standard_scaling()).unwrap()), [0.0; 3]);
}

#[test]
fn glorot_weights_fill_their_range_and_biases_are_zero() {
    let model = model();
    let mut weights = vec![f32::NAN; model.parameters().elements()];
    model.parameters().initialise(1, &mut weights).unwrap();
    let of = |name| &weights[model.parameters().get(name).unwrap().range.clone()];
    let limit = (6.0 / (WIDTH + 128) as f32).sqrt();
    let (least, most) =
        of("dense0.weight").iter().fold((0.0, 0.0), |(a, b), &w| (w.min(a), w.max(b)));
    assert!((0.99..=1.0).contains(&(most / limit)) && (0.99..=1.0).contains(&(-least / limit)));
    assert_eq!(of("dense0.bias"), [0.0; 128]);
}

#[test]
fn impossible_settings_are_refused_before_anything_runs() {
    let good = Settings::new(Optimizer::sgd(0.1));
    let optimizers = [
        Optimizer::sgd(0.0),
        Optimizer::adam(f32::NAN),
        Optimizer::sgd_with_momentum(0.1, 1.0),
        Optimizer::adam_with(0.1, 0.9, 0.9, 0.0),
    ];
    let others = [
        good.batch(0),
        good.epochs(0),
        good.epochs(u32::MAX),
        good.replicas(0),
        good.replicas(1025),
    ];
    for settings in optimizers.map(Settings::new).into_iter().chain(others) {
        let error = hooked(9, settings, |_| panic!("it ran")).run().unwrap_err();
        assert_eq!(error.code(), Code::InvalidArgument, "{settings:?}");
    }
    let model = model();
    let narrow =
        Trainer::new(model.executable(), model.parameters(), numbered(4), good).run().unwrap_err();
    assert_eq!(narrow.to_string(), "argument 1: expected the shape [2, 37], found [2, 1]");
    let short = Trainer::new(model.executable(), model.parameters(), blobs(4), good)
        .weights(vec![0.0])
        .run();
    assert_eq!(short.unwrap_err().code(), Code::InvalidArgument);
}
