//! Refuses at once a write that the member would store, and its manager would then ignore or undo.

use serde_json::{Value, json};

use super::verb::APPLY;
use super::{Route, WriteReport, inbound};
use crate::api::error::ApiError;
use crate::api::kinds::Kind;
use crate::api::names::FLEET_GROUP;
use crate::api::namespace_request::is_placeholder;
use crate::api::own_control_plane;
use crate::api::project::OWN_CONTROL_PLANE;
use crate::api::release::{Version, check_upgrade};
use crate::api::rotation::{Phase, ROTATE};
use crate::hub::admission::may;
use crate::hub::members::Link;
use crate::reconcile::manifest::to_json;

impl Route<'_> {
    /// `before` is null for a create.
    pub(super) async fn admit(&self, member: &Link, before: &Value, after: &Value) -> Result<(), ApiError> {
        self.authorize_rotation(before, after).await?;
        if self.kind == Kind::ControlPlane && self.name == OWN_CONTROL_PLANE && !before.is_null() {
            self.check_projects_fields(before, after)?;
        }
        self.check_version(member, before, after).await?;
        let named = &after["spec"]["controlPlane"];
        if self.kind == Kind::Project && named.is_object() && *named != before["spec"]["controlPlane"] {
            self.check_applicable(member, named).await?;
        }
        Ok(())
    }

    /// Where an object of this kind asks for a rotation, and of which control plane.
    fn rotation(&self) -> Option<(&'static str, &str, &str)> {
        match self.kind {
            Kind::ControlPlane => Some(("/spec/rotation", self.namespace, self.name)),
            Kind::Project => Some(("/spec/controlPlane/rotation", self.name, OWN_CONTROL_PLANE)),
            _ => None,
        }
    }

    /// An apply is judged as a merge, but removes what its manager owns and no longer names. This puts that in `after`.
    pub(super) fn apply_rotation(&self, before: &Value, applied: &Value, after: &mut Value) {
        let Some((pointer, ..)) = self.rotation() else { return };
        let owned = inbound::applied_by(before, self.caller.option("fieldManager").unwrap_or_default());
        if let Some(rotation) =
            after.pointer_mut(pointer).filter(|_| owned.pointer(&pointer.replace('/', "/f:")).is_some())
        {
            *rotation = applied.pointer(pointer).cloned().unwrap_or_default();
        }
    }

    async fn authorize_rotation(&self, before: &Value, after: &Value) -> Result<(), ApiError> {
        let Some((pointer, project, name)) = self.rotation() else { return Ok(()) };
        let [old, new] = [before, after].map(|object| object.pointer(pointer).unwrap_or(&Value::Null));
        // A new project has nothing to rotate, and its creator no role yet.
        if old == new || self.kind == Kind::Project && (before.is_null() || is_placeholder(before)) {
            return Ok(());
        }
        // A file that does not name a finished rotation may replace the object.
        if new.is_null()
            && let Ok(plane) = self.hub.find(Kind::ControlPlane, project, name)
        {
            let status = &plane.value()["status"]["rotation"];
            if status["phase"] == json!(Phase::Completed) && status["serial"].as_i64() >= old["serial"].as_i64() {
                return Ok(());
            }
        }
        let plane = [FLEET_GROUP, Kind::ControlPlane.info().plural, project, name];
        if may(&self.hub.client, &self.caller.user, ROTATE, plane).await.map_err(ApiError::Unavailable)? {
            return Ok(());
        }
        let user = self.caller.name();
        let why = format!(
            "User {user:?} cannot {ROTATE} resource \"controlplanes\" in API group {FLEET_GROUP:?} in the namespace {project:?}"
        );
        Err(ApiError::forbidden(self.kind, self.name, why))
    }

    /// Dry-runs the manager's apply, because an existing control plane has immutable fields of its own.
    async fn check_applicable(&self, member: &Link, named: &Value) -> Result<(), ApiError> {
        if self.own_plane().is_none() {
            return Ok(());
        }
        let caller = self.caller.applying_own_plane();
        let route = Route { report: &WriteReport::default(), ..self.to_own_plane(&caller) };
        match route.send(member, &APPLY, &to_json(&own_control_plane::manifest(named)), true).await {
            Err(refusal) if refusal.code() == 422 => {
                Err(ApiError::invalid(self.kind, self.name, "spec.controlPlane", refusal.to_string()))
            }
            // Any other fault shows in the write itself.
            _ => Ok(()),
        }
    }

    fn check_projects_fields(&self, before: &Value, after: &Value) -> Result<(), ApiError> {
        let Ok(project) = self.hub.find(Kind::Project, "", self.namespace) else { return Ok(()) };
        let project = project.value();
        // The manager no longer applies the fields of a project that is being deleted.
        let is_applied = |named: &&Value| named.is_object() && project["metadata"]["deletionTimestamp"].is_null();
        let named = project["spec"].get("controlPlane").filter(is_applied);
        match named.and_then(|named| own_control_plane::contested(named, &before["spec"], &after["spec"])) {
            None => Ok(()),
            Some(field) => {
                let project = self.namespace;
                let why = format!(
                    "project {project} sets spec.{field}; change or remove spec.controlPlane.{field} in the project"
                );
                Err(ApiError::forbidden(self.kind, self.name, why))
            }
        }
    }

    fn version_field(&self) -> &'static str {
        if self.kind == Kind::Project { "spec.controlPlane.version" } else { "spec.version" }
    }

    /// The member would refuse `v1.34` too, but without saying what to write instead.
    pub(super) fn check_version_is_full(&self, member: &Link, object: &Value) -> Result<(), ApiError> {
        let Some(pointer) = inbound::version_pointer(self.kind) else { return Ok(()) };
        // Without quotes, YAML makes a number of 1.34.
        let lacks_patch =
            |asked: &&Value| format!("{}.0", asked.to_string().trim_matches('"')).parse::<Version>().is_ok();
        match object.pointer(pointer).filter(lacks_patch).map(|_| self.hub.members.offered(member)) {
            Some(offered) if offered.versions.is_some() => {
                let why = format!(
                    "must be a full version, with its patch; member {} offers {}",
                    member.name,
                    offered.listed()
                );
                Err(ApiError::invalid(self.kind, self.name, self.version_field(), why))
            }
            _ => Ok(()),
        }
    }

    async fn check_version(&self, member: &Link, before: &Value, after: &Value) -> Result<(), ApiError> {
        let Some(pointer) = inbound::version_pointer(self.kind) else { return Ok(()) };
        self.check_version_is_full(member, after)?;
        let asked = |object: &Value| version(object.pointer(pointer)?);
        let Some(wanted) = asked(after).filter(|wanted| asked(before) != Some(*wanted)) else { return Ok(()) };
        let plane = match self.kind {
            Kind::Project => {
                let own = self.hub.find(Kind::ControlPlane, self.name, OWN_CONTROL_PLANE);
                &own.map_or(Value::Object(Default::default()), |plane| plane.value())
            }
            _ => before,
        };
        let refuse = |why: String| ApiError::invalid(self.kind, self.name, self.version_field(), why);
        // An operator of an earlier build reports only the lowest version that runs.
        let served = |field| version(&plane["status"][field]).or_else(|| version(&plane["status"]["version"]));
        let (completed, newest) = (served("completedVersion"), served("newestVersion"));
        check_upgrade(completed, newest, wanted).map_err(|refusal| refuse(refusal.to_string()))?;
        // Keeping a version, or abandoning an upgrade, works even if that version is no longer on offer.
        if [completed, version(&plane["spec"]["version"])].contains(&Some(wanted)) {
            return Ok(());
        }
        let offered = self.hub.members.check_version(member, wanted).await;
        offered.map_err(|why| refuse(format!("member {} {why}", member.name)))
    }
}

fn version(value: &Value) -> Option<Version> {
    value.as_str()?.parse().ok()
}
