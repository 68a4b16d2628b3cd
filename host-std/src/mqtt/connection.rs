//! One connection to the broker, on a thread of its own, so that it is kept alive during long work.
//!
//! The packets are rumqttc's, but its event loop is not used. That loses the reason in Mosquitto's
//! DISCONNECT and in an older broker's refusal, spins on a keep-alive of 0, and gives up on a ping that
//! waits behind data.

use std::{
    cell::Cell,
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
        mpsc::{Receiver, RecvTimeoutError, SyncSender, TrySendError, sync_channel},
    },
    time::Duration,
};

use bytes::BytesMut;
use futures_util::{SinkExt, TryStreamExt};
use rumqttc::v5::mqttbytes::{
    self, QoS,
    v5::{
        ConnAckProperties, Disconnect, DisconnectReasonCode, Filter, Packet, PingReq, Publish,
        PublishProperties, Subscribe,
    },
};
use rustls::ClientConfig;
use tallygrad_core::{Code, Error, wire};
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep, timeout, timeout_at},
};

use super::{
    Broker,
    transport::{self, Incoming, Outgoing},
};

/// The most packets that wait to be sent, and to be handled. They bound the memory of a link.
const OUTGOING: usize = 32;
const INCOMING: usize = 64;
/// How long the broker keeps the word that a run is over, in seconds.
const RETENTION: u32 = 3600;
/// How long either side may be silent. It is the least that AWS IoT takes.
pub(super) const KEEP_ALIVE: Duration = Duration::from_secs(30);

pub(super) type Fault = wire::Fault<String>;

pub(super) enum Input {
    /// It has subscribed, to a broker that has these properties.
    Open(Option<Box<ConnAckProperties>>),
    Message(Box<Publish>),
    /// There is room to publish again.
    Room,
    Ended(Fault),
}

/// All that a connection is made with.
#[derive(Clone)]
pub(super) struct Target {
    pub(super) broker: Broker,
    pub(super) tls: Option<Arc<ClientConfig>>,
    /// What it subscribes to.
    pub(super) filter: String,
    /// What it publishes to, unless a frame names a worker.
    pub(super) own: String,
}

pub(super) struct Connection {
    packets: mpsc::UnboundedSender<Packet>,
    inputs: Receiver<Input>,
    queued: Arc<AtomicUsize>,
    /// Dropping it ends the thread.
    _alive: oneshot::Sender<()>,
}

impl Connection {
    /// Starts to `connect`, and then to subscribe.
    pub(super) fn start(target: Target, connect: Packet) -> Result<Self, Fault> {
        let ((packets, queue), (outputs, inputs)) =
            (mpsc::unbounded_channel(), sync_channel(INCOMING));
        let ((alive, dropped), queued) = (oneshot::channel(), Arc::new(AtomicUsize::new(0)));
        drop(packets.send(connect));
        let pump = Pump {
            target,
            packets: packets.clone(),
            outputs,
            queued: queued.clone(),
            ping: Cell::new(KEEP_ALIVE / 3),
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let body = move || {
            let Err(ended) = runtime.map_err(exhausted).and_then(|runtime| {
                runtime.block_on(async {
                    tokio::select! { ended = pump.run(queue) => ended, _ = dropped => Err(broken("dropped")) }
                })
            });
            drop(pump.outputs.send(Input::Ended(ended)));
        };
        std::thread::Builder::new().name("mqtt".into()).spawn(body).map_err(exhausted)?;
        Ok(Self { packets, inputs, queued, _alive: alive })
    }

    pub(super) fn receive(&self, timeout: Duration) -> Option<Input> {
        match self.inputs.recv_timeout(timeout) {
            Ok(input) => Some(input),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => {
                Some(Input::Ended(broken("its thread has ended")))
            }
        }
    }

    pub(super) fn has_room(&self) -> bool {
        self.queued.load(Ordering::SeqCst) < OUTGOING
    }

    /// Only one message of a connection may have a `qos` above 0.
    pub(super) fn publish(&self, topic: &str, frame: &[u8], qos: QoS, retain: bool) {
        let properties = PublishProperties {
            message_expiry_interval: retain.then_some(RETENTION),
            ..Default::default()
        };
        let message = Publish {
            retain,
            pkid: 1,
            ..Publish::new(topic, qos, frame.to_vec(), Some(properties))
        };
        self.queued.fetch_add(1, Ordering::SeqCst);
        // It fails only if the connection has ended, which `receive` tells.
        drop(self.packets.send(Packet::Publish(message)));
    }

    /// Sends what is queued and says goodbye, unless that takes longer than `limit`.
    pub(super) fn close(self, limit: Duration) {
        drop(
            self.packets.send(Packet::Disconnect(Disconnect::new(
                DisconnectReasonCode::NormalDisconnection,
            ))),
        );
        let start = std::time::Instant::now();
        while let Some(left) = limit.checked_sub(start.elapsed())
            && !matches!(self.receive(left), Some(Input::Ended(_)))
        {}
    }
}

struct Pump {
    target: Target,
    packets: mpsc::UnboundedSender<Packet>,
    outputs: SyncSender<Input>,
    queued: Arc<AtomicUsize>,
    /// The time between two pings.
    ping: Cell<Duration>,
}

impl Pump {
    async fn run(&self, queue: mpsc::UnboundedReceiver<Packet>) -> Result<Infallible, Fault> {
        let (outgoing, incoming) =
            transport::open(&self.target.broker, self.target.tls.clone()).await?;
        // If writing fails, what is left to read may say why.
        let writing = async {
            drop(self.write(outgoing, queue).await);
            std::future::pending().await
        };
        tokio::select! { ended = self.read(incoming) => ended, never = writing => never }
    }

    async fn write(
        &self,
        mut outgoing: Outgoing,
        mut queue: mpsc::UnboundedReceiver<Packet>,
    ) -> Result<(), Fault> {
        let mut pinged = Instant::now();
        loop {
            let packet = timeout_at(pinged + self.ping.get(), queue.recv())
                .await
                .ok()
                .flatten()
                .unwrap_or_else(|| {
                    pinged = Instant::now();
                    Packet::PingReq(PingReq)
                });
            let mut bytes = BytesMut::new();
            packet.write(&mut bytes, None).map_err(broken)?;
            outgoing.send(bytes.freeze()).await?;
            match packet {
                Packet::Disconnect(_) => return outgoing.close().await,
                // With no room for this, the reader is about to wake anyway.
                Packet::Publish(_)
                    if self.queued.fetch_sub(1, Ordering::SeqCst) == OUTGOING / 2 =>
                {
                    drop(self.outputs.try_send(Input::Room));
                }
                _ => {}
            }
        }
    }

    async fn read(&self, mut incoming: Incoming) -> Result<Infallible, Fault> {
        let (mut buffer, mut accepted) = (BytesMut::new(), None);
        loop {
            let packet = match mqttbytes::v5::check(
                buffer.iter(),
                Some(self.target.broker.max_packet),
            ) {
                Ok(header) => buffer.split_to(header.frame_length()),
                Err(mqttbytes::Error::InsufficientBytes(_)) => {
                    let more = timeout(KEEP_ALIVE, incoming.try_next())
                        .await
                        .map_err(|_| broken("it has fallen silent"))??;
                    buffer.extend_from_slice(&more.ok_or_else(|| broken(match accepted {
                        Some(_) => "it closed the connection",
                        None => "it closed the connection without an answer, as one may that wants TLS or a WebSocket, or lacks MQTT 5",
                    }))?);
                    continue;
                }
                Err(error) => return Err(broken(error)),
            };
            if let Some(input) = self.handle(packet, &mut accepted)? {
                self.pass_on(input).await?;
            }
        }
    }

    /// Waits for room without blocking the thread, which must go on pinging.
    async fn pass_on(&self, mut input: Input) -> Result<(), Fault> {
        loop {
            input = match self.outputs.try_send(input) {
                Err(TrySendError::Full(input)) => input,
                sent => return sent.map_err(|_| broken("dropped")),
            };
            sleep(Duration::from_millis(1)).await;
        }
    }

    /// `accepted` has the broker's properties, once it has taken the connection.
    fn handle(
        &self,
        mut bytes: BytesMut,
        accepted: &mut Option<Option<Box<ConnAckProperties>>>,
    ) -> Result<Option<Input>, Fault> {
        const CONNACK: u8 = 2;
        const PUBACK: u8 = 4;
        const SUBACK: u8 = 9;
        const DISCONNECT: u8 = 14;
        let Target { filter, own, .. } = &self.target;
        // Reason codes are read from the bytes that follow the length, since rumqttc does not give their numbers.
        let body = &bytes[2 + bytes[1..].iter().take_while(|&&it| it > 0x7f).count()..];
        match (bytes[0] >> 4, body) {
            (CONNACK, &[_, code @ 1..=0xff, ..]) => {
                return Err(Fault::Refused(code, format!("reason {code:#04x}")));
            }
            (PUBACK, &[_, _, code @ 0x80..=0xff, ..]) => {
                return Err(Fault::of_message(code, own.clone()));
            }
            (SUBACK, &[.., code @ 0x80..=0xff]) => {
                return Err(Fault::of_subscription(code, filter.clone()));
            }
            (DISCONNECT, _) => return Err(Fault::Disconnected(body.first().copied().unwrap_or(0))),
            _ => {}
        }
        Ok(match Packet::read(&mut bytes, None).map_err(broken)? {
            Packet::ConnAck(ack) => {
                if let Some(seconds @ 1..) =
                    ack.properties.as_ref().and_then(|it| it.server_keep_alive)
                {
                    self.ping.set(self.ping.get().min(Duration::from_secs(seconds.into()) / 2));
                }
                *accepted = Some(ack.properties.map(Box::new));
                let subscribe = Subscribe {
                    pkid: 2,
                    ..Subscribe::new(Filter::new(filter, QoS::AtMostOnce), None)
                };
                drop(self.packets.send(Packet::Subscribe(subscribe)));
                None
            }
            Packet::SubAck(_) => accepted.as_mut().map(|properties| Input::Open(properties.take())),
            Packet::Publish(message) => Some(Input::Message(Box::new(message))),
            _ => None,
        })
    }
}

fn broken(cause: impl ToString) -> Fault {
    Fault::Broken(cause.to_string())
}

fn exhausted(error: std::io::Error) -> Fault {
    Fault::Host(Error::with_cause(Code::ResourceExhausted, error))
}
