//! Puts this build's manifests on the clusters of a fleet, which an earlier build may have made.

use std::fs;

use anyhow::Result;
use kube::Client;

use super::cluster::HUB;
use super::folder::{Folder, write};
use crate::install::{self, manifests, secret_grants};

pub async fn apply(folder: &Folder, cluster: &str, client: &Client) -> Result<()> {
    let mut objects = if cluster == HUB {
        manifests::hub()
    } else {
        manifests::member_with(secret_grants::for_manager(client).await?)
    };
    // Registered before the server runs, it would only make the hub back off.
    objects.retain(|object| manifests::kind(object) != "APIService");
    install::apply(client, &objects).await?;
    write(&folder.applied(cluster), &manifests::checksum())
}

pub fn are_current(folder: &Folder, cluster: &str) -> bool {
    fs::read_to_string(folder.applied(cluster)).is_ok_and(|applied| applied == manifests::checksum())
}
