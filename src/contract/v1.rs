//! What operators of the first release store and understand. A Release can still pin one, so nothing here may change.

/// They report no capabilities.
pub const SPEC_FIELDS: [&str; 25] = [
    "addons.coreDNS",
    "addons.kubeProxy",
    "apiServer.extraArgs",
    "apiServer.extraSANs",
    "controllerManager.enabled",
    "controllerManager.extraArgs",
    "datastore.encryptSecrets",
    "datastore.external.endpoints",
    "datastore.external.prefix",
    "datastore.external.secretName",
    "datastore.replicas",
    "network.dnsDomain",
    "network.podCIDR",
    "network.serviceCIDR",
    "paused",
    "pki.clusterCA",
    "pki.etcdCA",
    "pki.frontProxyCA",
    "pki.serviceAccountKey",
    "replicas",
    "restoreFrom",
    "scheduler.enabled",
    "scheduler.extraArgs",
    "serviceType",
    "version",
];

/// Stores a record's layout twice: as `dataLayout`, and as the sentence `layout` that those operators compare.
/// They drop `dataLayout` when they write the record, so the sentence is parsed where it stands alone.
pub mod layout {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use crate::contract::layout::{Datastore, Layout};

    const OWN: &str = "datastore.replicas ";
    const EXTERNAL: &str = "an external etcd with prefix ";
    const NO_PREFIX: &str = "unset";
    const SERVICE_CIDR: &str = ", serviceCIDR ";
    const DNS_DOMAIN: &str = " and dnsDomain ";

    #[derive(Serialize, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Stored {
        data_layout: Option<Layout>,
        layout: Option<String>,
    }

    pub fn serialize<S: Serializer>(layout: &Option<Layout>, to: S) -> Result<S::Ok, S::Error> {
        Stored { data_layout: layout.clone(), layout: layout.as_ref().map(sentence) }.serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Layout>, D::Error> {
        match Stored::deserialize(from)? {
            Stored { data_layout: None, layout: Some(text) } => {
                parse(&text).map(Some).ok_or_else(|| D::Error::custom("its layout is malformed"))
            }
            stored => Ok(stored.data_layout),
        }
    }

    fn sentence(Layout { datastore, service_cidr, dns_domain }: &Layout) -> String {
        let datastore = match datastore {
            Datastore::Own { replicas } => format!("{OWN}{replicas}"),
            Datastore::External { prefix } => format!("{EXTERNAL}{}", prefix.as_deref().unwrap_or(NO_PREFIX)),
        };
        format!("{datastore}{SERVICE_CIDR}{service_cidr}{DNS_DOMAIN}{dns_domain}")
    }

    fn parse(text: &str) -> Option<Layout> {
        let (datastore, network) = text.split_once(SERVICE_CIDR)?;
        let (service_cidr, dns_domain) = network.split_once(DNS_DOMAIN)?;
        let datastore = match datastore.strip_prefix(EXTERNAL) {
            Some(prefix) => Datastore::External { prefix: (prefix != NO_PREFIX).then(|| prefix.to_owned()) },
            None => Datastore::Own { replicas: datastore.strip_prefix(OWN)?.parse().ok()? },
        };
        Some(Layout { datastore, service_cidr: service_cidr.to_owned(), dns_domain: dns_domain.to_owned() })
    }
}
