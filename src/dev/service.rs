//! One process of the fleet: how it starts, and how to tell that it serves.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::process::Command;
use tokio::time::{Instant, sleep, timeout};

use super::folder::{Folder, quote};
use crate::assets::{self, old_etcd};
use crate::process;
use crate::telemetry::chain;

/// Enough for a slow machine that is busy with other fleets.
const STARTUP_TIMEOUT: Duration = Duration::from_secs(240);
const ATTEMPT: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(150);

pub enum Program {
    Airfield,
    Etcd,
    ApiServer,
    ControllerManager,
}

pub enum Probe {
    None,
    /// Its first port accepts connections.
    Listens,
    /// `/readyz` answers, over TLS if there is a CA.
    Ready {
        ca: Option<PathBuf>,
    },
}

pub struct Service {
    pub folder: Folder,
    pub name: String,
    pub program: Program,
    pub args: Vec<String>,
    pub ports: Vec<u16>,
    pub probe: Probe,
}

impl Service {
    pub fn pid_file(&self) -> PathBuf {
        self.folder.run().join(format!("{}.pid", self.name))
    }

    pub fn log(&self) -> PathBuf {
        self.folder.logs().join(format!("{}.log", self.name))
    }

    /// Starts it if it is down, and waits until it serves.
    pub async fn start(&self, kubernetes: &str) -> Result<()> {
        let client = self.probe_client()?;
        let mut started = false;
        let deadline = Instant::now() + STARTUP_TIMEOUT;
        loop {
            // One that was killed a moment ago may still have looked alive, so this is checked on every round.
            if !process::is_running(&self.pid_file()) {
                if started {
                    bail!(self.failure("ended"));
                }
                self.spawn(kubernetes).await?;
                started = true;
            }
            match attempt(self.serves(client.as_ref())).await {
                Ok(()) => return Ok(()),
                Err(error) if Instant::now() > deadline => bail!(self.failure(&format!("is not ready ({error})"))),
                Err(_) => sleep(POLL).await,
            }
        }
    }

    async fn spawn(&self, kubernetes: &str) -> Result<()> {
        for port in &self.ports {
            self.await_free(*port).await?;
        }
        let (program, flag) = match self.program {
            Program::Airfield => (std::env::current_exe()?, None),
            Program::Etcd => (assets::find(kubernetes).await?.etcd, None),
            Program::ApiServer => {
                let binaries = assets::find(kubernetes).await?;
                (binaries.api_server, old_etcd::api_server_flag(&binaries.etcd).await)
            }
            Program::ControllerManager => (assets::find(kubernetes).await?.controller_manager, None),
        };
        let mut command = Command::new(program);
        command.args(&self.args).args(flag);
        if !matches!(self.program, Program::Airfield) {
            // Fewer collections make for a faster start.
            process::clear_environment(&mut command).env("GOGC", "200");
        }
        process::start(command, &self.pid_file(), &self.log()).await?;
        Ok(())
    }

    /// A process that has just ended may hold its port for a moment longer.
    async fn await_free(&self, port: u16) -> Result<()> {
        let deadline = Instant::now() + Duration::from_secs(2);
        while !process::ports::is_free(port) && !process::is_running(&self.pid_file()) {
            if Instant::now() > deadline {
                bail!(
                    "port {port}, which {} uses, is taken by another program; stop that program and try again, or \
                     start over on new ports after `airfield dev down --purge --dir {}`",
                    self.name,
                    quote(self.folder.root())
                );
            }
            sleep(POLL).await;
        }
        Ok(())
    }

    fn probe_client(&self) -> Result<Option<kube::Client>> {
        let Probe::Ready { ca } = &self.probe else { return Ok(None) };
        let scheme = if ca.is_some() { "https" } else { "http" };
        let mut config = kube::Config::new(format!("{scheme}://127.0.0.1:{}", self.ports[0]).parse()?);
        let read = |path: &Path| anyhow::Ok(pem::parse(std::fs::read(path)?)?.into_contents());
        let roots = ca.iter().map(|path| read(path).with_context(|| self.folder.damaged(&path.to_string_lossy())));
        config.root_cert = Some(roots.collect::<Result<_>>()?);
        config.default_retry = false;
        Ok(Some(config.try_into()?))
    }

    async fn serves(&self, client: Option<&kube::Client>) -> Result<()> {
        if let Probe::Listens = self.probe {
            tokio::net::TcpStream::connect(("127.0.0.1", self.ports[0])).await?;
        }
        if let Some(client) = client {
            client.request_text(http::Request::get("/readyz").body(Vec::new())?).await?;
        }
        Ok(())
    }

    fn failure(&self, what: &str) -> String {
        format!("{} {what}. The end of {}:\n{}", self.name, self.log().display(), process::tail(&self.log(), 10))
    }
}

/// Repeats `check` until it succeeds. Giving up, it tells the last error.
pub async fn wait_for<F: Future<Output = Result<()>>>(what: &str, check: impl Fn() -> F) -> Result<()> {
    let deadline = Instant::now() + STARTUP_TIMEOUT;
    loop {
        match attempt(check()).await {
            Ok(()) => return Ok(()),
            Err(error) if Instant::now() > deadline => {
                bail!("timed out waiting for {what} ({error}); see `airfield dev status` and `airfield dev logs NAME`")
            }
            Err(_) => sleep(POLL).await,
        }
    }
}

async fn attempt(check: impl Future<Output = Result<()>>) -> Result<(), String> {
    timeout(ATTEMPT, check).await.map_err(|_| "no answer")?.map_err(|error| chain(error.as_ref()))
}
