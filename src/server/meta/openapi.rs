//! The OpenAPI documents. kubectl reads their paths to learn which patches and options the API takes.

use k8s_openapi::api::autoscaling::v1::Scale;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, Patch, Status};
use schemars::JsonSchema;
use serde_json::{Map, Value, json};

use super::discovery::response_kind;
use super::schemas::{self, Dialect};
use crate::api::kinds::{Kind, Subresource};
use crate::api::names::FLEET_API_VERSION;
use crate::server::request::Verb;

/// Name, type and description.
type Parameter = (&'static str, &'static str, &'static str);

const DRY_RUN: Parameter = ("dryRun", "string", "With All, the request is checked but nothing is stored.");
const VERSION: Parameter = ("resourceVersion", "string", "The version to read at, or to watch from.");
const LABELS: Parameter = ("labelSelector", "string", "Selects objects by their labels.");
const FIELDS: Parameter = ("fieldSelector", "string", "Selects objects by their fields.");
const MANAGER: Parameter = ("fieldManager", "string", "Who makes the change. An apply needs it.");
const VALIDATION: Parameter =
    ("fieldValidation", "string", "Ignore, Warn or Strict: what unknown and repeated fields cause.");
const FORCE: Parameter = ("force", "boolean", "Lets an apply take fields that others own.");
const PROPAGATION: Parameter = ("propagationPolicy", "string", "Orphan, Background or Foreground.");
const LISTING: [Parameter; 10] = [
    LABELS,
    FIELDS,
    VERSION,
    ("resourceVersionMatch", "string", "Exact or NotOlderThan."),
    ("limit", "integer", "The most objects in one page."),
    ("continue", "string", "The token for the next page."),
    ("watch", "boolean", "Streams changes instead of listing."),
    ("allowWatchBookmarks", "boolean", "Asks for BOOKMARK events."),
    ("sendInitialEvents", "boolean", "Starts a watch with the present objects, ended by a bookmark."),
    ("timeoutSeconds", "integer", "How long a watch lasts."),
];

const OBJECT_TYPES: &[&str] = &["application/json", "application/yaml"];
/// Strategic merge is left out on purpose: kubectl would use it, and members refuse it for custom resources.
const PATCH_TYPES: &[&str] =
    &["application/json-patch+json", "application/merge-patch+json", "application/apply-patch+yaml"];

pub fn document(dialect: Dialect) -> Value {
    let info = json!({"title": "Airfield", "version": concat!("v", env!("CARGO_PKG_VERSION"))});
    let (paths, schemas) = (paths(dialect), schemas::all(dialect));
    match dialect {
        Dialect::V2 => json!({"swagger": "2.0", "info": info, "paths": paths, "definitions": schemas}),
        Dialect::V3 => json!({"openapi": "3.0.0", "info": info, "paths": paths, "components": {"schemas": schemas}}),
    }
}

fn paths(dialect: Dialect) -> Map<String, Value> {
    let mut paths = Map::new();
    for kind in Kind::ALL {
        let info = kind.info();
        let mut add = |path: &str, subresource, verb, suffix: &str| {
            let item = paths.entry(format!("/apis/{FLEET_API_VERSION}{path}")).or_insert_with(|| {
                let variables = ["name", "namespace"].into_iter().filter(|name| path.contains(&format!("{{{name}}}")));
                let variables = variables.map(|name| parameter(dialect, "path", (name, "string", "Of the object.")));
                json!({"parameters": variables.collect::<Value>()})
            });
            let (method, operation) = operation(dialect, kind, subresource, verb, suffix);
            item[method] = operation;
        };
        let collection = format!("{}/{}", if info.namespaced { "/namespaces/{namespace}" } else { "" }, info.plural);
        for verb in Verb::offered(kind, None).iter().copied().filter(|verb| *verb != Verb::Watch) {
            let whole = matches!(verb, Verb::List | Verb::Create | Verb::DeleteCollection);
            add(&format!("{collection}{}", if whole { "" } else { "/{name}" }), None, verb, "");
        }
        if info.namespaced {
            add(&format!("/{}", info.plural), None, Verb::List, "ForAllNamespaces");
        }
        for subresource in info.subresources.iter().copied() {
            let name = subresource.name();
            let suffix = name[..1].to_uppercase() + &name[1..];
            for verb in Verb::offered(kind, Some(subresource)) {
                add(&format!("{collection}/{{name}}/{name}"), Some(subresource), *verb, &suffix);
            }
        }
    }
    paths
}

fn parameter(dialect: Dialect, place: &str, (name, type_, description): Parameter) -> Value {
    let mut parameter = json!({"name": name, "in": place, "description": description, "required": place == "path"});
    match dialect {
        Dialect::V2 => parameter["type"] = type_.into(),
        Dialect::V3 => parameter["schema"] = json!({"type": type_}),
    }
    parameter
}

fn operation(
    dialect: Dialect,
    kind: Kind,
    subresource: Option<Subresource>,
    verb: Verb,
    suffix: &str,
) -> (&'static str, Value) {
    let own =
        if subresource == Some(Subresource::Scale) { Scale::schema_name().into() } else { schemas::name_of(kind) };
    let (list, status) = (format!("{own}List"), Status::schema_name().to_string());
    let options = Some((DeleteOptions::schema_name().to_string(), OBJECT_TYPES));
    let (method, action, parameters, body, answer): (_, _, &[Parameter], _, _) = match verb {
        Verb::Get => ("get", "get", &[VERSION], None, own),
        Verb::List | Verb::Watch => ("get", "list", &LISTING, None, list),
        Verb::Create => ("post", "post", &[DRY_RUN, MANAGER, VALIDATION], Some((own.clone(), OBJECT_TYPES)), own),
        Verb::Update => ("put", "put", &[DRY_RUN, MANAGER, VALIDATION], Some((own.clone(), OBJECT_TYPES)), own),
        Verb::Patch => (
            "patch",
            "patch",
            &[DRY_RUN, MANAGER, VALIDATION, FORCE],
            Some((Patch::schema_name().into(), PATCH_TYPES)),
            own,
        ),
        Verb::Delete => ("delete", "delete", &[DRY_RUN, PROPAGATION], options, status),
        Verb::DeleteCollection => {
            ("delete", "deletecollection", &[DRY_RUN, PROPAGATION, LABELS, FIELDS], options, list)
        }
    };
    let mut operation = json!({
        "operationId": format!("{}FleetAirfieldDevV1alpha1{}{suffix}", verb.name(), kind.info().kind),
        "tags": ["fleetAirfieldDev_v1alpha1"],
        "responses": {"200": {"description": "OK"}, "401": {"description": "Unauthorized"}},
        "x-kubernetes-action": "connect",
    });
    // What goes to a control plane has no schema here, and no kind: kubectl judges a kind by any one of its PATCHes.
    if !matches!(subresource, None | Some(Subresource::Status | Subresource::Scale)) {
        return (method, operation);
    }
    operation["x-kubernetes-action"] = action.into();
    operation["x-kubernetes-group-version-kind"] = response_kind(kind, subresource);
    let mut parameters: Vec<_> = parameters.iter().map(|it| parameter(dialect, "query", *it)).collect();
    let content = |schema: &str, types: &[&str]| -> Value {
        types.iter().map(|media| (*media, json!({"schema": dialect.reference(schema)}))).collect()
    };
    if dialect == Dialect::V2 {
        operation["produces"] = json!(OBJECT_TYPES);
        operation["responses"]["200"]["schema"] = dialect.reference(&answer);
        if let Some((schema, types)) = body {
            operation["consumes"] = json!(types);
            parameters.push(json!({"name": "body", "in": "body", "schema": dialect.reference(&schema)}));
        }
    } else {
        operation["responses"]["200"]["content"] = content(&answer, OBJECT_TYPES);
        if let Some((schema, types)) = body {
            operation["requestBody"] = json!({"content": content(&schema, types)});
        }
    }
    operation["parameters"] = parameters.into();
    (method, operation)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_path_and_one_schema_match_their_golden_file() {
        let parts = [Dialect::V2, Dialect::V3].into_iter().flat_map(|dialect| {
            let path = paths(dialect).remove(&format!("/apis/{FLEET_API_VERSION}/projects/{{name}}/status"));
            [path, schemas::all(dialect).remove(&format!("{}List", schemas::name_of(Kind::Project)))]
        });
        crate::golden::assert_golden("openapi", &Vec::from_iter(parts.map(Option::unwrap)));
    }

    #[test]
    fn every_reference_resolves_and_no_backing_kind_is_named() {
        for dialect in [Dialect::V2, Dialect::V3] {
            let (document, text) = (document(dialect), document(dialect).to_string());
            let references: Vec<_> =
                text.split(r##""$ref":"#"##).skip(1).filter_map(|rest| rest.split('"').next()).collect();
            assert!(references.len() > 50);
            assert_eq!(references.iter().find(|path| document.pointer(path).is_none()), None);
            for backing in Kind::STORED.into_iter().filter_map(|kind| kind.info().backing) {
                assert!(!text.contains(backing.kind), "{}", backing.kind);
            }
        }
    }
}
