//! Differential privacy, of rows or of sites, and secure aggregation. `docs/privacy.md` says what each hides,
//! and from whom.
//!
//! A [`Budget`] is planned into a [`Mechanism`], and an [`Account`] counts the steps that are taken with
//! that. [`Private`] trains on rows with it, and `Run::private` averages sites. `Run::secure` shows the
//! coordinator only sums, of workers that [allow it](crate::wire::Client::allow_secure).
//!
//! A worker gives its [`Private`] to `Site::code`, or with no allocator to `Client::accept_code`. It and a
//! coordinator need a ledger: `Account::recorded`, or [`Account::kept`].
//!
//! # Method
//!
//! - Rows: Abadi et al., "Deep Learning with Differential Privacy" (2016), with Poisson sampling.
//! - Sites: McMahan et al., "Learning Differentially Private Recurrent Language Models" (2018), with the
//!   fixed denominator and equal weights.
//! - The accountant: Mironov, Talwar and Zhang, "Rényi Differential Privacy of the Sampled Gaussian
//!   Mechanism" (2019), converted as in Balle et al., "Hypothesis Testing Interpretations and Rényi
//!   Differential Privacy" (2020).
//! - The noise: the exact integer sampler of Canonne, Kamath and Steinke, "The Discrete Gaussian for
//!   Differential Privacy" (2020).
//! - Secure aggregation: Bonawitz et al. (2017) and Bell et al. (2020), as `federation/secure` describes.
//! - The cryptography is that of the dalek and RustCrypto crates. Shamir's scheme is over dalek's scalar
//!   field, so its secrets have 252 bits.
//!
//! Neighbouring data sets differ by one row or site that is added or removed. Each clipped vector is rounded
//! to integers whose norm is at most 2^22, and the sum and the noise are integers too, so floating point
//! comes only after the noise. The noise's key depends on the sum, so two different sums never get the same
//! noise.
//!
//! The accountant is that of the continuous Gaussian. The discrete one has the same moments at whole orders.
//! At other orders the two are taken to be equal, since its deviation is over a million.
//! `scripts/test privacy` holds epsilon to within 0.01% of Opacus's, for the same orders, at 300 settings.
//! To check a run with Opacus, in Python:
//!
//! ```text
//! from opacus.accountants import RDPAccountant
//!
//! accountant = RDPAccountant()
//! accountant.history = [(noise_multiplier, sampling_rate, steps)]
//! print(accountant.get_epsilon(delta))
//! ```

mod account;
mod accountant;
mod budget;
mod gaussian;
mod primitives;
mod rows;
mod secret;
#[cfg(feature = "alloc")]
mod sites;
mod sum;

pub(crate) use self::primitives::Libraries;
#[cfg(feature = "alloc")]
pub(crate) use self::sites::Sites;
pub use self::{
    account::{Account, Ledger},
    accountant::epsilon,
    budget::{Budget, Mechanism},
    rows::Private,
    secret::Secret,
};
