//! The operator's Secrets and ConfigMaps: mostly read from caches, and written only over the version that was read.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::runtime::watcher;
use kube::{Api, Client, ResourceExt};

use super::keys::Keys;
use super::{Error, keys};
use crate::api::control_plane::ControlPlaneSpec;
use crate::api::reason::Reason;
use crate::contract::route::Route;
use crate::contract::secrets::{CERTIFICATES_SECRET, Files, KEYS_SECRET, SUPPLIED_SECRET};
use crate::contract::{MANAGED_BY, Problem, Record, StoredInConfigMap};
use crate::reconcile::manifest::{fingerprint, secret_data, secret_texts};
use crate::reconcile::{Cache, Key, delete_exactly, put};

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

    /// Changes whenever any of the objects does, but not when the gateway notes a client.
    pub fn versions(&self) -> Vec<Option<String>> {
        let secrets = self.secrets.all().into_iter().map(|secret| secret.resource_version());
        let version = |map: Arc<ConfigMap>| match map.name_any() == Route::NAME {
            true => Some(fingerprint(&map.data)),
            false => map.resource_version(),
        };
        secrets.chain(self.config_maps.all().into_iter().map(version)).collect()
    }

    /// `None` only if it does not exist.
    pub fn read<N: StoredInConfigMap>(&self) -> Result<Option<N>, Problem> {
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

    /// Stores `value`, unless the cache shows it already.
    pub async fn write<N: StoredInConfigMap + PartialEq>(&self, value: &N) -> kube::Result<()> {
        let stored = self.config_maps.get(&Key::new(&self.namespace, N::NAME));
        if stored.as_deref().and_then(|stored| N::parse(stored).ok()).as_ref() != Some(value) {
            put(&Api::namespaced(self.client.clone(), &self.namespace), &value.replacing(stored.as_deref())).await?;
        }
        Ok(())
    }

    pub async fn remove<N: StoredInConfigMap>(&self) -> kube::Result<()> {
        let Some(stored) = self.config_maps.get(&Key::new(&self.namespace, N::NAME)) else { return Ok(()) };
        delete_exactly(&Api::<ConfigMap>::namespaced(self.client.clone(), &self.namespace), &*stored).await
    }

    fn secrets_api(&self) -> Api<Secret> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    fn secret(&self, name: &str) -> Option<Arc<Secret>> {
        self.secrets.get(&Key::new(&self.namespace, name))
    }

    pub fn files(&self, name: &str) -> Option<Files> {
        self.secret(name).as_deref().map(secret_texts)
    }

    /// Replaces a Secret's data with what `change` makes of it, and returns that.
    pub async fn update(&self, name: &str, change: impl FnOnce(Files) -> Result<Files, Error>) -> Result<Files, Error> {
        self.change(name, self.secret(name).as_deref().cloned().unwrap_or_default(), change).await
    }

    async fn change(
        &self,
        name: &str,
        mut secret: Secret,
        change: impl FnOnce(Files) -> Result<Files, Error>,
    ) -> Result<Files, Error> {
        let files = change(secret_texts(&secret))?;
        if files != secret_texts(&secret) {
            secret.metadata.name = Some(name.to_owned());
            secret.labels_mut().insert(MANAGED_BY.0.to_owned(), MANAGED_BY.1.to_owned());
            secret.data = Some(secret_data(&files));
            put(&self.secrets_api(), &secret).await?;
        }
        Ok(files)
    }

    /// The files of the CAs and keys. They are made by `create`, only if not paused and if there is no trace of earlier ones.
    ///
    /// It reads past the cache: making new keys by mistake would lose the data, and a rotation must not step back.
    pub async fn keys(
        &self,
        spec: &ControlPlaneSpec,
        record: &Record,
        supplied: &Files,
        create: impl FnOnce() -> Result<Files, Error>,
    ) -> Result<Files, Error> {
        let held = match self.secrets_api().get_opt(KEYS_SECRET).await? {
            Some(secret) => secret_texts(&secret),
            None if record.keys.is_some() || self.secret(CERTIFICATES_SECRET).is_some() => {
                return Err(keys::lost("the CAs and keys are gone").into());
            }
            None if spec.paused => return Err(Problem::new(Reason::Paused, "Paused before it started").into()),
            None if spec.pki.is_some() && self.secret(SUPPLIED_SECRET).is_none() => {
                return Err(Problem::new(Reason::Provisioning, "Waiting for the Secrets of spec.pki").into());
            }
            None => return self.replace_keys(&Files::new(), create()?).await,
        };
        let keys = Keys::load(&held)?;
        let contradicts = |record: &Record| record.keys.as_ref().is_some_and(|known| !keys.follow(known));
        // The cached record may be more than one change behind.
        if contradicts(record) {
            let stored = Api::<ConfigMap>::namespaced(self.client.clone(), &self.namespace).get(Record::NAME).await?;
            if contradicts(&Record::parse(&stored)?) {
                return Err(keys::lost("a CA or key has been replaced").into());
            }
        }
        match Keys::extended(held.clone(), supplied) {
            extended if spec.paused || extended == held => Ok(held),
            extended => self.replace_keys(&held, extended).await,
        }
    }

    /// Stores `next` if the keys are still `held`, and returns what they are then.
    pub async fn replace_keys(&self, held: &Files, next: Files) -> Result<Files, Error> {
        let secret = self.secrets_api().get_opt(KEYS_SECRET).await?.unwrap_or_default();
        self.change(KEYS_SECRET, secret, |stored| Ok(if stored == *held { next } else { stored })).await
    }
}
