//! Keeping one instance's process running, and knowing whether it is ready.

use std::fs;
use std::io::Write;
use std::time::Duration;

use tokio::process::Command;
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::folder::{Folder, Launch};
use crate::api::hosting::Component;
use crate::assets::old_etcd;
use crate::operator::runtime::last_words;
use crate::operator::{Error, Problem, dial};
use crate::process::{self, ports};
use crate::telemetry::chain;

const GRACE: Duration = Duration::from_secs(30);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_INTERVAL: Duration = Duration::from_secs(5);
/// A ready instance stays so until this many probes in a row have failed.
const PROBE_FAILURES: u32 = 3;
/// Separates one run from the next in a log.
const MARK: &str = "--- starting ";

/// What is known of an instance beyond its [`Launch`]. It need not survive the operator.
#[derive(Default)]
pub struct Supervisor {
    started: bool,
    crashes: u32,
    start_at: Option<Instant>,
    probe_at: Option<Instant>,
    failed_probes: u32,
    stopper: Option<AbortOnDropHandle<Result<(), process::Error>>>,
    pub trouble: Option<Problem>,
}

impl Supervisor {
    /// Whether the process has ended. If not, it is on its way.
    pub fn stop(&mut self, folder: &Folder, launch: &Launch) -> bool {
        let pid_file = folder.pid_file(&launch.name);
        if !pid_file.exists() {
            return true;
        }
        if self.stopper.as_ref().is_none_or(|stopper| stopper.is_finished()) {
            let stop = async move { process::stop(&pid_file, GRACE).await };
            self.stopper = Some(AbortOnDropHandle::new(tokio::spawn(stop)));
        }
        false
    }

    /// Whether the instance is ready now.
    pub async fn check(&mut self, folder: &Folder, launch: &Launch) -> bool {
        if !process::is_running(&folder.pid_file(&launch.name)) {
            if std::mem::take(&mut self.started) {
                let log = process::tail(&folder.log(&launch.name), 2000);
                let this_run =
                    log.rsplit_once(MARK).map_or(&*log, |(_, run)| run.split_once('\n').map_or("", |run| run.1));
                self.crashed(format!("exited: {}", last_words(this_run)));
            }
            return false;
        }
        self.started = true;
        if launch.ready && self.probe_at.is_some_and(|due| Instant::now() < due) {
            return true;
        }
        if timeout(PROBE_TIMEOUT, probe(folder, launch)).await == Ok(Some(())) {
            *self = Self { started: true, probe_at: Some(Instant::now() + PROBE_INTERVAL), ..Self::default() };
            return true;
        }
        self.failed_probes = self.failed_probes.saturating_add(1);
        launch.ready && self.failed_probes < PROBE_FAILURES
    }

    /// Starts the process if it does not run and has waited long enough.
    pub async fn revive(&mut self, folder: &Folder, launch: &mut Launch) -> Result<(), Error> {
        let (pid_file, log) = (folder.pid_file(&launch.name), folder.log(&launch.name));
        if self.started || process::is_running(&pid_file) || self.start_at.is_some_and(|due| Instant::now() < due) {
            return Ok(());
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
        // etcd reads ETCD_* variables, and Go reads proxy settings.
        command.args(args(folder, launch)).env_clear().current_dir(folder.data(&launch.name));
        tracing::info!(instance = launch.name, program = launch.program, "starting");
        match process::start(command, &pid_file, &log).await {
            Ok(_) => self.started = true,
            Err(error) => self.crashed(format!("does not start: {}", chain(&error))),
        }
        Ok(())
    }

    fn crashed(&mut self, message: String) {
        tracing::warn!(message, "an instance failed");
        let pause = Duration::from_millis(250 * ((1 << self.crashes.min(7)) - 1));
        (self.crashes, self.start_at) = (self.crashes.saturating_add(1), Some(Instant::now() + pause));
        self.trouble = Some(Problem::new("ComponentFailed", message));
    }
}

async fn probe(folder: &Folder, launch: &Launch) -> Option<()> {
    // Far cheaper than a TLS client, while a program starts.
    tokio::net::TcpStream::connect(("127.0.0.1", launch.ports[0])).await.ok()?;
    let file = |name: &str| fs::read_to_string(folder.files(launch.component).join(name)).ok();
    let identity = launch.probe.identity.as_deref().and_then(file);
    let url = format!("https://127.0.0.1:{}", launch.ports[0]);
    let client = dial::client(&url, &file("ca.crt")?, identity.as_deref()).ok()?;
    let request = http::Request::get(&launch.probe.path).body(Vec::new().into()).ok()?;
    client.send(request).await.ok()?.status().is_success().then_some(())
}

fn args(folder: &Folder, launch: &Launch) -> Vec<String> {
    let loopback = || "127.0.0.1".to_owned();
    let variables = [
        ("$(FILES)", folder.files(launch.component).display().to_string()),
        ("$(DATA)", folder.data(&launch.name).display().to_string()),
        ("$(NAME)", launch.name.clone()),
        ("$(HOST)", loopback()),
        ("$(IP)", loopback()),
        ("$(BIND)", loopback()),
        ("$(PORT)", launch.ports[0].to_string()),
        ("$(PEER_PORT)", launch.ports[1].to_string()),
        ("$$", "$".to_owned()),
    ];
    launch.args.iter().map(|arg| expand(arg, &variables)).collect()
}

/// One pass from left to right, so that no value is expanded in its turn.
fn expand(mut text: &str, variables: &[(&str, String)]) -> String {
    let mut expanded = String::new();
    while let Some(start) = text.find('$') {
        let (before, rest) = text.split_at(start);
        let known = variables.iter().find(|(name, _)| rest.starts_with(name));
        let (name, value) = known.map_or(("$", "$"), |(name, value)| (name, value));
        expanded.extend([before, value]);
        text = &rest[name.len()..];
    }
    expanded + text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_expand_as_in_a_container() {
        let variables = [("$(A)", "$(B)".to_owned()), ("$(B)", "b".to_owned()), ("$$", "$".to_owned())];
        assert_eq!(expand("$(A)/$(B) $$(B) $$$(B) $(C) $", &variables), "$(B)/b $(B) $b $(C) $");
    }
}
