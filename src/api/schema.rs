//! Reads a CRD's schema.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps, JSONSchemaPropsOrArray,
};

/// The schema of the CRD's one version.
pub fn of(crd: CustomResourceDefinition) -> JSONSchemaProps {
    crd.spec.versions.into_iter().find_map(|version| version.schema?.open_api_v3_schema).unwrap_or_default()
}

/// The schema of a list's items.
pub fn item(list: &JSONSchemaProps) -> Option<&JSONSchemaProps> {
    match list.items.as_ref()? {
        JSONSchemaPropsOrArray::Schema(item) => Some(item),
        JSONSchemaPropsOrArray::Schemas(_) => None,
    }
}
