//! The flags that say how the weights are changed: the optimizer, its rate, and the loss.

use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum, value_parser};
use tallygrad::train::{Examples, Loss, Optimizer, Schedule, Settings};
use tallygrad_data::{Schema, Target};

use crate::values::{fraction, positive};

#[derive(Args, Clone)]
#[command(next_help_heading = "Training")]
pub struct TrainingFlags {
    /// How gradients change the weights
    #[arg(long, default_value = "adam", ignore_case = true)]
    optimizer: OptimizerName,
    /// The learning rate [default: 0.003 for adam and adamw; for sgd 0.1, or 0.01 in a regression]
    #[arg(long, value_name = "RATE", value_parser = positive)]
    lr: Option<f32>,
    /// How the rate falls: cosine[:EPOCHS], to zero, or step:EPOCHS[:FACTOR], to a tenth each time
    ///
    /// The cosine starts after the warm-up, and its EPOCHS are by default the run's. AdamW's decay
    /// follows the rate, as in PyTorch. In a federated run the schedule is for the coordinator's
    /// rate, and a round counts as a step and as an epoch.
    #[arg(long, value_name = "HOW", default_value = "constant", value_parser = schedule)]
    schedule: Schedule,
    /// The steps over which the rate first rises
    #[arg(long, alias = "warm-up", value_name = "STEPS", default_value_t = 0)]
    pub warmup: u32,
    /// The momentum of sgd [default: 0]
    #[arg(long, value_parser = fraction)]
    momentum: Option<f32>,
    /// How much of its mean gradient Adam keeps in each step [default: 0.9]
    #[arg(long, value_name = "SHARE", value_parser = fraction)]
    beta1: Option<f32>,
    /// The same for its mean squared gradient [default: 0.999]
    #[arg(long, value_name = "SHARE", value_parser = fraction)]
    beta2: Option<f32>,
    /// What Adam adds to the root of that [default: 1e-8]
    #[arg(long, alias = "eps", value_name = "NUMBER", value_parser = positive)]
    adam_epsilon: Option<f32>,
    /// The weight decay of adamw [default: 0.01]
    #[arg(long, value_name = "RATE", value_parser = positive)]
    weight_decay: Option<f32>,
    /// Scale each step's gradient down to at most this norm, or with --epsilon each row's
    #[arg(long, value_name = "NORM", value_parser = positive)]
    pub clip: Option<f32>,
    /// What each class's rows count for: balanced, a number for each class, or such as fall=10,walk=0.5
    ///
    /// Each row's loss is multiplied by its class's weight, and the mean is over the rows, as in
    /// Keras. balanced gives rows / (classes * the class's rows). In a multi-label model a weight
    /// is for the rows that have the label, like PyTorch's pos_weight, and balanced gives rows
    /// without / rows with.
    ///
    /// This and --label-smoothing hold for one run. They are refused for a model with a loss of its
    /// own, and for a file that has no graph.
    #[arg(long, alias = "class-weight", value_name = "WEIGHTS")]
    pub class_weights: Option<ClassWeights>,
    /// The share of each label to spread over all the classes
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, value_parser = fraction)]
    label_smoothing: f32,
    /// Rows in each step, over all replicas
    #[arg(long, value_name = "ROWS", default_value_t = 64, value_parser = value_parser!(u32).range(1..))]
    pub batch: u32,
    /// Passes over the training data [default: 20, or enough for 200 steps]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub epochs: Option<u32>,
    /// Parts that each batch is cut into, and so the most workers that can help; affects rounding
    #[arg(long, value_name = "N", default_value_t = Settings::DEFAULT_REPLICAS)]
    #[arg(value_parser = value_parser!(u32).range(1..=i64::from(Settings::MAX_REPLICAS)))]
    pub replicas: u32,
    /// The seed of the first weights, the shuffles and the held-out rows
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum OptimizerName {
    Adam,
    Adamw,
    Sgd,
}

#[derive(Clone)]
pub enum ClassWeights {
    Balanced,
    InOrder(Vec<f32>),
    Named(Vec<(String, f32)>),
}

impl TrainingFlags {
    pub fn check(&self) -> Result<()> {
        let is = |name| self.optimizer == name;
        ensure!(
            self.momentum.is_none() || is(OptimizerName::Sgd),
            "--momentum needs --optimizer sgd"
        );
        ensure!(
            self.weight_decay.is_none() || is(OptimizerName::Adamw),
            "--weight-decay needs --optimizer adamw"
        );
        ensure!(
            self.beta1.or(self.beta2).or(self.adam_epsilon).is_none() || !is(OptimizerName::Sgd),
            "--beta1, --beta2 and --adam-epsilon need --optimizer adam or adamw"
        );
        Ok(())
    }

    pub fn rate(&self, target: &Target) -> f32 {
        self.lr.unwrap_or(match (self.optimizer, target) {
            // A squared error's gradient has no bound, unlike a cross-entropy's.
            (OptimizerName::Sgd, Target::Regression { .. }) => 0.01,
            (OptimizerName::Sgd, _) => 0.1,
            _ => 0.003,
        })
    }

    pub fn settings(&self, rate: f32, epochs: u32) -> Settings {
        let (beta1, beta2) = (self.beta1.unwrap_or(0.9), self.beta2.unwrap_or(0.999));
        let adam = |decay| {
            Optimizer::adamw_with(rate, beta1, beta2, self.adam_epsilon.unwrap_or(1e-8), decay)
        };
        let optimizer = match self.optimizer {
            OptimizerName::Sgd => Optimizer::sgd_with_momentum(rate, self.momentum.unwrap_or(0.0)),
            OptimizerName::Adam => adam(0.0),
            OptimizerName::Adamw => adam(self.weight_decay.unwrap_or(0.01)),
        };
        Settings::new(self.clip.map_or(optimizer, |norm| optimizer.clipped(norm)))
            .schedule(self.schedule.warm_up(self.warmup))
            .batch(self.batch as usize)
            .epochs(epochs)
            .replicas(self.replicas)
            .seed(self.seed)
    }

    /// The loss for these training rows, and numbers that tell it from any other. The plain one has none.
    pub fn loss(&self, schema: &Schema, rows: Option<&Examples<'_>>) -> Result<(Loss, Vec<f32>)> {
        let (loss, smoothing) =
            (Loss::new().label_smoothing(self.label_smoothing), self.label_smoothing);
        let classes = [schema.classes(), schema.labels()].concat();
        let weights = match &self.class_weights {
            None => return Ok((loss, Vec::from_iter(Some(smoothing).filter(|&it| it > 0.0)))),
            Some(ClassWeights::Balanced) => {
                let rows = rows.context("--class-weights balanced needs --data")?;
                return Ok((loss.balanced(rows), vec![smoothing, -1.0]));
            }
            Some(ClassWeights::InOrder(weights)) => weights.clone(),
            // The model says why a regression has none.
            Some(ClassWeights::Named(_)) if classes.is_empty() => Vec::new(),
            Some(ClassWeights::Named(named)) => {
                by_name(named, &classes).context("--class-weights")?
            }
        };
        Ok((loss.class_weights(weights.clone()), [vec![smoothing], weights].concat()))
    }
}

/// A class that is not named has a weight of 1.
fn by_name(named: &[(String, f32)], classes: &[String]) -> Result<Vec<f32>> {
    const SHOWN: usize = 12;
    let mut weights = vec![None; classes.len()];
    for (name, weight) in named {
        let loosely = || classes.iter().position(|class| class.eq_ignore_ascii_case(name));
        let at =
            classes.iter().position(|class| class == name).or_else(loosely).with_context(|| {
                let more = if classes.len() > SHOWN { " and more" } else { "" };
                let known = classes[..classes.len().min(SHOWN)].join(", ");
                format!("there is no class \"{name}\"; the data has {known}{more}")
            })?;
        ensure!(weights[at].replace(*weight).is_none(), "\"{name}\" is given twice");
    }
    Ok(weights.into_iter().map(|weight| weight.unwrap_or(1.0)).collect())
}

impl FromStr for ClassWeights {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.trim().eq_ignore_ascii_case("balanced") {
            return Ok(Self::Balanced);
        }
        let number = |text: &str| text.trim().parse::<f32>().ok();
        let pair = |text: &str| {
            let (name, weight) = text.rsplit_once(['=', ':'])?;
            Some((name.trim().trim_matches(['"', '\'']).to_owned(), number(weight)?))
        };
        // Python's lists and dictionaries can be pasted.
        let items = || text.trim().trim_matches(['[', ']', '{', '}']).split(',');
        let in_order = items().map(number).collect::<Option<_>>().map(Self::InOrder);
        in_order.or_else(|| items().map(pair).collect::<Option<_>>().map(Self::Named)).ok_or(
            "expected balanced, numbers such as 1,10, or classes with theirs such as fall=10",
        )
    }
}

fn schedule(text: &str) -> Result<Schedule, &'static str> {
    let text = text.to_ascii_lowercase();
    let epochs = |text: &str| text.parse::<u32>().ok().filter(|&epochs| epochs > 0);
    let schedule = match Vec::from_iter(text.split([':', ',']).map(str::trim))[..] {
        ["constant" | "none"] => Some(Schedule::constant()),
        ["cosine"] => Some(Schedule::cosine(None)),
        ["cosine", over] => epochs(over).map(Schedule::cosine),
        ["step", every] => epochs(every).map(|every| Schedule::step(every, 0.1)),
        ["step", every, factor] => {
            epochs(every).zip(factor.parse().ok()).map(|(every, it)| Schedule::step(every, it))
        }
        _ => None,
    };
    schedule.ok_or("expected constant, cosine, cosine:EPOCHS, step:EPOCHS or step:EPOCHS:FACTOR")
}
