//! Where a broker is, and how to be let in.

use std::{fmt, sync::Arc, time::Duration};

use rumqttc::{NetworkOptions, Transport, v5::MqttOptions};
use rustls::{
    ClientConfig, RootCertStore,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, pem::PemObject},
};
use tallygrad_core::{Code, Error, Result};

/// An MQTT 5 broker. It displays as its URL, and never shows the password.
#[derive(Clone)]
#[must_use]
pub struct Broker {
    host: String,
    port: u16,
    is_tls: bool,
    login: Option<(String, String)>,
    roots: Option<RootCertStore>,
    pub(super) max_packet: u32,
}

fn invalid(message: impl Into<String>) -> Error {
    Error::with_cause(Code::InvalidArgument, message.into())
}

impl Broker {
    /// The broker at `mqtt://HOST[:1883]` or, with TLS, at `mqtts://HOST[:8883]`.
    ///
    /// Fails with `InvalidArgument` for any other URL. One with a login in it is refused, and not
    /// repeated, since URLs end up in logs.
    pub fn new(url: &str) -> Result<Self> {
        const FORM: &str = "the broker's URL must be like mqtt://HOST:1883 or mqtts://HOST:8883";
        if url.contains('@') {
            return Err(invalid("the broker's URL must not have a user name or password in it"));
        }
        let (is_tls, port, rest) = match url.split_once("://") {
            Some(("mqtt", rest)) => (false, 1883, rest),
            Some(("mqtts", rest)) => (true, 8883, rest),
            _ => return Err(invalid(FORM)),
        };
        let rest = rest.strip_suffix('/').unwrap_or(rest);
        let (host, port) = match rest.rsplit_once(':').filter(|_| !rest.ends_with(']')) {
            Some((host, port)) => (host, port.parse().unwrap_or(0)),
            None => (rest, port),
        };
        let is_host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
            None => host.chars().all(|char| char.is_ascii_alphanumeric() || "-._".contains(char)),
        };
        if host.is_empty() || !is_host || port == 0 {
            return Err(invalid(FORM));
        }
        Ok(Self { host: host.into(), port, is_tls, login: None, roots: None, max_packet: 1 << 20 })
    }

    /// Logs in. Without TLS, the password crosses the network as it is.
    pub fn login(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        Self { login: Some((user.into(), password.into())), ..self }
    }

    /// Trusts the authorities in this PEM text, and not the system's. Fails with `InvalidArgument` if
    /// it has no certificate, or if the URL has no TLS.
    pub fn trust(self, pem: &[u8]) -> Result<Self> {
        if !self.is_tls {
            return Err(invalid("certificates are for a URL that starts with mqtts://"));
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten());
        if roots.is_empty() {
            return Err(invalid("there is no certificate in PEM form"));
        }
        Ok(Self { roots: Some(roots), ..self })
    }

    /// Limits packets both ways to so many bytes. The broker's own limit applies too.
    pub fn max_packet(self, bytes: u32) -> Self {
        Self { max_packet: bytes, ..self }
    }

    pub(super) fn options(&self, client_id: String) -> Result<MqttOptions> {
        let (mut options, mut network) =
            (MqttOptions::new(client_id, &self.host, self.port), NetworkOptions::new());
        network.set_tcp_nodelay(true);
        options
            .set_network_options(network)
            .set_keep_alive(Duration::from_secs(10))
            .set_max_packet_size(Some(self.max_packet))
            // The default reserves a table of 65,535 packets.
            .set_outgoing_inflight_upper_limit(8);
        if let Some((user, password)) = &self.login {
            if user.len().max(password.len()) > usize::from(u16::MAX) {
                return Err(invalid("a user name or password has at most 65,535 bytes"));
            }
            options.set_credentials(user, password);
        }
        if self.is_tls {
            options.set_transport(Transport::tls_with_config(self.tls()?.into()));
        }
        Ok(options)
    }

    fn tls(&self) -> Result<ClientConfig> {
        let roots = self.roots.clone().unwrap_or_else(|| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            roots
        });
        // ring lacks only post-quantum key exchange, and builds in a fraction of the time. A program
        // that wants that installs its own provider.
        #[allow(deprecated)]
        let ring = || Arc::new(rustls::crypto::ring::default_provider());
        let provider = CryptoProvider::get_default().cloned().unwrap_or_else(ring);
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| Error::with_cause(Code::Internal, error))?;
        Ok(builder.with_root_certificates(roots).with_no_client_auth())
    }
}

impl fmt::Display for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}:{}", if self.is_tls { "mqtts" } else { "mqtt" }, self.host, self.port)
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Broker({self})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_read_and_no_password_is_shown() {
        for (url, shown) in [
            ("mqtt://a.example", "mqtt://a.example:1883"),
            ("mqtts://127.0.0.1/", "mqtts://127.0.0.1:8883"),
            ("mqtt://[::1]", "mqtt://[::1]:1883"),
            ("mqtt://[::1]:7", "mqtt://[::1]:7"),
        ] {
            let broker = Broker::new(url).unwrap().login("me", "secret");
            assert_eq!(format!("{broker:?}"), format!("Broker({shown})"));
        }
        for url in [
            "",
            "a:1",
            "ws://a",
            "mqtt://",
            "mqtt://a:0",
            "mqtt://a:x",
            "mqtt://a/b",
            "mqtt://me:secret@a",
        ] {
            assert!(!Broker::new(url).unwrap_err().to_string().contains("secret"), "{url}");
        }
    }
}
