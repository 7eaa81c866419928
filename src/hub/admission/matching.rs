//! Which requests a policy, a binding or a webhook applies to.

use std::collections::BTreeMap;

use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use super::cel::{self, Evaluation, Halt, Named, Question};
use super::request::Request;
use crate::api::kinds::Kind;
use crate::api::names::{FLEET_GROUP, VERSION};
use crate::api::selector::LabelSelector;

/// Kubernetes' cost limit for all match conditions of a policy or webhook.
pub const CONDITIONS_BUDGET: u64 = 2_500_000;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Matcher {
    /// A webhook calls them `rules`.
    #[serde(alias = "rules")]
    resource_rules: Vec<Rule>,
    exclude_resource_rules: Vec<Rule>,
    namespace_selector: LabelSelector,
    object_selector: LabelSelector,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    operations: Vec<String>,
    api_groups: Vec<String>,
    api_versions: Vec<String>,
    resources: Vec<String>,
    resource_names: Vec<String>,
    scope: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum FailurePolicy {
    Ignore,
    #[default]
    #[serde(other)]
    Fail,
}

fn fits(pattern: &str, value: &str) -> bool {
    pattern == "*" || pattern == value
}

fn any_fits(patterns: &[String], value: &str) -> bool {
    patterns.iter().any(|pattern| fits(pattern, value))
}

impl Rule {
    /// The patterns for the subresources of `kind`. The empty one stands for the object itself.
    fn subresources(&self, kind: Kind) -> impl Iterator<Item = &str> {
        let scope = if kind.info().namespaced { "Namespaced" } else { "Cluster" };
        let is_ours = any_fits(&self.api_groups, FLEET_GROUP)
            && any_fits(&self.api_versions, VERSION)
            && self.scope.as_ref().is_none_or(|wanted| fits(wanted, scope));
        let resources = self.resources.iter().map(|it| it.split_once('/').unwrap_or((it, "")));
        resources.filter(move |(resource, _)| is_ours && fits(resource, kind.info().plural)).map(|(_, below)| below)
    }

    fn matches(&self, request: &Request) -> bool {
        any_fits(&self.operations, request.operation.name())
            && self.subresources(request.kind).any(|pattern| fits(pattern, request.subresource()))
    }

    fn names(&self, name: &str) -> bool {
        self.resource_names.is_empty() || self.resource_names.iter().any(|listed| listed == name)
    }
}

impl Matcher {
    pub fn concerns(&self, kind: Kind) -> bool {
        self.resource_rules.iter().any(|rule| rule.subresources(kind).next().is_some())
    }

    /// What can be told without the object. A binding without rules narrows nothing.
    pub fn may_match(&self, request: &Request, namespace: Option<&ObjectMeta>) -> bool {
        let selects = |it: &ObjectMeta| self.namespace_selector.matches(it.labels.as_ref().unwrap_or(&BTreeMap::new()));
        (self.resource_rules.is_empty() || self.resource_rules.iter().any(|rule| rule.matches(request)))
            && !self.exclude_resource_rules.iter().any(|rule| rule.resource_names.is_empty() && rule.matches(request))
            && namespace.is_none_or(selects)
    }

    /// The rest. A webhook can change the object's labels, and generate its name.
    pub fn matches_object(&self, request: &Request, object: &Value) -> bool {
        let applies = |rule: &Rule| rule.matches(request) && rule.names(request.name_of(object));
        let selects = |object: &Value| {
            let labels = || BTreeMap::deserialize(&object["metadata"]["labels"]).unwrap_or_default();
            !object.is_null() && self.object_selector.matches(&labels())
        };
        (self.resource_rules.is_empty() || self.resource_rules.iter().any(applies))
            && !self.exclude_resource_rules.iter().any(applies)
            && (self.object_selector.is_empty() || selects(object) || selects(&request.old))
    }
}

/// Whether `expression` holds, or the words for why that cannot be told. The outer error must be answered first.
pub fn holds<'a>(
    evaluation: &mut Evaluation<'a>,
    expression: &'a cel::Expression,
) -> Result<Result<bool, String>, Question> {
    match evaluation.run(expression) {
        Ok(value) => Ok(Ok(value == cel::Value::Bool(true))),
        Err(Halt::Ask(question)) => Err(question),
        Err(halt) => Ok(Err(expression.failure(&halt))),
    }
}

/// As [`holds`], for all of `conditions`. A false one decides, even beside errors.
pub fn all_hold<'a>(mut evaluation: Evaluation<'a>, conditions: &'a [Named]) -> Result<Result<bool, String>, Question> {
    let mut errors = Vec::new();
    for condition in conditions {
        match holds(&mut evaluation, &condition.expression)? {
            Ok(false) => return Ok(Ok(false)),
            outcome => errors.extend(outcome.err()),
        }
    }
    Ok(match &errors[..] {
        [] => Ok(true),
        [error] => Err(error.clone()),
        _ => Err(format!("[{}]", errors.join(", "))),
    })
}
