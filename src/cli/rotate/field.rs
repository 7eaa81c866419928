//! The field that asks for a rotation.

use anyhow::Result;
use http::Request;
use kube::Client;
use kube::client::Body;
use serde_json::{Value, json};

use crate::api::names::FLEET_API_VERSION;
use crate::api::project::OWN_CONTROL_PLANE;
use crate::api::rotation::Rotation;
use crate::cli::plane::PlaneName;
use crate::cli::request::{fetch, send};

pub struct Field {
    object: String,
    pointer: &'static str,
}

impl Field {
    /// In the project if that names it, because the control plane then refuses a change.
    pub async fn of(hub: &Client, name: &PlaneName) -> Self {
        let object = format!("/apis/{FLEET_API_VERSION}/projects/{}", name.project);
        let in_project = Self { object, pointer: "/spec/controlPlane/rotation" };
        let request = Request::get(&in_project.object).body(Body::empty());
        let project = async { fetch::<Value>(hub, request?).await };
        let is_named =
            name.name == OWN_CONTROL_PLANE && project.await.is_ok_and(|it| it.pointer(in_project.pointer).is_some());
        match is_named {
            true => in_project,
            false => Self { object: name.object_path(), pointer: "/spec/rotation" },
        }
    }

    pub async fn set(&self, hub: &Client, request: &Rotation, query: &str) -> Result<()> {
        // Unlike a merge patch, this leaves nothing of an earlier request.
        let change = json!([{"op": "add", "path": self.pointer, "value": request}]).to_string();
        let patch =
            Request::patch(format!("{}{query}", self.object)).header("content-type", "application/json-patch+json");
        send(hub, patch.header("user-agent", "airfield-rotate").body(change.into_bytes().into())?).await.map(drop)
    }
}
