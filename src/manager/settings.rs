//! The manager's settings file, which the member's administrator owns.

use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::api::control_plane::ServiceType;
use crate::api::names::is_dns_name;
use crate::contract::route::Gateway;
use crate::telemetry::redact;
use crate::text;

/// Every section and field is optional; an unknown one is an error.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Settings {
    pub projects: ProjectSettings,
    pub control_planes: crate::contract::Policy,
    pub gateway: GatewaySettings,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct GatewaySettings {
    /// Without one, the member has no gateway.
    pub domain: Option<String>,
    /// The port that clients dial.
    pub port: Option<NonZeroU16>,
    #[serde(rename = "externalDNSTarget")]
    pub external_dns_target: Option<String>,
    pub limits: crate::gateway::Limits,
    /// The flag `--local-gateway`.
    #[serde(skip)]
    pub local: Option<SocketAddr>,
}

impl GatewaySettings {
    pub fn published(&self) -> Option<Gateway> {
        Some(Gateway {
            domain: self.domain.clone().or(self.local.map(|_| "localhost".to_owned()))?,
            port: self.local.map(|local| local.port()).or(self.port.map(NonZeroU16::get)).unwrap_or(443),
            address: self.local.map(|local| local.ip()),
            dns_target: self.external_dns_target.clone(),
        })
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ProjectSettings {
    /// Names that no project may have here, beside `default`, `kube-*` and `airfield-*`.
    pub reserved_names: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    #[error("cannot read {}", .0.display())]
    Read(PathBuf, #[source] std::io::Error),
    #[error("{}: {}", .0.display(), .1)]
    Parse(PathBuf, String),
}

impl Settings {
    pub fn load(path: &Path) -> Result<Self, SettingsError> {
        // A file with nothing but comments is a null document.
        let settings = read_yaml::<Option<Self>>(path)?.unwrap_or_default();
        settings
            .mistake()
            .map_or(Ok(settings), |mistake| Err(SettingsError::Parse(path.to_owned(), mistake.to_owned())))
    }

    fn mistake(&self) -> Option<&'static str> {
        // A host name has 253 characters, of which a control plane's and a project's name take up to 64 each.
        let is_domain =
            |name: &String| name.len() <= 125 && is_dns_name(name) && name.parse::<std::net::IpAddr>().is_err();
        let is_host = |name: &String| is_dns_name(name) || name.parse::<std::net::IpAddr>().is_ok();
        if !self.gateway.domain.iter().all(is_domain) {
            Some("gateway.domain must be a lower-case DNS name of at most 125 characters, such as planes.example.com")
        } else if !self.gateway.external_dns_target.iter().all(is_host) {
            Some("gateway.externalDNSTarget must be a lower-case DNS name or an IP address")
        } else if self.control_planes.service_type == ServiceType::Shared {
            Some(
                "controlPlanes.serviceType cannot be Shared; gateway.domain makes that the default for new control planes",
            )
        } else {
            None
        }
    }
}

pub fn read_text(path: &Path) -> Result<String, SettingsError> {
    let bytes = std::fs::read(path).map_err(|error| SettingsError::Read(path.to_owned(), error))?;
    let not_text = || SettingsError::Parse(path.to_owned(), "it is neither UTF-8 nor UTF-16 text".to_owned());
    Ok(text::decode(&bytes).ok_or_else(not_text)?.into_owned())
}

pub fn read_yaml<T: DeserializeOwned>(path: &Path) -> Result<T, SettingsError> {
    serde_saphyr::from_str(&read_text(path)?)
        .map_err(|error| SettingsError::Parse(path.to_owned(), redact::yaml(&error)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(text: &str) -> Result<Settings, SettingsError> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        Settings::load(file.path())
    }

    #[test]
    fn reads_files_as_people_save_them() {
        for empty in ["", "# nothing yet\n", "---\n", "{}"] {
            assert!(load(empty).unwrap().projects.reserved_names.is_empty(), "{empty:?}");
        }
        let saved = load("\u{feff}projects:\r\n  reservedNames: [infra]\r\n").unwrap();
        assert_eq!(saved.projects.reserved_names, ["infra"]);
    }

    #[test]
    fn a_flags_value_keeps_its_spelling() {
        let text = "controlPlanes: {defaultArgs: {etcd: {a: 1.10, b: off}}, repeatedArgs: {etcd: {c: [0x10, 007]}}}";
        let policy = load(text).unwrap().control_planes;
        let values = policy.default_flags(crate::api::hosting::Component::Etcd).flat_map(|(_, values)| values);
        assert_eq!(Vec::from_iter(values), ["1.10", "off", "0x10", "007"]);
    }

    #[test]
    fn a_gateway_that_could_not_work_is_refused_with_its_field() {
        let gateway = load("gateway: {domain: planes.test}").unwrap().gateway.published().unwrap();
        assert_eq!(gateway.dialed("a.planes.test").url(), "https://a.planes.test:443");
        for (text, field) in [
            ("gateway: {domain: '*.planes.test'}", "gateway.domain"),
            ("gateway: {domain: 'planes.test:443'}", "gateway.domain"),
            ("gateway: {domain: 192.0.2.1}", "gateway.domain"),
            ("gateway: {externalDNSTarget: 'https://a'}", "externalDNSTarget"),
            ("controlPlanes: {serviceType: Shared}", "gateway.domain makes"),
        ] {
            assert!(load(text).unwrap_err().to_string().contains(field), "{text}");
        }
    }

    #[test]
    fn a_misspelt_field_is_named_with_its_line() {
        let error = load("projects:\n  reservedName: [infra]\n").unwrap_err().to_string();
        assert!(error.contains("reservedName") && error.contains("line 2"), "{error}");
    }
}
