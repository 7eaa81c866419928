//! The control plane provider, against Cluster API's own controllers and clusterctl.

mod contract;
mod lab;
mod management;
mod ownership;
mod repository;

use serde_json::json;

use self::management::{ClusterApi, Provider, Workload};
use crate::guides::follow_in;
use crate::harness::{Fleet, assert_documented_metrics, eventually, scratch_dir};

/// One test, because Cluster API cannot be taken out of a fleet again. The hub is one management cluster, and a member is
/// the other.
#[tokio::test]
async fn cluster_api_runs_clusters_on_a_fleet() {
    let (cluster_api, fleet) = (ClusterApi::build(), Fleet::private(2).await);
    let (hub, other) = (&fleet.hub, &fleet.member(2));
    let _controllers = tokio::join!(cluster_api.start(hub), cluster_api.start(other));
    let (first, _remote) = tokio::join!(Provider::install(hub, None), Provider::install(other, Some(hub)));
    let standby = Provider::start(hub, None).await;

    // The guide expects the template of an infrastructure provider.
    hub.kubectl("create namespace web-team").ok().await;
    let team =
        Workload { hub: hub.clone(), management: hub.clone(), namespace: "web-team".into(), project: "web".into() };
    let template = json!({"template": {"spec": {}}});
    team.apply("infrastructure.cluster.x-k8s.io/v1beta2", "TestClusterTemplate", "default", template).await;
    let folder = scratch_dir("cluster-api");
    std::os::unix::fs::symlink(crate::harness::repository("deploy"), folder.join("deploy")).unwrap();
    tokio::join!(
        follow_in(cluster_api.command(hub, "bash").current_dir(folder), "admin/use-cluster-api"),
        contract::a_cluster_gets_what_the_contract_promises(&cluster_api, hub, other),
        ownership::a_name_adopts_nothing_and_only_the_cluster_deletes(hub),
        ownership::the_workers_go_first(hub),
        ownership::what_is_lost_is_not_made_again(hub),
        ownership::a_restored_object_takes_over_and_the_first_can_do_no_harm(hub, other),
    );

    assert_documented_metrics("provider", &first.metrics().await);
    assert!(first.leads().await && !standby.leads().await);
    drop(first);
    eventually("the standby to lead", async || standby.leads().await.then_some(()).ok_or(anyhow::anyhow!("no"))).await;
    ownership::deleting_a_crd_destroys_nothing(hub, other, "clusters.cluster.x-k8s.io").await;
    ownership::a_member_that_is_away_is_not_taken_for_a_loss(&fleet).await;
    ownership::deleting_a_crd_destroys_nothing(hub, hub, "airfieldcontrolplanes.controlplane.cluster.x-k8s.io").await;
}
