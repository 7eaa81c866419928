//! Detached processes that outlive their starter and are found again by a pid file.
//!
//! A pid file holds just the pid. The process keeps that file locked, as its standard input, so it counts as
//! running exactly as long as it lives: a reused pid, a zombie or a reboot fools nobody. The process writes the
//! file itself before it runs its program, so a starter that is killed leaves no process without one.

pub mod crashes;
mod fatal;
mod files;
mod log;
pub mod ports;

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use fatal::{fatal_message, has_fatal_line};
pub use files::{own_program, read_json, write_private};
pub use log::tail;
use rustix::process::{Pid, Signal};
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep};

const POLL: Duration = Duration::from_millis(10);
/// How long a process may take to die of SIGKILL.
const KILL_WAIT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {}", path.display())]
    File { path: PathBuf, source: io::Error },
    #[error("cannot start {}", program.display())]
    Start { program: PathBuf, source: io::Error },
    #[error("cannot signal process {pid}")]
    Signal { pid: u32, source: io::Error },
    #[error("the process of {} does not end", .0.display())]
    Survived(PathBuf),
}

fn file_error(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::File { path: path.to_owned(), source }
}

/// Hides the environment, from which etcd and Go's HTTP client would take settings, except for `GOMAXPROCS`.
pub fn clear_environment(command: &mut Command) -> &mut Command {
    const KEPT: &str = "GOMAXPROCS";
    command.env_clear().envs(std::env::var_os(KEPT).map(|value| (KEPT, value)))
}

/// Starts `command` in a session of its own, appending its output to `log`, unless the process of `pid_file`
/// (whose name must end in `.pid`) runs already. Dropping the child leaves it running.
pub async fn start(mut command: Command, pid_file: &Path, log: &Path) -> Result<Option<Child>, Error> {
    let Some(lock) = claim(pid_file).await.map_err(file_error(pid_file))? else { return Ok(None) };
    let output = log::open(log).map_err(file_error(log))?;
    command.stdin(lock).stderr(output.try_clone().map_err(file_error(log))?).stdout(output);
    let stdin = io::stdin();
    // SAFETY: between fork and exec, this only makes system calls and formats into a buffer on the stack.
    unsafe {
        command.pre_exec(move || {
            rustix::process::setsid()?;
            let mut line = io::Cursor::new([0; 12]);
            writeln!(line, "{}", std::process::id())?;
            rustix::io::write(stdin.as_fd(), &line.get_ref()[..line.position() as usize])?;
            Ok(())
        });
    }
    command.spawn().map(Some).map_err(|source| Error::Start { program: command.as_std().get_program().into(), source })
}

/// Locks and empties a pid file. `None` if a process holds it.
async fn claim(path: &Path) -> io::Result<Option<File>> {
    path.parent().map(fs::create_dir_all).transpose()?;
    loop {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        match file.try_lock() {
            // Whoever stopped the last process may have removed the file since it was opened.
            Ok(()) if file.metadata()?.nlink() == 0 => {}
            Ok(()) => return file.set_len(0).map(|()| Some(file)),
            Err(TryLockError::WouldBlock) if is_running(path) => return Ok(None),
            Err(TryLockError::WouldBlock) => sleep(POLL).await,
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}

/// Whether the process of `pid_file` lives. One that is stopped by a signal does.
pub fn is_running(pid_file: &Path) -> bool {
    File::open(pid_file).is_ok_and(|file| {
        let held = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        // Closing would not release the lock while another thread forks.
        let _ = file.unlock();
        held
    })
}

/// The pid in `pid_file`, if that process lives.
pub fn pid(pid_file: &Path) -> Option<u32> {
    is_running(pid_file).then(|| fs::read_to_string(pid_file).ok()?.trim().parse().ok())?
}

/// Ends the process of `pid_file` with SIGTERM, or with SIGKILL once `grace` has passed, and removes the file.
pub async fn stop(pid_file: &Path, grace: Duration) -> Result<(), Error> {
    let kill_at = Instant::now() + grace;
    let mut asked = None;
    while is_running(pid_file) {
        match pid(pid_file) {
            _ if Instant::now() > kill_at + KILL_WAIT => return Err(Error::Survived(pid_file.to_owned())),
            Some(pid) if Instant::now() >= kill_at => signal(pid, Signal::KILL)?,
            Some(pid) if asked.replace(pid) != Some(pid) => {
                signal(pid, Signal::TERM)?;
                signal(pid, Signal::CONT)?;
            }
            _ => {}
        }
        sleep(POLL).await;
    }
    if pid_file.exists()
        && let Some(_lock) = claim(pid_file).await.map_err(file_error(pid_file))?
    {
        fs::remove_file(pid_file).map_err(file_error(pid_file))?;
    }
    Ok(())
}

fn signal(pid: u32, signal: Signal) -> Result<(), Error> {
    let target = i32::try_from(pid).ok().and_then(Pid::from_raw);
    match target.map(|target| rustix::process::kill_process(target, signal)) {
        None | Some(Ok(()) | Err(rustix::io::Errno::SRCH)) => Ok(()),
        Some(Err(errno)) => Err(Error::Signal { pid, source: errno.into() }),
    }
}

/// Stops every process with a pid file under `folder`, and whatever they start meanwhile.
pub async fn stop_all(folder: &Path, grace: Duration) -> Result<(), Error> {
    loop {
        let files = pid_files(folder);
        let any_running = files.iter().any(|file| is_running(file));
        let stopped = futures::future::join_all(files.iter().map(|file| stop(file, grace))).await;
        stopped.into_iter().collect::<Result<(), _>>()?;
        if !any_running {
            return Ok(());
        }
    }
}

/// Every `*.pid` under `folder`, at any depth, in order. Links are not followed.
pub fn pid_files(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let path = entry.path();
        match entry.file_type() {
            Ok(kind) if kind.is_dir() => found.extend(pid_files(&path)),
            Ok(kind) if kind.is_file() && path.extension().is_some_and(|extension| extension == "pid") => {
                found.push(path)
            }
            _ => {}
        }
    }
    found.sort();
    found
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    const LONG_GRACE: Duration = Duration::from_secs(60);

    async fn shell(script: &str, pid_file: &Path) -> Option<Child> {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        start(command, pid_file, &pid_file.with_extension("log")).await.unwrap()
    }

    #[tokio::test]
    async fn a_process_starts_once_and_stops_even_when_frozen() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("deep/er/a.pid");
        let mut child = shell("exec sleep 100", &file).await.unwrap();
        assert_eq!(fs::read_to_string(&file).unwrap(), format!("{}\n", child.id().unwrap()));
        assert!(shell("exit 1", &file).await.is_none());

        signal(pid(&file).unwrap(), Signal::STOP).unwrap();
        stop_all(folder.path(), LONG_GRACE).await.unwrap();
        assert_eq!(child.wait().await.unwrap().signal(), Some(Signal::TERM.as_raw()));
        assert!(!file.exists());
    }

    #[tokio::test]
    async fn a_process_that_ignores_term_is_killed() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("a.pid");
        let mut child = shell("trap '' TERM; echo deaf; exec sleep 100", &file).await.unwrap();
        while tail(&file.with_extension("log"), 1).is_empty() {
            sleep(POLL).await;
        }
        stop(&file, Duration::from_millis(50)).await.unwrap();
        assert_eq!(child.wait().await.unwrap().signal(), Some(Signal::KILL.as_raw()));
    }

    #[tokio::test]
    async fn a_reused_pid_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("a.pid");
        let mut stranger = Command::new("sleep").arg("100").kill_on_drop(true).spawn().unwrap();
        fs::write(&file, stranger.id().unwrap().to_string()).unwrap();
        assert_eq!(pid(&file), None);
        stop(&file, Duration::ZERO).await.unwrap();
        assert!(stranger.try_wait().unwrap().is_none());
    }
}
