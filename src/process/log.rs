//! The log files of detached processes.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

/// A log beyond this size replaces `<name>.old` when its process next starts.
const ROTATE_AT: u64 = 16 << 20;
/// How much of a log [`tail`] reads.
const TAIL_BYTES: u64 = 256 << 10;

pub(super) fn open(path: &Path) -> io::Result<File> {
    path.parent().map(fs::create_dir_all).transpose()?;
    if fs::metadata(path).is_ok_and(|log| log.len() > ROTATE_AT) {
        fs::rename(path, path.with_added_extension("old"))?;
    }
    File::options().append(true).create(true).open(path)
}

/// The last `lines` lines of a log, within its last 256 KiB. Empty if it cannot be read.
pub fn tail(path: &Path, lines: usize) -> String {
    let read = || {
        let (mut file, mut bytes) = (File::open(path)?, Vec::new());
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
        file.take(TAIL_BYTES).read_to_end(&mut bytes).map(|_| bytes)
    };
    let bytes = read().unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let all: Vec<_> = text.lines().collect();
    all[all.len().saturating_sub(lines)..].join("\n")
}
