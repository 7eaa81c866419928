//! The end of a control plane. Only an explicit delete destroys data, and every decision here reads the member.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::api::DeleteParams;
use kube::{Api, CustomResourceExt, ResourceExt};

use super::controller::Controller;
use super::{adoption, rights, secrets};
use crate::api::conditions::{Condition, ConditionStatus, READY};
use crate::api::control_plane::{AVAILABLE, DELETING, DeletionPolicy, LocalControlPlane};
use crate::api::hosting::belongs_to;
use crate::api::names::CONTROL_PLANE_FINALIZER as FINALIZER;
use crate::api::own_control_plane;
use crate::api::project::{LocalProject, OWN_CONTROL_PLANE};
use crate::api::project_move::is_clearing;
use crate::api::reason::Reason;
use crate::contract::route::Route;
use crate::contract::{Layout, Record, StoredInConfigMap};
use crate::manager::error::Error;
use crate::manager::own_namespace;
use crate::manager::own_role::{ManagerRole, bind_manager_role};
use crate::manager::project::{is_uninstall, refusal};
use crate::reconcile::manifest::delete_if_applied;
use crate::reconcile::{
    Decoded, Key, MetadataPatch, Next, delete_exactly, has_finalizer, is_deleting, remove_finalizer,
};

const RECHECK: Duration = Duration::from_secs(2);

impl Controller {
    pub(super) async fn finalize(&self, plane: &LocalControlPlane) -> Result<Next, Error> {
        let outcome = self.take_next_step(plane).await;
        if let Err(Error::Api(error)) = &outcome
            && let Some(why) = refusal(error)
        {
            self.report_deletion(plane, Reason::DeletionBlocked, &why).await?;
            return Ok(Next::After(RECHECK));
        }
        outcome
    }

    async fn report_deletion(&self, plane: &LocalControlPlane, reason: Reason, message: &str) -> Result<(), Error> {
        use ConditionStatus::{False, True, Unknown};
        // After a refusal the components may still serve, but no operator watches them.
        let available = if reason == Reason::DeletionBlocked { Unknown } else { False };
        let conditions = [(READY, False), (AVAILABLE, available), (DELETING, True)];
        self.report(plane, &conditions.map(|(type_, holds)| Condition::new(type_, holds, reason.clone(), message)))
            .await
    }

    async fn take_next_step(&self, plane: &LocalControlPlane) -> Result<Next, Error> {
        if !has_finalizer(plane, FINALIZER) {
            return Ok(Next::OnChange);
        }
        let uid = plane.uid().unwrap_or_default();
        if let Some(home) = adoption::all(&self.cx).await?.iter().find(|home| belongs_to(home, &uid)) {
            if !is_deleting(home) && self.is_collateral(plane).await? {
                tracing::info!(
                    namespace = home.name_any(),
                    "nobody deleted this control plane itself; it keeps serving"
                );
                self.retain(home).await?;
            } else if !self.dismantle(plane, home).await? {
                return Ok(Next::After(RECHECK));
            }
        } else {
            let destroy = !self.keeps_data(plane).await?;
            self.cx.runtime.stop_orphans(&own_namespace::fresh_name(&uid), destroy).await?;
        }
        remove_finalizer(&self.api(plane), plane, FINALIZER).await?;
        Ok(Next::OnChange)
    }

    async fn keeps_data(&self, plane: &LocalControlPlane) -> kube::Result<bool> {
        let project =
            Api::<Decoded<LocalProject>>::all(self.cx.client.clone()).get_opt(&Key::of(plane).namespace).await?;
        if project.as_ref().is_some_and(|project| is_clearing(project.annotations())) {
            return Ok(false);
        }
        let is_retained = plane.spec.deletion_policy != DeletionPolicy::Delete;
        if is_retained || plane.name_any() != OWN_CONTROL_PLANE {
            return Ok(is_retained);
        }
        // The delete may have overtaken a change to the project. One that cannot be read may ask to keep the data.
        let Ok(project) = project.map(|it| it.object).transpose() else { return Ok(true) };
        Ok(project.and_then(|it| it.spec.control_plane).is_some_and(|named| own_control_plane::keeps_data(&named)))
    }

    /// Whether it is going only because a CRD is, or its namespace is while its project is not.
    async fn is_collateral(&self, plane: &LocalControlPlane) -> kube::Result<bool> {
        let (cx, project) = (&self.cx, Key::of(plane).namespace);
        if is_uninstall(cx, LocalControlPlane::crd_name(), plane).await?
            || is_uninstall(cx, LocalProject::crd_name(), plane).await?
        {
            return Ok(true);
        }
        let namespace = Api::<Namespace>::all(cx.client.clone()).get_metadata_opt(&project).await?;
        let project = Api::<LocalProject>::all(cx.client.clone()).get_metadata_opt(&project).await?;
        Ok(namespace.is_none_or(|namespace| is_deleting(&namespace))
            && project.is_none_or(|project| !is_deleting(&project)))
    }

    /// Returns whether it is done.
    async fn dismantle(&self, plane: &LocalControlPlane, home: &Namespace) -> Result<bool, Error> {
        let name = home.name_any();
        let record = Api::<ConfigMap>::namespaced(self.cx.client.clone(), &name).get_opt(Record::NAME).await?;
        // Adopted data is kept if this spec could never have served it, or if its record cannot be read.
        let has_other_layout =
            |record: Record| record.layout.is_some_and(|made_with| made_with != Layout::of(&plane.spec));
        let adopted = name != own_namespace::fresh_name(&plane.uid().unwrap_or_default());
        let is_foreign =
            adopted && record.is_some_and(|stored| Record::parse(&stored).ok().is_none_or(has_other_layout));
        let destroy = is_deleting(home) || !(is_foreign || self.keeps_data(plane).await?);
        if !destroy {
            bind_manager_role(&self.cx.client, &name, ManagerRole::Hosting).await?;
        }
        let namespaces = Api::<Namespace>::all(self.cx.client.clone());
        if destroy && !is_deleting(home) {
            // A policy that guards the namespace guards the data, so it is asked before anything stops.
            namespaces.delete(&name, &DeleteParams::background().dry_run()).await?;
        }
        let stopped = self.cx.runtime.stop(&name, destroy).await?;
        self.clear_beside(plane, &name).await?;
        let (reason, message) = match (destroy, stopped) {
            (true, _) => {
                delete_exactly(&namespaces, home).await?;
                match content_failure(home) {
                    Some(why) => (Reason::DeletionBlocked, format!("Namespace {name} cannot be emptied: {why}")),
                    None => (Reason::Deleting, format!("Deleting namespace {name}")),
                }
            }
            (false, false) => (Reason::Deleting, format!("Stopping; the data stays in namespace {name}")),
            (false, true) => {
                // Its host name is free for the next control plane of this name.
                let config_maps = Api::<ConfigMap>::namespaced(self.cx.client.clone(), &name);
                if let Some(route) = config_maps.get_opt(Route::NAME).await? {
                    delete_exactly(&config_maps, &route).await?;
                }
                self.retain(home).await?;
                self.cx
                    .events
                    .normal(plane, Reason::Retained, &format!("The data and keys stay in namespace {name}"))
                    .await;
                return Ok(true);
            }
        };
        self.report_deletion(plane, reason, &message).await?;
        Ok(false)
    }

    /// Removes the operator's Role and the kubeconfig from the project's namespace.
    async fn clear_beside(&self, plane: &LocalControlPlane, home: &str) -> kube::Result<()> {
        match bind_manager_role(&self.cx.client, &Key::of(plane).namespace, ManagerRole::Project).await {
            // The namespace is going, or no longer admits the manager. They go with their owner.
            Err(kube::Error::Api(status)) if matches!(status.code, 403 | 422) => return Ok(()),
            outcome => outcome?,
        }
        let (client, (role, binding)) = (&self.cx.client, rights::beside(plane, home));
        delete_if_applied(client, &role).await?;
        delete_if_applied(client, &binding).await?;
        delete_if_applied(client, &secrets::kubeconfig_copy(plane)).await
    }

    async fn retain(&self, home: &Namespace) -> kube::Result<()> {
        let patch = MetadataPatch::for_uid(home.uid()).label(adoption::RETAINED, "true");
        patch.send(&Api::<Namespace>::all(self.cx.client.clone()), &home.name_any()).await.map(drop)
    }
}

/// Why Kubernetes' namespace controller could not delete what is in `namespace`.
fn content_failure(namespace: &Namespace) -> Option<&str> {
    let mut conditions = namespace.status.as_ref()?.conditions.iter().flatten();
    conditions.find(|it| it.type_ == "NamespaceDeletionContentFailure" && it.status == "True")?.message.as_deref()
}
