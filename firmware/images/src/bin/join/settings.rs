//! The run, the name and the login, as they are kept at the start of the flash.

use core::time::Duration;

use tallygrad_core::{Code, Error, Result};

/// The shard follows so many bytes of settings.
const BYTES: usize = 4096;

pub struct Settings {
    pub run: &'static str,
    pub name: &'static str,
    /// The user and the password.
    pub login: Option<(&'static str, &'static str)>,
    pub patience: Duration,
}

impl Settings {
    /// Reads five texts that each end with a zero byte, and gives the rest of the flash too.
    pub fn load(flash: &'static [u8]) -> Result<(Self, &'static [u8])> {
        let read = || {
            let (settings, rest) = flash.split_at_checked(BYTES)?;
            let mut texts = settings.split(|&byte| byte == 0).map(str::from_utf8);
            let mut next = || texts.next()?.ok();
            let (run, name, user, password) = (next()?, next()?, next()?, next()?);
            let login = (!user.is_empty()).then_some((user, password));
            let patience = Duration::from_secs(next()?.parse::<u32>().ok()?.into());
            Some((Self { run, name, login, patience }, rest))
        };
        read().ok_or(Error::new(Code::InvalidArgument, "the flash has no valid settings"))
    }
}
