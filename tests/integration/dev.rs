//! The `dev` contract.

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::PathBuf;

use rustix::process::Signal;

use crate::harness::{Cluster, Cmd, Fleet, airfield, binaries, eventually, free_port, scratch_dir};

/// The pids that `dev status` shows as running, by name.
async fn running(fleet: &Fleet) -> Vec<(String, u32)> {
    let status = fleet.dev("status").ok().await;
    let rows = status.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    rows.filter(|row| row[1] == "running").map(|row| (row[0].to_owned(), row[2].parse().unwrap())).collect()
}

fn lives(pid: u32) -> bool {
    fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| !line.is_empty())
}

#[tokio::test]
async fn up_starts_only_what_is_down() {
    let fleet = Fleet::exclusive().await;
    let mut before = running(&fleet).await;
    assert!(before.contains(&("member-2".to_owned(), fleet.pid("member-2"))));
    let stopped = fleet.pid("manager-1");
    fleet.signal("manager-1", Signal::STOP);
    fleet.stop("manager-1").await;
    assert!(!lives(stopped));

    let taken = TcpListener::bind(("127.0.0.1", fleet.port("manager-1"))).unwrap();
    let complaint = fleet.dev("up").fails().await;
    assert!(complaint.contains(&format!("port {}, which manager-1 uses, is taken", fleet.port("manager-1"))));
    drop(taken);

    fleet.dev("up").ok().await;
    let after = running(&fleet).await;
    assert!(lives(fleet.pid("manager-1")));
    before.retain(|(name, _)| name != "manager-1" && !name.starts_with("planes/"));
    assert!(before.iter().all(|process| after.contains(process)), "{before:?} became {after:?}");
    assert!(fleet.dev("logs manager-1").ok().await.contains("took the lease"));
    assert!(fleet.dev("stop member-3").fails().await.contains("member-1, "));
}

#[tokio::test]
async fn the_clusters_serve_watches_without_a_resource_version() {
    let fleet = Fleet::shared().await;
    fleet.hub.assert_plain_watches_start().await;
    fleet.member(1).assert_plain_watches_start().await;
}

#[tokio::test]
async fn a_damaged_folder_says_how_to_start_over() {
    let cluster = Cluster::bare().await;
    cluster.dev("down").ok().await;
    for file in ["clusters/bare/pki/ca.key", "fleet.json"] {
        fs::write(cluster.dir.join(file), "").unwrap();
        let complaint = cluster.dev("cluster bare").fails().await;
        assert!(complaint.contains(file) && complaint.contains("airfield dev down --purge"), "{complaint}");
    }
    fs::write(cluster.dir.join("notes.txt"), "mine").unwrap();
    cluster.dev("down --purge").ok().await;
    let left: Vec<_> = fs::read_dir(&cluster.dir).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(left, ["notes.txt"]);
}

#[tokio::test]
async fn a_folder_of_something_else_is_left_alone() {
    let fleet = Fleet::unstarted();
    fs::create_dir(fleet.dir.join("logs")).unwrap();
    assert!(fleet.dev("up").fails().await.contains("choose another --dir"));
    assert!(fleet.dev("status").fails().await.contains("airfield dev up"));
    fleet.dev("down --purge").ok().await;
    fs::remove_dir(fleet.dir.join("logs")).unwrap();

    fs::write(fleet.dir.join("member-2.kubeconfig"), "mine").unwrap();
    assert!(fleet.dev("up").fails().await.contains("a member-2.kubeconfig that the fleet did not make"));
    fleet.dev("down --purge").ok().await;
    assert_eq!(fs::read_to_string(fleet.dir.join("member-2.kubeconfig")).unwrap(), "mine");
}

#[tokio::test]
async fn a_missing_tool_is_named() {
    let (fleet, assets) = (Fleet::unstarted(), scratch_dir("assets"));
    let complete = binaries("v1.34.3");
    for program in ["kube-apiserver", "kube-scheduler"] {
        symlink(complete.join(program), assets.join(program)).unwrap();
    }
    let complaint = fleet.dev("up").env("AIRFIELD_ASSETS", &assets).fails().await;
    assert!(complaint.contains("kube-controller-manager is missing from") && complaint.contains("AIRFIELD_ASSETS"));

    let complaint = airfield("dev binaries 1.20.0").env("AIRFIELD_ASSETS", complete).fails().await;
    assert!(complaint.contains("v1.20.0 is not on offer") && complaint.contains("v1.34.3"), "{complaint}");
}

/// A folder that anyone can read, with Airfield and the Kubernetes binaries in it.
fn public_programs() -> PathBuf {
    let (folder, kubernetes) = (scratch_dir("programs"), binaries("v1.34.3"));
    let sources = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"].map(|it| kubernetes.join(it));
    for source in sources.iter().chain([&PathBuf::from(env!("CARGO_BIN_EXE_airfield"))]) {
        let copy = folder.join(source.file_name().unwrap());
        fs::hard_link(source.canonicalize().unwrap(), &copy).or_else(|_| fs::copy(source, &copy).map(drop)).unwrap();
    }
    for public in [&folder, folder.parent().unwrap()] {
        fs::set_permissions(public, Permissions::from_mode(0o755)).unwrap();
    }
    folder
}

#[tokio::test]
async fn an_ordinary_user_gets_the_samples_and_keeps_their_data_across_down_and_up() {
    const NOBODY: u32 = 65534;
    let (fleet, programs) = (Fleet::unstarted(), public_programs());
    let is_root = rustix::process::geteuid().is_root();
    if is_root {
        chown(&fleet.dir, Some(NOBODY), Some(NOBODY)).unwrap();
    }
    let unused_proxy = format!("http://127.0.0.1:{}", free_port());
    let dev = |words: &str| {
        let command = Cmd::new(programs.join("airfield")).arg("dev").words(words).arg("--dir").arg(&fleet.dir);
        let command = command.env("AIRFIELD_ASSETS", &programs).env("HOME", "/nonexistent").current_dir("/");
        let command = command.env("HTTPS_PROXY", &unused_proxy).env("NO_PROXY", "").env("no_proxy", "");
        if is_root { command.user(NOBODY) } else { command }
    };

    let tips = dev("up --members 1").ok().await;
    let mut shown = Vec::new();
    for words in tips.lines().filter_map(|line| line.strip_prefix("  kubectl ")) {
        shown.push(fleet.hub.kubectl(words).ok().await);
    }
    let [.., auditor, biller] = shown.as_slice() else { panic!("{tips}") };
    assert!(auditor.contains("shop") && !auditor.contains("billing"), "{auditor}");
    assert!(biller.contains("billing") && !biller.contains("shop"), "{biller}");
    fleet.hub.kubectl("wait controlplane/staging -n shop --for condition=Ready --timeout 0").ok().await;
    fleet.hub.kubectl("label project shop --overwrite team=changed").ok().await;

    let started = running(&fleet).await;
    assert!(started.iter().any(|(name, _)| name.starts_with("planes/")), "{started:?}");
    dev("down").ok().await;
    assert_eq!(started.iter().find(|(_, pid)| lives(*pid)), None);

    dev("up").ok().await;
    assert_eq!(fleet.hub.get("project shop").await.unwrap()["metadata"]["labels"]["team"], "changed");
    assert_eq!(fleet.hub.kubectl("get members -o name").ok().await, "member.fleet.airfield.dev/member-1\n");
    let hosted = fleet.member(1).hosted("shop", "staging").await;
    let facts = eventually("the sample's ConfigMap", async || hosted.get("configmap cluster-facts").await).await;
    assert_eq!(facts["data"]["name"], "staging");

    // A move needs a second member, which gets the same target.
    assert!(!tips.contains("airfield move"), "{tips}");
    let tips = dev("up --members 2").ok().await;
    let tip = tips.lines().find_map(|line| line.strip_prefix("  airfield ")).expect(&tips);
    assert_eq!(fleet.hub.airfield(tip).ok().await, "project/shop moved to member-2\n");
    hosted.get("configmap cluster-facts").await.unwrap();

    dev("down --purge").ok().await;
    let left = fs::read_dir(&fleet.dir).unwrap().map(|entry| entry.unwrap().path());
    let not_kubectls: Vec<_> = left.filter(|path| path.extension() != Some("cache".as_ref())).collect();
    assert!(not_kubectls.is_empty(), "{not_kubectls:?}");
}
