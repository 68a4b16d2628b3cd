//! Validation, early stopping and schedules, through breaks and resumes.

use std::{
    ops::ControlFlow,
    sync::{Arc, Mutex},
    time::Duration,
};

use tallygrad::{
    Trained, Trainer, from_fn,
    program::{Init, Interpreter, Parameters},
    train::{
        Checkpoint, Examples, Metric, Model, Optimizer, Schedule, Score, Settings, Validation,
        WeightsHash,
    },
    wire::{Event, Federation, Run},
};
use tallygrad_tests::{
    fixtures::{CLASSES, WIDTH, blobs},
    simulation::{Faults, RUN, World},
};

type Training = Trainer<Interpreter<'static>, Examples<'static>>;

fn model() -> Model {
    Model::mlp(WIDTH, &[8], CLASSES).unwrap()
}

fn settings(epochs: u32) -> Settings {
    Settings::new(Optimizer::adam(0.05)).batch(8).epochs(epochs)
}

fn trainer(settings: Settings) -> Training {
    let model = model().freeze_named(&["dense0.bias"]).unwrap();
    Trainer::new(model.executable(), model.parameters(), blobs(20), settings)
}

/// Its scores are these losses in turn, with each one's tenth as the accuracy.
fn scripted(validation: Validation, epochs: u32, losses: &[f64]) -> Training {
    let mut losses = Vec::from(losses).into_iter();
    let score =
        move |_: &[f32]| Ok(losses.next().map(|it| Score::new(it, Some(it / 10.0))).unwrap());
    trainer(settings(epochs)).validate(validation, score)
}

fn after(epochs: u32) -> Vec<f32> {
    trainer(settings(epochs)).run().unwrap().weights
}

#[test]
fn a_run_stops_without_gain_and_keeps_its_best_weights() {
    const LOSSES: [f64; 7] = [f64::NAN, 3.0, 2.0, 2.0, 4.0, 1.0, 1.5];
    let new = Validation::new;
    for (validation, epochs, kept) in [
        (new(), 7, None),
        (new().keep_best(true), 7, Some(6)),
        (new().stop_after(2), 5, Some(3)),
        (new().stop_after(2).keep_best(false), 5, None),
        (new().stop_after(3), 7, Some(6)),
        (new().stop_after(2).by(Metric::Accuracy), 4, Some(2)),
    ] {
        let trained = scripted(validation, 7, &LOSSES).run().unwrap();
        assert_eq!((trained.steps, trained.epochs.len()), (3 * epochs, epochs as usize));
        assert_eq!(trained.kept.map(|epoch| epoch.number), kept);
        assert_eq!(trained.weights, after(kept.unwrap_or(epochs)));
        assert_eq!(trained.epochs.last().unwrap().loss, trained.loss);
    }
    assert!(scripted(new().stop_after(0), 7, &LOSSES).run().is_err());
}

fn noise() -> Examples<'static> {
    let features = Vec::from_iter((0..12 * WIDTH).map(|at| (at * 37 % 11) as f32 / 5.0 - 1.0));
    Examples::floats(WIDTH, features, Vec::from_iter((0..12).map(|row| row % CLASSES as i32)))
        .unwrap()
}

fn overfitting() -> (Settings, Validation) {
    let schedule = Schedule::cosine(30).warm_up(4);
    (settings(30).schedule(schedule), Validation::new().stop_after(3).fingerprint(7))
}

fn validated(settings: Settings, validation: Validation) -> Training {
    trainer(settings).validate(validation, on_noise)
}

fn on_noise(weights: &[f32]) -> tallygrad::Result<Score> {
    Ok(model().score(weights, &noise())?.score())
}

#[test]
fn a_run_that_is_broken_at_any_step_ends_as_a_whole_one() {
    let (settings, validation) = overfitting();
    let facts = |it: Trained| (it.steps, it.loss, it.kept, it.epochs, it.weights);
    let (whole, last) = validated(settings, validation).run_until(u32::MAX).unwrap();
    assert!((12..90).contains(&whole.steps), "{}", whole.steps);
    for steps in 0..=whole.steps {
        let settings = settings.lean_checkpoints(steps % 2 == 1);
        let (_, bytes) = validated(settings, validation).threads(1).run_until(steps).unwrap();
        let resumed = validated(settings, validation).resume(bytes).run_until(u32::MAX).unwrap();
        assert!(steps % 2 == 1 || resumed.1 == last);
        assert_eq!(facts(resumed.0), facts(whole.clone()), "{steps}");
    }
    let stored = Checkpoint::load(&last).unwrap().settings();
    assert_eq!(validated(stored, validation).run().unwrap().weights, whole.weights);

    let longer = settings.schedule(Schedule::cosine(None).warm_up(4)).epochs(40);
    for (other, cause) in [
        (trainer(settings), "a run with validation"),
        (validated(settings, validation.fingerprint(8)), "other validation rows"),
        (validated(settings, validation.by(Metric::Accuracy)), "another metric"),
        (validated(longer, validation), "a cosine over 30 epochs, not 40"),
        (validated(settings.schedule(Schedule::constant()), validation), "another schedule"),
    ] {
        let error = other.resume(last.clone()).run().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn an_epochs_callback_can_take_a_checkpoint_and_end_the_run() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let run = |trainer: Training| {
        let seen = seen.clone();
        let trainer = trainer.on_epoch(move |epoch, run| {
            let mut bytes = Vec::new();
            run.write_checkpoint(&mut bytes).unwrap();
            assert_eq!(
                (run.weights(), &bytes),
                (&after(epoch.number)[..], &run.checkpoint().unwrap())
            );
            seen.lock().unwrap().push((epoch.number, bytes));
            if epoch.number == 2 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        trainer.run().unwrap().weights
    };
    assert_eq!(run(trainer(settings(4))), after(2));
    let checkpoint = seen.lock().unwrap()[1].1.clone();
    assert_eq!(run(trainer(settings(4)).resume(checkpoint)), after(4));
    assert_eq!(Vec::from_iter(seen.lock().unwrap().iter().map(|it| it.0)), [1, 2, 3, 4]);

    let error = trainer(settings(2)).on_epoch(|_, _| panic!("enough")).run().unwrap_err();
    assert_eq!(error.to_string(), "panicked: enough");
}

#[test]
fn each_step_has_its_schedules_rate() {
    let mut parameters = Parameters::new();
    parameters.add("w", [1], Init::Constant(0.0)).unwrap();
    let downhill = from_fn(|batch| {
        batch.gradient[0] = -1.0;
        Ok(0.0)
    });
    let schedule = Schedule::step(1, 0.5).warm_up(2);
    let settings = Settings::new(Optimizer::sgd(8.0)).batch(10).epochs(3).schedule(schedule);
    let trained = Trainer::new(downhill, &parameters, blobs(20), settings).run().unwrap();
    assert_eq!(trained.weights, [4.0 + 8.0 + 4.0 + 4.0 + 2.0 + 2.0]);
}

/// The epochs that a run across machines validates, and the weights that it ends on.
fn across_machines(run: impl Fn(&Model) -> Run + 'static) -> (usize, Vec<f32>) {
    let model = model().freeze_named(&["dense0.bias"]).unwrap();
    let run = move || run(&model).validate(overfitting().1, on_noise);
    let mut world = World::new(1, Faults::NONE, run).unwrap();
    world.add(Some(blobs(20)), |_| {});
    assert!(world.run_until(Duration::from_secs(3600), World::is_over), "{world:?}");
    let server = world.server.as_ref().unwrap();
    let told = world.events.iter().filter(|event| matches!(event, Event::Epoch(_))).count();
    assert_eq!(told, server.watch().epochs().len());
    assert_eq!(server.watch().kept().unwrap().number as usize, told - 3);
    let (worker, hash) = (&world.machines[0], WeightsHash::of(server.weights()));
    assert_eq!(worker.outcome().unwrap().unwrap().hash, Some(hash));
    assert_eq!(worker.client.as_ref().unwrap().weights(), Some(server.weights()));
    (told, server.weights().to_vec())
}

#[test]
fn a_run_across_machines_stops_early_too() {
    let (settings, validation) = overfitting();
    let local = validated(settings, validation).run().unwrap();
    let remote = across_machines(move |model| Run::synchronous(RUN, model, settings, blobs(20)));
    assert_eq!(remote, (local.epochs.len(), local.weights));
    let federated =
        move |model: &_| Run::federated(RUN, model, settings.epochs(1), Federation::new(30));
    assert!(across_machines(federated).0 < 30);
}
