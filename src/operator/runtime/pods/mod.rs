//! The `pods` runtime: Deployments and a StatefulSet on the member.

mod instances;
mod manifests;
mod network;

use std::collections::HashMap;
use std::time::Duration;

use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::core::v1::{Pod, PodTemplateSpec, Secret, Service};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::PatchParams;
use kube::runtime::watcher;
use kube::{Api, Client, ResourceExt};

use super::Runtime;
use crate::api::control_plane::ControlPlaneSpec;
use crate::api::hosting::Component;
use crate::contract::addresses::pods::TUNNEL_SERVICE;
use crate::contract::{Policy, Record};
use crate::operator::Error;
use crate::operator::networking::Networking;
use crate::operator::rollout::{Step, in_place};
use crate::operator::site::Site;
use crate::operator::workload::{Instance, Workload};
use crate::pods::manifests::REVISION;
use crate::reconcile::manifest::{ensure, ensure_all, fingerprint, to_json, was_last_applied};
use crate::reconcile::{Cache, Key, Queue, Watched, delete_exactly, field_patch};

pub struct Pods {
    client: Client,
    namespace: String,
    /// The address of the node on which the operator runs.
    own_node: Option<String>,
    pods: Cache<Pod>,
    secrets: Cache<Secret>,
    services: Cache<Service>,
    policies: Cache<NetworkPolicy>,
    deployments: Cache<Deployment>,
    sets: Cache<StatefulSet>,
    budgets: Cache<PodDisruptionBudget>,
    /// For each component, what was last applied to which state of its objects.
    applied: HashMap<&'static str, String>,
}

impl Pods {
    pub fn new(client: Client, namespace: &str, own_node: Option<String>) -> Self {
        let all = watcher::Config::default;
        Self {
            pods: Cache::watch(Api::namespaced(client.clone(), namespace), all()),
            secrets: Cache::watch(Api::namespaced(client.clone(), namespace), all()),
            services: Cache::watch(Api::namespaced(client.clone(), namespace), all()),
            policies: Cache::watch(Api::namespaced(client.clone(), namespace), all()),
            deployments: Cache::watch(Api::namespaced(client.clone(), namespace), all()),
            sets: Cache::watch(Api::namespaced(client.clone(), namespace), all()),
            budgets: Cache::watch(Api::namespaced(client.clone(), namespace), all()),
            applied: HashMap::new(),
            namespace: namespace.to_owned(),
            own_node,
            client,
        }
    }

    /// Changes when one of a component's objects is edited or replaced.
    fn generations(&self, key: &Key) -> [Option<(Option<String>, Option<i64>)>; 3] {
        [
            self.deployments.get(key).map(|deployment| (deployment.uid(), deployment.metadata.generation)),
            self.sets.get(key).map(|set| (set.uid(), set.metadata.generation)),
            self.budgets.get(key).map(|budget| (budget.uid(), budget.metadata.generation)),
        ]
    }
}

impl Runtime for Pods {
    const BUSY_POLL: Duration = Duration::from_millis(500);
    const IDLE_POLL: Duration = Duration::from_secs(5);
    const TAKES_WORKERS: bool = true;

    async fn watch(&self, queue: &Queue) {
        async fn follow<K: Watched>(queue: &Queue, cache: &Cache<K>) {
            queue.on(cache, |_| [Key::cluster("")]);
            cache.synced().await;
        }
        tokio::join!(
            follow(queue, &self.pods),
            follow(queue, &self.secrets),
            follow(queue, &self.services),
            follow(queue, &self.policies),
            follow(queue, &self.deployments),
            follow(queue, &self.sets),
            follow(queue, &self.budgets),
        );
    }

    async fn site(
        &mut self,
        spec: &ControlPlaneSpec,
        networking: &Networking,
        policy: &Policy,
        record: &Record,
    ) -> Result<Site, Error> {
        let (client, namespace, name) = (&self.client, &self.namespace, Component::ApiServer.name());
        let (services, has_tunnel_service) =
            (Api::<Service>::namespaced(client.clone(), namespace), network::has_tunnel_service(networking));
        if !spec.paused {
            // A Service that was deleted gets its old address back, which kubeconfigs and workers still use.
            let lost = services.get_opt(name).await?.is_none();
            let former = record.service.as_ref().filter(|_| lost);
            if former.is_none() || ensure(client, &network::endpoint(namespace, networking, former)).await.is_err() {
                ensure(client, &network::endpoint(namespace, networking, None)).await?;
            }
            ensure_all(client, &network::others(namespace, networking, policy)).await?;
            if let Some(unused) =
                self.services.get(&Key::new(namespace, TUNNEL_SERVICE)).filter(|_| !has_tunnel_service)
            {
                delete_exactly(&services, &*unused).await?;
            }
        }
        let remembered = record.service.as_ref().and_then(|service| service.node.as_ref());
        let node = policy.node_address.as_ref().or(remembered).or(self.own_node.as_ref());
        let service = services.get_opt(name).await?.unwrap_or_default();
        let for_tunnel = match has_tunnel_service {
            true => services.get_opt(TUNNEL_SERVICE).await?,
            false => networking.tunnel.then(|| service.clone()),
        };
        Ok(network::site(namespace, spec, &service, for_tunnel.as_ref(), node)?)
    }

    fn site_version(&self) -> String {
        let services = self.services.all().into_iter().map(|service| service.resource_version());
        services.chain(self.policies.all().into_iter().map(|policy| policy.resource_version())).flatten().collect()
    }

    async fn store_files(&self, workload: &Workload) -> Result<(), Error> {
        Ok(ensure_all(&self.client, &[manifests::files(&self.namespace, workload)]).await?)
    }

    async fn apply(&mut self, workload: &Workload, policy: &Policy, instances: &[Instance]) -> Result<(), Error> {
        let name = workload.component.name();
        let key = Key::new(&self.namespace, name);
        let mut objects = manifests::workload(&self.namespace, workload, policy);
        let set = self.sets.get(&key);
        if let Some(claims) = set.as_ref().and_then(|set| set.spec.as_ref()?.volume_claim_templates.as_ref()) {
            // They are immutable: new settings are for new control planes.
            objects[0]["spec"]["volumeClaimTemplates"] = to_json(claims);
        }
        let state = fingerprint(&(&objects, self.generations(&key)));
        if self.applied.get(name) != Some(&state) {
            ensure_all(&self.client, &objects).await?;
            self.applied.insert(name, state);
        } else if let Some(set) = set.filter(|set| makes_pods_of(set, workload)) {
            let pods = self.pods.all();
            let next = match in_place(workload, instances) {
                // The cache may have moved on to the pod's successor.
                Some(Step::Stop(name)) => pods.iter().find(|pod| {
                    instances::of(pod).is_some_and(|instance| instance.name == name && instances.contains(&instance))
                }),
                _ => pods.iter().find(|pod| is_stuck_on_old_settings(pod, &set)),
            };
            if let Some(pod) = next {
                delete_exactly(&Api::<Pod>::namespaced(self.client.clone(), &self.namespace), &**pod).await?;
            }
        }
        Ok(())
    }

    fn changes_template(&self, workload: &Workload, policy: &Policy) -> bool {
        // A StatefulSet's pods are replaced only by this operator, which goes by their revision.
        let deployment = self.deployments.get(&Key::new(&self.namespace, workload.component.name()));
        deployment.is_some_and(|it| !was_last_applied(&*it, &manifests::workload(&self.namespace, workload, policy)[0]))
    }

    async fn keep_unchanged(&mut self, workload: &Workload, policy: &Policy, _: &[Instance]) -> Result<bool, Error> {
        let (name, key) = (workload.component.name(), Key::new(&self.namespace, workload.component.name()));
        let (deployment, set) = (self.deployments.get(&key), self.sets.get(&key));
        let of_deployment = deployment.as_ref().and_then(|it| it.spec.as_ref()).map(|it| (&it.template, it.replicas));
        let of_set = set.as_ref().and_then(|it| it.spec.as_ref()).map(|it| (&it.template, it.replicas));
        let Some((_, replicas)) = of_deployment.or(of_set).filter(|(template, _)| has_revision(template, workload))
        else {
            return Ok(false);
        };
        if self.secrets.get(&Key::new(&self.namespace, &manifests::files_secret(workload.component))).is_none() {
            return Ok(false);
        }
        // What comes after the Deployment or StatefulSet restarts nothing.
        let others = manifests::workload(&self.namespace, workload, policy).split_off(1);
        let state = fingerprint(&(&others, self.generations(&key), workload.replicas));
        if self.applied.get(name) == Some(&state) {
            return Ok(true);
        }
        ensure_all(&self.client, &others).await?;
        let wanted = workload.replicas.try_into().ok();
        if replicas != wanted {
            let patch = field_patch(&["spec", "replicas"], wanted);
            let (client, params) = (self.client.clone(), PatchParams::default());
            match set {
                Some(_) => {
                    drop(Api::<StatefulSet>::namespaced(client, &self.namespace).patch(name, &params, &patch).await?)
                }
                None => {
                    drop(Api::<Deployment>::namespaced(client, &self.namespace).patch(name, &params, &patch).await?)
                }
            }
        }
        self.applied.insert(name, state);
        Ok(true)
    }

    async fn observe(&mut self, _: bool, _: super::EtcdState) -> Result<Vec<Instance>, Error> {
        let instances = self.pods.all().into_iter().filter_map(|pod| instances::of(&pod));
        Ok(instances.filter(|instance| instance.component != Component::Operator).collect())
    }
}

/// Whether a pod that is deleted now comes back as `workload` says.
fn makes_pods_of(set: &StatefulSet, workload: &Workload) -> bool {
    set.status.as_ref().and_then(|status| status.observed_generation) == set.metadata.generation
        && set.spec.as_ref().is_some_and(|spec| has_revision(&spec.template, workload))
}

fn has_revision(template: &PodTemplateSpec, workload: &Workload) -> bool {
    template.metadata.as_ref().and_then(|it| it.annotations.as_ref()?.get(REVISION)) == Some(&workload.revision)
}

/// A lone etcd's revision leaves out where it runs, so only this replaces one that cannot run there.
fn is_stuck_on_old_settings(pod: &Pod, set: &StatefulSet) -> bool {
    let current = set.status.as_ref().and_then(|status| status.update_revision.as_ref());
    pod.labels().get("controller-revision-hash").zip(current).is_some_and(|(made_from, current)| made_from != current)
        && instances::of(pod).is_some_and(|one| one.failure.is_some() && !one.ready && !one.terminating)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_pod_that_cannot_run_is_replaced_for_its_settings() {
        let set = serde_json::from_value(json!({"status": {"replicas": 1, "updateRevision": "new"}})).unwrap();
        let is_stuck = |hash: &str, condition: &serde_json::Value| {
            let labels = json!({crate::api::hosting::COMPONENT_LABEL: "etcd", "controller-revision-hash": hash});
            let pod = json!({"metadata": {"labels": labels}, "status": {"conditions": [condition]}});
            is_stuck_on_old_settings(&serde_json::from_value(pod).unwrap(), &set)
        };
        let pending = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
        let ready = json!({"type": "Ready", "status": "True"});
        assert_eq!(
            [is_stuck("old", &pending), is_stuck("new", &pending), is_stuck("old", &ready)],
            [true, false, false]
        );
    }
}
