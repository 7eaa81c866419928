//! No tenant's text can end or stall the manager.

use std::fs;
use std::path::Path;

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::{Value, json};

use super::{API_VERSION, Member, Stage, awaited, condition, config_map, control_plane, job, value};
use crate::harness::Cmd;

const CYCLE: &str = "{% set ns = namespace() %}{% set ns.me = ns %}{{ ns | tojson }}";
/// Two equal lists of 2^60 items, made in a few steps.
const TWINS: &str = "{% set ns = namespace(a=[1], b=[1]) %}\
    {% for i in range(60) %}{% set ns.a = [ns.a, ns.a] %}{% set ns.b = [ns.b, ns.b] %}{% endfor %}";

fn manifests(count: usize, text: &str) -> Value {
    json!({"manifests": vec![json!({"inline": text}); count]})
}

#[tokio::test]
async fn a_template_that_runs_out_of_stack_memory_or_time_fails_only_its_own_config() {
    let member = Member::new().await;
    let program = member.cluster.dir.join("airfield");
    Cmd::new("cp").arg(env!("CARGO_BIN_EXE_airfield")).arg(&program).ok().await;
    let mut manager = Cmd::new(&program)
        .words("manager --runtime processes --listen 127.0.0.1:0")
        .args([Path::new("--kubeconfig"), &member.credential.kubeconfig])
        .args([Path::new("--state-dir"), &member.cluster.dir.join("planes")])
        .spawn();
    let stage = Stage::new((*member.cluster).clone()).await;
    stage.config("first", config_map("first", "x")).await;
    stage.state("first", "Succeeded").await;

    // A manager that fails this test must not take the machine's memory.
    let cap = Rlimit { current: Some(1 << 30), maximum: Some(1 << 30) };
    prlimit(Pid::from_raw(manager.pid.try_into().unwrap()), Resource::Data, cap).unwrap();
    fs::remove_file(&program).unwrap();
    fs::write(&program, "another build").unwrap();

    let large = "{% set pad = 'x' * 1000000 %}{% for i in range(7) %}\n---\n\
        {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: {{ pad }} }}{% endfor %}";
    let cycle_in_job = job(json!({"name": "a", "image": "tool", "args": [CYCLE]}));
    for (name, spec, reason, expected) in [
        ("stack", manifests(1, CYCLE), "InvalidManifest", "manifests[0] needs more than"),
        ("job", cycle_in_job, "InvalidJob", "jobTemplate needs more than"),
        (
            "memory",
            manifests(1, "{{ (['x' * 1000000] * 2000) | join }}"),
            "InvalidManifest",
            "manifests[0] needs more than",
        ),
        ("output", manifests(5, large), "InvalidManifest", "takes the config's manifests past"),
        (
            "time",
            manifests(1, &format!("{TWINS}{{{{ ns.a == ns.b }}}}")),
            "InvalidManifest",
            "takes too long to render",
        ),
    ] {
        stage.config(name, spec).await;
        let message = stage.message(name, reason).await;
        assert!(message.contains(expected), "{name}: {message}");
        stage.kubectl(&format!("delete localbootstrapconfig {name}")).await;
    }

    stage.config("last", config_map("last", "{{ 'x' * 200000 }}")).await;
    stage.state("last", "Succeeded").await;
    assert_eq!(value(&stage.hosted().await, "last").await, "x".repeat(200_000));
    assert_eq!(manager.exited(), None, "{}", manager.log());
}

#[tokio::test]
async fn a_config_that_is_nested_too_deeply_to_decode_stops_no_other() {
    let member = Member::new().await;
    // The member stores this, and no JSON parser with a depth limit reads it.
    let nested = (0..200).fold(json!(1), |inner, _| json!({"a": inner}));
    for (project, spec) in [("deep", json!({"jobTemplate": {"template": nested}})), ("plain", json!({}))] {
        member.cluster.kubectl("create namespace").arg(project).ok().await;
        let metadata = json!({"name": "base", "namespace": project});
        let config =
            json!({"apiVersion": API_VERSION, "kind": "LocalBootstrapConfig", "metadata": metadata, "spec": spec});
        member.cluster.kubectl("create -f -").stdin(config).ok().await;
    }
    // A watch skips one bad event, so only the list at the start can fail.
    let _manager = member.manager("").await;
    awaited(&member.cluster, "localbootstrapconfig base -n plain", |it| condition(it, "Ready")["reason"] == "NoMatch")
        .await;
}

#[tokio::test]
async fn configs_write_nothing_to_control_planes_that_have_never_started() {
    let member = Member::new().await;
    let _manager = member.manager("").await;
    let stage = Stage::new((*member.cluster).clone()).await;
    let asleep = |number| {
        let mut plane = control_plane(&stage.project, &format!("asleep-{number}"), json!({"paused": true}));
        plane["metadata"]["labels"] = json!({"project": stage.project, "asleep": "yes"});
        plane
    };
    stage.member.apply(json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter((0..30).map(asleep))})).await;
    let all = format!("localcontrolplanes -l asleep -n {}", stage.project);
    let has_status = |plane: &Value| condition(plane, "Paused")["status"] == "True";
    let before = awaited(&stage.member, &all, |list| list["items"].as_array().unwrap().iter().all(has_status)).await;

    for name in ["a", "b", "c"] {
        stage.config(name, config_map(name, "x")).await;
    }
    stage.recorded(&["a", "b", "c"]).await;
    let config = format!("localbootstrapconfig c -n {}", stage.project);
    let counted = awaited(&stage.member, &config, |it| it["status"]["succeeded"] == 1).await;
    assert_eq!(
        (&counted["status"]["matched"], &condition(&counted, "Ready")["reason"]),
        (&json!(31), &json!("Paused"))
    );
    let after = awaited(&stage.member, &all, |_| true).await;
    assert!(after["items"] == before["items"], "a paused control plane was written");
}
