//! A coordinator and its workers in lockstep, with every frame passing through the caller's hands.

use std::{fmt, str::FromStr, time::Duration};

use tallygrad::{
    Instant, Result,
    train::Dataset,
    wire::{Client, ClientState, Membership, Run, Server},
};

use crate::simulation::Packet;

/// The name of the run.
pub const RUN: &str = "recorded";
/// The largest frame.
const LIMIT: usize = 1024;

/// The peers of a run. Their nonces are fixed, so the same frames come each time.
#[derive(Debug)]
pub struct Exchange<D: Dataset> {
    /// The virtual time.
    pub now: Instant,
    /// The coordinator.
    pub server: Server,
    /// The workers, called `w0`, `w1` and so on.
    pub clients: Vec<Client<'static, D>>,
    data: D,
}

impl<D: Dataset + Clone> Exchange<D> {
    /// Connects so many `workers`, which each have `data` of their own.
    pub fn new(run: Run, workers: u64, data: D) -> Result<Self> {
        let mut server = Server::new(run, 0xc0)?;
        server.handle_connected(LIMIT, Instant::ZERO);
        let client = |worker| {
            let mut client =
                Client::allocating(RUN, Membership::new().max_memory(1 << 20), 0xa0 + worker);
            client.handle_connected(LIMIT);
            client
        };
        Ok(Self { now: Instant::ZERO, server, clients: (0..workers).map(client).collect(), data })
    }

    /// Lets each peer do what is due, with a bounded amount of work, and gives the frames they send.
    pub fn poll(&mut self) -> Vec<Packet> {
        let (now, mut buffer, mut packets) = (self.now, [0; LIMIT], Vec::new());
        let is_due = |at: Option<Instant>| at.is_some_and(|at| at <= now);
        if is_due(self.server.poll_at()) {
            self.server.handle_timeout(now);
        }
        while let Some(sent) = self.server.poll_transmit(now, &mut buffer) {
            let worker = sent.to[1..].parse().expect("workers are w0, w1 and so on");
            packets.push(Packet { worker, is_up: false, bytes: buffer[..sent.len].to_vec() });
        }
        for (worker, client) in self.clients.iter_mut().enumerate() {
            if is_due(client.poll_at()) {
                client.handle_timeout(now);
            }
            if client.state() == ClientState::Planned {
                client.accept(Some(self.data.clone()));
            }
            (0..64).all(|_| client.poll_work(4096));
            while let Some(len) = client.poll_transmit(now, &mut buffer) {
                packets.push(Packet { worker, is_up: true, bytes: buffer[..len].to_vec() });
            }
        }
        packets
    }

    /// Hands a frame to its addressee. Fails if that is a worker, and refuses it.
    pub fn deliver(&mut self, Packet { worker, is_up, bytes }: &Packet) -> Result<()> {
        if !is_up {
            return self.clients[*worker].handle_frame(bytes, self.now);
        }
        self.server.handle_frame(&format!("w{worker}"), bytes, self.now);
        Ok(())
    }

    /// Polls once, and delivers what `carry` makes of each frame. The clock moves by a millisecond
    /// or, if nothing was sent, to the next timer.
    pub fn turn(&mut self, mut carry: impl FnMut(Recorded) -> Vec<Packet>) {
        let (packets, soon) = (self.poll(), self.now + Duration::from_millis(1));
        let timers = self.clients.iter().filter_map(Client::poll_at).chain(self.server.poll_at());
        let next = timers.min().filter(|_| packets.is_empty()).map_or(soon, |at| at.max(soon));
        for packet in packets {
            // A refusal changes nothing, and shows in how the run ends.
            carry(Recorded { at: self.now, packet }).iter().for_each(|it| drop(self.deliver(it)));
        }
        self.now = next;
    }

    /// Whether every peer has an outcome.
    pub fn is_over(&self) -> bool {
        self.server.poll_outcome().is_ready()
            && self.clients.iter().all(|client| client.poll_outcome().is_ready())
    }

    /// Runs with no faults until it is over, or for so many turns, and gives every frame.
    pub fn record(&mut self, turns: usize) -> Vec<Recorded> {
        let mut frames = Vec::new();
        for _ in 0..turns {
            if self.is_over() {
                break;
            }
            self.turn(|frame| {
                frames.push(frame.clone());
                vec![frame.packet]
            });
        }
        frames
    }
}

/// A frame and when it was sent. As a line, it is the microseconds, `from` or `to`, the worker and
/// the bytes in hex.
#[derive(Clone, Debug)]
pub struct Recorded {
    /// When it was sent.
    pub at: Instant,
    /// The frame.
    pub packet: Packet,
}

impl fmt::Display for Recorded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Packet { worker, is_up, bytes }, at) = (&self.packet, self.at.since(Instant::ZERO));
        write!(f, "{} {} w{worker} ", at.as_micros(), if *is_up { "from" } else { "to" })?;
        bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl FromStr for Recorded {
    type Err = Box<dyn std::error::Error>;

    fn from_str(line: &str) -> Result<Self, Self::Err> {
        let [at, way, worker, hex] = Vec::from_iter(line.split(' '))[..] else {
            return Err("a line has four fields".into());
        };
        let bytes = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16));
        let (worker, bytes) = (worker[1..].parse()?, bytes.collect::<Result<_, _>>()?);
        let at = Instant::ZERO + Duration::from_micros(at.parse()?);
        Ok(Self { at, packet: Packet { worker, is_up: way == "from", bytes } })
    }
}
