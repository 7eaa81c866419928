//! Reading how far a move has come.

use anyhow::Result;
use http::Request;
use kube::Client;
use kube::api::ObjectMeta;
use kube::client::Body;
use serde::Deserialize;

use crate::api::conditions::{self, Condition, ConditionStatus};
use crate::api::names::{FLEET_API_VERSION, MEMBER_LABEL};
use crate::api::project_move::{MOVING, Move};
use crate::api::reason::Reason;
use crate::cli::follow::Step;
use crate::cli::request::fetch;

/// The parts of a project that matter here, so that a newer one can be read too.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Project {
    metadata: ObjectMeta,
    pub spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Spec {
    pub member: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
}

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Moved,
    /// With the reason.
    Cancelled(String),
}

pub fn path(name: &str) -> String {
    format!("/apis/{FLEET_API_VERSION}/projects/{name}")
}

impl Project {
    pub async fn get(hub: &Client, name: &str) -> Result<Self> {
        fetch(hub, Request::get(path(name)).body(Body::empty())?).await
    }

    pub async fn list(hub: &Client) -> Result<Vec<Self>> {
        #[derive(Deserialize)]
        struct List {
            items: Vec<Project>,
        }
        let request = Request::get(format!("/apis/{FLEET_API_VERSION}/projects")).body(Body::empty())?;
        Ok(fetch::<List>(hub, request).await?.items)
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    /// Where it is, which during a move is not where its spec says.
    pub fn member(&self) -> &str {
        self.metadata.labels.as_ref().and_then(|labels| labels.get(MEMBER_LABEL)).unwrap_or(&self.spec.member)
    }

    pub fn current_move(&self) -> Option<Move> {
        Move::of(self.metadata.annotations.as_ref()?)
    }

    /// How far the move to `to` is, which `started` had.
    pub fn progress(&self, started: &Self, to: &str) -> Step<Outcome> {
        let (name, is_over) = (self.name(), self.current_move().is_none());
        // Another replica of the server may still show how an earlier move ended.
        let is_current = self.metadata.generation >= started.metadata.generation;
        match conditions::find(&self.status.conditions, MOVING) {
            Some(moving) if moving.status != ConditionStatus::False => {
                Step::Waiting(format!("{name}: {}", moving.message))
            }
            Some(_) if is_over && self.member() == to => Step::Done(Outcome::Moved),
            Some(moving) if is_over && is_current && moving.reason == Reason::MoveCancelled => {
                Step::Done(Outcome::Cancelled(moving.message.clone()))
            }
            _ => Step::Waiting(format!("{name}: waiting for the members")),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::project_move::MOVE;

    fn project(member: &str, generation: i64, is_marked: bool, (status, reason): (&str, &str)) -> Project {
        let side = json!({"name": "", "uid": ""});
        let mark = json!({"id": "1", "from": side, "to": side, "target": "", "keeps_hosts": true, "stage": "Leaving"})
            .to_string();
        let annotations = if is_marked { json!({MOVE: mark}) } else { json!({}) };
        let metadata = json!({"generation": generation, "labels": {MEMBER_LABEL: member}, "annotations": annotations});
        let conditions = json!([{"type": MOVING, "status": status, "reason": reason, "message": "why"}]);
        Project::deserialize(json!({"metadata": metadata, "status": {"conditions": conditions}})).unwrap()
    }

    #[test]
    fn the_end_of_an_earlier_move_is_not_taken_for_this_ones() {
        let (cancelled, moved) = (("False", "MoveCancelled"), ("False", "Moved"));
        let progress = |now: Project| now.progress(&project("a", 5, true, cancelled), "b");
        for open in [
            project("a", 4, false, cancelled),
            project("a", 5, true, cancelled),
            project("a", 6, false, moved),
            project("b", 1, false, ("True", "Clearing")),
        ] {
            assert!(matches!(progress(open), Step::Waiting(_)));
        }
        assert_eq!(progress(project("a", 6, false, cancelled)), Step::Done(Outcome::Cancelled("why".into())));
        assert_eq!(progress(project("b", 1, false, moved)), Step::Done(Outcome::Moved));
    }
}
