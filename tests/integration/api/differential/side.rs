//! Running a case against one server.

use serde_json::{Value, json};

use super::script::Request;
use crate::api::objects::{self, FLEET, merged, text};
use crate::harness::{Http, Response};

const JSON: &str = "application/json";

/// The kind under test and where its objects go.
pub struct Subject {
    pub kind: &'static str,
    pub plural: &'static str,
    pub namespace: Option<String>,
    pub member: String,
    pub spec: Value,
    pub other_spec: Value,
}

impl Subject {
    pub fn collection(&self) -> String {
        match &self.namespace {
            Some(namespace) => format!("{FLEET}/namespaces/{namespace}/{}", self.plural),
            None => format!("{FLEET}/{}", self.plural),
        }
    }

    pub fn object(&self, name: &str) -> Value {
        let object = json!({
            "apiVersion": "fleet.airfield.dev/v1alpha1",
            "kind": self.kind,
            "metadata": {"name": name, "labels": {"case": name}},
            "spec": self.spec,
        });
        merged(object, json!({"metadata": {"namespace": self.namespace}}))
    }
}

/// One case in progress on one server.
pub struct Side<'a> {
    server: &'a Http,
    subject: &'a Subject,
    name: &'a str,
    uid: Value,
    first_version: Value,
    version: Value,
    token: String,
}

impl<'a> Side<'a> {
    pub fn new(server: &'a Http, subject: &'a Subject, name: &'a str) -> Self {
        let (uid, first_version, version) = Default::default();
        Self { server, subject, name, uid, first_version, version, token: String::new() }
    }

    pub async fn run(&mut self, line: &str) -> Response {
        let line = self.expand(line);
        let Request { verb, suffix, accept, content_type, body, raw } = Request::parse(&line);
        let collection = format!("{}{suffix}", self.subject.collection());
        let object = format!("{}/{}{suffix}", self.subject.collection(), self.name);
        let (method, path, usual_type) = match verb {
            "create" => ("POST", collection, JSON),
            "replace" | "edit" => ("PUT", object, JSON),
            "apply" | "reapply" => ("PATCH", object, objects::APPLY_PATCH),
            "merge" => ("PATCH", object, "application/merge-patch+json"),
            "json" => ("PATCH", object, "application/json-patch+json"),
            "delete" => ("DELETE", object, JSON),
            "get" => ("GET", object, ""),
            "list" => ("GET", objects::join(&collection, &format!("labelSelector=case={}", self.name)), ""),
            method => (method, collection, JSON),
        };
        let base = match verb {
            "create" | "replace" | "apply" => Some(self.subject.object(self.name)),
            "edit" | "reapply" => match self.server.get(path.split('?').next().unwrap()).await {
                read if read.code == 200 => Some(read.json),
                absent => return absent,
            },
            _ => None,
        };
        let body = match base {
            Some(base) => Some(merged(base, body.unwrap_or(json!({})))),
            None => body,
        };
        let body = raw.or(body.map(|body| body.to_string())).unwrap_or_default();
        let headers = [("accept", accept.unwrap_or_default()), ("content-type", content_type.unwrap_or(usual_type))];
        let given = headers.iter().filter(|(_, value)| !value.is_empty());
        let server = given.fold(self.server.clone(), |server, (name, value)| server.header(name, value));
        let reply = server.exchange(method, &path, body.into_bytes()).await.expect(&line);
        if !line.contains("dryRun") {
            self.remember(&reply.json["metadata"]);
        }
        reply
    }

    fn remember(&mut self, metadata: &Value) {
        self.token = Some(text(&metadata["continue"])).filter(|token| !token.is_empty()).unwrap_or(self.token.clone());
        if metadata["uid"].is_string() {
            self.uid = metadata["uid"].clone();
            self.version = metadata["resourceVersion"].clone();
            if self.first_version.is_null() {
                self.first_version = self.version.clone();
            }
        }
    }

    fn expand(&self, line: &str) -> String {
        let token: String = form_urlencoded::byte_serialize(self.token.as_bytes()).collect();
        // Where one name starts another, the longer comes first.
        [
            ("=$first-rv", format!("={}", text(&self.first_version))),
            ("=$rv", format!("={}", text(&self.version))),
            ("$first-rv", self.first_version.to_string()),
            ("$rv", self.version.to_string()),
            ("$uid", self.uid.to_string()),
            ("$continue", token),
            ("$namespace", self.subject.namespace.clone().unwrap_or_default()),
            ("$name", self.name.to_owned()),
            ("$kind", self.subject.kind.to_owned()),
            ("$member", self.subject.member.clone()),
            ("$spec", self.subject.spec.to_string()),
            ("$other-spec", self.subject.other_spec.to_string()),
            ("$metadata-list", objects::METADATA_LIST.to_owned()),
            ("$metadata", objects::METADATA.to_owned()),
        ]
        .iter()
        .fold(line.to_owned(), |line, (variable, value)| line.replace(variable, value))
    }
}
