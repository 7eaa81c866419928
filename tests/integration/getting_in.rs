//! The subresources `kubeconfig`, `proxy` and `log`, and their commands, on a real control plane.

mod levels;
mod plugin;
mod revocation;

use std::sync::Arc;

use airfield::multicluster::{Access, Candidate, Clusters};
use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::StreamExt;
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::Role;

use crate::harness::{Caller, Cluster, DEADLINE, Fleet, Http, eventually, unique};

const API: &str = "/apis/fleet.airfield.dev/v1alpha1";

struct Scene<'a> {
    fleet: &'a Fleet,
    project: &'a str,
    /// The path of the project's own control plane.
    plane: String,
    editor: Cluster,
    viewer: Cluster,
}

#[tokio::test]
async fn people_who_have_only_the_hub_get_into_a_control_plane() {
    let fleet = &Fleet::shared().await;
    let project = &unique("entered");
    let scene = Scene::new(fleet, project).await;
    scene.a_kubeconfig_is_short_lived_and_audited().await;
    scene.the_proxy_serves_kubectl().await;
    scene.an_upgrade_needs_create().await;
    scene.a_standby_passes_everything_on().await;
    scene.a_viewer_reads_logs_and_nothing_else().await;
    scene.a_shared_file_lets_each_in_as_themselves().await;
    scene.hub_credentials_go_only_to_the_own_hub().await;
    scene.files_merge().await;
    scene.each_level_gives_what_can_i_says().await;
    scene.an_administrator_acts_as_another_user().await;
    scene.access_ends_with_the_role_and_a_suspension_shows().await;
    scene.a_status_cannot_point_at_another_control_plane().await;
    scene.no_credential_leaks_in().await;
    scene.no_page_comes_out().await;
    fleet.hub.kubectl("delete --wait=false project").arg(project).ok().await;
}

async fn assert_first_event(switched: http::Response<kube::client::Body>) {
    assert_eq!(switched.status(), 101);
    let stream = TokioIo::new(hyper::upgrade::on(switched).await.unwrap());
    let event = WebSocketStream::from_raw_socket(stream, Role::Client, None).await.next().await.unwrap().unwrap();
    assert!(event.to_text().unwrap().contains("ADDED"), "{event}");
}

impl<'a> Scene<'a> {
    /// Makes the project, and waits for its control plane.
    async fn new(fleet: &'a Fleet, project: &'a str) -> Self {
        let grant = |name, role| json!({"kind": "User", "name": name, "role": role});
        let off = json!({"enabled": false});
        // A gate of the user's must not displace the one that plain watches need.
        let api_server = json!({"extraArgs": {"feature-gates": "APIResponseCompression=false"}});
        let plane = json!({"version": "v1.34.3", "apiServer": api_server, "controllerManager": off, "scheduler": off});
        let spec = json!({"member": "member-1", "access": [grant("editor", "edit"), grant("viewer", "view")], "controlPlane": plane});
        let manifest = json!({"apiVersion": &API[6..], "kind": "Project", "metadata": {"name": project}, "spec": spec});
        fleet.hub.apply(manifest).await;
        fleet.hub.kubectl(&format!("wait project/{project} --for condition=ControlPlaneReady --timeout 5m")).ok().await;
        Self {
            fleet,
            project,
            plane: format!("{API}/namespaces/{project}/controlplanes/default"),
            editor: fleet.hub.as_user("editor", &["hub-only"]),
            viewer: fleet.hub.as_user("viewer", &[]),
        }
    }

    async fn a_kubeconfig_is_short_lived_and_audited(&self) {
        let project = self.project;
        let inside = self.editor.enter(&format!("{project}/default --duration 10m")).await;
        assert_is_editor(&inside).await;
        inside.kubectl("create configmap direct").ok().await;
        inside.assert_plain_watches_start().await;

        let (http, path) = (self.editor.http().await, format!("{}/kubeconfig", self.plane));
        for (body, seconds) in [(None, 3600), (Some(json!({"spec": {"expirationSeconds": 600}})), 600)] {
            let answer = http.send("POST", &path, body.as_ref()).await;
            let expires: Timestamp = answer.json["status"]["expirationTimestamp"].as_str().unwrap().parse().unwrap();
            assert!((seconds - 120..=seconds).contains(&expires.duration_since(Timestamp::now()).as_secs()));
        }
        assert_eq!(http.send("POST", &path, Some(&json!({"spec": {"user": "root"}}))).await.code, 400);
        assert!(http.send("POST", &format!("{path}?dryRun=All"), None).await.json["status"]["kubeconfig"].is_null());
        for (words, cause) in
            [("default --duration 2h", "expected from 1m to 1h"), ("missing", "not found"), ("", "PROJECT/NAME")]
        {
            let message = self.editor.airfield(&format!("kubeconfig {project}/{words}")).fails().await;
            assert!(message.contains(cause), "{message}");
        }
        let log = self.fleet.log("server");
        let is_record =
            |line: &str| ["audit", "editor", "kubeconfig", project, "201"].iter().all(|it| line.contains(it));
        assert!(log.lines().any(is_record) && !log.contains("client-key-data"));
    }

    async fn the_proxy_serves_kubectl(&self) {
        let inside = self.editor.enter(&format!("{}/default --proxy", self.project)).await;
        assert_is_editor(&inside).await;
        let mut watch = inside.kubectl("get configmaps --watch -o name").spawn();
        watch.line_with("configmap/direct").await;
        inside.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "proxied"}})).await;
        watch.line_with("configmap/proxied").await;
        inside.kubectl("delete configmap proxied").ok().await;
        inside.kubectl("get clusterrole system:basic-user").ok().await;

        let http = self.editor.http().await;
        http.fetch(&format!("{API}/projects/{}/proxy/api/v1/namespaces/default/configmaps/direct", self.project))
            .await
            .unwrap();
        for climb in ["../../other/proxy/api", "%2e%2e/kubeconfig", "api%2F..%2F.."] {
            assert_eq!(http.get(&format!("{}/proxy/{climb}", self.plane)).await.code, 400, "{climb}");
        }

        // Discovery must keep the path of such a server.
        let server = self.editor.config().await.cluster_url.to_string().trim_end_matches('/').to_owned();
        let text = self.editor.kubeconfig_text().replace(&server, &format!("{server}{}/proxy", self.plane));
        let found = vec![Candidate::new("path", "path", Ok(Access::kubeconfig(text.into_bytes())))];
        let clusters = Clusters::discover(vec![Box::new(found)]);
        let client = eventually("a client", async || clusters.client("path").context("not engaged")).await;
        let direct = http::Request::get("/api/v1/namespaces/default/configmaps/direct").body(Vec::new()).unwrap();
        client.request_text(direct).await.unwrap();
    }

    /// Asks for a watch over a WebSocket.
    async fn upgrade(&self, config: kube::Config) -> http::Response<kube::client::Body> {
        let path = format!("{}/proxy/api/v1/namespaces/default/configmaps", self.plane);
        let request = http::Request::get(format!("{path}?watch=true&fieldSelector=metadata.name%3Ddirect"))
            .header("connection", "Upgrade")
            .header("upgrade", "websocket")
            .header("origin", "https://localhost")
            .header("sec-websocket-version", "13")
            .header("sec-websocket-key", BASE64_STANDARD.encode([7; 16]));
        let client = kube::Client::try_from(config).unwrap();
        client.send(request.body(kube::client::Body::empty()).unwrap()).await.unwrap()
    }

    async fn a_standby_passes_everything_on(&self) {
        let (standby, plane) = (self.fleet.extra_server(&[]).await, &self.plane);
        let mut config = self.fleet.direct_config(standby.port, &self.fleet.front_proxy());
        config.headers.push(("x-remote-user".parse().unwrap(), "editor".parse().unwrap()));
        let http = Http::new(config.clone());
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
        let reviews = format!("{plane}/proxy/apis/authentication.k8s.io/v1/selfsubjectreviews");
        let answer = http.send("POST", &reviews, Some(&review)).await;
        assert_eq!(answer.json["status"]["userInfo"]["username"], "airfield:editor", "{answer:?}");
        let is_record =
            |line: &str| ["audit", self.project, "/v1/selfsubjectreviews"].iter().all(|it| line.contains(it));
        assert!((self.fleet.log("server") + &standby.process.log()).lines().any(is_record));
        assert!(http.get(&format!("{plane}/log")).await.text.contains("Serving securely"));
        assert_eq!(http.send("POST", &format!("{plane}/kubeconfig"), None).await.code, 201);
        assert_first_event(self.upgrade(config).await).await;
        standby.stop().await;
    }

    async fn an_upgrade_needs_create(&self) {
        let path = format!("{}/proxy/api/v1/namespaces/default/configmaps", self.plane);
        let upgrade = async |user: &Cluster| self.upgrade(user.config().await).await;
        assert_first_event(upgrade(&self.editor).await).await;

        let resources = ["controlplanes/proxy", "controlplanes/view"];
        let role = json!({"apiGroups": ["fleet.airfield.dev"], "resources": resources, "verbs": ["get", "use"]});
        let metadata = json!({"name": "peek", "namespace": self.project});
        let api_version = "rbac.authorization.k8s.io/v1";
        self.fleet
            .hub
            .apply(json!({"apiVersion": api_version, "kind": "Role", "metadata": metadata, "rules": [role]}))
            .await;
        self.fleet.hub.kubectl("create rolebinding peek --role peek --user peeker -n").arg(self.project).ok().await;
        let peeker = self.fleet.hub.as_user("peeker", &[]);
        let http = peeker.http().await;
        eventually("the right to get", async || http.fetch(&path).await).await;
        assert_eq!(upgrade(&peeker).await.status(), 403);
    }

    async fn a_viewer_reads_logs_and_nothing_else(&self) {
        let (plane, project) = (&self.plane, self.project);
        let direct = self.fleet.direct(&self.fleet.front_proxy()).header("x-remote-user", "viewer");
        for http in [self.viewer.http().await, direct] {
            assert_eq!(http.send("POST", &format!("{plane}/kubeconfig"), None).await.code, 403);
            assert_eq!(http.get(&format!("{plane}/proxy/api")).await.code, 403);
            assert_eq!(http.get(&format!("{API}/projects/{project}/proxy/api")).await.code, 403);
            for query in ["component=../x", "tailLines=-1", "replica=7", "limitBytes=many"] {
                assert_eq!(http.get(&format!("{plane}/log?{query}")).await.code, 400, "{query}");
            }
        }
        let log = self.viewer.http().await.get(&format!("{plane}/log?tailLines=1")).await;
        assert_eq!(log.header("x-content-type-options"), "nosniff");
        let logs = |words: &str| self.viewer.airfield(&format!("logs {project}/default {words}"));
        assert!(logs("").ok().await.contains("Serving securely"));
        assert_eq!(logs("-c etcd --tail 2").ok().await.lines().count(), 2);
        let mut following = logs("--follow").spawn();
        following.line_with("Serving securely").await;
        assert!(following.exited().is_none());
        let stranger = self.fleet.hub.as_user("stranger", &[]);
        assert!(stranger.airfield(&format!("logs {project}/default")).fails().await.contains("forbidden"));
    }

    async fn namespace(&self) -> String {
        let plane = self.fleet.hub.http().await.fetch(&self.plane).await.unwrap();
        plane["status"]["namespace"].as_str().unwrap().to_owned()
    }

    async fn a_status_cannot_point_at_another_control_plane(&self) {
        let metadata = json!({"name": "other", "namespace": self.project});
        let spec = json!({"version": "v1.34.3", "paused": true});
        self.editor
            .apply(json!({"apiVersion": &API[6..], "kind": "ControlPlane", "metadata": metadata, "spec": spec}))
            .await;
        let (http, other) = (self.fleet.hub.http().await, self.plane.replace("/default", "/other"));
        let forged = json!({"status": {"namespace": self.namespace().await}});
        eventually("a refusal while the status is forged", async || {
            http.send("PATCH", &format!("{other}/status"), Some(&forged)).await;
            let answer = http.send("POST", &format!("{other}/kubeconfig"), None).await;
            assert!(answer.code == 503 && answer.text.contains("has not been provisioned"), "{answer:?}");
            ensure!(http.fetch(&other).await?["status"]["namespace"] == forged["status"]["namespace"]);
            Ok(())
        })
        .await;
    }

    /// An API server does not show what it was sent, so the endpoint is pointed at a listener that does.
    async fn no_credential_leaks_in(&self) {
        let (hub, member, project) = (&self.fleet.hub, self.fleet.member(1), self.project);
        hub.kubectl("patch --type merge project")
            .args([project, "-p", r#"{"spec":{"controlPlane":{"paused":true}}}"#])
            .ok()
            .await;
        hub.kubectl(&format!("wait controlplane/default -n {project} --for condition=Paused --timeout 2m")).ok().await;
        let (endpoint, server_ca) = echo_server().await;
        let place = format!("secret access -n {}", self.namespace().await);
        let stored = member.get(&place).await.unwrap()["data"]["access.json"].as_str().unwrap().to_owned();
        let mut access: Value = serde_json::from_slice(&BASE64_STANDARD.decode(stored).unwrap()).unwrap();
        (access["endpoint"], access["serverCa"]) = (endpoint.into(), server_ca.into());
        access["serverName"] = Value::Null;
        let patch = json!({"stringData": {"access.json": access.to_string()}}).to_string();
        member.kubectl("patch").words(&place).args(["-p", &patch]).ok().await;

        hub.kubectl(&format!("create serviceaccount robot -n {project}")).ok().await;
        let binding =
            format!("robot -n {project} --clusterrole airfield-project-edit --serviceaccount {project}:robot");
        hub.kubectl("create rolebinding").words(&binding).ok().await;
        let token = hub.kubectl(&format!("create token robot -n {project}")).ok().await.trim().to_owned();
        let robot = hub.as_service_account(project, "robot").await;
        for http in [robot.http().await, self.editor.http().await, self.fleet.direct(&Caller::Token(token))] {
            let http = http.header("cookie", "session=secret").header("x-custom", "kept");
            let seen = eventually("the listener's answer", async || {
                let answer = http.try_send("GET", &format!("{}/proxy/echo?a=b", self.plane), None).await?;
                ensure!(answer.text.starts_with("get /echo?a=b "), "{answer:?}");
                Ok(answer.text)
            })
            .await;
            let names = seen.lines().filter_map(|line| Some(line.split_once(": ")?.0));
            let harmless = ["host", "accept-encoding", "user-agent", "audit-id"];
            assert_eq!(names.filter(|name| !harmless.contains(name)).collect::<Vec<_>>(), ["x-custom"], "{seen}");
        }
    }

    /// The endpoint is still the listener, which answers with the status and the headers that a query asks for.
    async fn no_page_comes_out(&self) {
        const TEXT: &str = "text/plain; charset=utf-8";
        let direct = self.fleet.direct(&self.fleet.front_proxy()).header("x-remote-user", "editor");
        for http in [self.editor.http().await, direct.clone()] {
            for (sent, served) in [
                ("content-type=text/html", TEXT),
                ("content-type=image/svg%2Bxml", TEXT),
                ("content-type=application/xhtml%2Bxml", TEXT),
                ("content-type=text/javascript", TEXT),
                ("content-type=application/json;a=b,text/html", TEXT),
                ("content-type=application/json&content-type=text/html", "application/json"),
                (
                    "content-type=application/vnd.kubernetes.protobuf;stream=watch",
                    "application/vnd.kubernetes.protobuf;stream=watch",
                ),
                ("untyped=1", TEXT),
            ] {
                let answer = http.get(&format!("{}/proxy/page?{}", self.plane, sent.replace(';', "%3B"))).await;
                assert_eq!((answer.code, answer.header("content-type")), (200, served.to_owned()), "{sent}");
                assert_eq!(answer.header("x-content-type-options"), "nosniff");
                assert!(answer.header("content-security-policy").contains("sandbox"));
            }
            let for_the_origin = ["set-cookie", "refresh", "clear-site-data", "access-control-allow-origin", "alt-svc"];
            let query = for_the_origin.map(|name| format!("&{name}=a")).concat();
            let answer = http.get(&format!("{}/proxy/page?etag=kept{query}", self.plane)).await;
            assert_eq!(for_the_origin.map(|name| answer.header(name)).concat() + &answer.header("etag"), "kept");
        }
        let redirect = direct.get(&format!("{}/proxy/page?status=302&location=/api", self.plane)).await;
        assert!(redirect.refused(502).contains("redirect") && redirect.header("location").is_empty());
    }
}

async fn assert_is_editor(inside: &Cluster) {
    let user = &inside.kubectl("auth whoami -o json").json().await["status"]["userInfo"];
    assert_eq!(user["username"], "airfield:editor");
    assert_eq!(
        user["groups"],
        json!([
            "airfield:admins",
            "airfield:hub:hub-only",
            "airfield:hub:system:authenticated",
            "system:authenticated"
        ])
    );
}

/// Answers each request with its head, in lower case. The query of `/page` names the answer's `status` and headers.
/// Returns its URL and its certificate.
async fn echo_server() -> (String, String) {
    let identity = rcgen::generate_simple_self_signed(["kubernetes".to_owned()]).unwrap();
    let key = identity.signing_key.serialize_der().try_into().unwrap();
    let tls = rustls::ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let tls = tls.with_single_cert(vec![identity.cert.der().clone()], key);
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(tls.unwrap()));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let Ok(stream) = acceptor.accept(socket).await else { continue };
            let (mut stream, mut head) = (BufReader::new(stream), String::new());
            while stream.read_line(&mut head).await.is_ok_and(|length| length > "\r\n".len()) {}
            let (length, head) = (head.len(), head.to_lowercase());
            let query = head.split(' ').nth(1).and_then(|path| path.strip_prefix("/page?")).unwrap_or_default();
            let asked = form_urlencoded::parse(query.as_bytes());
            let status = asked.clone().find(|(name, _)| name == "status").map_or("200".into(), |(_, code)| code);
            let headers: String = asked.map(|(name, value)| format!("{name}: {value}\r\n")).collect();
            let answer =
                format!("HTTP/1.1 {status} OK\r\n{headers}connection: close\r\ncontent-length: {length}\r\n\r\n{head}");
            let _ = stream.write_all(answer.as_bytes()).await.and(stream.shutdown().await);
        }
    });
    (url, identity.cert.pem())
}

mod lab {
    use super::*;
    use crate::harness::Lab;

    #[tokio::test]
    async fn a_control_plane_with_only_a_cluster_ip_is_reached_by_way_of_its_member() {
        let lab = Lab::take().await;
        lab.offer("v1.34.3").await;
        let project = &unique("tunnelled");
        let off = json!({"enabled": false});
        let plane =
            json!({"version": "v1.34.3", "serviceType": "ClusterIP", "controllerManager": off, "scheduler": off});
        let spec = json!({"controlPlane": plane});
        lab.apply(json!({"apiVersion": &API[6..], "kind": "Project", "metadata": {"name": project}, "spec": spec}))
            .await;
        lab.kubectl(&format!("wait project/{project} --for condition=ControlPlaneReady --timeout 5m")).ok().await;

        let inside = lab.enter(&format!("{project}/default")).await;
        assert!(inside.kubeconfig_text().contains("/controlplanes/default/proxy"));
        let mut watch = inside.kubectl("get configmaps --watch -o name").spawn();
        let data = json!({"large": "x".repeat(900_000)});
        inside
            .apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "large"}, "data": data}))
            .await;
        watch.line_with("configmap/large").await;
        assert!(inside.get("configmap large").await.unwrap()["data"] == data);

        let direct = lab.enter(&format!("{project}/default --direct")).await;
        direct.get("configmap large").await.unwrap();
        assert!(lab.airfield(&format!("logs {project}/default")).ok().await.contains("Serving securely"));
        assert_eq!(lab.airfield(&format!("logs {project}/default -c etcd --tail 2")).ok().await.lines().count(), 2);
        lab.kubectl("delete --timeout 5m project").arg(project).ok().await;
    }
}
