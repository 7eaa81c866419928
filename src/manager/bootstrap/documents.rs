//! From the text of a manifest to its objects.

use serde_json::Value;

use super::template::{Rendered, Variables};
use crate::telemetry::redact;

const MAX_OBJECTS: usize = 2000;
/// What `kubectl get -o yaml` prints but an apply must not carry.
const SERVER_FIELDS: [&str; 6] =
    ["resourceVersion", "uid", "managedFields", "creationTimestamp", "generation", "selfLink"];

/// One object to apply.
#[derive(Debug, PartialEq)]
pub struct Object {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub body: Value,
    /// Which document it came from, counting from 1 those that are not empty.
    pub document: usize,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("document {document}, line {line}: {problem}")]
pub struct Broken {
    pub document: usize,
    /// In the whole text, as it was written.
    pub line: usize,
    pub problem: String,
}

/// Without `variables`, the text is no template.
pub fn read(text: &str, variables: Option<&Variables>) -> Result<Vec<Object>, Broken> {
    // YAML allows a byte order mark before each document, where files that were joined have one.
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let text: String = text.split_inclusive('\n').map(|line| line.trim_start_matches('\u{feff}')).collect();
    let mut rendered = match variables {
        None => Rendered::verbatim(&text),
        Some(variables) => variables.render_yaml(&text).map_err(|error| {
            let document = split(&text).iter().filter(|(first_line, _)| *first_line <= error.line).count().max(1);
            Broken { document, line: error.line, problem: error.message }
        })?,
    };
    let (mut objects, mut document) = (Vec::new(), 0);
    for (first_line, text) in split(&rendered.text) {
        for parsed in parse(&text) {
            document += 1;
            let outcome = parsed.and_then(|(line, value)| {
                let value = rendered.fill(value).map_err(|problem| (line, problem.to_owned()))?;
                flatten(value, document, &mut objects).map_err(|problem| (line, problem))
            });
            if let Err((line, problem)) = outcome {
                return Err(Broken { document, line: rendered.source_line(first_line + line - 1), problem });
            }
        }
    }
    Ok(objects)
}

/// The documents that hold more than comments, each from its first such line, with that line's number.
fn split(text: &str) -> Vec<(usize, String)> {
    let mut documents: Vec<(usize, String)> = Vec::new();
    let mut open = false;
    for (index, mut line) in text.split_inclusive('\n').enumerate() {
        let after_marker = line.strip_prefix("---").or(line.strip_prefix("..."));
        if let Some(rest) = after_marker.filter(|rest| rest.chars().next().is_none_or(char::is_whitespace)) {
            (open, line) = (false, rest.trim_start());
        }
        match documents.last_mut() {
            Some((_, document)) if open => document.push_str(line),
            _ if line.trim().is_empty() || line.trim_start().starts_with('#') || line.starts_with('%') => {}
            _ => {
                documents.push((index + 1, line.to_owned()));
                open = true;
            }
        }
    }
    documents
}

/// A value or a problem, each with its line in the document.
type Parsed = Result<(usize, Value), (usize, String)>;

/// One YAML document, or JSON values one after the other.
fn parse(text: &str) -> Vec<Parsed> {
    let (mut stream, mut values) = (serde_json::Deserializer::from_str(text).into_iter::<Value>(), Vec::new());
    let (mut line, mut counted) = (1, 0);
    while text.trim_start().starts_with(['{', '[']) {
        let start = text.len() - text[stream.byte_offset()..].trim_start().len();
        (line, counted) = (line + text[counted..start].matches('\n').count(), start);
        match stream.next() {
            None => return values,
            Some(Ok(value)) => values.push(Ok((line, value))),
            // YAML's flow style starts the same way, and a comment may follow JSON.
            Some(Err(_)) if values.is_empty() || (values.len() == 1 && text[start..].starts_with('#')) => break,
            Some(Err(error)) => {
                values.push(Err((error.line(), without_position(&error.to_string()))));
                return values;
            }
        }
    }
    // kubectl reads 0644 as octal.
    let options = serde_saphyr::options! { legacy_octal_numbers: true, with_snippet: false };
    vec![serde_saphyr::from_str_with_options(text, options).map(|value| (1, value)).map_err(|error| {
        let line = error.location().map_or(1, |location| location.line() as usize);
        (line.clamp(1, text.lines().count().max(1)), without_position(&redact::yaml(&error)))
    })]
}

/// A parser's position is within one document of the rendered text, and would mislead.
fn without_position(message: &str) -> String {
    message.rsplit_once(" at line ").map_or(message, |(message, _)| message).to_owned()
}

fn flatten(mut value: Value, document: usize, objects: &mut Vec<Object>) -> Result<(), String> {
    let is_list = value["kind"].as_str().is_some_and(|kind| kind.ends_with("List")) && value.get("items").is_some();
    match value {
        Value::Null => Ok(()),
        Value::Array(items) => items.into_iter().enumerate().try_for_each(|(index, item)| {
            flatten(item, document, objects).map_err(|problem| format!("item {}: {problem}", index + 1))
        }),
        Value::Object(_) if is_list => flatten(value["items"].take(), document, objects),
        Value::Object(_) if objects.len() == MAX_OBJECTS => Err(format!("more than {MAX_OBJECTS} objects")),
        Value::Object(_) => {
            let (api_version, kind) = (required(&value, "/apiVersion")?, required(&value, "/kind")?);
            let name = required(&value, "/metadata/name")?;
            if let Some(metadata) = value["metadata"].as_object_mut() {
                metadata.retain(|field, _| !SERVER_FIELDS.contains(&field.as_str()));
            }
            objects.push(Object { api_version, kind, name, body: value, document });
            Ok(())
        }
        _ => Err("expected a Kubernetes object, with apiVersion and kind".to_owned()),
    }
}

fn required(object: &Value, pointer: &str) -> Result<String, String> {
    let field = pointer[1..].replace('/', ".");
    match object.pointer(pointer) {
        Some(Value::String(text)) if !text.is_empty() => Ok(text.clone()),
        None | Some(Value::Null | Value::String(_)) => Err(format!("{field} is missing")),
        Some(_) => Err(format!("{field} must be a string; put it in quotes")),
    }
}

#[cfg(test)]
mod tests;
