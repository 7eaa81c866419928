//! A gzip stream put together from pieces that are compressed apart, so that they can be kept and used again.

use std::io::Write;
use std::sync::LazyLock;

use bytes::Bytes;
use crc32fast::Hasher;
use flate2::Compression;
use flate2::write::DeflateEncoder;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;

/// Deflate, with no name and no time.
const HEADER: &[u8] = &[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
/// An empty stored block that is marked as the last.
const LAST_BLOCK: &[u8] = &[1, 0, 0, 0xff, 0xff];
const MAX_KEPT_BYTES: u64 = 32 << 20;

/// The form and the versions of a run of objects.
pub type RunId = (&'static str, Vec<u64>);

#[derive(Clone)]
pub struct Piece {
    deflated: Bytes,
    checksum: Hasher,
    length: usize,
}

static KEPT: LazyLock<Cache<RunId, Piece>> = LazyLock::new(|| {
    let weigh =
        |id: &RunId, piece: &Piece| (piece.deflated.len() + id.1.len() * 8 + 256).try_into().unwrap_or(u32::MAX);
    let cache = Cache::builder().max_capacity(MAX_KEPT_BYTES).weigher(weigh).eviction_policy(EvictionPolicy::lru());
    cache.time_to_idle(std::time::Duration::from_secs(300)).build()
});

impl Piece {
    /// `text` is not called if the run is known.
    pub fn of(id: Option<RunId>, text: impl FnOnce() -> String) -> Self {
        match id {
            Some(id) => KEPT.get_with(id, || Self::new(&text(), Compression::new(2))),
            None => Self::new(&text(), Compression::fast()),
        }
    }

    /// Flushing ends the piece on a byte boundary, and it refers to nothing before it.
    fn new(text: &str, level: Compression) -> Self {
        let mut encoder = DeflateEncoder::new(Vec::new(), level);
        // Writing to a Vec cannot fail.
        let _ = encoder.write_all(text.as_bytes()).and_then(|()| encoder.flush());
        let mut checksum = Hasher::new();
        checksum.update(text.as_bytes());
        Self { deflated: Bytes::copy_from_slice(encoder.get_ref()), checksum, length: text.len() }
    }
}

#[derive(Default)]
pub struct Gzip {
    checksum: Hasher,
    length: usize,
    started: bool,
}

impl Gzip {
    /// The next bytes of the stream. `None` ends it.
    pub fn next(&mut self, piece: Option<Piece>) -> Bytes {
        let Some(Piece { deflated, checksum, length }) = piece else {
            // The format keeps the length modulo 2^32.
            let (checksum, length) = (self.checksum.clone().finalize(), self.length as u32);
            return [LAST_BLOCK, &checksum.to_le_bytes(), &length.to_le_bytes()].concat().into();
        };
        self.checksum.combine(&checksum);
        self.length += length;
        if std::mem::replace(&mut self.started, true) { deflated } else { [HEADER, &deflated].concat().into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kept_and_fresh_pieces_make_one_valid_stream() {
        let (mut gzip, id) = (Gzip::default(), Some(("test", vec![1, 2])));
        let run = "abc".repeat(50_000);
        let pieces = [
            Some(Piece::of(None, || "[".into())),
            Some(Piece::of(id.clone(), || run.clone())),
            Some(Piece::of(id, || unreachable!())),
            Some(Piece::of(None, || "]".into())),
            None,
        ];
        let stream = pieces.map(|piece| gzip.next(piece)).concat();
        assert_eq!(
            std::io::read_to_string(flate2::read::GzDecoder::new(&stream[..])).unwrap(),
            format!("[{run}{run}]")
        );
    }
}
