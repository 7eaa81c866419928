//! Who a user of the hub is inside a control plane, and their credentials there. No I/O.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::{AuthInfo, Cluster};

use crate::api::error::ApiError;
use crate::api::hosting::Access;
use crate::api::level::Level;
use crate::pki::{self, Authority, Identity, Leaf, single_context};
use crate::reconcile::manifest::to_json;
use crate::view::Key;

/// A certificate must fit into 64 KiB.
const MAX_GROUP_BYTES: usize = 48 << 10;
/// What a certificate needs for a group beside its name.
const BYTES_PER_GROUP: usize = 17;

/// The prefixes keep every name of the hub apart from Kubernetes' own and from the groups of the levels.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct HostedUser {
    name: String,
    groups: Vec<String>,
}

impl HostedUser {
    pub fn new(name: &str, level: Level) -> Self {
        Self { name: format!("airfield:{name}"), groups: Vec::from_iter(level.group().map(str::to_owned)) }
    }

    pub fn with_hub_groups(mut self, groups: &[String]) -> Result<Self, ApiError> {
        self.groups.extend(groups.iter().map(|group| format!("airfield:hub:{group}")));
        if self.groups.iter().map(|group| group.len() + BYTES_PER_GROUP).sum::<usize>() > MAX_GROUP_BYTES {
            let (count, limit) = (groups.len(), MAX_GROUP_BYTES >> 10);
            let why =
                format!("the caller's {count} groups take more than the {limit} KiB that a credential has for them");
            return Err(ApiError::Unprocessable(why));
        }
        Ok(self)
    }

    pub fn credential(&self, access: &Access, lifetime: Duration) -> Result<Identity, pki::Error> {
        let leaf = Leaf { groups: self.groups.clone(), ..Leaf::client(&self.name, &[], lifetime) };
        Authority::load(&access.client_ca, &access.client_ca_key)?.issue(&leaf)
    }

    /// All its entries are named for the user and the control plane, so that several such files merge.
    pub fn kubeconfig(&self, plane: &Key, access: &Access, identity: &Identity) -> String {
        let [ca, cert, key] = [&access.server_ca, &identity.cert, &identity.key].map(|pem| BASE64_STANDARD.encode(pem));
        let cluster = Cluster {
            server: Some(access.endpoint.clone()),
            tls_server_name: access.other_server_name(),
            certificate_authority_data: Some(ca),
            ..Cluster::default()
        };
        let user =
            AuthInfo { client_certificate_data: Some(cert), client_key_data: Some(key.into()), ..AuthInfo::default() };
        crate::yaml::text(&to_json(&single_context(&format!("{}@{plane}", self.name), cluster, user)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pki::Certificate;

    fn issued(user: &HostedUser) -> Certificate {
        let ca = Authority::generate("hub").unwrap();
        let (client_ca, client_ca_key) = (ca.cert_pem().to_owned(), ca.key_pem().to_owned());
        let (endpoint, server_name, internal, logs, server_ca) = Default::default();
        let access = Access { endpoint, server_name, internal, logs, server_ca, client_ca, client_ca_key };
        Certificate::parse(&user.credential(&access, Duration::from_secs(60)).unwrap().cert).unwrap()
    }

    #[test]
    fn no_name_of_the_hub_becomes_a_privileged_one() {
        let groups = ["system:masters", "airfield:admins", "a,O=system:masters", "zürich"].map(str::to_owned);
        let issued = issued(&HostedUser::new("system:admin", Level::User).with_hub_groups(&groups).unwrap());
        assert_eq!(issued.common_name, "airfield:system:admin");
        assert_eq!(issued.groups, groups.map(|group| format!("airfield:hub:{group}")));
    }

    #[test]
    fn groups_fit_up_to_the_limit() {
        let with = |count| {
            let groups = Vec::from_iter((0..count).map(|number| format!("{number:036}")));
            HostedUser::new("a", Level::View).with_hub_groups(&groups)
        };
        assert_eq!(issued(&with(700).unwrap()).groups.len(), 701);
        assert!(with(800).err().unwrap().to_string().contains("800 groups"));
    }
}
