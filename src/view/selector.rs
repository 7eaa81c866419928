//! Label and field selectors, in the grammar of the query string.

use super::labels::mark;
use super::object::Object;
use crate::api::kinds::Kind;

/// Bounds the work that one request can ask for on every object.
const MAX_TERMS: usize = 256;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SelectorError {
    #[error("unable to parse requirement: found {found:?}, expected: {expected}")]
    Syntax { found: String, expected: &'static str },
    #[error("unable to parse requirement: {0:?} is not a valid label key")]
    Key(String),
    #[error("unable to parse requirement: {0:?} is not a valid label value")]
    Value(String),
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
    /// The marks that the labels of every match have.
    marks: u64,
}

#[derive(Clone, Debug, PartialEq)]
enum Test {
    Exists,
    Absent,
    In(Vec<String>),
    NotIn(Vec<String>),
    Above(i64),
    Below(i64),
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
        let labels = parse_labels(labels)?;
        let marks = labels.iter().fold(0, |marks, (key, test)| match test {
            Test::In(values) if values.len() == 1 => marks | mark(key, &values[0]),
            _ => marks,
        });
        let selector = Self { labels, fields: parse_fields(kind, fields)?, marks };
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

    pub fn matches(&self, object: &Object) -> bool {
        object.label_marks & self.marks == self.marks
            && self.labels.iter().all(|(key, test)| test.passes(object.labels.get(key)))
            && self.fields.iter().all(|term| (term.field.of(object) == term.value) == term.equal)
    }
}

impl Test {
    fn passes(&self, value: Option<&str>) -> bool {
        let among = |values: &[String]| value.is_some_and(|value| values.iter().any(|listed| listed == value));
        let number = || value.and_then(|value| value.parse::<i64>().ok());
        match self {
            Self::Exists => value.is_some(),
            Self::Absent => value.is_none(),
            Self::In(values) => among(values),
            Self::NotIn(values) => !among(values),
            Self::Above(bound) => number().is_some_and(|number| number > *bound),
            Self::Below(bound) => number().is_some_and(|number| number < *bound),
        }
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

const SPACE: [char; 4] = [' ', '\t', '\r', '\n'];
const SYMBOLS: [char; 7] = ['=', '!', '(', ')', ',', '>', '<'];

/// The unread rest of a label selector.
struct Tokens<'a>(&'a str);

impl<'a> Tokens<'a> {
    /// Empty at the end.
    fn peek(&self) -> &'a str {
        let rest = self.0.trim_start_matches(SPACE);
        let length = match rest.find(|c| SPACE.contains(&c) || SYMBOLS.contains(&c)) {
            Some(0) if rest.starts_with("==") || rest.starts_with("!=") => 2,
            Some(0) => 1,
            word => word.unwrap_or(rest.len()),
        };
        &rest[..length]
    }

    fn next(&mut self) -> &'a str {
        let token = self.peek();
        self.0 = &self.0.trim_start_matches(SPACE)[token.len()..];
        token
    }

    fn eat(&mut self, token: &str) -> bool {
        self.peek() == token && self.next() == token
    }

    fn unexpected(&self, expected: &'static str) -> SelectorError {
        SelectorError::Syntax { found: self.peek().to_owned(), expected }
    }

    /// The next token if it is a word, else the empty string.
    fn word(&mut self) -> &'a str {
        if self.peek().starts_with(SYMBOLS) { "" } else { self.next() }
    }

    fn key(&mut self) -> Result<String, SelectorError> {
        match self.word() {
            "" => Err(self.unexpected("identifier")),
            key if is_label_key(key) => Ok(key.to_owned()),
            key => Err(SelectorError::Key(key.to_owned())),
        }
    }

    fn value(&mut self) -> Result<String, SelectorError> {
        match self.word() {
            value if value.is_empty() || is_label_word(value) => Ok(value.to_owned()),
            value => Err(SelectorError::Value(value.to_owned())),
        }
    }

    fn number(&mut self) -> Result<i64, SelectorError> {
        self.value()?.parse().map_err(|_| self.unexpected("an integer after '>' or '<'"))
    }

    fn set(&mut self) -> Result<Vec<String>, SelectorError> {
        if !self.eat("(") {
            return Err(self.unexpected("'('"));
        }
        let mut values = vec![self.value()?];
        while self.eat(",") {
            values.push(self.value()?);
        }
        if self.eat(")") { Ok(values) } else { Err(self.unexpected("',' or ')'")) }
    }

    fn requirement(&mut self) -> Result<(String, Test), SelectorError> {
        if self.eat("!") {
            return Ok((self.key()?, Test::Absent));
        }
        let key = self.key()?;
        let test = match self.peek() {
            "" | "," => Test::Exists,
            _ if self.eat("=") || self.eat("==") => Test::In(vec![self.value()?]),
            _ if self.eat("!=") => Test::NotIn(vec![self.value()?]),
            _ if self.eat("in") => Test::In(self.set()?),
            _ if self.eat("notin") => Test::NotIn(self.set()?),
            _ if self.eat(">") => Test::Above(self.number()?),
            _ if self.eat("<") => Test::Below(self.number()?),
            _ => return Err(self.unexpected("in, notin, =, ==, !=, >, <")),
        };
        Ok((key, test))
    }
}

fn parse_labels(text: &str) -> Result<Vec<(String, Test)>, SelectorError> {
    let mut tokens = Tokens(text);
    if tokens.peek().is_empty() {
        return Ok(Vec::new());
    }
    let mut requirements = vec![tokens.requirement()?];
    while tokens.eat(",") {
        requirements.push(tokens.requirement()?);
    }
    if tokens.peek().is_empty() { Ok(requirements) } else { Err(tokens.unexpected("',' or 'end of string'")) }
}

fn is_label_word(word: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    word.len() <= 63
        && word.starts_with(alphanumeric)
        && word.ends_with(alphanumeric)
        && word.chars().all(|c| alphanumeric(c) || "-_.".contains(c))
}

fn is_label_key(key: &str) -> bool {
    match key.split_once('/') {
        Some((prefix, name)) => {
            prefix.len() <= 253 && prefix.split('.').all(crate::api::names::is_dns_label) && is_label_word(name)
        }
        None => is_label_word(key),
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

    fn passes(selector: &str, value: Option<&str>) -> bool {
        parse_labels(selector).unwrap().iter().all(|(_, test)| test.passes(value))
    }

    #[test]
    fn every_operator_means_what_it_does_in_kubernetes() {
        // For a label that is absent, empty, "5" and "x".
        for (selector, expected) in [
            ("", [true, true, true, true]),
            ("a", [false, true, true, true]),
            (" ! a ", [true, false, false, false]),
            ("a=", [false, true, false, false]),
            ("a==x", [false, false, false, true]),
            ("a!=x", [true, true, true, false]),
            ("a in (x, 5)", [false, false, true, true]),
            ("a in ()", [false, true, false, false]),
            ("a notin (x,)", [true, false, true, false]),
            ("a>4,a<6", [false, false, true, false]),
            ("in in (in,x)", [false, false, false, true]),
        ] {
            assert_eq!(
                [None, Some(""), Some("5"), Some("x")].map(|value| passes(selector, value)),
                expected,
                "{selector}"
            );
        }
    }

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
        fn a_printed_set_parses_back(key in "[a-z]{1,5}(/[A-Z]x)?", values in prop::collection::vec("([a-z][-_.]?[0-9])?", 1..5), gap in " {0,2}") {
            let text = format!("{gap}{key} notin{gap}({}{gap})", values.join(&format!("{gap},{gap}")));
            prop_assert_eq!(parse_labels(&text), Ok(vec![(key, Test::NotIn(values))]));
        }

        #[test]
        fn an_escaped_field_value_parses_back(value in r"[a,=\\é ]{0,8}") {
            let escaped = value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
            let selector = Selector::parse(Kind::ControlPlane, "", &format!("spec.member!=m,metadata.name=={escaped}")).unwrap();
            prop_assert_eq!(selector.name(), Some(value.as_str()));
        }

        #[test]
        fn outer_spaces_never_change_a_label_selector(text in "[ain=!(),<>1/é ]{0,12}") {
            prop_assert_eq!(parse_labels(&text), parse_labels(&format!(" {text}\t")));
        }
    }
}
