//! Puts what a member answered into fleet terms.

use serde_json::{Value, json};

use crate::api::error::ApiError;
use crate::api::kinds::Kind;
use crate::api::names::{CORE_GROUP, FLEET_GROUP};
use crate::view::Object;

/// How Kubernetes introduces a value that it refuses, as in `Invalid value: "x"`.
const QUOTED_VALUE: &str = " value: \"";
/// How etcd and its gRPC client refuse an object for its size. An API server passes these on with the code 500.
const TOO_LARGE_FOR_ETCD: [&str; 2] = ["etcdserver: request is too large", " message larger than max"];

/// A refused value is the user's own text and stays as it is, unless it is a whole object.
pub fn in_fleet_terms(text: &str) -> String {
    let mut parts = text.split(QUOTED_VALUE);
    let mut translated = rename(parts.next().unwrap_or_default());
    for part in parts {
        let (value, rest) = part.split_at(part.find("\": ").filter(|_| !part.starts_with('{')).unwrap_or(0));
        translated.extend([QUOTED_VALUE, value, &rename(rest)]);
    }
    translated
}

fn rename(text: &str) -> String {
    let mut text = text.to_owned();
    for (info, backing) in Kind::STORED.into_iter().filter_map(|kind| Some((kind.info(), kind.info().backing?))) {
        text = text.replace(backing.kind, info.kind);
        // A bare plural could be a user's own word.
        for (before, after) in [("", format!(".{CORE_GROUP}")), ("/", "/".to_owned())] {
            text =
                text.replace(&format!("{before}{}{after}", backing.plural), &format!("{before}{}{after}", info.plural));
        }
    }
    text.replace(CORE_GROUP, FLEET_GROUP)
}

pub fn status_in_fleet_terms(kind: Kind, mut status: Value) -> Value {
    let translate = |text: Option<&mut Value>| {
        if let Some(Value::String(text)) = text {
            *text = in_fleet_terms(text);
        }
    };
    for path in ["/message", "/details/group", "/details/kind"] {
        translate(status.pointer_mut(path));
    }
    for cause in status.pointer_mut("/details/causes").and_then(Value::as_array_mut).into_iter().flatten() {
        translate(cause.get_mut("message"));
    }
    if let Some(resource) = status.pointer_mut("/details/kind")
        && kind.info().backing.is_some_and(|backing| resource == backing.plural)
    {
        *resource = kind.info().plural.into();
    }
    status
}

/// A member's refusal. One that is about Airfield's own standing there is not the caller's fault.
pub fn refusal(kind: Kind, member: &str, code: u16, body: &[u8]) -> ApiError {
    let status: Value = serde_json::from_slice(body).unwrap_or_default();
    let message = status["message"].as_str().unwrap_or_default();
    let by_rbac = code == 403 && message.contains("forbidden: User \"");
    if code == 401 || by_rbac {
        ApiError::Unavailable(format!("member {member} refuses Airfield's credentials for this request"))
    } else if code == 500 && TOO_LARGE_FOR_ETCD.iter().any(|text| message.contains(text)) {
        ApiError::TooLarge(format!("the object is larger than the etcd of member {member} accepts"))
    } else if status["kind"] == "Status" && status["code"] == code && (400..600).contains(&code) {
        ApiError::Relayed(status_in_fleet_terms(kind, status))
    } else if code == 429 {
        ApiError::TooManyRequests(format!("member {member} is overloaded"))
    } else {
        ApiError::Unavailable(format!("member {member} answered with status {code}"))
    }
}

/// The text of a `Warning: 299 - "text"` header.
pub fn warning(header: &[u8]) -> Option<String> {
    let quoted = std::str::from_utf8(header).ok()?.splitn(3, ' ').nth(2)?;
    Some(in_fleet_terms(&serde_json::from_str::<String>(quoted).ok()?))
}

pub fn scale_of(object: &Object) -> Value {
    let object = object.value();
    let fields = ["name", "namespace", "uid", "resourceVersion", "creationTimestamp"];
    let metadata: Value = fields.into_iter().map(|field| (field, object["metadata"][field].clone())).collect();
    let status = json!({"replicas": object["status"]["replicas"].as_i64().unwrap_or(0)});
    let mut scale =
        json!({"kind": "Scale", "apiVersion": "autoscaling/v1", "metadata": metadata, "spec": {}, "status": status});
    if let Some(replicas) = object["spec"]["replicas"].as_i64().filter(|replicas| *replicas != 0) {
        scale["spec"]["replicas"] = replicas.into();
    }
    if let Some(selector) = object["status"]["selector"].as_str().filter(|selector| !selector.is_empty()) {
        scale["status"]["selector"] = selector.into();
    }
    scale
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_names_the_fleet_kind_and_leaves_the_users_name_alone() {
        let status = json!({
            "kind": "Status", "code": 404, "message": "localprojects.core.airfield.dev \"localprojects\" not found",
            "details": {"name": "localprojects", "group": "core.airfield.dev", "kind": "localprojects"},
        });
        let relayed = refusal(Kind::Project, "m", 404, status.to_string().as_bytes()).status();
        let own = ApiError::not_found(Kind::Project, "localprojects").status();
        assert_eq!((&relayed["message"], &relayed["details"]), (&own["message"], &own["details"]));
        assert_eq!(warning(br#"299 - "LocalControlPlane \"a\" is old""#).unwrap(), "ControlPlane \"a\" is old");
    }
}
