//! Label and field selectors, in the grammar of the query string.

use super::labels;
use super::object::Object;
use crate::api::kinds::Kind;
use crate::api::label_query::{self, Test};

/// Bounds the work that one request can ask for on every object.
const MAX_TERMS: usize = 256;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SelectorError {
    #[error(transparent)]
    Label(#[from] label_query::Error),
    #[error("invalid selector: can't understand {0:?}")]
    FieldTerm(String),
    #[error("field label not supported: {0}")]
    Field(String),
    #[error("a selector may have at most {MAX_TERMS} terms")]
    TooLong,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selector {
    labels: Vec<(String, Test)>,
    fields: Vec<FieldTerm>,
}

#[derive(Clone, Debug, PartialEq)]
struct FieldTerm {
    field: Field,
    value: String,
    equal: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Field {
    Name,
    Namespace,
    Member,
    Version,
}

impl Selector {
    pub fn parse(kind: Kind, labels: &str, fields: &str) -> Result<Self, SelectorError> {
        let selector = Self { labels: label_query::parse(labels)?, fields: parse_fields(kind, fields)? };
        if selector.labels.len() + selector.fields.len() > MAX_TERMS {
            Err(SelectorError::TooLong)
        } else {
            Ok(selector)
        }
    }

    pub fn named(mut self, name: &str) -> Self {
        self.fields.push(FieldTerm { field: Field::Name, value: name.to_owned(), equal: true });
        self
    }

    pub fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.fields.is_empty()
    }

    /// The one name that can match.
    pub fn name(&self) -> Option<&str> {
        self.required(Field::Name)
    }

    /// The one namespace that can match.
    pub fn namespace(&self) -> Option<&str> {
        self.required(Field::Namespace)
    }

    fn required(&self, field: Field) -> Option<&str> {
        self.fields.iter().find(|term| term.field == field && term.equal).map(|term| term.value.as_str())
    }

    /// The hashes of the labels that every match has.
    pub(super) fn required_labels(&self) -> impl Iterator<Item = u32> {
        self.labels.iter().filter_map(|(key, test)| match test {
            Test::In(values) if values.len() == 1 => Some(labels::hash(key, &values[0])),
            _ => None,
        })
    }

    pub fn matches(&self, object: &Object) -> bool {
        self.labels.iter().all(|(key, test)| test.passes(object.labels.get(key)))
            && self.fields.iter().all(|term| (term.field.of(object) == term.value) == term.equal)
    }
}

impl Field {
    fn of(self, object: &Object) -> &str {
        match self {
            Self::Name => object.key.name(),
            Self::Namespace => object.key.namespace(),
            Self::Member => object.member(),
            Self::Version => &object.spec_version,
        }
    }
}

fn parse_fields(kind: Kind, text: &str) -> Result<Vec<FieldTerm>, SelectorError> {
    let mut escaped = false;
    let at_plain_comma = |c: char| {
        let splits = c == ',' && !escaped;
        escaped = c == '\\' && !escaped;
        splits
    };
    text.split(at_plain_comma).filter(|term| !term.is_empty()).map(|term| parse_field_term(kind, term)).collect()
}

fn parse_field_term(kind: Kind, term: &str) -> Result<FieldTerm, SelectorError> {
    let malformed = || SelectorError::FieldTerm(term.to_owned());
    let (left, right) = term.split_once('=').ok_or_else(malformed)?;
    let (path, value, equal) = match left.strip_suffix('!') {
        Some(path) => (path, right, false),
        None => (left, right.strip_prefix('=').unwrap_or(right), true),
    };
    let offered = kind.info().selectable.contains(&path);
    let field = match path {
        "metadata.name" => Field::Name,
        "metadata.namespace" if kind.info().namespaced => Field::Namespace,
        "spec.member" if offered => Field::Member,
        "spec.version" if offered => Field::Version,
        _ => return Err(SelectorError::Field(path.to_owned())),
    };
    Ok(FieldTerm { field, value: unescape(value).ok_or_else(malformed)?, equal })
}

fn unescape(value: &str) -> Option<String> {
    let mut chars = value.chars();
    std::iter::from_fn(|| {
        chars.next().map(|c| match c {
            '\\' => chars.next().filter(|escaped| "\\,=".contains(*escaped)),
            '=' => None,
            c => Some(c),
        })
    })
    .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn mistakes_are_refused() {
        for labels in
            ["a,", ",a", "a b", "a in x", "a in (x", "!a=b", "a>x", "a=b=c", "-a", "a=-", "A/b", "a/b/c", "=x"]
        {
            assert!(Selector::parse(Kind::Project, labels, "").is_err(), "{labels}");
        }
        for fields in ["metadata.name", "spec.version=1", "metadata.name=a=b", r"metadata.name=a\b", "x=y"] {
            assert!(Selector::parse(Kind::Project, "", fields).is_err(), "{fields}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn an_escaped_field_value_parses_back(value in r"[a,=\\é ]{0,8}") {
            let escaped = value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
            let selector = Selector::parse(Kind::ControlPlane, "", &format!("spec.member!=m,metadata.name=={escaped}")).unwrap();
            prop_assert_eq!(selector.name(), Some(value.as_str()));
        }
    }
}
