//! What a federated run asks of its workers beyond plain training. It is a section of the plan's export.
//!
//! The section has these words:
//!
//! 1. 0 for no compression, 1 for `f16`, 2 for `int8` or 3 for top-k.
//! 2. Top-k's share, as an f32.
//! 3. FedProx's mu, as an f32.
//! 4. Bit 0 if workers bring their own code, bit 1 for a survey, bit 2 for a secure run, and bit 3 if that
//!    is private too.
//!
//! A secure run adds its threshold, its largest circle, the most rows that count, and the clipping norm.
//! Workers of release 0.1 leave a run that has this section, and say why.

use super::{
    Compression,
    secure::{MOST_CIRCLE, Secrecy},
};
use crate::{
    envelope::Words,
    error::{Error, Result},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Rules {
    pub(crate) compression: Option<Compression>,
    /// FedProx's mu.
    pub(crate) proximal: f32,
    /// The program is an outline, and each worker has code of its own.
    pub(crate) needs_code: bool,
    /// Workers give their features' statistics, and another plan then follows.
    pub(crate) is_survey: bool,
    /// The coordinator is to learn only the sum.
    pub(crate) secrecy: Option<Secrecy>,
}

impl Rules {
    /// Those of an export that has no such section.
    pub(crate) const PLAIN: Self = Self {
        compression: None,
        proximal: 0.0,
        needs_code: false,
        is_survey: false,
        secrecy: None,
    };

    pub(crate) fn check(&self) -> Result<()> {
        Err(Error::invalid(match self.compression {
            Some(Compression::TopK(share)) if !(share > 0.0 && share <= 0.5) => {
                "the share of top-k must be above 0 and at most 0.5"
            }
            _ if !(0.0..=f32::MAX).contains(&self.proximal) => {
                "the proximal term must be finite and at least 0"
            }
            Some(_) if self.secrecy.is_some() => {
                "a secure run cannot compress, by top-k or otherwise: masks cover whole numbers"
            }
            _ if self.is_survey && self.secrecy.is_some() => {
                "a secure run cannot scale by the sites, whose statistics come in the clear"
            }
            _ if self.secrecy.is_some_and(|it| {
                it.threshold < 2 || !(2..=MOST_CIRCLE).contains(&(it.circle as usize))
            }) =>
            {
                "a secure run needs a quorum and a threshold of at least 2"
            }
            _ => return Ok(()),
        }))
    }

    /// There are no words for plain rules, so that the first release can follow those.
    #[cfg(feature = "alloc")]
    pub(crate) fn encode(&self) -> alloc::vec::Vec<u32> {
        let (kind, share) = match self.compression {
            None => (0, 0.0),
            Some(Compression::F16) => (1, 0.0),
            Some(Compression::Int8) => (2, 0.0),
            Some(Compression::TopK(share)) => (3, share),
        };
        let flags = u32::from(self.needs_code) | u32::from(self.is_survey) << 1;
        let mut words = alloc::vec![kind, f32::to_bits(share), self.proximal.to_bits(), flags];
        if let Some(Secrecy { threshold, circle, most_rows, clip, is_private }) = self.secrecy {
            words[3] |= 4 | u32::from(is_private) << 3;
            words.extend([threshold, circle, most_rows, clip.to_bits()]);
        }
        words.retain(|_| *self != Self::PLAIN);
        words
    }

    pub(crate) fn decode(words: Words<'_>) -> Result<Self> {
        let unknown = Error::invalid("the run has a rule that only a later release follows");
        let [kind, share, proximal, flags, threshold, circle, most_rows, clip] = words.record(0);
        let (clip, is_private) = (f32::from_bits(clip), flags & 8 != 0);
        let secrecy =
            (flags & 4 != 0).then_some(Secrecy { threshold, circle, most_rows, clip, is_private });
        let (len, most_flags) = if secrecy.is_some() { (8, 15) } else { (4, 3) };
        let compression = match kind {
            _ if words.len() != len || flags > most_flags => return Err(unknown),
            0 => None,
            1 => Some(Compression::F16),
            2 => Some(Compression::Int8),
            3 => Some(Compression::TopK(f32::from_bits(share))),
            _ => return Err(unknown),
        };
        let proximal = f32::from_bits(proximal);
        let rules = Self {
            compression,
            proximal,
            needs_code: flags & 1 != 0,
            is_survey: flags & 2 != 0,
            secrecy,
        };
        rules.check().map(|()| rules)
    }
}
