//! Open streams end when their caller loses the right to them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use http_body_util::BodyExt;
use rustix::process::Signal;
use tokio::task::JoinSet;

use super::*;
use crate::harness::{Cmd, Process, scratch_file};

/// Generous, but well below the 30 s for which decisions are cached.
const MUST_END_WITHIN: Duration = Duration::from_secs(20);

#[tokio::test]
async fn open_streams_end_when_a_role_a_suspension_or_a_webhook_revokes_access() {
    let (fleet, project) = (&Fleet::exclusive().await, &unique("revoked"));
    let scene = Scene::new(fleet, project).await;
    let inside = scene.editor.enter(&format!("{project}/default")).await;
    inside.kubectl("create configmap direct").ok().await;
    let webhook_allows = Arc::new(AtomicBool::new(true));
    let mut hub = restart_hub_with_webhook(fleet, webhook_allows.clone()).await;
    let standby = fleet.extra_server(&[]).await;
    let open = async |user: &str| {
        let mut streams = JoinSet::new();
        let mut at_standby = fleet.direct_config(standby.port, &fleet.front_proxy());
        at_standby.headers.push(("x-remote-user".parse().unwrap(), user.parse().unwrap()));
        for config in [fleet.hub.as_user(user, &[]).config().await, at_standby] {
            scene.open_streams(config, &mut streams).await;
        }
        streams
    };
    let binding = format!("create rolebinding kept -n {project} --clusterrole airfield-project-edit --user kept");
    fleet.hub.kubectl(&binding).ok().await;
    let mut kept = open("kept").await;

    let binding = format!("create rolebinding leaver -n {project} --clusterrole airfield-project-edit --user leaver");
    fleet.hub.kubectl(&binding).ok().await;
    let streams = open("leaver").await;
    fleet.hub.kubectl("delete rolebinding leaver -n").arg(project).ok().await;
    all_end("a removed role", streams).await;

    let streams = open("editor").await;
    fleet.hub.kubectl(&format!("annotate namespace {project} fleet.airfield.dev/suspended=true")).ok().await;
    all_end("a suspension", streams).await;

    let streams = open("guest").await;
    webhook_allows.store(false, Ordering::SeqCst);
    all_end("a webhook's refusal", streams).await;
    let direct = fleet.direct(&fleet.front_proxy()).header("x-remote-user", "guest");
    direct.get(&format!("{}/log", scene.plane)).await.refused(403);

    assert!(kept.try_join_next().is_none(), "a stream ended though its caller kept the right to it");
    fleet.hub.kubectl("delete --wait=false project").arg(project).ok().await;
    hub.signal(Signal::KILL);
    hub.wait().await;
}

async fn all_end(cause: &str, streams: JoinSet<()>) {
    let revoked = Instant::now();
    let ended = tokio::time::timeout(MUST_END_WITHIN, streams.join_all()).await;
    assert!(ended.is_ok(), "a stream outlasted {cause}");
    println!("all streams ended {:.1?} after {cause}", revoked.elapsed());
}

impl Scene<'_> {
    /// Opens a proxied watch, a followed log and an upgraded connection. Each task ends with its stream.
    async fn open_streams(&self, config: kube::Config, streams: &mut JoinSet<()>) {
        let http = Http::new(config.clone());
        for path in ["proxy/api/v1/namespaces/default/configmaps?watch=true", "log?follow=true"] {
            let mut body = eventually(path, async || {
                let response = http.start("GET", &format!("{}/{path}", self.plane), Vec::new()).await?;
                ensure!(response.status() == 200, "{}", response.status());
                Ok(response.into_body())
            })
            .await;
            streams.spawn(async move { while body.frame().await.expect("a cut stream ends with an error").is_ok() {} });
        }
        let switched = self.upgrade(config).await;
        assert_eq!(switched.status(), 101);
        let mut socket = TokioIo::new(hyper::upgrade::on(switched).await.unwrap());
        streams.spawn(async move { drop(tokio::io::copy(&mut socket, &mut tokio::io::sink()).await) });
    }
}

/// Runs the hub's API server with a webhook authorizer that lets the user `guest` do anything while `allows` is set.
async fn restart_hub_with_webhook(fleet: &Fleet, allows: Arc<AtomicBool>) -> Process {
    let review = move |body: String| async move {
        let mut review: Value = serde_json::from_str(&body).unwrap();
        review["status"] = json!({"allowed": review["spec"]["user"] == "guest" && allows.load(Ordering::SeqCst)});
        ([("content-type", "application/json")], review.to_string())
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let kubeconfig = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "webhook",
        "clusters": [{"name": "webhook", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
        "contexts": [{"name": "webhook", "context": {"cluster": "webhook"}}],
    });
    let webhook = axum::Router::new().fallback(review);
    tokio::spawn(axum::serve(listener, webhook).into_future());

    let command = std::fs::read_to_string(format!("/proc/{}/cmdline", fleet.pid("hub"))).unwrap();
    let mut words = command.split_terminator('\0').filter(|word| !word.starts_with("--authorization-mode="));
    fleet.signal("hub", Signal::KILL);
    fleet.stop("hub").await;
    let hub = (Cmd::new(words.next().unwrap()).args(words))
        .words("--authorization-mode=RBAC,Webhook --authorization-webhook-version=v1")
        .words("--authorization-webhook-cache-authorized-ttl=1ms --authorization-webhook-config-file")
        .arg(scratch_file("webhook", kubeconfig.to_string()))
        .spawn();
    let http = fleet.hub.http().await;
    eventually("the hub", async || http.fetch("/readyz").await).await;
    // So that the server has read the hub's RBAC, and holds the Lease, since the hub came back.
    fleet.restart("server").await;
    hub
}
