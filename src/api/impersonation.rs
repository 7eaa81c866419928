//! Acting as another user inside a control plane, through the proxy.
//!
//! The hub takes `Impersonate-*` headers for itself, so the names travel in the path: `proxy/as/USER[,GROUP...]/...`.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const PREFIX: &str = "/as/";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b':').remove(b'@').remove(b'.');

#[derive(Clone, Debug, PartialEq)]
pub struct Impersonation {
    pub user: String,
    pub groups: Vec<String>,
}

impl Impersonation {
    /// What follows `proxy` in a URL. Names are escaped twice, because a path is decoded before it is split.
    pub fn path(&self) -> String {
        let names = [&self.user].into_iter().chain(&self.groups);
        let names = Vec::from_iter(names.map(|name| utf8_percent_encode(name, ESCAPED).to_string()));
        format!("{PREFIX}{}", names.join(",").replace('%', "%25"))
    }

    /// Takes it from the start of a decoded path, and returns the rest too.
    pub fn split(path: &str) -> (Option<Self>, &str) {
        let Some(path) = path.strip_prefix(PREFIX) else { return (None, path) };
        let (names, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
        let mut names = names.split(',').map(|name| percent_decode_str(name).decode_utf8_lossy().into_owned());
        (Some(Self { user: names.next().unwrap_or_default(), groups: names.collect() }), rest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_survives_the_path() {
        let asked =
            Impersonation { user: "https://sso.test/a#b,c".into(), groups: vec!["100% ü".into(), "a:b".into()] };
        let url = format!("{}/api/v1", asked.path());
        assert_eq!(Impersonation::split(&percent_decode_str(&url).decode_utf8_lossy()), (Some(asked), "/api/v1"));
        assert_eq!(Impersonation::split("/apis/as/a"), (None, "/apis/as/a"));
    }
}
