//! Reads a config's manifests from where they are kept.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, Client, ResourceExt};

use super::outcome::Stop;
use super::renderer::{self, Object, Renderer, Source};
use super::sources::{absence, read_secret};
use crate::api::bootstrap::{LocalBootstrapConfig, Manifest, SourceRef};
use crate::api::reason::Reason;

/// An object to apply, and where it was written.
pub struct Item {
    pub object: Object,
    /// Such as `manifests[0]`.
    pub place: Arc<str>,
    /// Whether messages must not quote it.
    pub secret: bool,
}

/// Every manifest is read before any is applied, so a broken one changes nothing.
pub async fn load(client: &Client, config: &LocalBootstrapConfig, renderer: &mut Renderer) -> Result<Vec<Item>, Stop> {
    let mut items = Vec::new();
    for (index, manifest) in config.spec.manifests.iter().enumerate() {
        let secret = manifest.secret_ref.is_some();
        let (files, if_empty) = files(client, &config.namespace().unwrap_or_default(), index, manifest).await?;
        // A failed export leaves an empty file, which must not be recorded as a success, or prune everything.
        let (all, mut with_text) = (files.len(), 0);
        for (place, bytes) in files.into_iter().filter(|(_, bytes)| !bytes.trim_ascii().is_empty()) {
            let Manifest { compression, template, .. } = *manifest;
            let source = Source { bytes: ByteString(bytes), compression, template, secret };
            let objects = renderer.manifest(source).await.map_err(|error| match error {
                renderer::Error::Invalid(problem) => {
                    Stop::failed(Reason::InvalidManifest, format!("{place}, {problem}"))
                }
                other => Stop::unrendered(Reason::InvalidManifest, &place, &other),
            })?;
            let place = Arc::<str>::from(place);
            with_text += usize::from(objects.is_some());
            items.extend(objects.into_iter().flatten().map(|object| Item {
                place: place.clone(),
                secret: secret || object.kind == "Secret",
                object,
            }));
        }
        if with_text == 0 && (manifest.inline.is_none() || config.spec.is_continuous()) {
            return Err(if_empty);
        } else if with_text < all && config.spec.is_continuous() {
            let message = format!("manifests[{index}] has an empty key; remove it, or put a comment in it");
            return Err(Stop::failed(Reason::SourceMissing, message));
        }
    }
    Ok(items)
}

/// The files of one manifest, each with its place, and the failure if none has any text.
async fn files(
    client: &Client,
    namespace: &str,
    index: usize,
    manifest: &Manifest,
) -> Result<(Vec<(String, Vec<u8>)>, Stop), Stop> {
    let place = format!("manifests[{index}]");
    let (kind, SourceRef { name, key }, data) = match (&manifest.config_map_ref, &manifest.secret_ref) {
        (Some(source), _) => {
            let found = Api::<ConfigMap>::namespaced(client.clone(), namespace).get_opt(&source.name).await?;
            ("ConfigMap", source, found.map(config_map_data))
        }
        (_, Some(source)) => {
            let found = read_secret(client, namespace, &source.name).await?;
            let data = |secret: Secret| secret.data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0)).collect();
            ("Secret", source, found.map(data))
        }
        _ => {
            let if_empty = Stop::failed(Reason::InvalidManifest, format!("{place} is empty"));
            return Ok((vec![(place.clone(), inline(manifest, &place)?)], if_empty));
        }
    };
    let missing =
        |problem: &str| Stop::failed(Reason::SourceMissing, format!("{place}: {kind} {namespace}/{name} {problem}"));
    let mut data = data.ok_or_else(|| missing(&absence(namespace)))?;
    data.retain(|present, _| key.as_ref().is_none_or(|key| key == present));
    let if_empty = missing(&match key {
        None => "is empty".to_owned(),
        Some(key) if data.is_empty() => format!("has no key {key:?}"),
        Some(key) => format!("has nothing under the key {key:?}"),
    });
    Ok((
        data.into_iter().map(|(key, bytes)| (format!("{place} ({kind} {name}, key {key})"), bytes)).collect(),
        if_empty,
    ))
}

fn inline(manifest: &Manifest, place: &str) -> Result<Vec<u8>, Stop> {
    let text = manifest.inline.as_deref().unwrap_or_default();
    let refusal = |_| Stop::failed(Reason::InvalidManifest, format!("{place} is compressed, so it must be base64"));
    match manifest.compression {
        None => Ok(text.into()),
        Some(_) => BASE64_STANDARD.decode(text.split_ascii_whitespace().collect::<String>()).map_err(refusal),
    }
}

/// `kubectl create configmap --from-file` puts a file that is not UTF-8 in binaryData.
fn config_map_data(map: ConfigMap) -> BTreeMap<String, Vec<u8>> {
    let binary = map.binary_data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0));
    map.data.into_iter().flatten().map(|(key, text)| (key, text.into_bytes())).chain(binary).collect()
}
