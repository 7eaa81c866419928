//! The operator's Secrets and ConfigMaps: read from caches, and written only over the version that was read.

use std::sync::Arc;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::PostParams;
use kube::runtime::watcher;
use kube::{Api, Client, ResourceExt};

use super::assignment::{MANAGED_BY, Note, Record};
use super::keys::{self, Files, Keys};
use super::{Error, Problem};
use crate::api::control_plane::ControlPlaneSpec;
use crate::reconcile::manifest::secret_texts;
use crate::reconcile::{Cache, Key, Watched};

pub struct Store {
    client: Client,
    pub namespace: String,
    pub secrets: Cache<Secret>,
    pub config_maps: Cache<ConfigMap>,
}

impl Store {
    pub fn new(client: Client, namespace: &str) -> Self {
        Self {
            secrets: Cache::watch(Api::namespaced(client.clone(), namespace), watcher::Config::default()),
            config_maps: Cache::watch(Api::namespaced(client.clone(), namespace), watcher::Config::default()),
            namespace: namespace.to_owned(),
            client,
        }
    }

    /// Changes whenever any of the objects does.
    pub fn versions(&self) -> Vec<Option<String>> {
        let secrets = self.secrets.all().into_iter().map(|secret| secret.resource_version());
        secrets.chain(self.config_maps.all().into_iter().map(|map| map.resource_version())).collect()
    }

    /// `None` only if it does not exist.
    pub fn note<N: Note>(&self) -> Result<Option<N>, Problem> {
        self.config_maps.get(&Key::new(&self.namespace, N::NAME)).as_deref().map(N::parse).transpose()
    }

    /// Changes the record as the member has it now. It is small and rarely written.
    pub async fn amend(&self, record: &mut Record, change: impl Fn(&mut Record)) -> Result<(), Error> {
        let mut wanted = record.clone();
        change(&mut wanted);
        if wanted != *record {
            let api = Api::<ConfigMap>::namespaced(self.client.clone(), &self.namespace);
            let stored = api.get_opt(Record::NAME).await?;
            let mut next = stored.as_ref().map(Record::parse).transpose()?.unwrap_or_default();
            change(&mut next);
            put(&api, &next.replacing(stored.as_ref())).await?;
            *record = next;
        }
        Ok(())
    }

    fn secret(&self, name: &str) -> Option<Arc<Secret>> {
        self.secrets.get(&Key::new(&self.namespace, name))
    }

    pub fn files(&self, name: &str) -> Option<Files> {
        self.secret(name).as_deref().map(secret_texts)
    }

    /// Replaces a Secret's data with what `change` makes of it, and returns that.
    pub async fn update(&self, name: &str, change: impl FnOnce(Files) -> Result<Files, Error>) -> Result<Files, Error> {
        let mut secret = self.secret(name).as_deref().cloned().unwrap_or_default();
        let files = change(secret_texts(&secret))?;
        if files != secret_texts(&secret) {
            secret.metadata.name = Some(name.to_owned());
            secret.labels_mut().insert(MANAGED_BY.0.to_owned(), MANAGED_BY.1.to_owned());
            secret.data =
                Some(files.iter().map(|(key, text)| (key.clone(), ByteString(text.clone().into()))).collect());
            put(&Api::namespaced(self.client.clone(), &self.namespace), &secret).await?;
        }
        Ok(files)
    }

    /// The CAs and keys. They are made only if `may_create`, and there is no trace of earlier ones.
    pub async fn keys(
        &self,
        spec: &ControlPlaneSpec,
        record: &Record,
        supplied: &Files,
        may_create: bool,
    ) -> Result<Keys, Error> {
        let api = Api::<Secret>::namespaced(self.client.clone(), &self.namespace);
        let files = match self.files(keys::SECRET) {
            Some(files) => files,
            // Too grave to decide from a cache.
            None => match api.get_opt(keys::SECRET).await? {
                Some(secret) => secret_texts(&secret),
                None if record.keys.is_some() || self.secret(super::certificates::SECRET).is_some() => {
                    return Err(keys::lost("the CAs and keys are gone").into());
                }
                None if !may_create => return Err(Problem::new("Paused", "Paused before it started").into()),
                None if spec.pki.is_some() && self.secret(super::assignment::SUPPLIED_SECRET).is_none() => {
                    return Err(Problem::new("Provisioning", "Waiting for the Secrets of spec.pki").into());
                }
                None => {
                    self.update(keys::SECRET, |held| if held.is_empty() { Keys::generate(supplied) } else { Ok(held) })
                        .await?
                }
            },
        };
        let keys = Keys::load(&files)?;
        if record.keys.as_ref().is_some_and(|known| *known != keys.fingerprint()) {
            return Err(keys::lost("a CA or key has been replaced").into());
        }
        let extended = Keys::extended(files.clone(), supplied);
        if !may_create || extended == files {
            return Ok(keys);
        }
        Ok(Keys::load(&self.update(keys::SECRET, |held| Ok(Keys::extended(held, supplied))).await?)?)
    }
}

/// Creates `object`, or replaces the version of it that it was made from.
pub async fn put<K: Watched + serde::Serialize>(api: &Api<K>, object: &K) -> kube::Result<K> {
    match object.resource_version() {
        None => api.create(&PostParams::default(), object).await,
        Some(_) => api.replace(&object.name_any(), &PostParams::default(), object).await,
    }
}
