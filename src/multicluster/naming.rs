//! Turns the name that a provider would like into one that is valid and free.

use aws_lc_rs::digest::{SHA256, digest};

use crate::api::names::is_dns_label;

const MAX_NAME: usize = 63;
const HASH_BYTES: usize = 5;

/// `wanted` if it can be had; else what is usable of it, with a hash of the source.
pub fn choose(wanted: &str, source: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut name = wanted.to_owned();
    let mut attempt = 0;
    while name.len() > MAX_NAME || !name.split('.').all(is_dns_label) || is_taken(&name) {
        let hash = digest(&SHA256, format!("{attempt} {source}").as_bytes());
        let stem: String = wanted
            .chars()
            .map(|letter| if letter.is_ascii_alphanumeric() { letter.to_ascii_lowercase() } else { '-' })
            .take(MAX_NAME - 1 - 2 * HASH_BYTES)
            .collect();
        name = format!("{stem}-{}", hex::encode(&hash.as_ref()[..HASH_BYTES])).trim_start_matches('-').to_owned();
        attempt += 1;
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_valid_free_name_is_kept() {
        assert_eq!(choose("edge-1.eu", "Secret a/b", |_| false), "edge-1.eu");
    }

    proptest::proptest! {
        #[test]
        fn any_wanted_name_gives_a_valid_name_that_is_free(wanted in ".{0,80}") {
            let first = choose(&wanted, "Secret a/b", |_| false);
            let second = choose(&wanted, "Secret a/b", |name| name == first);
            assert_ne!(first, second);
            for name in [first, second] {
                assert!(name.len() <= MAX_NAME && name.split('.').all(is_dns_label), "{name}");
            }
        }
    }
}
