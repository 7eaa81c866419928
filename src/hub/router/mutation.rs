//! Carries what the hub's webhooks did to an object over to the document that the client sent. No I/O.

use std::sync::LazyLock;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::JSONSchemaProps;
use serde_json::{Map, Value};

use crate::api::kinds::Kind;
use crate::api::schema::apply_defaults;

/// A merge patch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Changes(pub Map<String, Value>);

/// A webhook sees an object with its defaults, but before it is validated, so that it can add a required field.
pub fn with_defaults(kind: Kind, mut object: Value) -> Value {
    static SCHEMAS: LazyLock<[JSONSchemaProps; Kind::STORED.len()]> = LazyLock::new(|| Kind::STORED.map(Kind::schema));
    SCHEMAS.get(kind as usize).into_iter().for_each(|schema| apply_defaults(schema, &mut object));
    object
}

impl Changes {
    pub fn between(before: &Value, after: &Value) -> Self {
        let names = [before, after].into_iter().filter_map(Value::as_object).flat_map(Map::keys);
        let change = |name: &String| match (&before[name], &after[name]) {
            (old, new) if old == new => None,
            (old @ Value::Object(_), new @ Value::Object(_)) => {
                Some(Self::between(old, new)).filter(|inner| !inner.is_empty()).map(|inner| inner.0.into())
            }
            (_, new) => Some(new.clone()),
        };
        Self(names.filter_map(|name| Some((name.clone(), change(name)?))).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// For a whole object or an apply configuration.
    pub fn apply_to(&self, document: &mut Value) {
        json_patch::merge(document, &self.0.clone().into());
    }

    /// For a merge patch, which must keep the nulls that remove a field.
    pub fn append_to(&self, patch: &mut Value) {
        fn append(patch: &mut Value, changes: &Value) {
            match (patch, changes) {
                (Value::Object(fields), Value::Object(changes)) => {
                    changes.iter().for_each(|(name, change)| append(fields.entry(name).or_insert(Value::Null), change));
                }
                (patch, _) => *patch = changes.clone(),
            }
        }
        append(patch, &self.0.clone().into());
    }

    /// The paths that it sets (or with `removed`, takes away) and that `config` does not name.
    pub fn beyond(&self, config: &Value, removed: bool) -> Vec<Vec<String>> {
        let below = |(name, change): (&String, &Value)| {
            let paths = match change {
                Value::Object(inner) if !inner.is_empty() => Self(inner.clone()).beyond(&config[name], removed),
                _ if config[name].is_null() && change.is_null() == removed => vec![Vec::new()],
                _ => Vec::new(),
            };
            paths.into_iter().map(|path| [vec![name.clone()], path].concat()).collect::<Vec<_>>()
        };
        self.0.iter().flat_map(below).collect()
    }
}

/// Takes `path` out of a `fieldsV1` set, with the parents that held nothing else.
pub fn disown(fields: &mut Value, path: &[String]) {
    let (Some(fields), [first, rest @ ..]) = (fields.as_object_mut(), path) else { return };
    let name = format!("f:{first}");
    let Some(child) = fields.get_mut(&name) else { return };
    disown(child, rest);
    if rest.is_empty() || child.as_object().is_some_and(|left| left.keys().all(|key| key == ".")) {
        fields.remove(&name);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_patch_with_the_changes_gives_what_the_webhook_gave() {
        let stored = json!({"a": {"b": 1, "c": 2}, "d": 3, "e": [1]});
        let mut patch = json!({"a": {"b": 5}, "d": null});
        let mut seen = stored.clone();
        json_patch::merge(&mut seen, &patch);
        let mutated = json!({"a": {"b": 6, "n": null}, "e": [1, 2], "f": {"g": true}});
        let changes = Changes::between(&seen, &mutated);
        assert_eq!(changes.beyond(&patch, false), [vec!["e"], vec!["f", "g"]]);
        assert_eq!(changes.beyond(&patch, true), [["a", "c"]]);
        changes.append_to(&mut patch);
        let mut result = stored;
        json_patch::merge(&mut result, &patch);
        assert_eq!(result, json!({"a": {"b": 6}, "e": [1, 2], "f": {"g": true}}));
    }
}
