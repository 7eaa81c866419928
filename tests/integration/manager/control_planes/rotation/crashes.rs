//! A rotation whose processes are killed at every step, and the backups that are taken meanwhile.

use super::*;
use crate::manager::s3::{KEY, set_target};

const STEPS: [&str; 5] = ["Trusting", "Signing", "Prepared", "Dropping", "Completed"];

/// Waits until the stored keys have come at least as far as `step`.
async fn reaches(plane: &Plane, step: &str) {
    let keys = format!("secret pki -n {}", plane.namespace().await);
    awaited(&plane.member, &keys, |secret| {
        let state =
            Some(&secret["data"]["rotation.json"]).filter(|data| data.is_string()).map(decoded).unwrap_or_default();
        STEPS.iter().skip_while(|earlier| **earlier != step).any(|it| state.contains(&format!(r#""step":"{it}""#)))
    })
    .await;
}

async fn back_up(plane: &Plane) -> String {
    let token = unique("now");
    plane
        .api
        .kubectl("annotate --overwrite")
        .words(&plane.words())
        .arg(format!("airfield.dev/backup-request={token}"))
        .ok()
        .await;
    let taken = |it: &Value| it["status"]["backups"][0]["request"] == token;
    awaited(&plane.api, &plane.words(), taken).await["status"]["backups"][0]["name"].as_str().unwrap().to_owned()
}

async fn completes(plane: &Plane) -> Value {
    plane.until(|it| it["status"]["rotation"]["phase"] == "Completed" && holds(it, "Ready")).await
}

#[tokio::test]
async fn a_rotation_survives_crashes_and_every_backup_restores() {
    let mut own = OwnMember::new(json!({})).await;
    let url = format!("file://{}", scratch_dir("backups").display());
    set_target(&own.member.cluster, json!({"url": url, "key": KEY})).await;
    let plane = own.plane("a");
    plane.apply(lean(NEW, json!({}))).await;
    plane.ready().await;
    let (home, old) = (own.state_dir().join(plane.namespace().await), plane.inside().await);
    remember(&old, "kept").await;
    let mut backups = vec![back_up(&plane).await];

    plane.patch(json!({"rotation": {"serial": 1, "until": "Prepared"}})).await;
    for step in &STEPS[..4] {
        reaches(&plane, step).await;
        for name in ["operator", "etcd"] {
            eventually(name, async || anyhow::Context::context(kill(&home, name).then_some(()), "it does not run"))
                .await;
        }
        own.crash_manager().await;
        match *step {
            "Signing" => backups.push(back_up(&plane).await),
            "Prepared" => plane.patch(json!({"rotation": {"until": "Completed"}})).await,
            _ => {}
        }
    }
    completes(&plane).await;
    let after = awaited(&plane.api, &plane.words(), |it| it["status"]["backups"][0]["reason"] == "Rotation").await;
    backups.push(after["status"]["backups"][0]["name"].as_str().unwrap().to_owned());
    let leaked = user_of(&old).await;
    let takes_leaked = async |plane: &Plane| {
        let inside = plane.inside().await;
        recall(&inside, "kept").await;
        inside.with_user(|user| *user = leaked.clone()).http().await.get("/api").await.code == 200
    };
    assert!(!takes_leaked(&plane).await);

    let [before, during, after] = ["before", "during", "after"].map(|name| own.plane(name));
    let revoked = |plane: &Value| condition(plane, "RevokedKeysInUse")["message"].as_str().map(str::to_owned);
    before.apply(lean(NEW, json!({"restoreFrom": backups[0]}))).await;
    let said = revoked(&before.until(|it| holds(it, "Ready") && holds(it, "Restored")).await).unwrap();
    assert!(
        said.contains("clusterCA, etcdCA, frontProxyCA, serviceAccountKey, encryptionKey")
            && takes_leaked(&before).await
    );
    before.delete().await;

    // From here on, only its last backup tells what was revoked.
    plane.delete().await;
    during.apply(lean(NEW, json!({"restoreFrom": backups[1]}))).await;
    let restored = during.until(|it| holds(it, "Ready") && holds(it, "Restored")).await;
    assert!(
        restored["status"]["rotation"]["phase"] == "Prepared"
            && revoked(&restored).is_some()
            && takes_leaked(&during).await
    );
    during.patch(json!({"rotation": {"serial": 1, "until": "Completed"}})).await;
    after.apply(lean(NEW, json!({"restoreFrom": backups[2]}))).await;
    for plane in [&during, &after] {
        completes(plane).await;
        plane.until(|it| holds(it, "Restored") && revoked(it).is_none()).await;
        assert!(!takes_leaked(plane).await);
    }
}
