//! Programs that tests run: to their end, or in the background.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Output, Stdio};

use anyhow::ensure;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Child;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::scratch::{process_group, scratch_file};
use super::{DEADLINE, eventually};

/// The built binary, with `words` split at white space.
pub fn airfield(words: &str) -> Cmd {
    Cmd::new(env!("CARGO_BIN_EXE_airfield")).words(words)
}

#[must_use]
pub struct Cmd(Command);

impl Cmd {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let mut command = Command::new(program);
        command.process_group(process_group()).stdin(Stdio::null());
        Self(command)
    }

    /// Adds arguments, split at white space.
    pub fn words(self, words: &str) -> Self {
        self.args(words.split_whitespace())
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.0.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    pub fn current_dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.0.current_dir(folder);
        self
    }

    pub fn user(mut self, uid: u32) -> Self {
        self.0.uid(uid).gid(uid);
        self
    }

    pub fn stdin(mut self, text: impl ToString) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(text.to_string().as_bytes()).unwrap();
        std::io::Seek::rewind(&mut file).unwrap();
        self.0.stdin(file);
        self
    }

    /// Runs it to its end, for at most five times the usual deadline.
    pub async fn output(self) -> Output {
        let line = format!("{:?}", self.0);
        let output = tokio::process::Command::from(self.0).kill_on_drop(true).output();
        let output = timeout(DEADLINE * 5, output).await.unwrap_or_else(|_| panic!("{line} does not end"));
        output.unwrap_or_else(|error| panic!("cannot run {line}: {error}"))
    }

    /// Its standard output, or an error that tells how it failed.
    pub async fn run(self) -> anyhow::Result<String> {
        let line = format!("{:?}", self.0);
        succeeded(&line, &self.output().await)
    }

    /// As [`Self::run`], for `Drop` and for statics.
    pub fn run_blocking(mut self) -> anyhow::Result<String> {
        succeeded(&format!("{:?}", self.0), &self.0.output()?)
    }

    /// Its standard output. It must succeed.
    pub async fn ok(self) -> String {
        self.run().await.unwrap_or_else(|error| panic!("{error}"))
    }

    /// Its standard output as JSON. It must succeed.
    pub async fn json(self) -> Value {
        serde_json::from_str(&self.ok().await).unwrap()
    }

    /// Its standard error. It must fail.
    pub async fn fails(self) -> String {
        let line = format!("{:?}", self.0);
        let output = self.output().await;
        assert!(!output.status.success(), "{line} succeeded:\n{}", String::from_utf8_lossy(&output.stdout));
        String::from_utf8_lossy(&output.stderr).into_owned()
    }

    /// Starts it in the background, with a pipe as its standard input.
    pub fn spawn(mut self) -> Process {
        let name = Path::new(self.0.get_program()).file_name().unwrap().to_string_lossy().into_owned();
        let log = scratch_file(&format!("{name}.log"), "");
        self.0.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(File::options().append(true).open(&log).unwrap());
        let mut child = tokio::process::Command::from(self.0).kill_on_drop(true).spawn().unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap()).lines();
        let (sender, lines) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            while let Ok(Some(line)) = output.next_line().await {
                let _ = sender.send(line);
            }
        });
        Process { pid: child.id().unwrap(), child, lines, log }
    }
}

fn succeeded(line: &str, output: &Output) -> anyhow::Result<String> {
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(output.status.success(), "{line}: {}\n{stdout}{stderr}", output.status);
    Ok(stdout.into_owned())
}

/// A program in the background. Dropping it kills it.
pub struct Process {
    pub pid: u32,
    child: Child,
    lines: mpsc::UnboundedReceiver<String>,
    log: PathBuf,
}

impl Process {
    /// The next line of its standard output.
    pub async fn line(&mut self) -> String {
        self.line_with("").await
    }

    /// Skips to the next line of its standard output that contains `text`.
    pub async fn line_with(&mut self, text: &str) -> String {
        let (deadline, mut skipped) = (tokio::time::Instant::now() + DEADLINE, Vec::new());
        while let Ok(Some(line)) = tokio::time::timeout_at(deadline, self.lines.recv()).await {
            if line.contains(text) {
                return line;
            }
            skipped.push(line);
        }
        panic!("no line with {text:?} came after {skipped:#?}\n{}", self.log())
    }

    /// Writes a line to its standard input.
    pub async fn send(&mut self, line: &str) {
        self.child.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).await.unwrap();
    }

    /// Its standard error so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap()).into_owned()
    }

    /// Waits until its standard error contains `text`.
    pub async fn logged(&self, text: &str) {
        let check = async || {
            ensure!(self.log().contains(text), self.log());
            Ok(())
        };
        eventually(&format!("{text:?} in {}", self.log.display()), check).await
    }

    pub fn signal(&self, signal: Signal) {
        send_signal(self.pid, signal);
    }

    /// How it ended, if it has.
    pub fn exited(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    /// Closes its standard input and waits for its end.
    pub async fn wait(&mut self) -> ExitStatus {
        let status = timeout(DEADLINE, self.child.wait()).await;
        status.unwrap_or_else(|_| panic!("the process does not end:\n{}", self.log())).unwrap()
    }
}

pub(super) fn send_signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid.try_into().unwrap()).unwrap(), signal).unwrap();
}
