//! Renders the Go SDK's structs from the Rust types, and checks that the committed file is current.

use std::collections::{BTreeMap, BTreeSet};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::Value;

use super::{backup, bootstrap, control_plane, member, project};

const META: &str = "metav1 \"k8s.io/apimachinery/pkg/apis/meta/v1\"";
const RUNTIME: &str = "\"k8s.io/apimachinery/pkg/runtime\"";

#[test]
fn the_go_types_are_current() {
    let mut file = GoFile::default();
    file.kind::<project::ProjectSpec, project::ProjectStatus>("Project");
    file.kind::<control_plane::ControlPlaneSpec, control_plane::ControlPlaneStatus>("ControlPlane");
    file.kind::<bootstrap::BootstrapConfigSpec, bootstrap::BootstrapConfigStatus>("BootstrapConfig");
    file.kind_without_status::<backup::BackupSpec>("Backup");
    file.kind::<member::MemberSpec, member::MemberStatus>("Member");
    crate::golden::assert_generated("sdk/go/fleet/v1alpha1/zz_generated.go", &file.render());
}

#[derive(Default)]
struct GoFile {
    schemas: SchemaGenerator,
    imports: BTreeSet<String>,
    declarations: BTreeMap<String, String>,
}

/// The name of a field of a kind, and what makes its schema.
type Section = (&'static str, fn(&mut SchemaGenerator) -> Schema);

/// A Go type, by how it is copied.
enum GoType {
    Scalar(String),
    Struct(String),
    /// With the function that copies it.
    Collection(String, &'static str),
}

impl GoFile {
    fn kind<Spec: JsonSchema, Status: JsonSchema>(&mut self, kind: &str) {
        self.kind_with(
            kind,
            &[("Spec", SchemaGenerator::subschema_for::<Spec>), ("Status", SchemaGenerator::subschema_for::<Status>)],
        );
    }

    fn kind_without_status<Spec: JsonSchema>(&mut self, kind: &str) {
        self.kind_with(kind, &[("Spec", SchemaGenerator::subschema_for::<Spec>)]);
    }

    fn kind_with(&mut self, kind: &str, sections: &[Section]) {
        let mut object =
            "\tmetav1.TypeMeta `json:\",inline\"`\n\n\tmetav1.ObjectMeta `json:\"metadata,omitzero\"`\n".to_owned();
        let mut parts = vec!["ObjectMeta"];
        for (section, schema) in sections {
            let schema = schema(&mut self.schemas);
            self.go_type(schema.as_value());
            let tag = if *section == "Spec" { "spec" } else { "status,omitzero" };
            object += &format!("\n\t{section} {kind}{section} `json:\"{tag}\"`\n");
            parts.push(section);
        }
        let list = format!(
            "\tmetav1.TypeMeta `json:\",inline\"`\n\n\tmetav1.ListMeta `json:\"metadata,omitzero\"`\n\n\
             \tItems []{kind} `json:\"items\"`\n"
        );
        let copies = |fields: &[&str]| fields.iter().map(|field| copy_struct(field)).collect::<String>();
        let items = "\tout.Items = cloneEach(in.Items)\n";
        for (name, fields, copies) in
            [(kind.to_owned(), object, copies(&parts)), (format!("{kind}List"), list, copies(&["ListMeta"]) + items)]
        {
            let text = format!(
                "// {name} is a kind of the fleet API.\n{}\n// DeepCopyObject implements runtime.Object.\n\
                 func (in *{name}) DeepCopyObject() runtime.Object {{ return in.DeepCopy() }}\n",
                structure(&name, &fields, &copies)
            );
            assert!(self.declarations.insert(name, text).is_none(), "another type is called as the kind {kind}");
        }
    }

    fn go_type(&mut self, schema: &Value) -> GoType {
        if let Some(options) = schema["anyOf"].as_array() {
            return self.go_type(&options[0]);
        }
        if let Some(reference) = schema["$ref"].as_str() {
            return self.named(reference.trim_start_matches("#/$defs/"));
        }
        match schema["type"].as_str().or(schema["type"][0].as_str()) {
            Some("string") => GoType::Scalar("string".into()),
            Some("boolean") => GoType::Scalar("bool".into()),
            Some("integer") if schema["format"] == "int32" => GoType::Scalar("int32".into()),
            Some("integer") => GoType::Scalar("int64".into()),
            Some("array") => match self.go_type(&schema["items"]) {
                GoType::Scalar(item) => GoType::Collection(format!("[]{item}"), "slices.Clone"),
                GoType::Struct(item) => GoType::Collection(format!("[]{item}"), "cloneEach"),
                GoType::Collection(..) => panic!("no Go type for {schema}"),
            },
            Some("object") if schema["additionalProperties"]["items"].is_object() => {
                GoType::Collection("Flags".into(), "maps.Clone")
            }
            _ if schema["x-kubernetes-preserve-unknown-fields"] == true => {
                GoType::Struct("runtime.RawExtension".into())
            }
            _ => panic!("no Go type for {schema}"),
        }
    }

    fn named(&mut self, name: &str) -> GoType {
        match name.split('.').collect::<Vec<_>>()[..] {
            [name @ ("Condition" | "LabelSelector")] | ["io", "k8s", "apimachinery", .., "meta", "v1", name] => {
                return GoType::Struct(format!("metav1.{name}"));
            }
            ["io", "k8s", "api", group, version, name] => {
                self.imports.insert(format!("{group}{version} \"k8s.io/api/{group}/{version}\""));
                return GoType::Struct(format!("{group}{version}.{name}"));
            }
            _ => {}
        }
        assert!(!name.ends_with('2'), "two types are called {name}; rename the new one, or a released one may change");
        let (schema, name) = (self.schemas.definitions()[name].clone(), exported(name));
        let (declaration, go_type) = match (schema["properties"].is_object(), variants(&schema)) {
            (true, _) => (self.declare_struct(&name, &schema), GoType::Struct(name.clone())),
            (false, values) if !values.is_empty() => (enumeration(&name, &values), GoType::Scalar(name.clone())),
            _ => return self.go_type(&schema),
        };
        self.declarations.insert(name, comment(&schema, "") + &declaration);
        go_type
    }

    fn declare_struct(&mut self, name: &str, schema: &Value) -> String {
        let (mut fields, mut copies) = (Vec::new(), String::new());
        for (key, property) in schema["properties"].as_object().into_iter().flatten() {
            let field = exported(key);
            let required = schema["required"].as_array().is_some_and(|keys| keys.contains(&key.as_str().into()));
            let clone_with = |function: &str| format!("\tout.{field} = {function}(in.{field})\n");
            let (go_type, copy) = match self.go_type(property) {
                // Where the zero value differs from the default, only a pointer can ask for it.
                GoType::Scalar(scalar)
                    if !required
                        && matches!(scalar.as_str(), "bool" | "int32" | "int64")
                        && property["default"] != false
                        && property["default"] != 0 =>
                {
                    (format!("*{scalar}"), clone_with("clonePointer"))
                }
                GoType::Scalar(scalar) => (scalar, String::new()),
                GoType::Struct(inner) if required => (inner, copy_struct(&field)),
                GoType::Struct(inner) => (format!("*{inner}"), format!("\tout.{field} = in.{field}.DeepCopy()\n")),
                GoType::Collection(collection, clone) => (collection, clone_with(clone)),
            };
            let omit = if required { "" } else { ",omitempty" };
            fields.push(format!("{}\t{field} {go_type} `json:\"{key}{omit}\"`\n", comment(property, "\t")));
            copies += &copy;
        }
        structure(name, &fields.join("\n"), &copies)
    }

    fn render(self) -> String {
        let imports: String =
            self.imports.iter().map(String::as_str).chain([META, RUNTIME]).map(|line| format!("\t{line}\n")).collect();
        format!(
            "// Code generated from src/api by src/api/go_types.rs. DO NOT EDIT.\n\npackage v1alpha1\n\n\
             import (\n\t\"maps\"\n\t\"slices\"\n\n{imports})\n\n{}",
            self.declarations.into_values().collect::<Vec<_>>().join("\n")
        )
    }
}

fn structure(name: &str, fields: &str, copies: &str) -> String {
    format!(
        "type {name} struct {{\n{fields}}}\n\n\
         // DeepCopyInto copies the receiver into out.\n\
         func (in *{name}) DeepCopyInto(out *{name}) {{\n\t*out = *in\n{copies}}}\n\n\
         // DeepCopy returns a copy that shares nothing with the receiver.\n\
         func (in *{name}) DeepCopy() *{name} {{ return clone(in) }}\n"
    )
}

fn copy_struct(field: &str) -> String {
    format!("\tin.{field}.DeepCopyInto(&out.{field})\n")
}

/// The values of an enum, which schemars lists one by one if any of them has a comment.
fn variants(schema: &Value) -> Vec<&str> {
    let plain = schema["enum"].as_array().into_iter().flatten().chain([&schema["const"]]).filter_map(Value::as_str);
    plain.chain(schema["oneOf"].as_array().into_iter().flatten().flat_map(variants)).collect()
}

fn enumeration(name: &str, values: &[&str]) -> String {
    let constant = |value: &&str| format!("const {name}{} {name} = \"{value}\"\n", exported(value));
    format!("type {name} string\n\n{}", values.iter().map(constant).collect::<String>())
}

fn comment(schema: &Value, indent: &str) -> String {
    let lines = schema["description"].as_str().unwrap_or_default().lines();
    lines.map(|line| format!("{indent}// {line}").trim_end().to_owned() + "\n").collect()
}

/// Go capitalizes initialisms whole.
fn exported(name: &str) -> String {
    let name = String::from_iter(name.split('-').map(|word| word[..1].to_uppercase() + &word[1..]));
    ["Api", "Dns", "Pki", "Uid", "Url"].iter().fold(name, |name, word| name.replace(word, &word.to_uppercase()))
}
