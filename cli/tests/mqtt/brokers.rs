//! The manual's configurations, client certificates, and brokers that misbehave, which are mocks on loopback.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    sync::mpsc::{Receiver, channel},
    thread,
    time::Duration,
};

use tallygrad::{
    mqtt::{Broker, Client},
    train::Examples,
    wire::Membership,
};

use crate::support::Site;

const FEDERATE: &str = "serve --mode federated --model mlp:16 --rounds 2";

#[test]
fn the_local_configuration_listens_on_loopback_alone_and_serves_a_web_socket() {
    let mut site = Site::configured(include_str!("../../../docs/mosquitto/local.conf"));
    site.start_broker();
    let sockets = ["tcp", "tcp6"]
        .map(|it| std::fs::read_to_string(format!("/proc/net/{it}")).unwrap_or_default())
        .concat();
    for port in [site.port, site.web_port] {
        let fields = sockets.lines().map(|line| Vec::from_iter(line.split_whitespace()));
        let listening =
            fields.filter(|it| it[1].ends_with(&format!(":{port:04X}")) && it[3] == "0A");
        assert_eq!(Vec::from_iter(listening.map(|it| it[1])), [format!("0100007F:{port:04X}")]);
    }
    let mut worker = site.start(&format!("join --broker ws://127.0.0.1:{}/mqtt", site.web_port));
    assert_eq!(
        site.start(FEDERATE).summary()["weights_sha256"],
        worker.summary()["weights_sha256"]
    );
    assert_eq!(worker.status(), Some(0));
}

#[test]
fn a_client_certificate_is_a_login() {
    let mut site = Site::configured(include_str!("../../../docs/mosquitto/certificates.conf"));
    site.folder.write("acl", include_str!("../../../docs/mosquitto/acl"));
    ["ca", "other"].iter().for_each(|name| site.certify(name, ""));
    ["broker", "coordinator", "alice"].iter().for_each(|name| site.issue(name, "ca"));
    site.issue("eve", "other");
    site.scheme = "mqtts";
    site.start_broker();
    let login = |name: &str| {
        format!("--ca-file ca.crt --cert-file {name}.crt --key-file {name}.key --client-id {name}")
    };
    for (args, cause) in [
        ("--ca-file ca.crt".into(), "the broker wants a client certificate"),
        (login("eve"), "does not accept the client certificate"),
        (login("alice") + " --name bob", "may not publish to tallygrad/test/from/bob"),
        ("--cert-file alice.crt".into(), "there is no private key"),
        ("--cert-file alice.crt --key-file eve.key".into(), "cannot be used together"),
    ] {
        site.start(&format!("join {args}")).fails_with(cause);
    }
    let worker = site.start(&format!("join {} --name alice", login("alice")));
    let coordinator = site.start(&format!("{FEDERATE} {}", login("coordinator")));
    assert_eq!(coordinator.summary()["weights_sha256"], worker.summary()["weights_sha256"]);
    assert!(site.broker.as_ref().unwrap().log().contains(" as alice (p5"));
}

#[test]
fn a_self_signed_certificate_gets_advice_that_works_over_ipv6_too() {
    let mut site = Site::configured(
        "listener 8883 ::1\nallow_anonymous true\ncertfile broker.crt\nkeyfile broker.key",
    );
    let (name, at) =
        ("-addext subjectAltName=IP:::1", format!("--broker mqtts://[::1]:{}", site.port));
    site.certify("broker", name);
    site.start_broker();
    site.start(&format!("join {at} --ca-file broker.crt"))
        .fails_with("make it with basicConstraints=CA:FALSE");
    site.broker = None;
    site.certify("broker", &format!("{name} -addext basicConstraints=CA:FALSE"));
    site.start_broker();
    site.start(&format!("join {at}")).fails_with("it is self-signed");
    let worker = site.start(&format!("join {at} --ca-file broker.crt"));
    assert_eq!(
        site.start(&format!("{FEDERATE} {at} --ca-file broker.crt")).summary()["steps"],
        worker.summary()["steps"]
    );
}

/// Reads a packet, and gives its first byte and its body.
fn packet(stream: &mut TcpStream) -> Option<(u8, Vec<u8>)> {
    let mut byte = || {
        let mut byte = [0];
        stream.read_exact(&mut byte).ok().map(|()| byte[0])
    };
    let (kind, low) = (byte()?, usize::from(byte()?));
    let len = if low < 128 { low } else { low - 128 + 128 * usize::from(byte()?) };
    Some((kind, (0..len).map(|_| byte()).collect::<Option<_>>()?))
}

const CONNECT: u8 = 0x10;
const ACCEPTED: &[u8] = &[0x20, 3, 0, 0, 0];

/// A broker that answers a CONNECT with `connack`, a SUBSCRIBE with the code `granted`, and a message with
/// `answer`. It tells the first byte of each packet.
fn mock(connack: &'static [u8], granted: u8, answer: &'static [u8]) -> (Site, Receiver<u8>) {
    let (site, (sender, kinds)) = (Site::configured(""), channel());
    let listener = TcpListener::bind(("127.0.0.1", site.port)).unwrap();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            while let Some((kind, body)) = packet(&mut stream) {
                _ = sender.send(kind);
                drop(match kind >> 4 {
                    1 => stream.write_all(connack),
                    8 => stream.write_all(&[0x90, 4, body[0], body[1], 0, granted]),
                    3 => stream.write_all(answer),
                    _ => Ok(()),
                });
            }
        }
    });
    (site, kinds)
}

#[test]
fn a_reason_that_cannot_pass_ends_it_and_any_other_backs_off() {
    // What the mock sends, the cause that is given, and whether it is final.
    type Case = (&'static [u8], u8, &'static [u8], &'static str, bool);
    let cases: [Case; 8] = [
        (
            ACCEPTED,
            0,
            &[0xe0, 1, 0x87],
            "it ended the connection: not authorised (reason 0x87)",
            true,
        ),
        (ACCEPTED, 0, &[0xe0, 2, 0x8e, 0], "another connection has this client id", true),
        (ACCEPTED, 0xa2, &[], "it declined tallygrad/test/from/+: it takes no wildcards", true),
        (&[0x20, 2, 0, 1], 0, &[], "it does not speak MQTT 5", true),
        (ACCEPTED, 0, &[0xe0, 1, 0x8b], "it ended the connection: it is shutting down", false),
        (ACCEPTED, 0x97, &[], "a quota was exceeded (reason 0x97)", false),
        (ACCEPTED, 0, &[0x40, 3, 0, 1, 0x97], "a quota was exceeded (reason 0x97)", false),
        (
            &[0x20, 3, 0, 0x97, 0],
            0,
            &[],
            "cannot take the connection now: a quota was exceeded",
            false,
        ),
    ];
    let running = cases.map(|(connack, granted, answer, ..)| {
        let (site, kinds) = mock(connack, granted, answer);
        (site.start("serve --patience 3 --heartbeat 0.1"), kinds, site)
    });
    for ((mut process, kinds, _site), (.., cause, is_final)) in running.into_iter().zip(cases) {
        process.fails_with(cause);
        let connections = kinds.try_iter().filter(|&kind| kind == CONNECT).count();
        assert!(
            if is_final { connections == 1 } else { (2..=9).contains(&connections) },
            "{cause}: {connections}"
        );
    }
}

#[test]
fn a_server_keep_alive_of_zero_is_no_loop() {
    let (site, kinds) = mock(&[0x20, 6, 0, 0, 3, 0x13, 0, 0], 0, &[]);
    site.start("serve --patience 2").fails_with("only 0 of 1 workers joined in 2 seconds");
    let kinds = Vec::from_iter(kinds.try_iter());
    assert!(kinds.len() <= 4 && kinds.starts_with(&[CONNECT, 0x82]), "{kinds:?}");
}

#[test]
fn pings_go_on_while_nobody_takes_the_messages() -> tallygrad::Result<()> {
    const PING: u8 = 0xc0;
    let flood = [0x30, 4, 0, 1, b't', 0].repeat(100_000).leak();
    let (site, kinds) = mock(&[0x20, 6, 0, 0, 3, 0x13, 0, 1], 0, flood);
    let broker = Broker::new(&site.url())?;
    let mut client = Client::<Examples<'_>>::new(&broker, "test", "busy", Membership::new())?;
    while !kinds.try_iter().any(|kind| kind >> 4 == 3) {
        client.next(Duration::from_millis(10))?;
    }
    let later = std::iter::from_fn(|| kinds.recv_timeout(Duration::from_secs(20)).ok());
    assert_eq!(later.filter(|&kind| kind == PING).take(3).count(), 3);
    Ok(())
}

#[test]
fn alpn_is_in_the_handshake() {
    let mut site = Site::configured("");
    site.scheme = "mqtts";
    let listener = TcpListener::bind(("127.0.0.1", site.port)).unwrap();
    let _worker = site.start("join --alpn x-amzn-mqtt-ca");
    let (mut stream, mut head) = (listener.accept().unwrap().0, [0; 5]);
    stream.read_exact(&mut head).unwrap();
    let mut hello = vec![0; usize::from(u16::from_be_bytes([head[3], head[4]]))];
    stream.read_exact(&mut hello).unwrap();
    assert!(hello.windows(21).any(|it| it == b"\0\x10\0\x11\0\x0f\x0ex-amzn-mqtt-ca"));
}
