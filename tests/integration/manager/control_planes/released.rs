//! What the released build stored opens in this one. `hack/test-upgrade` runs both builds.

use std::fs;

use super::operators::{components, forget_extra_sans, pid_of, release, stored};
use super::*;
use crate::harness::{Cmd, Fleet, go, repository, scratch_dir};
use crate::manager::backups::back_up;
use crate::manager::s3::set_target;

const SAMPLES: &str = "tests/samples/format-1";
/// It protects only the sample backup.
const KEY: &str = "the-key-of-the-sample-backup-0123456789";

fn target(folder: &Path) -> Value {
    json!({"key": KEY, "url": format!("file://{}", folder.display())})
}

async fn operator_runs_from(folder: &Path, program: &Path) {
    eventually("the operator's build", async || {
        let running = pid_of(folder, "operator").map(|pid| fs::read_link(format!("/proc/{pid}/exe"))).transpose()?;
        ensure!(running.as_deref() == Some(program), "{running:?}");
        Ok(())
    })
    .await;
}

/// Saves a backup, and the objects of its control plane without anything that names this machine.
async fn save_samples(folder: &Path, plane: &Plane, backups: &Path) {
    fs::create_dir_all(folder.join("backups")).unwrap();
    Cmd::new("cp").arg("-r").arg(backups.join(&plane.project)).arg(folder.join("backups")).ok().await;
    let namespace = plane.namespace().await;
    let paths = regex::Regex::new(r#""/[^"]*/([^"/]+)""#).unwrap();
    for name in ["assignment", "record"] {
        let text = stored(&plane.member, &namespace, name).await.unwrap().to_string();
        fs::write(folder.join(format!("{name}.json")), paths.replace_all(&text, r#""/opt/$1""#).as_bytes()).unwrap();
    }
    let local = plane.member.kubectl("get localprojects,localcontrolplanes -o json -n").arg(&plane.project).ok().await;
    fs::write(folder.join("objects.json"), local).unwrap();
}

#[tokio::test]
async fn a_backup_of_the_first_release_restores() {
    let (own, backups) = (OwnMember::new(json!({})).await, scratch_dir("backups"));
    Cmd::new("cp").arg("-r").arg(repository(SAMPLES).join("backups/.")).arg(&backups).ok().await;
    set_target(&own.member.cluster, target(&backups)).await;
    let objects: Value = serde_json::from_slice(&fs::read(repository(SAMPLES).join("objects.json")).unwrap()).unwrap();
    let [project, original] = objects["items"].as_array().unwrap().as_slice() else { panic!("{objects:#}") };
    let allowed = format!("airfield.dev/restore-from-projects={}", project["metadata"]["uid"].as_str().unwrap());
    own.member.cluster.kubectl("annotate namespace shop").arg(allowed).ok().await;

    let (plane, mut spec) = (own.plane("copy"), original["spec"].clone());
    spec["restoreFrom"] = original["status"]["backups"][0]["name"].clone();
    plane.apply(spec).await;
    plane.ready().await;
    recall(&plane.inside().await, "released").await;
}

#[tokio::test]
#[ignore = "needs the released build: run hack/test-upgrade"]
async fn a_running_fleet_upgrades_from_the_released_build() {
    let released = PathBuf::from(std::env::var_os("AIRFIELD_RELEASED").unwrap());
    let present = Path::new(env!("CARGO_BIN_EXE_airfield"));
    let (fleet, backups) = (Fleet::unstarted(), scratch_dir("backups"));
    Cmd::new(&released).words("dev up --empty --dir").arg(&fleet.dir).ok().await;

    let mut running = Vec::new();
    for (number, project, spec) in [(1, "shop", lean(NEW, json!({}))), (2, "billing", json!({"version": NEW}))] {
        let (name, member) = (format!("member-{number}"), fleet.member(number));
        set_target(&member, target(&backups)).await;
        let plane = Plane::through_hub(&fleet.hub, (&name, &member), project, "a").await;
        plane.apply(spec).await;
        plane.ready().await;
        let (folder, inside) = (fleet.state_dir(number).join(plane.namespace().await), plane.inside().await);
        remember(&inside, "released").await;
        let backup = back_up(&fleet.hub, &format!("a -n {project}")).await;
        let steady = SteadyClient::start(go("tests/go/steady").await, &inside).await;
        let uid = plane.until(|_| true).await["metadata"]["uid"].clone();
        running.push((plane, components(&folder), folder, inside, backup, steady, uid));
    }
    if let Some(folder) = std::env::var_os("AIRFIELD_SAMPLES") {
        save_samples(Path::new(&folder), &running[0].0, &backups).await;
    }

    // In this order, a new manager meets the old server, and the new server meets an old manager.
    for (step, process) in ["manager-1", "server", "manager-2"].into_iter().enumerate() {
        fleet.restart(process).await;
        for (index, (plane, _, folder, ..)) in running.iter().enumerate() {
            operator_runs_from(folder, if index * 2 <= step { present } else { &released }).await;
            // A new generation takes a write through the hub, and a new status from the operator.
            plane.patch(json!({"deletionProtection": step % 2 == 0})).await;
            plane.ready().await;
        }
        fleet.hub.kubectl("wait members --all --for condition=Ready --timeout 60s").ok().await;
    }
    fleet.dev("up --empty").ok().await;

    for (plane, before, folder, inside, backup, steady, uid) in running {
        steady.finish().await;
        assert_eq!(components(&folder), before, "no component was restarted");
        let now = plane.until(|it| holds(it, "Ready")).await;
        assert_eq!((&now["metadata"]["uid"], &now["status"]["backups"][0]["name"]), (&uid, &json!(backup)));
        println!("{}: RollingOut has the reason {}", plane.project, condition(&now, "RollingOut")["reason"]);
        recall(&inside, "released").await;
        let copy = Plane { name: "copy".into(), ..plane.clone() };
        copy.apply(lean(NEW, json!({"restoreFrom": backup}))).await;
        copy.ready().await;
        recall(&copy.inside().await, "released").await;
        copy.delete().await;

        fleet.hub.airfield("rotate").arg(format!("{}/a", plane.project)).ok().await;
        recall(&plane.inside().await, "released").await;
        let refusal = inside.kubectl("get --raw /api --insecure-skip-tls-verify").fails().await;
        assert!(refusal.contains("Unauthorized"), "{refusal}");
    }
    a_release_pins_the_released_operator(&fleet, &released, present).await;
}

async fn a_release_pins_the_released_operator(fleet: &Fleet, released: &Path, present: &Path) {
    let member = fleet.member(1);
    member.apply(release(NEW, released)).await;
    let (plane, following) = (Plane::local(&member, "shop", "pinned"), Plane::local(&member, "shop", "a"));
    plane.apply(lean(NEW, json!({}))).await;
    plane.ready().await;
    let folder = fleet.state_dir(1).join(plane.namespace().await);
    operator_runs_from(&folder, released).await;

    let capabilities = stored(&member, &following.namespace().await, "capabilities").await.unwrap();
    forget_extra_sans(&member, &folder, capabilities).await;
    plane.patch(json!({"apiServer": {"extraSANs": ["api.example.test"]}})).await;
    assert!(plane.reason("OperatorTooOld").await.contains("spec.apiServer.extraSANs"));
    member.kubectl("delete release").arg(NEW).ok().await;
    operator_runs_from(&folder, present).await;
    plane.ready().await;
}
