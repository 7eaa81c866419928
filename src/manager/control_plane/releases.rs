//! The versions that this member offers, and the images or binaries of each.

use std::collections::BTreeSet;
use std::path::Path;

use k8s_openapi::api::core::v1::{Pod, PodSpec};
use kube::Api;
use kube::runtime::watcher;
use serde_json::json;
use tokio::sync::OnceCell;

use super::RESYNC;
use crate::api::member::{INFO_MINOR_VERSIONS, minor_version};
use crate::api::names::{MEMBER_INFO, MEMBER_INFO_VERSIONS, SYSTEM_NAMESPACE};
use crate::api::release::{Images, Release, ReleaseSpec, Version};
use crate::assets;
use crate::manager::{Context, Runtime};
use crate::operator::Problem;
use crate::operator::assignment::Programs;
use crate::reconcile::manifest::ensure;
use crate::reconcile::{Cache, Key, Next, Queue};
use crate::telemetry::chain;

pub const UNAVAILABLE: &str = "VersionUnavailable";

const UPSTREAM: &str = "registry.k8s.io";
const ETCD: &str = "etcd:3.5.21-0";
const CORE_DNS: &str = "coredns/coredns:v1.12.1";

pub struct Releases {
    cache: Cache<Release>,
    own_pod: OnceCell<PodSpec>,
}

impl Releases {
    pub fn new(cx: &Context) -> Self {
        Self { cache: Cache::watch(Api::all(cx.client.clone()), watcher::Config::default()), own_pod: OnceCell::new() }
    }

    pub async fn synced(&self) {
        self.cache.synced().await;
    }

    pub async fn programs(&self, cx: &Context, version: Version) -> Result<Programs, Problem> {
        let policy = &cx.settings.control_planes;
        let release = self.cache.filter(|release| release.spec.version.parse() == Ok(version)).into_iter().next();
        let offered = self.offered(cx).await;
        if !upstream_minors(cx).contains(&minor_version(version)) && !offered.contains(&version) {
            let offered = if offered.is_empty() { "none".to_owned() } else { list(&offered, ", ") };
            return Err(Problem::new(UNAVAILABLE, format!("This member does not have {version}; it has: {offered}")));
        }
        let unpinned =
            || ReleaseSpec { version: version.into(), images: Default::default(), binaries: Default::default() };
        let ReleaseSpec { images: pinned, binaries, .. } =
            release.map_or_else(unpinned, |release| release.spec.clone());
        let operator = match cx.runtime {
            Runtime::Pods => pinned.operator.clone().or_else(|| policy.operator_image.clone()),
            Runtime::Processes { .. } => binaries.operator,
        };
        let operator = match operator {
            Some(operator) => operator,
            None => self.own_build(cx).await?,
        };
        let mut programs = images(operator, pinned, policy.image_registry.as_deref().unwrap_or(UPSTREAM), version);
        if let Runtime::Processes { .. } = cx.runtime {
            let paths = match binaries.directory {
                Some(folder) => ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"]
                    .map(|name| Path::new(&folder).join(name)),
                None => {
                    let found = assets::find(&version.to_string()).await;
                    let found = found.map_err(|error| Problem::new(UNAVAILABLE, chain(&error)))?;
                    [found.etcd, found.api_server, found.controller_manager, found.scheduler]
                }
            };
            [programs.etcd, programs.api_server, programs.controller_manager, programs.scheduler] =
                paths.map(|path| path.display().to_string());
        }
        Ok(programs)
    }

    /// The manager's own image or program.
    async fn own_build(&self, cx: &Context) -> Result<String, Problem> {
        let found = match cx.runtime {
            Runtime::Processes { .. } => crate::operator::own_program().ok().map(|path| path.display().to_string()),
            Runtime::Pods => self.own_pod(cx).await.and_then(|pod| pod.containers.first()?.image.clone()),
        };
        let advice =
            "The manager cannot tell its own build; name the operator in a Release or in controlPlanes.operatorImage";
        found.ok_or_else(|| Problem::new("OperatorUnavailable", advice))
    }

    /// The Secrets with which the manager's own image is pulled. They serve for every control plane's too.
    pub async fn pull_secrets(&self, cx: &Context) -> Vec<String> {
        let secrets = self.own_pod(cx).await.and_then(|pod| pod.image_pull_secrets.as_ref());
        secrets.into_iter().flatten().map(|secret| secret.name.clone()).collect()
    }

    async fn own_pod(&self, cx: &Context) -> Option<&PodSpec> {
        let (name, pods) = (std::env::var("POD_NAME").ok()?, Api::<Pod>::default_namespaced(cx.client.clone()));
        let read = || async { pods.get(&name).await.map(|pod| pod.spec.unwrap_or_default()) };
        self.own_pod.get_or_try_init(read).await.ok()
    }

    /// Whether the etcd that has `served` since the version `since` stays for `version`.
    /// An older etcd refuses a newer one's data, so only a later version that names its own etcd replaces it.
    pub fn keeps_etcd(&self, cx: &Context, served: &str, since: Version, version: Version) -> bool {
        match cx.runtime {
            Runtime::Processes { .. } => version <= since && Path::new(served).exists(),
            Runtime::Pods => {
                let releases = self.cache.filter(|release| release.spec.version.parse() == Ok(version));
                version <= since || releases.first().is_none_or(|release| release.spec.images.etcd.is_none())
            }
        }
    }

    /// Keeps etcd's path if the new one is only a copy. Restarting etcd can fail the writes that are under way.
    pub async fn spare_etcd(&self, cx: &Context, before: &Programs, next: &mut Programs) {
        if matches!(cx.runtime, Runtime::Processes { .. })
            && before.etcd != next.etcd
            && let Ok((old, new)) = tokio::try_join!(tokio::fs::read(&before.etcd), tokio::fs::read(&next.etcd))
            && old == new
        {
            next.etcd.clone_from(&before.etcd);
        }
    }

    /// Whether a binary is no longer where it was when the control plane started.
    pub fn have_moved(&self, cx: &Context, programs: &Programs) -> bool {
        let paths = [
            &programs.operator,
            &programs.etcd,
            &programs.api_server,
            &programs.controller_manager,
            &programs.scheduler,
        ];
        matches!(cx.runtime, Runtime::Processes { .. }) && !paths.iter().all(|path| Path::new(path).exists())
    }

    async fn offered(&self, cx: &Context) -> BTreeSet<Version> {
        let mut versions: Vec<_> = self.cache.all().iter().map(|release| release.spec.version.clone()).collect();
        match cx.runtime {
            Runtime::Pods => versions.extend(cx.settings.control_planes.versions.iter().map(Version::to_string)),
            Runtime::Processes { .. } => match assets::offered().await {
                Ok(found) => versions.extend(found),
                Err(error) => tracing::warn!(error = chain(&error), "cannot look for Kubernetes binaries"),
            },
        }
        versions.iter().filter_map(|version| version.parse().ok()).collect()
    }

    /// Keeps the versions on offer where the hub reads them, for ever.
    pub async fn publish(&self, cx: &Context) {
        let (queue, key) = (Queue::new("member-info"), || Key::new(SYSTEM_NAMESPACE, MEMBER_INFO));
        queue.on(&self.cache, move |_| [key()]).push(key());
        let publish = |_| async {
            let metadata = json!({"name": MEMBER_INFO, "namespace": SYSTEM_NAMESPACE});
            let minors = Vec::from_iter(upstream_minors(cx)).join(",");
            let data = json!({MEMBER_INFO_VERSIONS: list(&self.offered(cx).await, ","), INFO_MINOR_VERSIONS: minors});
            let info = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
            ensure(&cx.client, &info).await.map(|()| Next::After(RESYNC))
        };
        queue.run(1, publish).await;
    }
}

/// The minor versions of which any patch runs from upstream images.
fn upstream_minors(cx: &Context) -> BTreeSet<String> {
    match cx.runtime {
        Runtime::Pods => cx.settings.control_planes.versions.iter().copied().map(minor_version).collect(),
        Runtime::Processes { .. } => BTreeSet::new(),
    }
}

fn list(versions: &BTreeSet<Version>, separator: &str) -> String {
    versions.iter().map(Version::to_string).collect::<Vec<_>>().join(separator)
}

fn images(operator: String, pinned: Images, registry: &str, version: Version) -> Programs {
    let image = |pinned: Option<String>, name: &str| {
        pinned.unwrap_or_else(|| format!("{}/{name}", registry.trim_end_matches('/')))
    };
    Programs {
        operator,
        etcd: image(pinned.etcd, ETCD),
        api_server: image(pinned.api_server, &format!("kube-apiserver:{version}")),
        controller_manager: image(pinned.controller_manager, &format!("kube-controller-manager:{version}")),
        scheduler: image(pinned.scheduler, &format!("kube-scheduler:{version}")),
        kube_proxy: image(pinned.kube_proxy, &format!("kube-proxy:{version}")),
        core_dns: image(pinned.core_dns, CORE_DNS),
    }
}
