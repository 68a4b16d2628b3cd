//! What the coordinator's user chooses.

use alloc::{boxed::Box, string::String, vec::Vec};
use core::{fmt, time::Duration};

use super::{Federation, Limits, epochs::Judge};
use crate::{
    error::{Error, Result},
    federation::{OwnCombine, PrivateMean, Update, secure::Primitives},
    train::{Dataset, Model, Scaling, Score, Settings, Validation},
    wire::annex::Annex,
};

pub(super) enum Kind {
    Synchronous(Box<dyn Dataset + Send>),
    Federated(Federation),
}

type Fill = Box<dyn FnOnce(&mut [f32]) -> Result<()> + Send>;

/// A run across machines, ready for a [`Server`](super::Server).
#[must_use]
pub struct Run {
    pub(super) name: String,
    pub(super) model: Model,
    pub(super) settings: Settings,
    pub(super) kind: Kind,
    pub(super) scaling: Option<Scaling<'static>>,
    pub(super) schema: String,
    pub(super) annex: Vec<u8>,
    pub(super) blank: Option<Box<dyn FnOnce() -> Result<Vec<u8>> + Send>>,
    pub(super) weights: Option<Fill>,
    pub(super) checkpoint: Option<Vec<u8>>,
    pub(super) validation: Option<(Validation, Judge)>,
    pub(super) private: Option<Box<dyn PrivateMean>>,
    pub(super) combine: Option<OwnCombine>,
    /// With the threshold, if one is chosen.
    pub(super) secure: Option<(&'static dyn Primitives, Option<usize>)>,
    pub(super) limits: Limits,
}

impl Run {
    /// A run on the coordinator's data, which ends on the same weights as a local one. Each order
    /// carries its rows, so workers need no data.
    pub fn synchronous(
        name: &str,
        model: &Model,
        settings: Settings,
        dataset: impl Dataset + Send + 'static,
    ) -> Self {
        Self::new(name, model, settings, Kind::Synchronous(Box::new(dataset)), 64)
    }

    /// A run on the workers' own data, on which each trains with `settings` in every round.
    pub fn federated(
        name: &str,
        model: &Model,
        settings: Settings,
        federation: Federation,
    ) -> Self {
        let staging = ((4 << 20) / model.parameters().elements().max(1)).clamp(4, 64);
        Self::new(name, model, settings, Kind::Federated(federation), staging)
    }

    fn new(name: &str, model: &Model, settings: Settings, kind: Kind, staging: usize) -> Self {
        Self {
            name: name.into(),
            model: model.clone(),
            settings,
            kind,
            scaling: None,
            schema: String::new(),
            annex: Annex::encode(model.parameters(), &[]),
            blank: None,
            weights: None,
            checkpoint: None,
            validation: None,
            private: None,
            combine: None,
            secure: None,
            limits: Limits {
                quorum: 1,
                deadline: Duration::from_secs(60),
                patience: Duration::from_secs(600),
                heartbeat: Duration::from_secs(1),
                members: 4096,
                staging,
            },
        }
    }

    /// The run's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Gives joiners the scaling that their features need.
    pub fn scaling(self, scaling: Scaling<'static>) -> Self {
        Self { scaling: Some(scaling), ..self }
    }

    /// Gives joiners some text about the data, such as the names of its columns and classes.
    pub fn schema(self, schema: impl Into<String>) -> Self {
        Self { schema: schema.into(), ..self }
    }

    /// Offers workers a `file` to keep the model in: an encoded model file whose weights are all zero. Only
    /// those that [ask for it](crate::wire::Client::blank_file) fetch it, and the zeros do not travel.
    pub fn blank_file(self, file: &[u8]) -> Self {
        Self { annex: Annex::encode(self.model.parameters(), file), blank: None, ..self }
    }

    /// The same with the file that `make` gives, once the run is known to fit in memory. It may be empty.
    pub fn blank_file_with(self, make: impl FnOnce() -> Result<Vec<u8>> + Send + 'static) -> Self {
        Self { blank: Some(Box::new(make)), ..self }
    }

    /// Starts from these weights, and not from the model's own initialisation.
    pub fn weights(self, weights: Vec<f32>) -> Self {
        self.weights_with(move |first| {
            if weights.len() != first.len() {
                let error = Error::invalid("the model has {} weights, not {}");
                return Err(error.numbers([first.len(), weights.len()]));
            }
            first.copy_from_slice(&weights);
            Ok(())
        })
    }

    /// Starts from the weights that `fill` writes, once the run is known to fit in memory.
    pub fn weights_with(
        self,
        fill: impl FnOnce(&mut [f32]) -> Result<()> + Send + 'static,
    ) -> Self {
        Self { weights: Some(Box::new(fill)), ..self }
    }

    /// Goes on from a [`Server::checkpoint`](super::Server::checkpoint). A lean one takes
    /// its frozen weights from the run's first weights.
    pub fn resume(self, checkpoint: Vec<u8>) -> Self {
        Self { checkpoint: Some(checkpoint), ..self }
    }

    /// Gives the weights to `score` after each epoch or federated round, follows the `validation`'s
    /// rules, and tells of it by an [`Event::Epoch`](super::Event::Epoch). The server answers nobody
    /// meanwhile. [`Model::score`] is the usual way to find a score, and an error ends the run.
    pub fn validate(
        self,
        validation: Validation,
        score: impl FnMut(&[f32]) -> Result<Score> + Send + 'static,
    ) -> Self {
        Self { validation: Some((validation, Box::new(score))), ..self }
    }

    /// Has `combine` write a federated round's update, in place of the federation's [aggregate](Federation::aggregate).
    /// It is given the workers' in the order of their names, so all are kept until then. The server answers nobody
    /// meanwhile, and an error ends the run.
    pub fn combine(
        self,
        combine: impl FnMut(&[Update<'_>], &mut [f32]) -> Result<()> + Send + 'static,
    ) -> Self {
        Self { combine: Some(Box::new(combine)), ..self }
    }

    /// Hides each site of a federated run in the weights, until the `account` is spent. The [quorum](Run::quorum)
    /// is then the number of sites that the account was [planned for](crate::privacy::Budget::for_sites), and its
    /// mechanism takes the place of the federation's sample, grace, clipping, outliers and weighting by rows.
    ///
    /// Each round invites every site with the mechanism's sampling rate, and waits for those until the
    /// deadline. Their updates are clipped, summed with noise, and divided by the expected sample, however
    /// many came. A round waits while fewer than half the sites are present. Workers are told a loss of 0.
    /// Medians, trimmed means, scaling by the sites and models with state are refused.
    #[cfg(feature = "privacy")]
    pub fn private(
        self,
        account: crate::privacy::Account,
        secret: &crate::privacy::Secret,
    ) -> Self {
        Self { private: Some(Box::new(crate::privacy::Sites::new(account, secret))), ..self }
    }

    /// Shows the coordinator and the broker only the sum of a federated round's updates, of at most 4,096 workers.
    /// Up to a third of those that have trained may drop out, as long as the `threshold` stays: by default two
    /// thirds of the [quorum](Run::quorum), and 3 if that allows. No update can be refused as an outlier.
    ///
    /// In a [private](Run::private) run, workers clip and the coordinator adds the noise, so it still learns
    /// the exact sum. The threshold is then at most the size that every round's sample reaches, but for a
    /// chance of a thousandth of delta. Add that chance to the delta that is reported.
    #[cfg(feature = "privacy")]
    pub fn secure(self, threshold: Option<usize>) -> Self {
        Self { secure: Some((&crate::privacy::Libraries, threshold)), ..self }
    }

    /// Sets how many workers must have joined before it starts, and how many updates a federated
    /// round needs: 1 by default.
    pub fn quorum(self, quorum: usize) -> Self {
        Self { limits: Limits { quorum, ..self.limits }, ..self }
    }

    /// Sets how long a federated round may take before it is tried again, or a replica before it is given
    /// to another worker: a minute by default. It starts again whenever one of their transfers moves.
    pub fn deadline(self, deadline: Duration) -> Self {
        Self { limits: Limits { deadline, ..self.limits }, ..self }
    }

    /// Sets how long it waits for its first quorum, for a round that has fallen short of that, or to hear
    /// from any worker: ten minutes by default.
    pub fn patience(self, patience: Duration) -> Self {
        Self { limits: Limits { patience, ..self.limits }, ..self }
    }

    /// Sets how often workers call: each second by default. One is lost after ten times that.
    pub fn heartbeat(self, heartbeat: Duration) -> Self {
        Self { limits: Limits { heartbeat, ..self.limits }, ..self }
    }

    /// Sets the most members at once: 4,096 by default.
    ///
    /// A server keeps a few hundred bytes for each, and looks over all of them twice in a heartbeat, on one
    /// thread. It reuses the places of those who have left, so a larger fleet can take turns. As an estimate
    /// that has not been run: if a million devices each contribute once a day and stay a minute, about 700 are
    /// connected at a time. With a million weights, each moves 8 MB, which is 93 MB/s at the server. Beyond
    /// that, add a tier of [relays](Federation::relay): a weighted mean of weighted means is the same mean, up
    /// to rounding.
    pub fn max_members(self, members: usize) -> Self {
        Self { limits: Limits { members, ..self.limits }, ..self }
    }

    /// Sets how many results can be on their way at once, each into a buffer the size of the model:
    /// by default as many updates as fit in 16 MiB, from 4 to 64, or up to 64 replicas.
    pub fn staging(self, staging: usize) -> Self {
        Self { limits: Limits { staging, ..self.limits }, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        const MOST: usize = 1 << 20;
        let Limits { quorum, deadline, patience, heartbeat, members, staging } = self.limits;
        Err(match self.kind {
            _ if !(1..=MOST).contains(&members) || !(1..=MOST).contains(&staging) => {
                Error::invalid("members and staging buffers must be 1 to {}").numbers([MOST])
            }
            _ if !(1..=members).contains(&quorum) => {
                Error::invalid("the quorum must be 1 to {}, the most members").numbers([members])
            }
            _ if deadline.is_zero() || patience.is_zero() => {
                Error::invalid("the deadline and the patience must be above zero")
            }
            _ if !(4..=3_600_000).contains(&heartbeat.as_millis()) => {
                Error::invalid("the heartbeat must be from 4 milliseconds to an hour")
            }
            Kind::Synchronous(_) if self.model.training().is_outline() => {
                Error::invalid("a synchronous run needs a model that is a program")
            }
            Kind::Synchronous(_) => return Ok(()),
            Kind::Federated(federation) => return federation.check(quorum),
        })
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("name", &self.name).finish_non_exhaustive()
    }
}
