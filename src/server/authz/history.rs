//! Places each change of a caller's rights on the timeline, so that a watch that resumes across one can be told.
//!
//! Only the holder can. A standby that finds other rights than the log has takes the holder's word for them.

use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};

use super::authorizer::Authorizer;
use crate::api::error::ApiError;
use crate::api::kinds::Kind;
use crate::server::replicas::HOLDER_TIMEOUT;
use crate::server::user::User;
use crate::view::query::Visible;
use crate::view::{KnownRights, Position};

pub const RIGHTS_PATH: &str = "/replicas/rights";
const ASK_TIMEOUT: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_millis(50);

/// What a caller may get of one collection.
pub(super) struct Scope<'a> {
    pub user: &'a User,
    pub kind: Kind,
    pub namespace: Option<&'a str>,
}

impl Scope<'_> {
    /// The user's name alone is in it, so that a change of groups counts as a change of rights.
    pub fn id(&self) -> u64 {
        hash(&(&self.user.name, self.kind, self.namespace))
    }
}

/// The holder's answer to a standby.
#[derive(Serialize, Deserialize)]
pub struct Recorded {
    pub(super) visible: Visible,
    pub(super) known: KnownRights,
    /// From here on the log has them.
    pub(super) position: Position,
}

/// The same on every replica.
fn hash(value: &impl Serialize) -> u64 {
    let hash = digest(&SHA256, &serde_json::to_vec(value).unwrap_or_default());
    u64::from_le_bytes(hash.as_ref().first_chunk().copied().unwrap_or_default())
}

impl Authorizer {
    /// Returns the view's note of the rights, and the rights as the holder sees them if it was asked.
    /// With no holder, a scope that has no note gets none.
    pub(super) async fn record(
        &self,
        scope: &Scope<'_>,
        visible: &Visible,
        changed_at: u64,
    ) -> Result<(Option<KnownRights>, Option<Visible>), ApiError> {
        let (view, id, digest, started) = (&self.hub.view, scope.id(), hash(visible), Instant::now());
        while started.elapsed() < HOLDER_TIMEOUT {
            let known = view.read().known_rights(id);
            let same = known.filter(|known| known.digest == digest);
            if let Some(noted) = same.or_else(|| view.write(|fleet| fleet.record_rights(id, digest, changed_at))) {
                return Ok((Some(noted), None));
            }
            if self.replicas.is_in_sync()
                && let Ok(Some(recorded)) = timeout(ASK_TIMEOUT, Box::pin(self.ask_holder(scope))).await
            {
                return Ok((Some(recorded.known), Some(recorded.visible)));
            }
            if known.is_none() {
                return Ok((None, None));
            }
            sleep(RETRY).await;
        }
        Err(ApiError::Unavailable(
            "the caller's rights have changed, and no replica of the server holds its Lease".into(),
        ))
    }

    async fn ask_holder(&self, scope: &Scope<'_>) -> Option<Recorded> {
        let query = form_urlencoded::Serializer::new(String::new())
            .append_pair("resource", scope.kind.info().plural)
            .extend_pairs(scope.namespace.map(|namespace| ("namespace", namespace)))
            .finish();
        let recorded: Recorded = self.replicas.ask_holder(scope.user, &format!("{RIGHTS_PATH}?{query}")).await?;
        self.hub.view.until(|fleet| (fleet.log().end() >= recorded.position).then_some(())).await;
        Some(recorded)
    }
}
