//! Connects to the broker when the dialer says, and moves frames between it and the client.
//!
//! A serial port cannot tell that its other end has gone. So a frame now and then asks for an
//! acknowledgement, and the link starts again if none comes.
//! The broker and the coordinator may start later, or restart. minimq does not pass on the reason of a
//! DISCONNECT, so the board backs off after any.
//!
//! There is no TLS here. The protocol never sees the link, so a board's own TLS goes under it. Neither
//! of these ways has been run on a board:
//!
//! - minimq takes any stream with `embedded_io_async`'s `Read` and `Write`. Give it your open TLS
//!   session in place of the serial port, and open that again for each attempt. Check that your TLS
//!   library verifies the server, since some do not by default.
//! - With a modem that ends TLS itself and offers a transparent serial link, nothing needs to change.

use core::{convert::Infallible, task::Poll};

use board::{
    Uart, clock,
    console::{self, CONSOLE},
    uart,
};
use embassy_futures::{
    select::{Either, select},
    yield_now,
};
use embassy_time::{Duration, Instant, with_timeout};
use embedded_io_async::Read;
use minimq::{
    Buffers, ConfigBuilder, PeerError, PubError, Publication, QoS, ReasonCode, ResourceError,
    Session, TopicFilter, Will,
};
use tallygrad_core::{
    Code, Error, Result,
    wire::{self, Departure, Dialer, MIN_FRAME, Topics},
};

use crate::{settings::Settings, worker::Worker};

/// The largest packet, either way.
const PACKET: usize = 512;
/// minimq keeps room for a CONNECT, a packet that awaits its acknowledgement, and the next.
const OUTGOING: usize = 3 * PACKET;
const KEEPALIVE_SECONDS: u16 = 60;
/// How often it asks for an acknowledgement, and the least silence after which it gives up on one.
const PROBE: Duration = Duration::from_secs(2);
const SILENCE: Duration = Duration::from_secs(4);
/// The longest that it goes without giving the client the time.
const TICK: Duration = Duration::from_millis(20);

type Connection<'a, 'b> = minimq::Connection<'a, 'b, &'a mut Uart>;
type MqttError = minimq::Error<Infallible>;
type Fault = wire::Fault<&'static str>;

const SILENT: Fault = Fault::Broken("");

/// Runs the worker to its outcome. If the broker refuses it for good, it says so and exits.
pub async fn run(worker: &mut Worker, uart: &mut Uart, settings: &Settings) -> Result<Departure> {
    let (topics, name) = (Topics::new(settings.run)?, settings.name);
    let (from, to) = (topics.from(name)?, topics.to(name)?);
    let mut limit = topics.frame_limit(Some(name), PACKET)?;
    let (mut incoming, mut outgoing) = ([0; PACKET], [0; OUTGOING]);
    let (mut dialer, mut opening_limit) = (Dialer::new(console::nonce()), SILENCE);
    loop {
        let (outcome, now) = (worker.client.poll_outcome(), clock::now());
        if let Poll::Ready(outcome) = dialer.poll_outcome(outcome, true, now) {
            return outcome;
        }
        if dialer.poll_dial(now).is_none() {
            pause(worker.poll()).await;
            continue;
        }
        let will = worker.client.last_will();
        let buffers = Buffers::new(&mut incoming, &mut outgoing);
        let mut session = session(buffers, settings, &from, &will)?;
        // A serial port loses what it sends to nobody, so it waits only as long as the link seems to need.
        let (began, opening) =
            (Instant::now(), with_timeout(opening_limit, open(&mut session, uart, &to)));
        let ended = match select(opening, keep_time(worker)).await {
            Either::First(Ok(Ok(connection))) => {
                CONSOLE.text("connected as ").text(name).text("\n");
                dialer.handle_connected();
                // Opening took two round trips, and queues can add as many.
                let silence = SILENCE + began.elapsed() * 2;
                opening_limit = silence;
                let carried = carry(connection, worker, &from, &mut limit, silence).await;
                carried.map_err(|error| {
                    explain(error, |reason| Fault::of_message(reason.into(), "its topic"))
                })
            }
            Either::First(Ok(Err(fault))) => Err(fault),
            Either::First(Err(_)) | Either::Second(()) => {
                opening_limit = (opening_limit + SILENCE).min(SILENCE * 4);
                Err(SILENT)
            }
        };
        if let Err(fault) = ended
            && worker.client.poll_outcome().is_pending()
        {
            report(dialer.handle_fault("the serial port", fault, clock::now()));
        }
    }
}

fn report(verdict: Result<Option<Error>>) {
    match verdict {
        Ok(None) => {}
        Ok(Some(outage)) => {
            _ = CONSOLE.text("the broker: ").display(&outage).text("; trying again\n")
        }
        Err(error) => {
            CONSOLE.text("error: the broker: ").display(&error).text("\n");
            console::exit(1)
        }
    }
}

/// The broker assigns the client's id, so two boards of one name do not push each other off.
#[inline(never)]
fn session<'a>(
    buffers: Buffers<'a>,
    settings: &Settings,
    from: &str,
    will: &'a [u8],
) -> Result<Session<'a>> {
    let config = ConfigBuilder::new(buffers).keepalive_interval(KEEPALIVE_SECONDS);
    let config = Will::new(from, will, &[]).and_then(|will| match settings.login {
        Some((user, password)) => config.will(will)?.auth(user, password.as_bytes()),
        None => config.will(will),
    });
    let cause = "the names of the run and the worker may have at most 112 bytes together";
    let config = config.map_err(|_| Error::new(Code::InvalidArgument, cause))?;
    Ok(Session::new(config.autodowngrade_qos()))
}

async fn open<'a, 'b>(
    session: &'a mut Session<'b>,
    uart: &'a mut Uart,
    to: &str,
) -> Result<Connection<'a, 'b>, Fault> {
    // What is left of an earlier connection would be taken for the broker's answer.
    while with_timeout(10 * TICK, uart.read(&mut [0; 32])).await.is_ok() {}
    let refused = |error| explain(error, |reason| Fault::Refused(reason.into(), ""));
    let forbidden =
        |error| explain(error, |reason| Fault::of_subscription(reason.into(), "its topic"));
    let mut connection = session.connect(uart).await.map_err(refused)?;
    let subscription =
        connection.subscribe(&[TopicFilter::new(to)], &[]).await.map_err(forbidden)?;
    while connection.is_pending(&subscription) {
        connection.poll().await.map_err(forbidden)?;
    }
    Ok(connection)
}

/// Lets the worker go on with no connection, until it has an outcome.
async fn keep_time(worker: &mut Worker) {
    while worker.client.poll_outcome().is_pending() {
        pause(worker.poll()).await;
    }
}

/// Lets the connection be read: once if there is work, and otherwise for a [`TICK`].
async fn pause(has_work: bool) {
    let until = Instant::now() + TICK;
    yield_now().await;
    while !has_work && Instant::now() < until {
        uart::doze();
        yield_now().await;
    }
}

/// Moves frames until the worker has an outcome or the connection fails.
async fn carry(
    mut connection: Connection<'_, '_>,
    worker: &mut Worker,
    from: &str,
    limit: &mut usize,
    silence: Duration,
) -> Result<(), MqttError> {
    let (mut frame, mut probe) = ([0; PACKET], None);
    let (mut next_probe, mut give_up) = (Instant::now(), Instant::MAX);
    worker.client.handle_connected(*limit);
    loop {
        let has_work = worker.poll();
        while let Some(len) = worker.client.poll_transmit(clock::now(), &mut frame) {
            // The first one also shows whether this login may publish.
            let asks = probe.is_none() && Instant::now() >= next_probe;
            let qos = if asks { QoS::AtLeastOnce } else { QoS::AtMostOnce };
            let sending = connection.publish(Publication::bytes(from, &frame[..len]).qos(qos));
            match with_timeout(silence, sending).await.map_err(|_| MqttError::Disconnected)? {
                Ok(sent) if asks => (probe, next_probe) = (sent, Instant::now() + PROBE),
                Ok(_) => {}
                // The broker's limit is lower, and minimq does not say what it is.
                Err(PubError::Session(MqttError::Resource(ResourceError::PacketTooLarge)))
                    if len > MIN_FRAME =>
                {
                    *limit = (len * 3 / 4).max(MIN_FRAME);
                    worker.client.handle_connected(*limit);
                }
                Err(PubError::Session(error)) => return Err(error),
                Err(PubError::Payload(_)) => return Err(ResourceError::BufferTooSmall.into()),
            }
            if asks {
                give_up = Instant::now() + silence;
            }
        }
        if worker.client.poll_outcome().is_ready() {
            return with_timeout(SILENCE, connection.disconnect()).await.unwrap_or(Ok(()));
        }
        if let Either::First(received) = select(connection.poll(), pause(has_work)).await {
            give_up = Instant::now() + silence;
            if let Some(message) = received? {
                // A refusal that matters becomes the client's outcome.
                let _ = worker.client.handle_frame(message.payload(), clock::now());
            }
        }
        probe = probe.filter(|probe| connection.is_pending(probe));
        if probe.is_some() && Instant::now() >= give_up {
            return Err(MqttError::Disconnected);
        }
    }
}

/// minimq does not say what the broker has `rejected`, so the caller does.
fn explain(error: MqttError, rejected: fn(ReasonCode) -> Fault) -> Fault {
    match error {
        MqttError::Peer(PeerError::Rejected(reason)) => rejected(reason),
        MqttError::Resource(ResourceError::PacketTooLarge) => {
            Fault::Refused(ReasonCode::PacketTooLarge.into(), "")
        }
        MqttError::Resource(ResourceError::BufferTooSmall) => {
            let cause = "the login is too long for this worker's buffer";
            Fault::Host(Error::new(Code::FailedPrecondition, cause))
        }
        _ => SILENT,
    }
}
