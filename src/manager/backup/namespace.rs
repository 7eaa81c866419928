//! A control plane's own namespace, always read from the member itself.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Api;

use super::error::Error;
use crate::api::control_plane::LocalControlPlane;
use crate::api::reason::Reason;
use crate::contract::StoredInConfigMap;
use crate::contract::route::{Route, SleepState};
use crate::contract::secrets::{CERTIFICATES_SECRET, ETCD_CA, ETCD_CLIENT, Files, KEYS_SECRET, bundle, generations};
use crate::etcd;
use crate::manager::Context;
use crate::manager::error::Error as ManagerError;
use crate::reconcile::manifest::secret_texts;
use crate::reconcile::put;

pub struct OwnNamespace<'a> {
    pub cx: &'a Context,
    pub namespace: String,
}

impl OwnNamespace<'_> {
    /// `None` only if it is absent. One that cannot be read is an error.
    pub async fn read<T: StoredInConfigMap>(&self) -> Result<Option<T>, ManagerError> {
        let stored = Api::<ConfigMap>::namespaced(self.cx.client.clone(), &self.namespace).get_opt(T::NAME).await?;
        Ok(stored.as_ref().map(T::parse).transpose()?)
    }

    pub async fn write<T: StoredInConfigMap>(&self, value: &T) -> kube::Result<()> {
        let api = Api::<ConfigMap>::namespaced(self.cx.client.clone(), &self.namespace);
        put(&api, &value.replacing(api.get_opt(T::NAME).await?.as_ref())).await.map(drop)
    }

    /// When it was found idle, if its sleep waits for a backup.
    pub async fn idle_since(&self, plane: &LocalControlPlane) -> kube::Result<Option<Timestamp>> {
        if plane.spec.sleep.is_none() {
            return Ok(None);
        }
        let route = Api::<ConfigMap>::namespaced(self.cx.client.clone(), &self.namespace).get_opt(Route::NAME).await?;
        Ok(if let Some(SleepState::BackingUp { since }) = route.as_ref().and_then(SleepState::of) {
            Some(since)
        } else {
            None
        })
    }

    pub async fn files(&self, secret: &str) -> kube::Result<Files> {
        let found = Api::<Secret>::namespaced(self.cx.client.clone(), &self.namespace).get_opt(secret).await?;
        Ok(found.as_ref().map(secret_texts).unwrap_or_default())
    }

    /// The first member of the control plane's own etcd that answers, and its revision.
    pub async fn etcd(&self, members: i32) -> Result<(etcd::Client, i64), Error> {
        let ca = Vec::from_iter(generations(&self.files(KEYS_SECRET).await?, &format!("{ETCD_CA}.crt"))).join("\n");
        let identity = bundle(&self.files(CERTIFICATES_SECRET).await?, ETCD_CLIENT);
        let mut failure = Error::refused(Reason::DatastoreFailed, "etcd has not been started");
        for url in self.cx.runtime.etcd_urls(&self.namespace, members) {
            let reach = async {
                let etcd = etcd::Client::new(&url, &ca, &identity).await?;
                etcd.revision().await.map(|revision| (etcd, revision))
            };
            match reach.await {
                Ok(reached) => return Ok(reached),
                Err(error) => failure = error.into(),
            }
        }
        Err(failure)
    }
}
