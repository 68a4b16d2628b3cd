//! Four threads send gradients, weighted by their example counts, and the main thread takes the mean.

use std::{thread, time::Duration};

use tallygrad::{
    Result,
    accumulator::{Applied, Contribution},
    blocking::Accumulator,
};

const TIMEOUT: Duration = Duration::from_secs(60);

/// Runs the example.
pub fn main() -> Result<()> {
    let accumulator = Accumulator::dense([2]);
    for sender in 0..4 {
        let accumulator = accumulator.clone();
        let examples = f64::from(sender + 1);
        let contribution = Contribution::at(0).sender(sender).weight(examples);
        thread::spawn(move || accumulator.apply(&[sender as f32, 1.0], contribution, TIMEOUT));
    }
    let round = accumulator.take(4, TIMEOUT)?;
    println!("step {}: the mean of {} is {:?}", round.step(), round.count(), round.values());
    assert_eq!(round.values(), [2.0, 1.0]);

    // A straggler is told which step to catch up with.
    let late = accumulator.apply(&[9.0, 9.0], Contribution::at(0), TIMEOUT)?;
    assert_eq!(late, Applied::Stale { current: 1 });

    // A take that times out says who is missing, and keeps what has come.
    accumulator.apply(&[1.0, 1.0], Contribution::at(1).sender(2), TIMEOUT)?;
    let error = accumulator.take(4, Duration::from_millis(1)).unwrap_err();
    println!("{error}");
    assert_eq!(error.shortfall().map(|shortfall| shortfall.missing()), Some(&[0, 1, 3][..]));
    Ok(())
}
