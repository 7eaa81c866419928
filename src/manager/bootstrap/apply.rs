//! Server-side apply of a config's objects to a hosted control plane.

use std::collections::HashMap;
use std::time::Duration;

use http::Request;
use http::header::CONTENT_TYPE;
use http_body_util::BodyExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResource, APIResourceList};
use kube::Client;
use kube::client::Body;
use kube::core::Status;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::time::{Instant, sleep, timeout};

use super::configs::FIELD_MANAGER;
use super::manifests::Item;
use super::outcome::Cause;
use super::renderer::Object;
use crate::api::reason::Reason;
use crate::telemetry::chain;

/// For all of a config's objects together.
const TIME_LIMIT: Duration = Duration::from_secs(300);
/// How long the kind of a CRD that was just applied may take to be served.
const NEW_KIND_WAIT: Duration = Duration::from_secs(20);
const MAX_REPLY: usize = 4 << 20;
const MAX_LISTS: usize = 8;
const MAX_FIELD_MANAGER: usize = 128;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

pub async fn all(kubeconfig: &[u8], config: &str, mut items: Vec<Item>) -> Result<(), Cause> {
    let failed = |message: String| Cause::new(Reason::ApplyFailed, message);
    let access = crate::multicluster::parse_kubeconfig(kubeconfig).map_err(|error| failed(chain(&error)))?;
    // Each config has its own field manager, so two that share an object keep each other's fields.
    let mut field_manager = format!("{FIELD_MANAGER}:{config}");
    field_manager.truncate(field_manager.floor_char_boundary(MAX_FIELD_MANAGER));
    let client = Client::try_from(access).map_err(|error| failed(chain(&error)))?;
    let mut target = Target { client, field_manager, served: HashMap::new(), defined: Vec::new() };
    items.sort_by_key(|item| !goes_first(&item.object));
    let deadline = Instant::now() + TIME_LIMIT;
    for Item { object, place, secret } in items {
        let subject = format!("{place}, document {} ({} {})", object.document, object.kind, object.name);
        let problem = match timeout(deadline - Instant::now(), target.apply(object)).await {
            Ok(Ok(())) => continue,
            Ok(Err(Refusal::Request(kube::Error::Api(status)))) if secret => without_values(&status),
            Ok(Err(Refusal::Request(kube::Error::Api(status)))) => status.message,
            Ok(Err(other)) => chain(&other),
            Err(_) => "the config's manifests took more than 5 minutes".to_owned(),
        };
        return Err(failed(format!("{subject}: {problem}")));
    }
    Ok(())
}

/// Other objects may need it to exist.
fn goes_first(object: &Object) -> bool {
    object.defines.is_some() || (object.api_version == "v1" && object.kind == "Namespace")
}

/// An API server's message may quote the values that it refuses.
fn without_values(status: &Status) -> String {
    let causes = status.details.iter().flat_map(|details| &details.causes);
    let fields: Vec<_> = causes.map(|cause| cause.field.as_str()).filter(|field| !field.is_empty()).collect();
    let missing =
        status.details.as_ref().filter(|_| status.is_not_found()).map(|it| format!("{} {}", it.kind, it.name));
    let about = missing.unwrap_or_else(|| fields.join(", "));
    format!("refused with {} {} {about}", status.code, status.reason).trim_end().to_owned()
}

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("the control plane serves no such kind in {0}")]
    UnknownKind(String),
    #[error("{0:?} cannot be a name, namespace or apiVersion")]
    BadName(String),
    #[error("the control plane's answer is larger than 4 MiB")]
    TooLarge,
    #[error(transparent)]
    Request(#[from] kube::Error),
}

struct Target {
    client: Client,
    field_manager: String,
    /// By the path of a group version.
    served: HashMap<String, Vec<APIResource>>,
    /// The kinds of the CRDs applied so far.
    defined: Vec<String>,
}

impl Target {
    async fn apply(&mut self, object: Object) -> Result<(), Refusal> {
        let mut path = match object.api_version.split_once('/') {
            Some((group, version)) => format!("/apis/{}/{}", segment(group)?, segment(version)?),
            None => format!("/api/{}", segment(&object.api_version)?),
        };
        let resource = self.resource(&path, &object).await?;
        // The API server drops the namespace from the body of a cluster-scoped object.
        if resource.namespaced {
            path = format!("{path}/namespaces/{}", segment(object.namespace.as_deref().unwrap_or("default"))?);
        }
        let (plural, name, manager) = (segment(&resource.name)?, segment(&object.name)?, escape(&self.field_manager));
        let request =
            Request::patch(format!("{path}/{plural}/{name}?fieldManager={manager}&force=true&fieldValidation=Strict"))
                .header(CONTENT_TYPE, "application/apply-patch+yaml")
                .body(object.body.get().as_bytes().to_vec());
        exchange(&self.client, request.map_err(kube::Error::HttpError)?).await?;
        self.defined.extend(object.defines);
        Ok(())
    }

    async fn resource(&mut self, path: &str, object: &Object) -> Result<APIResource, Refusal> {
        let is_it = |resource: &&APIResource| resource.kind == object.kind && !resource.name.contains('/');
        let find = |served: &HashMap<_, Vec<_>>| served.get(path)?.iter().find(is_it).cloned();
        let deadline = Instant::now() + NEW_KIND_WAIT;
        let mut found = find(&self.served);
        while found.is_none() {
            let request = Request::get(path).body(Vec::new()).map_err(kube::Error::HttpError)?;
            match exchange(&self.client, request).await {
                Ok(reply) => {
                    let list: APIResourceList = serde_json::from_slice(&reply).map_err(kube::Error::SerdeError)?;
                    // The size of the list is bounded, and so must the number of lists be.
                    if self.served.len() >= MAX_LISTS {
                        self.served.clear();
                    }
                    self.served.insert(path.to_owned(), list.resources);
                }
                Err(Refusal::Request(kube::Error::Api(status))) if status.code == 404 => {}
                Err(error) => return Err(error),
            }
            found = find(&self.served);
            if found.is_some() || Instant::now() > deadline || !self.defined.contains(&object.kind) {
                break;
            }
            sleep(Duration::from_millis(100)).await;
        }
        found.ok_or_else(|| Refusal::UnknownKind(object.api_version.clone()))
    }
}

/// The body of a successful answer. A tenant administers the other side, so its size is limited.
async fn exchange(client: &Client, request: Request<Vec<u8>>) -> Result<Vec<u8>, Refusal> {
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
        return Ok(reply);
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
