//! Every measurement but that of candle, which takes minutes to compile.

use anyhow::{Result, bail};
use tallygrad_bench::{aggregate, growth, latency, train};

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["aggregate"] => aggregate::run(),
        ["latency"] => latency::run(),
        ["growth"] => growth::run(),
        ["train", model, batch, level, variant] => {
            train::speed(model, batch.parse()?, level, variant)
        }
        ["head", model, batch, epochs] => train::head(model, batch.parse()?, epochs.parse()?),
        ["memory", model, batch] => train::memory(model, batch.parse()?),
        ["predict", model] => train::predict(model),
        ["first-step"] => train::first_step(),
        _ => bail!("this program is for scripts/bench to run"),
    }
}
