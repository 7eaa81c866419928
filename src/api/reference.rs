//! Renders the CRDs, and the references of fields and reasons, from the types and their comments.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::JSONSchemaProps;
use kube::CustomResourceExt;

use super::kinds::Kind;
use super::release::Release;
use super::schema::item;
use crate::golden::assert_generated;

#[test]
fn the_crds_are_current() {
    for (path, crds) in [
        ("deploy/crds/crds.yaml", super::crds()),
        ("deploy/hub/crd.yaml", vec![super::fleet_bootstrap::crd()]),
        ("deploy/cluster-api/crds.yaml", super::cluster_api::crds().into()),
    ] {
        let yaml = serde_saphyr::to_string_multiple(&crds).unwrap();
        assert_generated(
            path,
            &format!("# Written by hack/generate from src/api. Do not edit.\n{}\n", yaml.trim_end()),
        );
    }
}

#[test]
fn the_fields_are_current() {
    let mut text = "# Fields\n\n<!-- Written by hack/generate from src/api. Do not edit. -->\n\n\
        `kubectl explain` shows the same. A Release is in the group `core.airfield.dev` on a member. On the hub, a\n\
        [FleetBootstrapConfig](bootstrap.md#a-baseline-for-the-fleet) is in `hub.airfield.dev`, and the other kinds are in\n\
        `fleet.airfield.dev`. An [AirfieldControlPlane](cluster-api.md), in `controlplane.cluster.x-k8s.io`, also has the spec of a\n\
        ControlPlane, without `network`. Conditions have Kubernetes' usual fields, and these [reasons](reasons.md).\n"
        .to_owned();
    let release = super::schema::of(Release::crd());
    let kinds = Kind::ALL.map(|kind| (kind.info().kind, kind.schema()));
    for (name, schema) in kinds.into_iter().chain([("Release", release), ("AirfieldControlPlane", provider_schema())]) {
        text += &format!("\n## {name}\n\n{}\n\n", one_line(&schema));
        text += "| Field | Type | Default | Meaning |\n|---|---|---|---|\n";
        for (section, fields) in schema.properties.iter().flatten() {
            text += &rows(section, fields);
        }
    }
    assert_generated("docs/reference/fields.md", &text);
}

/// Without the fields that it shares with a control plane.
fn provider_schema() -> JSONSchemaProps {
    let [mut crd, _] = super::cluster_api::crds();
    let shared = Kind::ControlPlane.schema().properties.unwrap().remove("spec").unwrap().properties.unwrap();
    let spec = super::schema::field_mut(&mut crd, &["spec"]).unwrap();
    spec.properties.as_mut().unwrap().retain(|name, _| !shared.contains_key(name));
    super::schema::of(crd)
}

fn rows(parent: &str, schema: &JSONSchemaProps) -> String {
    let mut text = String::new();
    for (name, field) in schema.properties.iter().flatten() {
        let path = format!("{parent}.{name}");
        assert!(field.description.is_some(), "{path} needs a doc comment");
        let default = match &field.default {
            Some(default) if !default.0.is_object() => format!("`{}`", default.0).replace('"', ""),
            _ if schema.required.iter().flatten().any(|it| it == name) && parent.starts_with("spec") => {
                "required".into()
            }
            _ => String::new(),
        };
        text += &format!("| `{path}` | {} | {default} | {} |\n", type_of(field), one_line(field));
        // A project's own control plane has the fields of any other.
        if !["spec.controlPlane", "status.conditions"].contains(&path.as_str()) {
            text += &item(field).map_or_else(|| rows(&path, field), |item| rows(&format!("{path}[]"), item));
        }
    }
    text
}

fn type_of(field: &JSONSchemaProps) -> String {
    let choices = field.enum_.iter().flatten().filter(|it| !it.0.is_null());
    let choices: Vec<_> = choices.map(|it| format!("`{}`", it.0).replace('"', "")).collect();
    match item(field) {
        Some(item) => format!("list of {}", type_of(item)),
        None if !choices.is_empty() => choices.join(", "),
        None if field.additional_properties.is_some() => "map".to_owned(),
        None => match (field.minimum, field.maximum) {
            (Some(least), Some(most)) => format!("{least} to {most}"),
            _ => field.type_.clone().unwrap_or_default(),
        },
    }
}

fn one_line(schema: &JSONSchemaProps) -> String {
    let words: Vec<_> = schema.description.iter().flat_map(|text| text.split_whitespace()).collect();
    words.join(" ").replace('|', "\\|").replace('<', "&lt;")
}

#[test]
fn the_reasons_are_current() {
    let mut text = "# Reasons\n\n<!-- Written by hack/generate from src/api/reason.rs. Do not edit. -->\n\n\
        Every reason of a condition or an Event. The message beside it has the details.\n"
        .to_owned();
    let variants = include_str!("reason.rs").lines().skip_while(|line| *line != "pub enum Reason {").skip(1);
    let mut meaning = Vec::new();
    for line in variants.map(str::trim).take_while(|line| !line.starts_with('#')) {
        if let Some(sentence) = line.strip_prefix("/// ") {
            meaning.push(sentence);
        } else if let Some(title) = line.strip_prefix("// ") {
            text += &format!("\n## {title}\n\n| Reason | Meaning |\n|---|---|\n");
        } else if let Some(reason) = line.strip_suffix(',') {
            assert!(!meaning.is_empty(), "{reason} needs a doc comment");
            text += &format!("| `{reason}` | {} |\n", std::mem::take(&mut meaning).join(" "));
        }
    }
    assert_generated("docs/reference/reasons.md", &text);
}
