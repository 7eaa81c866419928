//! An object's namespace and name.

use std::fmt;
use std::fmt::Debug;

use kube::{Resource, ResourceExt};

/// An object's namespace (empty if it has none) and name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn cluster(name: &str) -> Self {
        Self::new("", name)
    }

    /// The project that the key's work is for: its namespace up to any slash, or else its name.
    pub(super) fn project(&self) -> &str {
        self.namespace.split('/').next().filter(|namespace| !namespace.is_empty()).unwrap_or(&self.name)
    }

    pub fn of(object: &impl Resource) -> Self {
        Self { namespace: object.namespace().unwrap_or_default(), name: object.name_any() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(out, "{}", self.name),
            namespace => write!(out, "{namespace}/{}", self.name),
        }
    }
}
