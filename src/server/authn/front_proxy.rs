//! The hub's ConfigMap `extension-apiserver-authentication`, and the identity headers that it names.

use std::collections::BTreeMap;

use http::{HeaderMap, HeaderName};
use percent_encoding::percent_decode_str;

use crate::server::tls::Trust;
use crate::server::user::User;

/// The default trusts nobody.
#[derive(Default)]
pub struct HubTrust {
    pub clients: Option<Trust>,
    pub front_proxy: Option<Trust>,
    allowed_names: Vec<String>,
    user_headers: Vec<String>,
    uid_headers: Vec<String>,
    group_headers: Vec<String>,
    extra_prefixes: Vec<String>,
}

impl HubTrust {
    pub fn parse(data: &BTreeMap<String, String>) -> Self {
        let list = |key: &str| match data.get(key).map(|text| text.trim()) {
            None | Some("" | "null") => Some(Vec::new()),
            Some(text) => serde_json::from_str::<Vec<String>>(text).ok(),
        };
        let headers = |key| list(key).into_iter().flatten().map(|name| name.trim().to_ascii_lowercase()).collect();
        let trust = |key: &str| data.get(key).and_then(|pem| Trust::new(pem));
        // An empty list allows every name, so one that cannot be read must not count as empty.
        let allowed_names = list("requestheader-allowed-names");
        let front_proxy = trust("requestheader-client-ca-file").filter(|_| allowed_names.is_some());
        if front_proxy.is_none() {
            tracing::warn!("the hub publishes no usable front-proxy settings; requests through it will get 401");
        }
        Self {
            clients: trust("client-ca-file"),
            front_proxy,
            allowed_names: allowed_names.unwrap_or_default(),
            user_headers: headers("requestheader-username-headers"),
            uid_headers: headers("requestheader-uid-headers"),
            group_headers: headers("requestheader-group-headers"),
            extra_prefixes: headers("requestheader-extra-headers-prefix"),
        }
    }

    pub fn allows_proxy(&self, common_name: &str) -> bool {
        self.allowed_names.is_empty() || self.allowed_names.iter().any(|allowed| allowed == common_name)
    }

    pub fn carries_identity(&self, name: &HeaderName) -> bool {
        let name = name.as_str();
        name.starts_with("x-remote-")
            || [&self.user_headers, &self.uid_headers, &self.group_headers].into_iter().flatten().any(|it| it == name)
            || self.extra_prefixes.iter().any(|prefix| name.starts_with(prefix))
    }

    /// The user that the front proxy names.
    pub fn user(&self, headers: &HeaderMap) -> Option<User> {
        let values = |names: &[String]| -> Vec<String> {
            let values = names.iter().flat_map(|name| headers.get_all(name)).filter(|value| !value.is_empty());
            values.filter_map(|value| String::from_utf8(value.as_bytes().to_vec()).ok()).collect()
        };
        let extra = headers.keys().filter_map(|name| {
            let key = self.extra_prefixes.iter().find_map(|prefix| name.as_str().strip_prefix(prefix))?;
            Some((percent_decode_str(key).decode_utf8_lossy().into_owned(), values(&[name.to_string()])))
        });
        Some(User {
            name: values(&self.user_headers).into_iter().next()?,
            uid: values(&self.uid_headers).into_iter().next().unwrap_or_default(),
            groups: values(&self.group_headers),
            extra: extra.collect(),
        })
    }
}
