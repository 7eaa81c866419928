//! Replicas, and the checker of `hack/chaos`. Both are driven from `tests/go/chaos`.

use crate::harness::{Cmd, Fleet, go};

async fn driver(fleet: &Fleet, words: &str) -> Cmd {
    go("tests/go").await.words(words).args(["--airfield", env!("CARGO_BIN_EXE_airfield"), "--dir"]).arg(&fleet.dir)
}

#[tokio::test]
async fn three_replicas_act_as_one_server() {
    let fleet = Fleet::exclusive().await;
    let report = driver(&fleet, "replicas").await.ok().await;
    println!("{report}");
    assert_eq!(report.lines().filter(|line| line.starts_with("ok ")).count(), 8);
}

#[tokio::test]
async fn the_checker_catches_each_planted_fault() {
    let fleet = Fleet::shared().await;
    for rule in ["lost-write", "gap", "reorder", "false-deletion", "changed-version", "false-expiry"] {
        let output = driver(&fleet, &format!("chaos --faults 0 --plant {rule}")).await.output().await;
        let report = String::from_utf8_lossy(&output.stdout);
        assert!(!output.status.success() && report.contains(&format!("\n{rule}: ")), "{output:?}");
    }
}
