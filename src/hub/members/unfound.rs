//! Members that the view has from before this term, and that no provider has found since.

use std::sync::Arc;

use jiff::Timestamp;

use super::registry::Members;
use super::source::Sources;
use crate::api::conditions::{Condition, READY};
use crate::api::kinds::Kind;
use crate::api::member::Member;
use crate::api::reason::Reason;
use crate::view::query::Query;
use crate::view::{Draft, Fleet, Object};

/// The UIDs of their clusters, and their Members.
fn unfound(sources: &Sources, fleet: &Fleet) -> (Vec<String>, Vec<Arc<Object>>) {
    let uids = fleet.member_uids().filter(|uid| !sources.values().any(|source| source.is_member(uid)));
    let (all, shown) = (Query::everything(Kind::Member, None), fleet.store().snapshot(Kind::Member));
    let shown = all.select(&shown, None).filter(|member| !sources.contains_key(member.key.name()));
    (uids.map(str::to_owned).collect(), shown.cloned().collect())
}

fn not_ready(shown: &Object, now: Timestamp) -> Option<Draft> {
    let mut member: Member = serde_json::from_str(&shown.json()).ok()?;
    let conditions = &mut member.status.as_mut()?.conditions;
    let ready = Condition::new(READY, false, Reason::Connecting, "its source cannot be read");
    *conditions = vec![ready.following(conditions, None, now)];
    Draft::parse(Kind::Member, &serde_json::to_string(&member).ok()?).ok()
}

impl Members {
    /// Every provider has been read, so they are gone.
    pub(super) fn forget_unfound(&self) {
        let sources = self.sources.lock();
        self.view.write(|fleet| {
            let (uids, shown) = unfound(&sources, fleet);
            uids.iter().for_each(|uid| fleet.leave(uid));
            shown.iter().for_each(|member| fleet.describe_member(member.key.name(), None));
        });
    }

    /// A provider cannot be read, so they may still exist, but nobody follows them.
    pub(super) fn doubt_unfound(&self) {
        let (sources, now) = (self.sources.lock(), Timestamp::now());
        self.view.write(|fleet| {
            let (uids, shown) = unfound(&sources, fleet);
            uids.iter().for_each(|uid| fleet.update_freshness(uid, |it| it.stale(it.stale_since().or(Some(now)))));
            shown.iter().for_each(|member| fleet.describe_member(member.key.name(), not_ready(member, now)));
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hub::foreign::Adapters;
    use crate::hub::members::Failure;
    use crate::hub::members::source::shown_status;
    use crate::multicluster::Cluster;
    use crate::view::View;

    #[tokio::test]
    async fn a_member_whose_source_cannot_be_read_is_stale_and_one_without_a_source_is_gone() {
        let view = Arc::new(View::new(Fleet::default()));
        let members = Members::new(view.clone(), Adapters::new(&[]));
        members.admit(&Cluster::example("a"), None);
        members.bind(&mut members.sources.lock(), "a", "uid");
        members.report_failure("a", Failure::new(Reason::Unreachable, ""));
        view.write(|fleet| fleet.update_freshness("uid", |it| it.stale(None)));
        members.stop().await;

        members.doubt_unfound();
        assert!(view.read().gap("uid").is_some());
        assert_eq!(shown_status(&view.read(), "a").unwrap().conditions[0].reason, Reason::Connecting);
        members.forget_unfound();
        assert!(!view.read().has_member("uid") && shown_status(&view.read(), "a").is_none());
    }
}
