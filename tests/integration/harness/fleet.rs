//! A hub with its server, and members with their managers.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use parking_lot::Mutex;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::cluster::{dev, tear_down};
use super::command::send_signal;
use super::{Caller, Cluster, Cmd, Http, Process, airfield, eventually, free_port, scratch_dir, unique};

/// Limits the fleets that are lent to one test at a time. Each costs CPU even while it is idle.
static POOL_SIZE: Semaphore = Semaphore::const_new(3);
/// The folders of those that have been started and are not in use.
static POOL: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// A failed start is remembered, so that every test does not try again.
static SHARED: LazyLock<Result<PathBuf, String>> = LazyLock::new(|| {
    let dir = scratch_dir("shared");
    dev(&dir, "up --empty").run_blocking().map(|_| dir).map_err(|error| error.to_string())
});

enum Access {
    Shared,
    Exclusive { _permit: SemaphorePermit<'static> },
    Private,
}

pub struct Fleet {
    pub dir: PathBuf,
    pub hub: Cluster,
    access: Access,
}

impl Fleet {
    /// The fleet of two members that all tests use at once.
    pub async fn shared() -> Self {
        let dir = SHARED.clone().unwrap_or_else(|error| panic!("the shared fleet did not start: {error}"));
        Self::new(dir, Access::Shared)
    }

    /// A fleet of two members with no other test on it. It may hold the objects of earlier tests. Dropping this thaws
    /// and starts every process, takes back [`Self::configure`] and cordons, and leaves exactly the two members registered.
    pub async fn exclusive() -> Self {
        let access = Access::Exclusive { _permit: POOL_SIZE.acquire().await.unwrap() };
        if let Some(dir) = POOL.lock().pop() {
            return Self::new(dir, access);
        }
        let dir = scratch_dir("pooled");
        dev(&dir, "up --empty").ok().await;
        Self::new(dir, access)
    }

    /// An empty fleet that ends with the test.
    pub async fn private(members: usize) -> Self {
        let fleet = Self::unstarted();
        fleet.dev(&format!("up --empty --members {members}")).ok().await;
        fleet
    }

    /// A folder for a private fleet that the test starts itself.
    pub fn unstarted() -> Self {
        Self::new(scratch_dir("fleet"), Access::Private)
    }

    fn new(dir: PathBuf, access: Access) -> Self {
        Self { hub: Cluster::at(dir.join("hub.kubeconfig")), dir, access }
    }

    /// `member-<number>`, as its administrator.
    pub fn member(&self, number: usize) -> Cluster {
        Cluster::at(self.dir.join(format!("member-{number}.kubeconfig")))
    }

    /// `airfield dev WORDS` on this fleet.
    pub fn dev(&self, words: &str) -> Cmd {
        dev(&self.dir, words)
    }

    /// The least-privilege kubeconfig of `server` or `manager-K`.
    pub fn credential(&self, name: &str) -> PathBuf {
        self.dir.join(format!("credentials/{name}.kubeconfig"))
    }

    /// The `--state-dir` of a member's manager.
    pub fn state_dir(&self, number: usize) -> PathBuf {
        self.dir.join(format!("planes/member-{number}"))
    }

    /// `name` is one that `dev status` lists.
    pub fn pid(&self, name: &str) -> u32 {
        fs::read_to_string(self.dir.join(format!("run/{name}.pid"))).unwrap().trim().parse().unwrap()
    }

    pub fn log(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.dir.join(format!("logs/{name}.log"))).unwrap()).into_owned()
    }

    pub async fn stop(&self, name: &str) {
        self.assert_alone();
        self.dev("stop").arg(name).ok().await;
    }

    /// Returns once it serves; for `server`, once the APIService is available.
    pub async fn start(&self, name: &str) {
        self.dev("start").arg(name).ok().await;
    }

    pub async fn restart(&self, name: &str) {
        self.stop(name).await;
        self.start(name).await;
    }

    /// `STOP` freezes a process, `CONT` thaws it and `KILL` crashes it.
    pub fn signal(&self, name: &str, signal: Signal) {
        self.assert_alone();
        send_signal(self.pid(name), signal);
    }

    /// Restarts `server` or `manager-K` with `yaml` as its `--config`.
    pub async fn configure(&self, name: &str, yaml: &str) {
        self.assert_alone();
        fs::write(self.dir.join(format!("{name}.yaml")), yaml).unwrap();
        self.restart(name).await;
    }

    fn assert_alone(&self) {
        assert!(!matches!(self.access, Access::Shared), "this would disturb other tests: use Fleet::exclusive");
    }

    /// A file among the hub's certificates, such as `ca.crt`.
    pub fn hub_pki(&self, file: &str) -> PathBuf {
        self.dir.join("clusters/hub/pki").join(file)
    }

    /// The hub, for a user with a client certificate of their own.
    pub async fn login(&self, user: &str, groups: &[&str]) -> Cluster {
        let (dir, groups) = (scratch_dir("login"), String::from_iter(groups.iter().map(|group| format!("/O={group}"))));
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out crt -subj";
        let openssl = Cmd::new("openssl").words(request).arg(format!("/CN={user}{groups}"));
        let issuer = [Path::new("-CA"), &self.hub_pki("ca.crt"), Path::new("-CAkey"), &self.hub_pki("ca.key")];
        openssl.args(issuer).words("-addext basicConstraints=CA:FALSE").current_dir(&dir).ok().await;
        self.hub
            .with_user(|entry| *entry = json!({"client-certificate": dir.join("crt"), "client-key": dir.join("key")}))
    }

    /// The certificate over which the hub sends identity headers.
    pub fn front_proxy(&self) -> Caller {
        Caller::Certificate(self.hub_pki("front-proxy-client"))
    }

    /// The port of `server` or `manager-K`.
    pub fn port(&self, name: &str) -> u16 {
        let state: Value = serde_json::from_slice(&fs::read(self.dir.join("fleet.json")).unwrap()).unwrap();
        let port = match name.strip_prefix("manager-") {
            Some(number) => &state["managers"][number.parse::<usize>().unwrap() - 1],
            None => &state[name],
        };
        serde_json::from_value(port.clone()).unwrap()
    }

    /// Requests that go straight to the fleet's server, past the hub.
    pub fn direct(&self, caller: &Caller) -> Http {
        Http::new(self.direct_config(self.port("server"), caller))
    }

    /// How to reach the server on `port` past the hub.
    pub fn direct_config(&self, port: u16, caller: &Caller) -> kube::Config {
        let mut config = kube::Config::new(format!("https://127.0.0.1:{port}").parse().unwrap());
        config.root_cert = Some(vec![pem::parse(fs::read(self.hub_pki("ca.crt")).unwrap()).unwrap().into_contents()]);
        config.default_retry = false;
        let file = |stem: &Path, extension| Some(stem.with_added_extension(extension).display().to_string());
        match caller {
            Caller::Anonymous => {}
            Caller::Token(token) => config.auth_info.token = Some(token.as_str().into()),
            Caller::Certificate(stem) => {
                config.auth_info.client_certificate = file(stem, "crt");
                config.auth_info.client_key = file(stem, "key");
            }
        }
        config
    }

    /// Starts one more `airfield serve`, with the server's credential and certificate, and waits until it is ready.
    /// It stands by for as long as the fleet's own server holds the Lease.
    pub async fn extra_server(&self, flags: &[&str]) -> Server {
        let port = free_port();
        let identity = unique("extra");
        let command = airfield(&format!("serve --listen 127.0.0.1:{port} --advertise-address 127.0.0.1:{port}"))
            .args(["--identity", &identity])
            .args([Path::new("--kubeconfig"), &self.credential("server")])
            .args([Path::new("--tls-cert-file"), &self.hub_pki("airfield-server.crt")])
            .args([Path::new("--tls-private-key-file"), &self.hub_pki("airfield-server.key")]);
        let mut process = command.args(flags).spawn();
        let http = Http::new(self.direct_config(port, &Caller::Anonymous));
        eventually("an extra server", async || {
            assert!(process.exited().is_none(), "the extra server ended:\n{}", process.log());
            http.fetch("/readyz").await
        })
        .await;
        Server { port, process }
    }

    /// An administrator's way to the server on `port`, past the hub.
    pub fn direct_admin(&self, port: u16) -> Http {
        let http = Http::new(self.direct_config(port, &self.front_proxy()));
        http.header("x-remote-user", "admin").header("x-remote-group", "system:masters")
    }

    fn heal(&self) -> anyhow::Result<()> {
        for file in fs::read_dir(self.dir.join("run"))?.flatten() {
            let pid = fs::read_to_string(file.path()).ok().and_then(|pid| pid.trim().parse().ok());
            if let Some(pid) = pid.and_then(rustix::process::Pid::from_raw) {
                let _ = rustix::process::kill_process(pid, Signal::CONT);
            }
        }
        for name in ["server", "manager-1", "manager-2"] {
            if fs::remove_file(self.dir.join(format!("{name}.yaml"))).is_ok() {
                self.dev("stop").arg(name).run_blocking()?;
            }
        }
        self.dev("start hub-etcd").run_blocking()?;
        self.dev("start hub").run_blocking()?;
        let secrets = |words| self.hub.kubectl(words).words("-n airfield-system -l fleet.airfield.dev/kubeconfig");
        secrets("delete secrets --field-selector metadata.name!=member-1,metadata.name!=member-2").run_blocking()?;
        self.dev("up --empty").run_blocking()?;
        secrets("annotate secrets fleet.airfield.dev/cordoned-").run_blocking().map(drop)
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        match self.access {
            Access::Shared => {}
            // A failed test may have left its fleet in any state.
            Access::Exclusive { .. } if !std::thread::panicking() => {
                self.heal().expect("cannot heal the fleet");
                POOL.lock().push(self.dir.clone());
            }
            Access::Exclusive { .. } | Access::Private => tear_down(&self.dir),
        }
    }
}

/// See [`Fleet::extra_server`]. Dropping it kills it.
pub struct Server {
    pub port: u16,
    pub process: Process,
}

impl Server {
    /// Returns once it has handed over.
    pub async fn stop(mut self) {
        self.process.signal(Signal::TERM);
        self.process.wait().await;
    }
}
