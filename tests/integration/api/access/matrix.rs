//! Every shipped role against every verb and subresource.

use super::*;

const WRITES: &str = "update patch";
const CONNECT: &str = "get create update patch delete";
const COLLECTION: &str = "get list watch create update patch delete deletecollection";

const RESOURCES: [(&str, &str); 12] = [
    ("projects", COLLECTION),
    ("projects/status", "get update patch"),
    ("projects/proxy", CONNECT),
    ("controlplanes", COLLECTION),
    ("controlplanes/status", "get update patch"),
    ("controlplanes/scale", "get update patch"),
    ("controlplanes/kubeconfig", "create"),
    ("controlplanes/proxy", CONNECT),
    ("controlplanes/log", "get"),
    ("bootstrapconfigs", COLLECTION),
    ("bootstrapconfigs/status", "get update patch"),
    ("members", "get list watch"),
];

/// What the docs promise.
fn promised(role: &str, resource: &str, verb: &str) -> bool {
    let reads = ["get", "list", "watch"].contains(&verb);
    let gets_in = resource.ends_with("/proxy") || resource.ends_with("/kubeconfig");
    match (role, resource) {
        ("fleet-admin", _) => true,
        ("fleet-view", _) => reads && !gets_in,
        (_, "members") => false,
        _ if verb == "list" || verb == "watch" => true,
        ("project-creator", _) => (resource, verb) == ("projects", "create"),
        ("view", _) => reads && !gets_in,
        ("admin" | "edit", _) if resource.ends_with("/status") => reads,
        ("admin", "projects") => reads || verb == "delete" || WRITES.contains(verb),
        ("edit", "projects") => reads,
        _ => role != "nobody",
    }
}

/// Whether the request gets past authorization. It changes nothing either way.
async fn passes(caller: &Http, project: &str, resource: &str, verb: &str) -> bool {
    let (plural, sub) = resource.split_once('/').unwrap_or((resource, ""));
    let (scope, name) = if plural == "projects" || plural == "members" {
        (String::new(), project)
    } else {
        (format!("/namespaces/{project}"), "a")
    };
    let named = !sub.is_empty() || ["get", "update", "patch", "delete"].contains(&verb);
    let path = format!("{FLEET}{scope}/{plural}/{}/{sub}", if named { name } else { "" });
    let query = format!("dryRun=All&labelSelector=none&watch={}", verb == "watch");
    let (method, media) = match verb {
        "create" => ("POST", "application/json"),
        "update" => ("PUT", "application/json"),
        "patch" => ("PATCH", "application/merge-patch+json"),
        "delete" | "deletecollection" => ("DELETE", "application/json"),
        _ => ("GET", "application/json"),
    };
    let body = if method.starts_with('P') { b"{}".to_vec() } else { Vec::new() };
    let response = caller
        .header("content-type", media)
        .start(method, &join(path.trim_end_matches('/'), &query), body)
        .await
        .unwrap();
    assert!(![401, 405].contains(&response.status().as_u16()), "{method} {path}: {}", response.status());
    response.status() != 403
}

#[tokio::test]
async fn every_role_does_what_can_i_says_and_what_the_docs_say() {
    let fleet = Fleet::shared().await;
    let (hub, tag) = (fleet.hub.http().await, unique("matrix"));
    let user = |role: &str| format!("{tag}-{role}");
    for role in ["fleet-admin", "fleet-view", "project-creator"] {
        bind(&hub, "", &format!("airfield-{role}"), &user(role)).await;
    }
    let project = shared_project(&hub, 1, json!(["admin", "edit", "view"].map(|role| grant(&user(role), role)))).await;
    for role in ["admin", "edit", "view", "fleet-admin", "fleet-view", "project-creator", "nobody"] {
        let (cluster, callers) = (
            fleet.hub.as_user(&user(role), &[]),
            [through_hub(&fleet, &user(role)).await, past_hub(&fleet, &user(role))],
        );
        for (resource, verb) in
            RESOURCES.iter().flat_map(|(resource, verbs)| verbs.split(' ').map(move |verb| (*resource, verb)))
        {
            let (plural, sub) = resource.split_once('/').unwrap_or((resource, ""));
            let named =
                plural == "projects" && (!sub.is_empty() || ["get", "update", "patch", "delete"].contains(&verb));
            let object =
                format!("{plural}.fleet.airfield.dev{}", if named { format!("/{project}") } else { String::new() });
            let scope =
                if plural == "projects" || plural == "members" { "-A".to_owned() } else { format!("-n {project}") };
            let can_i =
                cluster.kubectl(&format!("auth can-i {verb} {object} {scope} --subresource={sub}")).run().await.is_ok();
            let answers = [
                can_i,
                passes(&callers[0], &project, resource, verb).await,
                passes(&callers[1], &project, resource, verb).await,
            ];
            assert_eq!(answers, [promised(role, resource, verb); 3], "{role}: {verb} {resource}");
        }
    }
}
