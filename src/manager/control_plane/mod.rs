//! The control-plane controller: a namespace and an operator for each, and what becomes of them at the end.
//!
//! It knows no Kubernetes version's details; those are the operator's.

mod adoption;
mod assign;
mod controller;
mod deletion;
mod etcd;
mod events;
mod member_networks;
mod operator_upgrade;
pub mod own;
mod reconcile;
mod releases;
mod rights;
mod secrets;
mod sleep;
mod stalled;
mod upgrades;

use std::sync::Arc;

use jiff::Timestamp;

use self::controller::{CONCURRENCY, Controller};
pub use self::rights::gateway_rights;
use super::{Context, own_namespace};
use crate::reconcile::{Key, Queue};

pub const NAME: &str = "control-plane";

pub async fn run(cx: Arc<Context>) {
    let (queue, namespaces) = (Queue::new(NAME), cx.namespaces.clone());
    let controller = Controller::new(cx.clone(), queue.clone());
    tokio::join!(controller.config_maps.synced(), controller.releases.cache.synced());
    controller.resume_upgrades();
    queue
        .on(&cx.control_planes, |plane| [Key::of(plane)])
        .on(&cx.namespaces, own_namespace::control_plane)
        .on(&controller.config_maps, move |map| own_namespace::control_plane_of(&namespaces, map));
    cx.on_tenure(&queue);
    let reconcile = async |key| {
        let next = controller.reconcile(key).await;
        for waiting in controller.queues().into_iter().filter_map(|it| it.lock().next_in_line(Timestamp::now())) {
            queue.push(waiting);
        }
        next
    };
    tokio::join!(
        queue.run(CONCURRENCY, &reconcile),
        cx.runtime.watch_operators(&cx.control_planes, &cx.namespaces, &queue),
        controller.releases.publish(&cx),
        controller.networks.follow(&cx.client, || cx
            .control_planes
            .all()
            .iter()
            .for_each(|it| queue.push(Key::of(&**it)))),
        stalled::run(&cx),
    );
}
