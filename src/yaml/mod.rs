//! YAML as Kubernetes' own programs read it, which is YAML 1.1 with the habits of their Go library.
//!
//! No error quotes the text, which may hold a credential.

mod scalar;

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{ErrorKind, Event, Marker, Options, Parser, ScalarStyle, ScanError};

const MAX_DEPTH: usize = 120;
/// What anchors and aliases together may copy, in bytes of memory.
const MAX_COPIED: usize = 32 << 20;
/// Each respelling reads the text again. In bytes.
const MAX_READ_AGAIN: usize = 16 << 20;
/// Events of the parser in one text, which are about as many as its keys and values.
const MAX_EVENTS: usize = 500_000;
/// In one text.
const MAX_DUPLICATES: usize = 100;
const MAX_KEY_IN_PATH: usize = 253;

#[derive(Debug, Default)]
pub struct Document {
    pub value: Value,
    /// The paths of the first keys that were given twice. The last value counts.
    pub duplicates: Vec<String>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{problem} (line {line}, column {column})")]
pub struct Error {
    pub line: usize,
    pub column: usize,
    pub problem: String,
}

impl Error {
    fn at(place: &Marker, problem: String) -> Self {
        Self { line: place.line(), column: place.col() + 1, problem }
    }
}

/// YAML that [`documents`] reads back as `value`.
pub fn text(value: &Value) -> String {
    serde_saphyr::to_string(value).unwrap_or_else(|_| value.to_string())
}

pub fn documents(text: &str) -> Result<Vec<Document>, Error> {
    let (mut text, mut read_again) = (Cow::Borrowed(text), 0);
    loop {
        let error = match read(&text) {
            Ok(outcome) => return outcome,
            Err(error) => error,
        };
        read_again += text.len();
        match respelled(&text, &error).filter(|_| read_again <= MAX_READ_AGAIN) {
            Some(next) => text = next.into(),
            None => return Err(Error::at(error.marker(), error.info())),
        }
    }
}

/// The outer error is one of grammar.
fn read(text: &str) -> Result<Result<Vec<Document>, Error>, ScanError> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    let (mut reader, mut documents) = (Reader::default(), Vec::new());
    for event in Parser::new_from_str_with_options(text, options) {
        let (event, span) = event?;
        match reader.take(event) {
            Ok(finished) => documents.extend(finished),
            Err(problem) => return Ok(Err(Error::at(&span.start, problem.to_string()))),
        }
    }
    Ok(Ok(documents))
}

/// The parser keeps to YAML 1.2, which forbids two things that people write for kubectl: `[cat, -]` and `"a"# note`.
fn respelled(text: &str, error: &ScanError) -> Option<String> {
    let (before, after) = text.split_at_checked(error.marker().byte_offset()?)?;
    match error.kind() {
        ErrorKind::PlainScalarStartsWithDashFlowIndicator => Some(format!("{before}'-'{}", after.strip_prefix('-')?)),
        ErrorKind::CommentNotSeparated => Some(format!("{before} #{}", after.strip_prefix('#')?)),
        _ => None,
    }
}

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("it is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("its anchors and aliases come to more than {} MiB", MAX_COPIED >> 20)]
    TooManyCopies,
    #[error("it has more than about {MAX_EVENTS} keys and values")]
    TooLong,
    #[error("an alias stands inside its own anchor")]
    Cycle,
    #[error("a key is null, a list or a map; put it in quotes")]
    BadKey,
    #[error("the value of << must be a map, or a list of maps")]
    BadMerge,
    #[error(transparent)]
    Scalar(#[from] scalar::Error),
}

/// A value, with the measures that bound what aliases make of it.
#[derive(Clone)]
struct Node {
    value: Value,
    bytes: usize,
    height: usize,
}

impl Node {
    fn new(value: Value) -> Self {
        // A map with one entry takes a whole page of a tree.
        let bytes = if value.is_object() { 512 } else { size_of::<Value>() + value.as_str().map_or(0, str::len) };
        Self { value, bytes, height: 0 }
    }
}

enum Key {
    Name(String),
    /// `<<`
    Merge,
}

/// A list or map that has not ended yet.
struct Open {
    node: Node,
    anchor: usize,
    /// The key whose value comes next.
    key: Option<Key>,
}

#[derive(Default)]
struct Reader {
    open: Vec<Open>,
    anchors: HashMap<usize, Node>,
    copied: usize,
    events: usize,
    /// Those of this document, and how many all documents have had.
    duplicates: Vec<String>,
    duplicates_seen: usize,
}

impl Reader {
    /// Returns the document that `event` completes.
    fn take(&mut self, event: Event<'_>) -> Result<Option<Document>, Problem> {
        self.events += 1;
        let (node, anchor) = match event {
            _ if self.events > MAX_EVENTS => return Err(Problem::TooLong),
            Event::SequenceStart(_, anchor, _) => return self.begin(Value::Array(Vec::new()), anchor),
            Event::MappingStart(_, anchor, _) => return self.begin(Value::Object(Map::new()), anchor),
            Event::SequenceEnd | Event::MappingEnd => match self.open.pop() {
                Some(Open { node, anchor, .. }) => (node, anchor),
                None => return Ok(None),
            },
            Event::Scalar(text, style, anchor, tag) => {
                let is_plain = style == ScalarStyle::Plain;
                if let Some(map) = self.open.last_mut().filter(|it| it.node.value.is_object() && it.key.is_none())
                    && is_plain
                    && tag.is_none()
                    && text == "<<"
                {
                    map.key = Some(Key::Merge);
                    return Ok(None);
                }
                (Node::new(scalar::resolve(&text, is_plain, tag.as_deref())?), anchor)
            }
            Event::Alias(anchor) => {
                let node = self.anchors.get(&anchor).ok_or(Problem::Cycle)?;
                (copy(node, &mut self.copied)?, 0)
            }
            _ => return Ok(None),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, copy(&node, &mut self.copied)?);
        }
        self.place(node)
    }

    fn begin(&mut self, empty: Value, anchor: usize) -> Result<Option<Document>, Problem> {
        self.open.push(Open { node: Node::new(empty), anchor, key: None });
        if self.open.len() > MAX_DEPTH { Err(Problem::TooDeep) } else { Ok(None) }
    }

    fn place(&mut self, Node { value, bytes, height }: Node) -> Result<Option<Document>, Problem> {
        if self.open.len() + height > MAX_DEPTH {
            return Err(Problem::TooDeep);
        }
        if let Some(Open { node, key: Some(Key::Name(name)), .. }) = self.open.last()
            && node.value.get(name).is_some()
            && self.duplicates_seen < MAX_DUPLICATES
        {
            self.duplicates_seen += 1;
            self.duplicates.push(self.path());
        }
        let Some(Open { node: parent, key, .. }) = self.open.last_mut() else {
            return Ok(Some(Document { value, duplicates: std::mem::take(&mut self.duplicates) }));
        };
        (parent.bytes, parent.height) = (parent.bytes + bytes, parent.height.max(height + 1));
        match (&mut parent.value, key.take()) {
            (Value::Array(items), _) => items.push(value),
            (Value::Object(fields), Some(Key::Name(name))) => drop(fields.insert(name, value)),
            (Value::Object(fields), Some(Key::Merge)) => merge(fields, value)?,
            _ => *key = Some(Key::Name(name_of(value)?)),
        }
        Ok(None)
    }

    /// Of the value that comes next, such as `spec.list[0].name`.
    fn path(&self) -> String {
        let step = |open: &Open| match (&open.node.value, &open.key) {
            (Value::Array(items), _) => format!("[{}]", items.len()),
            (_, Some(Key::Name(name))) => format!(".{}", &name[..name.floor_char_boundary(MAX_KEY_IN_PATH)]),
            _ => String::new(),
        };
        let path: String = self.open.iter().map(step).collect();
        path.strip_prefix('.').unwrap_or(&path).to_owned()
    }
}

fn copy(node: &Node, copied: &mut usize) -> Result<Node, Problem> {
    *copied += node.bytes;
    (*copied <= MAX_COPIED).then(|| node.clone()).ok_or(Problem::TooManyCopies)
}

/// Unlike YAML's own rule, what is merged also replaces the keys that stand before it.
fn merge(fields: &mut Map<String, Value>, merged: Value) -> Result<(), Problem> {
    let maps = if let Value::Array(maps) = merged { maps } else { vec![merged] };
    for map in maps.into_iter().rev() {
        let Value::Object(map) = map else { return Err(Problem::BadMerge) };
        fields.extend(map);
    }
    Ok(())
}

fn name_of(key: Value) -> Result<String, Problem> {
    match key {
        Value::String(name) => Ok(name),
        Value::Bool(_) | Value::Number(_) => Ok(key.to_string()),
        _ => Err(Problem::BadKey),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_written_string_stays_a_string() {
        let long = "a  long line ".repeat(20);
        for word in
            ["y", "On", "~", "012", "1_000", "0o7", "0b1", "1e3", ".5", "+.inf", "<<", "", " a", "a\n", "a: #", &long]
        {
            let value = Value::from_iter([("key", word)]);
            assert_eq!(documents(&text(&value)).unwrap()[0].value, value);
        }
    }

    #[test]
    fn a_repeated_key_takes_its_last_value_and_is_noted() {
        let read = documents("spec:\n  list:\n  - {a: 1, a: 2}\n---\n{on: 1, 'true': 2}").unwrap();
        assert_eq!(json!([read[0].value, read[1].value]), json!([{"spec": {"list": [{"a": 2}]}}, {"true": 2}]));
        assert_eq!([&read[0].duplicates[..], &read[1].duplicates].concat(), ["spec.list[0].a", "true"]);
        let many = documents(&"---\n{a, a, a}\n".repeat(MAX_DUPLICATES)).unwrap();
        assert_eq!(many.iter().map(|document| document.duplicates.len()).sum::<usize>(), MAX_DUPLICATES);
    }

    #[test]
    fn a_refusal_names_its_cause_and_line_but_no_value() {
        let deepening: String = (1..200).map(|n| format!("k{n}: &k{n} [*k{}]\n", n - 1)).collect();
        let doubling: String = (1..40).map(|n| format!("k{n}: &k{n} [*k{0}, *k{0}]\n", n - 1)).collect();
        for (text, expected) in [
            ("a: 1\nb: [\"s3cret]".to_owned(), "line 2"),
            ("a: 1\nb: *s3cret".to_owned(), "unknown anchor (line 2, column 4)"),
            ("a: &s3cret [*s3cret]".to_owned(), "inside its own anchor"),
            ("a: !!int s3cret".to_owned(), "does not match its tag"),
            ("a: .inf".to_owned(), "put it in quotes"),
            ("{[s3cret]: 1}".to_owned(), "a key is null, a list or a map"),
            ("<<: s3cret".to_owned(), "must be a map"),
            ("- {a}\n".repeat(MAX_EVENTS / 4), "keys and values"),
            ("- ".repeat(200), "levels deep"),
            (format!("k0: &k0 x\n{deepening}"), "levels deep"),
            (format!("k0: &k0 x\n{doubling}"), "32 MiB"),
        ] {
            let message = documents(&text).unwrap_err().to_string();
            assert!(message.contains(expected) && !message.contains("s3cret"), "{text}: {message}");
        }
    }
}
