//! Keeping the sidecars of one instance running.

use std::collections::HashMap;
use std::time::Duration;

use tokio::process::Command;
use tokio::time::Instant;

use super::folder::{Folder, Launch};
use super::variables::expand_all;
use crate::api::reason::Reason;
use crate::backoff::Backoff;
use crate::contract::Problem;
use crate::operator::Error;
use crate::process;
use crate::telemetry::chain;

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(30));
/// A sidecar that runs for this long has recovered.
const STABLE_AFTER: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Sidecars {
    /// For each that has not yet run for long: when it last started, and how often before that.
    starts: HashMap<String, (Instant, u32)>,
    failure: Option<Problem>,
}

impl Sidecars {
    pub fn failure(&self) -> Option<Problem> {
        self.failure.clone()
    }

    /// Whether all of them run.
    pub fn check(&mut self, folder: &Folder, launch: &Launch) -> bool {
        let ended = launch.sidecar_processes().find(|(name, _)| !process::is_running(&folder.pid_file(name)));
        self.failure = ended.map(|(name, sidecar)| {
            let cause = process::fatal_message(&process::tail(&folder.log(&name), 20));
            Problem::new(Reason::ComponentFailed, format!("has lost its sidecar {}: {cause}", sidecar.name))
        });
        self.failure.is_none()
    }

    pub async fn revive(&mut self, folder: &Folder, launch: &Launch) -> Result<(), Error> {
        for (name, sidecar) in launch.sidecar_processes() {
            let last = self.starts.get(&name).copied();
            if process::is_running(&folder.pid_file(&name)) {
                folder.trim_log(&name)?;
                self.starts.retain(|other, (started, _)| *other != name || started.elapsed() < STABLE_AFTER);
            } else if last.is_none_or(|(started, earlier)| started.elapsed() >= BACKOFF.delay(earlier)) {
                self.starts
                    .insert(name.clone(), (Instant::now(), last.map_or(0, |(_, earlier)| earlier.saturating_add(1))));
                let mut command = Command::new(&sidecar.program);
                process::clear_environment(&mut command).args(expand_all(&sidecar.args, folder, launch));
                // `check` reports it, and the other instances must still be looked after.
                if let Err(error) = process::start(command, &folder.pid_file(&name), &folder.log(&name)).await {
                    tracing::warn!(sidecar = name, error = chain(&error), "cannot start");
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn a_sidecar_gets_its_port_and_is_started_again_after_it_ends() {
        let dir = tempfile::tempdir().unwrap();
        let (folder, mut sidecars) = (Folder::new(dir.path().into()), Sidecars::default());
        let helper = json!({"name": "helper", "program": "/bin/sh", "args": ["-c", "echo on $(HELPER_PORT); exec /bin/sleep 60"]});
        let launch: Launch = serde_json::from_value(json!({
            "name": "a", "component": "Scheduler", "revision": "", "program": "", "args": [], "ports": [1, 2],
            "extra_ports": {"HELPER_PORT": 3}, "sidecars": [helper], "probe": {"path": ""}, "ready": true, "stopping": false,
        }))
        .unwrap();
        for expected in ["on 3", "on 3\non 3"] {
            let start = async {
                while process::tail(&folder.log("a.helper"), 2) != expected {
                    sidecars.revive(&folder, &launch).await.unwrap();
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
            };
            tokio::time::timeout(STABLE_AFTER, start).await.unwrap();
            assert!(sidecars.check(&folder, &launch));
            process::stop_all(dir.path(), Duration::ZERO).await.unwrap();
            assert!(!sidecars.check(&folder, &launch));
            assert_eq!(sidecars.failure().unwrap().message, "has lost its sidecar helper: on 3");
        }
    }
}
