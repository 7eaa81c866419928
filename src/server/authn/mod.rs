//! Authentication: certificates, the front proxy and bearer tokens.

mod certificate;
mod front_proxy;
mod oidc;
mod token_review;

use std::collections::BTreeMap;
use std::sync::Arc;

use http::HeaderMap;
use http::header::AUTHORIZATION;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::runtime::watcher;
use kube::{Api, Client};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

pub use self::certificate::Peer;
use self::front_proxy::HubTrust;
use self::oidc::Issuer;
pub use self::oidc::{IssuerError, IssuerSettings};
use self::token_review::TokenReviews;
use super::respond::header;
use super::tls::Trust;
use super::user::{FORWARDED_USER, User, Via};
use crate::api::error::ApiError;
use crate::reconcile::{Seen, follow_changes};

pub struct Authenticator {
    /// None until the hub's ConfigMap has been read.
    hub: watch::Receiver<Option<Arc<HubTrust>>>,
    issuers: Vec<Arc<Issuer>>,
    reviews: TokenReviews,
    _follow: AbortOnDropHandle<()>,
}

impl Authenticator {
    pub fn new(client: Client, issuers: &[IssuerSettings]) -> Result<Self, IssuerError> {
        let issuers = issuers.iter().map(|settings| Issuer::new(settings).map(Arc::new)).collect::<Result<_, _>>()?;
        let (sender, hub) = watch::channel(None);
        let api = Api::<ConfigMap>::namespaced(client.clone(), "kube-system");
        let named = watcher::Config::default().fields("metadata.name=extension-apiserver-authentication");
        let follow = follow_changes(api, named, move |seen| {
            let data = match seen {
                Seen::Present(found) => found.data.unwrap_or_default(),
                Seen::Synced if sender.borrow().is_some() => return,
                Seen::Gone(_) | Seen::Synced => BTreeMap::new(),
            };
            sender.send_replace(Some(Arc::new(HubTrust::parse(&data))));
        });
        Ok(Self {
            hub,
            issuers,
            reviews: TokenReviews::new(client),
            _follow: AbortOnDropHandle::new(tokio::spawn(follow)),
        })
    }

    pub async fn synced(&self) {
        let _ = self.hub.clone().wait_for(Option::is_some).await;
    }

    /// Credentials and identity headers are removed once they are checked, so that nothing can pass them on.
    pub async fn authenticate(
        &self,
        peer: &Peer,
        replicas: Option<Trust>,
        headers: &mut HeaderMap,
    ) -> Result<(Arc<User>, Via), ApiError> {
        let hub = self.hub.borrow().clone().unwrap_or_default();
        let proven = peer.proven(&hub, replicas);
        let (user, via) = if proven.replica {
            (User::from_header(headers).ok_or(ApiError::Unauthorized)?, Via::Replica)
        } else if proven.front_proxy {
            (hub.user(headers).ok_or(ApiError::Unauthorized)?, Via::Hub)
        } else if headers.keys().any(|name| hub.carries_identity(name) || name == FORWARDED_USER) {
            return Err(ApiError::Unauthorized);
        } else if let Some(user) = proven.client {
            (User::clone(&user), Via::Direct)
        } else {
            (self.bearer(peer, header(headers, AUTHORIZATION)).await?, Via::Direct)
        };
        if headers.keys().any(|name| name.as_str().starts_with("impersonate-")) {
            let why = "impersonation is refused here; send such requests through the hub".to_owned();
            return Err(ApiError::Forbidden { kind: None, name: String::new(), why });
        }
        let spent = headers.keys().filter(|name| hub.carries_identity(name)).cloned();
        for name in spent.chain([AUTHORIZATION, FORWARDED_USER]).collect::<Vec<_>>() {
            headers.remove(name);
        }
        Ok((Arc::new(user), via))
    }

    async fn bearer(&self, peer: &Peer, authorization: &str) -> Result<User, ApiError> {
        let (scheme, token) = authorization.split_once(' ').ok_or(ApiError::Unauthorized)?;
        let token = token.trim();
        if !scheme.eq_ignore_ascii_case("bearer") || token.is_empty() {
            return Err(ApiError::Unauthorized);
        }
        let claimed = oidc::claimed_issuer(token);
        match self.issuers.iter().find(|issuer| claimed.as_deref() == Some(issuer.url())) {
            Some(issuer) => issuer.verify(token).await.ok_or(ApiError::Unauthorized),
            None => self.reviews.user(token, &peer.flow).await,
        }
    }
}
