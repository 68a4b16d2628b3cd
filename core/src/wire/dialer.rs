//! When to connect to the broker, how long to keep at it, and which failures are final.

use core::{fmt, task::Poll, time::Duration};

use crate::{
    error::{Code, Error, Result},
    random::{Key, Stream},
    time::Instant,
};

/// The pause between attempts starts at the first, and doubles up to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// How long an attempt may take, and one that follows a failure. TLS on a slow link takes several round trips.
const ATTEMPTS: [Duration; 2] = [Duration::from_secs(10), Duration::from_secs(40)];
/// A connection that ends sooner than this after its attempt began has not ended the outage.
const STEADY: Duration = Duration::from_secs(5);

/// MQTT 5's reason codes.
mod reason {
    /// That of MQTT 3, from a broker that speaks nothing later.
    pub const OLD_VERSION: u8 = 1;
    pub const UNSPECIFIED: u8 = 0x80;
    pub const UNSUPPORTED_VERSION: u8 = 0x84;
    pub const BAD_LOGIN: u8 = 0x86;
    pub const NOT_AUTHORISED: u8 = 0x87;
    pub const UNAVAILABLE: u8 = 0x88;
    pub const BUSY: u8 = 0x89;
    pub const PACKET_TOO_LARGE: u8 = 0x95;
    pub const QUOTA_EXCEEDED: u8 = 0x97;
    pub const RATE_EXCEEDED: u8 = 0x9f;

    /// What a code means, and whether it can pass on a connection that was accepted.
    pub fn explain(code: u8) -> (&'static str, bool) {
        match code {
            0 => ("with no error", true),
            0x81 | 0x82 => ("a malformed packet or a protocol error", true),
            0x85 => ("the client id is not valid", false),
            BAD_LOGIN | NOT_AUTHORISED => ("not authorised", false),
            UNAVAILABLE | BUSY => ("it is busy or unavailable", true),
            0x8a => ("this client is banned", false),
            0x8b => ("it is shutting down", true),
            0x8c => ("it wants another way to log in", false),
            0x8d => ("the keep-alive ran out", true),
            0x8e => ("another connection has this client id", false),
            0x8f | 0x90 => ("it does not take the topic", false),
            PACKET_TOO_LARGE => ("a packet was too large; set a lower limit", false),
            0x93 | 0x96 | RATE_EXCEEDED => ("a rate was exceeded", true),
            QUOTA_EXCEEDED => ("a quota was exceeded", true),
            0x98 => ("by an administrator", true),
            0x99..=0x9b => ("it does not take the payload, the retain flag or the QoS", false),
            0x9c | 0x9d => ("it says to use another server", false),
            0xa0 => ("the connection has had its time", true),
            0xa2 => ("it takes no wildcards, which a coordinator needs", false),
            _ => ("it gives no reason", true),
        }
    }
}

/// Why a connection has ended, or could not be made. `T` is text, which becomes part of the error
/// where there is an allocator.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Fault<T> {
    /// The broker could not be reached, did not answer, or went away. It has the cause.
    Broken(T),
    /// The broker refused the connection, with an MQTT 5 reason code, and a cause for when that says nothing.
    Refused(u8, T),
    /// The broker ended a connection that it had accepted, with an MQTT 5 reason code.
    Disconnected(u8),
    /// The broker declined a subscription or a message, with a reason code that is not about the login, and the topic.
    Declined(u8, T),
    /// The broker does not let this login subscribe to this topic.
    MayNotSubscribe(T),
    /// The broker does not let this login publish to this topic.
    MayNotPublish(T),
    /// The broker's certificate is not trusted, for this reason.
    Untrusted(T),
    /// TLS failed for another reason, which is not that the connection broke.
    Tls(T),
    /// The host itself cannot make such a connection.
    Host(Error),
}

impl<T> Fault<T> {
    /// That of a subscription to `topic` which was refused with this reason `code`.
    pub fn of_subscription(code: u8, topic: T) -> Self {
        match code {
            reason::UNSPECIFIED | reason::NOT_AUTHORISED => Self::MayNotSubscribe(topic),
            _ => Self::Declined(code, topic),
        }
    }

    /// That of a message to `topic` which was refused with this reason `code`.
    pub fn of_message(code: u8, topic: T) -> Self {
        if code == reason::NOT_AUTHORISED {
            Self::MayNotPublish(topic)
        } else {
            Self::Declined(code, topic)
        }
    }
}

impl<T: fmt::Display> Fault<T> {
    /// The error, as far as it can be told with no allocator. Its code is `Closed` if another
    /// attempt could go better.
    fn brief(&self) -> Error {
        use reason::*;
        Error::out_of_turn(match self {
            Self::Broken(_) => return Error::new(Code::Closed, "it does not answer"),
            Self::Refused(UNAVAILABLE | BUSY | QUOTA_EXCEEDED | RATE_EXCEEDED, _) => {
                return Error::new(Code::Closed, "it cannot take the connection now");
            }
            Self::Host(error) => return error.clone(),
            Self::Disconnected(code) | Self::Declined(code, _) => match explain(*code) {
                (cause, true) => return Error::new(Code::Closed, cause),
                (cause, false) => cause,
            },
            Self::Refused(BAD_LOGIN | NOT_AUTHORISED, _) => {
                "it refused the login: the user name or the password is wrong, or is not authorised"
            }
            Self::Refused(OLD_VERSION | UNSUPPORTED_VERSION, _) => {
                "it does not speak MQTT 5, as Mosquitto does from 1.6"
            }
            Self::Refused(PACKET_TOO_LARGE, _) => "its limit on packets is too low",
            Self::Refused(..) => "it refused the connection",
            Self::MayNotSubscribe(_) => "this login may not subscribe to its topic",
            Self::MayNotPublish(_) => "this login may not publish to its topic",
            Self::Untrusted(_) => "its certificate is not trusted",
            Self::Tls(_) => "TLS failed",
        })
    }
}

impl<T: fmt::Display> fmt::Display for Fault<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Broken(cause) => cause.fmt(f),
            Self::MayNotSubscribe(topic) => write!(f, "this login may not subscribe to {topic}"),
            Self::MayNotPublish(topic) => write!(f, "this login may not publish to {topic}"),
            Self::Disconnected(code) => {
                write!(f, "it ended the connection: {} (reason {code:#04x})", self.brief())
            }
            Self::Declined(code, topic) => {
                write!(f, "it declined {topic}: {} (reason {code:#04x})", self.brief())
            }
            Self::Refused(
                reason::BAD_LOGIN
                | reason::NOT_AUTHORISED
                | reason::OLD_VERSION
                | reason::UNSUPPORTED_VERSION,
                _,
            )
            | Self::Host(_) => self.brief().fmt(f),
            Self::Refused(code @ reason::UNSUPPORTED_VERSION.., _) => {
                write!(f, "{}: {} (reason {code:#04x})", self.brief(), reason::explain(*code).0)
            }
            Self::Refused(_, cause) | Self::Untrusted(cause) | Self::Tls(cause) => {
                write!(f, "{}: {cause}", self.brief())
            }
        }
    }
}

/// Keeps a `Server` or a [`Client`](super::Client) connected. It decides, and the host does the I/O:
///
/// 1. When [`Dialer::poll_dial`] says so, the host connects and subscribes.
/// 2. It reports success to [`Dialer::handle_connected`], and a failure, then or at any later time,
///    to [`Dialer::handle_fault`].
/// 3. It goes on until [`Dialer::poll_outcome`] is ready, and sleeps no later than [`Dialer::poll_at`].
///
/// It never gives up on a broker that is merely away. The patience of the server or the client
/// bounds that wait, as it does a wait for the other side.
///
/// Native processes, JavaScript and firmware all follow this policy:
///
/// - The pause between attempts doubles from 50 ms to 2 s, and each client takes a random half to all of
///   it. Only a connection that lasts 5 s resets it.
/// - An attempt may take 10 s, or 40 s after a failure.
/// - It tries again if the broker cannot be reached, goes away, or says that it is unavailable, busy or
///   over a quota or a rate. Each outage is reported once.
/// - It fails at once, even in the middle of a run, for a reason that cannot pass: not authorised, banned,
///   a client id that another has, no wildcards, a forbidden topic, no MQTT 5, or a failure of TLS.
/// - When patience runs out, the error has the outage's latest cause too, if there is an allocator. No
///   worker is blamed for it.
/// - At the end of a run, the last frames get 5 s to leave, and the goodbye 5 s more.
#[derive(Clone, Debug)]
pub struct Dialer {
    /// `None` during an attempt, and while it is connected.
    dial_at: Option<Instant>,
    pause: Duration,
    /// When the latest attempt began, and whether it has succeeded.
    attempt: (Instant, bool),
    jitter: Key,
    /// Why it is not connected.
    outage: Option<Error>,
    /// When it stops waiting for the last frames to be sent.
    flush_until: Option<Instant>,
}

impl Dialer {
    /// How long the last frames may wait for room, and then how long the goodbye may take.
    pub const FLUSH: Duration = Duration::from_secs(5);

    /// A dialer that dials at once. `nonce` should differ between a broker's clients, so that they
    /// do not all come back at the same moment.
    pub fn new(nonce: u64) -> Self {
        Self {
            dial_at: Some(Instant::ZERO),
            pause: FIRST_PAUSE,
            attempt: (Instant::ZERO, false),
            jitter: Key::new(nonce, Stream::Redial),
            outage: None,
            flush_until: None,
        }
    }

    /// When [`Dialer::poll_dial`] or [`Dialer::poll_outcome`] will next have something new to say.
    pub fn poll_at(&self) -> Option<Instant> {
        self.dial_at.into_iter().chain(self.flush_until).min()
    }

    /// If it is time for an attempt to connect, gives the longest that this may take.
    pub fn poll_dial(&mut self, now: Instant) -> Option<Duration> {
        self.dial_at.take_if(|at| *at <= now)?;
        self.attempt = (now, false);
        Some(ATTEMPTS[usize::from(self.outage.is_some())])
    }

    /// The attempt has succeeded.
    pub fn handle_connected(&mut self) {
        (self.attempt.1, self.outage) = (true, None);
    }

    /// The attempt has failed, or the connection has ended. If that begins an outage, gives its
    /// cause, for the user to be told once. `broker` is how errors name the broker.
    ///
    /// Fails if another attempt would go no better: with `FailedPrecondition`, or the host's own code.
    pub fn handle_fault(
        &mut self,
        broker: impl fmt::Display,
        fault: Fault<impl fmt::Display>,
        now: Instant,
    ) -> Result<Option<Error>> {
        if self.attempt.1 && now.since(self.attempt.0) >= STEADY {
            self.pause = FIRST_PAUSE;
        }
        // From half to all of the pause.
        let share = 128 + self.jitter.bits(now.to_micros()) as u32 % 128;
        self.dial_at = Some(now + self.pause * share / 256);
        self.pause = LONGEST_PAUSE.min(2 * self.pause);

        let error = fault.brief().reworded(format_args!("the broker at {broker}: {fault}"));
        if error.code() != Code::Closed {
            return Err(error);
        }
        let is_news = self.outage.replace(error.clone()).is_none();
        Ok(is_news.then_some(error))
    }

    /// Passes on the `outcome` of the server or the client, once the host `has_sent_all` that it can
    /// or has had long enough to. If patience ran out during an outage, the error has that cause too.
    pub fn poll_outcome<T>(
        &mut self,
        outcome: Poll<Result<T>>,
        has_sent_all: bool,
        now: Instant,
    ) -> Poll<Result<T>> {
        let outcome = core::task::ready!(outcome);
        if !has_sent_all && now < *self.flush_until.get_or_insert(now + Self::FLUSH) {
            return Poll::Pending;
        }
        Poll::Ready(outcome.map_err(|error| match &self.outage {
            Some(outage) if error.code() == Code::DeadlineExceeded => {
                error.reworded(format_args!("{error}; {outage}"))
            }
            _ => error,
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::vec::Vec;

    const DOWN: Fault<&str> = Fault::Broken("no route");

    /// Jumps to the next attempt, and fails it. Gives the pause that follows, and whether it is news.
    fn fail(dialer: &mut Dialer) -> (Duration, bool) {
        let now = dialer.poll_at().unwrap();
        if let Some(before) = now.to_micros().checked_sub(1) {
            assert_eq!(dialer.poll_dial(Instant::from_micros(before)), None);
        }
        let limit = ATTEMPTS[usize::from(dialer.outage.is_some())];
        assert_eq!(dialer.poll_dial(now), Some(limit));
        assert_eq!((dialer.poll_dial(now + limit), dialer.poll_at()), (None, None));
        let news = dialer.handle_fault("b", DOWN, now).unwrap();
        (dialer.poll_at().unwrap().since(now), news.is_some())
    }

    #[test]
    fn pauses_double_and_an_outage_is_told_once_until_a_connection_lasts() {
        let mut dialer = Dialer::new(1);
        for most in [50, 100, 200, 400, 800, 1600, 2000, 2000].map(Duration::from_millis) {
            let (pause, is_news) = fail(&mut dialer);
            assert!((most / 2..most).contains(&pause), "{pause:?} of {most:?}");
            assert_eq!(is_news, most == FIRST_PAUSE);
        }
        for (lasts, most) in [(Duration::ZERO, LONGEST_PAUSE), (STEADY, FIRST_PAUSE)] {
            let now = dialer.poll_at().unwrap();
            dialer.poll_dial(now);
            dialer.handle_connected();
            assert!(dialer.handle_fault("b", DOWN, now + lasts).unwrap().is_some());
            assert!((most / 2..most).contains(&dialer.poll_at().unwrap().since(now + lasts)));
        }
    }

    #[test]
    fn clients_come_back_at_different_times() {
        let mut pauses: Vec<_> = (0..100).map(|nonce| fail(&mut Dialer::new(nonce)).0).collect();
        pauses.sort();
        pauses.dedup();
        assert!(pauses.len() > 50, "{}", pauses.len());
    }

    #[test]
    fn only_a_broker_that_is_away_or_busy_is_tried_again() {
        let code = |fault: Fault<&str>| {
            Dialer::new(0).handle_fault("b", fault, Instant::ZERO).err().map(|error| error.code())
        };
        let passing = (0x80..=0xff).filter(|&reason| code(Fault::Refused(reason, "")).is_none());
        assert!(passing.eq([0x88, 0x89, 0x97, 0x9f]));
        for fault in [Fault::MayNotSubscribe, Fault::MayNotPublish, Fault::Untrusted, Fault::Tls] {
            assert_eq!(code(fault("")), Some(Code::FailedPrecondition));
        }
        assert_eq!(code(Fault::Host(Error::exhausted(""))), Some(Code::ResourceExhausted));
        assert_eq!(code(DOWN), None);
    }

    #[test]
    fn the_outcome_waits_for_the_last_frames_but_not_for_ever() {
        let (mut dialer, start) = (Dialer::new(0), Instant::from_micros(7));
        dialer.poll_dial(start);
        assert!(dialer.poll_outcome::<()>(Poll::Pending, false, Instant::ZERO).is_pending());
        assert_eq!(dialer.poll_at(), None);

        let done = || Poll::Ready(Ok(()));
        assert!(dialer.poll_outcome(done(), false, start).is_pending());
        assert_eq!(dialer.poll_at(), Some(start + Dialer::FLUSH));
        assert!(dialer.poll_outcome(done(), true, start).is_ready());
        assert!(dialer.poll_outcome(done(), false, start + Dialer::FLUSH).is_ready());
    }

    #[cfg(feature = "alloc")]
    #[test]
    fn patience_that_runs_out_in_an_outage_names_the_latest_cause() {
        let message = |dialer: &mut Dialer, code| {
            let outcome = Poll::Ready(Err::<(), _>(Error::new(code, "it ended")));
            let Poll::Ready(Err(error)) = dialer.poll_outcome(outcome, true, Instant::ZERO) else {
                panic!("it has not failed")
            };
            std::format!("{error:?}")
        };
        let mut dialer = Dialer::new(0);
        dialer.handle_fault("b", Fault::Broken("reset"), Instant::ZERO).unwrap();
        fail(&mut dialer);
        assert_eq!(
            message(&mut dialer, Code::DeadlineExceeded),
            "DeadlineExceeded: it ended; the broker at b: no route"
        );
        assert_eq!(message(&mut dialer, Code::Failed), "Failed: it ended");
        dialer.handle_connected();
        assert_eq!(message(&mut dialer, Code::DeadlineExceeded), "DeadlineExceeded: it ended");
    }
}
