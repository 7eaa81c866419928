//! Keeping one instance's process running, and knowing whether it is ready.

use std::fs;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use tokio::process::{Child, Command};
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::first_start::discard_empty_log;
use super::folder::{Folder, Launch};
use super::sidecars::Sidecars;
use super::variables::expand_all;
use crate::api::hosting::Component;
use crate::api::reason::Reason;
use crate::assets::old_etcd;
use crate::backoff::Backoff;
use crate::backup::seed;
use crate::contract::Problem;
use crate::operator::Error;
use crate::operator::rejoin::{NO_DATA, has_log, rejoin};
use crate::operator::runtime::EtcdState;
use crate::pki;
use crate::process::{self, crashes, fatal_message, has_fatal_line, ports};
use crate::telemetry::chain;

const GRACE: Duration = Duration::from_secs(30);
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(30));
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_INTERVAL: Duration = Duration::from_secs(5);
/// A ready instance stays so until this many probes in a row have failed.
const PROBE_FAILURES: u32 = 3;
/// A process releases its pid file just before its exit status can be read.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);
const REJOIN_TIMEOUT: Duration = Duration::from_secs(10);
/// Separates one run from the next in a log.
const MARK: &str = "--- starting ";

/// What is known of an instance beyond its [`Launch`]. It need not survive the operator.
#[derive(Default)]
pub struct Supervisor {
    /// Since when the process is known to run.
    started: Option<Instant>,
    /// Only the operator that started a process learns how it ends.
    child: Option<Child>,
    crashes: u32,
    /// How long the process ran before its last crash.
    last_run: Duration,
    /// Crashes and failed starts since it last ran well. Each doubles the pause before the next start.
    failures: u32,
    start_at: Option<Instant>,
    probe_at: Option<Instant>,
    failed_probes: u32,
    stopper: Option<AbortOnDropHandle<Result<(), process::Error>>>,
    failure: Option<Problem>,
    sidecars: Sidecars,
}

impl Supervisor {
    pub fn failure(&self, ready: bool) -> Option<Problem> {
        let Some(failure) = self.failure.clone() else { return self.sidecars.failure() };
        Some(if ready { Problem { message: crashes::looping(&failure.message), ..failure } } else { failure })
    }

    /// Whether the process has ended. If not, it is on its way.
    pub fn stop(&mut self, folder: &Folder, launch: &Launch) -> bool {
        // Sidecars stop last, because the main program may need them while it drains.
        let names = [launch.name.clone()].into_iter().chain(launch.sidecar_processes().map(|(name, _)| name));
        let Some(pid_file) = names.map(|name| folder.pid_file(&name)).find(|file| file.exists()) else { return true };
        if self.stopper.as_ref().is_none_or(|stopper| stopper.is_finished()) {
            let stop = async move { process::stop(&pid_file, GRACE).await };
            self.stopper = Some(AbortOnDropHandle::new(tokio::spawn(stop)));
        }
        false
    }

    /// Whether the instance is ready now.
    pub async fn check(&mut self, folder: &Folder, launch: &Launch) -> bool {
        if !process::is_running(&folder.pid_file(&launch.name)) {
            if let Some(started) = self.started.take() {
                (self.crashes, self.last_run) = (self.crashes.saturating_add(1), started.elapsed());
                let status = match self.child.take() {
                    Some(mut child) => timeout(EXIT_TIMEOUT, child.wait()).await.ok().and_then(Result::ok),
                    None => None,
                };
                let log = process::tail(&folder.log(&launch.name), 2000);
                let this_run =
                    log.rsplit_once(MARK).map_or(&*log, |(_, run)| run.split_once('\n').map_or("", |run| run.1));
                self.failed(Problem::new(Reason::ComponentFailed, ending(status, this_run)));
            }
            return false;
        }
        let uptime = self.started.get_or_insert_with(Instant::now).elapsed();
        if !self.sidecars.check(folder, launch) {
            return false;
        }
        if launch.ready && self.probe_at.is_some_and(|due| Instant::now() < due) {
            return true;
        }
        if timeout(PROBE_TIMEOUT, probe(folder, launch)).await == Ok(Some(())) {
            (self.failed_probes, self.probe_at) = (0, Some(Instant::now() + PROBE_INTERVAL));
            if !crashes::is_looping(self.crashes, self.last_run, uptime) {
                (self.failures, self.failure) = (0, None);
            }
            return true;
        }
        self.failed_probes = self.failed_probes.saturating_add(1);
        launch.ready && self.failed_probes < PROBE_FAILURES
    }

    /// Starts the processes that do not run and have waited long enough.
    pub async fn revive(&mut self, folder: &Folder, launch: &mut Launch, etcd: EtcdState) -> Result<(), Error> {
        self.revive_main(folder, launch, etcd).await?;
        self.sidecars.revive(folder, launch).await
    }

    async fn revive_main(&mut self, folder: &Folder, launch: &mut Launch, etcd: EtcdState) -> Result<(), Error> {
        let (pid_file, log) = (folder.pid_file(&launch.name), folder.log(&launch.name));
        let must_wait = self.start_at.is_some_and(|due| Instant::now() < due);
        if self.started.is_some() || must_wait || process::is_running(&pid_file) {
            return Ok(());
        }
        let is_etcd_with_data = launch.component == Component::Etcd && etcd.has_data;
        if is_etcd_with_data && let Some(problem) = data_loss(folder, launch).await? {
            self.failed(problem);
            return Ok(());
        }
        self.failure.take_if(|failure| failure.reason == Reason::DataLost);
        if launch.component == Component::Etcd && !etcd.has_data {
            discard_empty_log(&folder.data(&launch.name).join("etcd"))?;
        }
        if let Some(revision) = etcd.seed_revision.filter(|_| launch.component == Component::Etcd) {
            seed::plant(&folder.data(&launch.name).join("etcd"), revision)?;
        }
        if launch.component != Component::Etcd && !ports::is_free(launch.ports[0]) {
            launch.ports = ports::pick()?;
            folder.save(launch)?;
        }
        fs::create_dir_all(folder.data(&launch.name))?;
        log.parent().map(fs::create_dir_all).transpose()?;
        writeln!(fs::File::options().append(true).create(true).open(&log)?, "{MARK}{}", launch.program)?;
        let mut command = Command::new(&launch.program);
        if launch.component == Component::ApiServer
            && let Some(etcd) = folder.launches()?.iter().find(|other| other.component == Component::Etcd)
        {
            // First, so that the spec's own feature gates win.
            command.args(old_etcd::api_server_flag(etcd.program.as_ref()).await);
        }
        process::clear_environment(&mut command);
        command.args(expand_all(&launch.args, folder, launch)).current_dir(folder.data(&launch.name));
        command.args(is_etcd_with_data.then_some("--initial-cluster-state=existing"));
        tracing::info!(instance = launch.name, program = launch.program, "starting");
        match process::start(command, &pid_file, &log).await {
            Ok(child) => (self.started, self.child) = (Some(Instant::now()), child),
            Err(error) => {
                self.failed(Problem::new(Reason::ComponentFailed, format!("does not start: {}", chain(&error))))
            }
        }
        Ok(())
    }

    fn failed(&mut self, problem: Problem) {
        tracing::warn!(message = problem.message, "an instance failed");
        // The first restart is immediate.
        let pause = self.failures.checked_sub(1).map_or(Duration::ZERO, |earlier| BACKOFF.delay(earlier));
        (self.failures, self.start_at) = (self.failures.saturating_add(1), Some(Instant::now() + pause));
        self.failure = Some(problem);
    }
}

/// Why a process ended, from its exit status if that is known, and from what it logged.
fn ending(status: Option<ExitStatus>, log: &str) -> String {
    match (status, status.and_then(|status| status.signal())) {
        (_, Some(signal)) => crashes::killed(signal),
        (Some(status), _) if !status.success() => format!("exited: {}", fatal_message(log)),
        _ if has_fatal_line(log) => format!("exited: {}", fatal_message(log)),
        _ => "ended with no error in its log, as after a signal".to_owned(),
    }
}

/// The problem if this member of etcd is empty, and no other member takes it back.
async fn data_loss(folder: &Folder, launch: &Launch) -> Result<Option<Problem>, Error> {
    let (data_dir, url) = (folder.data(&launch.name).join("etcd"), |port| format!("https://127.0.0.1:{port}"));
    if has_log(&data_dir)? {
        return Ok(None);
    }
    let members = folder.ports()?.into_iter().flat_map(|ports| ports.etcd);
    let others: Vec<_> = members.filter(|ports| *ports != launch.ports).map(|[client, _]| url(client)).collect();
    let (files, peer_url) = (folder.files(Component::Etcd), url(launch.ports[1]));
    Ok(match timeout(REJOIN_TIMEOUT, rejoin(&data_dir, &files, &peer_url, &others)).await {
        Ok(Ok(())) => None,
        Ok(Err(Error::Blocked(problem))) if !others.is_empty() => Some(problem),
        _ => Some(Problem::new(Reason::DataLost, NO_DATA)),
    })
}

async fn probe(folder: &Folder, launch: &Launch) -> Option<()> {
    // Far cheaper than a TLS client, while a program starts.
    tokio::net::TcpStream::connect(("127.0.0.1", launch.ports[0])).await.ok()?;
    let file = |name: &str| fs::read_to_string(folder.files(launch.component).join(name)).ok();
    let identity = launch.probe.identity.as_deref().and_then(file);
    let url = format!("https://127.0.0.1:{}", launch.ports[0]);
    let client = pki::client(&url, &file("ca.crt")?, identity.as_deref()).ok()?;
    let request = http::Request::get(&launch.probe.path).body(Vec::new().into()).ok()?;
    client.send(request).await.ok()?.status().is_success().then_some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_line_is_blamed_only_for_an_exit_with_an_error() {
        let ending = |status: Option<i32>, log| ending(status.map(ExitStatus::from_raw), log);
        assert_eq!(ending(Some(9), "all is well"), "was killed by SIGKILL");
        assert_eq!(ending(Some(1 << 8), "bad flag"), "exited: bad flag");
        assert_eq!(ending(None, "Error: bad flag\nUsage:"), "exited: Error: bad flag");
        assert!(!ending(None, "all is well").contains("well") && !ending(Some(0), "all is well").contains("well"));
    }
}
