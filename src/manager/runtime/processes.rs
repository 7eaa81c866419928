//! Operators as local processes, from binaries.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::core::v1::{Namespace, ServiceAccount};
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::api::PostParams;
use kube::config::{AuthInfo, Cluster};
use kube::{Api, Client, Resource};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::interface::{OperatorProgram, Runtime};
use crate::api::control_plane::LocalControlPlane;
use crate::api::reason::Reason;
use crate::api::release::{ReleaseSpec, Version};
use crate::contract::addresses::processes::Folder;
use crate::contract::{Assignment, OPERATOR_REVISION, OperatorArgs, Policy, Problem, Programs};
use crate::manager::error::Error;
use crate::process::{self, fatal_message, write_private};
use crate::reconcile::manifest::to_json;
use crate::reconcile::{Cache, Key, Queue};
use crate::telemetry::chain;
use crate::{assets, pki};

const NAME: &str = "operator";
const POLL: Duration = Duration::from_millis(500);
/// An operator that ends sooner than this after its start, twice in a row, is reported, and not started for as long.
const MIN_UPTIME: Duration = Duration::from_secs(2);
const GRACE: Duration = Duration::from_secs(2);
const TOKEN_LIFETIME: Duration = Duration::from_hours(30 * 24);
const TOKEN_REFRESH: Duration = Duration::from_hours(12);

pub struct Processes {
    client: Client,
    /// Operators reach the member as the manager does.
    member: Cluster,
    state_dir: PathBuf,
    own_build: OperatorProgram,
    /// The operators that should be running, by namespace.
    started: Mutex<HashMap<String, Started>>,
}

struct Started {
    key: Key,
    at: Option<Instant>,
    early_ends: u32,
}

impl Processes {
    pub fn new(client: Client, config: &kube::Config, state_dir: PathBuf) -> std::io::Result<Self> {
        let program = process::own_program()?;
        // Read now, because an upgrade replaces the file while this process still runs.
        let file = fs::metadata(&program)?;
        let build = Some(format!("{}-{}.{}", file.size(), file.mtime(), file.mtime_nsec()));
        let own_build = OperatorProgram { program: program.display().to_string(), build, is_pinned: false };
        Ok(Self { client, member: cluster_entry(config), state_dir, own_build, started: Mutex::default() })
    }

    fn folder(&self, namespace: &str) -> Folder {
        Folder(self.state_dir.join(namespace))
    }

    async fn keep_running(&self, started: &mut Started, program: &str, args: &OperatorArgs) -> Result<(), Error> {
        let folder = self.folder(&args.namespace);
        let own = folder.0.join(NAME);
        let (pid_file, log, token) = (folder.pid_file(NAME), folder.log(NAME), own.join("token"));
        if fs::read_to_string(own.join("revision")).ok().as_ref() != Some(&args.revision) {
            process::stop(&pid_file, GRACE).await?;
            write_private(&own.join("revision"), args.revision.as_bytes())?;
            (started.at, started.early_ends) = (None, 0);
        }
        let young = started.at.is_some_and(|at| at.elapsed() < MIN_UPTIME);
        if process::is_running(&pid_file) {
            if !young {
                started.early_ends = 0;
            }
            let age = fs::metadata(&token).and_then(|file| file.modified()).ok().and_then(|at| at.elapsed().ok());
            if age.is_none_or(|age| age >= TOKEN_REFRESH) {
                self.write_token(&args.namespace, &token).await?;
            }
            return Ok(());
        }
        let unavailable = |why: String| Err(Problem::new(Reason::OperatorUnavailable, format!("{NAME} {why}")).into());
        if young && started.early_ends > 0 {
            return unavailable(format!("exited: {}", fatal_message(&process::tail(&log, 20))));
        }
        started.early_ends += u32::from(young);
        self.write_token(&args.namespace, &token).await?;
        let user = AuthInfo { token_file: Some(token.display().to_string()), ..AuthInfo::default() };
        let kubeconfig = pki::single_context(NAME, self.member.clone(), user);
        write_private(&own.join("kubeconfig"), to_json(&kubeconfig).to_string().as_bytes())?;
        let mut command = tokio::process::Command::new(program);
        command.args(args.command_line()).env(OPERATOR_REVISION, &args.revision);
        command.arg("--kubeconfig").arg(own.join("kubeconfig")).arg("--state-dir").arg(&folder.0);
        match process::start(command, &pid_file, &log).await {
            Ok(_) => started.at = Some(Instant::now()),
            Err(error) => return unavailable(format!("does not start: {}", chain(&error))),
        }
        Ok(())
    }

    async fn write_token(&self, namespace: &str, path: &Path) -> Result<(), Error> {
        let mut request = TokenRequest::default();
        request.spec.expiration_seconds = Some(TOKEN_LIFETIME.as_secs().cast_signed());
        request.meta_mut().name = Some(NAME.to_owned());
        let accounts = Api::<ServiceAccount>::namespaced(self.client.clone(), namespace);
        let issued = accounts.create_token_request(NAME, &PostParams::default(), &request).await?;
        Ok(write_private(path, issued.status.map(|status| status.token).unwrap_or_default().as_bytes())?)
    }
}

#[async_trait]
impl Runtime for Processes {
    async fn versions(&self, _: &Policy) -> Vec<Version> {
        let found = assets::offered().await;
        let found =
            found.inspect_err(|error| tracing::warn!(error = chain(error), "cannot look for Kubernetes binaries"));
        found.into_iter().flatten().filter_map(|version| version.parse().ok()).collect()
    }

    fn has_every_patch(&self) -> bool {
        false
    }

    async fn operator(&self, release: &ReleaseSpec, _: &Policy) -> Option<OperatorProgram> {
        Some(release.binaries.operator.clone().map_or_else(|| self.own_build.clone(), OperatorProgram::pinned))
    }

    async fn programs(&self, release: &ReleaseSpec, images: Programs) -> Result<Programs, Problem> {
        let paths = match &release.binaries.directory {
            Some(folder) => ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"]
                .map(|name| Path::new(folder).join(name)),
            None => {
                let found = assets::find(&release.version).await;
                let found = found.map_err(|error| Problem::new(Reason::VersionUnavailable, chain(&error)))?;
                [found.etcd, found.api_server, found.controller_manager, found.scheduler]
            }
        };
        let [etcd, api_server, controller_manager, scheduler] = paths.map(|path| path.display().to_string());
        Ok(Programs { etcd, api_server, controller_manager, scheduler, ..images })
    }

    fn brings_etcd(&self, _: &ReleaseSpec) -> bool {
        true
    }

    async fn etcd_version(&self, program: &str) -> Option<Version> {
        assets::etcd_version(Path::new(program)).await?.parse().ok()
    }

    fn exists(&self, program: &str) -> bool {
        Path::new(program).exists()
    }

    async fn is_same_program(&self, one: &str, other: &str) -> bool {
        one == other
            || tokio::try_join!(tokio::fs::read(one), tokio::fs::read(other)).is_ok_and(|(one, other)| one == other)
    }

    async fn pull_secrets(&self) -> Vec<String> {
        Vec::new()
    }

    fn operator_rules(&self) -> Vec<PolicyRule> {
        Vec::new()
    }

    fn hub_rules(&self) -> Vec<PolicyRule> {
        Vec::new()
    }

    async fn watch_operators(&self, planes: &Cache<LocalControlPlane>, _: &Cache<Namespace>, queue: &Queue) {
        loop {
            sleep(POLL).await;
            let mut started = self.started.lock();
            started.retain(|_, one| planes.contains(&one.key));
            let dead = started.iter().filter(|(namespace, _)| !self.is_operator_running(namespace));
            dead.for_each(|(_, one)| queue.push(one.key.clone()));
        }
    }

    fn is_operator_running(&self, namespace: &str) -> bool {
        process::is_running(&self.folder(namespace).pid_file(NAME))
    }

    async fn run_operator(&self, args: &OperatorArgs, assignment: &Assignment) -> Result<(), Error> {
        let key = Key::new(&args.project, &args.control_plane);
        let known = self.started.lock().remove(&args.namespace).filter(|one| one.key == key);
        let mut started = known.unwrap_or(Started { key, at: None, early_ends: 0 });
        let outcome = self.keep_running(&mut started, &assignment.programs.operator, args).await;
        self.started.lock().insert(args.namespace.clone(), started);
        outcome
    }

    async fn restrict_egress(&self, _: &str, _: &Policy) -> Result<(), Error> {
        Ok(())
    }

    async fn suspend(&self, namespace: &str) -> Result<bool, Error> {
        self.stop(namespace, false).await
    }

    async fn stop(&self, namespace: &str, destroy: bool) -> Result<bool, Error> {
        let folder = self.folder(namespace);
        self.started.lock().remove(namespace);
        process::stop(&folder.pid_file(NAME), Duration::ZERO).await?;
        process::stop_all(&folder.0, if destroy { Duration::ZERO } else { GRACE }).await?;
        match fs::remove_dir_all(if destroy { folder.0 } else { folder.instances() }) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(true),
        }
    }

    async fn stop_orphans(&self, namespace: &str, destroy: bool) -> Result<(), Error> {
        self.stop(namespace, destroy).await.map(drop)
    }

    fn etcd_urls(&self, namespace: &str, _: i32) -> Vec<String> {
        let ports = self.folder(namespace).ports().ok().flatten();
        ports.into_iter().flat_map(|ports| ports.etcd).map(|[port, _]| format!("https://127.0.0.1:{port}")).collect()
    }
}

fn cluster_entry(config: &kube::Config) -> Cluster {
    let roots = pki::to_pem(config.root_cert.iter().flatten());
    let root_file = config.root_cert_file.as_ref().filter(|_| roots.is_empty());
    Cluster {
        server: Some(config.cluster_url.to_string()),
        certificate_authority_data: (!roots.is_empty()).then(|| BASE64_STANDARD.encode(&roots)),
        certificate_authority: root_file.map(|path| path.display().to_string()),
        insecure_skip_tls_verify: Some(config.accept_invalid_certs),
        tls_server_name: config.tls_server_name.clone(),
        ..Cluster::default()
    }
}
