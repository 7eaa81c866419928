//! What must hold of the parsers for any input. `hack/fuzz` looks for one that breaks it.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::Method;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::encode::accept;
use super::read::options::{ListOptions, WatchOptions};
use super::read::token::Token;
use super::request::{MAX_NAME, Params, Target};
use crate::api::kinds::Kind;
use crate::api::names::FLEET_API_VERSION;
use crate::api::release::Version;
use crate::view::selector::Selector;
use crate::view::{Draft, Object, Presentation, columns};

const SEEDS: &str = include_str!("fuzz-seeds.txt");

#[cfg(feature = "_fuzz")]
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| check(&String::from_utf8_lossy(bytes)));

/// The first letter chooses the parser.
fn check(input: &str) {
    let Some((parser, text)) = input.split_at_checked(1) else { return };
    match parser {
        "l" => labels(text),
        "f" => drop(Selector::parse(Kind::ControlPlane, "", text).map(|it| it.matches(&example()))),
        "v" => version(text),
        "t" => token(text),
        "a" => assert!(accept::ranges(text).len() <= text.split(',').count()),
        "p" => path(text),
        "j" => drop(columns::find(&example().value(), text)),
        "o" => object(text),
        _ => {}
    }
}

fn served(draft: Draft) -> Object {
    Object::new(draft, Presentation::plain("member".into()), 7)
}

fn example() -> Object {
    let json =
        r#"{"metadata":{"namespace":"n","name":"a","labels":{"a":"5"}},"status":{"conditions":[{"type":"Ready"}]}}"#;
    served(Draft::parse(Kind::ControlPlane, json).unwrap())
}

fn labels(text: &str) {
    let parse = |text: &str| Selector::parse(Kind::ControlPlane, text, "");
    assert_eq!(parse(text), parse(&format!(" {text} ")));
    if let (Ok(once), Ok(twice)) = (parse(text), parse(&format!("{text},{text}"))) {
        assert_eq!(once.matches(&example()), twice.matches(&example()));
    }
}

fn version(text: &str) {
    if let Ok(version) = text.parse::<Version>() {
        assert_eq!(version.to_string().parse(), Ok(version));
    }
}

fn token(text: &str) {
    for token in [text, &BASE64_URL_SAFE_NO_PAD.encode(text)].into_iter().flat_map(Token::decode) {
        assert_eq!(Token::decode(&token.encode()).ok(), Some(token));
    }
}

fn path(text: &str) {
    let (path, query) = text.split_once('?').unzip();
    let (path, params) = (format!("/apis/{FLEET_API_VERSION}/{}", path.unwrap_or(text)), Params::parse(query));
    let refusals = [ListOptions::parse(&params).err(), WatchOptions::parse(&params).err()];
    assert!(refusals.iter().flatten().all(|error| error.status()["code"] == error.code() && error.code() < 500));
    for method in [Method::GET, Method::POST, Method::DELETE] {
        if let Some(Ok(target)) = Target::parse(&method, &path, &params) {
            assert!([&target.namespace, &target.name].iter().all(|it| !it.contains('/') && it.len() <= MAX_NAME));
            assert!(target.kind.info().namespaced || target.namespace.is_empty());
        }
    }
}

/// Whatever a member sends is served as JSON that the view can take apart again.
fn object(text: &str) {
    if let Ok(draft) = Draft::parse(Kind::ControlPlane, text) {
        let object = served(draft);
        assert_eq!(object.json().len(), object.json_len());
        assert_eq!(served(object.draft().unwrap()).json(), object.json());
    }
}

#[test]
fn the_seeds_hold() {
    SEEDS.lines().for_each(check);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), cases: 2000, ..ProptestConfig::default() })]

    #[test]
    fn the_seeds_hold_wherever_they_are_damaged(
        seed in prop::sample::select(SEEDS.lines().collect::<Vec<_>>()), at: prop::sample::Index, damage in ".{0,2}"
    ) {
        let (before, after) = seed.split_at(seed.floor_char_boundary(at.index(seed.len() + 1)));
        check(&format!("{before}{damage}{after}"));
    }
}
