//! Both examples, in both modes, on real project control planes.

use std::path::Path;

use anyhow::ensure;
use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Cluster, Fleet, Process, eventually, go, unique};

#[tokio::test]
async fn the_examples_follow_projects_and_leave_nothing_behind() {
    let rust = Path::new(env!("CARGO_BIN_EXE_airfield")).with_file_name("examples/configmaps");
    assert!(rust.exists(), "build the example first: cargo build --examples");
    let go_example = async || go("sdk/go/examples/configmaps").await;
    drop(go_example().await);
    let fleet = &Fleet::shared().await;
    let group = &unique("greeted");
    let (one, two) = tokio::join!(project(fleet, group), project(fleet, group));

    let (mut in_rust, mut in_go) = (Vec::new(), Vec::new());
    for (mode, cluster) in [("external", fleet.hub.clone()), ("internal", fleet.member(1))] {
        in_rust.push(cluster.command(&rust).args([mode, group]).spawn());
        let example = go_example().await.env("KUBECONFIG", &cluster.kubeconfig);
        in_go.push(example.args(["-mode", mode, "-selector", group]).spawn());
    }
    let examples: Vec<&Process> = in_rust.iter().chain(&in_go).collect();
    each_greets(&examples, &[&one, &two]).await;
    let sockets_for_two: Vec<_> = examples.iter().map(|example| sockets(example)).collect();

    let three = project(fleet, group).await;
    each_greets(&examples, &[&three]).await;
    fleet.hub.kubectl("delete --timeout 5m project").arg(&three.0).ok().await;
    eventually("the third project's connections to close", async || {
        let now: Vec<_> = examples.iter().map(|example| sockets(example)).collect();
        ensure!(now.iter().zip(&sockets_for_two).all(|(now, before)| now <= before), "{now:?} {sockets_for_two:?}");
        Ok(())
    })
    .await;

    for example in &mut in_rust {
        assert!(example.line_with("disengaged").await.contains(&three.0));
    }
    // One informer for each project that is left, one for the projects, and in the internal mode one for Secrets.
    for (example, informers) in in_go.iter_mut().zip([3, 4]) {
        example.logged("disengaged").await;
        example.signal(Signal::QUIT);
        example.wait().await;
        let stacks = example.log();
        let count = |function| stacks.split("\n\ngoroutine ").filter(|stack| stack.contains(function)).count();
        assert_eq!([count("(*Provider).keepEngaged("), count("(*Reflector).RunWithContext(")], [2, informers]);
        // The one that ends each cluster's watch.
        assert_eq!(count("created by sigs.k8s.io/multicluster-runtime/"), 2, "{stacks}");
    }
    fleet.hub.kubectl("delete projects --wait=false -l").arg(group).ok().await;
}

/// A new project's name, and its control plane.
async fn project(fleet: &Fleet, group: &str) -> (String, Cluster) {
    let (name, off) = (unique("greeted"), json!({"enabled": false}));
    let manifest = json!({
        "apiVersion": "fleet.airfield.dev/v1alpha1",
        "kind": "Project",
        "metadata": {"name": name, "labels": {group: "yes"}},
        "spec": {"member": "member-1", "controlPlane": {"version": "v1.34.3", "controllerManager": off, "scheduler": off}},
    });
    fleet.hub.apply(manifest).await;
    fleet.hub.kubectl(&format!("wait project/{name} --for condition=ControlPlaneReady --timeout 5m")).ok().await;
    let kubeconfig = fleet.hub.airfield(&format!("kubeconfig {name}/default --duration 1h")).ok().await;
    (name, Cluster::from_text(&kubeconfig))
}

/// All write the same greeting, so each has its turn while the others are frozen.
async fn each_greets(examples: &[&Process], projects: &[&(String, Cluster)]) {
    examples.iter().for_each(|example| example.signal(Signal::STOP));
    for example in examples {
        example.signal(Signal::CONT);
        for (project, plane) in projects {
            let (http, name, maps) = (plane.http().await, unique("note"), "/api/v1/namespaces/default/configmaps");
            let map = json!({"metadata": {"name": name, "labels": {"example.airfield.dev/greet": "yes"}}});
            assert_eq!(http.send("POST", maps, Some(&map)).await.code, 201);
            eventually("a greeting", async || {
                let greeting = &http.fetch(&format!("{maps}/{name}")).await?["data"]["greeting"];
                ensure!(*greeting == format!("hello from {project}"), "{greeting}\n{}", example.log());
                Ok(())
            })
            .await;
        }
        example.signal(Signal::STOP);
    }
    examples.iter().for_each(|example| example.signal(Signal::CONT));
}

fn sockets(example: &Process) -> usize {
    let files = std::fs::read_dir(format!("/proc/{}/fd", example.pid)).unwrap().flatten();
    files.filter(|file| file.path().read_link().is_ok_and(|to| to.to_string_lossy().starts_with("socket:"))).count()
}
