//! The flags that say which broker and run to use, and how to log in.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use tallygrad::mqtt::Broker;

use crate::values::seconds;

const PASSWORD: &str = "TALLYGRAD_PASSWORD";

#[derive(Args)]
#[command(next_help_heading = "Broker")]
pub struct BrokerFlags {
    /// An MQTT 5 broker: mqtt://HOST:PORT, mqtts:// for TLS, or ws://HOST:PORT/PATH or wss:// for a WebSocket
    #[arg(long, value_name = "URL")]
    broker: String,
    /// The run's name, which is the same for its coordinator and its workers
    ///
    /// A second coordinator that takes the name is told after about 15 heartbeats, and exits.
    #[arg(long, value_name = "NAME")]
    pub run: String,
    /// The user to log in as, with the password in --password-file or in TALLYGRAD_PASSWORD
    #[arg(long, value_name = "NAME", env = "TALLYGRAD_USERNAME")]
    pub username: Option<String>,
    /// A file whose first line is the password
    ///
    /// Spaces are part of the password. It is never shown, and is refused in a URL.
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// The authorities to trust, as PEM [default: the system's]
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// A client certificate to show the broker, as PEM
    #[arg(long, alias = "cert", value_name = "FILE")]
    cert_file: Option<PathBuf>,
    /// Its private key, as PEM [default: in --cert-file]
    #[arg(long, alias = "key", value_name = "FILE", requires = "cert_file")]
    key_file: Option<PathBuf>,
    /// A protocol to name in the TLS handshake, such as x-amzn-mqtt-ca
    #[arg(long, value_name = "PROTOCOL")]
    alpn: Option<String>,
    /// The MQTT client id, which no other process may have [default: a random one]
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// The largest packet to send or receive [default: the broker's limit, or 4000 on a WebSocket]
    #[arg(long, value_name = "BYTES")]
    max_packet: Option<u32>,
    /// How long to wait for the broker, and for the other side
    #[arg(long, value_name = "SECONDS", default_value = "600", value_parser = seconds)]
    pub patience: Duration,
}

impl BrokerFlags {
    pub fn broker(&self) -> Result<Broker> {
        let mut broker = Broker::new(&self.broker)?;
        match (&self.username, self.password()?) {
            (Some(user), password) => broker = broker.login(user, password.unwrap_or_default()),
            (None, Some(_)) => bail!("a password needs --username"),
            (None, None) => {}
        }
        if let Some(path) = &self.ca_file {
            let trusting = read(path).and_then(|pem| Ok(broker.trust(pem.as_bytes())?));
            broker = trusting.with_context(|| format!("--ca-file {}", path.display()))?;
        }
        if let Some(path) = &self.cert_file {
            let named = |path: &Path| read(path).with_context(|| path.display().to_string());
            let (chain, key) = (named(path)?, named(self.key_file.as_ref().unwrap_or(path))?);
            broker = broker
                .identity(chain.as_bytes(), key.as_bytes())
                .context("--cert-file and --key-file")?;
        }
        let broker =
            self.alpn.iter().try_fold(broker, |it, name| it.alpn(name)).context("--alpn")?;
        let broker = self.client_id.iter().fold(broker, Broker::client_id);
        Ok(self.max_packet.into_iter().fold(broker, Broker::max_packet))
    }

    fn password(&self) -> Result<Option<String>> {
        let Some(path) = &self.password_file else {
            let given = std::env::var_os(PASSWORD).filter(|password| !password.is_empty());
            let text = given.map(|password| password.into_string().ok());
            return text
                .map(|text| text.with_context(|| format!("{PASSWORD} is not UTF-8")))
                .transpose();
        };
        let first_line = read(path).and_then(|text| {
            let line = text.split(['\r', '\n']).next().filter(|line| !line.is_empty());
            line.map(str::to_owned).context("its first line is empty")
        });
        first_line.map(Some).with_context(|| format!("--password-file {}", path.display()))
    }
}

/// A small text file, or a pipe, without its byte-order mark.
fn read(path: &Path) -> Result<String> {
    const MOST: u64 = 4 << 20;
    let mut bytes = Vec::new();
    File::open(path)?.take(MOST + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MOST, "the file is larger than the limit of 4 MiB");
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_damaged, "it is not text");
    Ok(text.into_owned())
}
