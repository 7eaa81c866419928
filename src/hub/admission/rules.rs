//! The hub's policies, bindings and webhooks that bear on fleet objects.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{DynamicObject, ObjectMeta};
use serde::Deserialize;
use serde_json::Value;

use super::matching::Matcher;
use super::policy::{Binding, Policy};
use super::request::Request;
use super::webhook::Webhook;
use crate::api::kinds::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RuleKind {
    MutatingWebhookConfiguration,
    ValidatingAdmissionPolicy,
    ValidatingAdmissionPolicyBinding,
    ValidatingWebhookConfiguration,
}

pub enum Rule {
    Policy(Arc<Policy>),
    Binding(Arc<Binding>, Timestamp),
    Webhooks(Vec<Arc<Webhook>>),
    /// This build cannot tell what it would say, so it refuses every write.
    Unreadable(String),
}

impl RuleKind {
    pub const ALL: [Self; 4] = [
        Self::MutatingWebhookConfiguration,
        Self::ValidatingAdmissionPolicy,
        Self::ValidatingAdmissionPolicyBinding,
        Self::ValidatingWebhookConfiguration,
    ];

    /// `None` if `object` is only about other APIs. Its expressions are then not parsed.
    pub fn read(self, object: &DynamicObject) -> Option<Rule> {
        let is_ours = |matcher: &Value| {
            !Matcher::deserialize(matcher).is_ok_and(|it| !Kind::STORED.into_iter().any(|kind| it.concerns(kind)))
        };
        let (spec, created) = (&object.data["spec"], object.creation_timestamp().map_or(Timestamp::MAX, |time| time.0));
        let rule = match self {
            Self::ValidatingAdmissionPolicy if !is_ours(&spec["matchConstraints"]) => return None,
            Self::ValidatingAdmissionPolicy => Policy::deserialize(spec).map(|it| Rule::Policy(it.into())),
            Self::ValidatingAdmissionPolicyBinding => {
                Binding::deserialize(spec).map(|it| Rule::Binding(it.into(), created))
            }
            _ => (object.data["webhooks"].as_array().into_iter().flatten().filter(|webhook| is_ours(webhook)))
                .map(Arc::<Webhook>::deserialize)
                .collect::<Result<_, _>>()
                .map(Rule::Webhooks),
        };
        Some(rule.unwrap_or_else(|error| {
            Rule::Unreadable(format!("{self:?} {} cannot be read: {error}", object.name_any()))
        }))
    }
}

/// By kind and name, which is the order in which they apply.
#[derive(Default)]
pub struct Rules {
    all: BTreeMap<(RuleKind, String), Rule>,
    concerned: Vec<Kind>,
}

pub struct BoundPolicy {
    pub policy: Arc<Policy>,
    pub binding: Arc<Binding>,
    pub binding_name: String,
}

/// The rules that may match one request.
#[derive(Default)]
pub struct Chain {
    pub mutating: Vec<Arc<Webhook>>,
    pub policies: Vec<BoundPolicy>,
    pub validating: Vec<Arc<Webhook>>,
    pub unreadable: Option<String>,
}

impl Chain {
    pub fn validates(&self) -> bool {
        !self.policies.is_empty() || !self.validating.is_empty() || self.unreadable.is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.mutating.is_empty() && !self.validates()
    }
}

impl Rules {
    pub fn set(&mut self, kind: RuleKind, name: String, rule: Option<Rule>) {
        match rule {
            Some(rule) => self.all.insert((kind, name), rule),
            None => self.all.remove(&(kind, name)),
        };
        let concerns = |kind: &Kind| {
            self.all.values().any(|rule| match rule {
                Rule::Policy(policy) => policy.match_constraints.concerns(*kind),
                Rule::Webhooks(webhooks) => webhooks.iter().any(|webhook| webhook.matcher.concerns(*kind)),
                Rule::Binding(..) => false,
                Rule::Unreadable(_) => true,
            })
        };
        self.concerned = Kind::STORED.into_iter().filter(concerns).collect();
    }

    pub fn concern(&self, kind: Kind) -> bool {
        self.concerned.contains(&kind)
    }

    pub fn bound_since(&self, name: &str) -> Option<Timestamp> {
        match self.all.get(&(RuleKind::ValidatingAdmissionPolicyBinding, name.to_owned()))? {
            Rule::Binding(_, since) => Some(*since),
            _ => None,
        }
    }

    pub fn select(&self, request: &Request, namespace: Option<&ObjectMeta>) -> Chain {
        let (mut chain, matches) = (Chain::default(), |matcher: &Matcher| matcher.may_match(request, namespace));
        for ((kind, name), rule) in &self.all {
            match rule {
                Rule::Webhooks(webhooks) => {
                    let mutates = *kind == RuleKind::MutatingWebhookConfiguration;
                    let phase = if mutates { &mut chain.mutating } else { &mut chain.validating };
                    phase.extend(webhooks.iter().filter(|webhook| matches(&webhook.matcher)).cloned());
                }
                Rule::Binding(binding, _) => {
                    let policy = self.all.get(&(RuleKind::ValidatingAdmissionPolicy, binding.policy_name.clone()));
                    if let Some(Rule::Policy(policy)) = policy
                        && matches(&policy.match_constraints)
                        && matches(&binding.match_resources)
                    {
                        let (policy, binding) = (policy.clone(), binding.clone());
                        chain.policies.push(BoundPolicy { policy, binding, binding_name: name.clone() });
                    }
                }
                Rule::Unreadable(why) => chain.unreadable = Some(why.clone()),
                Rule::Policy(_) => {}
            }
        }
        chain
    }
}
