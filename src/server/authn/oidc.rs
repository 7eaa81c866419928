//! Tokens of configured OIDC issuers, verified here against the issuer's published keys.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures::TryStreamExt;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, Validation};
use parking_lot::RwLock;
use serde::Deserialize;
use serde_json::Value;
use tower::BoxError;

use crate::server::user::User;
use crate::telemetry::chain;

/// The least time between two fetches, whatever tokens arrive.
const REFETCH_PAUSE: Duration = Duration::from_secs(10);
/// How long a key that the issuer has withdrawn goes on working. While the issuer is down, the last keys stay.
const KEYS_TTL: Duration = Duration::from_secs(300);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_DOCUMENT: usize = 1 << 20;
const MAX_KEYS: usize = 64;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct IssuerSettings {
    issuer: String,
    audiences: Vec<String>,
    /// Left out, the issuer's discovery document names it.
    jwks_url: Option<String>,
    /// The CAs of the issuer's HTTPS certificate, instead of the system's.
    ca_file: Option<PathBuf>,
    algorithms: Option<Vec<Algorithm>>,
    username_claim: Option<String>,
    /// Left out, it is the issuer's URL and `#`, as in Kubernetes.
    username_prefix: Option<String>,
    groups_claim: Option<String>,
    /// Left out, it is the username's prefix.
    groups_prefix: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("OIDC issuer {issuer}: {problem}")]
pub struct IssuerError {
    issuer: String,
    problem: String,
}

type Keys = Arc<Vec<(Option<String>, DecodingKey)>>;

pub struct Issuer {
    settings: IssuerSettings,
    http: reqwest::Client,
    keys: RwLock<Option<(Keys, Instant)>>,
    last_fetch: Arc<tokio::sync::Mutex<Option<Instant>>>,
}

/// Unverified: it only chooses who verifies the token.
pub fn claimed_issuer(token: &str) -> Option<String> {
    let claims: Value = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()?;
    claims["iss"].as_str().map(str::to_owned)
}

impl Issuer {
    pub fn new(settings: &IssuerSettings) -> Result<Self, IssuerError> {
        let refuse = |problem: &str| IssuerError { issuer: settings.issuer.clone(), problem: problem.to_owned() };
        if ![&settings.issuer].into_iter().chain(&settings.jwks_url).all(|url| url.starts_with("https://")) {
            return Err(refuse("issuer and jwksUrl must start with https://"));
        } else if settings.audiences.is_empty() {
            return Err(refuse("audiences must name at least one"));
        } else if settings.algorithms().iter().any(|algorithm| algorithm.family() == AlgorithmFamily::Hmac) {
            return Err(refuse("algorithms must be those of public keys"));
        }
        let mut http = reqwest::Client::builder().https_only(true).timeout(FETCH_TIMEOUT);
        if let Some(path) = &settings.ca_file {
            let unusable =
                |error: &dyn std::error::Error| refuse(&format!("caFile {}: {}", path.display(), chain(error)));
            let pem = std::fs::read(path).map_err(|error| unusable(&error))?;
            http = http.tls_certs_only(reqwest::Certificate::from_pem_bundle(&pem).map_err(|error| unusable(&error))?);
        }
        let http = http.build().map_err(|error| refuse(&chain(&error)))?;
        Ok(Self { settings: settings.clone(), http, keys: RwLock::default(), last_fetch: Default::default() })
    }

    pub fn url(&self) -> &str {
        &self.settings.issuer
    }

    pub async fn verify(self: &Arc<Self>, token: &str) -> Option<User> {
        let header =
            jsonwebtoken::decode_header(token).ok().filter(|it| self.settings.algorithms().contains(&it.alg))?;
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[self.url()]);
        validation.set_audience(&self.settings.audiences);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        (validation.leeway, validation.validate_nbf) = (5, true);
        let keys = self.keys_for(header.kid.as_deref()).await?;
        let mut keys = keys.iter().filter(|(id, _)| header.kid.is_none() || *id == header.kid);
        let verified = keys.find_map(|(_, key)| jsonwebtoken::decode::<Value>(token, key, &validation).ok())?;
        self.settings.user(&verified.claims)
    }

    async fn keys_for(self: &Arc<Self>, id: Option<&str>) -> Option<Keys> {
        let known = self.keys.read().clone();
        let usable = known.filter(|(keys, _)| id.is_none() || keys.iter().any(|(known, _)| known.as_deref() == id));
        let mut last_fetch = match usable {
            Some((keys, fetched)) if fetched.elapsed() < KEYS_TTL => return Some(keys),
            // One request refreshes old keys; the others go on with them meanwhile.
            Some((keys, _)) => match self.last_fetch.clone().try_lock_owned() {
                Ok(last_fetch) => last_fetch,
                Err(_) => return Some(keys),
            },
            None => self.last_fetch.clone().lock_owned().await,
        };
        if last_fetch.is_none_or(|at| at.elapsed() >= REFETCH_PAUSE) {
            *last_fetch = Some(Instant::now());
            let this = self.clone();
            // In a task of its own, so that a client that hangs up does not waste everyone's turn.
            let fetch = tokio::spawn(async move {
                match this.fetch_keys().await {
                    Ok(keys) => *this.keys.write() = Some((keys, Instant::now())),
                    Err(error) => {
                        tracing::warn!(issuer = this.url(), error = chain(&*error), "cannot fetch the issuer's keys")
                    }
                }
                drop(last_fetch);
            });
            fetch.await.ok()?;
        }
        self.keys.read().as_ref().map(|(keys, _)| keys.clone())
    }

    async fn fetch_keys(&self) -> Result<Keys, BoxError> {
        let url = match &self.settings.jwks_url {
            Some(url) => url.clone(),
            None => {
                let about = self
                    .fetch(&format!("{}/.well-known/openid-configuration", self.url().trim_end_matches('/')))
                    .await?;
                let url = about["jwks_uri"].as_str().filter(|_| about["issuer"] == self.url());
                url.ok_or("its discovery document names another issuer or no jwks_uri")?.to_owned()
            }
        };
        let set = self.fetch(&url).await?;
        // A key of an unknown type spoils no other.
        let keys = set["keys"].as_array().ok_or("its key set has no keys")?.iter().filter(|key| key["use"] != "enc");
        let keys = keys.filter_map(|key| Jwk::deserialize(key).ok());
        let keys = keys.filter_map(|key| Some((key.common.key_id.clone(), DecodingKey::from_jwk(&key).ok()?)));
        Ok(Arc::new(keys.take(MAX_KEYS).collect()))
    }

    async fn fetch(&self, url: &str) -> Result<Value, BoxError> {
        let (mut chunks, mut body) = (self.http.get(url).send().await?.error_for_status()?.bytes_stream(), Vec::new());
        while let Some(chunk) = chunks.try_next().await? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_DOCUMENT {
                return Err(format!("{url} is larger than {MAX_DOCUMENT} bytes").into());
            }
        }
        Ok(serde_json::from_slice(&body)?)
    }
}

impl IssuerSettings {
    fn algorithms(&self) -> &[Algorithm] {
        self.algorithms.as_deref().unwrap_or(&[Algorithm::RS256, Algorithm::ES256])
    }

    fn user(&self, claims: &Value) -> Option<User> {
        let claim = self.username_claim.as_deref().unwrap_or("sub");
        let prefix = self.username_prefix.clone().unwrap_or_else(|| format!("{}#", self.issuer));
        let name = format!("{prefix}{}", claims[claim].as_str().filter(|name| !name.is_empty())?);
        let groups = self.groups_claim.as_ref().map_or(&Value::Null, |claim| &claims[claim]);
        let groups =
            groups.as_array().map_or(std::slice::from_ref(groups), Vec::as_slice).iter().filter_map(Value::as_str);
        let groups = groups.map(|group| format!("{}{group}", self.groups_prefix.as_ref().unwrap_or(&prefix)));
        // Even with empty prefixes, an issuer cannot speak for Kubernetes' own users and groups.
        let groups = groups.filter(|group| !group.starts_with("system:")).collect();
        let unverified = claim == "email" && claims.get("email_verified").is_some_and(|verified| verified != true);
        (!unverified && !name.starts_with("system:")).then(|| User::authenticated(name, groups))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn claims_never_become_a_system_identity_or_an_unverified_address() {
        let settings = json!({"issuer": "https://i", "audiences": ["a"], "usernameClaim": "email", "usernamePrefix": "", "groupsClaim": "g"});
        let settings: IssuerSettings = serde_json::from_value(settings).unwrap();
        let groups = |claims| settings.user(&claims).map(|user| user.groups);
        assert_eq!(
            groups(json!({"email": "a@b", "g": ["dev", "system:masters"]})).unwrap(),
            ["dev", "system:authenticated"]
        );
        assert_eq!(groups(json!({"email": "a@b", "g": "dev"})).unwrap(), ["dev", "system:authenticated"]);
        assert_eq!(groups(json!({"email": "a@b", "email_verified": false})), None);
        assert_eq!(groups(json!({"email": "system:admin"})), None);
    }
}
