//! The flags of a federated run.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum, value_parser};
use tallygrad::{
    privacy::{Budget, Mechanism},
    train::Optimizer,
    wire::{Aggregate, Compression, Federation},
};

use crate::values::{fraction, positive, seconds};

/// The updates that a median or a trimmed mean has room for, unless the quorum is larger.
const KEPT: usize = 32;

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Federated mode")]
pub struct FederatedFlags {
    /// The rounds in the run [default: 20]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    rounds: Option<u32>,
    /// The steps that a worker takes in a round [default: --epochs over its data, which is then 1]
    ///
    /// Each round starts with a fresh --optimizer.
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..), conflicts_with = "epochs")]
    local_steps: Option<u32>,
    /// The workers to invite to a round, of which those beyond the quorum are spares [default: all, or with a median or a trimmed mean 32]
    #[arg(long, value_name = "N")]
    sample: Option<usize>,
    /// How long a round that has its --quorum waits for the others [default: 0]
    ///
    /// With a quorum below the number of workers and no grace, the slowest are left out of every round.
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    grace: Option<Duration>,
    /// What is done with the mean update [default: average]
    ///
    /// The optimizer takes the mean of old minus new weights as its gradient.
    #[arg(long, value_name = "NAME")]
    server_optimizer: Option<ServerOptimizer>,
    /// Its rate [default: 1, or 0.01 for adam, adamw and yogi]
    #[arg(long, value_name = "RATE", value_parser = positive)]
    server_lr: Option<f32>,
    /// How much of its mean update it keeps in each round, unless it is average [default: 0.9]
    #[arg(long, alias = "server-momentum", value_name = "SHARE", value_parser = fraction)]
    server_beta1: Option<f32>,
    /// The same for the mean square, in adam, adamw and yogi [default: 0.999, or 0.99 for yogi]
    #[arg(long, value_name = "SHARE", value_parser = fraction)]
    server_beta2: Option<f32>,
    /// What they add to the root of that [default: 1e-8, or 1e-3 for yogi]
    #[arg(long, alias = "server-eps", value_name = "NUMBER", value_parser = positive)]
    server_epsilon: Option<f32>,
    /// How workers shrink their updates: f16, int8, or topk:SHARE, such as topk:0.03
    ///
    /// f16 sends two bytes for each weight. int8 sends one, and a scale for each 256. topk sends six bytes
    /// for each of the largest changes, which are that share of all, up to 0.5. A worker adds what is left
    /// out to its next update, which takes it two more copies of the trained weights.
    #[arg(long, value_name = "HOW", value_parser = compression)]
    compress: Option<Compression>,
    /// How updates become one: mean, median, or trimmed[:SHARE], which leaves out 0.2 at each end [default: mean]
    ///
    /// Only the mean is weighted by rows. The other two keep a whole round: four bytes for each trained
    /// weight of each worker in --sample. The memory is printed before the run starts.
    #[arg(long, value_name = "HOW", value_parser = aggregate)]
    aggregate: Option<Aggregate>,
    /// Count no worker for more rows than this, however many it claims
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    max_rows: Option<u32>,
    /// Refuse an update with so many times the usual norm, and ten times the weights'; inf for none [default: 30]
    ///
    /// The usual norm is the median of the round before. A first round is judged by its own median, and is
    /// done again without such an update.
    #[arg(long, value_name = "FACTOR")]
    outliers: Option<f32>,
    /// Standardise the features by the means and variances of a --quorum of workers' rows
    ///
    /// The coordinator and the broker see those figures. It cannot go with --scale or --validate.
    #[arg(long, requires = "quorum", conflicts_with_all = ["scale", "validate"])]
    pub scale_by_sites: bool,
    /// Scale each worker's update down to at most this norm
    #[arg(long, value_name = "NORM", value_parser = positive)]
    pub clip_update: Option<f32>,
    /// Take only the round after so many, and leave the workers waiting; at --rounds, only give them the final weights
    #[arg(long, value_name = "DONE", conflicts_with_all = ["resume", "checkpoint"])]
    relay: Option<u32>,
    /// Secure aggregation: learn only the sum of each round's updates
    ///
    /// A round has at most 4,096 workers. Each number of an update, times its worker's rows, must be below
    /// 2^27, and is rounded to a multiple of 2^-24. A worker's --test figures stay with it.
    #[arg(long, requires = "quorum", conflicts_with = "outliers")]
    pub secure: bool,
    /// The fewest updates in a secure sum [default: two thirds of --quorum, and 3 if that allows]
    #[arg(long, value_name = "N", requires = "secure")]
    pub threshold: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum ServerOptimizer {
    #[value(alias = "sgd")]
    Average,
    Momentum,
    Adam,
    Adamw,
    Yogi,
}

impl FederatedFlags {
    pub fn federation(&self, quorum: Option<u32>) -> Result<Federation> {
        let grace = if quorum.is_some() { Duration::ZERO } else { Duration::MAX };
        let federation = Federation::new(self.rounds())
            .local_steps(self.local_steps.unwrap_or(0))
            .sample(self.kept(quorum).or(self.sample).unwrap_or(usize::MAX))
            .grace(self.grace.unwrap_or(grace))
            .aggregate(self.aggregate.unwrap_or(Aggregate::Mean))
            .max_rows(self.max_rows.unwrap_or(u32::MAX))
            .clip(self.clip_update.unwrap_or(f32::INFINITY));
        let federation = self.compress.into_iter().fold(federation, Federation::compress);
        let federation = self.relay.into_iter().fold(federation, Federation::relay);
        let federation = self.outliers.into_iter().fold(federation, Federation::outliers);
        self.with_optimizer(if self.scale_by_sites {
            federation.scale_by_sites()
        } else {
            federation
        })
    }

    fn rounds(&self) -> u32 {
        self.rounds.unwrap_or(20)
    }

    /// How a `budget` is spent on a `quorum` of sites.
    pub fn mechanism(&self, budget: Budget, quorum: Option<u32>) -> Result<Mechanism> {
        let sites =
            quorum.context("--epsilon needs --quorum, which is then the number of sites")? as usize;
        ensure!(
            self.grace.is_none() && self.max_rows.is_none() && self.outliers.is_none(),
            "--grace, --max-rows and --outliers cannot go with --epsilon, under which all who are sampled count alike"
        );
        Ok(budget.for_sites(self.sample.unwrap_or(sites), sites, self.rounds())?)
    }

    /// How many updates a round keeps, if it keeps them.
    pub fn kept(&self, quorum: Option<u32>) -> Option<usize> {
        let most = self.sample.unwrap_or(KEPT.max(quorum.unwrap_or(0) as usize));
        self.aggregate.filter(|&it| it != Aggregate::Mean).map(|_| most)
    }

    fn with_optimizer(&self, federation: Federation) -> Result<Federation> {
        use ServerOptimizer::*;
        let name = self.server_optimizer.unwrap_or(Average);
        ensure!(
            (name != Average || self.server_beta1.is_none())
                && (!matches!(name, Average | Momentum)
                    || self.server_beta2.or(self.server_epsilon).is_none()),
            "--server-beta1, --server-beta2 and --server-epsilon need a --server-optimizer that has them"
        );
        let (rate, beta2, epsilon) = match name {
            Average | Momentum => (1.0, 0.0, 0.0),
            Adam | Adamw => (0.01, 0.999, 1e-8),
            Yogi => (0.01, 0.99, 1e-3),
        };
        let (rate, beta1) = (self.server_lr.unwrap_or(rate), self.server_beta1.unwrap_or(0.9));
        let (beta2, epsilon) =
            (self.server_beta2.unwrap_or(beta2), self.server_epsilon.unwrap_or(epsilon));
        Ok(federation.optimizer(match name {
            Average => Optimizer::sgd(rate),
            Momentum => Optimizer::sgd_with_momentum(rate, beta1),
            Adam => Optimizer::adam_with(rate, beta1, beta2, epsilon),
            Adamw => Optimizer::adamw_with(rate, beta1, beta2, epsilon, 0.01),
            Yogi => return Ok(federation.yogi(rate, beta1, beta2, epsilon)),
        }))
    }
}

/// A name in any case, and perhaps a colon and a share or a percentage.
fn with_share(text: &str) -> Option<(String, Option<f32>)> {
    let Some((name, share)) = text.split_once([':', '=']) else {
        return Some((text.trim().to_ascii_lowercase(), None));
    };
    let share = match share.trim().strip_suffix('%') {
        Some(percent) => (percent.parse::<f64>().ok()? / 100.0) as f32,
        None => share.trim().parse().ok()?,
    };
    Some((name.trim().to_ascii_lowercase(), Some(share)))
}

fn compression(text: &str) -> Result<Compression, &'static str> {
    match with_share(text).as_ref().map(|(name, share)| (name.as_str(), *share)) {
        Some(("f16" | "fp16" | "float16", None)) => Ok(Compression::F16),
        Some(("int8", None)) => Ok(Compression::Int8),
        Some(("topk" | "top-k", Some(share))) => Ok(Compression::TopK(share)),
        _ => Err("expected f16, int8, or topk:SHARE, such as topk:0.03"),
    }
}

fn aggregate(text: &str) -> Result<Aggregate, &'static str> {
    match with_share(text).as_ref().map(|(name, share)| (name.as_str(), *share)) {
        Some(("mean", None)) => Ok(Aggregate::Mean),
        Some(("median", None)) => Ok(Aggregate::Median),
        Some(("trimmed", share)) => Ok(Aggregate::Trimmed(share.unwrap_or(0.2))),
        _ => Err("expected mean, median, trimmed, or trimmed:SHARE, such as trimmed:0.1"),
    }
}
