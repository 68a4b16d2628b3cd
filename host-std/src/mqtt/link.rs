//! Drives a server or a client: it connects, again if need be, and moves frames and the time.

use std::{task::Poll, time::Duration};

use rumqttc::v5::{
    MqttOptions,
    mqttbytes::{
        QoS,
        v5::{ConnAckProperties, LastWill},
    },
};
use tallygrad_core::{
    Code, Error, Instant, Result,
    wire::{MAX_FRAME, Topic, Topics},
};

use super::{
    Broker, Notice,
    connection::{Connection, Input},
};
use crate::clock::Clock;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// How long what is left to send may take, once the machine has its outcome.
const FLUSH: Duration = Duration::from_secs(5);

/// A `wire` machine, as a link sees it.
pub(super) trait Machine {
    type Outcome;

    /// The worker's name, or `None` for the coordinator.
    fn name(&self) -> Option<&str>;
    fn last_will(&mut self) -> Option<Vec<u8>>;
    fn handle_connected(&mut self, limit: usize, now: Instant);
    fn handle_frame(&mut self, from: Option<&str>, frame: &[u8], now: Instant);
    fn poll_at(&self) -> Option<Instant>;
    fn handle_timeout(&mut self, now: Instant);
    /// Does a little work, and says whether there is more.
    fn poll_work(&mut self) -> bool;
    /// The worker that a frame is for, its length, and whether it is to be retained.
    fn poll_transmit(
        &mut self,
        now: Instant,
        buffer: &mut [u8],
    ) -> Option<(Option<&str>, usize, bool)>;
    fn poll_notice(&mut self) -> Option<Notice<Self::Outcome>>;
    fn poll_outcome(&self) -> Poll<Result<Self::Outcome>>;
}

enum State {
    /// It tries again at this time.
    Down(Instant),
    Connecting(Connection),
    Up {
        connection: Connection,
        can_retain: bool,
        qos: QoS,
    },
}

pub(super) struct Link<M> {
    pub(super) machine: M,
    pub(super) clock: Clock,
    broker: Broker,
    options: MqttOptions,
    topics: Topics,
    /// What it subscribes to, and what it publishes to first.
    own: [Topic; 2],
    state: State,
    pause: Duration,
    /// Why it is not connected.
    outage: Option<Error>,
    flush_until: Option<Instant>,
    buffer: Vec<u8>,
}

impl<M: Machine> Link<M> {
    pub(super) fn new(broker: &Broker, topics: Topics, machine: M) -> Result<Self> {
        topics.frame_limit(machine.name(), broker.max_packet as usize)?;
        let own = match machine.name() {
            Some(name) => [topics.to(name)?, topics.from(name)?],
            None => [topics.from_anyone(), topics.to("coordinator")?],
        };
        Ok(Self {
            // An id of its own keeps one process from pushing another of the same name off the broker.
            options: broker.options(format!("tg{:016x}", super::nonce()))?,
            clock: Clock::start(),
            broker: broker.clone(),
            state: State::Down(Instant::ZERO),
            pause: FIRST_PAUSE,
            outage: None,
            flush_until: None,
            buffer: vec![0; MAX_FRAME],
            machine,
            topics,
            own,
        })
    }

    pub(super) fn next(&mut self, timeout: Duration) -> Result<Option<Notice<M::Outcome>>> {
        let until = self.clock.now() + timeout;
        loop {
            let now = self.clock.now();
            if self.machine.poll_at().is_some_and(|at| at <= now) {
                self.machine.handle_timeout(now);
            }
            let (has_work, has_sent_all) = (self.machine.poll_work(), self.transmit(now)?);
            if let Some(notice) = self.machine.poll_notice() {
                return Ok(Some(notice));
            }
            if let Poll::Ready(outcome) = self.machine.poll_outcome()
                && (has_sent_all || now >= *self.flush_until.get_or_insert(now + FLUSH))
            {
                return self.finish(outcome).map(|outcome| Some(Notice::Finished(outcome)));
            }
            let wake =
                self.machine.poll_at().or(self.flush_until).map_or(until, |at| at.min(until));
            if let Some(notice) = self.wait(if has_work { now } else { wake })? {
                return Ok(Some(notice));
            }
            if self.clock.now() >= until {
                return Ok(None);
            }
        }
    }

    /// Publishes while there is room, and says whether there is nothing more that it could send.
    fn transmit(&mut self, now: Instant) -> Result<bool> {
        let State::Up { connection, can_retain, qos } = &mut self.state else { return Ok(true) };
        while connection.has_room() {
            let Some((to, len, retain)) = self.machine.poll_transmit(now, &mut self.buffer) else {
                return Ok(true);
            };
            let topic = to.map_or_else(|| Ok(self.own[1].clone()), |to| self.topics.to(to))?;
            let qos = std::mem::replace(qos, QoS::AtMostOnce);
            connection.publish(&topic, &self.buffer[..len], qos, retain && *can_retain);
        }
        Ok(false)
    }

    /// Handles the connection's next input, if one comes before `until`.
    fn wait(&mut self, until: Instant) -> Result<Option<Notice<M::Outcome>>> {
        let asleep = self.clock.now();
        let input = match &self.state {
            State::Down(retry) if *retry <= asleep => return self.connect().map(|()| None),
            State::Down(retry) => {
                std::thread::sleep(until.min(*retry).since(asleep));
                None
            }
            State::Connecting(connection) | State::Up { connection, .. } => {
                connection.receive(until.since(asleep))
            }
        };
        let now = self.clock.after_sleep(asleep, until.since(asleep));
        match input {
            Some(Input::Message(message)) => {
                let from =
                    str::from_utf8(&message.topic).ok().and_then(|it| self.topics.sender(it));
                self.machine.handle_frame(from, &message.payload, now);
                Ok(None)
            }
            Some(Input::Open(properties)) => {
                self.open(properties, now).map(|()| Some(Notice::Connected))
            }
            Some(Input::Ended(cause)) => {
                let error = Error::with_cause(
                    cause.code(),
                    format!("the broker at {}: {cause}", self.broker),
                );
                // From half to all of the pause, so that a broker's clients do not all return at once.
                let share = 128 + u32::from(super::nonce() as u8 / 2);
                self.state = State::Down(now + self.pause * share / 256);
                self.pause = LONGEST_PAUSE.min(2 * self.pause);
                if error.code() != Code::Closed {
                    return Err(error);
                }
                Ok(self
                    .outage
                    .replace(error.clone())
                    .is_none()
                    .then_some(Notice::Disconnected(error)))
            }
            Some(Input::Room) | None => Ok(None),
        }
    }

    fn connect(&mut self) -> Result<()> {
        let ([filter, own], mut options) = (&self.own, self.options.clone());
        if let Some(will) = self.machine.last_will() {
            options.set_last_will(LastWill::new(own.as_str(), will, QoS::AtMostOnce, false, None));
        }
        self.state = State::Connecting(Connection::start(options, filter, own)?);
        Ok(())
    }

    fn open(&mut self, properties: Option<Box<ConnAckProperties>>, now: Instant) -> Result<()> {
        let State::Connecting(connection) = std::mem::replace(&mut self.state, State::Down(now))
        else {
            return Ok(());
        };
        let (most, retains, best_qos) = properties
            .map_or((None, None, None), |it| (it.max_packet_size, it.retain_available, it.max_qos));
        let packet = most.unwrap_or(u32::MAX).min(self.broker.max_packet);
        self.machine
            .handle_connected(self.topics.frame_limit(self.machine.name(), packet as usize)?, now);
        // Only an acknowledged message shows whether this login may publish, so the first is one.
        let mut qos = if best_qos == Some(0) { QoS::AtMostOnce } else { QoS::AtLeastOnce };
        if self.machine.name().is_none() {
            connection.publish(
                &self.own[1],
                &[],
                std::mem::replace(&mut qos, QoS::AtMostOnce),
                false,
            );
        }
        self.state = State::Up { connection, can_retain: retains != Some(0), qos };
        (self.pause, self.outage) = (FIRST_PAUSE, None);
        Ok(())
    }

    fn finish(&mut self, outcome: Result<M::Outcome>) -> Result<M::Outcome> {
        if let State::Up { connection, .. } =
            std::mem::replace(&mut self.state, State::Down(Instant::ZERO))
        {
            connection.close(FLUSH);
        }
        outcome.map_err(|error| match &self.outage {
            Some(outage) if error.code() == Code::DeadlineExceeded => {
                Error::with_cause(error.code(), format!("{error}; {outage}"))
            }
            _ => error,
        })
    }
}
