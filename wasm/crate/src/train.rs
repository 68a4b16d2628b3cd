//! Both ends of training across workers. What travels is two ranges of `f32`s each way, which
//! JavaScript copies straight from and to these blocks.

use alloc::vec::Vec;
use core::{ops::Range, task::Poll, time::Duration};

use tallygrad_core::{
    Heap, Instant,
    launch::{Executable, Form, Frame, Signature, Status, Trainable},
    program::Interpreter,
    train::{self, Fillers, Job, Order, Settings},
};

use crate::{
    accumulator::Sums,
    call::{
        Elements, JsValue, List, Made, Mut, Ref, Reply, Result, Sent, bytes, exports, invalid,
        list, tuple, zeros,
    },
    examples::Data,
    host,
    program::{Items, Program},
};

/// What is trained: a program, or the user's own code with the ends of its tensors.
enum Trained {
    Program(Interpreter<'static>),
    Own(Vec<u32>),
}

impl Executable for Trained {
    fn arena_len(&self, signature: &Signature<'_>) -> Result<usize> {
        if let Self::Program(program) = self { program.arena_len(signature) } else { Ok(0) }
    }

    /// The user's own code may leave out any tensor's gradient, so for that every tensor is optional.
    fn trainable(&self, index: usize) -> Option<Trainable> {
        match self {
            Self::Program(program) => program.trainable(index),
            Self::Own(ends) => {
                let weights = *ends.get(index)? as usize..*ends.get(index + 1)? as usize;
                Some(Trainable { weights, form: Form::Optional })
            }
        }
    }

    fn start(&mut self) {
        if let Self::Program(program) = self {
            program.start();
        }
    }

    fn poll(&mut self, frame: &mut Frame<'_, '_>, budget: usize) -> Result<Status> {
        let Self::Program(program) = self else { unreachable!("JavaScript runs its own code") };
        program.poll(frame, budget)
    }
}

struct Shared;

impl Fillers for Shared {
    type Value = JsValue;
    type Sum = Sums;
}

pub struct Dispatcher {
    machine: train::Dispatcher<Trained, Data, Heap, Shared>,
    block: Vec<f32>,
}

pub struct Peer {
    machine: train::Peer<Trained>,
    block: Vec<f32>,
}

/// The address and the length of each range.
#[inline(never)]
fn places(block: &[f32], [a, b]: &[Range<usize>; 2]) -> Sent {
    let (a, b) = (&block[a.clone()], &block[b.clone()]);
    tuple![a.as_ptr().addr(), a.len(), b.as_ptr().addr(), b.len()]
}

exports!(
    /// With no program, `ends` are 0 and the end of each tensor in the weights.
    fn dispatcher_new(
        program: Option<Ref<Program>>,
        ends: Vec<u32>,
        data: Ref<Data>,
        weights: Elements<f32>,
        settings: Settings,
        deadline: Duration,
        lease: Duration,
        at_once: u32,
    ) -> Result<Made<Dispatcher>> {
        let trained = match program {
            Some(program) => Trained::Program(Interpreter::new(program.clone())),
            None => Trained::Own(ends),
        };
        let job = Job::new(settings.deadline(deadline), weights.len(), &trained, data, at_once)?;
        let machine = train::Dispatcher::new(job, trained, data.clone())?.lease(lease);
        let mut block = zeros(machine.job().block_len())?;
        block[machine.job().weights()].copy_from_slice(&weights);
        Ok(Made(Dispatcher { machine, block }))
    }

    /// The steps, the most rows in a replica and the samples of the whole run, and the steps so far.
    fn dispatcher_counts(it: Ref<Dispatcher>) -> Sent {
        let (job, done) = (it.machine.job(), it.machine.position().step());
        tuple![job.steps(), job.most_rows(), job.samples(job.steps()) as f64, done]
    }

    fn dispatcher_weights(it: Ref<Dispatcher>) -> Sent {
        bytes(&it.block[it.machine.job().weights()])
    }

    fn dispatcher_advance(it: Mut<Dispatcher>, now: Instant) {
        it.machine.advance(&mut it.block, now);
    }

    /// The words of an order.
    fn dispatcher_poll_order(it: Mut<Dispatcher>, peer: u32, now: Instant) -> Option<Sent> {
        Some(list(it.machine.poll_order(peer, &mut it.block, now)?.to_words().iter().copied()))
    }

    /// Where an order's arguments or its results are, unless its lease is over.
    fn dispatcher_places(it: Ref<Dispatcher>, id: u64, results: bool) -> Option<Sent> {
        let ranges = if results { it.machine.results(id) } else { it.machine.arguments(id) };
        Some(places(&it.block, &ranges?))
    }

    fn dispatcher_columns(it: Ref<Dispatcher>, id: u64) -> Sent {
        host::open();
        it.machine.columns(id, &it.block, |&column| column.send());
        host::close();
        Sent
    }

    /// The step's epoch, unless the lease was over or the loss is not finite.
    fn dispatcher_finish(it: Mut<Dispatcher>, id: u64, loss: f32, now: Instant) -> Option<u32> {
        Some(it.machine.finish(id, Ok(loss), &mut it.block, now)?.epoch)
    }

    fn dispatcher_lose(it: Mut<Dispatcher>, peer: u32) {
        it.machine.lose(peer);
    }

    fn dispatcher_poll_at(it: Ref<Dispatcher>) -> Option<Instant> {
        it.machine.poll_at()
    }

    fn dispatcher_handle_timeout(it: Mut<Dispatcher>, now: Instant) -> Option<u32> {
        it.machine.handle_timeout(now)
    }

    /// The last epoch's loss, once the run is over.
    fn dispatcher_poll_outcome(it: Ref<Dispatcher>) -> Result<Option<f32>> {
        Ok(match it.machine.poll_outcome()? {
            Poll::Ready(outcome) => Some(outcome.loss),
            Poll::Pending => None,
        })
    }

    fn peer_new(program: Ref<Program>, most_rows: usize) -> Result<Made<Peer>> {
        let executable = Trained::Program(Interpreter::new(program.clone()));
        let machine = train::Peer::new(executable, program.arguments(), most_rows)?;
        Ok(Made(Peer { block: zeros(machine.block_len())?, machine }))
    }

    /// Begins an order, and says where its arguments go.
    fn peer_start(it: Mut<Peer>, order: List<u32>) -> Result<Sent> {
        let words = order.try_into().map_err(|_| invalid("the order is damaged"))?;
        it.machine.start(Order::from_words(words))?;
        Ok(places(&it.block, &it.machine.arguments()))
    }

    /// Runs the order. Gives `[...items, loss, where its results are]`.
    fn peer_run(it: Mut<Peer>) -> Result<Sent> {
        host::open();
        while it.machine.poll(&mut it.block, &mut Items, usize::MAX)? != Status::Done {}
        it.machine.loss().send();
        places(&it.block, &it.machine.results());
        host::close();
        Ok(Sent)
    }
);
