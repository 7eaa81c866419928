//! Filtered lists against the hub's own authorizer, under seeded random RBAC.

use std::collections::BTreeSet;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::harness::Watch;

const ROUNDS: usize = 4;

struct Person {
    name: String,
    groups: Vec<String>,
    http: Http,
}

struct World {
    tag: String,
    projects: Vec<String>,
    subjects: Vec<Value>,
    /// Kind, namespace and name.
    roles: Vec<(&'static str, String, String)>,
    made: Vec<String>,
    random: StdRng,
}

impl World {
    fn rule(&mut self) -> Value {
        let random = &mut self.random;
        let mut rule = json!({
            "apiGroups": [(["fleet.airfield.dev", "fleet.airfield.dev", "*", "apps"].choose(random))],
            "resources": [(["projects", "controlplanes", "controlplanes", "*", "*/status", "controlplanes/scale"].choose(random))],
            "verbs": [(["get", "get", "*", "list"].choose(random))],
        });
        if random.random_bool(0.6) {
            rule["resourceNames"] = json!([self.projects.choose(random), (["a", "b", "*", ""].choose(random))]);
        }
        rule
    }

    fn somewhere(&mut self, cluster_wide: f64) -> String {
        if self.random.random_bool(cluster_wide) {
            String::new()
        } else {
            self.projects.choose(&mut self.random).unwrap().clone()
        }
    }

    async fn make(&mut self, hub: &Http, path: String, object: Value) {
        hub.post(&path, &object).await.ok();
        self.made.push(format!("{path}/{}", name(&object)));
    }

    async fn shuffle(&mut self, hub: &Http) {
        for _ in 0..self.made.len() / 3 {
            hub.delete(&self.made.swap_remove(self.random.random_range(0..self.made.len()))).await.ok();
        }
        for _ in 0..5 {
            let (namespace, name) = (self.somewhere(0.7), unique("random"));
            let labels = json!({&self.tag: self.random.random_bool(0.3).to_string()});
            let role = json!({"metadata": {"name": name, "labels": labels}, "rules": [self.rule(), self.rule()]});
            self.make(hub, rbac_path(&namespace, "roles"), role).await;
            self.roles.push((if namespace.is_empty() { "ClusterRole" } else { "Role" }, namespace, name));
        }
        for _ in 0..9 {
            let (kind, home, role) = self.roles.choose(&mut self.random).unwrap().clone();
            let namespace = if home.is_empty() { self.somewhere(0.3) } else { home };
            let mut subject = self.subjects.choose(&mut self.random).unwrap().clone();
            // In a RoleBinding, a ServiceAccount's namespace defaults to the binding's.
            if subject["namespace"] == namespace {
                subject["namespace"].take();
            }
            let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": role});
            let binding = json!({"metadata": {"name": unique("random")}, "roleRef": role, "subjects": [subject]});
            self.make(hub, rbac_path(&namespace, "rolebindings"), binding).await;
        }
    }
}

async fn allowed(hub: &Http, person: &Person, resource: &str, objects: &Value) -> BTreeSet<String> {
    let mut keys = BTreeSet::new();
    for object in each(&objects["items"]) {
        let attributes = json!({"verb": "get", "group": "fleet.airfield.dev", "resource": resource,
            "namespace": object["metadata"]["namespace"], "name": name(object)});
        let review = json!({"spec": {"user": person.name, "groups": person.groups, "resourceAttributes": attributes}});
        if hub.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review).await.ok()["status"]["allowed"]
            == true
        {
            keys.insert(key(object));
        }
    }
    keys
}

/// The same list in every form.
async fn listed(caller: &Http, path: &str) -> [BTreeSet<String>; 5] {
    let keys = |list: Value| each(&list["items"]).map(key).collect::<BTreeSet<_>>();
    let (mut paged, mut token) = (BTreeSet::new(), String::new());
    loop {
        let page = caller.get(&join(path, &format!("limit=2&continue={token}"))).await.ok();
        token = text(&page["metadata"]["continue"]);
        paged.extend(keys(page));
        if token.is_empty() {
            break;
        }
    }
    let table = caller.header("accept", TABLE).get(path).await.ok();
    let streamed = caller.watch(&join(path, STREAMING_LIST)).await.through(|event| event["type"] == "BOOKMARK").await;
    [
        keys(caller.get(path).await.ok()),
        keys(caller.header("accept", METADATA_LIST).get(path).await.ok()),
        paged,
        each(&table["rows"]).map(|row| key(&row["object"])).collect(),
        streamed.iter().filter(|event| event["type"] == "ADDED").map(|event| key(&event["object"])).collect(),
    ]
}

/// Applies events until the watcher's copy is `expected`.
async fn follow(watch: &mut Watch, copy: &mut BTreeSet<String>, expected: &BTreeSet<String>) {
    while copy != expected {
        let event = watch.next().await.unwrap();
        let key = key(&event["object"]);
        match text(&event["type"]).as_str() {
            "ADDED" => assert!(copy.insert(key), "{event}"),
            "DELETED" => assert!(copy.remove(&key), "{event}"),
            _ => assert!(copy.contains(&key), "{event}"),
        }
    }
}

#[tokio::test]
async fn each_list_equals_what_the_hubs_authorizer_allows() {
    let fleet = Fleet::shared().await;
    let (hub, tag) = (fleet.hub.http().await, unique("random"));
    let mut projects = Vec::new();
    for member in [1, 2, 1] {
        let project = new_project(&hub, member).await;
        hub.merge(&format!("{PROJECTS}/{project}"), labels(json!({&tag: "x"}))).await.ok();
        for plane in ["a", "b"] {
            new_plane(&hub, &project, plane, labels(json!({&tag: "x"}))).await;
        }
        projects.push(project);
    }
    let groups = [unique("group"), unique("group")];
    let (mut people, mut subjects) =
        (Vec::new(), groups.each_ref().map(|name| json!({"kind": "Group", "name": name})).to_vec());
    for groups in [&groups[..0], &groups[..1], &groups[1..], &groups[..]] {
        let name = unique("user");
        subjects.push(json!({"kind": "User", "name": name}));
        let http = fleet.hub.as_user(&name, &groups.iter().map(String::as_str).collect::<Vec<_>>()).http().await;
        people.push(Person { name, groups: groups.to_vec(), http });
    }
    for home in &projects[..2] {
        fleet.hub.kubectl(&format!("create serviceaccount robot -n {home}")).ok().await;
        let group = format!("system:serviceaccounts:{home}");
        subjects.extend([
            json!({"kind": "ServiceAccount", "name": "robot", "namespace": home}),
            json!({"kind": "Group", "name": group}),
        ]);
        let http = fleet.hub.as_service_account(home, "robot").await.http().await;
        people.push(Person { name: format!("system:serviceaccount:{home}:robot"), groups: vec![group], http });
    }
    let aggregated = unique("aggregated");
    let rule = json!({"clusterRoleSelectors": [{"matchLabels": {&tag: "true"}}]});
    hub.post(&rbac_path("", "roles"), &json!({"metadata": {"name": aggregated}, "aggregationRule": rule})).await.ok();
    let roles = vec![("ClusterRole", String::new(), aggregated); 3];
    let mut world =
        World { tag: tag.clone(), projects, subjects, roles, made: Vec::new(), random: StdRng::seed_from_u64(4) };

    let mut views = Vec::new();
    for (person, resource) in people.iter().flat_map(|person| [(person, "projects"), (person, "controlplanes")]) {
        let path = format!("{FLEET}/{resource}?labelSelector={tag}=x");
        views.push((person, resource, person.http.watch(&path).await, BTreeSet::new(), path));
    }
    let mut answers = BTreeSet::new();
    for _ in 0..ROUNDS {
        world.shuffle(&hub).await;
        for (person, resource, watch, copy, path) in &mut views {
            let objects = hub.get(path).await.ok();
            let expected = eventually(&format!("the {resource} of {}", person.name), async || {
                let (expected, forms) =
                    (allowed(&hub, person, resource, &objects).await, listed(&person.http, path).await);
                ensure!(forms.iter().all(|form| *form == expected), "{forms:?} is not {expected:?}");
                Ok(expected)
            })
            .await;
            follow(watch, copy, &expected).await;
            answers.insert(expected);
        }
    }
    assert!(answers.len() >= 8, "the seed tries too little: {answers:?}");
}
