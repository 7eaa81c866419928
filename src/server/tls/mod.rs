//! The certificates that the server presents. They can change while it runs.

mod certificates;
mod pem;
mod trust;

mod authorities;
mod issuer;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;

pub use self::certificates::{Certificates, REPLICA_NAME};
pub use self::pem::{TlsError, certified_key, provider, roots};
pub use self::trust::Trust;
use crate::telemetry::chain;

const RELOAD_EVERY: Duration = Duration::from_secs(5);

/// Where the serving certificate comes from.
pub enum TlsSource {
    /// The certificate and its key.
    Files((PathBuf, PathBuf)),
    SelfIssued {
        ca_lifetime: Duration,
    },
}

impl Certificates {
    /// Returns the future that keeps the serving certificate current.
    pub fn follow(
        self: &Arc<Self>,
        source: &TlsSource,
        hub: &kube::Client,
        namespace: &str,
    ) -> Result<BoxFuture<'static, ()>, TlsError> {
        Ok(match source {
            TlsSource::Files(files) => Box::pin(self.follow_files(files)?),
            TlsSource::SelfIssued { ca_lifetime } => {
                Box::pin(issuer::Issuer::new(hub.clone(), namespace, *ca_lifetime, self.clone()).run())
            }
        })
    }

    /// Loads the files now. The returned future keeps loading them; a broken pair leaves the last good one in use.
    fn follow_files(
        self: &Arc<Self>,
        files: &(PathBuf, PathBuf),
    ) -> Result<impl Future<Output = ()> + use<>, TlsError> {
        let (this, (cert, key)) = (self.clone(), files.clone());
        let read = |path: &Path| std::fs::read(path).map_err(|error| TlsError::Read(path.to_owned(), error));
        let mut loaded = None;
        let mut load = move || {
            let pair = (read(&cert)?, read(&key)?);
            if loaded.as_ref() != Some(&pair) {
                this.set_serving(certified_key(&pair.0, &pair.1)?);
                loaded = Some(pair);
            }
            Ok::<_, TlsError>(())
        };
        load()?;
        Ok(async move {
            loop {
                tokio::time::sleep(RELOAD_EVERY).await;
                if let Err(error) = load() {
                    tracing::warn!(error = chain(&error), "cannot reload the serving certificate");
                }
            }
        })
    }
}
