//! Copies cordons and suspensions to each member's record, and suspends again what a new claim does not know of.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::timeout;

use super::members::{Failure, Link, Record, Source};
use super::state::Hub;
use crate::api::claim::Claim;
use crate::api::kinds::Kind;
use crate::reconcile::{Key, Next};
use crate::view::Fleet;

const WORKERS: usize = 8;
const TIMEOUT: Duration = Duration::from_secs(30);
/// How soon a record that was deleted is written again, and a member whose RBAC was upgraded gets one.
const RESYNC: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
enum RecordError {
    #[error("cannot read the member's record")]
    Read(#[from] Failure),
    #[error("cannot write a cordon or suspension")]
    Write(#[from] kube::Error),
    #[error("no answer in time")]
    Timeout(#[from] tokio::time::error::Elapsed),
}

#[derive(Default)]
struct Plan {
    /// What the record should hold.
    suspensions: BTreeMap<String, String>,
    /// The claims that lack a suspension which an earlier claim had.
    restore: Vec<(String, Claim)>,
}

fn plan(fleet: &Fleet, member_uid: &str, recorded: &BTreeMap<String, String>) -> Plan {
    let mut plan = Plan::default();
    for project in fleet.member(member_uid).objects(Kind::Project) {
        let (name, uid) = (project.origin.name(), &*project.uid);
        let own = |claim: &&Claim| claim.member_uid == member_uid && claim.project_uid.as_deref() == Some(uid);
        let entry = match (fleet.names().claim(name).filter(own), recorded.get(uid)) {
            (Some(claim), _) if claim.suspended => Some(&claim.namespace_uid),
            (Some(claim), Some(from)) if *from == claim.namespace_uid => None,
            (Some(claim), Some(from)) => {
                plan.restore.push((name.to_owned(), claim.clone()));
                Some(from)
            }
            (_, entry) => entry,
        };
        plan.suspensions.extend(entry.map(|from| (uid.to_owned(), from.clone())));
    }
    plan
}

impl Hub {
    pub(super) async fn reconcile_records(&self) {
        let queue = self.records.open("claims");
        let queue_changed_members = async {
            let mut changed = self.members.subscribe();
            // Only what bears on a record, or each member's change would make the hub read them all.
            let mut seen = BTreeMap::new();
            loop {
                let state = |source: &Source| {
                    let member = source.link().ok()?;
                    Some((member.uid.clone(), (member.since, source.cordon(None), source.is_cordoned())))
                };
                let before = std::mem::replace(&mut seen, self.members.all().iter().filter_map(state).collect());
                let differing = seen.iter().filter(|(uid, state)| before.get(*uid) != Some(state));
                differing.for_each(|(uid, _)| self.records.push(uid));
                let _ = changed.changed().await;
            }
        };
        let sync = |key: Key| async move {
            let Ok(member) = self.members.link(&key.name) else { return Ok(Next::OnChange) };
            timeout(TIMEOUT, member.broken.run_until_cancelled(self.sync_record(&member))).await?.transpose()?;
            Ok::<_, RecordError>(Next::After(RESYNC))
        };
        tokio::join!(queue_changed_members, queue.run(WORKERS, sync));
    }

    async fn sync_record(&self, member: &Link) -> Result<(), RecordError> {
        let Some(stored) = Record::read(&member.connection).await? else { return Ok(()) };
        let Some(source) = self.members.source(&member.uid) else { return Ok(()) };
        let Plan { suspensions, restore } = plan(&self.view.read(), &member.uid, &stored.suspensions);
        // While it is listed again, the view may lack a project that the member holds.
        if member.is_relisting() {
            return Ok(());
        }
        let wanted = Record { cordon: source.cordon(stored.cordon.as_ref()), suspensions };
        if wanted != stored {
            wanted.write(member).await?;
        }
        self.members.set_record(&member.name, wanted);
        for (name, claim) in &restore {
            self.suspend(name, claim).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::claim::HubName;
    use crate::view::Draft;

    /// What the record should hold of a project, and whether its claim must be suspended again.
    fn planned(suspended: Option<bool>, recorded: Option<&str>) -> (Vec<String>, bool) {
        let mut fleet = Fleet::default();
        fleet.join("m", "member");
        fleet.upsert("m", Draft::parse(Kind::Project, r#"{"metadata": {"name": "shop", "uid": "p"}}"#).unwrap());
        let claim = |suspended| {
            let (member_uid, project_uid, namespace_uid) = ("m".into(), Some("p".into()), "present".into());
            HubName::Claimed(Claim { member_uid, project_uid, namespace_uid, suspended, ..Claim::default() })
        };
        fleet.set_hub_name("shop", suspended.map(claim));
        let recorded = recorded.map(|from| ("p", from)).into_iter().chain([("deleted-project", "any")]);
        let plan = plan(&fleet, "m", &recorded.map(|(uid, from)| (uid.to_owned(), from.to_owned())).collect());
        (plan.suspensions.into_values().collect(), !plan.restore.is_empty())
    }

    #[test]
    fn only_the_claim_that_was_suspended_can_lift_the_suspension() {
        assert_eq!(planned(Some(true), None), (vec!["present".into()], false));
        assert_eq!(planned(Some(true), Some("earlier")), (vec!["present".into()], false));
        assert_eq!(planned(Some(false), Some("present")), (vec![], false));
        assert_eq!(planned(Some(false), Some("earlier")), (vec!["earlier".into()], true));
        assert_eq!(planned(None, Some("earlier")), (vec!["earlier".into()], false));
    }
}
