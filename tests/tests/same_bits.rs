//! The seed, the data and the replica count fix the weights, and nothing else changes them.

#[path = "programs/every_layer.rs"]
mod every_layer;

use std::{
    future::pending,
    pin::pin,
    task::{Context, Poll, Waker},
    thread,
    time::Duration,
};

use tallygrad::{
    Fixed, Heap, Instant, Simd, Trainer,
    launch::Status,
    outfeed::{Outfeed, WhenFull},
    sync::{NoopRawMutex, Session},
    train::{Coordinator, Examples, Job, Optimizer, Progress, Settings, WeightsHash, Worker},
};
use tallygrad_tests::fixtures::{blobs, hooked, model};

/// The last batch has 3 rows, so one replica sits it out.
const ROWS: usize = 63;
const SETTINGS: Settings =
    Settings::new(Optimizer::adam(0.01)).batch(30).replicas(4).epochs(3).seed(5);

fn hash(settings: Settings, threads: usize) -> WeightsHash {
    hooked(ROWS, settings, |_| Ok(())).threads(threads).run().unwrap().hash()
}

#[test]
fn on_any_number_of_threads_and_every_simd_level() {
    for optimizer in
        [Optimizer::adam(0.01), Optimizer::sgd(0.1), Optimizer::sgd_with_momentum(0.1, 0.9)]
    {
        let settings = Settings::new(optimizer).batch(30).replicas(4).epochs(3);
        let expected = hash(settings, 1);
        for (simd, threads) in
            Simd::available().flat_map(|simd| [1, 2, 3, 4, 9].map(|threads| (simd, threads)))
        {
            assert_eq!(
                hash(settings.simd(simd), threads),
                expected,
                "{optimizer:?} {simd:?} {threads}"
            );
        }
    }
}

#[test]
fn with_more_replicas_in_a_wave_than_one_kernel_call_adds() {
    let settings = SETTINGS.replicas(19);
    assert_eq!(hash(settings, 11), hash(settings, 1));
}

#[test]
fn with_random_delays_in_the_devices() {
    for (seed, threads) in [(1, 2), (2, 3), (3, 4), (4, 4)] {
        let delayed = hooked(ROWS, SETTINGS, move |frame| {
            thread::sleep(Duration::from_micros(
                fastrand::Rng::with_seed(frame.context.seed ^ seed).u64(0..3000),
            ));
            Ok(())
        });
        assert_eq!(delayed.threads(threads).run().unwrap().hash(), hash(SETTINGS, 1));
    }
}

#[test]
fn but_not_with_another_seed_or_replica_count() {
    assert_ne!(hash(SETTINGS.seed(6), 1), hash(SETTINGS, 1));
    assert_ne!(hash(SETTINGS.replicas(3), 1), hash(SETTINGS, 1));
}

/// A change here changes every trained model, and breaks the match with other releases and targets.
#[test]
fn from_one_release_and_target_to_the_next() {
    assert_eq!(
        hash(SETTINGS, 2).to_string(),
        "ff9193987cccf10bda72019ae732babf0ee8cc798ace2e01564cc9c1b32264b1"
    );
}

/// `wasm/test/builder.test.mjs` has the same hash.
#[test]
fn with_every_kind_of_layer() {
    let model = every_layer::model().unwrap();
    let features = Vec::from_iter((0..20 * 64).map(|at| (at * at % 61 - 30) as f32 / 16.0));
    let data = Examples::floats(64, features, Vec::from_iter((0..20).map(|at| at % 10)));
    let (data, settings) = (data.unwrap(), Settings::new(Optimizer::sgd(0.1)).batch(10).epochs(2));
    for (simd, threads) in Simd::available().zip([1, 2].into_iter().cycle()) {
        let trainer =
            Trainer::new(model.executable(), model.parameters(), data.clone(), settings.simd(simd));
        assert_eq!(
            trainer.threads(threads).run().unwrap().hash().to_string(),
            "6ca1fa31f9339cb39587f40df1816165b65079e4595eff72812ea7466dd3d6ea",
            "{simd:?}"
        );
    }
}

#[test]
fn when_polled_in_any_order_with_any_budget() {
    let (model, data) = (model(), blobs(ROWS));
    let expected = hooked(ROWS, SETTINGS, |_| Ok(())).run().unwrap();
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let job = Job::new(
            SETTINGS,
            model.parameters().elements(),
            &model.executable(),
            &data,
            random.u32(1..=4),
        )
        .unwrap();
        let mut block = vec![0.0; job.block_len()];
        model.parameters().initialise(5, &mut block[job.weights()]).unwrap();
        let mut outfeed = Outfeed::new([0; 40]);
        Progress::register(&mut outfeed, WhenFull::Stall).unwrap();
        let mut coordinator = Coordinator::<Heap>::new(job.clone()).unwrap();
        let mut workers: Vec<_> = (0..job.devices())
            .map(|_| Worker::new(job.clone(), model.executable(), &data))
            .collect();

        while coordinator.poll_outcome().is_pending() {
            let device = random.u32(0..job.devices());
            let worker = &mut workers[device as usize];
            if let Some(task) = coordinator.poll_task(device, Instant::ZERO) {
                worker.start(task);
            }
            let budget = [0, 700, 50_000][random.usize(0..3)];
            if worker.poll(&mut block, &mut outfeed.sink(device), budget) == Status::Stalled {
                outfeed
                    .receive(random.u32(0..job.devices()), &mut [0.0; Progress::ITEM_LEN])
                    .unwrap();
            }
            worker.report().into_iter().for_each(|report| coordinator.handle_report(report));
        }
        let Poll::Ready(Ok(outcome)) = coordinator.poll_outcome() else { panic!("the run failed") };
        assert_eq!((outcome.steps, outcome.loss), (9, expected.loss));
        assert_eq!(WeightsHash::of(&block[job.weights()]), expected.hash());
    }
}

#[test]
fn as_tasks_on_one_thread_with_fixed_tables() {
    let (model, data) = (model(), blobs(ROWS));
    let job =
        Job::new(SETTINGS, model.parameters().elements(), &model.executable(), &data, 2).unwrap();
    let mut block = vec![f32::NAN; job.block_len()];
    let session = Session::<NoopRawMutex, _, Fixed<20>>::new(
        job.clone(),
        &mut block,
        [0; 32],
        WhenFull::Drop,
    )
    .unwrap();
    session
        .with_block(|block| model.parameters().initialise(5, &mut block[job.weights()]))
        .unwrap()
        .unwrap();

    let device = async |device| {
        let mut worker = Worker::new(job.clone(), model.executable(), &data);
        session.run_device(device, &mut worker, 5_000, || Instant::ZERO).await;
    };
    let mut tasks = vec![Box::pin(device(0)), Box::pin(device(1))];
    let context = &mut Context::from_waker(Waker::noop());
    while !tasks.is_empty() {
        tasks.retain_mut(|task| task.as_mut().poll(context).is_pending());
    }
    let outcome = pin!(session.outcome(pending(), || Instant::ZERO)).poll(context);
    assert!(matches!(outcome, Poll::Ready(Some(Ok(_)))));
    assert_eq!(
        session.with_block(|block| WeightsHash::of(&block[job.weights()])).unwrap(),
        hash(SETTINGS, 1)
    );
}
