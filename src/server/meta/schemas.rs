//! The OpenAPI schemas of the fleet kinds, made from their CRDs.

use k8s_openapi::api::autoscaling::v1::Scale;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, ListMeta, ObjectMeta, Patch, Status};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::discovery::response_kind;
use crate::api::kinds::{Kind, Subresource};
use crate::api::names::{FLEET_GROUP, VERSION};

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    V2,
    V3,
}

impl Dialect {
    fn home(self) -> &'static str {
        if self == Self::V2 { "/definitions" } else { "/components/schemas" }
    }

    pub fn reference(self, name: &str) -> Value {
        json!({"$ref": format!("#{}/{name}", self.home())})
    }

    /// Version 3 ignores what stands beside a reference.
    fn described(self, name: &str, description: &str) -> Value {
        let mut schema = if self == Self::V2 { self.reference(name) } else { json!({"allOf": [self.reference(name)]}) };
        schema["description"] = description.into();
        schema
    }
}

pub fn name_of(kind: Kind) -> String {
    let group: Vec<_> = FLEET_GROUP.rsplit('.').collect();
    format!("{}.{VERSION}.{}", group.join("."), kind.info().kind)
}

pub fn all(dialect: Dialect) -> Map<String, Value> {
    let mut generator =
        SchemaSettings::draft07().with(|it| it.definitions_path = dialect.home().into()).into_generator();
    generator.subschema_for::<(ObjectMeta, ListMeta, Status, DeleteOptions, Patch, Scale)>();
    let mut schemas = generator.take_definitions(false);
    // The hub merges version 2 into one document, and client-go refuses one with two schemas of a kind.
    if let Some(scale) = schemas.get_mut(&*Scale::schema_name()).filter(|_| dialect == Dialect::V3) {
        scale["x-kubernetes-group-version-kind"] = json!([response_kind(Kind::ControlPlane, Some(Subresource::Scale))]);
    }
    for kind in Kind::ALL {
        let name = name_of(kind);
        let items = json!({"type": "array", "description": "The objects.", "items": dialect.reference(&name)});
        let description = format!("A list of {}.", kind.info().plural);
        let list = json!({"type": "object", "description": description, "required": ["items"], "properties": {"items": items}});
        let list = as_resource(dialect, list, &format!("{}List", kind.info().kind), &ListMeta::schema_name());
        schemas.insert(format!("{name}List"), list);
        schemas.insert(
            name,
            as_resource(dialect, own_schema(dialect, kind), kind.info().kind, &ObjectMeta::schema_name()),
        );
    }
    schemas
}

fn own_schema(dialect: Dialect, kind: Kind) -> Value {
    let mut schema = serde_json::to_value(kind.schema()).unwrap_or_default();
    schema.as_object_mut().map(|schema| schema.remove("title"));
    if dialect == Dialect::V2 {
        drop_what_v2_lacks(&mut schema);
    }
    schema
}

fn as_resource(dialect: Dialect, mut schema: Value, kind: &str, metadata: &str) -> Value {
    let text = |description: &str| json!({"type": "string", "description": description});
    schema["properties"]["apiVersion"] = text("The group and version of this representation of the object.");
    schema["properties"]["kind"] = text("The kind of the object.");
    schema["properties"]["metadata"] = dialect.described(metadata, "Standard metadata.");
    schema["x-kubernetes-group-version-kind"] = json!([{"group": FLEET_GROUP, "version": VERSION, "kind": kind}]);
    schema
}

fn drop_what_v2_lacks(schema: &mut Value) {
    let Some(schema) = schema.as_object_mut() else { return };
    schema.retain(|keyword, _| !["nullable", "oneOf", "anyOf", "allOf", "not"].contains(&keyword.as_str()));
    // kubectl would refuse the unknown fields that such a schema allows.
    if schema.get("x-kubernetes-preserve-unknown-fields").is_some_and(|preserve| preserve == true) {
        schema.remove("properties");
    }
    for (keyword, inner) in schema {
        match (keyword.as_str(), inner) {
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(drop_what_v2_lacks),
            ("items" | "additionalProperties", inner) => drop_what_v2_lacks(inner),
            _ => {}
        }
    }
}
