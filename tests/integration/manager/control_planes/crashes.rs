//! `kill -9` at seeded points. `AIRFIELD_SEED` chooses others.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::harness::{Cmd, binaries, scratch_dir};

/// A release of `NEW` whose etcd is another program, so that the upgrade replaces etcd too.
fn release_with_another_etcd() -> Value {
    let (real, folder) = (binaries(NEW), scratch_dir("release"));
    for name in ["kube-apiserver", "kube-controller-manager", "kube-scheduler"] {
        std::os::unix::fs::symlink(real.join(name), folder.join(name)).unwrap();
    }
    std::fs::copy(real.join("etcd"), folder.join("etcd")).unwrap();
    Cmd::new("truncate").words("--size +1").arg(folder.join("etcd")).run_blocking().unwrap();
    let spec = json!({"version": NEW, "binaries": {"directory": folder}});
    json!({"apiVersion": API_VERSION, "kind": "Release", "metadata": {"name": "new"}, "spec": spec})
}

struct Killer {
    own: OwnMember,
    random: StdRng,
}

impl Killer {
    /// Kills each of the four once, in a seeded order and after seeded pauses.
    async fn round(&mut self, folder: Option<&Path>, longest_pause: u64) {
        let mut victims = ["manager", "operator", "kube-apiserver", "etcd"];
        victims.shuffle(&mut self.random);
        for victim in victims {
            let pause = Duration::from_millis(self.random.random_range(0..longest_pause));
            tokio::time::sleep(pause).await;
            let struck = match (victim, folder) {
                ("manager", _) => {
                    self.own.crash_manager().await;
                    true
                }
                // It is being deleted, so the victim may be gone for good.
                (_, Some(folder)) => kill(folder, victim),
                (_, None) => {
                    let strike = async || {
                        kill(&self.own.state_dir(), victim).then_some(true).ok_or(anyhow::anyhow!("not running"))
                    };
                    eventually(victim, strike).await
                }
            };
            println!("after {pause:?}: {victim}{}", if struck { "" } else { " was gone" });
        }
    }

    async fn assert_converged(&self, plane: &Plane, version: &str) {
        let whole = ["etcd", "forwarder", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "operator"];
        let folder = self.own.state_dir().join(plane.namespace().await);
        eventually("exactly one of each process", async || {
            let (status, running) = (plane.ready().await, processes(&folder));
            ensure!(status["version"] == version && names(&running) == whole, "{running:?} {status:#}");
            Ok(())
        })
        .await;
        assert_eq!(self.namespaces().await, 1);
    }

    async fn namespaces(&self) -> usize {
        self.own.member.cluster.kubectl("get namespaces -o name").ok().await.matches("airfield-cp-").count()
    }
}

#[tokio::test]
async fn create_upgrade_and_delete_converge_whatever_is_killed() {
    let seed = std::env::var("AIRFIELD_SEED").map_or(1, |seed| seed.parse().unwrap());
    println!("seed {seed}");
    let mut killer = Killer { own: OwnMember::new(json!({})).await, random: StdRng::seed_from_u64(seed) };
    let plane = killer.own.plane("a");

    plane.api.apply(release_with_another_etcd()).await;
    plane.apply(json!({"version": OLD})).await;
    killer.round(None, 1000).await;
    killer.assert_converged(&plane, OLD).await;
    let (folder, inside) = (killer.own.state_dir().join(plane.namespace().await), plane.inside().await);
    remember(&inside, "before").await;

    plane.patch(json!({"version": NEW})).await;
    killer.round(None, 3000).await;
    remember(&inside, "during").await;
    killer.assert_converged(&plane, NEW).await;
    let etcd = processes(&folder).into_iter().find(|(_, name)| name == "etcd").unwrap().0;
    assert!(std::fs::read_link(format!("/proc/{etcd}/exe")).unwrap().to_string_lossy().contains("/release-"));
    recall(&inside, "before").await;
    recall(&inside, "during").await;

    // A restart changes nothing that is already right. The new operator shows itself by seeing the new generation.
    let components = || processes(&folder).into_iter().filter(|(_, name)| name != "operator").collect::<Vec<_>>();
    let before = components();
    killer.own.crash_manager().await;
    assert!(kill(&folder, "operator"));
    plane.patch(json!({"deletionPolicy": "Retain"})).await;
    plane.ready().await;
    assert_eq!(components(), before);

    plane.patch(json!({"deletionPolicy": "Delete"})).await;
    plane.api.kubectl("delete --wait=false").words(&plane.words()).ok().await;
    killer.round(Some(&folder), 30).await;
    gone(&plane.api, &plane.words()).await;
    assert_eq!((processes(&folder), folder.exists(), killer.namespaces().await), (BTreeMap::new(), false, 0));
}
