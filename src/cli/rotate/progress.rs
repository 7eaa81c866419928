//! Reading how far a rotation has come.

use anyhow::{Context, Result, ensure};
use http::Request;
use kube::Client;
use kube::client::Body;
use serde::Deserialize;

use crate::api::conditions::{self, Condition, ConditionStatus, READY, STALLED};
use crate::api::reason::Reason;
use crate::api::rotation::{Phase, Rotation, RotationStatus};
use crate::cli::follow::{self, Step};
use crate::cli::plane::PlaneName;
use crate::cli::request::fetch;

/// The parts of a control plane that matter here, so that a newer one can be read too.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Plane {
    metadata: kube::api::ObjectMeta,
    pub spec: Spec,
    pub status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Spec {
    pub paused: bool,
    pub replicas: i32,
    pub rotation: Option<Rotation>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub rotation: Option<RotationStatus>,
    conditions: Vec<Condition>,
}

pub async fn get(hub: &Client, name: &PlaneName) -> Result<Plane> {
    fetch(hub, Request::get(name.object_path()).body(Body::empty())?).await
}

/// The status once it has reached `wanted`.
pub async fn follow(hub: &Client, name: &PlaneName, serial: i32, wanted: Phase) -> Result<RotationStatus> {
    let look = async || match get(hub, name).await.context("cannot follow the rotation, which goes on")? {
        Plane { status: Status { rotation: Some(status), .. }, .. }
            if status.serial == serial
                && status.phase >= wanted
                && (status.phase != Phase::Prepared || status.nodes_left.is_some()) =>
        {
            Ok(Step::Done(status))
        }
        plane => plane.progress(serial).map(Step::Waiting),
    };
    follow::follow(look).await
}

impl Plane {
    /// What is being waited for. It is an error if that needs a person.
    fn progress(&self, serial: i32) -> Result<String> {
        let later = self.spec.rotation.as_ref().filter(|asked| asked.serial > serial);
        ensure!(later.is_none(), "a later rotation has been asked for; status.rotation has its phase");
        let current = |type_| {
            conditions::find(&self.status.conditions, type_)
                .filter(|it| it.observed_generation == self.metadata.generation)
        };
        let is_stalled = current(STALLED).is_some_and(|stalled| stalled.status == ConditionStatus::True);
        let Some(ready) = current(READY) else { return Ok("Waiting for the operator".to_owned()) };
        let is_stopped = matches!(ready.reason, Reason::Paused | Reason::ScaledToZero);
        ensure!(!is_stalled && !is_stopped, "the rotation goes on once this is put right: {}", ready.message);
        Ok(ready.message.clone())
    }
}
