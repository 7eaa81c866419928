//! Whose data an etcd holds, and whether it still does.

use super::*;
use crate::harness::{Cmd, Fleet, Process, free_port, scratch_dir, tool, unique};

const CLAIM: &str = "_airfield-claim";

/// An etcd with authentication. The user `team` may use only `/tenants/team/`, and `root` everything.
struct ExternalEtcd {
    dir: PathBuf,
    url: String,
    _process: Process,
}

impl ExternalEtcd {
    async fn start() -> Self {
        let (dir, url) = (scratch_dir("etcd"), format!("https://127.0.0.1:{}", free_port()));
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
        let openssl = |words: String| Cmd::new("openssl").words(request).words(&words).current_dir(&dir).ok();
        openssl("-keyout ca.key -out ca.crt -subj /CN=ca".into()).await;
        for name in ["root", "team"] {
            openssl(format!(
                "-keyout {name}.key -out {name}.crt -CA ca.crt -CAkey ca.key -subj /CN={name} \
                 -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
            ))
            .await;
        }
        let peer = format!("http://127.0.0.1:{}", free_port());
        let process = Cmd::new(tool("etcd"))
            .words(&format!("--listen-client-urls {url} --advertise-client-urls {url} --listen-peer-urls {peer}"))
            .words("--client-cert-auth --trusted-ca-file ca.crt --cert-file root.crt --key-file root.key")
            .current_dir(&dir)
            .spawn();
        let etcd = Self { dir, url, _process: process };
        eventually("etcd", async || etcd.ctl("endpoint health").run().await).await;
        for name in ["root", "team"] {
            for words in ["user add NAME --no-password", "role add NAME", "user grant-role NAME NAME"] {
                etcd.ctl(&words.replace("NAME", name)).ok().await;
            }
        }
        etcd.ctl("role grant-permission team --prefix readwrite /tenants/team/").ok().await;
        etcd.ctl("auth enable").ok().await;
        etcd
    }

    fn ctl(&self, words: &str) -> Cmd {
        let etcdctl = Cmd::new(tool("etcdctl")).words("--cacert ca.crt --cert root.crt --key root.key --endpoints");
        etcdctl.arg(&self.url).words(words).current_dir(&self.dir)
    }

    /// Makes a project with a Secret for each user.
    async fn project(&self, member: &Cluster) -> String {
        let project = unique("prefix");
        create_project(member, &project).await;
        for user in ["root", "team"] {
            let files = format!("--from-file ca.crt --from-file tls.crt={user}.crt --from-file tls.key={user}.key");
            let create = member.kubectl(&format!("create secret generic {user} -n {project} {files}"));
            create.current_dir(&self.dir).ok().await;
        }
        project
    }

    fn spec(&self, user: &str, prefix: &str) -> Value {
        lean(NEW, json!({"datastore": {"external": {"endpoints": [self.url], "secretName": user, "prefix": prefix}}}))
    }
}

/// Waits until it is refused its prefix, and returns why. Fails at once if it becomes Ready.
async fn refusal(plane: &Plane) -> String {
    let seen = plane.until(|it| holds(it, "Ready") || condition(it, "Ready")["reason"] == "PrefixInUse").await;
    assert!(!holds(&seen, "Ready") && seen["status"]["replicas"] == 0, "{:#}", seen["status"]);
    condition(&seen, "Ready")["message"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn a_prefix_of_an_external_etcd_serves_one_control_plane() {
    const PREFIX: &str = "/tenants/team";
    let (fleet, etcd) = tokio::join!(Fleet::shared(), ExternalEtcd::start());
    let members = [fleet.member(1), fleet.member(2)];
    let projects = [etcd.project(&members[0]).await, etcd.project(&members[1]).await];
    let plane = |member: usize, name| Plane::local(&members[member], &projects[member], name);

    // Two members race for it, as a user who cannot look outside the prefix.
    let (first, second) = (plane(0, "one"), plane(1, "one"));
    tokio::join!(first.apply(etcd.spec("team", PREFIX)), second.apply(etcd.spec("team", PREFIX)));
    let decided = first.until(|it| holds(it, "Ready") || condition(it, "Ready")["reason"] == "PrefixInUse").await;
    let (owner, loser, number) = if holds(&decided, "Ready") { (first, second, 1) } else { (second, first, 2) };
    assert!(refusal(&loser).await.contains("/tenants/team is claimed by another control plane"));
    owner.ready().await;
    let (folder, inside) = (fleet.state_dir(number).join(owner.namespace().await), owner.inside().await);
    remember(&inside, "mine").await;

    etcd.ctl("put /unclaimed/namespaces/kube-system data").ok().await;
    for (name, prefix, why) in [
        ("inner", "/tenants/team/inner", "lies inside /tenants/team/"),
        ("outer", "/tenants", "contains the prefix of another"),
        ("filled", "/unclaimed", "holds data under another key"),
        ("within", "/unclaimed/inner", "lies inside /unclaimed/"),
    ] {
        plane(0, name).apply(etcd.spec("root", prefix)).await;
        let message = refusal(&plane(0, name)).await;
        assert!(message.contains(prefix) && message.contains(why), "{message}");
        assert_eq!(etcd.ctl(&format!("get {prefix}/{CLAIM}")).ok().await, "");
    }
    for spelling in ["/tenants/team/", "tenants/team", "/tenants//team", "/tenants/x/../team"] {
        let manifest = plane(0, "spelled").manifest(etcd.spec("root", spelling));
        let refused = members[0].kubectl("create -f -").stdin(manifest).fails().await;
        assert!(refused.contains("spec.datastore.external.prefix"), "{refused}");
    }
    let neighbour = plane(0, "neighbour");
    neighbour.apply(etcd.spec("root", "/tenants/team2")).await;
    neighbour.ready().await;
    neighbour.delete().await;
    neighbour.apply(etcd.spec("root", "/tenants/team2")).await;
    assert!(refusal(&neighbour).await.contains("holds data under another key"));

    // One that serves with no claim, as those of an earlier release do, claims its prefix and restarts nothing.
    let claim = async || etcd.ctl(&format!("get --print-value-only {PREFIX}/{CLAIM}")).ok().await;
    let components = || processes(&folder).into_iter().filter(|(_, name)| name != "operator").collect::<Vec<_>>();
    let (held, before) = (claim().await, components());
    etcd.ctl(&format!("del {PREFIX}/{CLAIM}")).ok().await;
    assert!(kill(&folder, "operator"));
    eventually("the claim", async || {
        ensure!(claim().await == held);
        Ok(())
    })
    .await;
    owner.ready().await;
    recall(&inside, "mine").await;
    assert_eq!(components(), before);
    loser.delete().await;

    owner.patch(json!({"paused": true})).await;
    owner.reason("Paused").await;
    etcd.ctl(&format!("del --prefix {PREFIX}/")).ok().await;
    assert!(owner.reason("DataLost").await.contains(PREFIX));
    owner.patch(json!({"paused": false})).await;
    runs(&folder, &["forwarder", "operator"]).await;
    for (member, project) in members.iter().zip(&projects) {
        member.kubectl("delete --wait=false localproject").arg(project).ok().await;
    }
}

#[tokio::test]
async fn the_operator_dials_no_denied_network() {
    let (own, etcd) = tokio::join!(OwnMember::new(json!({"deniedNetworks": ["127.0.0.2/32"]})), ExternalEtcd::start());
    let plane = Plane::local(&own.member.cluster, &etcd.project(&own.member.cluster).await, "a");
    let mut spec = etcd.spec("team", "/tenants/team");
    // The API servers would get both, although the first one answers.
    spec["datastore"]["external"]["endpoints"] = json!([etcd.url, etcd.url.replace("127.0.0.1", "127.0.0.2")]);
    plane.apply(spec).await;
    let seen = plane.until(|it| holds(it, "Ready") || condition(it, "Ready")["reason"] == "DatastoreUnavailable").await;
    assert!(condition(&seen, "Ready")["message"].to_string().contains("denies"), "{:#}", seen["status"]);
    assert_eq!(etcd.ctl("get --prefix /").ok().await, "");
}

#[tokio::test]
async fn one_empty_member_of_three_rejoins_and_three_start_no_new_cluster() {
    let (fleet, project) = (Fleet::shared().await, unique("members"));
    create_project(&fleet.member(1), &project).await;
    let plane = Plane::local(&fleet.member(1), &project, "a");
    plane.apply(lean(NEW, json!({"datastore": {"replicas": 3}}))).await;
    plane.ready().await;
    let (folder, inside) = (fleet.state_dir(1).join(plane.namespace().await), plane.inside().await);
    remember(&inside, "kept").await;
    let data = |member: u8| folder.join(format!("data/etcd-{member}/etcd"));
    let crash = |member: u8| {
        let pid = std::fs::read_to_string(folder.join(format!("run/etcd-{member}.pid"))).unwrap();
        kill_process(Pid::from_raw(pid.trim().parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    };

    std::fs::remove_dir_all(data(1)).unwrap();
    crash(1);
    eventually("the member to get the data", async || {
        let database = std::fs::read(data(1).join("member/snap/db"))?;
        ensure!(String::from_utf8_lossy(&database).contains("/registry/secrets/default/kept"));
        Ok(())
    })
    .await;
    plane.ready().await;

    (0..3).for_each(|member| std::fs::remove_dir_all(data(member)).unwrap());
    (0..3).for_each(crash);
    plane.reason("DataLost").await;
    plane.until(|it| condition(it, "Ready")["message"].as_str().unwrap().contains("etcd-0, etcd-1, etcd-2")).await;
    assert!(!names(&processes(&folder)).contains(&"etcd"));
    plane.delete().await;
}
