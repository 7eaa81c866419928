//! Reads, applies and deletes single objects in a hosted control plane.

use std::collections::HashMap;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{Method, Request, StatusCode};
use http_body_util::BodyExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResource, APIResourceList};
use kube::Client;
use kube::client::Body;
use kube::core::Status;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::configs::FIELD_MANAGER;
use super::live::{HANDED_OVER, Live};
use super::renderer::Object;

/// How long the kind of a CRD that was just applied may take to be served.
const NEW_KIND_WAIT: Duration = Duration::from_secs(20);
const MAX_REPLY: usize = 4 << 20;
const MAX_LISTS: usize = 8;
const MAX_FIELD_MANAGER: usize = 128;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

type Answer = (StatusCode, Vec<u8>);

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the control plane serves no such kind in {0}")]
    UnknownKind(String),
    #[error("{0:?} cannot be a name, namespace or apiVersion")]
    BadName(String),
    #[error("the control plane's answer is larger than 4 MiB")]
    TooLarge,
    #[error("it is being deleted")]
    Terminating,
    #[error("the list of its objects takes more than 1 MiB; split the config")]
    TooManyObjects,
    #[error(transparent)]
    Request(#[from] kube::Error),
}

/// An object as a manifest names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Name {
    pub api_version: String,
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
}

impl Name {
    pub fn of(Object { api_version, kind, namespace, name, .. }: &Object) -> Self {
        Self { api_version: api_version.clone(), kind: kind.clone(), namespace: namespace.clone(), name: name.clone() }
    }
}

pub struct Target {
    client: Client,
    pub field_manager: String,
    /// By the path of a group version.
    served: HashMap<String, Vec<APIResource>>,
    /// The kinds of the CRDs applied so far.
    pub defined: Vec<String>,
}

impl Target {
    pub fn new(client: Client, config: &str) -> Self {
        // Each config has its own field manager, so two that share an object keep each other's fields.
        let mut field_manager = format!("{FIELD_MANAGER}:{config}");
        field_manager.truncate(field_manager.floor_char_boundary(MAX_FIELD_MANAGER));
        Self { client, field_manager, served: HashMap::new(), defined: Vec::new() }
    }

    /// The path of the object's collection.
    async fn collection(&mut self, object: &Name) -> Result<String, Refusal> {
        let mut path = match object.api_version.split_once('/') {
            Some((group, version)) => format!("/apis/{}/{}", segment(group)?, segment(version)?),
            None => format!("/api/{}", segment(&object.api_version)?),
        };
        let resource = self.resource(&path, object).await?;
        // The API server drops the namespace from the body of a cluster-scoped object.
        if resource.namespaced {
            path = format!("{path}/namespaces/{}", segment(object.namespace.as_deref().unwrap_or("default"))?);
        }
        Ok(format!("{path}/{}", segment(&resource.name)?))
    }

    /// `None` if there is no such object, or no such kind.
    pub async fn get(&mut self, object: &Name) -> Result<Option<Vec<u8>>, Refusal> {
        let collection = match self.collection(object).await {
            Err(Refusal::UnknownKind(_)) => return Ok(None),
            found => found?,
        };
        self.fetch(&format!("{collection}/{}", segment(&object.name)?)).await
    }

    pub async fn look(&mut self, object: &Name) -> Result<Option<Live>, Refusal> {
        self.get(object).await?.map(|json| parse(&json)).transpose()
    }

    /// The same object in the version that its group prefers, since an upgrade may have removed the one it was made in.
    pub async fn served_name(&mut self, object: &Name) -> Result<Name, Refusal> {
        let is_gone = matches!(self.collection(object).await, Err(Refusal::UnknownKind(_)));
        let Some((group, _)) = object.api_version.split_once('/').filter(|_| is_gone) else {
            return Ok(object.clone());
        };
        let group = self.fetch(&format!("/apis/{}", segment(group)?)).await?;
        let preferred = group.and_then(|json| serde_json::from_slice::<APIGroup>(&json).ok()?.preferred_version);
        Ok(Name { api_version: preferred.map_or(object.api_version.clone(), |it| it.group_version), ..object.clone() })
    }

    pub async fn apply(&mut self, object: &Name, body: &str) -> Result<Live, Refusal> {
        let collection = self.collection(object).await?;
        let (code, json) = self.write(&collection, object, body).await?;
        let mut written = parse(&json)?;
        written.is_new = code == StatusCode::CREATED;
        if written.deletion_timestamp.is_some() { Err(Refusal::Terminating) } else { Ok(written) }
    }

    /// Leaves an object to the other configs that apply it, and takes this one's fields out of it.
    pub async fn hand_over(&mut self, object: &Name, uid: &str) -> Result<(), Refusal> {
        let path = format!("{}/{}?fieldManager=airfield", self.collection(object).await?, segment(&object.name)?);
        let mark = json!({"metadata": {"uid": uid, "annotations": {HANDED_OVER: "true"}}}).to_string();
        let request = Request::patch(path).header(CONTENT_TYPE, "application/merge-patch+json").body(mark.into_bytes());
        exchange(&self.client, request.map_err(kube::Error::HttpError)?).await?;
        let nothing = json!({"apiVersion": object.api_version, "kind": object.kind, "metadata": {"name": object.name, "uid": uid}});
        match self.apply(object, &nothing.to_string()).await {
            // The others add to it, and it is not valid without this config's fields.
            Err(Refusal::Request(kube::Error::Api(status))) if status.is_invalid() => Ok(()),
            applied => applied.map(drop),
        }
    }

    /// With a `uid`, it spares a later object of the same name.
    pub async fn delete(&mut self, object: &Name, uid: Option<&str>) -> Result<(), Refusal> {
        let path = format!("{}/{}", self.collection(object).await?, segment(&object.name)?);
        let options = json!({"propagationPolicy": "Background", "preconditions": {"uid": uid}}).to_string();
        let request = Request::delete(path).header(CONTENT_TYPE, "application/json").body(options.into_bytes());
        unless_missing(exchange(&self.client, request.map_err(kube::Error::HttpError)?).await).map(drop)
    }

    async fn fetch(&self, path: &str) -> Result<Option<Vec<u8>>, Refusal> {
        unless_missing(
            exchange(&self.client, Request::get(path).body(Vec::new()).map_err(kube::Error::HttpError)?).await,
        )
    }

    async fn write(&self, collection: &str, object: &Name, body: &str) -> Result<Answer, Refusal> {
        let named = format!("{collection}/{}", segment(&object.name)?);
        let send = async |method: Method, path: &str, content_type: &str, more: &str| {
            let uri = format!("{path}?fieldManager={}&fieldValidation=Strict{more}", escape(&self.field_manager));
            let request = Request::builder().method(method).uri(uri).header(CONTENT_TYPE, content_type);
            exchange(&self.client, request.body(body.into()).map_err(kube::Error::HttpError)?).await
        };
        match send(Method::PATCH, &named, "application/apply-patch+yaml", "&force=true").await {
            // Charts often repeat a variable in `env`. Kubernetes takes that in any write but a server-side apply.
            Err(Refusal::Request(kube::Error::Api(status))) if status.message.contains("duplicate entries for key") => {
            }
            applied => return applied,
        }
        match send(Method::PATCH, &named, "application/merge-patch+json", "").await {
            Err(Refusal::Request(kube::Error::Api(status))) if status.code == 404 => {
                send(Method::POST, collection, "application/json", "").await
            }
            patched => patched,
        }
    }

    async fn resource(&mut self, path: &str, object: &Name) -> Result<APIResource, Refusal> {
        let is_it = |resource: &&APIResource| resource.kind == object.kind && !resource.name.contains('/');
        let find = |served: &HashMap<_, Vec<_>>| served.get(path)?.iter().find(is_it).cloned();
        let deadline = Instant::now() + NEW_KIND_WAIT;
        let mut found = find(&self.served);
        while found.is_none() {
            if let Some(reply) = self.fetch(path).await? {
                let list: APIResourceList = serde_json::from_slice(&reply).map_err(kube::Error::SerdeError)?;
                // The size of the list is bounded, and so must the number of lists be.
                if self.served.len() >= MAX_LISTS {
                    self.served.clear();
                }
                self.served.insert(path.to_owned(), list.resources);
            }
            found = find(&self.served);
            if found.is_some() || Instant::now() > deadline || !self.defined.contains(&object.kind) {
                break;
            }
            sleep(Duration::from_millis(100)).await;
        }
        if found.is_none() {
            // Other objects of this kind need not wait as long again.
            self.defined.retain(|kind| *kind != object.kind);
        }
        found.ok_or_else(|| Refusal::UnknownKind(object.api_version.clone()))
    }
}

fn parse(json: &[u8]) -> Result<Live, Refusal> {
    Ok(Live::parse(json).map_err(kube::Error::SerdeError)?)
}

fn unless_missing(answer: Result<Answer, Refusal>) -> Result<Option<Vec<u8>>, Refusal> {
    match answer {
        Err(Refusal::Request(kube::Error::Api(status))) if status.code == 404 => Ok(None),
        other => other.map(|(_, body)| Some(body)),
    }
}

/// A successful answer. A tenant administers the other side, so its size is limited.
async fn exchange(client: &Client, request: Request<Vec<u8>>) -> Result<Answer, Refusal> {
    let request: Request<Body> = request.map(Body::from);
    let response = client.send(request).await?;
    let code = response.status();
    let mut body = response.into_body();
    let mut reply: Vec<u8> = Vec::new();
    while let Some(frame) = body.frame().await {
        if let Ok(data) = frame?.into_data() {
            reply.extend_from_slice(&data);
        }
        if reply.len() > MAX_REPLY {
            return Err(Refusal::TooLarge);
        }
    }
    if code.is_success() {
        return Ok((code, reply));
    }
    let status = serde_json::from_slice::<Status>(&reply).unwrap_or_else(|_| Status::failure(&code.to_string(), ""));
    Err(Refusal::Request(kube::Error::Api(status.with_code(code.as_u16()).boxed())))
}

fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

fn segment(text: &str) -> Result<String, Refusal> {
    let usable = !matches!(text, "" | "." | "..") && !text.contains(['/', '%']);
    usable.then(|| escape(text)).ok_or_else(|| Refusal::BadName(text.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_segment_of_the_path() {
        assert_eq!(segment("system:a?b#c d").unwrap(), "system%3Aa%3Fb%23c%20d");
        assert!(["..", "a/b", "%2e", ""].iter().all(|name| segment(name).is_err()));
    }
}
