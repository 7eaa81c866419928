//! The same requests go to the fleet API and to a plain CRD with the same names and schema, and must fare the same.

mod admission;
mod normal;
mod random;
mod script;
mod side;

use std::ops::Range;

use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use self::normal::{Normalizer, differences, without_owners, without_wording};
use self::script::{Case, Expect};
use self::side::{Side, Subject};
use super::objects::{APPLY_PATCH, CRDS, FLEET, each, join, merged, name, new_project, until, version};
use crate::harness::{Fleet, Http, eventually, unique};

const NAMESPACED: &str = include_str!("cases/namespaced.txt");
const CONTROL_PLANES: &str = include_str!("cases/controlplanes.txt");
const PROJECTS: &str = include_str!("cases/projects.txt");

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/airfield-system/leases/differential";

/// How many random sequences each namespaced kind gets, unless `DIFFERENTIAL_SEEDS` says otherwise.
const SEEDS: u64 = 8;

#[tokio::test]
async fn the_fleet_api_answers_as_a_plain_crd_does() {
    let fleet = Fleet::exclusive().await;
    let servers = [fleet.hub.http().await, fleet.member(1).http().await].map(|it| it.header("user-agent", "tester"));
    let namespace = new_project(&servers[0], 1).await;
    // With no manager, every write is the test's own.
    let renewing = AbortOnDropHandle::new(tokio::spawn(renew_a_managers_lease(servers[1].clone())));
    fleet.stop("manager-1").await;

    let seeds = std::env::var("DIFFERENTIAL_SEEDS").map_or(SEEDS, |count| count.parse().unwrap());
    let namespaced = |first: u64| script::cases(NAMESPACED).into_iter().chain((first..first + seeds).map(random::case));
    let subject = |kind, plural, namespace: Option<&String>, spec: Value, change| Subject {
        kind,
        plural,
        namespace: namespace.cloned(),
        member: "member-1".to_owned(),
        other_spec: merged(spec.clone(), change),
        spec,
    };
    let plane = json!({"version": "v1.34.3", "paused": true});
    let config = json!({"selector": {"matchLabels": {"env": "none"}}});
    let other_selector = json!({"selector": {"matchLabels": {"env": "neither"}}});
    let suites: [(Subject, Vec<Case>); 3] = [
        (
            subject("ControlPlane", "controlplanes", Some(&namespace), plane, json!({"replicas": 2})),
            namespaced(0).chain(script::cases(CONTROL_PLANES)).collect(),
        ),
        (
            subject("BootstrapConfig", "bootstrapconfigs", Some(&namespace), config, other_selector),
            namespaced(seeds).collect(),
        ),
        (
            subject("Project", "projects", None, json!({"member": "member-1"}), json!({"displayName": "Other"})),
            script::cases(PROJECTS),
        ),
    ];

    let mut failures = Vec::new();
    for (subject, cases) in &suites {
        let definition = install_plain_crd(&servers[1], subject).await;
        failures.extend(compare(&servers, subject, cases).await);
        for server in &servers {
            remove_objects(server, subject).await;
        }
        if subject.kind == "ControlPlane" {
            failures.extend(admission::compare_under_rules(&fleet, &servers, subject).await);
            for server in &servers {
                remove_objects(server, subject).await;
            }
        }
        servers[1].delete(&definition).await.ok();
    }
    renewing.abort();
    servers[1].delete(LEASE).await.ok();
    assert!(failures.is_empty(), "{} differences:\n{}", failures.len(), failures.join("\n"));
}

/// A member takes projects only while a manager's Lease is renewed.
async fn renew_a_managers_lease(member: Http) {
    let (member, path) = (member.header("content-type", APPLY_PATCH), format!("{LEASE}?fieldManager=test"));
    let mut ticks = tokio::time::interval(std::time::Duration::from_secs(2));
    loop {
        ticks.tick().await;
        let spec = json!({"holderIdentity": "test", "renewTime": format!("{:.6}", jiff::Timestamp::now())});
        let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "differential"}, "spec": spec});
        member.send("PATCH", &path, Some(&lease)).await.ok();
    }
}

/// Copies the backing CRD under the fleet's names, and returns its path.
async fn install_plain_crd(member: &Http, subject: &Subject) -> String {
    let Subject { kind, plural, .. } = subject;
    let backing = member.get(&format!("{CRDS}/local{plural}.core.airfield.dev")).await.ok();
    let mut spec = merged(backing["spec"].clone(), json!({"group": "fleet.airfield.dev"}));
    spec["names"] = json!({"kind": kind, "plural": plural});
    spec["versions"][0]["selectableFields"] = match *kind {
        "ControlPlane" => json!([{"jsonPath": ".spec.version"}]),
        "Project" => json!([{"jsonPath": ".spec.member"}]),
        _ => json!([]),
    };
    let name = format!("{plural}.fleet.airfield.dev");
    member.post(CRDS, &json!({"metadata": {"name": name}, "spec": spec})).await.ok();
    until(member, &format!("{FLEET}/{plural}?resourceVersion=0"), |_| true).await;
    format!("{CRDS}/{name}")
}

async fn compare(servers: &[Http; 2], subject: &Subject, cases: &[Case]) -> Vec<String> {
    let mut failures = Vec::new();
    let mut points = now(servers, subject).await;
    for case in cases {
        let name = unique("case");
        let mut sides = servers.each_ref().map(|server| (Side::new(server, subject, &name), Normalizer::default()));
        let (mut found, owners_differ) = (Vec::new(), case.title.ends_with("[owners differ]"));
        for step in &case.steps {
            let [ours, theirs] = &mut sides;
            let (fleet, plain) = tokio::join!(ours.0.run(&step.line), theirs.0.run(&step.line));
            if step.expect.plain_code().is_some_and(|code| code != plain.code) {
                found.push(format!("    the case is wrong: kube-apiserver said {} {:.300}", plain.code, plain.text));
            }
            // A written case repeats no dropped change, so its versions must agree exactly.
            if step.expect.plain_code().is_none() && !step.line.contains("dryRun") {
                ours.1.note_restamp(&fleet.json);
                theirs.1.note_restamp(&plain.json);
            }
            let answers = [ours.1.reply(&fleet), theirs.1.reply(&plain)];
            let [fleet, plain] =
                comparable(step.expect, if owners_differ { answers.map(without_owners) } else { answers });
            found.extend(differences("", &fleet, &plain));
            if !found.is_empty() {
                found.insert(0, format!("  {}", step.line));
                break;
            }
        }
        let starts = std::mem::replace(&mut points, now(servers, subject).await);
        if found.is_empty() && !owners_differ {
            let [ours, theirs] = &mut sides;
            let (fleet, plain) = tokio::join!(
                events(&servers[0], subject, &name, starts[0]..points[0], &mut ours.1),
                events(&servers[1], subject, &name, starts[1]..points[1], &mut theirs.1),
            );
            found = differences("events", &fleet, &plain);
        }
        if !found.is_empty() {
            failures.push(format!("{}: {}\n{}", subject.kind, case.title, found.join("\n")));
        }
    }
    failures
}

/// The parts of the fleet's answer and of the plain one that must be equal.
fn comparable(expect: Expect, answers: [Value; 2]) -> [Value; 2] {
    match expect {
        Expect::Same(_) => answers,
        Expect::Reworded(_) => answers.map(without_wording),
        Expect::Different { fleet, .. } => {
            [json!([answers[0]["code"], answers[0]["body"]["kind"]]), json!([fleet, "Status"])]
        }
    }
}

/// Writes to the suite's own object, whose event marks a point in each server's timeline, and returns its versions.
async fn now(servers: &[Http; 2], subject: &Subject) -> [i64; 2] {
    let marker = merged(subject.object("marker"), json!({"metadata": {"annotations": {"at": unique("point")}}}));
    let path = format!("{}/marker?fieldManager=marker", subject.collection());
    let [fleet, plain] = servers.each_ref().map(|server| server.header("content-type", APPLY_PATCH));
    let written = tokio::join!(fleet.send("PATCH", &path, Some(&marker)), plain.send("PATCH", &path, Some(&marker)));
    [version(&written.0.ok()), version(&written.1.ok())]
}

/// What a watch tells of the case's objects.
async fn events(server: &Http, subject: &Subject, case: &str, span: Range<i64>, normalizer: &mut Normalizer) -> Value {
    let Range { start, end } = span;
    let mut watch = server.watch(&join(&subject.collection(), &format!("resourceVersion={start}"))).await;
    let mut events = watch.through(|event| event["type"] == "ERROR" || version(&event["object"]) >= end).await;
    events.retain(|event| !normalizer.is_restamp(&event["object"]));
    let own = events.into_iter().filter(|event| event["type"] == "ERROR" || name(&event["object"]).starts_with(case));
    own.map(|mut event| json!([event["type"], normalizer.body(event["object"].take())])).collect()
}

async fn remove_objects(server: &Http, subject: &Subject) {
    let list = server.get(&subject.collection()).await.ok();
    for object in each(&list["items"]).filter(|object| name(object).starts_with("case-") || name(object) == "marker") {
        let path = format!("{}/{}", subject.collection(), name(object));
        // A policy that was just removed may still refuse.
        eventually("a delete", async || {
            let answer = server.delete(&path).await;
            anyhow::ensure!(answer.code == 200, answer.text);
            Ok(())
        })
        .await;
        if object["metadata"]["finalizers"].is_array() {
            server.merge(&path, json!({"metadata": {"finalizers": null}})).await.ok();
        }
    }
}
