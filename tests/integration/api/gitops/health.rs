//! What the real kstatus, and Argo CD's checks in a Lua interpreter, make of objects.

use serde_json::{Value, json};

use crate::api::objects::*;
use crate::harness::{Fleet, Http, Process, eventually, go, repository, unique};

pub struct Health(Process);

impl Health {
    pub async fn start() -> Self {
        Self(go("tests/go").await.words("health --checks").arg(repository("deploy/argocd/health.yaml")).spawn())
    }

    /// kstatus' word, then Argo CD's.
    pub async fn of(&mut self, object: &Value) -> String {
        self.0.send(&object.to_string()).await;
        self.0.line().await
    }

    pub async fn until(&mut self, hub: &Http, path: &str, wanted: &str) {
        eventually(&format!("{path} to be {wanted}"), async || {
            let object = hub.fetch(path).await?;
            anyhow::ensure!(self.of(&object).await == wanted, "{object}");
            Ok(())
        })
        .await;
    }
}

#[tokio::test]
async fn a_new_object_is_in_progress_and_one_that_needs_a_person_has_failed() {
    let fleet = Fleet::shared().await;
    let (hub, mut health, name) = (fleet.hub.http().await, Health::start().await, unique("health"));
    let (path, own) = (format!("{PROJECTS}/{name}"), format!("{}/default", planes(&name)));
    let configs = format!("{FLEET}/namespaces/{name}/bootstrapconfigs");
    let refused = json!({"version": "v1.34.3", "scheduler": {"extraArgs": {"profiling": "true"}}});
    let config = merged(crate::api::copies::naming(&[]), json!({"spec": {"dependsOn": ["absent"]}}));
    for (collection, object) in [
        (PROJECTS, project(&name, json!({"controlPlane": refused}))),
        (&planes(&name), plane(&name, "paused")),
        (&configs, config),
    ] {
        assert_eq!(health.of(&hub.post(collection, &object).await.ok()).await, "InProgress Progressing", "{object}");
    }
    for path in [&own, &path, &format!("{configs}/user")] {
        health.until(&hub, path, "Failed Degraded").await;
    }
    health.until(&hub, &format!("{}/paused", planes(&name)), "InProgress Suspended").await;

    hub.merge(&path, json!({"spec": {"controlPlane": {"scheduler": null, "replicas": 0}}})).await.ok();
    health.until(&hub, &own, "InProgress Suspended").await;
    health.until(&hub, &path, "Current Healthy").await;
    hub.delete(&path).await.ok();
}
