//! An empty etcd database that starts at a given revision, with all before it compacted.
//!
//! Clients that outlive a restore hold revisions of the old datastore. Only if the new one starts above
//! them do they get 410 and list again. etcd's API cannot raise the revision, and not every etcdctl can,
//! so this writes the smallest bbolt file that says so: `meta/finishedCompactRev`.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

const PAGE_SIZE: usize = 4096;
const MAGIC: u32 = 0xED0C_DAED;
const FORMAT_VERSION: u32 = 2;
const LEAF_PAGE: u16 = 0x02;
const META_PAGE: u16 = 0x04;
const FREELIST_PAGE: u16 = 0x10;
const BUCKET_ENTRY: u32 = 1;

/// Puts the database in etcd's data folder, unless there is one.
pub fn plant(data_dir: &Path, revision: i64) -> io::Result<()> {
    let folder = data_dir.join("member/snap");
    if folder.join("db").try_exists()? {
        return Ok(());
    }
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    let partial = data_dir.join("seed.partial");
    let mut file = File::create(&partial)?;
    file.write_all(&database(revision))?;
    file.sync_all()?;
    fs::rename(partial, folder.join("db"))
}

fn database(revision: i64) -> Vec<u8> {
    let revision = [&revision.to_be_bytes()[..], b"_", &[0; 8]].concat();
    // A bucket whose root page is 0 holds its one leaf inline.
    let bucket = [vec![0; 16], leaf(0, 0, b"finishedCompactRev", &revision)].concat();
    let pages = [meta(0), meta(1), header(2, FREELIST_PAGE, 0), leaf(3, BUCKET_ENTRY, b"meta", &bucket)];
    pages.into_iter().flat_map(|page| page.into_iter().chain(std::iter::repeat(0)).take(PAGE_SIZE)).collect()
}

fn header(page: u64, kind: u16, entries: u16) -> Vec<u8> {
    [&page.to_ne_bytes()[..], &kind.to_ne_bytes(), &entries.to_ne_bytes(), &[0; 4]].concat()
}

fn meta(page: u64) -> Vec<u8> {
    let (root, sequence, freelist, pages, transaction) = (3, 0, 2, 4, page);
    let words = [MAGIC, FORMAT_VERSION, PAGE_SIZE as u32, 0].map(u32::to_ne_bytes).concat();
    let body = [words, [root, sequence, freelist, pages, transaction].map(u64::to_ne_bytes).concat()].concat();
    let fnv1a = body
        .iter()
        .fold(0xcbf2_9ce4_8422_2325, |hash: u64, byte| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3));
    [header(page, META_PAGE, 0), body, fnv1a.to_ne_bytes().to_vec()].concat()
}

/// A leaf page with one entry.
fn leaf(page: u64, flags: u32, key: &[u8], value: &[u8]) -> Vec<u8> {
    let entry = [flags, 16, key.len() as u32, value.len() as u32].map(u32::to_ne_bytes).concat();
    [&header(page, LEAF_PAGE, 1), &entry, key, value].concat()
}
