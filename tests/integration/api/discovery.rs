//! Discovery and OpenAPI.

use serde_json::Value;

use super::objects::*;
use crate::harness::{Fleet, eventually};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

#[tokio::test]
async fn both_forms_of_discovery_list_the_same_resources() {
    let fleet = Fleet::shared().await;
    let hub = fleet.hub.http().await;
    let legacy = hub.get(FLEET).await.ok();
    let mut listed: Vec<_> = each(&legacy["resources"]).map(|it| (text(&it["name"]), it["verbs"].clone())).collect();
    let groups = hub.header("accept", AGGREGATED).get("/apis").await.ok();
    let group = each(&groups["items"]).find(|group| name(group) == "fleet.airfield.dev").unwrap();
    let mut aggregated: Vec<(String, Value)> = Vec::new();
    for resource in each(&group["versions"][0]["resources"]) {
        let plural = text(&resource["resource"]);
        let below = |it: &Value| (format!("{plural}/{}", text(&it["subresource"])), it["verbs"].clone());
        aggregated.extend(each(&resource["subresources"]).map(below));
        aggregated.push((plural, resource["verbs"].clone()));
    }
    for resources in [&mut listed, &mut aggregated] {
        resources.sort_by_key(|(name, _)| name.clone());
    }
    assert_eq!(listed, aggregated);
    for subresource in ["projects/status", "controlplanes/status", "controlplanes/scale", "bootstrapconfigs/status"] {
        assert!(listed.iter().any(|(name, _)| name == subresource), "{subresource}");
    }

    let resources =
        async |flags| fleet.hub.kubectl("api-resources --api-group fleet.airfield.dev -o name").words(flags).ok().await;
    let plurals = |lines: String| lines.replace(".fleet.airfield.dev", "").replace('\n', " ");
    assert_eq!(
        plurals(resources("--verbs get,list,watch").await),
        "backups bootstrapconfigs controlplanes members projects "
    );
    assert_eq!(
        plurals(resources("--verbs create,update,patch,delete").await),
        "bootstrapconfigs controlplanes projects "
    );
    assert_eq!(plurals(resources("--namespaced=false").await), "members projects ");
    hub.delete(&format!("{MEMBERS}/member-1")).await.refused(405);
    assert_eq!(hub.get(&format!("{FLEET}/gadgets")).await.code, 404);
}

/// kubectl looks at a random one, and without the parameter it does not ask for strict validation.
#[tokio::test]
async fn every_patch_of_a_kind_offers_field_validation() {
    let fleet = Fleet::shared().await;
    let document = until(&fleet.hub.http().await, &format!("/openapi/v3{FLEET}"), |_| true).await;
    let patches = document["paths"].as_object().unwrap().values().map(|path| &path["patch"]);
    let of_kinds: Vec<_> = patches.filter(|patch| patch["x-kubernetes-group-version-kind"].is_object()).collect();
    assert!(of_kinds.len() >= 6);
    for patch in of_kinds {
        assert!(each(&patch["parameters"]).any(|parameter| parameter["name"] == "fieldValidation"), "{patch}");
    }
}

#[tokio::test]
async fn explain_works_from_either_openapi_and_the_hub_has_no_complaint() {
    let fleet = Fleet::private(0).await;
    for output in ["plaintext", "plaintext-openapiv2"] {
        for (field, description) in [
            ("projects.spec.access.role", "admin, edit or view"),
            ("cp.spec.replicas", "How many API servers"),
            ("cp.metadata.name", "Name must be unique"),
            ("bootstrapconfigs.spec", "selector"),
            ("members.status", "lastContactTime"),
        ] {
            // The hub fetches the documents a moment after the APIService becomes available.
            let explain = async || fleet.hub.kubectl(&format!("explain {field} -o {output}")).run().await;
            let explanation = eventually(field, explain).await;
            assert!(explanation.contains(description) && !explanation.contains("Local"), "{explanation}");
        }
    }
    let log = fleet.log("hub");
    // `dev up` writes to the APIService while the hub does, which is no fault of the server.
    let is_race = |line: &str| line.contains("the object has been modified");
    let is_complaint = |line: &&str| line.starts_with(['E', 'W']) && line.contains("airfield.dev") && !is_race(line);
    assert_eq!(log.lines().filter(is_complaint).collect::<Vec<_>>(), [""; 0]);
}
