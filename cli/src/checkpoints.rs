//! `--checkpoint` and `--resume`: which file a run goes on from, and where it saves its state.

use std::{
    fs::{self, File},
    io::{Read, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use tallygrad::train::Watch;

use crate::{
    binary,
    files::{self, Destination},
    output::note,
    rescue::{explained, rescue},
};

/// The bytes that a checkpoint starts with.
pub const MAGIC: &[u8; 4] = b"TGCK";

#[derive(Args, Clone)]
pub struct CheckpointFlags {
    /// Save the run's state to this file as it goes, at its end, and on Ctrl-C
    ///
    /// If the disk fills up, the earlier checkpoint stays, and the run goes on with a warning. If
    /// the last one cannot be written, it is kept elsewhere, as the model of --out is.
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// How often to save it
    ///
    /// It is saved less often if saving would take over a tenth of the time.
    #[arg(long, value_name = "SECONDS", default_value_t = 1.0, value_parser = crate::values::positive)]
    checkpoint_every: f32,
    /// Leave the frozen weights out of it, so that reading it needs the same --model and --init
    ///
    /// --resume then takes them from the same flags, and --init CHECKPOINT from the model file or
    /// the seed.
    #[arg(long)]
    pub lean_checkpoints: bool,
    /// Go on from a checkpoint, and keep saving to it [default: that of --checkpoint, if it exists yet]
    ///
    /// Without --checkpoint, the file must exist. The run may have other threads, more epochs, or
    /// the same table saved in another form, and --metrics keeps the earlier epochs' lines. Any
    /// other difference in the job is refused by name, and no file changes.
    #[arg(long, value_name = "FILE")]
    resume: Option<Option<PathBuf>>,
}

/// Writes one run's checkpoints.
pub struct Saver {
    pub destination: Destination,
    /// Whether the file holds another run's checkpoint, which must not be lost.
    is_foreign: bool,
    /// Whether the file holds a checkpoint of this run.
    pub has_saved: bool,
    /// Whether the latest save in the course of the run failed.
    is_failing: bool,
    /// The bytes to reserve for each checkpoint.
    room: u64,
}

/// What writes a checkpoint, as often as it is called.
pub type Contents<'a> = &'a dyn Fn(&mut dyn Write) -> Result<()>;

impl CheckpointFlags {
    pub fn every(&self) -> Duration {
        Duration::try_from_secs_f32(self.checkpoint_every).unwrap_or(Duration::MAX)
    }

    /// The file to go on from.
    pub fn source(&self) -> Option<&Path> {
        self.resume.as_ref()?.as_deref().or(self.checkpoint.as_deref())
    }

    /// The checkpoint to go on from, with its path.
    pub fn load(&self) -> Result<Option<(&Path, Vec<u8>)>> {
        let path = match (&self.resume, &self.checkpoint) {
            (None, _) => return Ok(None),
            (Some(Some(path)), _) | (Some(None), Some(path)) => path,
            (Some(None), None) => bail!("--resume needs a file, or --checkpoint"),
        };
        // So one command serves for the first start and for every restart.
        if self.checkpoint.as_ref() == Some(path) && !path.exists() {
            note(format!(
                "{} does not exist yet, so the run starts from the beginning",
                path.display()
            ));
            return Ok(None);
        }
        let bytes =
            binary::read(path).with_context(|| format!("cannot resume from {}", path.display()))?;
        Ok(Some((path, bytes)))
    }

    /// Where checkpoints go, if anywhere. It is never one of the data's `inputs`.
    pub fn saver<'a>(&self, inputs: impl IntoIterator<Item = &'a Path>) -> Result<Option<Saver>> {
        let resumed = self.source();
        let Some(path) = self.checkpoint.as_deref().or(resumed) else { return Ok(None) };
        let destination = Destination::check(path, inputs)?;
        if resumed.is_some_and(|resumed| destination.is(resumed)) {
            return Ok(Some(Saver {
                has_saved: path.exists(),
                is_foreign: false,
                is_failing: false,
                room: 0,
                destination,
            }));
        }
        Saver::new(destination).map(Some)
    }
}

impl Saver {
    /// For a run that does not go on from this file.
    pub fn new(destination: Destination) -> Result<Self> {
        let (path, mut start) = (destination.path(), Vec::new());
        if let Ok(file) = File::open(path) {
            file.take(MAGIC.len() as u64).read_to_end(&mut start)?;
        }
        ensure!(
            start.is_empty() || start == MAGIC,
            "cannot write {}: it is not a checkpoint, and would be lost",
            path.display()
        );
        let is_foreign = !start.is_empty();
        Ok(Self { is_foreign, has_saved: false, is_failing: false, room: 0, destination })
    }

    /// Reserves the space for a checkpoint of a run of so many `epochs`.
    pub fn reserve(&mut self, watch: &Watch, epochs: u32) -> Result<()> {
        // Each takes a few bytes, and a run that stops by itself may be given billions.
        self.room = watch.checkpoint_len(epochs.min(1000)) as u64;
        self.destination.reserve(self.room)
    }

    /// Saves in the course of a run. The disk may have room again later, so a failure is only a
    /// warning, which is not repeated until a save has worked.
    pub fn save_or_warn(&mut self, contents: Contents<'_>, tell: impl Fn(String)) {
        let saved = self.save(contents, &tell);
        if let Some(error) = saved.as_ref().err().filter(|_| !self.is_failing) {
            tell(format!("warning: {error:#}; the run goes on"));
        }
        self.is_failing = saved.is_err();
        // If there is no room for the next one, that one says so.
        let _ = self.destination.reserve(self.room);
    }

    /// Saves for the last time. If that fails, the error says where the checkpoint is kept instead.
    pub fn finish(&mut self, contents: Contents<'_>) -> Result<()> {
        self.save(contents, note).map_err(|error| {
            let spare = rescue(self.destination.path(), &error, contents);
            explained(&error, "checkpoint", spare.as_deref())
        })
    }

    /// Anything that the user should know goes to `tell`.
    pub fn save(&mut self, contents: Contents<'_>, tell: impl Fn(String)) -> Result<()> {
        if self.is_foreign {
            // Forgetting --resume must not cost the hours that are in the file.
            let (path, old) =
                (self.destination.path(), files::suffixed(self.destination.path(), ".old"));
            // A rename needs no room, on the disk or in memory.
            let kept = if path.exists() { fs::rename(path, &old) } else { Ok(()) };
            kept.with_context(|| format!("cannot write {}", old.display()))?;
            tell(format!(
                "this run did not --resume, so the earlier checkpoint is kept as {}",
                old.display()
            ));
            self.is_foreign = false;
        }
        self.destination.write_with(contents)?;
        self.has_saved = true;
        Ok(())
    }
}
