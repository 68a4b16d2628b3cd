//! State: tensors that the forward pass writes, and that no optimizer touches.

use tallygrad::{
    Code, Heap, Instant, Result, Trainer,
    launch::{Executable, Form, Frame, Status, Trainable},
    outfeed::Discard,
    program::{Init, Parameters},
    train::{Dispatcher, Examples, Optimizer, Peer, Settings},
};

use crate::training::DECAYING;

/// The weights are `a_frozen`, `b_mean` (state), `c_slope`, `d_count` (state) and `e_offset`.
/// It fits a line, keeps a running mean of the feature, and counts steps in units of `self.0`.
#[derive(Clone)]
struct Line(f32);

impl Executable for Line {
    fn trainable(&self, index: usize) -> Option<Trainable> {
        let form = *[Form::State, Form::Dense, Form::State, Form::Optional].get(index)?;
        Some(Trainable { weights: index + 1..index + 2, form })
    }

    fn poll(&mut self, frame: &mut Frame<'_, '_>, _: usize) -> Result<Status> {
        let [weights, xs, ys] = [0, 1, 2].map(|at| frame.arguments[at].as_f32().unwrap());
        let &[_, running, slope, count, offset] = weights else { panic!("{weights:?}") };
        let mean = |term: &dyn Fn(f32, f32) -> f32| {
            let terms = xs.iter().zip(ys).map(|(&x, y)| term(x, slope * x + offset - y));
            terms.sum::<f32>() / xs.len() as f32
        };
        let gradients = [mean(&|x, error| 2.0 * error * x), mean(&|_, error| 2.0 * error)];
        let state = [0.5 * running + 0.5 * mean(&|x, _| x), count + self.0];
        frame.outputs[0].as_f32()?.copy_from_slice(&[&gradients[..], &[1.0], &state].concat());
        frame.outputs[1].as_f32()?[0] = mean(&|_, error| error * error);
        Ok(Status::Done)
    }
}

const SETTINGS: Settings = Settings::new(DECAYING.clipped(0.5)).batch(5).replicas(3).epochs(3);

fn data() -> Examples<'static> {
    let xs = vec![0.1, 0.7, 1.3, 2.9, -1.1, 4.3, 5.9];
    let ys = Vec::from_iter(xs.iter().map(|x| 3.0 * x + 1.0));
    Examples::regression(1, xs, ys).unwrap()
}

fn trainer(line: Line, settings: Settings) -> Trainer<Line, Examples<'static>> {
    let mut parameters = Parameters::new();
    for name in ["a_frozen", "b_mean", "c_slope", "d_count", "e_offset"] {
        parameters.add(name, [1], Init::Constant(1.0)).unwrap();
    }
    Trainer::new(line, &parameters, data(), settings)
}

#[test]
fn state_is_the_replicas_mean_by_rows_and_takes_no_part_in_clipping_or_decay() -> Result<()> {
    // The replicas have 3, 2 and 2 rows, and the mean of all seven is 14.1 / 7.
    let settings = SETTINGS.batch(7).epochs(2);
    let weights = trainer(Line(1.0), settings).run()?.weights;
    assert!((weights[1] - (0.25 + 0.75 * 14.1 / 7.0)).abs() < 1e-6, "{weights:?}");
    assert_eq!([weights[0], weights[3]], [1.0, 3.0]);

    let large = trainer(Line(1024.0), settings).run()?.weights;
    assert_eq!([large[2], large[3], large[4]], [weights[2], 2049.0, weights[4]]);
    assert!(weights[2] > 1.0);
    Ok(())
}

#[test]
fn state_has_the_same_bits_on_any_devices_and_through_a_checkpoint() -> Result<()> {
    let expected = trainer(Line(0.1), SETTINGS).threads(1).run()?.hash();
    assert_eq!(trainer(Line(0.1), SETTINGS).threads(3).run()?.hash(), expected);
    let (_, checkpoint) = trainer(Line(0.1), SETTINGS).threads(3).run_until(3)?;
    assert_eq!(trainer(Line(0.1), SETTINGS).threads(2).resume(checkpoint).run()?.hash(), expected);
    Ok(())
}

#[test]
fn state_comes_back_from_peers_that_share_no_memory() -> Result<()> {
    let job = trainer(Line(0.1), SETTINGS).threads(2).job()?;
    let column = tallygrad::TensorType::f32([crate::ANY, 1]);
    let arguments = [tallygrad::TensorType::f32([5]), column, column];
    let mut peer = Peer::new(Line(0.1), arguments.into_iter(), job.most_rows())?;
    let mut dispatcher = Dispatcher::<_, _, Heap>::new(job, Line(0.1), data())?;
    let mut here = vec![0.0; dispatcher.job().block_len()];
    let mut there = vec![f32::NAN; peer.block_len()];
    here[..5].fill(1.0);
    while let Some(order) = dispatcher.poll_order(0, &mut here, Instant::ZERO) {
        peer.start(order)?;
        for (from, to) in dispatcher.arguments(order.id).unwrap().into_iter().zip(peer.arguments())
        {
            there[to].copy_from_slice(&here[from]);
        }
        assert_eq!(peer.poll(&mut there, &mut Discard, 1)?, Status::Done);
        for (to, from) in dispatcher.results(order.id).unwrap().into_iter().zip(peer.results()) {
            here[to].copy_from_slice(&there[from]);
        }
        dispatcher.finish(order.id, Ok(peer.loss()), &mut here, Instant::ZERO);
    }
    assert_eq!(here[..5], trainer(Line(0.1), SETTINGS).run()?.weights);
    Ok(())
}

#[test]
fn state_that_is_not_finite_ends_the_run() {
    let error = trainer(Line(f32::NAN), Settings::new(Optimizer::sgd(0.1))).run().unwrap_err();
    assert_eq!(error.code(), Code::NotFinite);
}
