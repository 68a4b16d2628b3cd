//! Turns Ctrl-C and SIGTERM into a request to stop, so that a run can save first.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use anyhow::{Context, Result};
use signal_hook::consts::SIGINT;

#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<AtomicUsize>);

/// The error that ends an interrupted run. The exit status is 128 plus its signal.
#[derive(Debug)]
pub struct Interrupted {
    pub signal: u8,
    pub message: String,
}

impl Interrupt {
    /// From now on the first signal is only noted. A second Ctrl-C ends the process at once.
    pub fn catch() -> Result<Self> {
        // Signals are the caller's own business.
        if let Some(caller) = crate::call::caller() {
            return Ok(caller.interrupt.clone());
        }
        let interrupt = Self::default();
        interrupt.listen().context("cannot catch Ctrl-C")?;
        Ok(interrupt)
    }

    #[cfg(unix)]
    fn listen(&self) -> Result<()> {
        use signal_hook::{consts::SIGTERM, flag};
        let pressed = Arc::new(std::sync::atomic::AtomicBool::new(false));
        flag::register_conditional_shutdown(SIGINT, 128 + SIGINT, pressed.clone())?;
        flag::register(SIGINT, pressed)?;
        flag::register_usize(SIGINT, self.0.clone(), SIGINT as usize)?;
        flag::register_usize(SIGTERM, self.0.clone(), SIGTERM as usize)?;
        Ok(())
    }

    /// This takes the console's events, since chaining the C runtime's signals crashes under Wine.
    #[cfg(windows)]
    fn listen(&self) -> Result<()> {
        let interrupt = self.clone();
        Ok(ctrlc::set_handler(move || match interrupt.signal() {
            None => interrupt.raise(),
            Some(_) => std::process::exit(128 + SIGINT),
        })?)
    }

    pub fn raise(&self) {
        self.0.store(SIGINT as usize, Ordering::SeqCst);
    }

    /// The signal that has come, if one has.
    pub fn signal(&self) -> Option<u8> {
        Some(self.0.load(Ordering::SeqCst) as u8).filter(|&signal| signal != 0)
    }
}

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Interrupted {}
