//! Deleting, and what stands in its way.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use serde_json::Value;
use tokio::time::Instant;

use super::verb::DELETE;
use super::{Reply, Route, inbound};
use crate::api::error::ApiError;
use crate::api::kinds::Kind;
use crate::hub::admission::Operation;
use crate::view::Object;

const DELETES_AT_ONCE: usize = 8;

impl Route<'_> {
    pub(super) async fn delete(&self, options: Value) -> Result<Reply, ApiError> {
        let started = Instant::now();
        loop {
            let ((current, member), mut may_retry) = (self.current()?, false);
            let (current, member) = (&*current, &member);
            self.check_not_frozen()?;
            self.check_deletable(current, &options, false)?;
            let wanted = options["preconditions"]["resourceVersion"].as_str().map(str::to_owned);
            if let Some(wanted) = wanted.filter(|wanted| *wanted != current.version.to_string()) {
                let (kind, name) = (self.kind, self.name.to_owned());
                return Err(ApiError::PreconditionFailed { kind, name, wanted, current: current.version });
            }
            let is_judged = Box::pin(self.judge_deletion(current, &options)).await?;
            Box::pin(self.judge_replacement(member)).await?;
            let mut options = options.clone();
            // Kubernetes answers 409 for ever to a delete that names a version and drops one of these finalizers.
            if is_judged && !current.mentions(r#""orphan""#) && !current.mentions(r#""foregroundDeletion""#) {
                may_retry = inbound::pin(inbound::section(&mut options, &["preconditions"]), current);
            }
            let preconditions = options.get_mut("preconditions").and_then(Value::as_object_mut);
            let pinned = inbound::translate_precondition(preconditions, current)?;
            let outcome = self.change((current, member), &DELETE, &options, pinned).await;
            if !(may_retry && self.was_overtaken(&outcome, current, started)) {
                return outcome;
            }
        }
    }

    /// Asks the hub's admission about the object, and about the contents that go with a project. Returns whether a
    /// rule matched the object itself.
    async fn judge_deletion(&self, current: &Object, options: &Value) -> Result<bool, ApiError> {
        let is_judged = self.judge_one_deletion(current, options).await?;
        let contained = [Kind::ControlPlane, Kind::BootstrapConfig].into_iter();
        for kind in contained.filter(|kind| self.kind == Kind::Project && self.hub.admission.concerns(*kind)) {
            for object in self.hub.view.contents(kind, self.name) {
                let route = Route { kind, namespace: self.name, name: object.key.name(), ..self.clone() };
                route.judge_one_deletion(&object, &Value::Null).await?;
            }
        }
        Ok(is_judged)
    }

    async fn judge_one_deletion(&self, object: &Object, options: &Value) -> Result<bool, ApiError> {
        let Some(review) = self.review(Operation::Delete, Some(object), options) else { return Ok(false) };
        self.mutate(&review, Value::Null).await?;
        self.validate(&review, &Value::Null).await.map(|()| true)
    }

    /// Deletes all of `objects`, or none if one of them is known to resist.
    pub async fn delete_all(&self, objects: &[Arc<Object>], options: &Value) -> Result<(), ApiError> {
        for object in objects {
            self.hub.member_for(object)?;
            self.check_deletable(object, options, true)?;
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
    fn check_deletable(&self, object: &Object, options: &Value, is_one_of_all: bool) -> Result<(), ApiError> {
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
            let planes = self.hub.view.contents(Kind::ControlPlane, project);
            if let Some(plane) = planes.iter().find(|plane| is_protected(plane)) {
                return refuse(format!("its control plane {:?} has spec.deletionProtection set", plane.key.name()));
            }
        } else if self
            .hub
            .view
            .read()
            .names()
            .claim(project)
            .is_some_and(|claim| claim.terminating && (is_one_of_all || !claim.requested))
        {
            // Whoever empties a namespace that was deleted by hand must not reach the member. But Helm deletes a
            // Namespace that asked for its project first, and then each object by name.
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
        Kind::BootstrapConfig | Kind::Backup | Kind::Member => {
            "the propagation policy Orphan is not supported; to keep objects that it owns, remove their \
             ownerReferences and delete without Orphan"
        }
    }
}
