//! Every shipped role against every verb and subresource.

use super::*;

const WRITES: &str = "update patch";
const CONNECT: &str = "get create update patch delete";
const COLLECTION: &str = "get list watch create update patch delete deletecollection";

const RESOURCES: [(&str, &str); 13] = [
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
    ("backups", "get list watch delete deletecollection"),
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
        ("edit", "projects" | "backups") => reads,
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

/// Asks what `kubectl auth can-i` asks.
async fn can_i(caller: &Http, project: &str, resource: &str, verb: &str) -> bool {
    let (plural, sub) = resource.split_once('/').unwrap_or((resource, ""));
    let named = plural == "projects" && (!sub.is_empty() || ["get", "update", "patch", "delete"].contains(&verb));
    let attributes = json!({
        "group": "fleet.airfield.dev",
        "resource": plural,
        "subresource": sub,
        "verb": verb,
        "name": named.then_some(project),
        "namespace": (plural != "projects" && plural != "members").then_some(project),
    });
    let review = json!({"spec": {"resourceAttributes": attributes}});
    caller.post("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", &review).await.ok()["status"]["allowed"]
        == true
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
        let callers = [through_hub(&fleet, &user(role)).await, past_hub(&fleet, &user(role))];
        let words = format!("auth can-i update controlplanes --subresource scale -n {project}");
        let says_yes = fleet.hub.as_user(&user(role), &[]).kubectl(&words).run().await.is_ok();
        assert_eq!(says_yes, promised(role, "controlplanes/scale", "update"), "{role}");
        for (resource, verb) in
            RESOURCES.iter().flat_map(|(resource, verbs)| verbs.split(' ').map(move |verb| (*resource, verb)))
        {
            let answers = [
                can_i(&callers[0], &project, resource, verb).await,
                passes(&callers[0], &project, resource, verb).await,
                passes(&callers[1], &project, resource, verb).await,
            ];
            assert_eq!(answers, [promised(role, resource, verb); 3], "{role}: {verb} {resource}");
        }
    }
}
