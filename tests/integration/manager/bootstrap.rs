mod continuous;
mod hostile;
mod published;
mod upgrading;
mod yaml;

use std::collections::BTreeSet;

use anyhow::ensure;
use rand::{RngExt, SeedableRng};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{API_VERSION, Member, awaited, condition, control_plane, create_project, gone};
use crate::harness::{Cluster, Fleet, eventually, scratch_file, unique};

const RECORD: &str = "airfield.dev/bootstrap-configs";

/// A project with the control plane `staging`.
pub struct Stage {
    pub member: Cluster,
    pub project: String,
    /// The namespace of the project's Jobs.
    pub jobs: String,
}

impl Stage {
    pub async fn new(member: Cluster) -> Self {
        let project = unique("boot");
        let uid = create_project(&member, &project).await["metadata"]["uid"].take();
        let stage = Self { member, project, jobs: format!("airfield-jobs-{}", uid.as_str().unwrap()) };
        stage.create_control_plane().await;
        stage
    }

    async fn create_control_plane(&self) {
        let off = json!({"enabled": false});
        let mut plane = control_plane(&self.project, "staging", json!({"controllerManager": off, "scheduler": off}));
        plane["metadata"]["labels"]["project"] = self.project.clone().into();
        self.member.apply(plane).await;
    }

    pub async fn config(&self, name: &str, spec: Value) {
        self.config_in(&self.project, name, spec).await;
    }

    async fn config_in(&self, namespace: &str, name: &str, mut spec: Value) {
        spec.as_object_mut().unwrap().entry("selector").or_insert(json!({"matchLabels": {"project": self.project}}));
        let metadata = json!({"namespace": namespace, "name": name});
        self.member
            .apply(
                json!({"apiVersion": API_VERSION, "kind": "LocalBootstrapConfig", "metadata": metadata, "spec": spec}),
            )
            .await;
    }

    pub fn plane(&self) -> String {
        format!("localcontrolplane staging -n {}", self.project)
    }

    /// Waits until the config's state on the control plane has this phase or reason.
    pub async fn state(&self, config: &str, wanted: &str) -> Value {
        let find = |plane: &Value| {
            let mut states = plane["status"]["bootstrap"]["configs"].as_array()?.iter();
            let state = states.find(|state| state["name"].as_str().unwrap().ends_with(&format!("/{config}")))?;
            (state["phase"] == wanted || state["reason"] == wanted).then(|| state.clone())
        };
        find(&awaited(&self.member, &self.plane(), |plane| find(plane).is_some()).await).unwrap()
    }

    pub async fn message(&self, config: &str, reason: &str) -> String {
        self.state(config, reason).await["message"].as_str().unwrap().to_owned()
    }

    fn record(&self, configs: &[&str]) -> String {
        configs.iter().map(|name| format!("{}/{name}", self.project)).collect::<Vec<_>>().join(",")
    }

    /// Waits until the annotation and its copy list exactly these. Returns how many runs were ever started.
    pub async fn recorded(&self, configs: &[&str]) -> i64 {
        let record = self.record(configs);
        let copy = json!(record.split(',').collect::<Vec<_>>());
        let holds =
            |it: &Value| it["metadata"]["annotations"][RECORD] == record && it["status"]["bootstrap"]["record"] == copy;
        awaited(&self.member, &self.plane(), holds).await["status"]["bootstrap"]["runs"].as_i64().unwrap()
    }

    pub async fn hosted(&self) -> Cluster {
        super::hosted(&self.member, &self.project, "staging").await
    }

    pub async fn kubectl(&self, words: &str) {
        self.member.kubectl(words).args(["-n", &self.project]).ok().await;
    }
}

fn config_map(name: &str, value: &str) -> Value {
    json!({"manifests": [{"inline": format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata:\n  value: {value}\n")}]})
}

fn job(container: Value) -> Value {
    json!({"jobTemplate": {"template": {"spec": {"containers": [container]}}}})
}

async fn value(hosted: &Cluster, name: &str) -> Value {
    hosted.get(&format!("configmap {name} -n default")).await.unwrap()["data"]["value"].take()
}

/// One control plane serves all of these, because it takes seconds to start.
#[tokio::test]
async fn configs_run_once_in_order_and_are_recorded() {
    let fleet = Fleet::shared().await;
    let stage = Stage::new(fleet.member(2)).await;
    three_together_then_a_fourth_alone(&stage).await;
    only_a_removed_entry_or_on_change_runs_again(&stage).await;
    stage.kubectl("delete localbootstrapconfigs --all").await;
    sources_are_applied_definitions_first(&stage).await;
    a_member_wide_config_reads_a_secret_once_it_is_granted(&stage).await;
    failures_name_their_cause_and_delay_no_other(&stage).await;
    a_job_is_confined_and_says_that_it_has_no_node(&stage).await;
    stage.member.kubectl("delete localproject").arg(&stage.project).ok().await;
    gone(&stage.member, &format!("namespace {}", stage.jobs)).await;
}

async fn three_together_then_a_fourth_alone(stage: &Stage) {
    let mut never_ready = control_plane(&stage.project, "asleep", json!({"paused": true}));
    never_ready["metadata"]["labels"]["project"] = stage.project.clone().into();
    stage.member.apply(never_ready).await;
    stage.config("nobody", json!({"selector": {}})).await;
    for name in ["c", "a", "b"] {
        stage.config(name, config_map(name, "{{ project.metadata.name }}/{{ controlPlane.metadata.name }}")).await;
    }
    assert_eq!(stage.recorded(&["a", "b", "c"]).await, 3);
    stage.kubectl("wait localcontrolplane/staging --for condition=Bootstrapped").await;
    let hosted = stage.hosted().await;
    assert_eq!(value(&hosted, "b").await, format!("{}/staging", stage.project));

    hosted.kubectl("delete configmap a b c -n default").ok().await;
    stage.config("d", config_map("d", "first")).await;
    assert_eq!(stage.recorded(&["a", "b", "c", "d"]).await, 4);
    assert_eq!(hosted.kubectl("get configmaps -n default -o name").ok().await, "configmap/d\n");

    awaited(&stage.member, &format!("localbootstrapconfig d -n {}", stage.project), |it| {
        it["status"]["succeeded"] == 1
    })
    .await;
    let table = stage.member.kubectl("get localbootstrapconfig d -n").arg(&stage.project).ok().await;
    let cells: Vec<_> = table.split_whitespace().collect();
    assert_eq!(
        (&cells[1..5], &cells[7..11]),
        (&["MATCHED", "SUCCEEDED", "RUNNING", "FAILED"][..], &["2", "1", "0", "0"][..])
    );
}

async fn only_a_removed_entry_or_on_change_runs_again(stage: &Stage) {
    let (hosted, all) = (stage.hosted().await, ["a", "b", "c", "d"]);
    stage.config("d", config_map("d", "edited")).await;
    let mut bare = stage.member.get(&stage.plane()).await.unwrap();
    bare["metadata"] = json!({"namespace": stage.project, "name": "staging", "labels": bare["metadata"]["labels"]});
    eventually("a replace", async || stage.member.kubectl("replace -f -").stdin(&bare).run().await).await;
    assert_eq!((stage.recorded(&all).await, value(&hosted, "d").await), (4, json!("first")));

    let typed = format!("{RECORD}= {} ,, {}", stage.record(&["d", "c", "b"]), stage.record(&["c"]));
    stage.member.kubectl("annotate --overwrite").words(&stage.plane()).arg(typed).ok().await;
    assert_eq!(stage.recorded(&all).await, 5);
    assert_eq!(hosted.kubectl("get configmaps -n default -o name").ok().await, "configmap/a\nconfigmap/d\n");

    let mut on_change = config_map("d", "again");
    on_change["runPolicy"] = "OnChange".into();
    stage.config("d", on_change).await;
    awaited(&hosted, "configmap d -n default", |it| it["data"]["value"] == "again").await;
    assert_eq!(stage.recorded(&all).await, 6);
}

async fn sources_are_applied_definitions_first(stage: &Stage) {
    let widget = "\u{feff}# saved on Windows\r\n---\r\napiVersion: example.com/v1\r\nkind: Widget\r\nmetadata: {name: w, namespace: tools}\r\nalert: '{{ $labels.job }}'\r\n";
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let definitions = json!({"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "tools:a b?", "namespace": "tools"}},
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "tools"}},
        {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "widgets.example.com"},
         "spec": {"group": "example.com", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
                  "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]}},
    ]});
    let utf16: Vec<u8> = format!("\u{feff}{definitions:#}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let manifests = json!([{"configMapRef": {"name": "widget"}, "template": false}, {"secretRef": {"name": "definitions", "key": "k"}}]);
    let member_wide = unique("fleet-wide");

    let late = "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: late, namespace: tools}";
    let after = json!(["tools", format!("airfield-system/{member_wide}")]);
    stage.config("late", json!({"manifests": [{"inline": late}], "dependsOn": after})).await;
    assert!(stage.message("late", "MissingDependency").await.contains("/tools, which does not exist"));
    stage.config_in("airfield-system", &member_wide, config_map("member-wide", "here")).await;
    stage.config("tools", json!({"manifests": manifests})).await;
    assert!(stage.message("tools", "SourceMissing").await.contains("/widget does not exist"));
    stage.state("late", "WaitingForDependency").await;
    stage.kubectl("create configmap failed-export --from-literal k=").await;
    stage.config("blank", json!({"manifests": [{"configMapRef": {"name": "failed-export"}}]})).await;
    assert!(stage.message("blank", "SourceMissing").await.contains("/failed-export is empty"));
    stage.kubectl("delete localbootstrapconfig blank").await;

    stage
        .kubectl(&format!("create secret generic definitions --from-file k={}", scratch_file("k", utf16).display()))
        .await;
    stage.kubectl(&format!("create configmap widget --from-file {}", scratch_file("w.yaml", widget).display())).await;
    stage.state("late", "Succeeded").await;
    let hosted = stage.hosted().await;
    assert_eq!(hosted.get("widget w -n tools").await.unwrap()["alert"], "{{ $labels.job }}");
    hosted.kubectl("get clusterrole").arg("tools:a b?").ok().await;
    assert_eq!(value(&hosted, "member-wide").await, "here");
    stage.member.kubectl("delete localbootstrapconfig -n airfield-system").arg(member_wide).ok().await;
}

async fn a_member_wide_config_reads_a_secret_once_it_is_granted(stage: &Stage) {
    let (name, system) = (unique("granted"), |words: &str| stage.member.kubectl("-n airfield-system").words(words));
    let text = config_map("granted", "x")["manifests"][0]["inline"].as_str().unwrap().to_owned();
    system(&format!("create secret generic {name}")).arg(format!("--from-literal=k={text}")).ok().await;
    stage.config_in("airfield-system", &name, json!({"manifests": [{"secretRef": {"name": name}}]})).await;
    assert!(stage.message(&name, "SourceForbidden").await.contains(&format!("Secret airfield-system/{name}")));

    system(&format!("create role {name} --verb get --resource secrets --resource-name {name}")).ok().await;
    let account = "airfield-system:airfield-manager";
    system(&format!("create rolebinding {name} --role {name} --serviceaccount {account}")).ok().await;
    stage.state(&name, "Succeeded").await;
    system("delete localbootstrapconfig,secret,role,rolebinding").arg(name).ok().await;
}

async fn failures_name_their_cause_and_delay_no_other(stage: &Stage) {
    let inline = |text: &str| json!({"manifests": [{"inline": text}]});
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s, labels: {a: 'hunter2 hunter2'}}";
    let cases = [
        ("broken", config_map("x", "a\n---\nkind: [\n"), "InvalidManifest", "manifests[0], document 2, line 7: "),
        ("unset", config_map("x", "{{ controlPlane.nope }}"), "InvalidManifest", "document 1, line 5: undefined value"),
        ("typo", config_map("x", "a\ndate: {}"), "ApplyFailed", ".date: field not declared in schema"),
        (
            "unknown",
            inline("{apiVersion: no.io/v1, kind: Nope, metadata: {name: x}}"),
            "ApplyFailed",
            "no such kind in no.io/v1",
        ),
        ("quiet", inline(secret), "ApplyFailed", "(Secret s): refused with 422 Invalid metadata.labels"),
        ("loop", json!({"dependsOn": ["loop"]}), "DependencyCycle", "/loop -> "),
    ];
    for (name, spec, ..) in &cases {
        stage.config(name, spec.clone()).await;
    }
    stage.config("fine", config_map("fine", "x")).await;
    stage.state("fine", "Succeeded").await;
    for (name, _, reason, expected) in cases {
        let message = stage.message(name, reason).await;
        assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
    }
    let retried = |it: &Value| it["status"]["bootstrap"]["configs"][0]["failures"].as_i64() > Some(1);
    let plane = awaited(&stage.member, &stage.plane(), retried).await;
    assert_eq!(condition(&plane, "Bootstrapped")["status"], "False");
    assert!(!plane["metadata"]["annotations"][RECORD].as_str().unwrap().contains("broken"));
    awaited(&stage.member, &format!("localbootstrapconfig broken -n {}", stage.project), |it| {
        it["status"]["failed"] == 1
    })
    .await;
    stage.config("broken", config_map("x", "mended")).await;
    stage.state("broken", "Succeeded").await;
    stage.kubectl("delete localbootstrapconfigs --all").await;
}

async fn a_job_is_confined_and_says_that_it_has_no_node(stage: &Stage) {
    stage.kubectl("create secret generic token --from-literal k=v").await;
    stage
        .config("waits", job(json!({"name": "a", "image": "tool", "envFrom": [{"secretRef": {"name": "token"}}]})))
        .await;
    stage.config("root", job(json!({"name": "a", "image": "tool", "securityContext": {"runAsUser": 0}}))).await;
    stage.config("misspelt", job(json!({"name": "a", "image": "tool", "comand": ["x"]}))).await;
    assert!(stage.message("waits", "Unschedulable").await.contains("cannot be scheduled"));
    assert!(stage.message("root", "PodRefused").await.contains("violates PodSecurity \"restricted"));
    assert!(stage.message("misspelt", "InvalidJob").await.contains("comand"));

    let pod = stage.member.get(&format!("pods -n {}", stage.jobs)).await.unwrap()["items"][0]["spec"].take();
    assert_eq!((&pod["serviceAccountName"], pod["volumes"].as_array().unwrap().len()), (&json!("bootstrap"), 1));
    let copy = pod["containers"][0]["envFrom"][0]["secretRef"]["name"].as_str().unwrap();
    assert_eq!(stage.member.get(&format!("secret {copy} -n {}", stage.jobs)).await.unwrap()["data"]["k"], "dg==");
    stage.kubectl("delete localbootstrapconfigs --all").await;
    gone(&stage.member, &format!("jobs -n {}", stage.jobs)).await;
    gone(&stage.member, &format!("secrets -n {}", stage.jobs)).await;
}

/// The member has no kubelet, so the test ends the pods. The Job controller is real.
async fn end_pods(stage: &Stage) {
    let succeed = json!({"status": {"phase": "Succeeded"}});
    let (http, pods) = (stage.member.http().await, format!("/api/v1/namespaces/{}/pods", stage.jobs));
    for pod in http.get(&format!("{pods}?fieldSelector=status.phase%3DPending")).await.json["items"].as_array().unwrap()
    {
        http.send("PATCH", &format!("{pods}/{}/status", pod["metadata"]["name"].as_str().unwrap()), Some(&succeed))
            .await;
    }
}

#[tokio::test]
async fn killing_the_manager_makes_no_second_job_and_loses_no_record() {
    const CONFIGS: [&str; 6] = ["j0", "j1", "j2", "j3", "j4", "j5"];
    let member = Member::new().await;
    let mut manager = member.manager("--identity one").await;
    let stage = Stage::new((*member.cluster).clone()).await;
    stage.config("first", config_map("first", "x")).await;
    stage.recorded(&["first"]).await;
    let mut watch = stage.member.kubectl("get jobs -A --watch -o jsonpath={.metadata.uid}{\"\\n\"}").spawn();
    manager.process.signal(Signal::KILL);
    for (index, name) in CONFIGS.iter().enumerate() {
        let mut spec = job(json!({"name": "a", "image": "tool"}));
        spec["manifests"] = config_map(name, "x")["manifests"].take();
        spec["dependsOn"] = json!([if index < 2 { "first" } else { CONFIGS[index - 2] }]);
        stage.config(name, spec).await;
    }

    // Each life ends a seeded moment after the controller starts. Lives grow longer, so a slow machine ends too.
    let (mut random, mut kills) = (rand::rngs::StdRng::seed_from_u64(7), 0);
    let all: Vec<_> = ["first"].into_iter().chain(CONFIGS).collect();
    while stage.member.get(&stage.plane()).await.unwrap()["metadata"]["annotations"][RECORD] != stage.record(&all) {
        assert!(kills < 200, "no end:\n{}", manager.process.log());
        manager.process.wait().await;
        end_pods(&stage).await;
        manager = member.manager("--identity one --controllers bootstrap").await;
        manager.process.logged("starting").await;
        tokio::time::sleep(std::time::Duration::from_millis(random.random_range(0..100 + 15 * kills))).await;
        manager.process.signal(Signal::KILL);
        kills += 1;
    }
    println!("killed the manager {kills} times");
    let _manager = member.manager("--identity one").await;
    assert_eq!(stage.recorded(&all).await, 7);
    stage.member.kubectl("create job last --image tool -n default").ok().await;
    let last = stage.member.get("job last -n default").await.unwrap()["metadata"]["uid"].take();
    let mut jobs = BTreeSet::new();
    while let line = watch.line().await
        && line != last
    {
        jobs.insert(line);
    }
    assert_eq!(jobs.len(), CONFIGS.len(), "every Job that ever existed");

    // The same name, but another control plane.
    stage.kubectl(&format!("delete localbootstrapconfigs {}", CONFIGS[1..].join(" "))).await;
    stage.kubectl("delete localcontrolplane staging").await;
    stage.create_control_plane().await;
    eventually("the Job to run again", async || {
        end_pods(&stage).await;
        ensure!(
            stage.member.get(&stage.plane()).await?["metadata"]["annotations"][RECORD]
                == stage.record(&["first", "j0"])
        );
        Ok(())
    })
    .await;
    assert_eq!(value(&stage.hosted().await, "j0").await, "x");
}
