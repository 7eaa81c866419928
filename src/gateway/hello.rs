//! Reads which control plane a client wants, from the first bytes of its connection. Nothing here does I/O.

use rustls::SignatureScheme::{self, ECDSA_NISTP256_SHA256, ED25519, RSA_PSS_SHA256};
use rustls::server::Acceptor;

use crate::contract::route::{PROBE_PROTOCOL, TUNNEL_PROTOCOL};

/// A ClientHello with a post-quantum key and a session ticket takes about 3 KiB.
pub const MAX_BYTES: usize = 16 << 10;

/// What starts a header of the PROXY protocol, version 2. Four more bytes follow, of which the last two are a length.
const PROXY_SIGNATURE: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";
const PROXY_UNIQUE_ID: u8 = 0x05;

/// Go lists these in this order, and OpenSSL, BoringSSL and rustls do not.
const GO_SCHEMES: [SignatureScheme; 3] = [RSA_PSS_SHA256, ECDSA_NISTP256_SHA256, ED25519];

#[derive(Debug, PartialEq)]
pub struct Hello {
    /// In lower case.
    pub host: Option<String>,
    pub purpose: Purpose,
    pub is_from_go: bool,
    /// Where the TLS stream starts.
    pub start: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    Api,
    Tunnel,
    Probe,
}

#[derive(Debug, PartialEq)]
pub struct NotTls;

/// `None` if it takes more bytes to tell.
pub fn parse(bytes: &[u8]) -> Result<Option<Hello>, NotTls> {
    let Some((start, named)) = proxy_header(bytes) else { return Ok(None) };
    let (mut acceptor, mut rest) = (Acceptor::default(), &bytes[start..]);
    while !rest.is_empty() {
        acceptor.read_tls(&mut rest).map_err(|_| NotTls)?;
        let Some(accepted) = acceptor.accept().map_err(|_| NotTls)? else { continue };
        let hello = accepted.client_hello();
        let offers = |protocol: &str| hello.alpn().into_iter().flatten().any(|it| it == protocol.as_bytes());
        let purpose = match () {
            () if offers(TUNNEL_PROTOCOL) => Purpose::Tunnel,
            () if offers(PROBE_PROTOCOL) => Purpose::Probe,
            () => Purpose::Api,
        };
        // A pod may ask for `kubernetes.default.svc`, so the name from its node's proxy comes first.
        let host = named.or(hello.server_name()).map(|name| name.trim_end_matches('.').to_ascii_lowercase());
        let is_from_go = hello.signature_schemes().windows(GO_SCHEMES.len()).any(|it| it == GO_SCHEMES);
        return Ok(Some(Hello { host, purpose, is_from_go, start }));
    }
    Ok(None)
}

/// The length of the PROXY header, if there is one, and the name in it. `None` while that is incomplete.
fn proxy_header(bytes: &[u8]) -> Option<(usize, Option<&str>)> {
    if bytes.iter().zip(PROXY_SIGNATURE).any(|(byte, expected)| byte != expected) {
        return Some((0, None));
    }
    let [_, family, high, low, rest @ ..] = bytes.get(PROXY_SIGNATURE.len()..)? else { return None };
    let body = rest.get(..u16::from_be_bytes([*high, *low]).into())?;
    let addresses = match family >> 4 {
        1 => 12,
        2 => 36,
        _ => body.len(),
    };
    Some((bytes.len() - rest.len() + body.len(), body.get(addresses..).and_then(unique_id)))
}

fn unique_id(mut fields: &[u8]) -> Option<&str> {
    while let [kind, high, low, rest @ ..] = fields {
        let (value, after) = rest.split_at_checked(u16::from_be_bytes([*high, *low]).into())?;
        if *kind == PROXY_UNIQUE_ID {
            return str::from_utf8(value).ok();
        }
        fields = after;
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn client_hello(name: &str, protocols: &[&str]) -> Vec<u8> {
        let provider = rustls::crypto::aws_lc_rs::default_provider().into();
        let builder = rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let mut config = builder.unwrap().with_root_certificates(rustls::RootCertStore::empty()).with_no_client_auth();
        config.alpn_protocols = protocols.iter().map(|it| it.as_bytes().to_vec()).collect();
        // In several records, as some clients send it.
        config.max_fragment_size = Some(200);
        let mut client = rustls::ClientConnection::new(config.into(), name.to_owned().try_into().unwrap()).unwrap();
        let mut bytes = Vec::new();
        while client.wants_write() {
            client.write_tls(&mut bytes).unwrap();
        }
        bytes
    }

    fn header(fields: &[u8]) -> Vec<u8> {
        [PROXY_SIGNATURE, &[0x21, 0x11, 0, 12 + fields.len() as u8], &[0; 12], fields].concat()
    }

    #[test]
    fn the_name_comes_from_the_nodes_proxy_or_else_from_tls_once_all_of_it_is_there() {
        let named = header(b"\x04\x00\x01.\x05\x00\x06b.test");
        for (before, name, protocols, host, purpose) in [
            (vec![], "A.Test.", &["h2"][..], Some("a.test"), Purpose::Api),
            (vec![], "a.test", &["konnectivity", "h2"], Some("a.test"), Purpose::Tunnel),
            (vec![], "a.test", &["airfield-probe"], Some("a.test"), Purpose::Probe),
            (vec![], "10.96.0.1", &[], None, Purpose::Api),
            (named.clone(), "10.96.0.1", &[], Some("b.test"), Purpose::Api),
            (named, "kubernetes.default.svc", &[], Some("b.test"), Purpose::Api),
            (header(b""), "a.test", &[], Some("a.test"), Purpose::Api),
        ] {
            let bytes = [&before[..], &client_hello(name, protocols)].concat();
            assert_eq!(
                parse(&bytes),
                Ok(Some(Hello { host: host.map(str::to_owned), purpose, is_from_go: false, start: before.len() }))
            );
            assert!((0..bytes.len()).all(|length| parse(&bytes[..length]) == Ok(None)), "{name}");
        }
        assert_eq!(parse(b"GET / HTTP/1.1\r\n\r\n"), Err(NotTls));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn damaged_bytes_never_lead_outside_them(edits in prop::collection::vec((12..200_usize, any::<u8>()), 0..6)) {
            let mut bytes = [header(b"\x05\x00\x06b.test"), client_hello("a.test", &[])].concat();
            edits.into_iter().for_each(|(at, byte)| bytes[at] = byte);
            prop_assert!(parse(&bytes).ok().flatten().is_none_or(|hello| hello.start < bytes.len()));
        }
    }
}
