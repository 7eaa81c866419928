//! Puts what a member answered into fleet terms.

use k8s_openapi::api::autoscaling::v1::{Scale, ScaleSpec, ScaleStatus};
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use crate::api::error::ApiError;
use crate::api::fleet_terms::in_fleet_terms;
use crate::api::kinds::Kind;
use crate::reconcile::manifest::to_json;
use crate::view::Object;

/// How etcd and its gRPC client refuse an object for its size. An API server passes these on with the code 500.
const TOO_LARGE_FOR_ETCD: [&str; 2] = ["etcdserver: request is too large", " message larger than max"];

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
        let advice =
            if kind == Kind::BootstrapConfig { "; compress a large manifest, with compression: gzip" } else { "" };
        ApiError::TooLarge(format!("the object is larger than the etcd of member {member} accepts{advice}"))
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

/// Gives a member's Scale or Status about `object` the identity that is served.
pub fn with_first_identity(mut answer: Value, object: Option<&Object>) -> Value {
    let Some(object) = object.filter(|object| object.stored_uid() != &*object.uid) else { return answer };
    let served = object.value();
    for (path, field) in
        [("/details/uid", "uid"), ("/metadata/uid", "uid"), ("/metadata/creationTimestamp", "creationTimestamp")]
    {
        if let Some(stored) = answer.pointer_mut(path) {
            *stored = served["metadata"][field].clone();
        }
    }
    answer
}

pub fn scale_of(object: &Object) -> Value {
    let object = object.value();
    let ObjectMeta { name, namespace, uid, resource_version, creation_timestamp, .. } =
        ObjectMeta::deserialize(&object["metadata"]).unwrap_or_default();
    let metadata = ObjectMeta { name, namespace, uid, resource_version, creation_timestamp, ..ObjectMeta::default() };
    let replicas = |section: &str| i32::deserialize(&object[section]["replicas"]).unwrap_or(0);
    let selector = object["status"]["selector"].as_str().filter(|selector| !selector.is_empty()).map(str::to_owned);
    to_json(&Scale {
        metadata,
        spec: Some(ScaleSpec { replicas: Some(replicas("spec")).filter(|replicas| *replicas != 0) }),
        status: Some(ScaleStatus { replicas: replicas("status"), selector }),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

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
