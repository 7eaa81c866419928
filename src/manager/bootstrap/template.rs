//! Templates over a control plane and its project.
//!
//! In a manifest, a string is rendered as a placeholder and put in after the YAML is parsed, so no
//! value can change the structure around it.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::ResourceExt;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Serde, ValueKind};
use minijinja::{Environment, Error, ErrorKind, OutputSpan, OutputSpanKind, UndefinedBehavior};
use parking_lot::Mutex;
use serde_json::{Map, Value};

use crate::api::control_plane::LocalControlPlane;
use crate::api::identity::first_uid;
use crate::api::project::LocalProject;
use crate::api::project_move::PROTECTED;
use crate::reconcile::manifest::to_json;

/// About as many steps, or 64 bytes for each. It stops most runaway templates with a line number; the renderer's
/// limits stop the rest.
const FUEL: u64 = 250_000;
/// For one string of a Job, which has many.
const TEXT_FUEL: u64 = 20_000;
/// The most that values may add to one manifest, in bytes.
const MAX_VALUES: usize = 8 << 20;
const INDEX_DIGITS: usize = 6;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct TemplateError {
    pub line: usize,
    pub message: String,
}

/// What a template can read.
pub struct Variables(minijinja::Value);

/// The variables of a control plane, as JSON.
pub fn variables(plane: &LocalControlPlane, project: &LocalProject) -> Value {
    let mut spec = plane.spec.clone();
    // While an upgrade waits, manifests go to the version that runs, not to the one that was asked for.
    if let Some(running) = plane.status.as_ref().and_then(|status| status.version.clone()) {
        spec.version = running;
    }
    let control_plane = [("metadata", metadata(plane)), ("spec", to_json(&spec)), ("status", to_json(&plane.status))];
    let project = [("metadata", metadata(project)), ("spec", to_json(&project.spec))];
    Value::from_iter([("controlPlane", Value::from_iter(control_plane)), ("project", Value::from_iter(project))])
}

impl Variables {
    pub fn of(variables: Value) -> Self {
        Self(Serde(variables).into())
    }

    /// Renders text that is used as one string. Where the kubelet `expands` it, no value can name a variable.
    pub fn render_text(&self, source: &str, expands: bool) -> Result<String, TemplateError> {
        let mut environment = environment(source)?;
        environment.set_fuel(Some(TEXT_FUEL));
        let dollar: &'static str = if expands { "$$" } else { "$" };
        environment.set_formatter(move |out, _, value| Ok(out.write_str(&scalar(value)?.replace('$', dollar))?));
        environment.render_str(source, self.0.clone()).map_err(|error| explain(&error, source))
    }

    pub fn render_yaml(&self, source: &str) -> Result<Rendered, TemplateError> {
        let marker = format!("v{:016x}", rand::random::<u64>());
        let values = Arc::new(Mutex::new(Vec::new()));
        let mut environment = environment(source)?;
        let (prefix, kept, room) = (marker.clone(), values.clone(), Mutex::new(MAX_VALUES));
        environment.set_formatter(move |out, _, value| {
            let text = scalar(value)?;
            if value.kind() != ValueKind::String {
                return Ok(out.write_str(&text)?);
            }
            spend(&mut room.lock(), text.len()).map_err(invalid)?;
            let mut kept = kept.lock();
            write!(out, "{prefix}{:0INDEX_DIGITS$}", kept.len())?;
            kept.push(text);
            Ok(())
        });
        let template = environment.template_from_str(source);
        let rendered = template.and_then(|template| template.render_with_spans(self.0.clone()));
        let (text, spans) = rendered.map_err(|error| explain(&error, source))?;
        let values = std::mem::take(&mut *values.lock());
        if text.matches(&marker).count() != values.len() {
            // The block would work on placeholders, not on the values.
            let line = source.find("endset").or(source.find("endfilter")).map_or(1, |at| line_at(source, at));
            return Err(TemplateError { line, message: "a set or filter block cannot hold a value".to_owned() });
        }
        Ok(Rendered { source: source.to_owned(), text, spans, marker, values, room: MAX_VALUES })
    }
}

/// A move changes none of it.
fn metadata(object: &impl ResourceExt) -> Value {
    let mut annotations = object.annotations().clone();
    annotations.retain(|key, _| !PROTECTED.contains(&key.as_str()));
    Value::from_iter([
        ("name", object.name_any().into()),
        ("namespace", object.namespace().into()),
        ("uid", object.uid().map(|_| first_uid(object)).into()),
        ("labels", to_json(object.labels())),
        ("annotations", to_json(&annotations)),
    ])
}

fn environment(source: &str) -> Result<Environment<'static>, TemplateError> {
    let mut environment = Environment::new();
    // Comments are off: `{#` also starts a shell's `${#list[@]}`, and all up to the next `#}` would be dropped.
    let never = format!("<{:032x}", rand::random::<u128>());
    let syntax = SyntaxConfig::builder().keep_trailing_newline(true).comment_delimiters(never, ">").build();
    environment.set_syntax(syntax.map_err(|error| explain(&error, source))?);
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_fuel(Some(FUEL));
    environment.set_debug(true);
    environment.add_filter("b64encode", |text: &str| BASE64_STANDARD.encode(text));
    Ok(environment)
}

fn scalar(value: &minijinja::Value) -> Result<String, Error> {
    match value.kind() {
        ValueKind::String | ValueKind::Number => Ok(value.to_string()),
        ValueKind::Bool => Ok(value.is_true().to_string()),
        ValueKind::Undefined => Err(ErrorKind::UndefinedError.into()),
        ValueKind::None => Err(invalid("the value is null")),
        _ => Err(invalid("a list or map cannot be inserted; loop over it, or use the filter tojson")),
    }
}

fn invalid(message: &'static str) -> Error {
    Error::new(ErrorKind::InvalidOperation, message)
}

fn spend(room: &mut usize, bytes: usize) -> Result<(), &'static str> {
    *room = room.checked_sub(bytes).ok_or("the values come to more than 8 MiB")?;
    Ok(())
}

fn explain(error: &Error, source: &str) -> TemplateError {
    let place = error.range().and_then(|range| source.get(range)).unwrap_or_default();
    let message = match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => "the template takes too long or makes too much".to_owned(),
        (kind, Some(detail)) => format!("{kind}: {detail}"),
        (kind, None) => format!("{kind}: {}", &place[..place.floor_char_boundary(100)]),
    };
    TemplateError { line: error.line().unwrap_or(1), message }
}

fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
}

/// YAML with placeholders, and the values for them.
#[derive(Default)]
pub struct Rendered {
    pub text: String,
    source: String,
    spans: Vec<OutputSpan>,
    marker: String,
    values: Vec<String>,
    room: usize,
}

impl Rendered {
    /// Text that is no template.
    pub fn verbatim(text: &str) -> Self {
        Self { text: text.to_owned(), ..Self::default() }
    }

    /// The line of the template that made this line of the text. Both count from 1.
    pub fn source_line(&self, line: usize) -> usize {
        let offset: usize = self.text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
        let span = self.spans.iter().find(|span| span.output_range().contains(&offset));
        span.map_or(line, |span| {
            let into = if span.kind() == OutputSpanKind::Raw { offset - span.output_range().start } else { 0 };
            line_at(&self.source, span.source_range().start + into)
        })
    }

    /// Puts the values into a document that was parsed from the text.
    pub fn fill(&mut self, document: Value) -> Result<Value, &'static str> {
        Ok(match document {
            _ if self.values.is_empty() => document,
            Value::String(text) => Value::String(self.fill_text(&text)?),
            Value::Array(items) => items.into_iter().map(|item| self.fill(item)).collect::<Result<_, _>>()?,
            Value::Object(fields) => {
                let mut filled = Map::new();
                for (key, value) in fields {
                    if filled.insert(self.fill_text(&key)?, self.fill(value)?).is_some() {
                        return Err("a value makes two keys of a mapping the same");
                    }
                }
                Value::Object(filled)
            }
            other => other,
        })
    }

    fn fill_text(&mut self, text: &str) -> Result<String, &'static str> {
        let mut pieces = text.split(&self.marker);
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let found = piece.split_at_checked(INDEX_DIGITS);
            let found = found.and_then(|(index, rest)| Some((self.values.get(index.parse::<usize>().ok()?)?, rest)));
            let (value, rest) = found.ok_or("a value was cut apart")?;
            // YAML aliases can repeat a placeholder.
            spend(&mut self.room, value.len())?;
            filled.extend([value, rest]);
        }
        Ok(filled)
    }
}
