//! `airfield serve`

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use super::cluster::ClusterArgs;
use crate::api::names::SYSTEM_NAMESPACE;
use crate::manager::settings::read_yaml;
use crate::server::settings::Settings;
use crate::{server, telemetry};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    hub: ClusterArgs,
    /// Address to serve HTTPS on
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8443")]
    listen: SocketAddr,
    /// Serving certificate (PEM), reloaded when it changes [default: the server issues its own]
    #[arg(long, value_name = "FILE", requires = "tls_private_key_file")]
    tls_cert_file: Option<PathBuf>,
    /// Key of the serving certificate (PEM)
    #[arg(long, value_name = "FILE", requires = "tls_cert_file")]
    tls_private_key_file: Option<PathBuf>,
    /// How long each CA of a self-issued certificate lasts
    #[arg(long, value_name = "DURATION", default_value = "8760h", value_parser = lifetime, conflicts_with = "tls_cert_file")]
    ca_lifetime: Duration,
    /// The hub's namespace for the server's Lease and the members' Secrets
    #[arg(long, default_value = SYSTEM_NAMESPACE)]
    namespace: String,
    /// Tells replicas apart; a restart under the same one retakes the Lease at once [default: random]
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    identity: Option<String>,
    /// Where other replicas reach this one [default: --listen]
    #[arg(long, value_name = "HOST:PORT")]
    advertise_address: Option<http::uri::Authority>,
    /// How long to go on accepting connections after handing over at SIGTERM
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    shutdown_delay: u16,
    /// Settings file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

fn lifetime(text: &str) -> Result<Duration, &'static str> {
    let parsed = text.parse::<jiff::SignedDuration>().ok().filter(|lifetime| lifetime.as_secs() >= 30);
    parsed
        .map(|lifetime| lifetime.unsigned_abs())
        .ok_or("expected at least 30s, in hours, minutes or seconds, such as 720h")
}

impl Args {
    pub async fn run(self) -> anyhow::Result<()> {
        telemetry::logs::init();
        let shutdown = super::shutdown_signal()?;
        // A file with nothing but comments is a null document.
        let settings = self.config.as_deref().map(read_yaml::<Option<Settings>>).transpose()?.flatten();
        let options = server::Options {
            hub: self.hub.config().await?,
            namespace: self.namespace,
            listen: self.listen,
            tls: match self.tls_cert_file.zip(self.tls_private_key_file) {
                Some(files) => server::TlsSource::Files(files),
                None => server::TlsSource::SelfIssued { ca_lifetime: self.ca_lifetime },
            },
            identity: self.identity.unwrap_or_else(|| format!("{:016x}", rand::random::<u64>())),
            advertise: self.advertise_address.map(|address| address.to_string()),
            shutdown_delay: Duration::from_secs(self.shutdown_delay.into()),
            settings: settings.unwrap_or_default(),
        };
        Ok(server::run(options, shutdown).await?)
    }
}
