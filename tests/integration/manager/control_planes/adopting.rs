//! What outlives a control plane, and what it takes over.

use super::*;
use crate::harness::{Cmd, Fleet, free_port, scratch_dir, tool, unique};
use crate::manager::forbid_deleting;

#[tokio::test]
async fn only_an_explicit_delete_destroys_data_and_only_its_own_project_gets_it_back() {
    let own = OwnMember::new(json!({})).await;
    let (member, plane) = (&own.member.cluster, own.plane("a"));
    plane.apply(lean(NEW, json!({"deletionPolicy": "Retain"}))).await;
    plane.ready().await;
    let (namespace, inside) = (plane.namespace().await, plane.inside().await);
    let folder = own.state_dir().join(&namespace);
    remember(&inside, "kept").await;

    plane.delete().await;
    assert!(processes(&folder).is_empty());
    plane.apply(lean(NEW, json!({"datastore": {"replicas": 3}}))).await;
    assert!(plane.reason("AdoptionMismatch").await.contains("datastore.replicas 1"));
    plane.delete().await;
    plane.apply(lean(NEW, json!({}))).await;
    assert_eq!(plane.ready().await["namespace"], namespace);
    recall(&inside, "kept").await;

    // From here on the policy is Delete, but nobody deletes the control plane itself.
    let serving = || processes(&folder).into_iter().filter(|(_, name)| name != "operator").collect::<Vec<_>>();
    let before = serving();
    member.kubectl("delete --wait=false namespace shop").ok().await;
    gone(member, &plane.words()).await;
    awaited(member, "namespace shop", |it| it["status"]["phase"] == "Active").await;
    plane.apply(lean(NEW, json!({}))).await;
    assert_eq!(plane.ready().await["namespace"], namespace);
    member.kubectl("delete crd localcontrolplanes.core.airfield.dev --timeout 120s").ok().await;
    recall(&inside, "kept").await;
    member.install_member().await;

    member.kubectl("delete localproject shop --timeout 120s").ok().await;
    create_project(member, "shop").await;
    plane.apply(lean(NEW, json!({"replicas": 0}))).await;
    assert_ne!(plane.namespace().await, namespace, "a later project that merely has the same name");

    member.kubectl("annotate namespace").args([&namespace, "airfield.dev/adopt-by=shop/heir"]).ok().await;
    let heir = own.plane("heir");
    heir.apply(lean(NEW, json!({}))).await;
    assert_eq!(heir.ready().await["namespace"], namespace);
    recall(&heir.inside().await, "kept").await;
    assert_eq!(serving(), before, "it has served throughout");
}

#[tokio::test]
async fn a_supplied_ca_and_an_external_etcd_are_adopted_and_never_deleted() {
    let (fleet, project, dir) = (Fleet::shared().await, unique("supplied"), scratch_dir("supplied"));
    let member = fleet.member(2);
    let openssl = |words: &str| Cmd::new("openssl").words(words).current_dir(&dir).ok();
    openssl("genrsa -traditional -out ca.key 2048").await;
    openssl("req -x509 -key ca.key -out ca.crt -days 30 -subj /DC=org/DC=example/CN=root").await;
    openssl(
        "req -x509 -newkey rsa:2048 -nodes -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key -subj /CN=etcd \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    )
    .await;
    let url = format!("https://127.0.0.1:{}", free_port());
    let _etcd = Cmd::new(tool("etcd"))
        .words(&format!(
            "--listen-client-urls {url} --advertise-client-urls {url} --listen-peer-urls http://127.0.0.1:{}",
            free_port()
        ))
        .words("--client-cert-auth --trusted-ca-file ca.crt --cert-file tls.crt --key-file tls.key")
        .current_dir(&dir)
        .spawn();

    create_project(&member, &project).await;
    let plane = Plane::local(&member, &project, "a");
    let datastore = json!({"external": {"endpoints": [url], "secretName": "etcd"}});
    // The gateway would not route the extra name.
    let more = json!({"serviceType": "NodePort", "pki": {"clusterCA": "root"}, "datastore": datastore, "apiServer": {"extraSANs": ["api.example.test"]}});
    plane.apply(lean(NEW, more)).await;
    assert!(plane.reason("SecretMissing").await.contains("Secret root"));
    let secret =
        |words: &str| member.kubectl("create secret generic -n").arg(&project).words(words).current_dir(&dir).ok();
    secret("etcd --from-file ca.crt --from-file tls.crt --from-file tls.key").await;
    secret("root --from-file tls.crt=ca.crt --from-file tls.key=tls.key").await;
    assert!(plane.reason("InvalidPKI").await.contains("does not belong"));
    member.kubectl("delete secret root -n").arg(&project).ok().await;
    openssl(
        "req -x509 -key ca.key -out narrow.crt -subj /CN=narrow -addext nameConstraints=permitted;DNS:example.test",
    )
    .await;
    secret("root --from-file tls.crt=narrow.crt --from-file tls.key=ca.key").await;
    plane.until(|it| condition(it, "Ready")["message"].to_string().contains("name constraints")).await;
    plane.reason("InvalidPKI").await;
    member.kubectl("delete secret root -n").arg(&project).ok().await;
    secret("root --from-file tls.crt=ca.crt --from-file tls.key=ca.key").await;
    plane.ready().await;

    let (namespace, inside) = (plane.namespace().await, plane.inside().await);
    assert_eq!(names(&processes(&fleet.state_dir(2).join(&namespace))), ["forwarder", "kube-apiserver", "operator"]);
    remember(&inside, "outside").await;
    let trusting_the_root =
        inside.kubectl("get secret outside --tls-server-name api.example.test --certificate-authority");
    trusting_the_root.arg(dir.join("ca.crt")).ok().await;

    openssl("req -x509 -key ca.key -out renewed.crt -days 60 -subj /DC=org/DC=example/CN=root").await;
    member.kubectl("delete secret root -n").arg(&project).ok().await;
    secret("root --from-file tls.crt=renewed.crt").await;
    plane.api.kubectl("annotate").words(&plane.words()).arg("looked=again").ok().await;
    let renewed = std::fs::read_to_string(dir.join("renewed.crt")).unwrap();
    awaited(&member, &format!("secret pki -n {namespace}"), |it| decoded(&it["data"]["ca.crt"]) == renewed).await;
    recall(&inside, "outside").await;
    plane.patch(json!({"rotation": {"serial": 1, "until": "Completed", "only": ["encryptionKey"]}})).await;
    plane.until(|it| it["status"]["rotation"]["phase"] == "Completed" && holds(it, "Ready")).await;
    recall(&inside, "outside").await;

    plane.delete().await;
    member.kubectl("get secret root etcd -n").arg(&project).ok().await;
    let key = format!("/{namespace}/secrets/default/outside");
    let etcdctl = Cmd::new(tool("etcdctl")).words("--cacert ca.crt --cert tls.crt --key tls.key --endpoints").arg(&url);
    assert_eq!(etcdctl.args(["get", "--keys-only", &key]).current_dir(&dir).ok().await.trim(), key);
}

#[tokio::test]
async fn a_delete_removes_one_that_was_replaced_while_paused_once_the_members_policy_lets_it() {
    let (fleet, project) = (Fleet::shared().await, unique("replaced"));
    let member = fleet.member(2);
    let plane = Plane::through_hub(&fleet.hub, ("member-2", &member), &project, "a").await;
    plane.apply(lean(NEW, json!({"replicas": 0}))).await;
    plane.reason("ScaledToZero").await;
    let namespace = plane.namespace().await;
    let folder = fleet.state_dir(2).join(&namespace);

    let local = Plane::local(&member, &project, "a");
    let paused = local.manifest(lean(NEW, json!({"replicas": 0, "paused": true})));
    eventually("a replace", async || member.kubectl("replace -f -").stdin(&paused).run().await).await;
    plane.until(|it| holds(it, "Paused") && it["metadata"]["finalizers"][0] == "airfield.dev/control-plane").await;

    let own_namespace = json!({"apiGroups": [""], "resources": ["namespaces"], "resourceNames": [namespace]});
    let policy = forbid_deleting(&member, own_namespace, &format!("namespace {namespace}")).await;
    fleet.hub.kubectl("delete --wait=false project").arg(&project).ok().await;
    assert!(plane.reason("DeletionBlocked").await.contains("a test's policy"));
    let names_refusal = |it: &Value| condition(it, "Ready")["message"].to_string().contains("a test's policy");
    awaited(&fleet.hub, &format!("project {project}"), names_refusal).await;
    assert!(folder.exists());
    let forced = fleet.hub.kubectl("patch --type merge -p {\"metadata\":{\"finalizers\":null}}").words(&plane.words());
    assert!(forced.fails().await.contains("airfield.dev/control-plane"));

    member.kubectl("delete validatingadmissionpolicybinding").arg(policy).ok().await;
    gone(&fleet.hub, &format!("project {project}")).await;
    assert!(processes(&folder).is_empty() && !folder.exists());
}

#[tokio::test]
async fn what_is_written_while_the_manager_is_away_loses_and_leaves_nothing() {
    let mut own = OwnMember::new(json!({})).await;
    let (member, plane) = (own.member.cluster.clone(), own.plane("default"));
    let name = |fields: Value| {
        let patch = json!({"spec": {"controlPlane": fields}}).to_string();
        member.kubectl("patch localproject shop --type merge -p").arg(patch).ok()
    };
    name(lean(NEW, json!({"replicas": 0}))).await;
    plane.reason("ScaledToZero").await;
    let namespace = plane.namespace().await;
    own.manager.process.signal(Signal::STOP);

    let finalizers = |list: Value| {
        let patch = json!({"metadata": {"finalizers": list}}).to_string();
        member.kubectl("patch --type merge").words(&plane.words()).args(["-p", &patch]).ok()
    };
    finalizers(Value::Null).await;
    let delete = || member.kubectl("delete --wait=false").words(&plane.words());
    assert!(delete().fails().await.contains("airfield.dev/control-plane is missing"));
    finalizers(json!(["airfield.dev/control-plane"])).await;

    // The delete overtakes the change that keeps the data.
    name(json!({"deletionPolicy": "Retain"})).await;
    member.kubectl("delete --wait=false localproject shop").ok().await;
    own.crash_manager().await;
    gone(&member, "localproject shop").await;
    let kept = member.get(&format!("namespace {namespace}")).await.unwrap()["metadata"].take();
    assert!(kept["deletionTimestamp"].is_null() && kept["labels"]["airfield.dev/retained"].is_string(), "{kept:#}");
}

#[tokio::test]
async fn a_version_that_an_earlier_release_stored_without_its_v_still_works() {
    let own = OwnMember::new(json!({})).await;
    let (member, plane) = (own.member.cluster.clone(), own.plane("a"));
    let (crd, field) = (
        "crd localcontrolplanes.core.airfield.dev",
        "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/version/x-kubernetes-validations/0/rule",
    );
    let rule = member.get(crd).await.unwrap().pointer(field).unwrap().clone();
    let set_rule = |value: Value| {
        let patch = json!([{"op": "replace", "path": field, "value": value}]).to_string();
        member.kubectl("patch --type json").words(crd).args(["-p", &patch]).ok()
    };
    let create = |name: &str, flags: &str| {
        let manifest = own.plane(name).manifest(lean("1.34.3", json!({"paused": true})));
        member.kubectl("create -f -").words(flags).stdin(manifest)
    };
    set_rule(json!("true")).await;
    eventually("the old spelling", async || create("a", "").run().await).await;
    set_rule(rule).await;
    eventually("the new rule", async || {
        ensure!(create("b", "--dry-run=server").run().await.is_err_and(|it| it.to_string().contains("spec.version")));
        Ok(())
    })
    .await;

    plane.patch(json!({"paused": false})).await;
    member.kubectl("scale --replicas 0").words(&plane.words()).ok().await;
    plane.reason("ScaledToZero").await;
    plane.delete().await;
}
