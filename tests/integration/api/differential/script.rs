//! The format of the cases.
//!
//! A line at the margin names a case, and the indented lines below it are its requests:
//!
//! ```text
//! CODE VERB [/SUBPATH][?QUERY] [accept=TYPE] [type=TYPE] [BODY | raw=TEXT]
//! ```
//!
//! CODE is what kube-apiserver answers, so that a mistake in a case cannot pass as agreement. BODY is YAML, sent
//! as JSON. In TEXT, `\n` is a new line.
//!
//! Two forms of CODE mark a difference that docs/reference/differences.md lists. With `400~`, the messages may differ in their
//! words. With `500/400`, kube-apiserver answers 500 and the fleet API 400. A name that ends
//! in `[owners differ]` marks a case in which a webhook changes fields, so owners, versions and events are not compared.
//!
//! | VERB | Sends |
//! |---|---|
//! | `create`, `replace`, `apply` | a valid object named after the case, with BODY merged into it |
//! | `edit`, `reapply` | the object as just read, with BODY merged into it, as an update or an apply |
//! | `get`, `merge`, `json`, `delete` | BODY, to that object |
//! | `list` | a list of the case's objects |
//! | an HTTP method | BODY, to the collection |
//!
//! `$name`, `$namespace`, `$kind`, `$member`, `$spec` and `$other-spec` stand for the case's own. `$uid`, `$rv`,
//! `$first-rv` and `$continue` stand for what the same server said earlier in the case.

pub struct Case {
    pub title: String,
    pub steps: Vec<Step>,
}

pub struct Step {
    pub expect: Expect,
    pub line: String,
}

/// A generated case names no code.
#[derive(Clone, Copy)]
pub enum Expect {
    Same(Option<u16>),
    Reworded(Option<u16>),
    Different { plain: u16, fleet: u16 },
}

impl Expect {
    fn parse(text: &str) -> Self {
        let code = |code: &str| code.parse().expect(text);
        match (text.strip_suffix('~'), text.split_once('/')) {
            (Some(both), _) => Self::Reworded(Some(code(both))),
            (_, Some((plain, fleet))) => Self::Different { plain: code(plain), fleet: code(fleet) },
            _ => Self::Same(Some(code(text))),
        }
    }

    pub fn plain_code(self) -> Option<u16> {
        match self {
            Self::Same(code) | Self::Reworded(code) => code,
            Self::Different { plain, .. } => Some(plain),
        }
    }
}

pub fn cases(script: &str) -> Vec<Case> {
    let mut cases: Vec<Case> = Vec::new();
    for line in script.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        match line.strip_prefix("  ").and_then(|step| step.split_once(' ')) {
            Some((code, line)) => {
                let step = Step { expect: Expect::parse(code), line: line.to_owned() };
                cases.last_mut().unwrap().steps.push(step);
            }
            None => cases.push(Case { title: line.to_owned(), steps: Vec::new() }),
        }
    }
    cases
}

/// The parts of a step, after its variables have been replaced.
#[derive(Default)]
pub struct Request<'a> {
    pub verb: &'a str,
    pub suffix: &'a str,
    pub accept: Option<&'a str>,
    pub content_type: Option<&'a str>,
    pub body: Option<serde_json::Value>,
    pub raw: Option<String>,
}

impl<'a> Request<'a> {
    pub fn parse(line: &'a str) -> Self {
        let word = |text: &'a str| text.split_once(' ').unwrap_or((text, ""));
        let (verb, mut rest) = word(line);
        let mut request = Self { verb, ..Self::default() };
        while !rest.is_empty() {
            let (first, after) = word(rest);
            if first.starts_with(['/', '?']) {
                request.suffix = first;
            } else if let Some(accept) = first.strip_prefix("accept=") {
                request.accept = Some(accept);
            } else if let Some(content_type) = first.strip_prefix("type=") {
                request.content_type = Some(content_type);
            } else if let Some(raw) = rest.strip_prefix("raw=") {
                return Self { raw: Some(raw.replace("\\n", "\n")), ..request };
            } else {
                return Self { body: Some(serde_saphyr::from_str(rest).expect(line)), ..request };
            }
            rest = after;
        }
        request
    }
}
