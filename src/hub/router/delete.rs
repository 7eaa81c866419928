//! Deleting, and what stands in its way.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use serde_json::Value;

use super::verb::DELETE;
use super::{Reply, Route, inbound};
use crate::api::error::ApiError;
use crate::api::kinds::Kind;
use crate::view::Object;
use crate::view::query::Query;

const DELETES_AT_ONCE: usize = 8;

impl Route<'_> {
    pub(super) async fn delete(&self, mut options: Value) -> Result<Reply, ApiError> {
        let (current, member) = self.current()?;
        self.check_deletable(&current, &options)?;
        let preconditions = options.get_mut("preconditions").and_then(Value::as_object_mut);
        let wanted = preconditions.as_ref().and_then(|it| it.get("resourceVersion")?.as_str()).map(str::to_owned);
        if let Some(wanted) = wanted.filter(|wanted| *wanted != current.version.to_string()) {
            let (kind, name) = (self.kind, self.name.to_owned());
            return Err(ApiError::PreconditionFailed { kind, name, wanted, current: current.version });
        }
        let pinned = inbound::translate_precondition(preconditions, &current)?;
        self.change((&current, &member), &DELETE, &options, pinned).await
    }

    /// Deletes all of `objects`, or none if one of them is known to resist.
    pub async fn delete_all(&self, objects: &[Arc<Object>], options: &Value) -> Result<(), ApiError> {
        for object in objects {
            self.hub.member_for(object)?;
            self.check_deletable(object, options)?;
        }
        let delete = |object: Arc<Object>| async move {
            match (Route { name: object.key.name(), ..self.clone() }).delete(options.clone()).await {
                Err(error) if error.code() != 404 => Err(error),
                _ => Ok(()),
            }
        };
        futures::stream::iter(objects.to_vec()).map(delete).buffer_unordered(DELETES_AT_ONCE).try_collect().await
    }

    /// The member's admission policy refuses protected objects too. This holds without it, and names them.
    fn check_deletable(&self, object: &Object, options: &Value) -> Result<(), ApiError> {
        let refuse = |why: String| Err(ApiError::forbidden(self.kind, object.key.name(), why));
        let is_protected = |object: &Object| object.value()["spec"]["deletionProtection"] == true;
        if is_protected(object) {
            return refuse("spec.deletionProtection is set; set it to false first".to_owned());
        }
        if orphans(options, &object.value()) {
            return refuse(cannot_orphan(self.kind).to_owned());
        }
        let project = object.key.project();
        if self.kind == Kind::Project {
            let planes = self.hub.view.read().store().snapshot(Kind::ControlPlane);
            let contents = Query::everything(Kind::ControlPlane, Some(project));
            if let Some(plane) = contents.select(&planes, None).find(|plane| is_protected(plane)) {
                return refuse(format!("its control plane {:?} has spec.deletionProtection set", plane.key.name()));
            }
        } else if self.hub.view.read().names().claim(project).is_some_and(|claim| claim.terminating) {
            // Whoever empties a namespace that was deleted by hand must not reach the member.
            return refuse(format!(
                "the hub's namespace {project} is being deleted, which destroys nothing; try again"
            ));
        }
        Ok(())
    }
}

/// Whether the delete asks to keep the dependents. Without a policy in the options, the object's finalizers decide.
fn orphans(options: &Value, object: &Value) -> bool {
    match (options["orphanDependents"].as_bool(), options["propagationPolicy"].as_str()) {
        (Some(orphan), _) => orphan,
        (None, Some(policy)) => policy == "Orphan",
        (None, None) => object["metadata"]["finalizers"].as_array().is_some_and(|all| all.contains(&"orphan".into())),
    }
}

/// The member's garbage collector would finish the delete without knowing of the dependents on the hub.
fn cannot_orphan(kind: Kind) -> &'static str {
    match kind {
        Kind::Project => {
            "the propagation policy Orphan is not supported, because a project's contents go with it; to keep a \
             control plane's data, set its spec.deletionPolicy to Retain and delete without Orphan"
        }
        Kind::ControlPlane => {
            "the propagation policy Orphan is not supported; to keep the data, set spec.deletionPolicy to Retain, to \
             keep objects that it owns, remove their ownerReferences, and then delete without Orphan"
        }
        Kind::BootstrapConfig | Kind::Member => {
            "the propagation policy Orphan is not supported; to keep objects that it owns, remove their \
             ownerReferences and delete without Orphan"
        }
    }
}
