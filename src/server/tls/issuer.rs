//! The serving certificate when no file gives one. Each replica issues its own, from the CAs that all of them share
//! in a Secret and publish in the APIService's `caBundle`.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use kube::api::{PatchParams, PostParams};
use kube::runtime::wait::await_condition;
use kube::{Api, Client};
use tokio::time::{sleep, timeout};
use tower::BoxError;

use super::authorities::{Authorities, SecretData};
use super::certificates::Certificates;
use super::pem::certified_key;
use crate::api::names::{API_SERVICE, SERVER_SERVICE};
use crate::pki::Leaf;
use crate::reconcile::field_patch;
use crate::telemetry::chain;

const SECRET: &str = "airfield-server-ca";
const CHECK_EVERY: Duration = Duration::from_secs(5);
const CHECK_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Issuer {
    secrets: Api<Secret>,
    api_services: Api<APIService>,
    certificates: Arc<Certificates>,
    /// It lasts as long as its CA.
    leaf: Leaf,
    ca_lifetime: Duration,
    /// The CAs as last seen, for when the Secret is lost.
    held: SecretData,
    /// The CA of the certificate in use.
    signer: String,
    /// Whether the last check found no APIService.
    is_unregistered: bool,
}

impl Issuer {
    pub fn new(client: Client, namespace: &str, ca_lifetime: Duration, certificates: Arc<Certificates>) -> Self {
        Self {
            secrets: Api::namespaced(client.clone(), namespace),
            api_services: Api::all(client),
            certificates,
            leaf: Leaf::server(SERVER_SERVICE, [format!("{SERVER_SERVICE}.{namespace}.svc")], Duration::MAX),
            ca_lifetime,
            held: SecretData::new(),
            signer: String::new(),
            is_unregistered: false,
        }
    }

    /// Never returns. While the hub is away, the certificate stays as it is.
    pub async fn run(mut self) {
        loop {
            if let Err(error) = timeout(CHECK_TIMEOUT, self.check()).await.unwrap_or_else(|late| Err(late.into())) {
                tracing::warn!(secret = SECRET, error = chain(&*error), "cannot keep the serving certificate current");
            }
            let has_none = self.signer.is_empty();
            let pause = if has_none { Duration::from_secs(1) } else { CHECK_EVERY.min(self.ca_lifetime / 30) };
            // A new APIService is Available without a caBundle, and every request fails until it has one.
            let is_made =
                await_condition(self.api_services.clone(), API_SERVICE, |it: Option<&APIService>| it.is_some());
            tokio::select! {
                () = sleep(pause) => {}
                Ok(_) = is_made, if std::mem::take(&mut self.is_unregistered) => {}
            }
        }
    }

    async fn check(&mut self) -> Result<(), BoxError> {
        let authorities = match self.share().await {
            // Another replica wrote first, and what it wrote counts.
            Err(error) if matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 409) => {
                self.share().await?
            }
            shared => shared?,
        };
        let trusted = self.publish(&authorities.bundle()).await;
        let signer = authorities.signer(trusted.as_deref().unwrap_or(&self.signer), Timestamp::now());
        if let Some(signer) = signer.filter(|signer| signer.cert_pem() != self.signer) {
            let issued = signer.issue(&self.leaf)?;
            self.certificates.set_serving(certified_key(issued.cert.as_bytes(), issued.key.as_bytes())?);
            self.signer = signer.cert_pem().to_owned();
            tracing::info!(ca = signer.certificate().common_name, "issued a serving certificate");
        }
        Ok(trusted.map(drop)?)
    }

    /// Brings the Secret up to date, and returns the CAs that it then holds.
    async fn share(&mut self) -> Result<Authorities, BoxError> {
        let (mut secret, now) = (self.secrets.get_opt(SECRET).await?.unwrap_or_default(), Timestamp::now());
        let stored = secret.data.take().unwrap_or_default();
        let mut authorities = Authorities::gather(&[&stored, &self.held], now);
        authorities.renew(self.ca_lifetime, now)?;
        let wanted = authorities.secret_data();
        if wanted != stored {
            secret.metadata.name = Some(SECRET.to_owned());
            secret.data = Some(wanted.clone());
            match secret.metadata.resource_version {
                Some(_) => self.secrets.replace(SECRET, &PostParams::default(), &secret).await?,
                None => self.secrets.create(&PostParams::default(), &secret).await?,
            };
        }
        self.held = wanted;
        Ok(authorities)
    }

    /// Makes `bundle` the `caBundle`, and returns the one that it found.
    async fn publish(&mut self, bundle: &str) -> kube::Result<String> {
        let api_service = self.api_services.get_opt(API_SERVICE).await?;
        self.is_unregistered = api_service.is_none();
        let Some(api_service) = api_service else { return Ok(String::new()) };
        let found = api_service.spec.and_then(|spec| spec.ca_bundle).unwrap_or_default().0;
        if found != bundle.as_bytes() {
            let patch = field_patch(&["spec", "caBundle"], ByteString(bundle.into()));
            self.api_services.patch(API_SERVICE, &PatchParams::default(), &patch).await?;
        }
        Ok(String::from_utf8_lossy(&found).into_owned())
    }
}
