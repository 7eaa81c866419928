//! What a ValidatingAdmissionPolicy says of one object. No I/O.

use kube::api::TypeMeta;
use serde::Deserialize;

use super::cel::{Answers, Evaluation, Expression, Globals, Halt, Named, Question, Value};
use super::matching::{CONDITIONS_BUDGET, FailurePolicy, Matcher, all_hold, holds};
use crate::api::selector::LabelSelector;

/// Kubernetes' limits: the cost of one policy with one parameter, and the bytes of a computed message.
const BUDGET: u64 = 10_000_000;
const MAX_MESSAGE: usize = 5 << 10;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Policy {
    pub param_kind: Option<TypeMeta>,
    pub match_constraints: Matcher,
    pub failure_policy: FailurePolicy,
    match_conditions: Vec<Named>,
    variables: Vec<Named>,
    validations: Vec<Validation>,
    audit_annotations: Vec<AuditAnnotation>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Validation {
    expression: Expression,
    message: Option<String>,
    message_expression: Option<Expression>,
    reason: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct AuditAnnotation {
    key: String,
    value_expression: Expression,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Binding {
    pub policy_name: String,
    pub param_ref: Option<ParamRef>,
    pub match_resources: Matcher,
    pub validation_actions: Vec<Action>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ParamRef {
    pub name: String,
    pub namespace: String,
    pub selector: LabelSelector,
    pub parameter_not_found_action: Option<Action>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum Action {
    Allow,
    Warn,
    Audit,
    #[serde(other)]
    Deny,
}

#[derive(Debug, PartialEq)]
pub enum Finding {
    /// What follows is for the binding's actions to say.
    Failed {
        message: String,
        reason: Option<String>,
    },
    /// The request is refused whatever those actions are.
    Broken(String),
    Annotation {
        key: String,
        value: String,
    },
}

impl Policy {
    /// A question must be answered, and the policy asked again.
    pub fn judge(&self, globals: &Globals, params: &Value, answers: &Answers) -> Result<Vec<Finding>, Question> {
        let start = |budget| Evaluation::new(globals, answers, budget).with(params, &self.variables);
        let fails_closed = self.failure_policy == FailurePolicy::Fail;
        let on_error = |message| fails_closed.then_some(Finding::Failed { message, reason: None });
        match all_hold(start(CONDITIONS_BUDGET), &self.match_conditions)? {
            Ok(true) => {}
            Ok(false) => return Ok(Vec::new()),
            Err(error) => return Ok(Vec::from_iter(on_error(error))),
        }
        let (mut evaluation, mut findings) = (start(BUDGET), Vec::new());
        for validation in &self.validations {
            findings.extend(match holds(&mut evaluation, &validation.expression)? {
                Ok(true) => None,
                Ok(false) => Some(validation.failure(&mut evaluation)),
                Err(error) => on_error(error),
            });
        }
        for AuditAnnotation { key, value_expression } in &self.audit_annotations {
            findings.extend(match evaluation.run(value_expression) {
                Ok(Value::String(value)) if !value.trim().is_empty() => {
                    let value = value[..value.floor_char_boundary(MAX_MESSAGE)].trim().to_owned();
                    Some(Finding::Annotation { key: key.clone(), value })
                }
                Ok(_) => None,
                Err(Halt::Ask(question)) => return Err(question),
                Err(halt) => fails_closed.then(|| Finding::Broken(value_expression.failure(&halt))),
            });
        }
        Ok(findings)
    }
}

impl Validation {
    fn failure<'a>(&'a self, evaluation: &mut Evaluation<'a>) -> Finding {
        let computed = match self.message_expression.as_ref().map(|it| evaluation.run(it)) {
            Some(Ok(Value::String(text))) if text.len() <= MAX_MESSAGE && !text.trim().contains('\n') => text,
            _ => Default::default(),
        };
        let given = [computed.trim(), self.message.as_deref().unwrap_or_default().trim()];
        let message = given.into_iter().find(|text| !text.is_empty()).map(str::to_owned);
        let message = message.unwrap_or_else(|| format!("failed expression: {}", self.expression.source.trim()));
        Finding::Failed { message, reason: self.reason.clone() }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use serde_json::json;

    use super::*;
    use crate::api::kinds::Kind;
    use crate::hub::admission::{Operation, Request};

    /// The method of the figure in docs/performance.md.
    #[test]
    #[ignore = "a benchmark: hack/bench-admission"]
    fn bench_ten_policies() {
        let policies = [
            "object.spec.replicas <= 3",
            "object.spec.version.matches('^v1[.]3[3-4][.][0-9]+$')",
            "['team', 'env'].all(key, key in object.metadata.labels)",
            "object.metadata.labels.env != 'production' || object.spec.deletionProtection",
            "semver(object.spec.version.substring(1)).isGreaterThan(semver('1.33.0'))",
            "object.spec.?serviceType.orValue('ClusterIP') != 'NodePort'",
            "cidr('10.0.0.0/8').containsCIDR(object.spec.network.serviceCIDR)",
            "request.userInfo.groups.exists(group, group.startsWith('system:'))",
            "oldObject == null || object.spec.network == oldObject.spec.network",
            "object.metadata.?annotations.orValue({}).all(key, !key.startsWith('internal.example.com/'))",
        ]
        .map(|it| Policy::deserialize(json!({"validations": [{"expression": it}]})).unwrap());
        let mut object: serde_json::Value = serde_saphyr::from_str(include_str!("bench-plane.yaml")).unwrap();
        let labels = json!({"team": "shop", "env": "staging"});
        json_patch::merge(&mut object, &json!({"metadata": {"labels": labels}}));
        crate::api::schema::apply_defaults(&Kind::ControlPlane.schema(), &mut object);
        let request = Request {
            operation: Operation::Update,
            kind: Kind::ControlPlane,
            subresource: None,
            namespace: "shop".into(),
            name: "staging".into(),
            user: serde_json::from_value(json!({"username": "a", "groups": ["system:authenticated"]})).unwrap(),
            dry_run: false,
            options: json!({}),
            old: object.clone(),
        };
        let once = |_| {
            let started = Instant::now();
            let globals = request.globals(&object, Some(&Default::default()));
            policies.iter().for_each(|it| assert_eq!(it.judge(&globals, &Value::Null, &Answers::new()), Ok(vec![])));
            drop(globals);
            started.elapsed()
        };
        let mut times: Vec<_> = (0..10_000).map(once).collect();
        times.sort();
        println!("ten policies, {} bytes: p50 {:?}, p99 {:?}", object.to_string().len(), times[5000], times[9900]);
    }
}
