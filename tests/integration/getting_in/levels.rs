//! What people may do inside, and as whom.

use super::*;

impl Scene<'_> {
    pub(super) fn granting(&self, grant: Value) -> crate::harness::Cmd {
        let patch = json!([{"op": "add", "path": "/spec/access/0", "value": grant}]).to_string();
        self.fleet.hub.kubectl("patch project --type json").args([self.project, "-p", &patch])
    }

    /// Gives a user the role view and a level, and waits until both ways in know it.
    pub(super) async fn admit(&self, user: &Cluster, name: &str, level: &str) {
        self.granting(json!({"kind": "User", "name": name, "role": "view", "inside": level})).ok().await;
        let http = user.http().await;
        for path in [format!("{}/proxy/api", self.plane), format!("{API}/projects/{}/proxy/api", self.project)] {
            eventually("the way in", async || http.fetch(&path).await).await;
        }
    }

    pub(super) async fn each_level_gives_what_can_i_says(&self) {
        let (project, levels) = (self.project, ["user", "view", "edit", "cluster-admin"]);
        for (rank, level) in levels.into_iter().enumerate() {
            let name = format!("at-{level}");
            // Inside, neither group may count for more than its name on the hub.
            let user = self.fleet.hub.as_user(&name, &["airfield:admins", "system:nodes"]);
            self.admit(&user, &name, level).await;
            for (needs, other) in levels.into_iter().enumerate().skip(1) {
                let question =
                    user.kubectl(&format!("auth can-i use controlplanes/default -n {project} --subresource {other}"));
                assert_eq!(question.output().await.status.success(), rank >= needs, "{level} as {other}");
            }
            let direct = user.enter(&format!("{project}/default --duration 5m")).await.http().await;
            let proxied = user.http().await;
            for (http, prefix) in [(&direct, String::new()), (&proxied, format!("{}/proxy", self.plane))] {
                let maps = format!("{prefix}/api/v1/namespaces/default/configmaps");
                let codes = [
                    http.get(&maps).await.code,
                    http.post(&format!("{maps}?dryRun=All"), &json!({"metadata": {"name": "tried"}})).await.code,
                    http.get(&format!("{prefix}/apis/rbac.authorization.k8s.io/v1/clusterroles?limit=1")).await.code,
                ];
                let expected = [[403, 403, 403], [200, 403, 403], [200, 201, 403], [200, 201, 200]];
                assert_eq!(codes, expected[rank], "{level} at {prefix:?}");
            }
            assert_eq!(proxied.merge(&self.plane, json!({"spec": {"replicas": 2}})).await.code, 403);
        }
        let lower = self.granting(json!({"kind": "User", "name": "a", "role": "edit", "inside": "view"})).fails().await;
        assert!(lower.contains("spec.access[0].inside") && lower.contains("use the role view"), "{lower}");
    }

    pub(super) async fn an_administrator_acts_as_another_user(&self) {
        for way in ["--proxy", "--direct"] {
            let words = format!("{}/default {way} --as https://sso.test/a#b --as-group airfield:viewers", self.project);
            let acting = self.editor.enter(&words).await;
            let user = &acting.kubectl("auth whoami -o json").json().await["status"]["userInfo"];
            assert_eq!(user["username"], "https://sso.test/a#b");
            assert_eq!(acting.kubectl("auth can-i list pods").ok().await, "yes\n");
            assert_eq!(acting.kubectl("auth can-i create pods").output().await.stdout, b"no\n");
        }
        let viewer = self.fleet.hub.as_user("at-view", &[]).http().await;
        let refusal = viewer.get(&format!("{}/proxy/as/root,system:masters/api", self.plane)).await.refused(403);
        assert!(refusal.contains("cannot impersonate"), "{refusal}");
        self.editor.http().await.get(&format!("{}/proxy/as/,a/api", self.plane)).await.refused(400);
    }

    pub(super) async fn access_ends_with_the_role_and_a_suspension_shows(&self) {
        let (hub, project) = (&self.fleet.hub, self.project);
        let user = hub.as_user("demoted", &[]);
        self.admit(&user, "demoted", "cluster-admin").await;
        let secrets = format!("{}/proxy/api/v1/secrets", self.plane);
        let watch = user.http().await.start("GET", &format!("{secrets}?watch=true"), Vec::new()).await.unwrap();
        assert_eq!(watch.status(), 200);
        // The way in stays open throughout, so only the level can end the watch.
        hub.kubectl(&format!(
            "create rolebinding demoted -n {project} --user demoted --clusterrole airfield-project-inside-view"
        ))
        .ok()
        .await;
        hub.kubectl("patch project --type json")
            .args([project, "-p", r#"[{"op": "remove", "path": "/spec/access/0"}]"#])
            .ok()
            .await;
        assert!(tokio::time::timeout(DEADLINE, watch.into_body().collect_bytes()).await.is_ok());
        user.http().await.get(&secrets).await.refused(403);

        let inside = self.editor.enter(&format!("{project}/default")).await;
        let row = async || hub.kubectl("get project --no-headers").arg(project).ok().await;
        hub.kubectl(&format!("annotate namespace {project} fleet.airfield.dev/suspended=true")).ok().await;
        eventually("the plugin to be refused", async || {
            // As when the cached credential has run out.
            let _ = std::fs::remove_dir_all(inside.cache().join("airfield/credentials"));
            let error = inside.kubectl("get --raw /api").run().await.err().context("still in")?;
            ensure!(error.to_string().contains("forbidden"), error);
            Ok(())
        })
        .await;
        assert_eq!(row().await.split_whitespace().nth(2), Some("Suspended"));
        hub.kubectl(&format!("annotate namespace {project} fleet.airfield.dev/suspended-")).ok().await;
        eventually("the way in", async || inside.kubectl("get --raw /api").run().await).await;
        assert_eq!(row().await.split_whitespace().nth(2), Some("True"));
    }
}
