//! Any cluster that a kubeconfig reaches.

use std::ops::Deref;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};

use super::{Cmd, Http, airfield, eventually, repository, scratch_dir, scratch_file, tool, unique};

#[derive(Clone)]
pub struct Cluster {
    pub kubeconfig: PathBuf,
}

impl Cluster {
    pub fn at(kubeconfig: impl Into<PathBuf>) -> Self {
        Self { kubeconfig: kubeconfig.into() }
    }

    pub fn from_text(kubeconfig: &str) -> Self {
        Self::at(scratch_file("kubeconfig", kubeconfig))
    }

    /// A cluster of the test's own, with nothing of Airfield's on it.
    pub async fn bare() -> Bare {
        let dir = scratch_dir("bare");
        let bare = Bare { cluster: Self::at(dir.join("bare.kubeconfig")), dir };
        bare.dev("cluster bare").ok().await;
        bare
    }

    /// kubectl, with `words` split at white space.
    pub fn kubectl(&self, words: &str) -> Cmd {
        // It ends too soon to need the garbage collector, which takes a fifth of its time.
        self.command(tool("kubectl")).env("GOGC", "800").words(words)
    }

    /// A program that finds this cluster by `KUBECONFIG`.
    pub fn command(&self, program: impl AsRef<Path>) -> Cmd {
        Cmd::new(program.as_ref()).env("KUBECONFIG", &self.kubeconfig).env("KUBECACHEDIR", self.cache())
    }

    /// The built binary, as a user of this cluster runs it.
    pub fn airfield(&self, words: &str) -> Cmd {
        self.command(env!("CARGO_BIN_EXE_airfield")).words(words)
    }

    /// Applies YAML text or a JSON value, server-side.
    pub async fn apply(&self, manifest: impl ToString) {
        self.kubectl("apply --server-side --force-conflicts -f -").stdin(manifest).ok().await;
    }

    /// `kubectl get WORDS -o json`, with an error where that fails: for `eventually`.
    pub async fn get(&self, words: &str) -> anyhow::Result<Value> {
        Ok(serde_json::from_str(&self.kubectl("get -o json").words(words).run().await?)?)
    }

    /// The cluster that a Secret of this one holds a kubeconfig for.
    pub async fn in_secret(&self, namespace: &str, name: &str, key: &str) -> Self {
        let secret = self.get(&format!("secret {name} -n {namespace}")).await.unwrap();
        Self::at(scratch_file("kubeconfig", BASE64_STANDARD.decode(secret["data"][key].as_str().unwrap()).unwrap()))
    }

    /// A control plane of this hub, by `airfield kubeconfig WORDS`. Its plugin finds this login through the cache.
    pub async fn enter(&self, words: &str) -> Self {
        let inside = Self::from_text(&self.airfield("kubeconfig").words(words).ok().await);
        std::os::unix::fs::symlink(self.cache(), inside.cache()).unwrap();
        inside
    }

    pub fn cache(&self) -> PathBuf {
        self.kubeconfig.with_extension("cache")
    }

    /// A control plane of this member, as its administrator.
    pub async fn hosted(&self, project: &str, name: &str) -> Self {
        self.in_secret(project, &format!("{name}-kubeconfig"), "value").await
    }

    /// The same cluster, as `--as` and `--as-group` would reach it.
    pub fn as_user(&self, user: &str, groups: &[&str]) -> Self {
        self.with_user(|entry| {
            entry["as"] = user.into();
            entry["as-groups"] = groups.into();
        })
    }

    /// The same cluster, with a real token of a ServiceAccount.
    pub async fn as_service_account(&self, namespace: &str, name: &str) -> Self {
        let token = self.kubectl(&format!("create token {name} -n {namespace} --duration 2h")).ok().await;
        self.with_user(|entry| *entry = serde_json::json!({"token": token.trim()}))
    }

    pub fn with_user(&self, change: impl FnOnce(&mut Value)) -> Self {
        let mut kubeconfig: Value = serde_saphyr::from_str(&self.kubeconfig_text()).unwrap();
        change(&mut kubeconfig["users"][0]["user"]);
        Self::from_text(&kubeconfig.to_string())
    }

    pub fn kubeconfig_text(&self) -> String {
        std::fs::read_to_string(&self.kubeconfig).unwrap()
    }

    pub async fn config(&self) -> kube::Config {
        let kubeconfig = Kubeconfig::read_from(&self.kubeconfig).unwrap();
        let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
        config.default_retry = false;
        config
    }

    pub async fn client(&self) -> kube::Client {
        self.config().await.try_into().unwrap()
    }

    pub async fn http(&self) -> Http {
        Http::new(self.config().await)
    }

    /// Installs a CRD that takes any content, status included.
    pub async fn install_crd(&self, api_version: &str, kind: &str, scope: &str) {
        let (group, version) = api_version.split_once('/').unwrap();
        let plural = format!("{}s", kind.to_lowercase());
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {
                "name": format!("{plural}.{group}"),
                "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"},
            },
            "spec": {
                "group": group,
                "scope": scope,
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
            },
        });
        self.apply(crd).await;
        self.established(&format!("{plural}.{group}")).await;
    }

    /// Waits for CRDs. A new one has `conditions: null`, on which `kubectl wait` fails instead of waiting.
    pub async fn established(&self, crds: &str) {
        let wait = async || self.kubectl("wait --for condition=Established crd").words(crds).run().await;
        eventually("established CRDs", wait).await;
    }

    /// A watch without a `resourceVersion` must start, though the latest write was to another resource.
    pub async fn assert_plain_watches_start(&self) {
        let (http, name) = (self.http().await, unique("watched"));
        let [watched, other] = ["configmaps", "secrets"].map(|it| format!("/api/v1/namespaces/kube-system/{it}"));
        for path in [&watched, &other] {
            http.post(path, &json!({"metadata": {"name": name}})).await.ok();
        }
        let event = http.watch(&format!("{watched}?fieldSelector=metadata.name={name}")).await.next().await.unwrap();
        assert_eq!(event["type"], "ADDED", "{event}");
    }

    /// Has an admission policy refuse what `rule` matches unless `expression` holds, and waits until it refuses
    /// `kubectl EXAMPLE`. Returns its binding's name.
    pub async fn enforce(&self, rule: Value, expression: &str, example: &str) -> String {
        const MESSAGE: &str = "refused by a test's policy";
        let (name, validations) = (unique("policy"), json!([{"expression": expression, "message": MESSAGE}]));
        for (kind, spec) in [
            (
                "ValidatingAdmissionPolicy",
                json!({"matchConstraints": {"resourceRules": [rule]}, "validations": validations}),
            ),
            ("ValidatingAdmissionPolicyBinding", json!({"policyName": name, "validationActions": ["Deny"]})),
        ] {
            let api_version = "admissionregistration.k8s.io/v1";
            self.apply(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}))
                .await;
        }
        eventually("the policy to take effect", async || {
            let outcome = self.kubectl(example).arg("--dry-run=server").run().await;
            anyhow::ensure!(outcome.as_ref().is_err_and(|error| error.to_string().contains(MESSAGE)), "{outcome:?}");
            Ok(())
        })
        .await;
        name
    }

    /// Installs the CRDs, RBAC and policies of a member, but starts no manager.
    pub async fn install_member(&self) {
        self.kubectl("apply --server-side --force-conflicts -f").arg(repository("deploy/crds")).ok().await;
        self.established("--all").await;
        self.apply("apiVersion: v1\nkind: Namespace\nmetadata: {name: airfield-system}").await;
        let mut apply = self.kubectl("apply --server-side");
        for file in std::fs::read_dir(repository("deploy/member")).unwrap().map(|entry| entry.unwrap().path()) {
            if !["kustomization.yaml", "manager.yaml"].iter().any(|left_out| file.ends_with(left_out)) {
                apply = apply.arg("-f").arg(file);
            }
        }
        apply.ok().await;
    }
}

/// See [`Cluster::bare`]. Dropping it stops it, and every process with a pid file under `dir/planes`.
pub struct Bare {
    pub dir: PathBuf,
    cluster: Cluster,
}

impl Bare {
    /// `airfield dev WORDS` on its folder. Its API server is named `bare`.
    pub fn dev(&self, words: &str) -> Cmd {
        dev(&self.dir, words)
    }
}

impl Deref for Bare {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Drop for Bare {
    fn drop(&mut self) {
        tear_down(&self.dir);
    }
}

pub(super) fn dev(dir: &Path, words: &str) -> Cmd {
    airfield("dev").words(words).arg("--dir").arg(dir)
}

/// Stops what a test started, and keeps its files only if the test is failing.
pub(super) fn tear_down(dir: &Path) {
    match std::thread::panicking() {
        true => drop(dev(dir, "down").run_blocking()),
        false => drop(dev(dir, "down --purge").run_blocking().unwrap()),
    }
}
