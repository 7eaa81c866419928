//! The run's folder, and the reaper that cleans up after the test binary.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::{repository, unique};

struct Run {
    root: PathBuf,
    reaper: Mutex<Child>,
}

static FAILED: AtomicBool = AtomicBool::new(false);

static RUN: LazyLock<Run> = LazyLock::new(|| {
    let root = tempfile::Builder::new().prefix("airfield-test-").tempdir().unwrap().keep();
    let reaper = Command::new("sh")
        .args(["-c", include_str!("reaper.sh"), "reaper"])
        .arg(&root)
        .arg(env!("CARGO_BIN_EXE_airfield"))
        .arg(repository("hack/node-lab"))
        .stdin(Stdio::piped())
        .process_group(0)
        .spawn()
        .unwrap();
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        FAILED.store(true, Ordering::Relaxed);
        report(panic);
    }));
    assert_eq!(atexit(await_reaper), 0);
    Run { root, reaper: Mutex::new(reaper) }
});

unsafe extern "C" {
    safe fn atexit(callback: extern "C" fn()) -> std::ffi::c_int;
}

extern "C" fn await_reaper() {
    let mut reaper = RUN.reaper.lock();
    if let Some(mut input) = reaper.stdin.take().filter(|_| !FAILED.load(Ordering::Relaxed)) {
        let _ = writeln!(input, "passed");
    }
    let _ = reaper.wait();
}

/// The process group whose members the reaper ends.
pub(super) fn process_group() -> i32 {
    RUN.reaper.lock().id().try_into().unwrap()
}

/// A new, empty folder. If a fleet is started in it, that fleet ends with the run.
pub fn scratch_dir(prefix: &str) -> PathBuf {
    let folder = RUN.root.join(unique(prefix));
    std::fs::create_dir(&folder).unwrap();
    folder
}

/// A new file whose name ends in `name`.
pub fn scratch_file(name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
    let file = RUN.root.join(format!("{}-{name}", unique("file")));
    std::fs::write(&file, contents).unwrap();
    file
}
