//! The hub's admission for the control plane that a project's `spec.controlPlane` makes. The member's manager writes
//! that one, so it is judged when the project is written, as the project's user.

use std::sync::Arc;

use serde_json::{Value, json};

use super::mutation::{Changes, with_defaults};
use super::verb::APPLY;
use super::{Caller, Route, WriteReport, inbound};
use crate::api::error::ApiError;
use crate::api::kinds::Kind;
use crate::api::names::{FLEET_API_VERSION, MEMBER_LABEL, OWN_PLANE_METADATA};
use crate::api::own_control_plane::{self, FIELD_MANAGER};
use crate::api::partial_spec::GUARDS;
use crate::api::project::OWN_CONTROL_PLANE;
use crate::hub::admission::Operation;
use crate::hub::members::Link;
use crate::hub::resource_quotas::Hold;
use crate::reconcile::manifest::to_json;
use crate::view::Object;

impl Caller {
    /// With the options of the manager's apply.
    pub(super) fn applying_own_plane(&self) -> Self {
        self.with_options([("fieldManager", FIELD_MANAGER), ("force", "true")])
    }
}

impl Route<'_> {
    /// This project's own control plane, unless that is being deleted.
    pub(super) fn own_plane(&self) -> Option<Arc<Object>> {
        let found = self.hub.find(Kind::ControlPlane, self.name, OWN_CONTROL_PLANE).ok();
        found.filter(|plane| plane.value()["metadata"]["deletionTimestamp"].is_null())
    }

    pub(super) fn to_own_plane<'b>(&'b self, caller: &'b Caller) -> Route<'b> {
        Route { kind: Kind::ControlPlane, namespace: self.name, name: OWN_CONTROL_PLANE, caller, ..self.clone() }
    }

    pub(super) fn judges_own_plane(&self) -> bool {
        self.kind == Kind::Project
            && self.subresource.is_none()
            && (self.hub.admission.concerns(Kind::ControlPlane)
                || self.hub.resource_quotas.limits(Kind::ControlPlane, self.name))
    }

    /// Returns what webhooks change, as changes to the project. `before` is null for a create.
    pub(super) async fn admit_own_plane(
        &self,
        member: &Link,
        before: &Value,
        after: &Value,
    ) -> Result<(Changes, Hold), ApiError> {
        let mut named = after["spec"]["controlPlane"].clone();
        if !named.is_object() || named == before["spec"]["controlPlane"] {
            return Ok(Default::default());
        }
        let caller = self.caller.applying_own_plane();
        let route = self.to_own_plane(&caller);
        let quiet = Route { report: &WriteReport::default(), ..route.clone() };
        let current = self.own_plane();
        let result = async |named: &Value, metadata: &Value| match &current {
            Some(plane) => quiet.preview(member, &APPLY, &as_applied(named, &plane.value()), Some(plane)).await,
            None => Ok(route.as_first_made(member, named, metadata)),
        };

        let operation = if current.is_some() { Operation::Update } else { Operation::Create };
        let (mut changed, mut metadata) = (after.clone(), json!({}));
        if let Some(review) = route.review(operation, current.as_deref(), &Value::Null) {
            if review.mutates() {
                let changes = Value::from(route.mutate(&review, result(&named, &metadata).await?).await?.0);
                changes.get("spec").into_iter().for_each(|spec| json_patch::merge(&mut named, spec));
                let given = &changes["metadata"];
                json_patch::merge(
                    &mut metadata,
                    &json!({"labels": given["labels"], "annotations": given["annotations"]}),
                );
                changed["spec"]["controlPlane"] = named.clone();
            }
            if review.validates() {
                route.validate(&review, &result(&named, &metadata).await?).await?;
            }
        }
        if current.is_none()
            && metadata != json!({})
            && let Some(annotations) = inbound::section(&mut changed, &["metadata", "annotations"])
        {
            annotations.insert(OWN_PLANE_METADATA.to_owned(), metadata.to_string().into());
        }
        let is_new = current.is_none() && before["spec"]["controlPlane"].is_null();
        let hold =
            if is_new { self.hub.resource_quotas.admit(route.kind, route.namespace, route.name).await? } else { None };
        Ok((Changes::between(after, &changed), hold))
    }

    /// Deleting that control plane has the manager make a new one, which must pass as the deleting user's.
    pub(super) async fn judge_replacement(&self, member: &Link) -> Result<(), ApiError> {
        let is_own = self.kind == Kind::ControlPlane && self.name == OWN_CONTROL_PLANE;
        let review = is_own.then(|| self.review(Operation::Create, None, &Value::Null)).flatten();
        let (Some(review), Ok(project)) = (review, self.hub.find(Kind::Project, "", self.namespace)) else {
            return Ok(());
        };
        let project = project.value();
        let (named, metadata) = (&project["spec"]["controlPlane"], &project["metadata"]);
        if !named.is_object() || !metadata["deletionTimestamp"].is_null() {
            return Ok(());
        }
        let noted =
            metadata["annotations"][OWN_PLANE_METADATA].as_str().and_then(|json| serde_json::from_str(json).ok());
        self.validate(&review, &self.as_first_made(member, named, &noted.unwrap_or(json!({})))).await
    }

    /// The project's namespace may not exist yet, so the member cannot be asked.
    fn as_first_made(&self, member: &Link, named: &Value, metadata: &Value) -> Value {
        let mut plane = to_json(&own_control_plane::manifest(named));
        let own = json!({"namespace": self.namespace, "generation": 1, "labels": {MEMBER_LABEL: &*member.name}});
        json_patch::merge(&mut plane, &json!({"metadata": metadata}));
        json_patch::merge(
            &mut plane,
            &json!({"apiVersion": FLEET_API_VERSION, "kind": self.kind.info().kind, "metadata": own}),
        );
        with_defaults(self.kind, plane)
    }
}

/// The manager's apply, with the fields that it gives up first so that they keep their values.
fn as_applied(named: &Value, plane: &Value) -> Value {
    let mut kept =
        json!({"metadata": {"labels": plane["metadata"]["labels"], "annotations": plane["metadata"]["annotations"]}});
    GUARDS
        .into_iter()
        .filter(|field| named[field].is_null())
        .for_each(|field| kept["spec"][field] = plane["spec"][field].clone());
    let mut manifest = to_json(&own_control_plane::manifest(named));
    json_patch::merge(&mut manifest, &kept);
    manifest
}

/// Only webhooks may give that control plane labels and annotations, so a client's own value is dropped.
pub fn drop_forged_metadata(document: &mut Value, current: &Value) {
    let recorded = &current["metadata"]["annotations"][OWN_PLANE_METADATA];
    if let Some(Value::Object(annotations)) = document.pointer_mut("/metadata/annotations") {
        annotations.retain(|key, value| key != OWN_PLANE_METADATA || value == recorded);
    }
}
