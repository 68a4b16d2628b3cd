//! Whatever goes wrong on a device, the run ends and says what and where.

use std::{
    io,
    sync::{
        Arc, Barrier,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use tallygrad::{
    Batch, BoxError, Code, Error, Trainer, from_fn,
    train::{Examples, Optimizer, Settings},
};
use tallygrad_tests::fixtures::{WIDTH, blobs, hooked, model};

const SETTINGS: Settings = Settings::new(Optimizer::sgd(0.1)).batch(8).replicas(4).epochs(50);

/// The error of a run on two threads whose replica 3 calls `fault` in step 5.
fn failure(
    settings: Settings,
    fault: impl Fn(Batch<'_>) -> Result<f32, BoxError> + Clone + Send + 'static,
) -> Error {
    let faulty = from_fn(move |batch| {
        if (batch.context.step, batch.context.replica) == (5, 3) { fault(batch) } else { Ok(0.0) }
    });
    Trainer::new(faulty, model().parameters(), blobs(16), settings)
        .threads(2)
        .on_progress(drop)
        .run()
        .unwrap_err()
}

#[test]
fn an_error_keeps_its_cause() {
    let error = failure(SETTINGS, |_| Err(io::Error::other("the sensor is unplugged").into()));
    assert_eq!(error.to_string(), "replica 3 on device 1: the sensor is unplugged");
    assert_eq!((error.code(), error.origin().unwrap().device), (Code::Failed, 1));
    assert!(error.cause().unwrap().is::<io::Error>());
}

#[test]
fn a_panic_keeps_its_message() {
    let error = failure(SETTINGS, |batch| panic!("{} rows are too few", batch.rows));
    assert_eq!(error.to_string(), "replica 3 on device 1: panicked: 2 rows are too few");
    assert_eq!(error.code(), Code::Panicked);
}

#[test]
fn a_loss_gradient_or_sum_that_is_not_finite() {
    let gradient = |value: f32| {
        failure(SETTINGS, move |batch| {
            batch.gradient[9_000] = value;
            Ok(0.0)
        })
    };
    assert_eq!(
        failure(SETTINGS, |_| Ok(f32::INFINITY)).to_string(),
        "replica 3 on device 1: the loss of step 5 is not finite"
    );
    assert_eq!(
        gradient(f32::NAN).to_string(),
        "replica 3 on device 1: the gradient of step 5 is not finite"
    );
    assert!(
        gradient(f32::MAX).to_string().ends_with("the sum of the gradients of step 5 overflowed")
    );
}

#[test]
fn a_replica_that_never_returns_misses_the_deadline() {
    let gate = Arc::new(Barrier::new(2));
    let stuck = gate.clone();
    let error = failure(SETTINGS.deadline(Duration::from_secs(1)), move |batch| {
        stuck.wait();
        // The run is over, and its buffers are still there.
        batch.gradient.fill(1.0);
        Ok(0.0)
    });
    assert_eq!(error.to_string(), "replica 3 on device 1: it did not finish before the deadline");
    assert_eq!(error.code(), Code::DeadlineExceeded);
    gate.wait();
}

#[test]
fn an_error_does_not_wait_for_a_replica_that_is_stuck() {
    let trainer =
        hooked(16, SETTINGS.deadline(Duration::MAX), |frame| match frame.context.replica {
            0 => loop {
                std::thread::park();
            },
            _ => Err(Error::new(Code::Failed, "broken")),
        });
    assert_eq!(trainer.threads(2).run().unwrap_err().to_string(), "replica 1 on device 1: broken");
}

#[test]
fn a_label_out_of_range_is_named() {
    let (model, data) = (model(), Examples::floats(WIDTH, vec![0.0; WIDTH], vec![-4]).unwrap());
    let error =
        Trainer::new(model.executable(), model.parameters(), data, SETTINGS).run().unwrap_err();
    assert_eq!(
        error.to_string(),
        "replica 0 on device 0: the label -4 is not one of the 3 classes"
    );
}

#[test]
fn a_progress_callback_that_never_returns_misses_the_deadline() {
    let settings = SETTINGS.outfeed_bytes(64).deadline(Duration::from_millis(300));
    let trainer = hooked(16, settings, |_| Ok(())).on_progress(|_| {
        loop {
            std::thread::park();
        }
    });
    assert_eq!(trainer.run().unwrap_err().code(), Code::DeadlineExceeded);
}

#[test]
fn a_progress_callback_that_panics_loses_neither_the_weights_nor_later_items() {
    let calls = Arc::new(AtomicU32::new(0));
    let counter = calls.clone();
    let trainer = hooked(16, SETTINGS.epochs(2), |_| Ok(()));
    let trained = trainer
        .on_progress(move |_| assert!(counter.fetch_add(1, Ordering::Relaxed) != 3, "no plot"))
        .run()
        .unwrap();
    assert!(trained.progress_error.unwrap().to_string().ends_with("panicked: no plot"));
    assert_eq!(calls.load(Ordering::Relaxed), 16);
}
