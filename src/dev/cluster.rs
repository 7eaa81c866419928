//! One cluster with no nodes: etcd, kube-apiserver and kube-controller-manager.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use super::folder::{ClusterPorts, Folder, State, write};
use super::service::{Probe, Program, Service};
use crate::install::registration::Endpoint;
use crate::pki::{self, Authority, Identity, Leaf, SigningKey};

pub const HUB: &str = "hub";

const LIFETIME: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
const LOOPBACK: [&str; 2] = ["localhost", "127.0.0.1"];
/// The names in the server's certificate.
const SERVER_NAMES: [&str; 3] = ["airfield-server.airfield-system.svc", "localhost", "127.0.0.1"];
const FRONT_PROXY: &str = "front-proxy-client";
/// The controllers that matter without nodes.
const CONTROLLERS: &str =
    "namespace,garbagecollector,resourcequota,serviceaccount,serviceaccount-token,clusterrole-aggregation,job";

/// Each authority, with the leaves that it issues. The names are those of their `.crt` and `.key` files.
fn certificates() -> [(&'static str, Vec<(&'static str, Leaf)>); 3] {
    let cluster = vec![
        ("apiserver", Leaf::server("kube-apiserver", LOOPBACK, LIFETIME)),
        ("airfield-server", Leaf::server("airfield-server", SERVER_NAMES, LIFETIME)),
        ("admin", Leaf::client("admin", &["system:masters"], LIFETIME)),
        ("controller-manager", Leaf::client("system:kube-controller-manager", &[], LIFETIME)),
    ];
    [
        ("ca", cluster),
        ("etcd-ca", vec![("etcd", Leaf::server("etcd", LOOPBACK, LIFETIME).also_client())]),
        ("front-proxy-ca", vec![(FRONT_PROXY, Leaf::client(FRONT_PROXY, &[], LIFETIME))]),
    ]
}

pub struct Cluster<'a> {
    folder: &'a Folder,
    kubernetes: &'a str,
    name: &'a str,
    ports: ClusterPorts,
}

impl<'a> Cluster<'a> {
    pub fn new(folder: &'a Folder, state: &'a State, name: &'a str) -> Result<Self> {
        let ports = *state.clusters.get(name).with_context(|| folder.damaged(&format!("the record of {name}")))?;
        Ok(Self { folder, kubernetes: &state.kubernetes, name, ports })
    }

    /// Starts whatever is down, and returns an administrator's client.
    pub async fn start(&self) -> Result<Client> {
        self.write_files()?;
        for service in self.services() {
            service.start(self.kubernetes).await?;
        }
        super::progress::progress(&format!("{} is up at {}", self.name, self.url()));
        self.client().await
    }

    pub async fn client(&self) -> Result<Client> {
        let kubeconfig = Kubeconfig::from_yaml(&self.kubeconfig("admin")?)?;
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        config.proxy_url = None;
        config.default_retry = false;
        Ok(config.try_into()?)
    }

    pub fn endpoint(&self) -> Result<Endpoint> {
        Ok(Endpoint { server: self.url(), ca_pem: Some(self.read("ca.crt")?), tls_server_name: None })
    }

    fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.ports.api)
    }

    fn pki(&self) -> PathBuf {
        self.folder.cluster(self.name).join("pki")
    }

    fn read(&self, file: &str) -> Result<String> {
        let path = self.pki().join(file);
        let text = fs::read_to_string(&path).unwrap_or_default();
        ensure!(pem::parse(&text).is_ok(), self.folder.damaged(&path.to_string_lossy()));
        Ok(text)
    }

    fn kubeconfig(&self, user: &str) -> Result<String> {
        let identity = Identity { cert: self.read(&format!("{user}.crt"))?, key: self.read(&format!("{user}.key"))? };
        // Users are named after their cluster, so that these files can be merged.
        let user = format!("{}-{user}", self.name);
        Ok(pki::kubeconfig(self.name, (&self.url(), None), &self.read("ca.crt")?, &user, &identity))
    }

    fn write_files(&self) -> Result<()> {
        let home = self.folder.cluster(self.name);
        if !self.pki().exists() && !home.join("etcd").exists() {
            let partial = home.join("pki.partial");
            write_pki(&partial)?;
            fs::rename(partial, self.pki())?;
        }
        for (authority, leaves) in certificates() {
            for name in leaves.iter().map(|(name, _)| name).chain([&authority]) {
                self.read(&format!("{name}.crt")).and(self.read(&format!("{name}.key")))?;
            }
        }
        self.read("service-accounts.key").and(self.read("service-accounts.pub"))?;
        write(&home.join("controller-manager.kubeconfig"), &self.kubeconfig("controller-manager")?)?;
        write(&self.folder.kubeconfig(self.name), &self.kubeconfig("admin")?)
    }

    /// Its processes, in the order in which they start.
    pub fn services(&self) -> [Service; 3] {
        let ClusterPorts { api, etcd, etcd_peer } = self.ports;
        let service = |suffix, program, args, ports, probe| Service {
            folder: self.folder.clone(),
            name: format!("{}{suffix}", self.name),
            program,
            args,
            ports,
            probe,
        };
        let ready = Probe::Ready { ca: Some(self.pki().join("ca.crt")) };
        [
            service("-etcd", Program::Etcd, self.etcd_args(), vec![etcd, etcd_peer], Probe::Listens),
            service("", Program::ApiServer, self.api_server_args(), vec![api], ready),
            service("-controller-manager", Program::ControllerManager, self.controller_args(), vec![], Probe::None),
        ]
    }

    fn etcd_args(&self) -> Vec<String> {
        let (home, pki) = (self.folder.cluster(self.name), self.pki());
        let (home, pki) = (home.display(), pki.display());
        let [client, peer] = [self.ports.etcd, self.ports.etcd_peer].map(|port| format!("https://127.0.0.1:{port}"));
        let mut args = vec![
            format!("--data-dir={home}/etcd"),
            format!("--listen-client-urls={client}"),
            format!("--advertise-client-urls={client}"),
            format!("--listen-peer-urls={peer}"),
            format!("--initial-advertise-peer-urls={peer}"),
            format!("--initial-cluster=default={peer}"),
            "--logger=zap".to_owned(),
            "--log-level=warn".to_owned(),
        ];
        for link in ["", "peer-"] {
            args.extend([
                format!("--{link}cert-file={pki}/etcd.crt"),
                format!("--{link}key-file={pki}/etcd.key"),
                format!("--{link}trusted-ca-file={pki}/etcd-ca.crt"),
                format!("--{link}client-cert-auth"),
            ]);
        }
        args
    }

    fn api_server_args(&self) -> Vec<String> {
        let pki = self.pki();
        let files = [
            ("etcd-cafile", "etcd-ca.crt"),
            ("etcd-certfile", "etcd.crt"),
            ("etcd-keyfile", "etcd.key"),
            ("tls-cert-file", "apiserver.crt"),
            ("tls-private-key-file", "apiserver.key"),
            ("client-ca-file", "ca.crt"),
            ("service-account-key-file", "service-accounts.pub"),
            ("service-account-signing-key-file", "service-accounts.key"),
            ("requestheader-client-ca-file", "front-proxy-ca.crt"),
            ("proxy-client-cert-file", "front-proxy-client.crt"),
            ("proxy-client-key-file", "front-proxy-client.key"),
        ];
        let fixed = [
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--authorization-mode=RBAC",
            "--requestheader-username-headers=X-Remote-User",
            "--requestheader-group-headers=X-Remote-Group",
            "--requestheader-extra-headers-prefix=X-Remote-Extra-",
            "--profiling=false",
        ];
        let mut args = vec![
            format!("--secure-port={}", self.ports.api),
            format!("--etcd-servers=https://127.0.0.1:{}", self.ports.etcd),
            format!("--requestheader-allowed-names={FRONT_PROXY}"),
        ];
        args.extend(files.map(|(flag, file)| format!("--{flag}={}", pki.join(file).display())));
        args.extend(fixed.map(str::to_owned));
        args
    }

    fn controller_args(&self) -> Vec<String> {
        let (home, pki) = (self.folder.cluster(self.name), self.pki());
        vec![
            format!("--kubeconfig={}/controller-manager.kubeconfig", home.display()),
            format!("--root-ca-file={}/ca.crt", pki.display()),
            format!("--service-account-private-key-file={}/service-accounts.key", pki.display()),
            format!("--controllers={CONTROLLERS}"),
            "--use-service-account-credentials".to_owned(),
            "--leader-elect=false".to_owned(),
            "--secure-port=0".to_owned(),
        ]
    }
}

fn write_pki(folder: &Path) -> Result<()> {
    let save = |name: &str, cert: &str, key: &str| {
        write(&folder.join(format!("{name}.crt")), cert).and(write(&folder.join(format!("{name}.key")), key))
    };
    for (name, leaves) in certificates() {
        let authority = Authority::generate(&format!("airfield-dev-{name}"))?;
        save(name, authority.cert_pem(), authority.key_pem())?;
        for (name, leaf) in leaves {
            let identity = authority.issue(&leaf)?;
            save(name, &identity.cert, &identity.key)?;
        }
    }
    let key = SigningKey::generate()?;
    write(&folder.join("service-accounts.key"), &key.private)?;
    write(&folder.join("service-accounts.pub"), &key.public)
}
