//! Replacing a control plane's CAs and keys.

mod crashes;
mod issued;

use self::issued::{Issued, etcdctl, stored_token, user_of};
use super::*;
use crate::harness::{Cmd, Fleet, go, scratch_dir, tool, unique};

/// Puts a new CA in a Secret of the project on the hub, and returns its certificate.
async fn supply_ca(plane: &Plane, name: &str) -> String {
    let dir = scratch_dir("ca");
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out crt -subj /CN=own";
    Cmd::new("openssl").words(request).current_dir(&dir).ok().await;
    let create = plane.api.kubectl(&format!("create secret tls {name} --cert crt --key key -n {}", plane.project));
    create.current_dir(&dir).ok().await;
    std::fs::read_to_string(dir.join("crt")).unwrap()
}

/// Every place from which clients, pods and workers learn the cluster's CA.
async fn published_cas(plane: &Plane, inside: &Cluster) -> [usize; 3] {
    let count = |pem: &str| pem.matches("BEGIN CERTIFICATE").count();
    let info = inside.get("configmap cluster-info -n kube-public").await.unwrap()["data"]["kubeconfig"].take();
    let info: Value = serde_json::from_str(info.as_str().unwrap()).unwrap();
    [
        plane.inside().await.config().await.root_cert.unwrap().len(),
        count(inside.get("configmap kube-root-ca.crt").await.unwrap()["data"]["ca.crt"].as_str().unwrap()),
        count(&decoded(&info["clusters"][0]["cluster"]["certificate-authority-data"])),
    ]
}

#[tokio::test]
async fn two_steps_with_three_etcd_members_fail_no_request_and_end_every_old_credential() {
    let (before, after) = (go("tests/go/steady").await.arg("-informer"), go("tests/go/steady").await.arg("-informer"));
    let (fleet, project) = (Fleet::shared().await, unique("rotated"));
    let (hub, plane) =
        (&fleet.hub, Plane::through_hub(&fleet.hub, ("member-2", &fleet.member(2)), &project, "a").await);
    let access =
        json!([{"kind": "User", "name": "owner", "role": "admin"}, {"kind": "User", "name": "editor", "role": "edit"}]);
    hub.kubectl("patch project --type merge")
        .args([&project, "-p", &json!({"spec": {"access": access}}).to_string()])
        .ok()
        .await;
    let (first_ca, second_ca) = (supply_ca(&plane, "first").await, supply_ca(&plane, "second").await);
    let more = json!({"pki": {"clusterCA": "first"}, "connectionSecret": {"name": "connection"}, "controllerManager": {"enabled": true}});
    let mut spec = lean(NEW, more);
    json_patch::merge(&mut spec, &json!({"replicas": 2, "datastore": {"replicas": 3}}));
    plane.apply(spec).await;
    plane.ready().await;
    let (home, old) = (fleet.state_dir(2).join(plane.namespace().await), plane.inside().await);
    remember(&old, "kept").await;
    let node = |name: &str| json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}});
    old.apply(node("earlier")).await;
    let issued = Issued::now(&plane, &home).await;

    let rotate = |user: &str, flags: &str| hub.as_user(user, &[]).airfield(&format!("rotate {project}/a {flags}"));
    assert!(rotate("editor", "").fails().await.contains("cannot rotate resource"));
    let by_editor = hub.as_user("editor", &[]).http().await;
    by_editor
        .merge(&path_of(&plane.words()), json!({"spec": {"rotation": {"serial": 1, "until": "Completed"}}}))
        .await
        .refused(403);
    assert!(rotate("owner", "--prepare").fails().await.contains("pki.clusterCA must name its replacement"));
    assert!(rotate("owner", "--complete").fails().await.contains("no rotation is prepared"));

    let before = SteadyClient::start(before, &old).await;
    assert!(
        rotate("owner", "--prepare --cluster-ca second")
            .ok()
            .await
            .contains("Left to replace or mark: 1 node (earlier)")
    );
    let new = plane.inside().await;
    let after = SteadyClient::start(after, &new).await;
    before.finish().await;
    assert_eq!(issued.taken(&new, &home).await.len(), 7);
    assert_eq!(published_cas(&plane, &new).await, [2; 3]);

    let removal = by_editor.merge(&path_of(&plane.words()), json!({"spec": {"rotation": null}})).await;
    assert!(removal.refused(403).contains("cannot rotate"));
    new.apply(node("later")).await;
    assert!(rotate("owner", "--complete").fails().await.contains("would disconnect 1 node (earlier)"));
    // As Git would ask.
    plane.patch(json!({"rotation": {"until": "Completed"}})).await;
    assert!(plane.reason("NodesLeft").await.contains("1 node (earlier)"));
    assert!(plane.patching(json!({"rotation": {"until": "Prepared"}})).fails().await.contains("cannot go back"));
    new.kubectl("annotate node earlier airfield.dev/rotation=1").ok().await;
    assert!(rotate("owner", "--complete").ok().await.contains("is Completed"));

    assert_eq!(issued.taken(&new, &home).await, [""; 0]);
    after.finish().await;
    recall(&new, "kept").await;
    assert_eq!(new.kubectl("get validatingwebhookconfigurations -o name").ok().await, "");
    let stored =
        etcdctl(&home, &home.join("files/etcd/etcd.pem")).words("get /registry/secrets/default/kept").ok().await;
    assert!(stored.contains("k8s:enc:secretbox:v1:key-"), "{stored}");
    let for_extensions = new.get("configmap extension-apiserver-authentication -n kube-system").await.unwrap();
    let trusted = for_extensions["data"]["client-ca-file"].as_str().unwrap();
    assert!(trusted.contains(second_ca.trim()) && !trusted.contains(first_ca.trim()));
    let token = stored_token(&new, issued.stored_token()).await;
    new.with_user(|user| *user = json!({"token": token})).kubectl("get --raw /api").ok().await;
    eventually("the old CA to go everywhere", async || {
        hub.in_secret(&project, "connection", "value").await.kubectl("get --raw /api").run().await?;
        let counts = published_cas(&plane, &new).await;
        ensure!(counts == [1; 3], "{counts:?}");
        Ok(())
    })
    .await;
    by_editor.merge(&path_of(&plane.words()), json!({"spec": {"rotation": null}})).await.ok();
    plane.delete().await;
}

#[tokio::test]
async fn a_leak_is_answered_though_a_rotation_is_stuck_and_no_secret_loses_its_key() {
    let (fleet, project) = (Fleet::shared().await, unique("leaked"));
    let (hub, plane) =
        (&fleet.hub, Plane::through_hub(&fleet.hub, ("member-1", &fleet.member(1)), &project, "default").await);
    let applying = |user: &Cluster, more: Value| {
        let spec = json!({"member": "member-1", "controlPlane": lean(NEW, more), "access": [{"kind": "User", "name": "owner", "role": "admin"}]});
        let manifest =
            json!({"apiVersion": plane.kind.0, "kind": "Project", "metadata": {"name": project}, "spec": spec});
        user.kubectl("apply --server-side -f -").stdin(manifest)
    };
    applying(hub, json!({})).ok().await;
    plane.ready().await;
    let old = plane.inside().await;
    let leaked = user_of(&old).await;
    let token =
        json!({"token": hub.airfield("join-command").arg(format!("{project}/default")).ok().await.split(' ').nth(4)});
    // Its Secret stays stored, but cannot be written.
    for words in ["create namespace gone", "create secret generic orphan -n gone", "delete namespace gone --wait=false"]
    {
        old.kubectl(words).ok().await;
    }
    let finalized =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "gone"}, "spec": {"finalizers": []}});
    old.http().await.send("PUT", "/api/v1/namespaces/gone/finalize", Some(&finalized)).await.ok();
    gone(&old, "namespace gone").await;

    applying(hub, json!({"rotation": {"serial": 1, "until": "Completed", "only": ["encryptionKey"]}})).ok().await;
    assert!(plane.reason("RotationFailed").await.contains("cannot write Secret gone/orphan"));
    hub.kubectl(&format!(
        "create clusterrole {project} --verb patch,get --resource projects --resource-name {project}"
    ))
    .ok()
    .await;
    hub.kubectl(&format!("create clusterrolebinding {project} --clusterrole {project} --user {project}")).ok().await;
    eventually("an apply that drops the rotation to be refused", async || {
        let refusal = applying(&hub.as_user(&project, &[]), json!({})).fails().await;
        ensure!(refusal.contains("cannot rotate"), refusal);
        Ok(())
    })
    .await;

    old.apply(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "worker"}})).await;
    let mut rotation =
        hub.as_user("owner", &[]).airfield(&format!("rotate {project}/default --only clusterCA")).spawn();
    let new = eventually("the leaked credentials to be refused", async || {
        let new = plane.inside().await;
        for user in [&leaked, &token] {
            ensure!(
                new.with_user(|entry| *entry = user.clone()).http().await.try_send("GET", "/api", None).await?.code
                    == 401
            );
        }
        new.kubectl("create namespace gone").run().await?;
        Ok(new)
    })
    .await;
    plane.until(|it| it["status"]["rotation"]["serial"] == 2 && holds(it, "Ready")).await;
    rotation.wait().await;
    assert!(rotation.log().contains("warning: this disconnects 1 node (worker)"), "{}", rotation.log());
    new.get("secret orphan -n gone").await.unwrap();
    new.with_user(|entry| *entry = token).http().await.get("/api").await.refused(401);
    hub.kubectl("delete --wait=false project").arg(&project).ok().await;
}
