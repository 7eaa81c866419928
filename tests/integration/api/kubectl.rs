//! Real kubectl.

use serde_json::{Value, json};

use super::objects::*;
use crate::harness::{Fleet, eventually, unique};

/// The given columns of each row below the heading.
fn columns(table: &str, wanted: &[&str]) -> Vec<String> {
    let mut lines = table.lines();
    let heading = lines.next().unwrap();
    let starts = wanted.iter().map(|column| heading.find(column).unwrap_or_else(|| panic!("no {column} in\n{table}")));
    let cell = |line: &str, start: usize| line[start..].split("  ").next().unwrap().to_owned();
    lines.map(|line| starts.clone().map(|start| cell(line, start)).collect::<Vec<_>>().join(" ")).collect()
}

#[tokio::test]
async fn objects_applied_to_members_appear_on_the_hub() {
    let fleet = Fleet::shared().await;
    let (hub, http, run) = (&fleet.hub, fleet.hub.http().await, unique("applied"));
    let [first, second] = [1, 2].map(|number| format!("{run}-{number}"));
    let tagged = |object| local(merged(object, labels(json!({"run": run}))));
    for (number, name) in [(1, &first), (2, &second)] {
        fleet.member(number).apply(tagged(project(name, json!({"displayName": "Applied"})))).await;
        until(&http, &format!("{PROJECTS}/{name}"), is_ready).await;
        fleet.member(number).apply(tagged(plane(name, "one"))).await;
        until(&http, &format!("{}/one", planes(name)), |_| true).await;
    }

    let projects = hub.kubectl(&format!("get proj -l run={run} -o wide")).ok().await;
    let expected = [format!("{first} member-1 True Applied"), format!("{second} member-2 True Applied")];
    assert_eq!(columns(&projects, &["NAME", "MEMBER", "READY", "DISPLAY NAME"]), expected);
    for flags in ["", "--chunk-size=1", "--sort-by=.metadata.namespace", "-o wide"] {
        let table = hub.kubectl(&format!("get controlplanes -A -l run={run} {flags}")).ok().await;
        let expected = [format!("{first} member-1 v1.34.3"), format!("{second} member-2 v1.34.3")];
        assert_eq!(columns(&table, &["NAMESPACE", "MEMBER", "VERSION"]), expected);
    }
    let on_second = hub.kubectl(&format!("get proj,cp -A -l run={run},{MEMBER_LABEL}=member-2 -o name")).ok().await;
    assert_eq!(on_second, format!("project.fleet.airfield.dev/{second}\ncontrolplane.fleet.airfield.dev/one\n"));

    let yaml = hub.kubectl(&format!("get cp one -n {second} -o yaml --show-managed-fields")).ok().await;
    let stored = fleet.member(2).get(&format!("localcontrolplane one -n {second}")).await.unwrap();
    let served: Value = serde_saphyr::from_str(&yaml).unwrap();
    assert_eq!((uid(&served), &served["spec"]), (uid(&stored), &stored["spec"]));
    assert!(!yaml.contains("LocalControlPlane") && !yaml.contains("core.airfield.dev"), "{yaml}");
    let description = hub.kubectl(&format!("describe cp one -n {first}")).ok().await;
    assert!(description.contains("fleet.airfield.dev/member=member-1") && description.contains("v1.34.3"));
    let missing = hub.kubectl(&format!("get cp absent -n {first}")).fails().await;
    assert!(missing.contains(r#"controlplanes.fleet.airfield.dev "absent" not found"#), "{missing}");

    let mut watch = hub.kubectl(&format!("get cp -A -l run={run} -w --output-watch-events")).spawn();
    watch.line_with(&second).await;
    fleet.member(2).apply(tagged(plane(&second, "later"))).await;
    assert!(watch.line_with("later").await.starts_with("ADDED"));
    fleet.member(1).kubectl(&format!("delete localcontrolplane one -n {first} --wait=false")).ok().await;
    assert!(watch.line_with("DELETED").await.contains(&first));
}

#[tokio::test]
async fn every_writing_command_works() {
    let fleet = Fleet::shared().await;
    let http = fleet.hub.http().await;
    let home = new_project(&http, 2).await;
    let kubectl = |words: &str| fleet.hub.kubectl(words).args(["-n", &home]);
    let with_replicas = |replicas: i32| merged(plane(&home, "one"), json!({"spec": {"replicas": replicas}}));
    // Each change is read back from the member.
    let member = fleet.member(2).http().await;
    let stored = async || member.get(&format!("{}/one", local_planes(&home))).await.ok();
    let replicas = async || stored().await["spec"]["replicas"].clone();

    let misspelt = merged(plane(&home, "one"), json!({"spec": {"replica": 2}}));
    let refusal = kubectl("create -f -").stdin(misspelt).fails().await;
    assert!(refusal.contains(r#"unknown field "spec.replica""#), "{refusal}");
    kubectl("create --save-config -f -").stdin(with_replicas(1)).ok().await;
    kubectl("wait cp/one --for condition=Paused --timeout 120s").ok().await;

    assert_eq!(kubectl("diff -f -").stdin(with_replicas(1)).ok().await, "");
    let diff = kubectl("diff -f -").stdin(with_replicas(2)).output().await;
    assert_eq!(diff.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&diff.stdout).contains("-  replicas: 1\n+  replicas: 2\n"), "{diff:?}");
    assert_eq!(replicas().await, 1);

    assert!(kubectl("apply -f -").stdin(with_replicas(2)).ok().await.contains("configured"));
    assert!(kubectl("apply -f -").stdin(with_replicas(2)).ok().await.contains("unchanged"));
    assert_eq!(replicas().await, 2);
    kubectl("apply --server-side -f -").stdin(with_replicas(3)).ok().await;
    assert_eq!(replicas().await, 3);
    let remembered = kubectl("apply view-last-applied cp/one").ok().await;
    assert!(remembered.contains("kind: ControlPlane\n") && remembered.contains("replicas: 3"), "{remembered}");
    kubectl("edit cp one").env("KUBE_EDITOR", "sed -i /replicas:/s/3$/4/").ok().await;
    assert_eq!(replicas().await, 4);
    let conflict = kubectl("apply --server-side -f -").stdin(with_replicas(3)).fails().await;
    assert!(conflict.contains(r#"conflict with "kubectl-edit" using fleet.airfield.dev/v1alpha1"#), "{conflict}");

    kubectl(r#"patch cp one --type merge -p {"spec":{"replicas":5}}"#).ok().await;
    assert_eq!(replicas().await, 5);
    kubectl(r#"patch cp one --type json -p [{"op":"replace","path":"/spec/replicas","value":6}]"#).ok().await;
    assert_eq!(replicas().await, 6);
    assert!(kubectl(r#"patch cp one -p {"spec":{}}"#).fails().await.contains("accepted media types"));
    kubectl("scale cp one --replicas 7").ok().await;
    assert_eq!(replicas().await, 7);
    kubectl("scale cp one --current-replicas 7 --replicas 8").ok().await;
    assert_eq!(replicas().await, 8);

    kubectl("label cp one tier=gold").ok().await;
    kubectl("annotate cp one note=kept").ok().await;
    let before = stored().await;
    assert_eq!(before["metadata"]["labels"], json!({"home": home, "tier": "gold"}));
    assert_eq!(before["metadata"]["annotations"]["note"], "kept");
    kubectl("replace -f -").stdin(kubectl("get cp one -o yaml").ok().await).ok().await;
    assert_eq!(stored().await["metadata"]["labels"], before["metadata"]["labels"]);
    kubectl("replace -f -").stdin(with_replicas(9)).ok().await;
    assert_eq!(replicas().await, 9);

    kubectl("delete cp one --dry-run=server").ok().await;
    assert!(stored().await["metadata"]["deletionTimestamp"].is_null());
    kubectl("delete cp one --timeout 120s").ok().await;
    member.get(&format!("{}/one", local_planes(&home))).await.refused(404);
}

#[tokio::test]
async fn one_apply_makes_a_project_and_its_contents() {
    let fleet = Fleet::shared().await;
    let (client_side, server_side) = ("apply -f -", "apply --server-side -f -");
    for applies in [&[client_side, client_side, server_side, client_side][..], &[server_side, server_side, client_side]]
    {
        let name = unique("whole");
        let documents = [project(&name, json!({"displayName": "Whole"})), plane(&name, "a"), plane(&name, "b")];
        let file = documents.map(|document| serde_saphyr::to_string(&document).unwrap()).join("---\n");
        for apply in applies {
            assert_eq!(fleet.hub.kubectl(apply).stdin(&file).ok().await.lines().count(), 3);
        }
        let counted = format!("wait project/{name} --for jsonpath={{.status.controlPlanes}}=2 --timeout 120s");
        fleet.hub.kubectl(&counted).ok().await;
        let project = fleet.hub.get(&format!("project {name}")).await.unwrap();
        assert!(is_ready(&project) && project["status"]["observedGeneration"] == 1, "{project}");
        assert_eq!(annotation(&project, "creator"), "admin");
        assert_eq!(project["spec"]["member"], project["metadata"]["labels"][MEMBER_LABEL]);
        fleet.hub.kubectl("delete --ignore-not-found --timeout 120s -f -").stdin(&file).ok().await;
    }
}

#[tokio::test]
async fn describe_shows_the_events_of_the_member() {
    let fleet = Fleet::shared().await;
    let http = fleet.hub.http().await;
    let home = new_project(&http, 1).await;
    let plane = new_plane(&http, &home, "one", json!({})).await;
    let event = json!({
        "metadata": {"generateName": "one."},
        "involvedObject": {
            "apiVersion": "core.airfield.dev/v1alpha1", "kind": "LocalControlPlane",
            "namespace": home, "name": "one", "uid": uid(&plane),
        },
        "type": "Warning", "reason": "Noticed", "message": "something happened on the member",
    });
    fleet.member(1).http().await.post(&format!("{NAMESPACES}/{home}/events"), &event).await.ok();
    for (object, event) in [
        (format!("cp one -n {home}"), "something happened on the member".to_owned()),
        (format!("project {home}"), format!("namespace {home} is ready on the member")),
    ] {
        eventually(&event, async || {
            let description = fleet.hub.kubectl("describe").words(&object).run().await?;
            anyhow::ensure!(description.split("Events:").last().unwrap().contains(&event), description);
            Ok(())
        })
        .await;
    }
}
