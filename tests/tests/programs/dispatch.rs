//! Replicas that run on peers with their own memory, some of which are lost.

use std::{task::Poll, time::Duration};

use tallygrad::{
    Code, Error, Heap, Instant, Result,
    launch::Status,
    outfeed::Discard,
    program::{Interpreter, Optionals},
    train::{Checkpoint, Dispatcher, Model, Order, Peer, Settings},
};

use crate::training::{DECAYING, Scripted, mixed, trainer};

const DATA: Scripted = Scripted(|step, row| [step as usize % 3, (7 * row + step as usize) % 50]);
const SETTINGS: Settings = Settings::new(DECAYING.clipped(0.5)).batch(5).replicas(3).epochs(3);
const START: Instant = Instant::ZERO;

struct Run {
    model: Model,
    dispatcher: Dispatcher<Interpreter<'static>, Scripted, Heap>,
    block: Vec<f32>,
}

impl Run {
    fn new(devices: usize) -> Result<Self> {
        let model = mixed(Optionals::On, true)?;
        let job = trainer(&model, DATA, SETTINGS).threads(devices).job()?;
        let dispatcher = Dispatcher::new(job, model.executable(), DATA)?;
        let mut block = vec![0.0; dispatcher.job().block_len()];
        model.parameters().initialise(0, &mut block[dispatcher.job().weights()])?;
        Ok(Self { model, dispatcher, block })
    }

    fn order(&mut self, peer: u32) -> Option<Order> {
        self.dispatcher.poll_order(peer, &mut self.block, START)
    }

    fn obey(&mut self, order: Order) -> Result<()> {
        self.obey_from(order, &self.block.clone())
    }

    /// `sent` is the block as it was when the order went out.
    fn obey_from(&mut self, order: Order, sent: &[f32]) -> Result<()> {
        let (program, rows) = (self.model.training(), self.dispatcher.job().most_rows());
        let mut peer = Peer::new(self.model.executable(), program.arguments(), rows)?;
        let mut there = vec![f32::NAN; peer.block_len()];
        peer.start(Order::from_words(order.to_words()))?;
        let arguments = self.dispatcher.arguments(order.id).unwrap();
        for (from, to) in arguments.into_iter().zip(peer.arguments()) {
            there[to].copy_from_slice(&sent[from]);
        }
        while peer.poll(&mut there, &mut Discard, 5_000)? != Status::Done {}
        for (to, from) in self.dispatcher.results(order.id).unwrap().into_iter().zip(peer.results())
        {
            self.block[to].copy_from_slice(&there[from]);
        }
        let progress = self.dispatcher.finish(order.id, Ok(peer.loss()), &mut self.block, START);
        assert_eq!(progress.map(|it| (it.device, it.replica)), Some((order.peer, order.replica)));
        Ok(())
    }

    fn failure(&self) -> Error {
        let Poll::Ready(Err(error)) = self.dispatcher.poll_outcome() else { panic!("it goes on") };
        error
    }
}

#[test]
fn lost_peers_and_restarts_do_not_change_the_weights() -> Result<()> {
    let expected = trainer(&mixed(Optionals::On, true)?, DATA, SETTINGS).run()?;
    for seed in 0..12 {
        let (mut random, devices) = (fastrand::Rng::with_seed(seed), 1 + seed as usize % 3);
        let (mut run, mut out) = (Run::new(devices)?, Vec::new());
        while run.dispatcher.poll_outcome().is_pending() {
            out.extend((0..random.u32(1..4)).filter_map(|peer| run.order(peer)));
            let order = out.swap_remove(random.usize(..out.len()));
            match random.u8(..10) {
                0 | 1 => {
                    let [dense, _] = run.dispatcher.results(order.id).unwrap();
                    run.block[dense].fill(f32::NAN);
                    run.dispatcher.lose(order.peer);
                    assert_eq!(
                        run.dispatcher.finish(order.id, Ok(0.0), &mut run.block, START),
                        None
                    );
                }
                2 => {
                    let (mut bytes, position) = (Vec::new(), run.dispatcher.position());
                    Checkpoint::encode(run.dispatcher.job(), position, &run.block, |piece| {
                        bytes.extend_from_slice(piece);
                        Ok::<_, Error>(())
                    })?;
                    (run, out) = (Run::new(devices)?, Vec::new());
                    let job = run.dispatcher.job();
                    let position = Checkpoint::load(&bytes)?.restore(job, &mut run.block)?;
                    run.dispatcher.resume(position, u32::MAX)?;
                }
                _ => run.obey(order)?,
            }
        }
        let Poll::Ready(outcome) = run.dispatcher.poll_outcome() else { unreachable!() };
        assert_eq!(outcome?.loss, expected.loss);
        assert_eq!(run.block[run.dispatcher.job().weights()], expected.weights, "seed {seed}");
    }
    Ok(())
}

#[test]
fn a_late_peer_is_named_and_a_replica_is_tried_a_bounded_number_of_times() -> Result<()> {
    let mut run = Run::new(1)?;
    run.dispatcher = run.dispatcher.lease(Duration::from_secs(1)).attempts(2);
    for peer in [4, 9] {
        assert_eq!(run.order(peer).map(|order| order.replica), Some(0));
        assert_eq!(run.order(peer), None);
        assert_eq!(run.dispatcher.handle_timeout(START), None);
        let expiry = run.dispatcher.poll_at().unwrap();
        assert_eq!(run.dispatcher.handle_timeout(expiry), Some(peer));
    }
    assert_eq!(
        run.failure().to_string(),
        "replica 0 on device 9: 2 workers were lost or late with it in step 0"
    );
    assert_eq!(run.order(1), None);
    Ok(())
}

#[test]
fn a_models_error_ends_the_run_and_so_does_having_no_peers() -> Result<()> {
    let mut run = Run::new(2)?;
    let order = run.order(7).unwrap();
    run.dispatcher.finish(order.id, Err(Error::new(Code::Failed, "no")), &mut run.block, START);
    assert_eq!(run.failure().to_string(), "replica 0 on device 7: no");

    let mut run = Run::new(2)?;
    run.dispatcher.advance(&mut run.block, START);
    run.dispatcher.handle_timeout(run.dispatcher.poll_at().unwrap());
    assert_eq!(run.failure().code(), Code::DeadlineExceeded);
    Ok(())
}

#[test]
fn rows_that_are_gathered_ahead_change_nothing_though_peers_are_lost() -> Result<()> {
    let (mut run, mut random, mut early) = (Run::new(3)?, fastrand::Rng::with_seed(1), 0);
    while run.dispatcher.poll_outcome().is_pending() {
        let (out, sent) =
            (Vec::from_iter((0..3).filter_map(|peer| run.order(peer))), run.block.clone());
        run.dispatcher.gather_ahead(&mut run.block);
        early += usize::from(run.block.iter().zip(&sent).any(|(a, b)| a.to_bits() != b.to_bits()));
        for order in out {
            if random.u8(..4) == 0 {
                run.dispatcher.lose(order.peer)
            } else {
                run.obey_from(order, &sent)?
            }
        }
    }
    let expected = trainer(&run.model, DATA, SETTINGS).run()?.weights;
    assert!(early > 3 && run.block[run.dispatcher.job().weights()] == expected, "{early}");
    Ok(())
}
