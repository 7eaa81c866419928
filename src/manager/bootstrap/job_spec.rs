//! From a config's `jobTemplate` to a Job spec that can reach nothing but what the config names.
//!
//! It works on JSON, so fields of newer Kubernetes versions pass through. Volumes are on an allowlist.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};

use super::configs::short_hash;
use super::template::Variables;
use crate::api::sources::Source;

pub const SERVICE_ACCOUNT: &str = "bootstrap";
pub const KUBECONFIG_KEY: &str = "kubeconfig";
const KUBECONFIG_VOLUME: &str = "airfield-kubeconfig";
const KUBECONFIG_DIR: &str = "/var/run/airfield";
const MAX_PODS: i64 = 16;
const MAX_REFERENCES: usize = 32;
const MAX_BYTES: usize = 1 << 20;
const MAX_TEMPLATES: usize = 64;

const POD: &str = "template.spec";
const CONTAINERS: [&str; 2] = ["containers", "initContainers"];
const FORBIDDEN: [&str; 13] = [
    "selector",
    "manualSelector",
    "managedBy",
    "suspend",
    "template.metadata.finalizers",
    "template.spec.tolerations",
    "template.spec.serviceAccountName",
    "template.spec.serviceAccount",
    "template.spec.automountServiceAccountToken",
    "template.spec.nodeName",
    "template.spec.priorityClassName",
    "template.spec.resourceClaims",
    "template.spec.ephemeralContainers",
];
const VOLUME_FIELDS: [&str; 6] = ["name", "emptyDir", "downwardAPI", "secret", "configMap", "projected"];
const PROJECTED_FIELDS: [&str; 3] = ["downwardAPI", "secret", "configMap"];

/// Every place in a pod that names a Secret or ConfigMap: the path to the reference, and its field. `*` is each item.
const POD_REFERENCES: [(Source, &str, &str); 5] = [
    (Source::Secret, "imagePullSecrets.*", "name"),
    (Source::Secret, "volumes.*.secret", "secretName"),
    (Source::Secret, "volumes.*.projected.sources.*.secret", "name"),
    (Source::ConfigMap, "volumes.*.configMap", "name"),
    (Source::ConfigMap, "volumes.*.projected.sources.*.configMap", "name"),
];
const CONTAINER_REFERENCES: [(Source, &str, &str); 4] = [
    (Source::Secret, "env.*.valueFrom.secretKeyRef", "name"),
    (Source::Secret, "envFrom.*.secretRef", "name"),
    (Source::ConfigMap, "env.*.valueFrom.configMapKeyRef", "name"),
    (Source::ConfigMap, "envFrom.*.configMapRef", "name"),
];

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("jobTemplate.{path}: {problem}")]
pub struct InvalidJob {
    path: String,
    problem: String,
}

fn invalid(path: &str, problem: impl ToString) -> InvalidJob {
    InvalidJob { path: path.to_owned(), problem: problem.to_string() }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct JobSpec {
    /// Suspended, so that no pod starts before the copies exist.
    pub spec: Box<RawValue>,
    /// The objects beside the config that it names, and whether each is optional.
    pub references: Vec<((Source, String), bool)>,
}

/// The name that a referenced object has beside the Job.
pub fn copy_name(job: &str, name: &str) -> String {
    format!("{job}-{}", short_hash(&name))
}

/// The kubeconfig is in the Secret that has the Job's own name.
pub fn build(template: &Value, job: &str, user: Option<u32>, variables: &Variables) -> Result<JobSpec, InvalidJob> {
    let mut spec = template.clone();
    check(&mut spec)?;
    // Before rendering, so that a control plane's labels cannot choose which Secret is read.
    let references = redirect(&mut spec, job)?;
    render(&mut spec, "", variables, &mut Room { bytes: MAX_BYTES, templates: MAX_TEMPLATES })?;
    complete(&mut spec, job, user);
    let spec = to_raw_value(&spec).map_err(|error| invalid("template", error))?;
    Ok(JobSpec { spec, references: references.into_iter().collect() })
}

/// The objects that a valid template names.
pub fn references(template: &Value) -> Vec<(Source, String)> {
    redirect(&mut template.clone(), "").unwrap_or_default().into_keys().collect()
}

/// The objects at a dotted path.
fn objects<'a>(root: &'a mut Value, path: &str) -> Vec<&'a mut Map<String, Value>> {
    let found = path.split('.').filter(|step| !step.is_empty()).fold(vec![root], |values, step| match step {
        "*" => values.into_iter().filter_map(Value::as_array_mut).flatten().collect(),
        field => values.into_iter().filter_map(|value| value.get_mut(field)).collect(),
    });
    found.into_iter().filter_map(Value::as_object_mut).collect()
}

fn check(spec: &mut Value) -> Result<(), InvalidJob> {
    let at = |path: &str| spec.pointer(&format!("/{}", path.replace('.', "/"))).unwrap_or(&Value::Null);
    if let Some(path) = FORBIDDEN.iter().find(|path| !matches!(at(path), Value::Null | Value::Bool(false))) {
        return Err(invalid(path, "cannot be set in a bootstrap Job"));
    }
    if let Some(path) = ["parallelism", "completions"].iter().find(|path| at(path).as_i64() > Some(MAX_PODS)) {
        return Err(invalid(path, format!("must be at most {MAX_PODS}")));
    }
    if at("template.spec.containers").as_array().is_none_or(Vec::is_empty) {
        return Err(invalid("template.spec.containers", "must list at least one container"));
    }
    for (path, allowed) in [("volumes.*", &VOLUME_FIELDS[..]), ("volumes.*.projected.sources.*", &PROJECTED_FIELDS)] {
        let volumes = objects(spec, &format!("{POD}.{path}"));
        if let Some(other) =
            volumes.iter().flat_map(|volume| volume.keys()).find(|key| !allowed.contains(&key.as_str()))
        {
            let problem = format!("{other} is not allowed; use emptyDir, downwardAPI, secret or configMap");
            return Err(invalid("template.spec.volumes", problem));
        }
    }
    Ok(())
}

/// Points every reference at a copy that belongs to this Job alone.
fn redirect(spec: &mut Value, job: &str) -> Result<BTreeMap<(Source, String), bool>, InvalidJob> {
    let in_pod = POD_REFERENCES.map(|(source, path, field)| (source, format!("{POD}.{path}"), field));
    let in_containers = CONTAINERS.into_iter().flat_map(|list| {
        CONTAINER_REFERENCES.map(|(source, path, field)| (source, format!("{POD}.{list}.*.{path}"), field))
    });
    let mut references = BTreeMap::new();
    for (source, path, field) in in_pod.into_iter().chain(in_containers) {
        for reference in objects(spec, &path) {
            let name = reference.get(field).and_then(Value::as_str).filter(|name| is_object_name(name));
            let name =
                name.ok_or_else(|| invalid(&format!("{path}.{field}"), "must be a plain name, not a template"))?;
            let optional = reference.get("optional") == Some(&Value::Bool(true));
            *references.entry((source, name.to_owned())).or_insert(true) &= optional;
            reference.insert(field.to_owned(), copy_name(job, name).into());
        }
    }
    if references.len() > MAX_REFERENCES {
        return Err(invalid(POD, format!("names more than {MAX_REFERENCES} Secrets and ConfigMaps")));
    }
    Ok(references)
}

fn is_object_name(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    name.len() <= 253
        && name.bytes().next().is_some_and(allowed)
        && name.bytes().all(|b| allowed(b) || b"-.".contains(&b))
}

/// What is left for the rest of a Job's strings.
struct Room {
    bytes: usize,
    templates: usize,
}

/// Whether the kubelet replaces `$(NAME)` there, perhaps with the content of a Secret.
fn is_expanded(path: &str) -> bool {
    let is_variable = path.contains(".env[") && path.ends_with(".value");
    !path.contains(".lifecycle.") && (is_variable || path.contains(".command[") || path.contains(".args["))
}

fn render(value: &mut Value, path: &str, variables: &Variables, room: &mut Room) -> Result<(), InvalidJob> {
    match value {
        Value::String(text) if text.contains("{{") || text.contains("{%") => {
            let path = path.trim_start_matches('.');
            let too_many = || invalid(path, format!("more than {MAX_TEMPLATES} strings are templates"));
            room.templates = room.templates.checked_sub(1).ok_or_else(too_many)?;
            *text = variables.render_text(text, is_expanded(path)).map_err(|error| {
                invalid(path, format!("{error} (it was read as a template; {{% raw %}} keeps braces as text)"))
            })?;
            let too_large = || invalid(path, "the Job comes to more than 1 MiB");
            room.bytes = room.bytes.checked_sub(text.len()).ok_or_else(too_large)?;
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                render(item, &format!("{path}[{index}]"), variables, room)?;
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                render(field, &format!("{path}.{name}"), variables, room)?;
            }
        }
        _ => {}
    }
    Ok(())
}

/// Adds the kubeconfig, and what the restricted Pod Security level asks for where the template is silent.
fn complete(spec: &mut Value, job: &str, user: Option<u32>) {
    for spec in objects(spec, "") {
        // A finished Job must stay until its result is recorded.
        spec.remove("ttlSecondsAfterFinished");
        spec.insert("suspend".to_owned(), true.into());
        fill_in(spec, json!({"backoffLimit": 0, "activeDeadlineSeconds": 3600}));
    }
    for pod in objects(spec, POD) {
        pod.insert("serviceAccountName".to_owned(), SERVICE_ACCOUNT.into());
        pod.insert("automountServiceAccountToken".to_owned(), false.into());
        pod.insert("enableServiceLinks".to_owned(), false.into());
        let mut security = json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
        if let Some(user) = user {
            security["runAsUser"] = user.into();
        }
        fill_in(pod, json!({"restartPolicy": "Never", "securityContext": security}));
        prepend(pod, "volumes", json!({"name": KUBECONFIG_VOLUME, "secret": {"secretName": job}}));
    }
    for list in CONTAINERS {
        for container in objects(spec, &format!("{POD}.{list}.*")) {
            let security = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
            fill_in(container, json!({"securityContext": security}));
            let mount = json!({"name": KUBECONFIG_VOLUME, "mountPath": KUBECONFIG_DIR, "readOnly": true});
            prepend(container, "volumeMounts", mount);
            prepend(
                container,
                "env",
                json!({"name": "KUBECONFIG", "value": format!("{KUBECONFIG_DIR}/{KUBECONFIG_KEY}")}),
            );
        }
    }
}

fn fill_in(object: &mut Map<String, Value>, defaults: Value) {
    let Value::Object(defaults) = defaults else { return };
    for (name, default) in defaults {
        match object.entry(name).or_insert(Value::Null) {
            unset @ Value::Null => *unset = default,
            Value::Object(inner) => fill_in(inner, default),
            _ => {}
        }
    }
}

/// The item takes the place of any other of its name.
fn prepend(object: &mut Map<String, Value>, list: &str, item: Value) {
    fill_in(object, json!({list: []}));
    if let Some(Value::Array(items)) = object.get_mut(list) {
        items.retain(|other| other["name"] != item["name"]);
        items.insert(0, item);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn built(mut pod: Value) -> Result<JobSpec, String> {
        fill_in(pod.as_object_mut().unwrap(), json!({"containers": [{"name": "main", "image": "tool"}]}));
        let template = json!({"ttlSecondsAfterFinished": 0, "template": {"spec": pod}});
        build(&template, "job", Some(65532), &Variables::of(json!({"name": "a\"b"}))).map_err(|error| error.to_string())
    }

    fn spec(job: &JobSpec) -> Value {
        serde_json::from_str(job.spec.get()).unwrap()
    }

    #[test]
    fn the_job_is_the_golden_one() {
        crate::golden::assert_golden("bootstrap-job", &[spec(&built(json!({})).unwrap())]);
    }

    #[test]
    fn the_job_gets_the_kubeconfig_and_no_token() {
        let job = built(json!({"containers": [{"name": "main", "args": ["{{ name }}\n"]}]})).unwrap();
        let pod = &spec(&job)["template"]["spec"];
        assert_eq!(pod["containers"][0]["args"], json!(["a\"b\n"]));
        assert_eq!(
            pod["containers"][0]["env"],
            json!([{"name": "KUBECONFIG", "value": "/var/run/airfield/kubeconfig"}])
        );
        assert_eq!(pod["volumes"][0]["secret"]["secretName"], "job");
        assert_eq!(
            (&pod["serviceAccountName"], &pod["automountServiceAccountToken"]),
            (&json!("bootstrap"), &json!(false))
        );
        assert_eq!(spec(&job).get("ttlSecondsAfterFinished"), None);
    }

    #[test]
    fn a_value_cannot_name_a_variable_for_the_kubelet_to_expand() {
        let text = "$(OWN) {{ name }}";
        let container =
            json!({"command": [text], "args": [text], "env": [{"name": "A", "value": text}], "workingDir": text});
        let template = json!({"template": {"spec": {"containers": [container]}}});
        let job = build(&template, "job", Some(65532), &Variables::of(json!({"name": "$(TOKEN)"}))).unwrap();
        let container = &spec(&job)["template"]["spec"]["containers"][0];
        for rendered in [&container["command"][0], &container["args"][0], &container["env"][1]["value"]] {
            assert_eq!(rendered.as_str(), Some("$(OWN) $$(TOKEN)"));
        }
        assert_eq!(container["workingDir"], "$(OWN) $(TOKEN)");
    }

    #[test]
    fn a_job_has_a_limited_number_of_templates() {
        let args = vec!["{{ name }}"; MAX_TEMPLATES + 1];
        assert!(built(json!({"containers": [{"args": args}]})).unwrap_err().contains("strings are templates"));
    }

    #[test]
    fn every_reference_goes_to_a_copy_of_the_jobs_own() {
        let container = |name: &str| {
            json!({
                "env": [{"valueFrom": {"secretKeyRef": {"name": format!("named-{name}-1")}}}],
                "envFrom": [{"secretRef": {"name": format!("named-{name}-2")}}, {"configMapRef": {"name": "named-map"}}],
            })
        };
        let job = built(json!({
            "containers": [container("main")],
            "initContainers": [container("init")],
            "imagePullSecrets": [{"name": "named-pull"}],
            "volumes": [
                {"secret": {"secretName": "named-volume", "optional": true}},
                {"projected": {"sources": [{"secret": {"name": "named-projected"}}]}},
            ],
        }));
        let job = job.unwrap();
        assert!(!job.spec.to_string().contains("named-"), "{}", job.spec);
        assert_eq!(job.references.len(), 8);
        assert_eq!(job.references.iter().filter(|(_, optional)| *optional).count(), 1);
    }

    #[test]
    fn other_ways_to_a_credential_are_refused_by_path() {
        for (pod, expected) in [
            (json!({"serviceAccountName": "admin"}), "template.spec.serviceAccountName: cannot be set"),
            (json!({"tolerations": [{"operator": "Exists"}]}), "template.spec.tolerations: cannot be set"),
            (json!({"automountServiceAccountToken": true}), "automountServiceAccountToken: cannot be set"),
            (
                json!({"volumes": [{"projected": {"sources": [{"serviceAccountToken": {}}]}}]}),
                "serviceAccountToken is not",
            ),
            (json!({"volumes": [{"csi": {"nodePublishSecretRef": {"name": "x"}}}]}), "csi is not allowed"),
            (json!({"volumes": [{"secret": {"secretName": "{{ name }}"}}]}), "secretName: must be a plain name"),
            (json!({"imagePullSecrets": [{"name": "../x"}]}), "must be a plain name"),
            (
                json!({"containers": [{"args": ["{{ nope }}"]}]}),
                "jobTemplate.template.spec.containers[0].args[0]: undefined",
            ),
            (json!({"containers": "x"}), "must list at least one container"),
        ] {
            let error = built(pod).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
