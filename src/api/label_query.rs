//! A label selector in the grammar of the query string.

use super::names::is_dns_label;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("unable to parse requirement: found {found:?}, expected: {expected}")]
    Syntax { found: String, expected: &'static str },
    #[error("unable to parse requirement: {0:?} is not a valid label key")]
    Key(String),
    #[error("unable to parse requirement: {0:?} is not a valid label value")]
    Value(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Test {
    Exists,
    Absent,
    In(Vec<String>),
    NotIn(Vec<String>),
    Above(i64),
    Below(i64),
}

impl Test {
    pub fn passes(&self, value: Option<&str>) -> bool {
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

    fn unexpected(&self, expected: &'static str) -> Error {
        Error::Syntax { found: self.peek().to_owned(), expected }
    }

    /// The next token if it is a word, else the empty string.
    fn word(&mut self) -> &'a str {
        if self.peek().starts_with(SYMBOLS) { "" } else { self.next() }
    }

    fn key(&mut self) -> Result<String, Error> {
        match self.word() {
            "" => Err(self.unexpected("identifier")),
            key if is_label_key(key) => Ok(key.to_owned()),
            key => Err(Error::Key(key.to_owned())),
        }
    }

    fn value(&mut self) -> Result<String, Error> {
        match self.word() {
            value if is_label_value(value) => Ok(value.to_owned()),
            value => Err(Error::Value(value.to_owned())),
        }
    }

    fn number(&mut self) -> Result<i64, Error> {
        self.value()?.parse().map_err(|_| self.unexpected("an integer after '>' or '<'"))
    }

    fn set(&mut self) -> Result<Vec<String>, Error> {
        if !self.eat("(") {
            return Err(self.unexpected("'('"));
        }
        let mut values = vec![self.value()?];
        while self.eat(",") {
            values.push(self.value()?);
        }
        if self.eat(")") { Ok(values) } else { Err(self.unexpected("',' or ')'")) }
    }

    fn requirement(&mut self) -> Result<(String, Test), Error> {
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

pub fn parse(text: &str) -> Result<Vec<(String, Test)>, Error> {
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

/// A parsed selector, for settings and annotations. The empty one matches everything.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct LabelQuery(Vec<(String, Test)>);

impl TryFrom<String> for LabelQuery {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        parse(&text).map(Self)
    }
}

impl LabelQuery {
    pub fn matches(&self, labels: &std::collections::BTreeMap<String, String>) -> bool {
        self.0.iter().all(|(key, test)| test.passes(labels.get(key).map(String::as_str)))
    }
}

pub fn is_label_value(value: &str) -> bool {
    value.is_empty() || is_label_word(value)
}

fn is_label_word(word: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    word.len() <= 63
        && word.starts_with(alphanumeric)
        && word.ends_with(alphanumeric)
        && word.chars().all(|c| alphanumeric(c) || "-_.".contains(c))
}

pub fn is_label_key(key: &str) -> bool {
    match key.split_once('/') {
        Some((prefix, name)) => prefix.len() <= 253 && prefix.split('.').all(is_dns_label) && is_label_word(name),
        None => is_label_word(key),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn passes(selector: &str, value: Option<&str>) -> bool {
        parse(selector).unwrap().iter().all(|(_, test)| test.passes(value))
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

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_printed_set_parses_back(key in "[a-z]{1,5}(/[A-Z]x)?", values in prop::collection::vec("([a-z][-_.]?[0-9])?", 1..5), gap in " {0,2}") {
            let text = format!("{gap}{key} notin{gap}({}{gap})", values.join(&format!("{gap},{gap}")));
            prop_assert_eq!(parse(&text), Ok(vec![(key, Test::NotIn(values))]));
        }

        #[test]
        fn outer_spaces_never_change_a_label_selector(text in "[ain=!(),<>1/é ]{0,12}") {
            prop_assert_eq!(parse(&text), parse(&format!(" {text}\t")));
        }
    }
}
