//! Runs a case's operations on an accumulator with its guards off.

mod sparse;

use std::{collections::HashMap, task::Poll};

use serde_json::Value;
use tallygrad::{
    Code, Error, Heap, Result, Shape,
    accumulator::{
        Accumulator, Applied, Contribution, Dense, Reduction, Row, Sparse, Sum, Take, Ticket,
    },
    f16,
};

use super::{
    Failure,
    json::{self, Element},
};

/// A kind of sum that there are recordings of.
pub trait Recorded: Sum + Clone {
    fn declare(shape: Option<Shape>) -> Self;
    fn apply(
        to: &mut Accumulator<Self, Heap>,
        gradient: &Value,
        at: Contribution,
    ) -> Result<Result<Applied>, Failure>;
    fn check(&self, expected: &Value) -> Result<(), Failure>;
}

pub fn replay(case: &Value) -> Result<(), Failure> {
    match json::text(&case["config"]["dtype"])? {
        "f16" => replay_as::<f16>(case),
        "f32" => replay_as::<f32>(case),
        "f64" => replay_as::<f64>(case),
        other => Err(format!("unknown dtype {other}").into()),
    }
}

fn replay_as<T: Element>(case: &Value) -> Result<(), Failure> {
    let has_indices = |op: &Value| op["grad"].get("indices").is_some();
    if json::list(&case["ops"], Ok)?.into_iter().any(has_indices) {
        Player::<Sparse<Vec<T>, Vec<Row>>>::play(case)
    } else {
        Player::<Dense<Vec<T>>>::play(case)
    }
}

struct Player<K> {
    accumulator: Accumulator<K, Heap>,
    empty: K,
    tickets: HashMap<String, Ticket>,
}

impl<K: Recorded> Player<K> {
    fn play(case: &Value) -> Result<(), Failure> {
        let (config, ops) = (&case["config"], json::list(&case["ops"], Ok)?);
        let reduction = match json::text(&config["reduction"])? {
            "mean" => Reduction::Mean,
            "sum" => Reduction::Sum,
            other => return Err(format!("unknown reduction {other}").into()),
        };
        let empty = K::declare(json::optional_shape(&config["shape"])?);
        let accumulator = Accumulator::with_capacity(empty.clone(), ops.len(), 0)
            .reduction(reduction)
            .guards(false);
        let mut player = Self { accumulator, empty, tickets: HashMap::new() };
        for (index, op) in ops.into_iter().enumerate() {
            player.check(op).map_err(|failure| format!("op {index} ({}): {failure}", op["op"]))?;
        }
        Ok(())
    }

    fn check(&mut self, op: &Value) -> Result<(), Failure> {
        let outcome = self.perform(op)?;
        let status = match &outcome {
            Poll::Pending => "pending",
            Poll::Ready(Ok(())) => "ok",
            Poll::Ready(Err(error)) if error.code() == Code::InvalidArgument => "invalid_argument",
            Poll::Ready(Err(error)) if error.code() == Code::DeadlineExceeded => {
                "deadline_exceeded"
            }
            Poll::Ready(Err(error)) => return Err(error.clone().into()),
        };
        let (expected, count) = (op["status"].as_str().unwrap_or("ok"), self.accumulator.count());
        if status != expected || json::integer(&op["count"])? != i64::from(count) {
            return Err(format!(
                "expected {expected} and a count of {}, found {outcome:?} and {count}",
                op["count"]
            )
            .into());
        }
        Ok(())
    }

    fn perform(&mut self, op: &Value) -> Result<Poll<Result<()>>, Failure> {
        let ticket =
            self.tickets.get(&op["id"].to_string()).copied().ok_or("no such take was started");
        Ok(Poll::Ready(match json::text(&op["op"])? {
            "apply" => {
                let at = Contribution::at(json::integer(&op["local_step"])?);
                K::apply(&mut self.accumulator, &op["grad"], at)?.map(drop)
            }
            "set_global_step" => {
                self.accumulator.set_step(json::integer(&op["step"])?);
                Ok(())
            }
            "num_accumulated" => Ok(()),
            "take" => match self.start(op, false)? {
                Ok(ticket) => return self.poll(ticket, op),
                Err(error) => Err(error),
            },
            "take_start" => self.start(op, true)?.map(|ticket| {
                self.tickets.insert(op["id"].to_string(), ticket);
            }),
            "take_poll" => return self.poll(ticket?, op),
            "take_cancel" => {
                self.accumulator.cancel(ticket?);
                // The recordings could cancel only by a timeout, and so give that status.
                let timed_out = |error: Error| match error.code() {
                    Code::Cancelled => Error::new(Code::DeadlineExceeded, "cancelled"),
                    _ => error,
                };
                return Ok(self.poll(ticket?, op)?.map_err(timed_out));
            }
            other => return Err(format!("unknown op {other}").into()),
        }))
    }

    /// Takes that wait must swap, since more may be applied before they are polled.
    fn start(&mut self, op: &Value, waits: bool) -> Result<Result<Ticket>, Failure> {
        let count = u32::try_from(json::integer(&op["n"])?.max(0)).unwrap_or(u32::MAX);
        let take =
            if waits { Take::swapping(count, self.empty.clone()) } else { Take::in_place(count) };
        Ok(self.accumulator.take(take).map_err(Error::from))
    }

    fn poll(&mut self, ticket: Ticket, op: &Value) -> Result<Poll<Result<()>>, Failure> {
        Ok(match self.accumulator.poll_take(ticket) {
            Poll::Ready(Ok(round)) => {
                if op["status"] == "ok" {
                    round.check(&op["result"])?;
                }
                self.accumulator.give_back(round);
                Poll::Ready(Ok(()))
            }
            other => other.map(|taken| taken.map(drop).map_err(Error::from)),
        })
    }
}
