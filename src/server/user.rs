//! Who is calling.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName, HeaderValue};
use k8s_openapi::api::authentication::v1::UserInfo;
use serde::{Deserialize, Serialize};

use crate::hub::rbac::Subject;

pub const AUTHENTICATED: &str = "system:authenticated";
/// Carries the caller from one replica to another.
pub const FORWARDED_USER: HeaderName = HeaderName::from_static("x-airfield-user");
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct User {
    pub name: String,
    pub uid: String,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

impl User {
    pub fn authenticated(name: String, mut groups: Vec<String>) -> Self {
        groups.push(AUTHENTICATED.to_owned());
        Self { name, groups, ..Self::default() }
    }

    /// No authorizer is asked about these users: they may do everything.
    pub fn is_master(&self) -> bool {
        self.groups.iter().any(|group| group == "system:masters")
    }

    pub fn subjects(&self) -> Vec<Subject> {
        self.groups.iter().cloned().map(Subject::Group).chain([Subject::User(self.name.clone())]).collect()
    }

    /// The user as admission sees it.
    pub fn info(&self) -> UserInfo {
        UserInfo {
            username: Some(self.name.clone()),
            uid: (!self.uid.is_empty()).then(|| self.uid.clone()),
            groups: Some(self.groups.clone()),
            extra: (!self.extra.is_empty()).then(|| self.extra.clone()),
        }
    }

    /// Names this user in a request to another replica.
    pub fn write_header(&self, headers: &mut HeaderMap) {
        let encoded = BASE64_STANDARD.encode(serde_json::to_vec(self).unwrap_or_default());
        headers.extend(HeaderValue::try_from(encoded).ok().map(|value| (FORWARDED_USER, value)));
    }

    pub fn from_header(headers: &HeaderMap) -> Option<Self> {
        serde_json::from_slice(&BASE64_STANDARD.decode(headers.get(FORWARDED_USER)?).ok()?).ok()
    }
}

/// Who authenticated the caller.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Via {
    Hub,
    Replica,
    Direct,
}
