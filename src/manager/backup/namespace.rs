//! A control plane's own namespace, always read from the member itself.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::ObjectMeta;
use kube::{Api, ResourceExt};

use super::error::Error;
use crate::api::control_plane::LocalControlPlane;
use crate::api::reason::Reason;
use crate::api::release::Version;
use crate::contract::route::{Route, SleepState};
use crate::contract::secrets::{CERTIFICATES_SECRET, ETCD_CA, ETCD_CLIENT, Files, KEYS_SECRET, bundle, generations};
use crate::contract::{MANAGED_BY, Maintenance, Problem, Record, Restore, StoredInConfigMap};
use crate::etcd;
use crate::manager::error::Error as ManagerError;
use crate::manager::{Context, own_namespace};
use crate::reconcile::manifest::{ensure, named, secret_data, secret_texts, string_map};
use crate::reconcile::{delete_exactly, put};

pub struct OwnNamespace<'a> {
    pub cx: &'a Context,
    pub namespace: String,
}

impl<'a> OwnNamespace<'a> {
    pub fn of(cx: &'a Context, plane: &LocalControlPlane) -> Option<Self> {
        own_namespace::cached(&cx.namespaces, plane).map(|home| Self { cx, namespace: home.name_any() })
    }

    /// `None` only if it is absent. One that cannot be read is an error.
    pub async fn read<T: StoredInConfigMap>(&self) -> Result<Option<T>, ManagerError> {
        let stored = Api::<ConfigMap>::namespaced(self.cx.client.clone(), &self.namespace).get_opt(T::NAME).await?;
        Ok(stored.as_ref().map(T::parse).transpose()?)
    }

    pub async fn write<T: StoredInConfigMap>(&self, value: &T) -> kube::Result<()> {
        let api = Api::<ConfigMap>::namespaced(self.cx.client.clone(), &self.namespace);
        put(&api, &value.replacing(api.get_opt(T::NAME).await?.as_ref())).await.map(drop)
    }

    /// Fails with a conflict if somebody else wrote it meanwhile.
    pub async fn amend<T: StoredInConfigMap + Default>(&self, change: impl FnOnce(&mut T)) -> Result<(), ManagerError> {
        let api = Api::<ConfigMap>::namespaced(self.cx.client.clone(), &self.namespace);
        let stored = api.get_opt(T::NAME).await?;
        let mut value = stored.as_ref().map(T::parse).transpose()?.unwrap_or_default();
        change(&mut value);
        Ok(put(&api, &value.replacing(stored.as_ref())).await.map(drop)?)
    }

    pub async fn remove<T: StoredInConfigMap>(&self) -> kube::Result<()> {
        let api = Api::<ConfigMap>::namespaced(self.cx.client.clone(), &self.namespace);
        let Some(stored) = api.get_opt(T::NAME).await? else { return Ok(()) };
        delete_exactly(&api, &stored).await
    }

    /// Has the operator run etcd and nothing else. Returns since when, and whether it does.
    pub async fn maintain(&self, why: Problem) -> Result<(Timestamp, bool), ManagerError> {
        if let Some(Maintenance { since, .. }) = self.read().await? {
            return Ok((since, self.read::<Record>().await?.is_some_and(|it| it.maintenance == Some(since))));
        }
        let since = Timestamp::now();
        self.write(&Maintenance { since, why }).await?;
        Ok((since, false))
    }

    /// The version that wrote the data, once there is some that can be backed up.
    pub async fn data_version(&self) -> Result<Option<Version>, ManagerError> {
        let (record, restore) = tokio::try_join!(self.read::<Record>(), self.read::<Restore>())?;
        Ok(record.unwrap_or_default().data_version(restore.as_ref()))
    }

    pub async fn put_keys(&self, keys: &Files) -> kube::Result<()> {
        let metadata = ObjectMeta { labels: Some(string_map([MANAGED_BY])), ..named(&self.namespace, KEYS_SECRET) };
        ensure(&self.cx.client, &Secret { metadata, data: Some(secret_data(keys)), ..Secret::default() }).await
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
