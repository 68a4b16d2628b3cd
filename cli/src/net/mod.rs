//! `tallygrad serve` and `tallygrad join`: training across machines.

mod board;
mod broker;
mod join;
mod serve;

use std::time::Duration;

pub use self::{
    join::{Join, join},
    serve::{Serve, serve},
};

/// How often a signal is looked for, and the table is drawn.
const TICK: Duration = Duration::from_millis(100);

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|&seconds: &f64| seconds >= 0.0);
    let seconds = seconds.ok_or("expected a number of seconds")?;
    Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}
