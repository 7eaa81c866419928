//! Kubeconfigs that call `airfield` for their credentials.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::*;
use crate::harness::{Cmd, scratch_dir, scratch_file};

/// kubectl on the shared `file`, with `own` as the user's login to the hub.
fn kubectl(own: &Cluster, file: &Path, words: &str) -> Cmd {
    own.kubectl(words).arg("--kubeconfig").arg(file)
}

const WHO: &str = "auth whoami -o jsonpath={..username}";

impl Scene<'_> {
    async fn shared_file(&self, maker: &Cluster, flags: &str) -> Cluster {
        Cluster::from_text(&maker.airfield(&format!("kubeconfig {}/default {flags}", self.project)).ok().await)
    }

    pub(super) async fn a_shared_file_lets_each_in_as_themselves(&self) {
        let (hub, project) = (&self.fleet.hub, self.project);
        let by_certificate = self.fleet.login("carol", &[]).await;
        self.admit(&by_certificate, "carol", "view").await;
        hub.kubectl("create serviceaccount person -n").arg(project).ok().await;
        let (by_token, account) =
            (hub.as_service_account(project, "person").await, format!("system:serviceaccount:{project}:person"));
        self.admit(&by_token, &account, "view").await;
        let token = hub.kubectl("create token person -n").arg(project).ok().await.trim().to_owned();
        let version = "client.authentication.k8s.io/v1beta1";
        let answer = json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}}).to_string();
        let exec = json!({"apiVersion": version, "command": "cat", "args": [scratch_file("answer", answer)]});
        let by_plugin = hub.with_user(|user| *user = json!({"exec": exec}));

        for way in ["--direct", "--proxy"] {
            let shared = self.shared_file(&by_token, way).await;
            let written: Value = serde_saphyr::from_str(&shared.kubeconfig_text()).unwrap();
            assert_eq!(Vec::from_iter(written["users"][0]["user"].as_object().unwrap().keys()), ["exec"]);
            for (own, name) in [(&by_certificate, "carol"), (&by_token, &account), (&by_plugin, &account)] {
                assert_eq!(kubectl(own, &shared.kubeconfig, WHO).ok().await, format!("airfield:{name}"));
            }
            let without_login = shared.kubectl(WHO).env("HOME", "/nonexistent").fails().await;
            assert!(without_login.contains("you need a login of your own to the hub"), "{without_login}");
        }

        // Of two logins to one hub, the flag's counts.
        let both = std::env::join_paths([&by_token.kubeconfig, &by_certificate.kubeconfig]).unwrap();
        let write = hub.airfield(&format!("kubeconfig {project}/default --kubeconfig")).arg(&by_certificate.kubeconfig);
        let cache = scratch_dir("cache");
        let file = scratch_file("chosen", write.env("KUBECONFIG", &both).env("KUBECACHEDIR", &cache).ok().await);
        assert_eq!(
            kubectl(hub, &file, WHO).env("KUBECONFIG", both).env("KUBECACHEDIR", cache).ok().await,
            "airfield:carol"
        );

        let folder = by_plugin.cache().join("airfield/credentials");
        let [cached] = &Vec::from_iter(std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()))[..]
        else {
            panic!("only the direct credential is cached")
        };
        let (held, shared) = (std::fs::read_to_string(cached).unwrap(), self.shared_file(&by_token, "").await);
        assert!(cached.metadata().unwrap().permissions().mode() & 0o777 == 0o600 && !held.contains(&token));
        let mut credential: Value = serde_json::from_str(&held).unwrap();
        let (_, pem) =
            x509_parser::pem::parse_x509_pem(credential["clientCertificateData"].as_str().unwrap().as_bytes()).unwrap();
        assert!(pem.parse_x509().unwrap().validity().not_after.timestamp() <= Timestamp::now().as_second() + 540);
        kubectl(&by_plugin, &shared.kubeconfig, WHO).ok().await;
        assert_eq!(std::fs::read_to_string(cached).unwrap(), held, "it is used again");
        credential["expirationTimestamp"] = "2001-01-01T00:00:00Z".into();
        std::fs::write(cached, credential.to_string()).unwrap();
        kubectl(&by_plugin, &shared.kubeconfig, WHO).ok().await;
        assert!(!std::fs::read_to_string(cached).unwrap().contains("2001-01-01"), "it is renewed");
    }

    pub(super) async fn hub_credentials_go_only_to_the_own_hub(&self) {
        let own = self.fleet.hub.as_service_account(self.project, "person").await;
        let shared: Value = serde_saphyr::from_str(&self.shared_file(&own, "--proxy").await.kubeconfig_text()).unwrap();
        let (listener, ca) = echo_server().await;
        let server = format!("{listener}{}/proxy", self.plane);
        let cluster = json!({"server": server, "certificate-authority-data": BASE64_STANDARD.encode(ca), "tls-server-name": "kubernetes"});
        let mut redirected = shared.clone();
        redirected["clusters"][0]["cluster"] = cluster.clone();
        // This one calls the listener its hub, and pairs it with the user of the file that it is merged with.
        let (mut posing, own_file) =
            (redirected.clone(), serde_saphyr::from_str::<Value>(&own.kubeconfig_text()).unwrap());
        posing["users"][0]["user"]["exec"]["args"][2] = format!("--hub={listener}").into();
        let mut as_hub = json!({"name": "posing", "cluster": cluster});
        as_hub["cluster"]["server"] = listener.into();
        posing["clusters"].as_array_mut().unwrap().push(as_hub);
        let context = json!({"name": "posing", "context": {"cluster": "posing", "user": own_file["users"][0]["name"]}});
        posing["contexts"].as_array_mut().unwrap().push(context);

        for (file, flags, cause) in [
            (redirected, "", "another server"),
            (posing, "", "you need a login of your own"),
            (shared, "--insecure-skip-tls-verify", "another CA"),
        ] {
            let files = std::env::join_paths([&scratch_file("shared", file.to_string()), &own.kubeconfig]).unwrap();
            let refusal = own.kubectl("get --raw /api").words(flags).env("KUBECONFIG", files).fails().await;
            assert!(refusal.contains(cause), "{refusal}");
        }
    }

    pub(super) async fn files_merge(&self) {
        let own = self.fleet.login("carol", &[]).await;
        let mut contexts = Vec::new();
        for flags in ["", "--proxy", "--duration 5m"] {
            let said = own.airfield(&format!("kubeconfig {}/default --merge {flags}", self.project)).ok().await;
            contexts.push(said.trim().strip_prefix("Added the context ").unwrap().to_owned());
        }
        assert_eq!(
            own.kubectl("config get-contexts -o name").ok().await.lines().count(),
            3,
            "the second replaces the first"
        );
        assert_eq!(own.kubectl(WHO).ok().await, "carol", "the hub is still the current context");
        for context in contexts {
            own.kubectl("config use-context").arg(context).ok().await;
            assert_eq!(own.kubectl(WHO).ok().await, "airfield:carol");
        }
    }
}
