//! What each step of a rotation does in the hosted cluster, once it has been rolled out. All of it can be repeated.

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{ConfigMap, Node, Secret};
use kube::api::{ListParams, PartialObjectMeta, Patch, PatchParams};
use kube::core::NamespaceResourceScope;
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};

use crate::api::credential::Credential;
use crate::api::names::OPERATOR_FIELD_MANAGER;
use crate::api::reason::Reason;
use crate::api::rotation::{NODE_MARK, NodesLeft};
use crate::contract::Problem;
use crate::operator::Error;
use crate::operator::components::tunnel::AGENT;
use crate::operator::plan::Plan;
use crate::operator::rotation_state::{RotationState, Step};
use crate::pki::Authority;
use crate::reconcile::manifest::{fingerprint, secret_texts};
use crate::reconcile::{Key, Watched, delete_exactly};
use crate::telemetry::chain;

const PAGE: u32 = 500;
const CONCURRENCY: usize = 16;

/// Returns the nodes that are left.
pub fn work(plan: &Plan, state: &RotationState) -> impl Future<Output = Result<NodesLeft, Error>> + use<> {
    let (client, state, keys) = (plan.client(), state.clone(), &plan.keys);
    let root_ca = json!({"data": {"ca.crt": keys.server_cas(Authority::cert_pem)}});
    let front_proxy = keys.trusted(|it| it.front_proxy.own_cert_pem());
    let client_cas =
        json!({"data": {"client-ca-file": keys.client_cas(), "requestheader-client-ca-file": front_proxy}});
    let key_id = keys.current.service_account.id();
    let is_abrupt = state.overtaken_by.is_some() || !state.is_gradual && state.step == Step::Trusting;
    let has_cut_off_agents = is_abrupt && state.is_rolling() && plan.site.tunnel.is_some();
    let agents_ca = fingerprint(&keys.current.cluster.cert_pem());
    async move {
        let client = client?;
        if has_cut_off_agents {
            // They read the CA only when they start, and the writes below may need a webhook behind them.
            patch::<ConfigMap>(&client, Key::new("kube-system", "kube-root-ca.crt"), &root_ca).await?;
            let restart = json!({"spec": {"template": {"metadata": {"annotations": {"airfield.dev/ca": agents_ca}}}}});
            patch::<DaemonSet>(&client, Key::new("kube-system", AGENT), &restart).await?;
        }
        if state.is_rolling() {
            // The controller-manager publishes the first too, but only once it leads. API servers only ever add to the second.
            patch_all::<ConfigMap>(&client, "metadata.name=kube-root-ca.crt", &root_ca).await?;
            let for_extensions = "metadata.namespace=kube-system,metadata.name=extension-apiserver-authentication";
            patch_all::<ConfigMap>(&client, for_extensions, &client_cas).await?;
        }
        if state.step == Step::Signing && state.replaces(Credential::EncryptionKey) {
            // An API server stores an unchanged object again if another key encrypted it.
            patch_all::<Secret>(&client, "", &json!({})).await?;
        }
        let has_revoked = state.step == if state.is_gradual { Step::Dropping } else { Step::Trusting };
        if has_revoked && state.replaces(Credential::ClusterCA) {
            delete_bootstrap_tokens(&client, state.prepared_at).await?;
        }
        if has_revoked && state.replaces(Credential::ServiceAccountKey) {
            clear_old_tokens(&client, &key_id).await?;
        }
        let status = state.status(None);
        let nodes = list::<Node>(&client, "").await?;
        Ok(nodes.iter().filter(|node| status.waits_for(*node)).map(ResourceExt::name_any).collect())
    }
}

/// Those from before `kept_since`, or all.
async fn delete_bootstrap_tokens(client: &Client, kept_since: Option<Timestamp>) -> kube::Result<()> {
    for token in list::<Secret>(client, "metadata.namespace=kube-system,type=bootstrap.kubernetes.io/token").await? {
        if kept_since.zip(token.creation_timestamp()).is_none_or(|(since, made)| made.0.as_second() < since.as_second())
        {
            delete_exactly(&Api::<Secret>::namespaced(client.clone(), "kube-system"), &token).await?;
        }
    }
    Ok(())
}

/// The controller-manager puts a new token into a Secret that has none.
async fn clear_old_tokens(client: &Client, key_id: &str) -> Result<(), Error> {
    for found in list::<Secret>(client, "type=kubernetes.io/service-account-token").await? {
        let key = Key::of(&found);
        let secret = Api::<Secret>::namespaced(client.clone(), &key.namespace).get_opt(&key.name).await?;
        let token = secret.filter(|it| it.immutable != Some(true)).and_then(|it| secret_texts(&it).remove("token"));
        let header = token.and_then(|token| jsonwebtoken::decode_header(token).ok());
        if header.is_some_and(|header| header.kid.as_deref() != Some(key_id)) {
            patch::<Secret>(client, key, &json!({"data": {"token": null}})).await?;
        }
    }
    Ok(())
}

async fn list<K: Watched>(client: &Client, fields: &str) -> kube::Result<Vec<PartialObjectMeta<K>>> {
    let (api, mut found) = (Api::<K>::all(client.clone()), Vec::new());
    let mut params = ListParams::default().fields(fields).limit(PAGE);
    loop {
        let mut page = api.list_metadata(&params).await?;
        for object in &mut page.items {
            // These can be as large as the object, and a cluster can have many.
            object.metadata.managed_fields = None;
            object.annotations_mut().retain(|name, _| name == NODE_MARK);
        }
        found.append(&mut page.items);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(found);
        }
    }
}

async fn patch_all<K>(client: &Client, fields: &str, change: &Value) -> Result<(), Error>
where
    K: Watched + Resource<Scope = NamespaceResourceScope>,
{
    let keys = Vec::from_iter(list::<K>(client, fields).await?.iter().map(Key::of));
    stream::iter(keys).map(|key| patch::<K>(client, key, change)).buffer_unordered(CONCURRENCY).try_collect().await
}

async fn patch<K>(client: &Client, key: Key, change: &Value) -> Result<(), Error>
where
    K: Watched + Resource<Scope = NamespaceResourceScope>,
{
    let params = PatchParams { field_manager: Some(OPERATOR_FIELD_MANAGER.to_owned()), ..PatchParams::default() };
    let api = Api::<K>::namespaced(client.clone(), &key.namespace);
    let Err(error) = api.patch_metadata(&key.name, &params, &Patch::Merge(change)).await else { return Ok(()) };
    // A 404 proves nothing: an object whose namespace was removed by force gets it too, and is still stored.
    if api.get_metadata_opt(&key.name).await?.is_none() {
        return Ok(());
    }
    let cause = if let kube::Error::Api(status) = &error { status.message.clone() } else { chain(&error) };
    Err(Problem::new(Reason::RotationFailed, format!("cannot write {} {key}: {cause}", K::kind(&()))).into())
}
