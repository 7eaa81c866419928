use serde_json::json;

use super::{API_VERSION, Member, Stage, awaited, condition, config_map, value};
use crate::harness::eventually;

#[tokio::test]
async fn a_control_plane_whose_upgrade_waits_is_bootstrapped_at_the_version_that_runs() {
    let member = Member::new().await;
    let _manager = member.manager("").await;
    let stage = Stage::new((*member.cluster).clone()).await;
    awaited(&stage.member, &stage.plane(), |it| condition(it, "Ready")["status"] == "True").await;

    // A minor upgrade waits for a backup, which this target cannot take.
    stage.member.kubectl("create secret generic airfield-backup -n airfield-system").ok().await;
    let spec = json!({"version": "v1.35.0", "binaries": {"directory": member.cluster.dir}});
    stage
        .member
        .apply(json!({"apiVersion": API_VERSION, "kind": "Release", "metadata": {"name": "next"}, "spec": spec}))
        .await;
    let upgrade = r#"patch --type merge -p {"spec":{"version":"v1.35.0"}}"#;
    eventually("an upgrade", async || stage.member.kubectl(upgrade).words(&stage.plane()).run().await).await;
    awaited(&stage.member, &stage.plane(), |it| condition(it, "Ready")["reason"] == "WaitingForBackup").await;

    stage
        .config("facts", config_map("facts", "{{ controlPlane.spec.version }} {{ controlPlane.status.version }}"))
        .await;
    stage.state("facts", "Succeeded").await;
    assert_eq!(value(&stage.hosted().await, "facts").await, "v1.34.3 v1.34.3");
}
