//! Bytes to text.

use std::borrow::Cow;

use encoding_rs::UTF_8;

/// A file as an editor saved it: UTF-8, or UTF-16 with a byte order mark. `None` if it has bad bytes.
pub fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (text, _, is_malformed) = UTF_8.decode(bytes);
    (!is_malformed).then_some(text)
}

/// A key or a PEM file. Bad bytes are replaced, because PEM allows any bytes around its blocks, and a backup key of
/// random bytes must keep giving the same text.
pub fn decode_key_file(bytes: &[u8]) -> String {
    UTF_8.decode_with_bom_removal(bytes).0.into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_save_a_file_gives_the_same_text_and_bad_bytes_are_refused() {
        let utf16 = |unit: fn(u16) -> [u8; 2]| "\u{feff}é: 1".encode_utf16().flat_map(unit).collect::<Vec<_>>();
        for saved in ["é: 1".into(), "\u{feff}é: 1".into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            assert_eq!(decode(&saved).as_deref(), Some("é: 1"));
        }
        for bad in [&b"\xe9: 1"[..], b"\xff\xfea", b"\xff\xfe\x00\xd8"] {
            assert_eq!(decode(bad), None);
        }
    }

    #[test]
    fn a_key_file_loses_only_its_byte_order_mark() {
        assert_eq!(decode_key_file(b"\xef\xbb\xbfkey"), "key");
        let random = b"\xff\xfea\x00\xf0\x9f\xe2\x82b\xc0";
        assert_eq!(decode_key_file(random), String::from_utf8_lossy(random));
    }
}
