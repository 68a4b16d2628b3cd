//! The flags of differential privacy, which `train`, `serve` and `join` share.

mod ledger;
pub mod public;
pub mod record;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use tallygrad::{
    privacy::{Account, Budget, Mechanism, Secret},
    system_secret,
};

use crate::{
    binary,
    output::{count, note},
};

#[derive(Args)]
#[command(next_help_heading = "Privacy")]
pub struct PrivacyFlags {
    /// Train with differential privacy, and spend at most this, such as 3
    #[arg(long, value_name = "E")]
    epsilon: Option<f64>,
    /// The chance that this guarantee fails: well below 1 over the number of rows or sites, such as 1e-5
    #[arg(long, value_name = "D", requires = "epsilon")]
    delta: Option<f64>,
    /// Count each step in this file before taking it, so that starting again spends no more
    #[arg(long, value_name = "FILE", requires = "epsilon")]
    ledger: Option<PathBuf>,
    /// A secret file of at least 32 random bytes, which makes the run repeatable [default: new ones from the system]
    #[arg(long, value_name = "FILE", requires = "epsilon")]
    privacy_key: Option<PathBuf>,
}

/// What those flags come to.
pub struct Privacy<'a> {
    pub budget: Budget,
    pub secret: Secret,
    ledger: Option<&'a Path>,
}

impl PrivacyFlags {
    /// The files that no output may replace.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.ledger.iter().chain(&self.privacy_key).map(PathBuf::as_path)
    }

    /// The privacy that is asked for, if any is, with the norm that the `flag` gives to `clip` to.
    pub fn check(&self, flag: &str, clip: Option<f32>) -> Result<Option<Privacy<'_>>> {
        let Some(epsilon) = self.epsilon else { return Ok(None) };
        let Some((delta, clip)) = self.delta.zip(clip) else {
            bail!(
                "--epsilon is a privacy budget, and needs --delta and {flag}; Adam's is --adam-epsilon"
            );
        };
        let secret = match &self.privacy_key {
            Some(path) => Secret::new(&binary::read(path).context("--privacy-key")?)
                .context("--privacy-key")?,
            None => system_secret()?,
        };
        Ok(Some(Privacy {
            budget: Budget::new(epsilon, delta, clip)?,
            secret,
            ledger: self.ledger.as_deref(),
        }))
    }

    /// The same for a process that sends out what it finds as it goes, and so must have a ledger.
    pub fn check_recorded(&self, flag: &str, clip: Option<f32>) -> Result<Option<Privacy<'_>>> {
        let privacy = self.check(flag, clip)?;
        ensure!(
            privacy.is_none() || self.ledger.is_some(),
            "--epsilon needs --ledger FILE, which keeps what is spent if this is started again"
        );
        Ok(privacy)
    }
}

impl Privacy<'_> {
    /// The account of a `mechanism` whose steps are called `steps`, which is also described on stderr.
    pub fn open(&self, mechanism: Mechanism, steps: &str) -> Result<Account> {
        let account = match self.ledger {
            Some(path) => ledger::open(path, mechanism)
                .with_context(|| format!("--ledger {}", path.display()))?,
            None => Account::new(mechanism),
        };
        let Mechanism { sampling_rate, noise_multiplier, steps: most, .. } = mechanism;
        let left = count(most.saturating_sub(account.steps()) as usize);
        note(format!(
            "privacy: noise of {noise_multiplier:.3} times the clipping norm, at a sampling rate of {sampling_rate:.3e}, for {left} {steps}"
        ));
        Ok(account)
    }
}
