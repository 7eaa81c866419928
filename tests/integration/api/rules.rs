//! Admission policies and a real webhook, installed from a short form.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::objects::{each, merged, text};
use crate::harness::{Fleet, Http, Https, eventually, unique};

const API: &str = "/apis/admissionregistration.k8s.io/v1";

pub struct Rules {
    webhook: Https,
    ca: String,
    /// Every rule has this label, and applies only to what it selects.
    id: String,
    scope: Value,
}

impl Rules {
    /// `scope` holds the selectors that keep the rules from other tests' objects.
    pub async fn new(fleet: &Fleet, scope: Value) -> Self {
        let ca = BASE64_STANDARD.encode(std::fs::read(fleet.hub_pki("ca.crt")).unwrap());
        Self { webhook: Https::start(fleet, answer).await, ca, id: unique("rules"), scope }
    }

    /// `rules` maps each name to a `policy` with a `binding`, or to a `mutating` or `validating` webhook with a `path`.
    /// By default a rule matches every write to a control plane. Returns once all are in force for `example`.
    pub async fn install(&self, cluster: &Http, rules: &Value, (collection, example): (&str, &Value)) {
        let everything = json!([{"apiGroups": ["fleet.airfield.dev"], "apiVersions": ["*"], "operations": ["*"], "resources": ["controlplanes/*"]}]);
        let last = json!({"policy": {"validations": [{"expression": "false"}]}, "binding": {"matchResources": {"objectSelector": {"matchLabels": {"probe": self.id}}}}});
        for (name, rule) in rules.as_object().unwrap().iter().chain([(&"probe".to_owned(), &last)]) {
            let (name, labels) = (format!("{}-{name}", self.id), json!({"rules": self.id}));
            let create = async |plural: &str, body: Value| {
                let object = merged(json!({"metadata": {"name": name, "labels": labels}}), body);
                cluster.post(&format!("{API}/{plural}"), &object).await.ok();
            };
            for phase in ["mutating", "validating"].into_iter().filter(|phase| rule[phase].is_object()) {
                let client =
                    json!({"url": format!("{}/{}", self.webhook.url, text(&rule["path"])), "caBundle": self.ca});
                let usual = json!({"name": format!("{name}.example.com"), "rules": everything, "clientConfig": client, "sideEffects": "None", "admissionReviewVersions": ["v1"]});
                let webhook = merged(merged(usual, self.scope.clone()), rule[phase].clone());
                create(&format!("{phase}webhookconfigurations"), json!({"webhooks": [webhook]})).await;
            }
            if rule["policy"].is_object() {
                let usual =
                    json!({"matchConstraints": merged(json!({"resourceRules": everything}), self.scope.clone())});
                create("validatingadmissionpolicies", json!({"spec": merged(usual, rule["policy"].clone())})).await;
                let usual = json!({"policyName": name, "validationActions": ["Deny"]});
                let binding = merged(usual, rule.get("binding").cloned().unwrap_or(json!({})));
                create("validatingadmissionpolicybindings", json!({"spec": binding})).await;
            }
        }
        let probe = merged(example.clone(), json!({"metadata": {"labels": {"probe": self.id}}}));
        eventually("the rules to be in force", async || {
            let answer = cluster.post(&format!("{collection}?dryRun=All"), &probe).await;
            anyhow::ensure!(answer.text.contains(&format!("{}-probe", self.id)), answer.text);
            Ok(())
        })
        .await;
    }

    pub async fn remove(&self, cluster: &Http) {
        for plural in [
            "validatingadmissionpolicybindings",
            "validatingadmissionpolicies",
            "mutatingwebhookconfigurations",
            "validatingwebhookconfigurations",
        ] {
            cluster.delete(&format!("{API}/{plural}?labelSelector=rules={}", self.id)).await.ok();
        }
    }
}

/// The webhook. Its path says what it does.
fn answer(_: &str, path: &str, review: Value) -> Value {
    let request = &review["request"];
    let object = if request["object"].is_null() { &request["oldObject"] } else { &request["object"] };
    let (spec, annotations) = (&object["spec"], &object["metadata"]["annotations"]);
    let told = |key: &str| serde_saphyr::from_str::<Value>(annotations[key].as_str().unwrap_or("{}")).unwrap();
    let patch =
        |operations: Value| json!({"patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(operations.to_string())});
    let add = |path: &str, value: Value| json!({"op": "add", "path": path, "value": value});
    let response = match path[1..].split_once('/').unwrap_or((&path[1..], "")) {
        ("obey", "answer") => told("answer"),
        ("obey", "patch") if told("patch").is_array() && !request["object"].is_null() => patch(told("patch")),
        ("append", letter) => patch(json!([add(
            "/metadata/labels/trail",
            (text(&object["metadata"]["labels"]["trail"]) + letter).into()
        )])),
        ("default", "version") if spec["version"].is_null() => patch(json!([add("/spec/version", "v1.34.3".into())])),
        ("stamp", _) => {
            patch(json!([add("/metadata/labels/stamped", "yes".into()), add("/spec/deletionPolicy", "Retain".into())]))
        }
        ("cap", _) if spec["replicas"].as_i64() > Some(4) => patch(json!([add("/spec/replicas", 4.into())])),
        ("echo", _) => {
            let fields = [
                "operation",
                "kind",
                "resource",
                "requestKind",
                "subResource",
                "name",
                "namespace",
                "dryRun",
                "options",
            ];
            let seen = [&request["userInfo"]["username"], &request["object"]["spec"], &request["oldObject"]["spec"]];
            let words = fields
                .iter()
                .map(|field| format!("{field}={}", request[field]))
                .chain(each(&json!(seen)).map(Value::to_string).collect::<Vec<_>>());
            json!({"warnings": [Vec::from_iter(words).join(" ")]})
        }
        _ => json!({}),
    };
    let response = merged(json!({"uid": request["uid"], "allowed": true}), response);
    json!({"apiVersion": review["apiVersion"], "kind": "AdmissionReview", "response": response})
}
