//! A command that another program runs on a thread of its own, with data and a model that are in its memory.
//!
//! Its flags name those as they would files. On that thread, whatever would go to the terminal goes to the caller.

mod held;
mod own;

use std::{
    cell::RefCell,
    collections::BTreeMap,
    io,
    path::Path,
    sync::{
        Arc, Mutex, PoisonError,
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    thread,
    time::Duration,
};

use clap::Parser;
use tallygrad::{Code, Error, program::Parameters};
use tallygrad_data::Lent;
use tallygrad_onnx::Array;

pub use self::held::Held;
pub(crate) use self::own::{OwnFit, combine};
use crate::{
    command::{Cli, one_line},
    interrupt::{Interrupt, Interrupted},
};

/// What a flag can name in place of a file.
#[derive(Clone, Debug)]
pub enum Input {
    /// A model.
    Model(Held),
    /// Arrays, each with its name.
    Arrays(Vec<(String, Lent)>),
    /// A table, as CSV with commas, decimal points and a header.
    Table(Arc<str>),
}

/// A command, ready to start.
#[derive(Debug, Default)]
pub struct Call {
    /// The subcommand and its flags.
    pub arguments: Vec<String>,
    /// What those name.
    pub inputs: BTreeMap<String, Input>,
    /// Whether the caller answers [`Message::Fit`] for `join`, or [`Message::Combine`] for `serve`.
    pub has_own: bool,
}

/// What a command tells or asks its caller.
#[derive(Debug)]
pub enum Message {
    /// A line of stderr.
    Note(String),
    /// What would go to stdout.
    Output(String),
    /// The share of the training that is done, and how it goes.
    Progress(f64, String),
    /// The model that it has trained.
    Model(Held),
    /// A model's outputs.
    Array(Array),
    /// It asks for a round to be taken from these weights, with its number from 0 and its seed.
    Fit(Parameters, Vec<f32>, u32, u64),
    /// It asks for one update in place of these, which lie end to end. Each has a name and rows.
    Combine(Vec<(String, u32)>, Vec<f32>),
    /// It has ended.
    Done(Result<(), Error>),
}

/// The numbers that were asked for and, of a fit, its loss and its rows.
pub type Answer = (Vec<f32>, f32, u32);

/// A command that is under way. It is stopped when this is dropped.
#[derive(Debug)]
pub struct Running {
    messages: Mutex<Receiver<Message>>,
    answers: Sender<Answer>,
    interrupt: Interrupt,
}

/// A command's side of that.
pub(crate) struct Caller {
    call: Call,
    messages: Sender<Message>,
    answers: Mutex<Receiver<Answer>>,
    pub(crate) interrupt: Interrupt,
}

thread_local! {
    static CALLER: RefCell<Option<Arc<Caller>>> = const { RefCell::new(None) };
}

/// That of the command on this thread, unless it comes from the command line.
pub(crate) fn caller() -> Option<Arc<Caller>> {
    CALLER.with_borrow(Clone::clone)
}

/// Tells the caller, if there is one, and says whether there is.
pub(crate) fn tell(message: impl FnOnce() -> Message) -> bool {
    caller().inspect(|caller| caller.tell(message())).is_some()
}

/// What the caller has of this name.
pub(crate) fn input(name: &Path) -> Option<Input> {
    caller()?.call.inputs.get(name.to_str()?).cloned()
}

/// The caller, if it has a function of its own.
pub(crate) fn own() -> Option<Arc<Caller>> {
    caller().filter(|it| it.call.has_own)
}

impl Caller {
    pub(crate) fn tell(&self, message: Message) {
        // A caller that has gone has stopped the command too.
        drop(self.messages.send(message));
    }
}

/// An error of a command as one of the library's, with the first code that is among its causes.
pub fn coded(error: &anyhow::Error) -> Error {
    let code = error.chain().find_map(|cause| match cause.downcast_ref::<Error>() {
        Some(error) => Some(error.code()),
        None if cause.is::<Interrupted>() => Some(Code::Cancelled),
        None => cause.is::<io::Error>().then_some(Code::Failed),
    });
    Error::with_cause(code.unwrap_or(Code::InvalidArgument), format!("{error:#}"))
}

impl Call {
    /// Starts it. Fails if the system has no thread for it.
    pub fn start(self) -> io::Result<Running> {
        let ((sender, messages), (answers, receiver)) = (mpsc::channel(), mpsc::channel());
        let interrupt = Interrupt::default();
        let own = Caller {
            call: self,
            messages: sender,
            answers: receiver.into(),
            interrupt: interrupt.clone(),
        };
        let own = Arc::new(own);
        // A program's main thread has as much.
        thread::Builder::new().stack_size(8 << 20).spawn(move || {
            CALLER.set(Some(own.clone()));
            let arguments =
                ["tallygrad"].into_iter().chain(own.call.arguments.iter().map(|it| &**it));
            let parsed = Cli::try_parse_from(arguments).map_err(|error| {
                anyhow::anyhow!("{}", one_line(&error).trim_start_matches("error: "))
            });
            let outcome = parsed.and_then(|cli| crate::run(cli.command));
            // The inputs are given back before the caller goes on.
            let messages = own.messages.clone();
            drop((own, CALLER.take()));
            drop(messages.send(Message::Done(outcome.map_err(|error| coded(&error)))));
        })?;
        Ok(Running { messages: messages.into(), answers, interrupt })
    }
}

impl Running {
    /// The next message, or `None` after `timeout`.
    pub fn next(&self, timeout: Duration) -> Option<Message> {
        match self.messages.lock().unwrap_or_else(PoisonError::into_inner).recv_timeout(timeout) {
            Ok(message) => Some(message),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => {
                Some(Message::Done(Err(Error::new(Code::Panicked, "the command has panicked"))))
            }
        }
    }

    /// Answers the earliest question that is open.
    pub fn answer(&self, answer: Answer) {
        drop(self.answers.send(answer));
    }

    /// Does what Ctrl-C does.
    pub fn stop(&self) {
        self.interrupt.raise();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop();
    }
}
