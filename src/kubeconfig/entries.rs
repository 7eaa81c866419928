//! The entries of kubeconfig files. As with kubectl, only those of the chosen context have to make sense.

use std::collections::BTreeMap;
use std::path::Path;

use http::HeaderValue;
use kube::config::{AuthInfo, Cluster};
use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::Error;
use crate::telemetry::redact;
use crate::{text, yaml};

const FILE_FIELDS: [&str; 4] = ["/certificate-authority", "/client-certificate", "/client-key", "/tokenFile"];
const BASE64_FIELDS: [&str; 3] = ["certificate-authority-data", "client-certificate-data", "client-key-data"];

type Fields = Map<String, Value>;

/// Of several entries with one name, the first counts.
#[derive(Default)]
pub struct Entries {
    current_context: Option<String>,
    clusters: BTreeMap<String, Fields>,
    users: BTreeMap<String, Fields>,
    contexts: BTreeMap<String, Fields>,
}

/// What one context names. No field is an empty string.
pub struct Selection {
    pub cluster: Cluster,
    pub user: AuthInfo,
    /// The name of its user, if that has no entry.
    pub unknown_user: Option<String>,
    pub namespace: Option<String>,
}

impl Entries {
    /// Adds those of one file. Its relative paths start at `folder`.
    pub fn add(&mut self, bytes: &[u8], folder: &Path) -> Result<(), Error> {
        let documents = yaml::documents(&text::decode(bytes).ok_or(Error::NotText)?);
        for yaml::Document { value, .. } in documents.map_err(|error| Error::Malformed(error.to_string()))? {
            let mut file = fields(value, "it")?;
            self.current_context = self.current_context.take().or(name(&file, "current-context"));
            let kinds = [("cluster", &mut self.clusters), ("user", &mut self.users), ("context", &mut self.contexts)];
            for (kind, known) in kinds {
                let list = file.remove(&format!("{kind}s")).unwrap_or_else(|| Value::Array(Vec::new()));
                let Value::Array(list) = list else { return Err(Error::Malformed(format!("{kind}s is not a list"))) };
                for entry in list {
                    let mut entry = fields(entry, &format!("one of its {kind}s"))?;
                    let mut content = entry.remove(kind).unwrap_or_default();
                    resolve_paths(&mut content, folder);
                    let content = fields(content, &format!("a {kind}"))?;
                    known.entry(name(&entry, "name").unwrap_or_default()).or_insert(content);
                }
            }
        }
        Ok(())
    }

    pub fn has_contexts(&self) -> bool {
        !self.contexts.is_empty()
    }

    pub fn current_context(&self) -> Option<&str> {
        self.current_context.as_deref()
    }

    pub fn contexts(&self) -> impl Iterator<Item = &str> {
        self.contexts.keys().map(String::as_str)
    }

    /// Makes the only context the current one, if none is. kubectl does not, but tools that write Secrets count on it.
    pub fn default_to_only_context(&mut self) {
        if self.contexts.len() == 1 && self.current_context.is_none() {
            self.current_context = self.contexts.keys().next().cloned();
        }
    }

    /// `None` is the current context.
    pub fn select(&self, context: Option<&str>) -> Result<Selection, Error> {
        if !self.has_contexts() {
            return Err(Error::NoContexts);
        }
        let chosen = context.or(self.current_context.as_deref()).ok_or(Error::NoCurrentContext(self.contexts.len()))?;
        let context =
            self.contexts.get(chosen).ok_or_else(|| Error::Missing { kind: "context", name: chosen.into() })?;
        let (cluster, user) = (name(context, "cluster").unwrap_or_default(), name(context, "user"));
        let cluster = self.clusters.get(&cluster).ok_or(Error::Missing { kind: "cluster", name: cluster })?;
        let credentials = self.users.get(user.as_deref().unwrap_or_default());
        Ok(Selection {
            cluster: typed("cluster", cluster)?,
            user: with_clean_token(typed("user", credentials.unwrap_or(&Fields::new()))?)?,
            unknown_user: user.filter(|_| credentials.is_none()),
            namespace: name(context, "namespace"),
        })
    }
}

/// Go cannot tell a field that is null or empty from one that is absent.
fn fields(value: Value, what: &str) -> Result<Fields, Error> {
    let mut fields = match value {
        Value::Null => Fields::new(),
        Value::Object(fields) => fields,
        _ => return Err(Error::Malformed(format!("{what} is not a map"))),
    };
    drop_empty(&mut fields);
    // `base64` and editors add line breaks.
    for field in BASE64_FIELDS {
        if let Some(Value::String(text)) = fields.get_mut(field) {
            text.retain(|letter| !letter.is_ascii_whitespace());
        }
    }
    Ok(fields)
}

fn drop_empty(fields: &mut Fields) {
    fields.retain(|_, value| !value.is_null() && !value.as_str().is_some_and(|text| text.trim().is_empty()));
    fields.values_mut().filter_map(Value::as_object_mut).for_each(drop_empty);
}

fn name(fields: &Fields, field: &str) -> Option<String> {
    fields.get(field).map(|name| name.as_str().map_or_else(|| name.to_string(), str::to_owned))
}

fn resolve_paths(entry: &mut Value, folder: &Path) {
    // A command without a slash is looked up in PATH.
    let has_path = entry["exec"]["command"].as_str().is_some_and(|command| command.contains('/'));
    for pointer in FILE_FIELDS.into_iter().chain(has_path.then_some("/exec/command")) {
        if let Some(Value::String(path)) = entry.pointer_mut(pointer)
            && !path.trim().is_empty()
        {
            *path = folder.join(&path).display().to_string();
        }
    }
}

fn typed<T: DeserializeOwned>(kind: &'static str, fields: &Fields) -> Result<T, Error> {
    serde_path_to_error::deserialize(Value::Object(fields.clone())).map_err(|error| Error::BadField {
        kind,
        field: error.path().to_string(),
        cause: redact::values(&error.inner().to_string()),
    })
}

fn with_clean_token(user: AuthInfo) -> Result<AuthInfo, Error> {
    let token = user.token.as_ref().map(|token| token.expose_secret().trim());
    // kube panics on a token that cannot be sent.
    token.map(HeaderValue::from_str).transpose().map_err(|_| Error::BadToken)?;
    Ok(AuthInfo { token: token.map(Into::into), ..user })
}
