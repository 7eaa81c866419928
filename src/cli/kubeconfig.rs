//! `airfield kubeconfig`

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::NonEmptyStringValueParser;
use kube::config::{AuthInfo, Cluster};

use super::cluster::ClusterArgs;
use super::credential::{self, issue};
use super::duration;
use super::plane::{PlaneArgs, PlaneName};
use super::request::print;
use crate::api::impersonation::Impersonation;
use crate::api::kubeconfig_request::SECONDS;
use crate::login::{Login, hub_url};
use crate::pki::single_context;
use crate::reconcile::manifest::to_json;
use crate::{kubeconfig, yaml};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    plane: PlaneArgs,
    /// Add the context to the kubeconfig that has your hub, instead of printing it
    #[arg(long)]
    merge: bool,
    /// Put in a fixed credential that lasts this long, from 1m to 1h, for a machine
    #[arg(long, value_parser = duration::within(SECONDS))]
    duration: Option<Duration>,
    /// Go through the hub [default where there is only a ClusterIP, unless with --duration]
    #[arg(long, conflicts_with_all = ["direct", "duration"])]
    proxy: bool,
    /// Go to the control plane's endpoint, even if only its member can reach that
    #[arg(long)]
    direct: bool,
    /// Act as this user inside. Through the hub, kubectl's own --as would apply to the hub
    #[arg(long = "as", value_name = "USER", value_parser = NonEmptyStringValueParser::new())]
    as_user: Option<String>,
    /// A group of that user. It can be repeated
    #[arg(long, value_name = "GROUP", requires = "as_user", value_parser = NonEmptyStringValueParser::new())]
    as_group: Vec<String>,
    #[command(flatten)]
    hub: ClusterArgs,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let (plane, login) = (self.plane.name()?, Login { config: self.hub.config()? });
        let (hub, host) = (hub_url(&login.config), login.config.cluster_url.authority().map_or("", |it| it.as_str()));
        ensure!(!host.contains('@'), "the hub's server has a user or password in its URL, which the file would show");
        let lifetime = self.duration.unwrap_or(Duration::from_secs(*SECONDS.start()));
        let issued = issue(&kubeconfig::client(&login.config)?, &plane, lifetime).await?;
        let is_fixed = self.duration.is_some();
        let is_proxied = self.proxy || issued.is_internal && !self.direct && !is_fixed;
        if issued.is_internal && !self.direct && !self.proxy {
            let so = match is_proxied {
                true => "goes through the hub; --direct gives one for use inside the member",
                false => "works only inside its member; without --duration it goes through the hub",
            };
            eprintln!("note: this control plane has only a ClusterIP, so the kubeconfig {so}");
        }
        let acting = self.as_user.map(|user| Impersonation { user, groups: self.as_group });
        let suffix = acting.as_ref().map(Impersonation::path).unwrap_or_default();
        let name = format!("{}{suffix}@{host}", if is_fixed { issued.context } else { plane.to_string() });

        let (cluster, user) = if is_proxied {
            through_hub(&login, &plane, &suffix)?
        } else {
            let mut user = if is_fixed { issued.user } else { credential::plugin_user(&hub, &plane, &[])? };
            (user.impersonate, user.impersonate_groups) = acting.map(|it| (it.user, it.groups)).unzip();
            (issued.cluster, user)
        };
        let file = to_json(&single_context(&name, cluster, user));
        let remember = || Login::remember(&hub, self.hub.kubeconfig.as_deref(), self.hub.context.as_deref());
        if self.merge {
            let own = remember()?.context("--merge needs a kubeconfig file for the hub")?;
            kubeconfig::merge_into(&own, &file)?;
            return print(format!("Added the context {name}\n").into_bytes().into()).await;
        } else if !is_fixed {
            remember()?;
        }
        print(yaml::text(&file).into_bytes().into()).await
    }
}

fn through_hub(login: &Login, plane: &PlaneName, suffix: &str) -> Result<(Cluster, AuthInfo)> {
    let (hub, own) = (login.target(), &login.config.auth_info);
    let cluster = Cluster {
        server: Some(format!("{}{}{suffix}", hub.server, plane.path("proxy"))),
        certificate_authority_data: hub.certificate_authority_data,
        tls_server_name: hub.tls_server_name,
        insecure_skip_tls_verify: hub.insecure_skip_tls_verify.then_some(true),
        ..Cluster::default()
    };
    // A plugin can hand over credentials, but not whom they impersonate on the hub.
    let flags = Vec::from_iter(
        ["--proxy".to_owned()].into_iter().chain(own.impersonate.iter().map(|it| format!("--hub-as={it}"))),
    );
    let user = AuthInfo {
        impersonate: own.impersonate.clone(),
        impersonate_uid: own.impersonate_uid.clone(),
        impersonate_groups: own.impersonate_groups.clone(),
        impersonate_user_extra: own.impersonate_user_extra.clone(),
        ..credential::plugin_user(&hub.server, plane, &flags)?
    };
    Ok((cluster, user))
}
