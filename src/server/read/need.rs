//! How current a replica must be to answer a request.

use super::options;
use super::token::Token;
use crate::server::replicas::Need;
use crate::server::request::{Params, Target, Verb};

/// A request with bad options needs the latest state, and is refused by whichever replica has that.
pub fn need(target: &Target, params: &Params) -> Need {
    let version = match params.text("continue") {
        _ if target.connects() => return Need::Members,
        _ if !target.verb.reads() => return Need::Write,
        token if !token.is_empty() && target.verb == Verb::List => Token::decode(token).map(|token| token.version),
        _ => options::version(params),
    };
    version.ok().flatten().map_or(Need::Latest, Need::Version)
}

#[cfg(test)]
mod tests {
    use http::Method;

    use super::*;

    #[test]
    fn only_a_read_that_names_a_version_allows_old_data() {
        let token = Token { version: Some(7), after: Default::default(), remaining: None }.encode();
        for (method, rest, query, expected) in [
            (Method::GET, "", "", Need::Latest),
            (Method::GET, "", "watch=true", Need::Latest),
            (Method::GET, "", "resourceVersion=x", Need::Latest),
            (Method::GET, "/a", &format!("continue={token}"), Need::Latest),
            (Method::GET, "/a", "resourceVersion=0", Need::Version(0)),
            (Method::GET, "", "watch=true&resourceVersion=5", Need::Version(5)),
            (Method::GET, "", &format!("continue={token}"), Need::Version(7)),
            (Method::GET, "/a/proxy/api", "resourceVersion=0", Need::Members),
            (Method::DELETE, "", "resourceVersion=0", Need::Write),
        ] {
            let path = format!("/apis/fleet.airfield.dev/v1alpha1/namespaces/shop/controlplanes{rest}");
            let params = Params::parse(Some(query));
            let target = Target::parse(&method, &path, &params).unwrap().unwrap();
            assert_eq!(need(&target, &params), expected, "{path}?{query}");
        }
    }
}
