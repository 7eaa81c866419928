//! The versions that this member offers, and the images or binaries of each.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::runtime::watcher;

use crate::api::control_plane::LocalControlPlane;
use crate::api::member::{INFO_MINOR_VERSIONS, minor_version};
use crate::api::names::{MEMBER_INFO, MEMBER_INFO_VERSIONS, SYSTEM_NAMESPACE};
use crate::api::reason::Reason;
use crate::api::release::{Images, Release, ReleaseSpec, Version};
use crate::contract::{Problem, Programs};
use crate::manager::Context;
use crate::manager::runtime::OperatorProgram;
use crate::reconcile::manifest::{ensure, named, string_map};
use crate::reconcile::{Cache, Key, Next, Queue};

const UPSTREAM: &str = "registry.k8s.io";
/// Upstream's images of etcd that run where no Release names one, newest first. New data starts on the first.
pub const ETCD_TAGS: [&str; 2] = ["3.6.14-0", "3.5.33-0"];
const CORE_DNS: &str = "coredns/coredns:v1.12.1";
const KONNECTIVITY: &str = "v0.37.0";
/// It is not in Kubernetes' registry.
const HAPROXY: (&str, &str) = ("docker.io/library", "haproxy:3.2-alpine");
/// Binaries come and go without an event.
const REPUBLISH: Duration = Duration::from_secs(60);

pub struct Releases {
    pub cache: Cache<Release>,
}

impl Releases {
    pub fn new(cx: &Context) -> Self {
        Self { cache: Cache::watch(Api::all(cx.client.clone()), watcher::Config::default()) }
    }

    /// The first Release of `version`, or one that pins nothing.
    pub fn spec(&self, version: Version) -> ReleaseSpec {
        let release = self.cache.filter(|release| release.spec.version.parse() == Ok(version)).into_iter().next();
        let (images, binaries) =
            release.map(|it| (it.spec.images.clone(), it.spec.binaries.clone())).unwrap_or_default();
        ReleaseSpec { version: version.into(), images, binaries }
    }

    pub async fn operator(&self, cx: &Context, version: Version) -> Result<OperatorProgram, Problem> {
        let advice =
            "The manager cannot tell its own build; name the operator in a Release or in controlPlanes.operatorImage";
        let operator = cx.runtime.operator(&self.spec(version), &cx.settings.control_planes).await;
        operator.ok_or_else(|| Problem::new(Reason::OperatorUnavailable, advice))
    }

    pub async fn programs(&self, cx: &Context, version: Version) -> Result<Programs, Problem> {
        let (offered, minors) = self.offered(cx).await;
        if !minors.contains(&minor_version(version)) && !offered.contains(&version) {
            let offered = if offered.is_empty() { "none".to_owned() } else { list(&offered, ", ") };
            return Err(Problem::new(
                Reason::VersionUnavailable,
                format!("This member does not have {version}; it has: {offered}"),
            ));
        }
        let mut programs = self.images(cx, version);
        self.operator(cx, version).await?.put_in(&mut programs);
        cx.runtime.programs(&self.spec(version), programs).await
    }

    /// Those that the Release names, or upstream's.
    pub fn images(&self, cx: &Context, version: Version) -> Programs {
        images(self.spec(version).images, cx.settings.control_planes.image_registry.as_deref(), version)
    }

    /// The versions on offer, and the minor versions of which every patch is.
    async fn offered(&self, cx: &Context) -> (BTreeSet<Version>, BTreeSet<String>) {
        let built_in = cx.runtime.versions(&cx.settings.control_planes).await;
        let minors = built_in.iter().copied().filter(|_| cx.runtime.has_every_patch()).map(minor_version).collect();
        let released = self.cache.all().into_iter().filter_map(|release| release.spec.version.parse().ok());
        (released.chain(built_in).collect(), minors)
    }

    /// Keeps the versions on offer where the hub reads them, for ever.
    pub async fn publish(&self, cx: &Context) {
        let (queue, key) = (Queue::new("member-info"), || Key::new(SYSTEM_NAMESPACE, MEMBER_INFO));
        queue.on(&self.cache, move |_| [key()]).push(key());
        let publish = |_| async {
            let (versions, minors) = self.offered(cx).await;
            let (versions, minors) = (list(&versions, ","), Vec::from_iter(minors).join(","));
            let data = Some(string_map([(MEMBER_INFO_VERSIONS, &versions), (INFO_MINOR_VERSIONS, &minors)]));
            let info = ConfigMap { metadata: named(SYSTEM_NAMESPACE, MEMBER_INFO), data, ..ConfigMap::default() };
            ensure(&cx.client, &info).await.map(|()| Next::After(REPUBLISH))
        };
        queue.run(1, publish).await;
    }
}

pub fn wanted_version(plane: &LocalControlPlane) -> Result<Version, Problem> {
    plane.spec.version.parse().map_err(|error| Problem::new(Reason::VersionUnavailable, format!("{error}")))
}

fn list(versions: &BTreeSet<Version>, separator: &str) -> String {
    versions.iter().map(Version::to_string).collect::<Vec<_>>().join(separator)
}

fn images(pinned: Images, mirror: Option<&str>, version: Version) -> Programs {
    let from = |registry, name: &str| format!("{}/{name}", mirror.unwrap_or(registry).trim_end_matches('/'));
    let image = |pinned: Option<String>, name: &str| pinned.unwrap_or_else(|| from(UPSTREAM, name));
    Programs {
        etcd: image(pinned.etcd, &format!("etcd:{}", ETCD_TAGS[0])),
        api_server: image(pinned.api_server, &format!("kube-apiserver:{version}")),
        controller_manager: image(pinned.controller_manager, &format!("kube-controller-manager:{version}")),
        scheduler: image(pinned.scheduler, &format!("kube-scheduler:{version}")),
        kube_proxy: image(pinned.kube_proxy, &format!("kube-proxy:{version}")),
        core_dns: image(pinned.core_dns, CORE_DNS),
        konnectivity_server: image(
            pinned.konnectivity_server,
            &format!("kas-network-proxy/proxy-server:{KONNECTIVITY}"),
        ),
        konnectivity_agent: image(pinned.konnectivity_agent, &format!("kas-network-proxy/proxy-agent:{KONNECTIVITY}")),
        haproxy: pinned.haproxy.unwrap_or_else(|| from(HAPROXY.0, HAPROXY.1)),
        ..Programs::default()
    }
}
