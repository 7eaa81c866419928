//! The name under which an object is kept.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// `namespace/name` or `name`. Sorts as the keys of a built-in API do.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key(Arc<str>);

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self(if namespace.is_empty() { name.into() } else { format!("{namespace}/{name}").into() })
    }

    /// The keys of one namespace.
    pub fn all_in(namespace: &str) -> Range<Key> {
        // '0' is the character after '/'.
        Self(format!("{namespace}/").into())..Self(format!("{namespace}0").into())
    }

    pub fn namespace(&self) -> &str {
        self.0.split_once('/').map_or("", |(namespace, _)| namespace)
    }

    pub fn name(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(_, name)| name)
    }

    /// The project that the key belongs to: its namespace, or the name of a Project.
    pub fn project(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(namespace, _)| namespace)
    }

    pub(super) fn qualified(&self, member: &str) -> Self {
        let project = self.project();
        Self(format!("{project}.{member}{}", &self.0[project.len()..]).into())
    }
}

impl Borrow<str> for Key {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
