//! Describes another tool's object in the fleet's terms. No I/O.

use http::uri::Authority;
use jiff::Timestamp;
use kube::api::DynamicObject;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::conditions::{Condition, ConditionStatus, READY, whole_seconds};
use crate::api::control_plane::{ApiEndpoint, ControlPlaneStatus};
use crate::api::kinds::Kind;
use crate::api::names::is_dns_label;
use crate::reconcile::manifest::to_json;
use crate::view::columns::find;

const MAX_WORD: usize = 64;
const MAX_ADDRESS: usize = 300;

/// Where one API version keeps each fact. Of several paths, the first that finds a value counts.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Adapter {
    pub provider: Name,
    pub api_version: ApiVersion,
    pub resource: Name,
    #[serde(default)]
    shown_as: ShownAs,
    /// Paths that start with `.owner` are read from the object's owner among these.
    pub owner: Option<Owner>,
    #[serde(default)]
    version: Vec<Path>,
    #[serde(default)]
    running_version: Vec<Path>,
    #[serde(default)]
    replicas: Vec<Path>,
    #[serde(default)]
    current_replicas: Vec<Path>,
    #[serde(default)]
    ready_replicas: Vec<Path>,
    #[serde(default)]
    host: Vec<Path>,
    #[serde(default)]
    port: Vec<Path>,
    #[serde(default)]
    ready: Vec<Path>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Owner {
    pub api_version: ApiVersion,
    pub resource: Name,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
enum ShownAs {
    #[default]
    ControlPlane,
    Project,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(pub String);

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if is_dns_label(&text) { Ok(Self(text)) } else { Err(format!("{text:?} is not a lower-case name")) }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct ApiVersion {
    pub group: String,
    pub version: String,
}

impl TryFrom<String> for ApiVersion {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.split_once('/') {
            Some((group, version)) if group.split('.').chain([version]).all(is_dns_label) => {
                Ok(Self { group: group.to_owned(), version: version.to_owned() })
            }
            _ => Err(format!("{text:?} is not GROUP/VERSION")),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Path(String);

impl TryFrom<String> for Path {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_index = |index: &str| {
            let filter = index.strip_prefix("?(@.").and_then(|filter| filter.strip_suffix(')'));
            index == "*" || index.parse::<usize>().is_ok() || filter.is_some_and(|filter| filter.contains("=="))
        };
        let is_fields = |fields: &str| {
            let is_field = |field: &str| !field.is_empty() && !field.contains([' ', ']', '*', '{', '}']);
            fields.is_empty() || fields.strip_prefix('.').is_some_and(|fields| fields.split('.').all(is_field))
        };
        let mut parts = text.split('[');
        let valid = parts.next().is_some_and(|first| !first.is_empty() && is_fields(first))
            && parts.all(|part| part.split_once(']').is_some_and(|(index, rest)| is_index(index) && is_fields(rest)))
            && text.matches("[*]").count() <= 1;
        if valid { Ok(Self(text)) } else { Err(format!("{text:?} is not a path like .spec.version")) }
    }
}

impl Path {
    /// Of the values that `[*]` finds, the lowest version counts.
    fn read<'a>(&self, object: &'a DynamicObject, owner: Option<&'a DynamicObject>) -> Option<&'a Value> {
        let (root, path) = match self.0.strip_prefix(".owner").filter(|rest| rest.starts_with('.')) {
            Some(rest) => (&owner?.data, rest),
            None => (&object.data, self.0.as_str()),
        };
        let found = match path.split_once("[*]") {
            Some((list, rest)) => {
                find(root, list)?.as_array()?.iter().filter_map(|item| find(item, rest)).min_by_key(|it| numbers(it))
            }
            None => find(root, path),
        };
        found.filter(|value| !value.is_null() && *value != "")
    }
}

fn numbers(version: &Value) -> Vec<u64> {
    let parts = version.as_str().unwrap_or_default().split(|letter: char| !letter.is_ascii_digit());
    parts.filter_map(|digits| digits.parse().ok()).collect()
}

impl Adapter {
    pub fn kind(&self) -> Kind {
        match self.shown_as {
            ShownAs::ControlPlane => Kind::ControlPlane,
            ShownAs::Project => Kind::Project,
        }
    }

    /// A fact of the wrong type is left out, so that typed clients can read every object.
    ///
    /// Annotations stay behind, as they may hold a copy of the whole object.
    pub fn describe(&self, name: &str, object: &DynamicObject, owner: Option<&DynamicObject>) -> Value {
        let fact = |paths: &[Path]| paths.iter().find_map(|path| path.read(object, owner));
        let word = |paths| fact(paths)?.as_str().filter(|text| is_word(text)).map(str::to_owned);
        let count = |paths| i32::try_from(fact(paths)?.as_u64()?).ok();
        let source = &object.metadata;
        let ready = readiness(fact(&self.ready), source.creation_timestamp.as_ref().map(|time| time.0));
        let metadata = kube::api::ObjectMeta {
            name: Some(name.to_owned()),
            namespace: source.namespace.clone(),
            uid: source.uid.clone(),
            generation: source.generation,
            creation_timestamp: source.creation_timestamp.clone(),
            deletion_timestamp: source.deletion_timestamp.clone(),
            labels: source.labels.clone(),
            ..Default::default()
        };
        if self.kind() == Kind::Project {
            let status = ControlPlaneStatus { conditions: vec![ready], ..ControlPlaneStatus::default() };
            return to_json(&Described { metadata, spec: Spec::default(), status });
        }
        let spec = Spec { version: Some(word(&self.version).unwrap_or_default()), replicas: count(&self.replicas) };
        let address = fact(&self.host).and_then(Value::as_str).and_then(|host| address(host, count(&self.port)));
        let (endpoint, control_plane_endpoint) = address.unzip();
        let status = ControlPlaneStatus {
            provider: Some(self.provider.0.clone()),
            version: word(&self.running_version),
            replicas: count(&self.current_replicas),
            ready_replicas: count(&self.ready_replicas),
            available_replicas: count(&self.ready_replicas),
            endpoint,
            control_plane_endpoint: control_plane_endpoint.flatten(),
            conditions: vec![ready],
            ..ControlPlaneStatus::default()
        };
        to_json(&Described { metadata, spec, status })
    }
}

/// Only the facts that were found: the fleet's own spec would add its defaults.
#[derive(Serialize)]
struct Described {
    metadata: kube::api::ObjectMeta,
    spec: Spec,
    status: ControlPlaneStatus,
}

#[derive(Default, Serialize)]
struct Spec {
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    replicas: Option<i32>,
}

fn is_word(text: &str) -> bool {
    (1..=MAX_WORD).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic())
}

/// Reads a condition, a boolean, or a phase that is `Ready` when all is well.
fn readiness(reported: Option<&Value>, created: Option<Timestamp>) -> Condition {
    use ConditionStatus::{False, True, Unknown};
    let condition = reported.unwrap_or(&Value::Null);
    let (status, reason) = match if condition.is_object() { &condition["status"] } else { condition } {
        _ if reported.is_none() => (Unknown, "NotReported"),
        Value::Bool(true) => (True, "Ready"),
        Value::Bool(false) => (False, "NotReady"),
        Value::String(state) if is_word(state) => match state.as_str() {
            "True" | "Ready" => (True, "Ready"),
            "False" => (False, "NotReady"),
            "Unknown" => (Unknown, "Unknown"),
            phase => (False, phase),
        },
        _ => (Unknown, "Malformed"),
    };
    let reason = condition["reason"].as_str().filter(|reason| is_word(reason)).unwrap_or(reason);
    let since = condition["lastTransitionTime"].as_str().and_then(|time| time.parse().ok()).or(created);
    let ready = Condition::new(READY, status, reason.into(), condition["message"].as_str().unwrap_or_default());
    Condition { last_transition_time: since.map(whole_seconds), ..ready }
}

/// The URL, and host and port if the port is known. `host` may hold the port itself.
fn address(host: &str, port: Option<i32>) -> Option<(String, Option<ApiEndpoint>)> {
    let host = host.strip_prefix("https://").unwrap_or(host).trim_end_matches('/');
    let host = if host.parse::<std::net::Ipv6Addr>().is_ok() { format!("[{host}]") } else { host.to_owned() };
    let authority = host.parse::<Authority>().ok().filter(|_| host.len() <= MAX_ADDRESS && !host.contains('@'))?;
    let port = authority.port_u16().map(i32::from).or(port).filter(|port| (1..=65535).contains(port));
    let endpoint = port.map(|port| ApiEndpoint { host: authority.host().trim_matches(['[', ']']).to_owned(), port });
    Some((endpoint.as_ref().map_or_else(|| format!("https://{}", authority.host()), ApiEndpoint::url), endpoint))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_in_an_adapter_is_named() {
        for (fields, cause) in [
            ("apiVersion: v1, resource: things", "\"v1\" is not GROUP/VERSION"),
            ("apiVersion: a.io/v1, resource: Things", "\"Things\" is not a lower-case name"),
            ("apiVersion: a.io/v1, resource: things, versions: []", "unknown field `versions`"),
            ("apiVersion: a.io/v1, resource: things, version: [spec.version]", "is not a path"),
            ("apiVersion: a.io/v1, resource: things, version: ['{.spec.version}']", "is not a path"),
            ("apiVersion: a.io/v1, resource: things, ready: ['.a[type=B]']", "is not a path"),
            ("apiVersion: a.io/v1, resource: things, ready: ['.a[0']", "is not a path"),
        ] {
            let message = serde_saphyr::from_str::<Adapter>(&format!("{{provider: p, {fields}}}")).unwrap_err();
            assert!(message.to_string().contains(cause), "{message}");
        }
    }

    #[test]
    fn an_address_is_read_in_every_usual_form() {
        let url = |host, port| address(host, port).map(|(url, _)| url);
        assert_eq!(url("a.example:6443", Some(1)).unwrap(), "https://a.example:6443");
        assert_eq!(url("https://a.example/", Some(443)).unwrap(), "https://a.example:443");
        assert_eq!(url("a.example", Some(0)).unwrap(), "https://a.example");
        assert_eq!(url("fd00::1", Some(6443)).unwrap(), "https://[fd00::1]:6443");
        assert_eq!([url("a b", None), url("user:secret@a", None)], [None, None]);
    }
}
