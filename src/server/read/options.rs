//! The ListOptions of a list or a watch, checked as Kubernetes checks them.

use std::time::Duration;

use super::token::Token;
use crate::api::error::{ApiError, Cause};
use crate::server::request::{Params, Target};
use crate::view::selector::Selector;

pub fn selector(target: &Target, params: &Params) -> Result<Selector, ApiError> {
    let selector = Selector::parse(target.kind, params.text("labelSelector"), params.text("fieldSelector"));
    let selector = selector.map_err(|error| ApiError::BadRequest(error.to_string()))?;
    Ok(if target.name.is_empty() { selector } else { selector.named(&target.name) })
}

/// None if it is left out.
pub fn version(params: &Params) -> Result<Option<u64>, ApiError> {
    let text = params.text("resourceVersion");
    let parsed = text.parse().ok().filter(|_| !text.starts_with('+'));
    match parsed {
        None if !text.is_empty() => Err(ApiError::BadRequest(format!("invalid resource version: {text:?}"))),
        version => Ok(version),
    }
}

const MATCH: &str = "resourceVersionMatch";

/// Refuses with every cause that applies.
fn refuse<const N: usize>(causes: [Option<Cause>; N]) -> Result<(), ApiError> {
    let causes: Vec<_> = causes.into_iter().flatten().collect();
    if causes.is_empty() { Ok(()) } else { Err(ApiError::InvalidListOptions(causes)) }
}

fn forbid_match(wrong: bool, why: &str) -> Option<Cause> {
    wrong.then(|| Cause::forbidden(MATCH, why))
}

fn unsupported_match(value: &str, supported: &[&str]) -> Option<Cause> {
    (!value.is_empty() && !supported.contains(&value)).then(|| Cause::unsupported(MATCH, value, supported))
}

/// Which state a list shows.
#[derive(Debug, PartialEq)]
pub enum At {
    NotOlderThan(u64),
    Exactly(u64),
    Continuing(Token),
}

#[derive(Debug, PartialEq)]
pub struct ListOptions {
    pub at: At,
    pub limit: Option<usize>,
}

impl ListOptions {
    pub fn parse(params: &Params) -> Result<Self, ApiError> {
        let (matching, token) = (params.text(MATCH), params.text("continue"));
        let limit = params.number("limit")?.and_then(|limit| usize::try_from(limit).ok()).filter(|limit| *limit > 0);
        let (given, matches) = (params.text("resourceVersion"), !matching.is_empty());
        let streams = params.get("sendInitialEvents").is_some();
        refuse([
            forbid_match(
                matches && given.is_empty(),
                "resourceVersionMatch is forbidden unless resourceVersion is provided",
            ),
            forbid_match(matches && !token.is_empty(), "resourceVersionMatch is forbidden when continue is provided"),
            unsupported_match(matching, &["Exact", "NotOlderThan", ""]),
            forbid_match(
                matching == "Exact" && given == "0",
                r#"resourceVersionMatch "exact" is forbidden for resourceVersion "0""#,
            ),
            streams.then(|| Cause::forbidden("sendInitialEvents", "sendInitialEvents is forbidden for list")),
        ])?;
        Ok(match version(params)? {
            Some(1..) if !token.is_empty() => {
                return Err(ApiError::BadRequest(
                    "specifying resource version is not allowed when using continue".to_owned(),
                ));
            }
            _ if !token.is_empty() => Self { at: At::Continuing(Token::decode(token)?), limit },
            // As from a watch cache, "any version" comes in one piece.
            Some(0) => Self { at: At::NotOlderThan(0), limit: None },
            Some(version) if matching == "Exact" || (matching.is_empty() && limit.is_some()) => {
                Self { at: At::Exactly(version), limit }
            }
            version => Self { at: At::NotOlderThan(version.unwrap_or(0)), limit },
        })
    }
}

#[derive(Debug, PartialEq)]
pub struct WatchOptions {
    /// 0 means now.
    pub from: u64,
    /// Whether the present objects come first, as ADDED.
    pub initial_events: bool,
    /// Whether a bookmark marks their end.
    pub streaming_list: bool,
    pub bookmarks: bool,
    pub timeout: Option<Duration>,
}

impl WatchOptions {
    pub fn parse(params: &Params) -> Result<Self, ApiError> {
        let (matching, send) = (params.text(MATCH), params.switch("sendInitialEvents"));
        let (matches, continues) = (!matching.is_empty(), !params.text("continue").is_empty());
        refuse([
            forbid_match(
                send.is_some() && matching != "NotOlderThan",
                "sendInitialEvents requires setting resourceVersionMatch to NotOlderThan",
            ),
            forbid_match(
                matches && send.is_none(),
                "resourceVersionMatch is forbidden for watch unless sendInitialEvents is provided",
            ),
            unsupported_match(matching, &["NotOlderThan"]),
            forbid_match(matches && continues, "resourceVersionMatch is forbidden when continue is provided"),
        ])?;
        let (from, bookmarks) = (version(params)?.unwrap_or(0), params.flag("allowWatchBookmarks"));
        let seconds = params.number("timeoutSeconds")?.and_then(|seconds| u64::try_from(seconds).ok());
        Ok(Self {
            from,
            initial_events: send.unwrap_or(from == 0),
            streaming_list: send == Some(true) && bookmarks,
            bookmarks,
            timeout: seconds.filter(|seconds| *seconds > 0).map(Duration::from_secs),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_list_shows_the_state_that_kubernetes_would() {
        let at =
            |query| ListOptions::parse(&Params::parse(Some(query))).map(|it| (it.at, it.limit)).map_err(|it| it.code());
        assert_eq!(at("limit=5"), Ok((At::NotOlderThan(0), Some(5))));
        assert_eq!(at("limit=5&resourceVersion=0"), Ok((At::NotOlderThan(0), None)));
        assert_eq!(at("resourceVersion=7"), Ok((At::NotOlderThan(7), None)));
        assert_eq!(at("resourceVersion=7&limit=5"), Ok((At::Exactly(7), Some(5))));
        assert_eq!(at("resourceVersionMatch=Exact"), Err(422));
        assert_eq!(at("limit=x"), Err(400));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

        #[test]
        fn a_version_is_digits_that_fit_and_nothing_else(text in "[-+a. ]?[0-9]{1,21}") {
            let query = form_urlencoded::Serializer::new(String::new()).append_pair("resourceVersion", &text).finish();
            let number = text.parse::<u128>().ok().filter(|_| text.bytes().all(|byte| byte.is_ascii_digit()));
            let expected = number.and_then(|number| u64::try_from(number).ok());
            prop_assert_eq!(version(&Params::parse(Some(&query))).ok().flatten(), expected);
        }
    }
}
