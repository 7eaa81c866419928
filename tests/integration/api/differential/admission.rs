//! The same policies, webhook and quota are put before the fleet API and the plain CRD.

use regex::Regex;
use serde_json::{Value, json};

use super::side::Subject;
use super::{compare, script};
use crate::api::objects::{NAMESPACES, labels, merged, until};
use crate::api::rules::Rules;
use crate::harness::{Fleet, Http, eventually};

const RULES: &str = include_str!("cases/admission.yaml");
const CASES: &str = include_str!("cases/admission.txt");
const QUOTA_CASES: &str = include_str!("cases/quota.txt");
const COUNT: &str = "count/controlplanes.fleet.airfield.dev";

pub async fn compare_under_rules(fleet: &Fleet, servers: &[Http; 2], subject: &Subject) -> Vec<String> {
    let namespace = subject.namespace.as_deref().unwrap();
    let (home, elsewhere) = (format!("{NAMESPACES}/{namespace}"), format!("{NAMESPACES}/default"));
    let rules =
        Rules::new(fleet, json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}}))
            .await;
    for server in servers {
        server.merge(&home, labels(json!({"tier": "gold"}))).await.ok();
        for (namespace, name, most) in [(&home, "three", "3"), (&home, "two", "2"), (&elsewhere, "differential", "1")] {
            let param = json!({"metadata": {"name": name, "labels": {"limit": "yes"}}, "data": {"most": most}});
            server.post(&format!("{namespace}/configmaps"), &param).await.ok();
        }
        rules.install(server, &selective(), (&subject.collection(), &subject.object("probe"))).await;
    }
    let text = Regex::new(r"@([-a-z]+)\+").unwrap().replace_all(CASES, "metadata: {labels: {rule: $1},");
    let text = Regex::new(r"@([-a-z]+)").unwrap().replace_all(&text, "metadata: {labels: {rule: $1}}");
    let cases = script::cases(&text.replace("$long", &"a".repeat(20_000)));
    assert!(cases.len() >= 60);
    let mut failures = compare(servers, subject, &cases).await;
    for server in servers {
        rules.remove(server).await;
        server.delete(&format!("{elsewhere}/configmaps/differential")).await.ok();
    }
    failures.extend(compare_under_quota(servers, subject, &home).await);
    failures
}

/// Each rule, narrowed to the objects that name it.
fn selective() -> Value {
    let mut rules: Value = serde_saphyr::from_str(RULES).unwrap();
    for (name, rule) in rules.as_object_mut().unwrap() {
        let by_name = json!({"matchLabels": {"rule": name}});
        for (part, settings) in rule.as_object_mut().unwrap() {
            let matcher = match part.as_str() {
                "policy" => &mut settings["matchConstraints"],
                "mutating" | "validating" => settings,
                _ => continue,
            };
            if matcher["objectSelector"].is_null() {
                matcher["objectSelector"] = by_name.clone();
            }
        }
    }
    rules
}

async fn compare_under_quota(servers: &[Http; 2], subject: &Subject, home: &str) -> Vec<String> {
    let quota = format!("{home}/resourcequotas/few");
    for server in servers {
        // The earlier cases' objects stay, so that no recount of the plain CRD's is under way.
        let used = server.get(&subject.collection()).await.ok()["items"].as_array().unwrap().len();
        let hard = json!({"hard": {COUNT: (used + 2).to_string()}});
        server.post(&format!("{home}/resourcequotas"), &json!({"metadata": {"name": "few"}, "spec": hard})).await.ok();
        // The member's quota controller looks for new kinds only every 30 s.
        until(server, &quota, |quota| quota["status"]["hard"].is_object()).await;
        let status = merged(hard, json!({"used": {COUNT: used.to_string()}}));
        server.merge(&format!("{quota}/status"), json!({"status": status})).await.ok();
        let probe = subject.object("probe");
        eventually("the quota's usage to be known", async || {
            let answer = server.post(&format!("{}?dryRun=All", subject.collection()), &probe).await;
            anyhow::ensure!(answer.code == 201, answer.text);
            Ok(())
        })
        .await;
    }
    let failures = compare(servers, subject, &script::cases(QUOTA_CASES)).await;
    for server in servers {
        server.delete(&quota).await.ok();
    }
    failures
}
