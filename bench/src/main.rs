//! Every measurement but that of candle, which takes minutes to compile.

use anyhow::{Result, bail};
use tallygrad_bench::{aggregate, growth, latency, train};

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["aggregate"] => aggregate::run(),
        ["latency"] => latency::run(),
        ["growth"] => growth::run(),
        ["train", model, data, variant] => train::speed(model, data.as_ref(), variant),
        ["first-step", data] => train::first_step(data.as_ref()),
        _ => bail!("this program is for scripts/bench to run"),
    }
}
