//! A cluster with a real kubelet (`hack/node-lab`), where Airfield is installed from `deploy/` as hub and member.
//!
//! Its tests belong in a module named `lab`, which `hack/test` leaves out where no kubelet can run.
//!
//! Taking the lab moves the test's thread into the lab's network for good. Its clients and child processes then
//! reach nodes, pods and ClusterIPs, and nothing else: no fleet, no module proxy.

use std::ffi::{OsString, c_int};
use std::fs::File;
use std::ops::Deref;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::json;
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::{Mutex, MutexGuard};

use super::{Cluster, Cmd, binaries, go_program, repository, scratch_dir, search_path, tool};

/// The image that `deploy/` names.
pub const IMAGE: &str = concat!("airfield:", env!("CARGO_PKG_VERSION"));
/// The name of the lab as its own member.
pub const MEMBER: &str = "lab";

/// The lab's end of the link to its [`Neighbour`], and the other.
pub const LINK: [&str; 2] = ["10.202.0.1", "10.202.0.2"];
/// An address that the lab routes to its neighbour, for a Service's status there.
pub const NEIGHBOUR_BALANCER: &str = "192.0.2.44";

const TUNNEL_IMAGE: &str = "lab.test/proxy-server:1";

/// By their fields in a Release.
const WORKER_IMAGES: [(&str, &str); 4] = [
    ("kubeProxy", "lab.test/kube-proxy:1"),
    ("coreDNS", "lab.test/coredns:1"),
    ("konnectivityAgent", "lab.test/proxy-agent:1"),
    ("haproxy", "lab.test/haproxy:1"),
];

const CLONE_NEWNET: c_int = 0x4000_0000;

unsafe extern "C" {
    safe fn setns(namespace: c_int, kind: c_int) -> c_int;
}

/// A failed start is remembered, so that every test does not try again.
static STARTED: LazyLock<Result<PathBuf, String>> = LazyLock::new(|| start().map_err(|error| error.to_string()));

/// Whether Airfield is installed as [`Lab::install`] leaves it.
static TURN: Mutex<bool> = Mutex::const_new(false);

/// The link has room for one.
static NEIGHBOURS_TURN: Mutex<bool> = Mutex::const_new(false);

fn node_lab(verb: &str, dir: &Path) -> Cmd {
    let mut path = OsString::from(binaries("v1.34.3"));
    path.extend([OsString::from(":"), tool("coredns").with_file_name("").into(), ":".into()]);
    path.extend(std::env::var_os("PATH"));
    Cmd::new(repository("hack/node-lab")).env("PATH", path).arg(verb).arg(dir)
}

fn start() -> anyhow::Result<PathBuf> {
    // Nothing can be installed from inside the lab.
    binaries("v1.33.4");
    let (server, _) = (konnectivity("server"), konnectivity("agent"));
    let dir = scratch_dir("lab");
    node_lab("up", &dir).run_blocking()?;
    node_lab("image", &dir).arg(TUNNEL_IMAGE).arg(server).run_blocking()?;
    let program = dir.join("airfield");
    Cmd::new("strip").arg(env!("CARGO_BIN_EXE_airfield")).arg("-o").arg(&program).run_blocking()?;
    load_airfield(&dir, IMAGE)?;
    Ok(dir)
}

/// `server` or `agent`.
pub fn konnectivity(program: &str) -> PathBuf {
    go_program("tests/network", &format!("sigs.k8s.io/apiserver-network-proxy/cmd/{program}"))
}

/// The files of an image in which kube-proxy finds iptables, and iptables its extensions.
fn kube_proxy_with_iptables() -> Vec<PathBuf> {
    let dir = scratch_dir("kube-proxy");
    let script = "#!/bin/sh\nXTABLES_LIBDIR=/usr/local/bin exec real-kube-proxy \"$@\"\n";
    std::fs::write(dir.join("kube-proxy"), script).unwrap();
    std::os::unix::fs::symlink(tool("kube-proxy"), dir.join("real-kube-proxy")).unwrap();
    let extensions = std::fs::read_dir(format!("/usr/lib/{}-linux-gnu/xtables", std::env::consts::ARCH)).unwrap();
    let programs = ["busybox", "iptables", "iptables-save", "iptables-restore"].map(PathBuf::from);
    let files = [dir.join("kube-proxy"), dir.join("real-kube-proxy")].into_iter().chain(programs);
    files.chain(extensions.map(|entry| entry.unwrap().path())).collect()
}

fn load_airfield(dir: &Path, name: &str) -> anyhow::Result<()> {
    let build = r#"set -o pipefail; hack/image "$1" "$2/airfield" | hack/node-lab load "$2""#;
    Cmd::new("bash").args(["-c", build, "-", name]).arg(dir).current_dir(repository("")).run_blocking().map(drop)
}

/// The commands that follow `<!-- step: NAME -->` in a guide.
pub fn guide_step(guide: &str, name: &str) -> String {
    let guide = std::fs::read_to_string(repository(&format!("docs/guides/{guide}.md"))).unwrap();
    let (_, rest) = guide.split_once(&format!("<!-- step: {name} -->\n```sh\n")).expect(name);
    rest.split("```").next().unwrap().to_owned()
}

/// The lab's administrator. Tests take turns, as one small node has room for little.
pub struct Lab {
    dir: PathBuf,
    cluster: Cluster,
    installed: MutexGuard<'static, bool>,
}

impl Lab {
    /// The lab, with Airfield running and the lab registered as its own member.
    pub async fn take() -> Self {
        let mut lab = Self::as_it_is().await;
        if !*lab.installed {
            lab.install().await;
            *lab.installed = true;
        }
        lab
    }

    /// The lab for a test that changes the installation. The next test installs again.
    pub async fn for_installing() -> Self {
        let mut lab = Self::as_it_is().await;
        *lab.installed = false;
        lab
    }

    async fn as_it_is() -> Self {
        // Any other thread would dial the lab's addresses on the machine's own network.
        assert_eq!(Handle::current().runtime_flavor(), RuntimeFlavor::CurrentThread);
        assert_ne!(std::thread::current().name(), Some("main"));
        let installed = TURN.lock().await;
        let dir = STARTED.clone().unwrap_or_else(|error| panic!("the lab did not start: {error}"));
        let network = File::open(node_lab("netns", &dir).ok().await.trim_end()).unwrap();
        assert_eq!(setns(network.as_raw_fd(), CLONE_NEWNET), 0, "{}", std::io::Error::last_os_error());
        Self { cluster: Cluster::at(dir.join("state/kubeconfig")), dir, installed }
    }

    /// The steps of docs/guides/admin/install.md.
    pub async fn install(&self) {
        self.guide("namespace").await;
        self.guide("hub").await;
        self.guide("add").await;
        self.guide("manager-ready").await;
    }

    /// Runs a step of docs/guides/admin/install.md.
    pub async fn guide(&self, step: &str) -> String {
        let shell = self.command("bash").args(["-euxo", "pipefail", "-c", &guide_step("admin/install", step)]);
        let shell = shell.env("MEMBER", MEMBER).env("MEMBER_KUBECONFIG", &self.kubeconfig).env("IMAGE", IMAGE);
        shell.env("PATH", search_path()).current_dir(repository("")).ok().await
    }

    /// Imports an image of `programs`, which runs the first. `lab.test/busybox:1` is there from the start.
    pub async fn image(&self, name: &str, programs: &[PathBuf]) {
        node_lab("image", &self.dir).arg(name).args(programs).ok().await;
    }

    /// Imports the Airfield image under another name too.
    pub fn airfield_image(&self, name: &str) {
        load_airfield(&self.dir, name).unwrap();
    }

    /// Imports the images of a Kubernetes version, such as `v1.34.3`, and applies a Release that names them.
    pub async fn offer(&self, version: &str) {
        if self.get(&format!("releases.core.airfield.dev {version}")).await.is_ok() {
            return;
        }
        let folder = binaries(version);
        let mut images = json!({"konnectivityServer": TUNNEL_IMAGE});
        for (field, image) in WORKER_IMAGES {
            images[field] = image.into();
        }
        for (field, programs) in [
            ("etcd", &["etcd", "etcdctl"][..]),
            ("apiServer", &["kube-apiserver"]),
            ("controllerManager", &["kube-controller-manager"]),
            ("scheduler", &["kube-scheduler"]),
        ] {
            let name = format!("lab.test/{}:{version}", programs[0]);
            self.image(&name, &programs.iter().map(|program| folder.join(program)).collect::<Vec<_>>()).await;
            images[field] = name.into();
        }
        let (api_version, spec) = ("core.airfield.dev/v1alpha1", json!({"version": version, "images": images}));
        self.apply(json!({"apiVersion": api_version, "kind": "Release", "metadata": {"name": version}, "spec": spec}))
            .await;
    }

    /// Starts a second lab, with the images of Airfield but nothing installed.
    pub async fn neighbour(&self) -> Neighbour {
        let (installed, dir) = (NEIGHBOURS_TURN.lock().await, start().unwrap());
        let ([near, far], kubeconfig) = (LINK, std::fs::read_to_string(dir.join("state/kubeconfig")).unwrap());
        let by_link = format!("\"https://{far}:6443\", tls-server-name: node-lab");
        let cluster = Cluster::from_text(&kubeconfig.replace("\"https://10.200.0.1:6443\"", &by_link));
        let neighbour = Neighbour(Self { dir, cluster, installed });

        let network = node_lab("netns", &neighbour.dir).ok().await;
        let network = network.trim_end().trim_start_matches("/run/netns/");
        self.script(&format!("ip link add name sibling0 type veth peer name sibling0 netns {network}")).ok().await;
        for (lab, address) in [(self, near), (&neighbour.0, far)] {
            // Both have the same addresses inside, so each hides its own.
            let hide = "iptables -t nat -A POSTROUTING -o sibling0 -j MASQUERADE";
            let up = format!("ip address add {address}/30 dev sibling0; ip link set dev sibling0 up; {hide}");
            lab.script(&up).ok().await;
        }
        self.script(&format!("ip route add {NEIGHBOUR_BALANCER} via {far}")).ok().await;
        neighbour
    }

    /// Starts a second machine.
    pub async fn machine(&self) -> Worker {
        let worker = Worker { dir: scratch_dir("lab") };
        node_lab("worker", &worker.dir).arg(&self.dir).ok().await;
        worker
    }

    /// One with the add-ons' images, whose kubelet runs once `kubeadm join` has configured it.
    pub async fn worker(&self) -> Worker {
        let worker = self.machine().await;
        // The default image has busybox's ip too.
        let haproxy = vec![tool("haproxy"), tool("busybox")];
        let programs = [kube_proxy_with_iptables(), vec![tool("coredns")], vec![konnectivity("agent")], haproxy];
        for ((_, image), programs) in WORKER_IMAGES.iter().zip(programs) {
            worker.image(image, &programs).await;
        }
        worker
    }

    /// A bash script that stops at the first error, and resolves the lab's names as its pods do.
    pub fn script(&self, text: &str) -> Cmd {
        let path = std::env::join_paths([binaries("v1.34.3")].into_iter().chain(std::env::split_paths(&search_path())));
        node_lab("exec", &self.dir).env("PATH", path.unwrap()).args(["bash", "-euo", "pipefail", "-c", text])
    }

    /// Gives the manager these settings, and waits until it runs with them.
    pub async fn configure(&self, settings: serde_json::Value) {
        let add = self.airfield(&format!("member add {MEMBER} --image {IMAGE} --kubeconfig")).arg(&self.kubeconfig);
        add.arg("--config").arg(super::scratch_file("manager.yaml", settings.to_string())).ok().await;
        self.guide("manager-ready").await;
    }
}

impl Deref for Lab {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Drop for Lab {
    /// The pods' logs go with their pods, so a failing test keeps what it can.
    fn drop(&mut self) {
        if std::thread::panicking() {
            for words in ["get pods -A -o wide", "get events -A --field-selector type=Warning,reason!=Unhealthy"] {
                eprintln!("{}", self.kubectl(words).run_blocking().unwrap_or_default());
            }
            let _ = Cmd::new("cp").arg("-r").arg(self.dir.join("log/pods")).arg(scratch_dir("pods")).run_blocking();
        }
    }
}

/// A second lab, which the first and its pods reach over [`LINK`]. Dropping it stops it.
pub struct Neighbour(Lab);

impl Deref for Neighbour {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &self.0
    }
}

impl Drop for Neighbour {
    fn drop(&mut self) {
        let _ = node_lab("down", &self.0.dir).run_blocking();
    }
}

/// The node `node-lab-worker`, with a pod network, the add-ons' images and `lab.test/busybox:1`. It reaches the lab's
/// node, pods and ClusterIPs through NAT, so nothing there reaches it. Dropping it stops it.
pub struct Worker {
    dir: PathBuf,
}

impl Worker {
    /// As [`Lab::image`].
    pub async fn image(&self, name: &str, programs: &[PathBuf]) {
        node_lab("image", &self.dir).arg(name).args(programs).ok().await;
    }

    /// Defines `ssh` for a script, so that `ssh NODE sudo sh` runs its input on the worker. That has no systemd, but
    /// starts a kubelet again that ends.
    pub fn ssh_function(&self) -> String {
        let (lab, dir) = (repository("hack/node-lab"), &self.dir);
        let systemctl = r#"systemctl() { [ "$1" = restart ] && pkill -x "$2"; }"#;
        format!("ssh() {{ {{ echo '{systemctl}'; cat; }} | {lab:?} exec {dir:?} \"$3\"; }}\n")
    }

    /// A shell line, as root on the worker.
    pub fn shell(&self, line: &str) -> Cmd {
        node_lab("exec", &self.dir).args(["sh", "-c", line])
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = node_lab("down", &self.dir).run_blocking();
    }
}
