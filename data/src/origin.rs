//! Where a file's bytes come from, so that they can be read again without being kept.

use std::{
    fmt,
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    sync::{Mutex, OnceLock, PoisonError},
};

use tallygrad_core::Result;

use crate::{
    file::{self, START, Unpacked},
    message::invalid,
};

pub enum Origin {
    /// They are unpacked already.
    Bytes(Vec<u8>),
    File(Mutex<File>),
    Pipe(Box<Pipe>),
}

/// What can be read only once. It is kept if it is wanted whole, and else passed on as it comes.
pub struct Pipe {
    start: Vec<u8>,
    rest: Mutex<Option<Unpacked<Box<dyn Read + Send>>>>,
    all: OnceLock<Result<Vec<u8>>>,
}

impl Origin {
    pub fn pipe(source: Box<dyn Read + Send>) -> Result<Self> {
        let (mut rest, mut start) = (file::unpack(source)?, Vec::new());
        // Lines of text are a table, and their writer may be waiting for an answer.
        let is_text = |start: &[u8]| start.contains(&b'\n') && start.iter().all(|&it| it >= b'\t');
        let mut piece = vec![0; 1 << 16];
        while start.len() < START && !is_text(&start) {
            match rest.read(&mut piece).map_err(invalid)? {
                0 => break,
                len => start.extend(&piece[..len]),
            }
        }
        Ok(Self::Pipe(Pipe { start, rest: Some(rest).into(), all: OnceLock::new() }.into()))
    }

    /// Whether a read may have to wait.
    pub fn is_live(&self) -> bool {
        matches!(self, Self::Pipe(pipe) if pipe.all.get().is_none())
    }

    /// Up to `len` of the first bytes, which are enough to show what kind of file it is.
    pub fn start(&self, len: usize) -> Result<Vec<u8>> {
        let source =
            if let Self::Pipe(pipe) = self { Box::new(&pipe.start[..]) } else { self.whole()? };
        let mut start = Vec::new();
        source.take(len as u64).read_to_end(&mut start).map_err(invalid)?;
        Ok(start)
    }

    /// Some whole lines from the start, without waiting for any.
    pub fn first_lines(&self) -> Result<Vec<u8>> {
        let mut lines = self.start(1 << 20)?;
        if let Some(end) = memchr::memrchr2(b'\n', b'\r', &lines) {
            // In UTF-16, a zero byte may follow.
            lines.truncate(end + 1 + usize::from(lines.get(end + 1) == Some(&0)));
        }
        Ok(lines)
    }

    /// All the bytes, as often as they are wanted.
    pub fn whole(&self) -> Result<Box<dyn Read + '_>> {
        Ok(match self {
            Self::Bytes(bytes) => Box::new(&bytes[..]),
            Self::File(file) => Box::new(file::unpack(Shared { file, at: 0 })?),
            Self::Pipe(pipe) => {
                let all = pipe.all.get_or_init(|| all(pipe.take(true)?));
                Box::new(&all.as_ref().map_err(Clone::clone)?[..])
            }
        })
    }

    /// The same, but a file that is plainly past a limit is refused at once.
    pub fn checked(&self) -> Result<Box<dyn Read + '_>> {
        if let Self::File(file) = self {
            file::check_len(&file.lock().unwrap_or_else(PoisonError::into_inner))?;
            file::unpack(Shared { file, at: 0 })?.probe()?;
        }
        self.whole()
    }

    /// All the bytes, however many, for a reader that keeps none. A pipe then has no more.
    pub fn once(&self) -> Result<Box<dyn Read + '_>> {
        match self {
            Self::File(file) => {
                let mut file = file::unpack(Shared { file, at: 0 })?;
                file.is_limited = false;
                Ok(Box::new(file))
            }
            Self::Pipe(pipe) if self.is_live() => Ok(Box::new(pipe.take(false)?)),
            _ => self.whole(),
        }
    }

    pub fn into_bytes(self) -> Result<Vec<u8>> {
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            Self::File(file) => {
                let file = file.into_inner().unwrap_or_else(PoisonError::into_inner);
                file::check_len(&file)?;
                all(file::unpack(Shared { file: &file.into(), at: 0 })?)
            }
            Self::Pipe(pipe) => all(pipe.take(true)?),
        }
    }
}

impl Pipe {
    fn take(&self, is_limited: bool) -> Result<impl Read + '_> {
        let rest = self.rest.lock().unwrap_or_else(PoisonError::into_inner).take();
        let mut rest = rest.ok_or_else(|| invalid("a pipe can be read only once"))?;
        rest.is_limited = is_limited;
        Ok(self.start.chain(rest))
    }
}

fn all(mut source: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.read_to_end(&mut bytes).map_err(invalid)?;
    Ok(bytes)
}

impl fmt::Debug for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Origin").finish_non_exhaustive()
    }
}

/// One reader's place in a file that others may be reading too.
struct Shared<'a> {
    file: &'a Mutex<File>,
    at: u64,
}

impl Read for Shared<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.at))?;
        file.read(buffer).inspect(|&len| self.at += len as u64)
    }
}
