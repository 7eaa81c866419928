//! Reads a CRD's schema, and writes the rules that several fields share.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSON, JSONSchemaProps, JSONSchemaPropsOrArray,
};
use schemars::Schema;
use serde_json::{Value, json};

/// `status.observedGeneration` until a controller has seen the object.
pub const UNOBSERVED: i64 = -1;

/// The schema of the CRD's one version.
pub fn of(crd: CustomResourceDefinition) -> JSONSchemaProps {
    crd.spec.versions.into_iter().find_map(|version| version.schema?.open_api_v3_schema).unwrap_or_default()
}

/// The schema of the field at `path`.
pub fn field_mut<'a>(crd: &'a mut CustomResourceDefinition, path: &[&str]) -> Option<&'a mut JSONSchemaProps> {
    let root = crd.spec.versions.first_mut()?.schema.as_mut()?.open_api_v3_schema.as_mut()?;
    path.iter().try_fold(root, |schema, field| schema.properties.as_mut()?.get_mut(*field))
}

/// Gives a new object a status that is out of date. GitOps tools take one without a status for ready.
pub fn unobserved_at_first(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    if let Some(status) = field_mut(&mut crd, &["status"]) {
        status.default = Some(JSON(json!({"observedGeneration": UNOBSERVED})));
    }
    crd
}

/// Fills in defaults and drops nulls, as an API server does when it decodes an object.
pub fn apply_defaults(schema: &JSONSchemaProps, value: &mut Value) {
    let Value::Object(fields) = value else { return };
    for (name, field) in schema.properties.iter().flatten() {
        if fields.get(name).is_none_or(Value::is_null) {
            fields.remove(name);
            fields.extend(field.default.iter().map(|default| (name.clone(), default.0.clone())));
        }
        fields.get_mut(name).into_iter().for_each(|value| apply_defaults(field, value));
    }
}

/// The schema of a list's items.
pub fn item(list: &JSONSchemaProps) -> Option<&JSONSchemaProps> {
    match list.items.as_ref()? {
        JSONSchemaPropsOrArray::Schema(item) => Some(item),
        JSONSchemaPropsOrArray::Schemas(_) => None,
    }
}

/// A `transform` for a string, or a list of them, that must match `pattern`. Unlike a schema's own pattern, it is refused
/// in words.
pub fn matching(pattern: &str, must_be: &str) -> impl FnMut(&mut Schema) {
    let rule = json!({"rule": format!("self.matches(r'{pattern}')"), "message": format!("must be {must_be}")});
    move |schema| {
        let is_list = schema.get("items").is_some();
        let text =
            if is_list { schema.get_mut("items").and_then(Value::as_object_mut) } else { schema.as_object_mut() };
        if let Some(Value::Array(rules)) = text.map(|it| it.entry("x-kubernetes-validations").or_insert(json!([]))) {
            rules.push(rule.clone());
        }
    }
}

/// The name of a Secret or ConfigMap.
pub fn object_name(schema: &mut Schema) {
    schema.insert("maxLength".to_owned(), 253.into());
    matching(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$", "an object's name: lower-case letters, digits, '-' and '.'")(schema);
}
