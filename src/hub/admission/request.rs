//! One write, as policies and webhooks see it.

use k8s_openapi::api::authentication::v1::UserInfo;
use kube::api::ObjectMeta;
use serde_json::{Value, json};

use super::cel::{Globals, Question, from_json};
use crate::api::kinds::{Kind, Subresource};
use crate::api::names::{FLEET_GROUP, VERSION};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Create,
    Update,
    Delete,
}

impl Operation {
    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "CREATE",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
        }
    }
}

#[derive(Clone)]
pub struct Request {
    pub operation: Operation,
    pub kind: Kind,
    pub subresource: Option<Subresource>,
    pub namespace: String,
    /// Empty while it has yet to be generated.
    pub name: String,
    pub user: UserInfo,
    pub dry_run: bool,
    /// The fields of the CreateOptions, UpdateOptions or DeleteOptions.
    pub options: Value,
    /// Null for a create.
    pub old: Value,
}

impl Request {
    pub fn subresource(&self) -> &'static str {
        self.subresource.map_or("", Subresource::name)
    }

    pub fn name_of<'a>(&'a self, object: &'a Value) -> &'a str {
        object["metadata"]["name"].as_str().unwrap_or(&self.name)
    }

    /// The AdmissionRequest for `object`, without its UID and its objects.
    pub fn attributes(&self, object: &Value) -> Value {
        let kind = match self.subresource {
            Some(Subresource::Scale) => json!({"group": "autoscaling", "version": "v1", "kind": "Scale"}),
            _ => json!({"group": FLEET_GROUP, "version": VERSION, "kind": self.kind.info().kind}),
        };
        let resource = json!({"group": FLEET_GROUP, "version": VERSION, "resource": self.kind.info().plural});
        let mut options = json!({"apiVersion": "meta.k8s.io/v1", "kind": format!("{:?}Options", self.operation)});
        json_patch::merge(&mut options, &self.options);
        let mut attributes = json!({
            "kind": kind, "requestKind": kind, "resource": resource, "requestResource": resource,
            "operation": self.operation.name(), "userInfo": self.user, "dryRun": self.dry_run, "options": options,
        });
        let (name, subresource) = (self.name_of(object), self.subresource());
        let texts = [
            ("name", name),
            ("namespace", &self.namespace),
            ("subResource", subresource),
            ("requestSubResource", subresource),
        ];
        texts
            .into_iter()
            .filter(|(_, text)| !text.is_empty())
            .for_each(|(field, text)| attributes[field] = text.into());
        attributes
    }

    pub fn globals(&self, object: &Value, namespace: Option<&ObjectMeta>) -> Globals {
        let namespace = namespace.map(|metadata| {
            let phase = if metadata.deletion_timestamp.is_some() { "Terminating" } else { "Active" };
            json!({"metadata": metadata, "spec": {"finalizers": ["kubernetes"]}, "status": {"phase": phase}})
        });
        let parts = [
            ("group", FLEET_GROUP),
            ("resource", self.kind.info().plural),
            ("subresource", self.subresource()),
            ("namespace", &self.namespace),
            ("name", self.name_of(object)),
        ];
        Globals {
            object: from_json(object),
            old_object: from_json(&self.old),
            request: from_json(&self.attributes(object)),
            namespace_object: from_json(&namespace.unwrap_or_default()),
            request_resource: parts.into_iter().fold(Question::default(), |it, (part, value)| it.with(part, value)),
        }
    }
}
