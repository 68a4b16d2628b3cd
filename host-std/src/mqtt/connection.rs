//! One connection to the broker, on a thread of its own, so that it is kept alive during long work.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
        mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel},
    },
    time::Duration,
};

use rumqttc::{
    Outgoing, TlsError,
    v5::{
        AsyncClient, ConnectionError, Event, EventLoop, MqttOptions,
        mqttbytes::{
            QoS,
            v5::{
                ConnAck, ConnAckProperties, ConnectReturnCode, Packet, PubAckReason, Publish,
                PublishProperties, SubscribeReasonCode,
            },
        },
    },
};
use tallygrad_core::{Code, Error, wire};
use tokio::sync::oneshot;

/// The most packets that wait to be sent, and to be handled. They bound the memory of a link.
const OUTGOING: usize = 32;
const INCOMING: usize = 64;
/// How long the broker keeps the word that a run is over, in seconds.
const RETENTION: u32 = 3600;

pub(super) type Fault = wire::Fault<String>;

pub(super) enum Input {
    /// It has subscribed, to a broker that has these properties.
    Open(Option<Box<ConnAckProperties>>),
    Message(Box<Publish>),
    /// There is room to publish again.
    Room,
    Ended(Fault),
}

pub(super) struct Connection {
    client: AsyncClient,
    inputs: Receiver<Input>,
    queued: Arc<AtomicUsize>,
    /// Dropping it ends the thread.
    _alive: oneshot::Sender<()>,
}

impl Connection {
    /// Starts to connect, and then to subscribe to `filter`. It will publish under `own`.
    pub(super) fn start(options: MqttOptions, filter: &str, own: &str) -> Result<Self, Fault> {
        let (client, events) = AsyncClient::new(options, OUTGOING + 2);
        let ((outputs, inputs), (alive, dropped)) = (sync_channel(INCOMING), oneshot::channel());
        let queued = Arc::new(AtomicUsize::new(0));
        let pump = Pump {
            client: client.clone(),
            outputs: outputs.clone(),
            queued: queued.clone(),
            filter: filter.into(),
            own: own.into(),
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let body = move || {
            let ended = match runtime {
                Ok(runtime) => runtime.block_on(async {
                    tokio::select! { ended = pump.run(events) => ended, _ = dropped => broken("dropped") }
                }),
                Err(error) => exhausted(error),
            };
            drop(outputs.send(Input::Ended(ended)));
        };
        std::thread::Builder::new().name("mqtt".into()).spawn(body).map_err(exhausted)?;
        Ok(Self { client, inputs, queued, _alive: alive })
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

    pub(super) fn publish(&self, topic: &str, frame: &[u8], qos: QoS, retain: bool) {
        let message_expiry_interval = retain.then_some(RETENTION);
        let properties = PublishProperties { message_expiry_interval, ..Default::default() };
        self.queued.fetch_add(1, Ordering::SeqCst);
        // It fails only if the connection has ended, which `receive` tells.
        drop(self.client.try_publish_with_properties(
            topic,
            qos,
            retain,
            frame.to_vec(),
            properties,
        ));
    }

    /// Sends what is queued and says goodbye, unless that takes longer than `limit`.
    pub(super) fn close(self, limit: Duration) {
        drop(self.client.try_disconnect());
        let start = std::time::Instant::now();
        while let Some(left) = limit.checked_sub(start.elapsed())
            && !matches!(self.receive(left), Some(Input::Ended(_)))
        {}
    }
}

struct Pump {
    client: AsyncClient,
    outputs: SyncSender<Input>,
    queued: Arc<AtomicUsize>,
    filter: String,
    own: String,
}

impl Pump {
    async fn run(self, mut events: EventLoop) -> Fault {
        let mut properties = None;
        loop {
            let input = match events.poll().await {
                Err(error) => return explain(error),
                Ok(Event::Incoming(Packet::ConnAck(ack))) => {
                    properties = ack.properties.map(Box::new);
                    drop(self.client.try_subscribe(&self.filter, QoS::AtMostOnce));
                    continue;
                }
                Ok(Event::Incoming(Packet::SubAck(ack))) => match ack.return_codes[..] {
                    [SubscribeReasonCode::Success(_)] => Input::Open(properties.take()),
                    _ => return Fault::MayNotSubscribe(self.filter),
                },
                Ok(Event::Incoming(Packet::PubAck(ack)))
                    if ack.reason == PubAckReason::NotAuthorized =>
                {
                    return Fault::MayNotPublish(self.own);
                }
                Ok(Event::Incoming(Packet::Publish(message))) => Input::Message(Box::new(message)),
                Ok(Event::Outgoing(Outgoing::Publish(_)))
                    if self.queued.fetch_sub(1, Ordering::SeqCst) == OUTGOING / 2 =>
                {
                    // With no room for this, the reader is about to wake anyway.
                    drop(self.outputs.try_send(Input::Room));
                    continue;
                }
                Ok(_) => continue,
            };
            if self.outputs.send(input).is_err() {
                return broken("dropped");
            }
        }
    }
}

fn broken(cause: impl ToString) -> Fault {
    Fault::Broken(cause.to_string())
}

fn exhausted(error: std::io::Error) -> Fault {
    Fault::Host(Error::with_cause(Code::ResourceExhausted, error))
}

fn explain(error: ConnectionError) -> Fault {
    match error {
        ConnectionError::ConnectionRefused(code) => {
            Fault::Refused(number(code), format!("{code:?}"))
        }
        ConnectionError::Io(error) => broken(error),
        ConnectionError::Tls(TlsError::Io(error)) => {
            match error.get_ref().and_then(|inner| inner.downcast_ref()) {
                Some(rustls::Error::InvalidCertificate(why)) => Fault::Untrusted(why.to_string()),
                Some(other) => Fault::Tls(other.to_string()),
                None => broken(error),
            }
        }
        ConnectionError::Tls(error) => Fault::Tls(error.to_string()),
        ConnectionError::MqttState(error) => broken(error),
        other => broken(other),
    }
}

/// rumqttc gives a reason code's number only as the fourth byte of a packet.
fn number(code: ConnectReturnCode) -> u8 {
    let mut packet = Default::default();
    let written = ConnAck { session_present: false, code, properties: None }.write(&mut packet);
    written.map_or(0, |_| packet[3])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_has_its_mqtt_number() {
        let codes = [ConnectReturnCode::BadUserNamePassword, ConnectReturnCode::ServerBusy];
        assert_eq!(codes.map(number), [0x86, 0x89]);
    }
}
