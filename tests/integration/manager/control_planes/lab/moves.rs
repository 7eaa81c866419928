//! A worker that stays joined while its control plane moves between two labs.

use super::gateway::{BALANCER, every_way_works};
use super::*;
use crate::harness::lab::{IMAGE, LINK, NEIGHBOUR_BALANCER};
use crate::harness::scratch_file;
use crate::manager::backups::SECRET_KEY;
use crate::manager::s3::S3;

const NEIGHBOUR: &str = "neighbour";
const NODE: &str = "node-lab-worker";

/// The worker's DNS never follows, so on the way there it depends on the old gateway.
pub async fn the_worker_stays_joined_there_and_back(lab: &Lab, plane: &Plane, inside: &Cluster) {
    let neighbour = lab.neighbour().await;
    let (s3, ()) = tokio::join!(S3::start(LINK[0]), add_as_member(lab, &neighbour));
    tokio::join!(s3.serve(lab, SECRET_KEY), s3.serve(&neighbour, SECRET_KEY));
    let joined = async || {
        let node = inside.get(&format!("node {NODE}")).await.unwrap();
        assert!(holds(&node, "Ready"), "{node}");
        json!([node["metadata"]["uid"], condition(&node, "Ready")["lastTransitionTime"]])
    };
    let before = joined().await;

    for member in [NEIGHBOUR, MEMBER] {
        let command = || lab.airfield("move").args([&plane.project, "--to", member]);
        eventually("the move to be possible", async || command().arg("--dry-run").run().await).await;
        command().ok().await;
        let moved = json!(format!("{:.6}", jiff::Timestamp::now()));
        let lease = format!("lease {NODE} -n kube-node-lease");
        awaited(inside, &lease, |it| it["spec"]["renewTime"].as_str() > moved.as_str()).await;
        eventually("every way to the worker", async || every_way_works(inside).await).await;
        assert_eq!(joined().await, before, "on {member}");
    }
    lab.airfield("member remove").arg(NEIGHBOUR).ok().await;
    lab.kubectl("delete secret airfield-backup -n airfield-system").ok().await;
}

async fn add_as_member(lab: &Lab, neighbour: &Lab) {
    let settings = json!({"gateway": {"domain": "planes.test", "externalDNSTarget": NEIGHBOUR_BALANCER}});
    let add = lab.airfield(&format!("member add {NEIGHBOUR} --image {IMAGE} --kubeconfig")).arg(&neighbour.kubeconfig);
    add.arg("--config").arg(scratch_file("manager.yaml", settings.to_string())).ok().await;
    neighbour.offer(NEW).await;
    // Its own DNS has the same answer as the lab's, and that must lead to its own gateway.
    let assigned = json!({"status": {"loadBalancer": {"ingress": [{"ip": BALANCER}, {"ip": NEIGHBOUR_BALANCER}]}}});
    let system = |words: &str| neighbour.kubectl("-n airfield-system").words(words);
    system("patch service airfield-gateway --subresource status --type merge -p").arg(assigned.to_string()).ok().await;
    system("rollout status deployment airfield-gateway").ok().await;
}
