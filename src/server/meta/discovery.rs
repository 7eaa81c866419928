//! Discovery, in its aggregated and its older form.

use serde_json::{Value, json};

use crate::api::kinds::{Kind, Subresource};
use crate::api::kubeconfig_request::KIND as KUBECONFIG_KIND;
use crate::api::names::{FLEET_API_VERSION, FLEET_GROUP, VERSION};
use crate::server::request::Verb;

/// `kubectl get airfield` lists every kind but backups, which `kubectl delete airfield --all` must leave.
fn categories(kind: Kind) -> &'static [&'static str] {
    if kind == Kind::Backup { &[] } else { &["airfield"] }
}

/// The group, version and kind of what a resource answers with.
pub fn response_kind(kind: Kind, subresource: Option<Subresource>) -> Value {
    match subresource {
        Some(Subresource::Scale) => json!({"group": "autoscaling", "version": "v1", "kind": "Scale"}),
        Some(Subresource::Kubeconfig) => json!({"group": FLEET_GROUP, "version": VERSION, "kind": KUBECONFIG_KIND}),
        _ => json!({"group": FLEET_GROUP, "version": VERSION, "kind": kind.info().kind}),
    }
}

fn verbs(kind: Kind, subresource: Option<Subresource>) -> Vec<&'static str> {
    Verb::offered(kind, subresource).iter().map(|verb| verb.name()).collect()
}

pub fn aggregated(version: &str) -> Value {
    let resource = |kind: Kind| {
        let info = kind.info();
        let subresource = |it: &Subresource| json!({"subresource": it.name(), "responseKind": response_kind(kind, Some(*it)), "verbs": verbs(kind, Some(*it))});
        json!({
            "resource": info.plural,
            "singularResource": info.singular,
            "shortNames": info.short_names,
            "categories": categories(kind),
            "scope": if info.namespaced { "Namespaced" } else { "Cluster" },
            "responseKind": response_kind(kind, None),
            "verbs": verbs(kind, None),
            "subresources": info.subresources.iter().map(subresource).collect::<Value>(),
        })
    };
    let versions = json!([{"version": VERSION, "freshness": "Current", "resources": Kind::ALL.map(resource)}]);
    json!({
        "kind": "APIGroupDiscoveryList",
        "apiVersion": format!("apidiscovery.k8s.io/{version}"),
        "metadata": {},
        "items": [{"metadata": {"name": FLEET_GROUP}, "versions": versions}],
    })
}

pub fn group() -> Value {
    let version = json!({"groupVersion": FLEET_API_VERSION, "version": VERSION});
    json!({"kind": "APIGroup", "apiVersion": "v1", "name": FLEET_GROUP, "versions": [version], "preferredVersion": version})
}

pub fn groups() -> Value {
    json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": [group()]})
}

pub fn resources() -> Value {
    let entries = Kind::ALL.into_iter().flat_map(|kind| {
        let info = kind.info();
        let main = json!({
            "name": info.plural, "singularName": info.singular, "namespaced": info.namespaced, "kind": info.kind,
            "verbs": verbs(kind, None), "shortNames": info.short_names, "categories": categories(kind),
        });
        [main].into_iter().chain(info.subresources.iter().map(move |subresource| {
            let mut entry = response_kind(kind, Some(*subresource));
            entry["name"] = format!("{}/{}", info.plural, subresource.name()).into();
            entry["singularName"] = "".into();
            entry["namespaced"] = info.namespaced.into();
            entry["verbs"] = verbs(kind, Some(*subresource)).into();
            entry
        }))
    });
    json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": FLEET_API_VERSION, "resources": entries.collect::<Value>()})
}

pub fn version() -> Value {
    json!({
        "major": env!("CARGO_PKG_VERSION_MAJOR"),
        "minor": env!("CARGO_PKG_VERSION_MINOR"),
        "gitVersion": concat!("v", env!("CARGO_PKG_VERSION")),
    })
}

/// Where the OpenAPI v3 document with this hash is.
pub fn openapi_index(hash: &str) -> Value {
    let url = format!("/openapi/v3/apis/{FLEET_API_VERSION}?hash={hash}");
    json!({"paths": {format!("apis/{FLEET_API_VERSION}"): {"serverRelativeURL": url}}})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_documents_match_their_golden_file() {
        crate::golden::assert_golden("discovery", &[aggregated("v2"), groups(), resources(), openapi_index("HASH")]);
    }
}
