//! Bearer tokens that only the hub can judge.

use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec};
use kube::{Api, Client};
use moka::future::Cache;

use crate::api::error::ApiError;
use crate::fairness::{Flow, Limit, Shares};
use crate::server::review::ask_hub;
use crate::server::user::User;

/// How long a revoked token goes on working.
const VERDICT_TTL: Duration = Duration::from_secs(10);
const MAX_VERDICTS: u64 = 10_000;
/// Anyone can send a token, so this bounds what strangers can make the hub do.
const MAX_REVIEWS: usize = 256;

pub struct TokenReviews {
    api: Api<TokenReview>,
    /// By the token's hash.
    verdicts: Cache<Vec<u8>, Option<User>>,
    limit: Limit,
}

impl TokenReviews {
    pub fn new(client: Client) -> Self {
        let verdicts = Cache::builder().max_capacity(MAX_VERDICTS).time_to_live(VERDICT_TTL).build();
        Self { api: Api::all(client), verdicts, limit: Limit::new("token reviews", MAX_REVIEWS, Shares::DEFAULT) }
    }

    pub async fn user(&self, token: &str, flow: &Flow) -> Result<User, ApiError> {
        let key = digest(&SHA256, token.as_bytes()).as_ref().to_vec();
        let verdict = self.verdicts.try_get_with(key, Box::pin(self.review(token, flow))).await;
        verdict.map_err(|error| ApiError::clone(&error))?.ok_or(ApiError::Unauthorized)
    }

    async fn review(&self, token: &str, flow: &Flow) -> Result<Option<User>, ApiError> {
        let _permit = self.limit.try_acquire(flow)?;
        let spec = TokenReviewSpec { token: Some(token.to_owned()), audiences: None };
        let review = ask_hub(&self.api, "who the token stands for", TokenReview { spec, ..Default::default() }).await?;
        let user = review.status.filter(|status| status.authenticated == Some(true)).and_then(|status| status.user);
        Ok(user.and_then(|user| {
            Some(User {
                name: user.username.filter(|name| !name.is_empty())?,
                uid: user.uid.unwrap_or_default(),
                groups: user.groups.unwrap_or_default(),
                extra: user.extra.unwrap_or_default(),
            })
        }))
    }
}
