use anyhow::ensure;
use rustix::process::Signal;

use super::{Manager, Member, create_project, project, project_with_reason};
use crate::harness::{airfield, eventually, scratch_file, unique};

impl Manager {
    /// The sum of the series whose line starts with `prefix`.
    async fn metric(&self, prefix: &str) -> u64 {
        let text = self.http.get("/metrics").await.text;
        let values = text.lines().filter(|line| line.starts_with(prefix)).filter_map(|line| line.rsplit(' ').next());
        values.map(|value| value.parse::<u64>().unwrap()).sum()
    }

    async fn runs(&self) -> bool {
        self.metric("running_managed_controllers{name=\"project\"").await == 1
    }

    async fn reconciles(&self) -> u64 {
        self.metric("airfield_reconciles_total{controller=\"project\"").await
    }

    async fn until_running(&self, wanted: bool) {
        eventually("the gauge", async || {
            ensure!(self.runs().await == wanted, self.process.log());
            Ok(())
        })
        .await;
    }

    async fn stop(mut self) {
        self.process.signal(Signal::TERM);
        assert!(self.process.wait().await.success(), "{}", self.process.log());
    }
}

fn migration(component: &str) -> String {
    let text = format!(
        "kind: LeaderMigrationConfiguration
apiVersion: controllermanager.config.k8s.io/v1
leaderName: shared
controllerLeaders:
  - {{name: project, component: '{component}'}}
"
    );
    format!("--leader-migration-config {}", scratch_file("migration.yaml", text).display())
}

async fn start(member: &Member, name: &str, component: &str) -> Manager {
    member.manager(&format!("--name {name} --controllers project {}", migration(component))).await
}

async fn holder(member: &Member, lease: &str) -> anyhow::Result<String> {
    let lease = member.cluster.get(&format!("lease {lease} -n airfield-system")).await?;
    Ok(lease["spec"]["holderIdentity"].as_str().ok_or(anyhow::anyhow!("nobody holds it"))?.to_owned())
}

/// Makes work, and checks that `active` did it while `idle` did none.
async fn assert_runs_only_in(member: &Member, active: &Manager, idle: &Manager) {
    let before = (active.reconciles().await, idle.reconciles().await);
    create_project(&member.cluster, &unique("probe")).await;
    // A reconcile is counted when it ends, which is after it has written the status.
    eventually("a finished reconcile", async || {
        ensure!(active.reconciles().await > before.0);
        Ok(())
    })
    .await;
    assert!(active.runs().await);
    assert!(!idle.runs().await && idle.reconciles().await == before.1);
}

/// The count of reconciles, once it has stood still from one renewal of the Lease to the next.
async fn settled(member: &Member, manager: &Manager) -> u64 {
    let renewal =
        async || member.cluster.get("lease shared -n airfield-system").await.unwrap()["spec"]["renewTime"].take();
    eventually("a renewal with no reconcile", async || {
        let count = manager.reconciles().await;
        for _ in 0..2 {
            let since = renewal().await;
            eventually("a renewal", async || (renewal().await != since).then_some(()).ok_or(anyhow::anyhow!("none")))
                .await;
        }
        ensure!(manager.reconciles().await == count);
        Ok(count)
    })
    .await
}

#[tokio::test]
async fn a_controller_migrates_forward_and_back_and_never_acts_in_two_places() {
    let member = Member::new().await;
    let old = start(&member, "old", "old").await;
    old.until_running(true).await;

    // Forward: the new manager leads under its own name, but waits for the shared Lease.
    let new = start(&member, "new", "new").await;
    eventually("the new manager's own Lease", async || holder(&member, "new").await).await;
    assert_runs_only_in(&member, &old, &new).await;
    old.stop().await;
    new.until_running(true).await;
    assert!(holder(&member, "shared").await.unwrap().starts_with("new/"));

    // Back, from a leader that freezes with work waiting for it.
    let old = start(&member, "old", "*").await;
    eventually("the old manager's own Lease", async || holder(&member, "old").await).await;
    assert_runs_only_in(&member, &new, &old).await;
    let before_freezing = settled(&member, &new).await;
    new.process.signal(Signal::STOP);
    member.cluster.apply(project("while-frozen")).await;
    project_with_reason(&member.cluster, "while-frozen", "Active").await;
    new.process.signal(Signal::CONT);
    new.until_running(false).await;
    assert_runs_only_in(&member, &old, &new).await;
    assert_eq!(new.reconciles().await, before_freezing, "the thawed leader acted");

    // A replica of the same name stands by, and with the member gone nobody runs anything.
    let replica = start(&member, "old", "*").await;
    assert_runs_only_in(&member, &old, &replica).await;
    new.stop().await;
    old.process.signal(Signal::KILL);
    replica.until_running(true).await;
    member.cluster.dev("stop bare").ok().await;
    replica.until_running(false).await;
    let metrics = replica.http.get("/metrics").await.text;
    assert!(metrics.contains("running_managed_controllers{name=\"project\",manager=\"old\"} 0"), "{metrics}");
    member.cluster.dev("start bare").ok().await;
    create_project(&member.cluster, "afterwards").await;
}

#[tokio::test]
async fn bad_flags_and_files_are_named_before_anything_starts() {
    let settings = scratch_file("settings.yaml", "projects:\n  reserved: [a]\n");
    for (flags, expected) in [
        ("--controllers projects".to_owned(), "unknown controller \"projects\""),
        (format!("--name shared {}", migration("old")), "leaderName is \"shared\""),
        (format!("--config {}", settings.display()), "unknown field `reserved`"),
        ("--runtime processes".to_owned(), "--state-dir"),
    ] {
        let error = airfield("manager --kubeconfig /nonexistent").words(&flags).fails().await;
        assert!(error.contains(expected), "{error}");
    }
}
