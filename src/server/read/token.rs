//! The continue token. It holds only what its page showed, so it reveals nothing and needs no signature.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};

use crate::api::error::ApiError;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Token {
    /// The version of the first page. None goes on from the present state.
    #[serde(rename = "rv")]
    pub version: Option<u64>,
    /// Namespace and name of the last object so far.
    pub after: (String, String),
    /// How many objects follow, where that was told. It saves counting them for each page.
    pub remaining: Option<usize>,
}

impl Token {
    pub fn encode(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(self).unwrap_or_default())
    }

    pub fn decode(text: &str) -> Result<Self, ApiError> {
        let token = BASE64_URL_SAFE_NO_PAD.decode(text).ok().and_then(|json| serde_json::from_slice(&json).ok());
        token.ok_or_else(|| {
            ApiError::BadRequest("invalid continue token: it is not one that this API gave out".to_owned())
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..ProptestConfig::default() })]

        #[test]
        fn a_token_survives_a_url_and_a_cut_one_is_refused(
            version: Option<u64>, after: (String, String), remaining: Option<usize>, cut in 1..20usize
        ) {
            let token = Token { version, after, remaining };
            let text = token.encode();
            prop_assert!(text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)));
            prop_assert_eq!(Token::decode(&text).ok(), Some(token));
            prop_assert_eq!(Token::decode(&text[..text.len() - cut]).unwrap_err().code(), 400);
        }
    }
}
