//! Renders templates and parses manifests in a child process, so that no tenant's text can end or stall the manager.
//!
//! One child serves one run. The manager keeps what comes back as JSON text, whose size it knows.

mod child;
mod limits;
mod protocol;

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};

pub use child::serve;
pub use limits::Limits;
pub use protocol::{Object, Source};
use protocol::{Refusal, Request};
use rustix::process::Signal;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::time::{Instant, timeout_at};

use super::job_spec::JobSpec;

/// The hidden subcommand that runs [`serve`].
pub const SUBCOMMAND: &str = "render";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The text is wrong, and the message says where.
    #[error("{0}")]
    Invalid(String),
    #[error("needs more than {} MiB of memory, or is nested too deeply or in a cycle", .0 >> 20)]
    Memory(usize),
    #[error("takes too long to render")]
    Time,
    #[error("takes the config's manifests past {} MiB", .0 >> 20)]
    Output(usize),
    #[error("cannot be rendered: the renderer ended with {0}")]
    Ended(ExitStatus),
    /// No fault of the text.
    #[error("the manager cannot run its renderer: {0}")]
    Unavailable(#[from] io::Error),
}

/// A running child. Dropping it kills the child.
pub struct Renderer {
    child: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
    limits: Limits,
    deadline: Instant,
    received: usize,
}

impl Renderer {
    pub async fn start(limits: Limits, variables: &Value) -> Result<Self, Error> {
        // Unlike the program's path, this is the same build even after the file was replaced or deleted.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("airfield").args([SUBCOMMAND, &limits.memory.to_string()]).env("RUST_BACKTRACE", "0");
        // A panic's message may quote a Secret.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.kill_on_drop(true).spawn()?;
        let (requests, replies) = child.stdin.take().zip(child.stdout.take()).ok_or(io::Error::other("no pipe"))?;
        let (replies, deadline) = (BufReader::new(replies), Instant::now() + limits::WALL_TIME);
        let mut renderer = Self { child, requests, replies, limits, deadline, received: 0 };
        match renderer.ask(variables).await {
            Ok(()) => Ok(renderer),
            Err(Error::Unavailable(error)) => Err(error.into()),
            Err(other) => Err(io::Error::other(other).into()),
        }
    }

    /// `None` for a file without any text.
    pub async fn manifest(&mut self, source: Source) -> Result<Option<Vec<Object>>, Error> {
        self.ask(&Request::Manifest { source, limit: self.limits.output }).await
    }

    pub async fn job(&mut self, template: &Value, name: String, user: Option<u32>) -> Result<JobSpec, Error> {
        self.ask(&Request::Job { template: template.to_string(), name, user }).await
    }

    /// The size of all replies so far, in bytes.
    pub fn received(&self) -> usize {
        self.received
    }

    async fn ask<T: DeserializeOwned>(&mut self, request: &impl Serialize) -> Result<T, Error> {
        let line = serde_json::to_string(request).map_err(io::Error::from)? + "\n";
        let reply = timeout_at(self.deadline, self.exchange(line)).await.map_err(|_| Error::Time)??;
        let reply: Result<T, Refusal> = serde_json::from_slice(&reply).map_err(|_| io::Error::other("bad reply"))?;
        reply.map_err(|Refusal(message)| Error::Invalid(message))
    }

    async fn exchange(&mut self, request: String) -> Result<Vec<u8>, Error> {
        let (mut reply, room) = (Vec::new(), self.limits.output - self.received);
        match self.requests.write_all(request.as_bytes()).await {
            // How the child ended says why.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
            written => written?,
        }
        self.received += (&mut self.replies).take(room as u64).read_until(b'\n', &mut reply).await?;
        if reply.ends_with(b"\n") {
            return Ok(reply);
        } else if reply.len() == room {
            return Err(Error::Output(self.limits.output));
        }
        let status = self.child.wait().await?;
        Err(match status.signal().and_then(Signal::from_named_raw) {
            // Rust aborts when the stack overflows and when an allocation fails.
            Some(Signal::ABORT | Signal::SEGV) => Error::Memory(self.limits.memory),
            Some(Signal::XCPU) => Error::Time,
            _ => Error::Ended(status),
        })
    }
}
