//! The hub's next step for a project that is moving, or has been replaced. No I/O.

use std::sync::Arc;

use crate::api::claim::Claim;
use crate::api::kinds::Kind;
use crate::api::project_move::{Move, Side, Stage};
use crate::view::{Contender, Fleet, Key, Object};

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Note the other member on the claim, which hides all that it has of the project.
    Announce { other: String },
    /// Make the destination's project.
    Invite(Move),
    /// Set `spec.member` back. The source's manager does the rest.
    Cancel(Move, Obstacle),
    /// Give the claim to the destination.
    Flip(Move, Counterparts),
    /// Let the source delete its copy.
    Clear(Move),
    /// Take the other member off the claim.
    Forget { other: String },
    /// Take the move off the destination's project.
    Finish(Move),
    /// Give the claim of a replaced copy to the project that replaced it.
    Transfer { to: Side, project_uid: String },
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Obstacle {
    #[error("has left the fleet")]
    MemberGone,
    #[error("has another project of this name")]
    NameTaken,
    #[error("refuses the project")]
    Refused,
}

/// Whether the view has on the destination what it shows of the source. Watchers see the rest deleted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Counterparts {
    Complete,
    /// Some are missing that may never come: Backups, or the objects of a source that does not answer.
    Doubtful,
}

pub fn next(fleet: &Fleet, name: &str) -> Option<Step> {
    let claim = fleet.names().claim(name).filter(|claim| claim.recorded && claim.project_uid.is_some())?;
    let facts = Facts { fleet, name, claim };
    if let Some(moving) = facts.arrival() {
        return facts.counterparts(moving).map(|counterparts| Step::Flip(moving.clone(), counterparts));
    }
    let Some(held) = facts.copies().find(|copy| *copy.member_uid == *claim.member_uid) else {
        return facts.without_holder();
    };
    facts.transfer(held).or_else(|| match &held.moving {
        Some(moving) if moving.from.uid == claim.member_uid => facts.on_source(moving),
        Some(moving) if held.has_arrived() => facts.on_destination(moving),
        _ => facts.forget().or_else(|| facts.leftover(held)),
    })
}

/// Whether a claim must stay although its own member has no project.
pub fn needs_claim(fleet: &Fleet, name: &str, claim: &Claim) -> bool {
    claim.other_member_uid.is_some() || Facts { fleet, name, claim }.arrival().is_some()
}

pub fn project_on<'a>(fleet: &'a Fleet, member_uid: &str, name: &str) -> Option<&'a Arc<Object>> {
    fleet.member(member_uid).get(Kind::Project, &Key::new("", name))
}

struct Facts<'a> {
    fleet: &'a Fleet,
    name: &'a str,
    claim: &'a Claim,
}

impl<'a> Facts<'a> {
    /// The copies of the claimed project, as opposed to other projects of its name.
    fn copies(&self) -> impl Iterator<Item = &'a Contender> {
        let all = self.fleet.names().contenders(self.name).iter();
        all.filter(|copy| Some(&copy.project_uid) == self.claim.project_uid.as_ref())
    }

    fn stage_on(&self, side: &Side, moving: &Move) -> Option<Stage> {
        let copy = self.copies().find(|copy| *copy.member_uid == *side.uid)?;
        copy.moving.as_ref().filter(|its| its.id == moving.id).map(|its| its.stage)
    }

    /// The move by which another member has taken the project over from the claim's.
    fn arrival(&self) -> Option<&'a Move> {
        self.copies().filter(|copy| copy.has_arrived() && copy.is_owner()).find_map(|copy| {
            let is_from_here = |it: &&Move| it.from.uid == self.claim.member_uid && it.from.uid != it.to.uid;
            copy.moving.as_ref().filter(is_from_here).filter(|it| *it.to.uid == *copy.member_uid)
        })
    }

    /// Whether what the view lacks of a member is known to be absent.
    fn is_current(&self, member_uid: &str) -> bool {
        let cursor = self.fleet.member(member_uid).cursor(Kind::Project);
        self.fleet.gap(member_uid).is_none() && cursor.position > 0 && !cursor.unconfirmed
    }

    /// `None` while the view lacks some that are sure to come.
    fn counterparts(&self, moving: &Move) -> Option<Counterparts> {
        let (source, destination) = (self.fleet.member(&moving.from.uid), self.fleet.member(&moving.to.uid));
        let is_missing = |object: &&Arc<Object>| {
            destination.get(object.kind, &object.origin).is_none_or(|its| its.uid != object.uid)
                && !object.is_deleting()
        };
        // Backups come last.
        match source.under(self.name).find(is_missing) {
            None => Some(Counterparts::Complete),
            Some(object) if object.kind != Kind::Backup && self.is_current(&moving.from.uid) => None,
            Some(_) => Some(Counterparts::Doubtful),
        }
    }

    fn announce(&self, other: &Side) -> Option<Step> {
        (self.claim.other_member_uid.as_ref() != Some(&other.uid)).then(|| Step::Announce { other: other.uid.clone() })
    }

    fn on_source(&self, moving: &Move) -> Option<Step> {
        if self.stage_on(&moving.to, moving).is_some() {
            return self.announce(&moving.to);
        }
        let project = project_on(self.fleet, &moving.from.uid, self.name)?;
        if moving.stage != Stage::Leaving || project.value()["spec"]["member"] == moving.from.name {
            return None;
        }
        match self.fleet.names().contender(self.name, &moving.to.uid) {
            _ if !self.fleet.has_member(&moving.to.uid) => Some(Step::Cancel(moving.clone(), Obstacle::MemberGone)),
            Some(earlier) if earlier.stage() == Some(Stage::Clearing) => None,
            Some(_) => Some(Step::Cancel(moving.clone(), Obstacle::NameTaken)),
            None => self.announce(&moving.to).or_else(|| Some(Step::Invite(moving.clone()))),
        }
    }

    fn on_destination(&self, moving: &Move) -> Option<Step> {
        let project = project_on(self.fleet, &moving.to.uid, self.name)?;
        let needs_source = moving.stage != Stage::Settled && !project.is_deleting();
        match self.stage_on(&moving.from, moving) {
            Some(stage) => (self.announce(&moving.from))
                .or_else(|| (stage == Stage::Left && !needs_source).then(|| Step::Clear(moving.clone()))),
            None if self.claim.other_member_uid.is_some() => self.forget(),
            None => (!needs_source && self.has_no_copy(&moving.from.uid)).then(|| Step::Finish(moving.clone())),
        }
    }

    /// Whether nothing of a move is left on a member.
    fn has_no_copy(&self, member_uid: &str) -> bool {
        let is_empty = || match self.fleet.names().contender(self.name, member_uid) {
            Some(project) => project.moving.is_none() || Some(&project.project_uid) != self.claim.project_uid.as_ref(),
            None => self.fleet.member(member_uid).under(self.name).next().is_none(),
        };
        !self.fleet.has_member(member_uid) || (self.is_current(member_uid) && is_empty())
    }

    fn forget(&self) -> Option<Step> {
        let other = self.claim.other_member_uid.as_ref()?;
        self.has_no_copy(other).then(|| Step::Forget { other: other.clone() })
    }

    /// The destination's project went before the source was told to clear. Nobody knows that it was deleted and not
    /// lost, so the source keeps its data, but not the name.
    fn without_holder(&self) -> Option<Step> {
        let other = self.claim.other_member_uid.as_ref()?;
        let has_left = self.fleet.names().contender(self.name, other).and_then(Contender::stage) == Some(Stage::Left);
        let is_abandoned = has_left && self.is_current(&self.claim.member_uid);
        self.forget().or_else(|| is_abandoned.then(|| Step::Forget { other: other.clone() }))
    }

    /// The source of a move that was finished while its member was not in the fleet.
    fn leftover(&self, held: &Contender) -> Option<Step> {
        let earlier = self.copies().filter(|copy| copy.term < held.term).filter_map(|copy| copy.moving.as_ref());
        let mut left = earlier.filter(|moving| moving.stage == Stage::Left && *moving.to.uid == *held.member_uid);
        left.next().filter(|_| held.is_owner()).map(|moving| Step::Clear(moving.clone()))
    }

    fn transfer(&self, held: &Contender) -> Option<Step> {
        let to = held.replaced_by.as_ref()?;
        let successor = self.fleet.names().contender(self.name, &to.uid).filter(|copy| copy.is_owner())?;
        Some(Step::Transfer { to: to.clone(), project_uid: successor.project_uid.clone() })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::claim::HubName;
    use crate::api::identity::IDENTITY;
    use crate::api::names::STORED_UID;
    use crate::api::project_move::{MOVE, REPLACED_BY};
    use crate::view::{Change, Draft, Freshness};

    fn side(member: &str) -> Side {
        Side { name: member.to_owned(), uid: member.to_owned() }
    }

    fn moving(stage: Stage) -> Move {
        Move { id: "1".to_owned(), from: side("a"), to: side("b"), target: String::new(), keeps_hosts: true, stage }
    }

    /// The project `shop` is leaving `a` for `b`, with one control plane.
    fn leaving() -> Fleet {
        let mut fleet = Fleet::new("hub".into(), Default::default());
        for member in ["a", "b"] {
            fleet.join(member, member);
            fleet.update_freshness(member, |_| Freshness::Current);
            fleet.update_cursor(member, Kind::Project, |cursor| cursor.position = 1);
        }
        claim(&mut fleet, "a", None);
        stage(&mut fleet, "a", Stage::Leaving);
        put(&mut fleet, "a", Kind::ControlPlane, json!({}));
        fleet
    }

    fn claim(fleet: &mut Fleet, member: &str, other: Option<&str>) {
        let (member_uid, other_member_uid) = (member.to_owned(), other.map(str::to_owned));
        let project_uid = Some("project-a".to_owned());
        let claim = Claim { member_uid, other_member_uid, project_uid, recorded: true, ..Claim::default() };
        fleet.set_hub_name("shop", Some(HubName::Claimed(claim)));
    }

    fn put(fleet: &mut Fleet, member: &str, kind: Kind, mut annotations: Value) {
        let uid = |member| format!("{}-{member}", kind.info().singular);
        if member == "b" && annotations.get(IDENTITY).is_none() {
            annotations[IDENTITY] = json!({"uid": uid("a"), "created": "2020-01-01T00:00:00Z"}).to_string().into();
        }
        let namespace = kind.info().namespaced.then_some("shop");
        let metadata = json!({"name": "shop", "namespace": namespace, "uid": uid(member), "annotations": annotations});
        let object = json!({"metadata": metadata, "spec": {"member": "b"}});
        fleet.upsert(member, Draft::parse(kind, &object.to_string()).unwrap());
    }

    fn stage(fleet: &mut Fleet, member: &str, stage: Stage) {
        put(fleet, member, Kind::Project, json!({MOVE: moving(stage).at(stage)}));
    }

    #[test]
    fn a_move_goes_step_by_step_and_watchers_see_only_modifications() {
        let (fleet, step) = (&mut leaving(), |fleet: &Fleet| next(fleet, "shop"));
        let (began, plane) = (fleet.store().version(), Key::new("shop", "shop"));
        assert_eq!(step(fleet), Some(Step::Announce { other: "b".into() }));
        claim(fleet, "a", Some("b"));
        assert_eq!(step(fleet), Some(Step::Invite(moving(Stage::Leaving))));
        for arriving in [Stage::Arriving, Stage::Arrived] {
            stage(fleet, "b", arriving);
            assert_eq!(step(fleet), None);
        }
        put(fleet, "b", Kind::ControlPlane, json!({}));
        assert_eq!(step(fleet), Some(Step::Flip(moving(Stage::Arrived), Counterparts::Complete)));
        assert!(fleet.names().is_frozen("shop"));
        claim(fleet, "b", Some("a"));
        assert!(!fleet.names().is_frozen("shop"));
        stage(fleet, "a", Stage::Left);
        assert_eq!(step(fleet), None);
        stage(fleet, "b", Stage::Settled);
        assert_eq!(step(fleet), Some(Step::Clear(moving(Stage::Settled))));
        fleet.remove("a", Kind::Project, &Key::new("", "shop"));
        assert_eq!(step(fleet), None);
        fleet.remove("a", Kind::ControlPlane, &plane);
        assert_eq!(step(fleet), Some(Step::Forget { other: "a".into() }));
        claim(fleet, "b", None);
        assert_eq!(step(fleet), Some(Step::Finish(moving(Stage::Settled))));

        for kind in [Kind::Project, Kind::ControlPlane] {
            assert!(fleet.store().events_after(kind, began).unwrap().all(|event| event.change == Change::Modified));
        }
        let shown = fleet.store().get(Kind::ControlPlane, &plane).unwrap();
        let metadata = &shown.value()["metadata"];
        assert_eq!((shown.member(), shown.stored_uid()), ("b", "controlplane-b"));
        assert_eq!([&metadata["uid"], &metadata["annotations"][STORED_UID]], ["controlplane-a", "controlplane-b"]);
        assert_eq!(metadata["creationTimestamp"], "2020-01-01T00:00:00Z");
    }

    #[test]
    fn a_missing_backup_does_not_hold_up_the_flip_for_good() {
        let fleet = &mut leaving();
        put(fleet, "a", Kind::Backup, json!({}));
        stage(fleet, "b", Stage::Arrived);
        put(fleet, "b", Kind::ControlPlane, json!({}));
        assert_eq!(next(fleet, "shop"), Some(Step::Flip(moving(Stage::Arrived), Counterparts::Doubtful)));
    }

    #[test]
    fn a_move_with_nowhere_to_go_is_cancelled() {
        let (fleet, cancel) = (&mut leaving(), |why| Some(Step::Cancel(moving(Stage::Leaving), why)));
        put(fleet, "b", Kind::Project, json!({IDENTITY: ""}));
        assert_eq!(next(fleet, "shop"), cancel(Obstacle::NameTaken));
        fleet.leave("b");
        assert_eq!(next(fleet, "shop"), cancel(Obstacle::MemberGone));
    }

    #[test]
    fn the_claim_of_a_replaced_copy_goes_to_its_successor() {
        let fleet = &mut leaving();
        put(fleet, "a", Kind::Project, json!({REPLACED_BY: json!(side("b")).to_string()}));
        assert_eq!(next(fleet, "shop"), None);
        put(fleet, "b", Kind::Project, json!({IDENTITY: ""}));
        assert_eq!(next(fleet, "shop"), Some(Step::Transfer { to: side("b"), project_uid: "project-b".into() }));
    }
}
