//! The ConfigMap on each member that holds a copy of its cordon and of its projects' suspensions.
//!
//! The fleet API does not reach it, so no tenant can change it. Each entry names the hub object that it was copied
//! from. Only that object lifts it by lacking the annotation; a later one, as on a rebuilt hub, inherits it.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{Patch, PatchParams};

use super::link::Link;
use super::{Failure, feed};
use crate::api::names::SYSTEM_NAMESPACE;
use crate::multicluster::Connection;
use crate::reconcile::manifest::named;

const NAME: &str = "airfield-hub-record";
const CORDON: &str = "cordoned";
const SUSPENSION_PREFIX: &str = "suspended.";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    /// The ID of the source that was cordoned.
    pub cordon: Option<String>,
    /// For each suspended project's UID, the UID of the hub Namespace that said so.
    pub suspensions: BTreeMap<String, String>,
}

impl Record {
    /// `None` if the hub may not read it, as on a member that has not been upgraded.
    pub async fn read(connection: &Connection) -> Result<Option<Self>, Failure> {
        let path = format!("/api/v1/namespaces/{SYSTEM_NAMESPACE}/configmaps/{NAME}");
        let mut data = match feed::read_with_headers::<ConfigMap>(connection, &path, "get the hub's record").await {
            Ok((_, stored)) => stored.data.unwrap_or_default(),
            Err(failure) if failure.is_forbidden() => return Ok(None),
            Err(failure) if failure.is_missing_crd() => BTreeMap::new(),
            Err(failure) => return Err(failure),
        };
        let cordon = data.remove(CORDON);
        let suspension = |(key, claim): (String, _)| Some((key.strip_prefix(SUSPENSION_PREFIX)?.to_owned(), claim));
        Ok(Some(Self { cordon, suspensions: data.into_iter().filter_map(suspension).collect() }))
    }

    pub async fn write(&self, member: &Link) -> kube::Result<()> {
        let suspensions = self.suspensions.iter().map(|(uid, claim)| (format!("{SUSPENSION_PREFIX}{uid}"), claim));
        let data: BTreeMap<_, _> = suspensions.chain(self.cordon.iter().map(|id| (CORDON.to_owned(), id))).collect();
        let data = Some(data.into_iter().map(|(key, value)| (key, value.clone())).collect());
        let object = ConfigMap { metadata: named("", NAME), data, ..ConfigMap::default() };
        let api = Api::<ConfigMap>::namespaced(member.client(), SYSTEM_NAMESPACE);
        api.patch(NAME, &PatchParams::apply("airfield").force(), &Patch::Apply(object)).await.map(drop)
    }
}
