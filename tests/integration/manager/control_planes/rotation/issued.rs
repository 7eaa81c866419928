//! One credential of each kind that a control plane issues, and whether it is still taken.

use super::*;

const OF_ROBOT: &str = "kubernetes.io/service-account.name";

pub struct Issued {
    /// Each is a user entry of a kubeconfig.
    users: Vec<(&'static str, Value)>,
    /// The client certificates of etcd and of the front proxy, each with its key.
    folder: PathBuf,
}

pub async fn user_of(cluster: &Cluster) -> Value {
    cluster.kubectl("config view --raw -o jsonpath={.users[0].user}").json().await
}

impl Issued {
    /// `home` is the control plane's folder.
    pub async fn now(plane: &Plane, home: &Path) -> Self {
        let (inside, target) = (plane.inside().await, format!("{}/{}", plane.project, plane.name));
        inside.kubectl("create serviceaccount robot").ok().await;
        let metadata = json!({"name": "robot", "annotations": {OF_ROBOT: "robot"}});
        inside.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "kubernetes.io/service-account-token"})).await;
        let join = plane.api.airfield("join-command").arg(&target).ok().await;
        let users = vec![
            ("the kubeconfig Secret", user_of(&inside).await),
            ("a certificate from the hub", user_of(&plane.api.enter(&format!("{target} --duration 1h")).await).await),
            ("a bound token", json!({"token": inside.kubectl("create token robot").ok().await.trim()})),
            ("a token in a Secret", json!({"token": stored_token(&inside, "").await})),
            ("a bootstrap token", json!({"token": join.split(' ').nth(4).unwrap()})),
        ];
        let folder = scratch_dir("issued");
        for file in ["etcd-client.pem", "front-proxy-client.pem"] {
            std::fs::copy(home.join("files/kube-apiserver").join(file), folder.join(file)).unwrap();
        }
        Self { users, folder }
    }

    pub fn stored_token(&self) -> &str {
        self.users[3].1["token"].as_str().unwrap()
    }

    /// Those that get past authentication. `inside` trusts the server as it is now.
    pub async fn taken(&self, inside: &Cluster, home: &Path) -> Vec<&'static str> {
        let (mut taken, pem) = (Vec::new(), self.folder.join("front-proxy-client.pem"));
        let front_proxy = ("the front proxy's certificate", json!({"client-certificate": pem, "client-key": pem}));
        for (kind, user) in self.users.iter().chain([&front_proxy]) {
            let http = inside.with_user(|entry| *entry = user.clone()).http().await;
            let code = http.header("x-remote-user", "someone").get("/api").await.code;
            assert!([200, 401].contains(&code), "{kind}: {code}");
            taken.extend((code == 200).then_some(*kind));
        }
        let etcd = etcdctl(home, &self.folder.join("etcd-client.pem")).words("--command-timeout 2s get none");
        taken.extend(etcd.run().await.is_ok().then_some("etcd's client certificate"));
        taken
    }
}

/// Waits for a token other than `old`.
pub async fn stored_token(inside: &Cluster, old: &str) -> String {
    let token = |secret: &Value| Some(&secret["data"]["token"]).filter(|data| data.is_string()).map(decoded);
    token(&awaited(inside, "secret robot", |secret| token(secret).is_some_and(|token| token != old)).await).unwrap()
}

pub fn etcdctl(home: &Path, identity: &Path) -> Cmd {
    let ports: Value = serde_json::from_slice(&std::fs::read(home.join("ports.json")).unwrap()).unwrap();
    let etcdctl = Cmd::new(tool("etcdctl")).arg(format!("--endpoints=https://127.0.0.1:{}", ports["etcd"][0][0]));
    etcdctl.args([
        Path::new("--cacert"),
        &home.join("files/etcd/ca.crt"),
        Path::new("--cert"),
        identity,
        Path::new("--key"),
        identity,
    ])
}
