//! The end of a control plane. Only an explicit delete destroys data, and every decision here reads the member.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::api::{Patch, PatchParams};
use kube::{Api, CustomResourceExt, ResourceExt};
use serde_json::{Value, json};

use super::{Controller, FINALIZER, home, rights, secrets};
use crate::api::conditions::{Condition, READY};
use crate::api::control_plane::{AVAILABLE, DELETING, DeletionPolicy, LocalControlPlane};
use crate::api::hosting::belongs_to;
use crate::api::project::LocalProject;
use crate::manager::Runtime;
use crate::manager::footing::Footing;
use crate::manager::project::is_uninstall;
use crate::operator::assignment::{Note, Record};
use crate::operator::{Error, layout};
use crate::reconcile::manifest::withdraw;
use crate::reconcile::{Key, Next, delete_exactly, has_finalizer, is_deleting, remove_finalizer};

const RECHECK: Duration = Duration::from_secs(2);

impl Controller {
    pub(super) async fn finalize(&self, plane: &LocalControlPlane) -> Result<Next, Error> {
        if !has_finalizer(plane, FINALIZER) {
            return Ok(Next::OnChange);
        }
        let uid = plane.uid().unwrap_or_default();
        if let Some(home) = home::all(&self.cx).await?.iter().find(|home| belongs_to(home, &uid)) {
            if !is_deleting(home) && self.is_collateral(plane).await? {
                tracing::info!(
                    namespace = home.name_any(),
                    "nobody deleted this control plane itself; it keeps serving"
                );
                self.retain(home).await?;
            } else if !self.dismantle(plane, home).await? {
                return Ok(Next::After(RECHECK));
            }
        } else if let Runtime::Processes { .. } = self.cx.runtime {
            // Processes outlive a namespace that someone deleted by hand.
            let destroy = plane.spec.deletion_policy == DeletionPolicy::Delete;
            self.operators.stop(&self.cx, &home::fresh_name(&uid), destroy).await?;
        }
        remove_finalizer(&self.api(plane), plane, FINALIZER).await?;
        Ok(Next::OnChange)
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
        // Adopted data that this spec could never serve is not this control plane's to destroy.
        let made_with = record.as_ref().and_then(Record::read).and_then(|record| record.layout);
        let adopted = name != home::fresh_name(&plane.uid().unwrap_or_default());
        let is_foreign = adopted && made_with.is_some_and(|made_with| made_with != layout(&plane.spec));
        let destroy = (plane.spec.deletion_policy == DeletionPolicy::Delete && !is_foreign) || is_deleting(home);
        if !destroy {
            Footing::Hosting.gain(&self.cx.client, &name).await?;
        }
        let stopped = self.operators.stop(&self.cx, &name, destroy).await?;
        let message = format!("{} namespace {name}", if destroy { "Deleting" } else { "Stopping; the data stays in" });
        let conditions = [(READY, false), (AVAILABLE, false), (DELETING, true)];
        self.report(plane, &conditions.map(|(type_, holds)| Condition::new(type_, holds, DELETING, &message))).await?;
        self.clear_beside(plane, &name).await?;
        if destroy {
            delete_exactly(&Api::<Namespace>::all(self.cx.client.clone()), home).await?;
        } else if stopped {
            self.retain(home).await?;
            self.cx.events.normal(plane, "Retained", &format!("The data and keys stay in namespace {name}")).await;
        }
        Ok(stopped && !destroy)
    }

    /// Removes the operator's Role and the kubeconfig from the project's namespace.
    async fn clear_beside(&self, plane: &LocalControlPlane, home: &str) -> kube::Result<()> {
        match Footing::Project.gain(&self.cx.client, &Key::of(plane).namespace).await {
            // The namespace is going, or no longer admits the manager. They go with their owner.
            Err(kube::Error::Api(status)) if matches!(status.code, 403 | 422) => return Ok(()),
            gained => gained?,
        }
        for object in rights::beside(plane, home).iter().chain([&secrets::kubeconfig_copy(plane, Value::Null)]) {
            withdraw(&self.cx.client, object).await?;
        }
        Ok(())
    }

    async fn retain(&self, home: &Namespace) -> kube::Result<()> {
        let patch = Patch::Merge(json!({"metadata": {"uid": home.uid(), "labels": {home::RETAINED: "true"}}}));
        Api::<Namespace>::all(self.cx.client.clone())
            .patch(&home.name_any(), &PatchParams::default(), &patch)
            .await
            .map(drop)
    }
}
