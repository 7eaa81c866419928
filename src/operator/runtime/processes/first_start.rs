//! An etcd that is killed between making its log and writing the first entry knows no members, and never starts again.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

const FIRST_FILE: &str = "0000000000000000-0000000000000000.wal";
/// A log's header takes 80 bytes, and with an entry it is over 200. The rest of the file is zeros.
const HEADER_BYTES: usize = 128;

/// Removes a log that has no entry, so that etcd starts as for the first time.
pub fn discard_empty_log(data_dir: &Path) -> io::Result<()> {
    let (log, mut start) = (data_dir.join("member/wal"), Vec::new());
    match File::open(log.join(FIRST_FILE)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        file => file?.take(1 << 20).read_to_end(&mut start)?,
    };
    let files = fs::read_dir(&log)?.flatten().filter(|file| file.path().extension().is_some_and(|it| it == "wal"));
    if files.count() == 1 && start.iter().skip(HEADER_BYTES).all(|byte| *byte == 0) {
        fs::remove_dir_all(log)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_log_without_an_entry_is_discarded() {
        let stays = |written: usize, files: &[&str]| {
            let data_dir = tempfile::tempdir().unwrap();
            let log = data_dir.path().join("member/wal");
            fs::create_dir_all(&log).unwrap();
            for name in files {
                fs::write(log.join(name), [vec![1; written], vec![0; 4096]].concat()).unwrap();
            }
            discard_empty_log(data_dir.path()).unwrap();
            log.exists()
        };
        assert!(!stays(77, &[FIRST_FILE, "0.tmp"]));
        assert!(stays(232, &[FIRST_FILE]));
        assert!(stays(77, &[FIRST_FILE, "0000000000000001-0000000000000009.wal"]));
        assert!(stays(77, &["0000000000000001-0000000000000009.wal"]));
    }
}
