//! The Secrets that cross between a project's namespace and a control plane's own.

use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use kube::{Api, Resource, ResourceExt};

use super::controller::Controller;
use super::rights::pull_secret_copy;
use crate::api::cluster_api::{CLUSTER_NAME_LABEL, SECRET_TYPE};
use crate::api::control_plane::LocalControlPlane;
use crate::api::credential::{Credential, SecretName};
use crate::api::hosting::kubeconfig_secret;
use crate::api::reason::Reason;
use crate::contract::secrets::{
    EXTERNAL_ETCD, Files, KUBECONFIG_SECRET, LOCAL_KUBECONFIG_KEY, SUPPLIED_SECRET, for_rotation, stem,
};
use crate::contract::{MANAGED_BY, Problem, Record};
use crate::manager::error::Error;
use crate::reconcile::Key;
use crate::reconcile::manifest::{ensure, named, secret_data, secret_texts, string_map};

/// `<name>-kubeconfig`, in Cluster API's form, without its data.
pub fn kubeconfig_copy(plane: &LocalControlPlane) -> Secret {
    let metadata = ObjectMeta {
        labels: Some(string_map([(CLUSTER_NAME_LABEL, &plane.name_any()), MANAGED_BY])),
        owner_references: Some(Vec::from_iter(plane.owner_ref(&()))),
        ..named(&Key::of(plane).namespace, &kubeconfig_secret(&plane.name_any()))
    };
    Secret { metadata, type_: Some(SECRET_TYPE.to_owned()), ..Secret::default() }
}

/// A key of a Secret that the spec names, and the file that the operator knows it as.
struct Need<'a> {
    secret: &'a SecretName,
    key: &'static str,
    file: String,
    required: bool,
}

fn needs<'a>(plane: &'a LocalControlPlane, record: &Record) -> Vec<Need<'a>> {
    let (spec, need) = (&plane.spec, |secret, key, file| Need { secret, key, file, required: true });
    let pair = |secret, stem: &str| {
        [need(secret, "tls.crt", format!("{stem}.crt")), need(secret, "tls.key", format!("{stem}.key"))]
    };
    let (is_first, mut needs) = (record.keys.is_none() && spec.restore_from.is_none(), Vec::new());
    for credential in Credential::ALL {
        let mut add = |secret, prefix: &str, takes_key: bool, required: bool| {
            let [certificate, key] = pair(secret, &format!("{prefix}{}", stem(credential)));
            // Once the operator has a key, or a backup brings its own, the original counts only for a renewed certificate.
            let taken =
                [(credential != Credential::ServiceAccountKey).then_some(certificate), takes_key.then_some(key)];
            needs.extend(taken.into_iter().flatten().map(|need| Need { required, ..need }));
        };
        let replacement = spec.rotation.as_ref().and_then(|it| Some((it.serial, it.replacement(credential)?)));
        if let Some(secret) = spec.pki.as_ref().and_then(|pki| pki.secret(credential)) {
            let is_needed = is_first && replacement.is_none();
            add(secret, "", is_needed, is_needed);
        }
        if let Some((serial, secret)) = replacement {
            // The operator says what it lacks, because only it knows whether the rotation has begun.
            add(secret, &for_rotation(serial), plane.rotation().is_none_or(|begun| begun.serial != serial), false);
        }
    }
    if let Some(external) = &spec.datastore.external {
        needs.extend(pair(&external.secret_name, EXTERNAL_ETCD));
        needs.push(need(&external.secret_name, "ca.crt", format!("{EXTERNAL_ETCD}-ca.crt")));
    }
    needs
}

impl Controller {
    /// Copies the Secrets that the spec names to the operator, or says which is missing.
    pub(super) async fn supply(
        &self,
        plane: &LocalControlPlane,
        namespace: &str,
        record: &Record,
    ) -> Result<Option<Problem>, Error> {
        let (needs, mut files) = (needs(plane, record), Files::new());
        if plane.spec.secrets().next().is_none() && plane.spec.pki.is_none() {
            return Ok(None);
        }
        let beside = Api::<Secret>::namespaced(self.cx.client.clone(), &Key::of(plane).namespace);
        for Need { secret: SecretName(name), key, file, required } in needs {
            let missing = |what| Ok(Some(Problem::new(Reason::SecretMissing, format!("Secret {name} {what}"))));
            match beside.get_opt(name).await?.map(|secret| secret_texts(&secret).remove(key)) {
                Some(Some(text)) => drop(files.insert(file, text)),
                _ if !required => {}
                Some(None) => return missing(format!("has no key {key}")),
                None => return missing("is not in the project's namespace".to_owned()),
            }
        }
        let (metadata, data) = (named(namespace, SUPPLIED_SECRET), Some(secret_data(&files)));
        let supplied = Secret { metadata, data, ..Secret::default() };
        ensure(&self.cx.client, &supplied).await?;
        Ok(None)
    }

    /// Copies of the manager's own image pull secrets, for `namespace`.
    pub(super) async fn pull_secrets(&self, namespace: &str, names: &[String]) -> kube::Result<Vec<Secret>> {
        let mut copies = Vec::new();
        for name in names {
            let original = match Api::<Secret>::default_namespaced(self.cx.client.clone()).get_opt(name).await {
                // Control planes keep the copies that they have, and must not stop for want of a newer one.
                Err(kube::Error::Api(status)) if status.is_forbidden() => {
                    tracing::warn!(secret = name, "cannot copy a pull secret; grant the manager `get` on its name");
                    None
                }
                found => found?,
            };
            let metadata = named(namespace, &pull_secret_copy(name));
            copies.extend(original.map(|Secret { type_, data, .. }| Secret {
                metadata,
                type_,
                data,
                ..Secret::default()
            }));
        }
        Ok(copies)
    }

    /// The manager may not watch Secrets. What changes a kubeconfig also changes the status, which leads here.
    pub(super) async fn copy_kubeconfig(&self, plane: &LocalControlPlane, namespace: &str) -> Result<(), Error> {
        let key = Key::new(&Key::of(plane).namespace, &kubeconfig_secret(&plane.name_any()));
        let [inside, beside] =
            [namespace, &key.namespace].map(|it| Api::<Secret>::namespaced(self.cx.client.clone(), it));
        let (original, present) = tokio::try_join!(inside.get_opt(KUBECONFIG_SECRET), beside.get_opt(&key.name))?;
        let Some(mut original) = original else { return Ok(()) };
        original.data.iter_mut().for_each(|data| drop(data.remove(LOCAL_KUBECONFIG_KEY)));
        let is_owned =
            |copy: &Secret| copy.owner_references().iter().any(|owner| Some(&owner.uid) == plane.meta().uid.as_ref());
        if present.as_ref().is_some_and(|copy| copy.data == original.data && is_owned(copy)) {
            return Ok(());
        }
        if present.is_some_and(|secret| secret.labels().get(MANAGED_BY.0).is_none_or(|manager| manager != MANAGED_BY.1))
        {
            let message = format!("Secret {} is someone else's, so the kubeconfig is not put there", key.name);
            self.cx.events.warning(plane, Reason::SecretTaken, &message).await;
            return Ok(());
        }
        Ok(ensure(&self.cx.client, &Secret { data: original.data, ..kubeconfig_copy(plane) }).await?)
    }
}
