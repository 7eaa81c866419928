//! The variable `authorizer`. A check stops the evaluation with its question, so that evaluating needs no I/O.

use std::collections::{BTreeMap, HashMap};

use kube_cel::cel::objects::Opaque;

/// The parts of an access review so far, by the name of the function that set each: `group`, `resource`,
/// `subresource`, `namespace`, `name`, `path`, `check` for the verb, and `serviceAccount` as `namespace:name`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Question(pub BTreeMap<String, String>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Decision {
    pub allowed: bool,
    pub reason: String,
    /// Empty unless one of the hub's authorizers failed.
    pub error: String,
}

pub type Answers = HashMap<Question, Decision>;

impl Question {
    pub fn with(mut self, part: &str, value: &str) -> Self {
        self.0.insert(part.to_owned(), value.to_owned());
        self
    }

    pub fn part(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned()
    }
}

impl Opaque for Question {
    fn runtime_type_name(&self) -> &str {
        "kubernetes.authorization.Authorizer"
    }
}

impl Opaque for Decision {
    fn runtime_type_name(&self) -> &str {
        "kubernetes.authorization.Decision"
    }
}
