//! Keeps a copy of a collection whose CRD may come, go or change its version.

use std::sync::Arc;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use kube::api::{ApiResource, DynamicObject, ListParams, VersionMatch, WatchEvent, WatchParams};
use kube::core::{GroupVersion, TypeMeta};
use kube::{Api, Client, ResourceExt};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::backoff::Backoff;
use crate::telemetry::chain;

const LIST_TIMEOUT: Duration = Duration::from_secs(60);
const WATCH_SECONDS: u32 = 240;
/// An attempt that lasts this long resets the backoff.
const STABLE_AFTER: Duration = Duration::from_secs(5);
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(5));

/// Objects by namespace (empty if they have none) and name.
pub type Objects = imbl::OrdMap<(String, String), Arc<DynamicObject>>;

/// What to follow.
#[derive(Clone, Debug, Default)]
pub struct Collection {
    pub group: String,
    /// The first of these that is served is used.
    pub versions: Vec<String>,
    pub plural: String,
    pub namespace: Option<String>,
    pub labels: Option<String>,
    pub fields: Option<String>,
}

impl Collection {
    pub fn new(group: &str, versions: &[&str], plural: &str) -> Self {
        let versions = versions.iter().map(|&version| version.to_owned()).collect();
        Self { group: group.to_owned(), versions, plural: plural.to_owned(), ..Self::default() }
    }

    /// As kubectl takes it.
    pub fn name(&self) -> String {
        format!("{}.{}", self.plural, self.group).trim_end_matches('.').to_owned()
    }

    fn api(&self, client: &Client, version: &str) -> Api<DynamicObject> {
        let kind = kube::core::GroupVersionKind::gvk(&self.group, version, "");
        let resource = ApiResource::from_gvk_with_plural(&kind, &self.plural);
        match &self.namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
            None => Api::all_with(client.clone(), &resource),
        }
    }
}

/// The contents of every collection: first when all have been listed, then after changes, which may be merged.
///
/// A collection that is not served is empty. One that cannot be read keeps its last contents.
pub fn follow(client: Client, collections: Vec<Collection>) -> BoxStream<'static, Vec<Objects>> {
    let listed = |all: Vec<Attempt>| std::future::ready(all.into_iter().map(|one| one.objects).collect());
    attempts(client, collections).filter_map(listed).boxed()
}

/// As [`follow`], but it starts once each has been tried.
pub fn attempts(client: Client, collections: Vec<Collection>) -> BoxStream<'static, Vec<Attempt>> {
    let (sender, mut receiver) = watch::channel(vec![Attempt::default(); collections.len()]);
    receiver.mark_changed();
    let start = |(slot, collection)| {
        let follower = Follower { client: client.clone(), collection, slot, all: sender.clone(), version: None };
        AbortOnDropHandle::new(tokio::spawn(follower.run().in_current_span()))
    };
    let tasks: Vec<_> = collections.into_iter().enumerate().map(start).collect();
    futures::stream::unfold((receiver, tasks), |(mut receiver, tasks)| async move {
        loop {
            receiver.changed().await.ok()?;
            let slots = receiver.borrow_and_update().clone();
            if slots.iter().all(|slot| slot.failed || slot.objects.is_some()) {
                return Some((slots, (receiver, tasks)));
            }
        }
    })
    .boxed()
}

#[derive(Clone, Default)]
pub struct Attempt {
    /// `None` if it was never listed.
    pub objects: Option<Objects>,
    pub forbidden: bool,
    /// Whether the last list failed, so that `objects` may be out of date.
    pub failed: bool,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Request(#[from] kube::Error),
    #[error("no answer in time")]
    Timeout(#[from] tokio::time::error::Elapsed),
}

struct Follower {
    client: Client,
    collection: Collection,
    slot: usize,
    all: watch::Sender<Vec<Attempt>>,
    /// The resource version of the copy.
    version: Option<String>,
}

impl Follower {
    async fn run(mut self) {
        let mut failures: u32 = 0;
        let mut reported = None;
        loop {
            let started = tokio::time::Instant::now();
            let listed = self.list_any_version().await;
            let failed = listed.is_err();
            let forbidden = matches!(&listed, Err(Failure::Request(kube::Error::Api(status))) if status.code == 403);
            self.all.send_if_modified(|all| {
                let attempt = &mut all[self.slot];
                let before = (attempt.failed, attempt.forbidden);
                (attempt.failed, attempt.forbidden) = (failed, forbidden);
                before != (failed, forbidden)
            });
            let failure = match listed {
                Ok(Some(api)) => self.watch(&api).await.err(),
                other => other.err(),
            };
            let failure = failure.map(|failure| chain(&failure));
            if let Some(error) = failure.as_ref().filter(|_| failure != reported) {
                let (resource, namespace) = (self.collection.name(), &self.collection.namespace);
                tracing::warn!(resource, namespace, error, "cannot follow; retrying");
            }
            reported = failure;
            failures = if started.elapsed() > STABLE_AFTER { 0 } else { failures.saturating_add(1) };
            sleep(BACKOFF.delay(failures)).await;
        }
    }

    /// `None` if no version is served.
    async fn list_any_version(&mut self) -> Result<Option<Api<DynamicObject>>, Failure> {
        for version in self.collection.versions.clone() {
            let api = self.collection.api(&self.client, &version);
            match timeout(LIST_TIMEOUT, self.list(&api, &version)).await? {
                Ok(()) => return Ok(Some(api)),
                Err(kube::Error::Api(status)) if status.code == 404 => {}
                Err(kube::Error::Api(status)) if matches!(status.code, 410 | 504) => {
                    // The server's versions went back, as after a restore.
                    self.version = None;
                    return Err(kube::Error::Api(status).into());
                }
                Err(error) => return Err(error.into()),
            }
        }
        self.version = None;
        self.all
            .send_if_modified(|all| all[self.slot].objects.replace(Objects::new()).is_none_or(|old| !old.is_empty()));
        Ok(None)
    }

    /// Naming the copy's version makes a server that knows less than the copy refuse, rather than leave objects out.
    async fn list(&mut self, api: &Api<DynamicObject>, version: &str) -> Result<(), kube::Error> {
        let parameters = ListParams {
            label_selector: self.collection.labels.clone(),
            field_selector: self.collection.fields.clone(),
            resource_version: self.version.clone(),
            version_match: self.version.as_ref().map(|_| VersionMatch::NotOlderThan),
            ..ListParams::default()
        };
        let list = api.list(&parameters).await?;
        self.version = list.metadata.resource_version;
        // Only a CRD's items say what they are.
        let api_version = GroupVersion::gv(&self.collection.group, version).api_version();
        let types = TypeMeta { api_version, kind: list.types.kind.trim_end_matches("List").to_owned() };
        let typed = |object: DynamicObject| DynamicObject { types: Some(types.clone()), ..object };
        let objects = list.items.into_iter().map(typed).map(entry).collect();
        self.all.send_modify(|all| all[self.slot].objects = Some(objects));
        Ok(())
    }

    /// Returns when it is time to list again.
    async fn watch(&mut self, api: &Api<DynamicObject>) -> Result<(), Failure> {
        let parameters = WatchParams {
            label_selector: self.collection.labels.clone(),
            field_selector: self.collection.fields.clone(),
            timeout: Some(WATCH_SECONDS),
            ..WatchParams::default()
        };
        let longest_silence = Duration::from_secs(WATCH_SECONDS.into()) + LIST_TIMEOUT;
        loop {
            let from = self.version.clone().unwrap_or_default();
            let mut events = timeout(LIST_TIMEOUT, api.watch(&parameters, &from)).await??.boxed();
            while let Some(event) = timeout(longest_silence, events.try_next()).await?? {
                match event {
                    WatchEvent::Added(object) | WatchEvent::Modified(object) => self.apply(object, true),
                    WatchEvent::Deleted(object) => self.apply(object, false),
                    WatchEvent::Bookmark(mark) => self.version = Some(mark.metadata.resource_version),
                    WatchEvent::Error(status) if status.code == 410 => return Ok(()),
                    WatchEvent::Error(status) => return Err(kube::Error::Api(status).into()),
                }
            }
            sleep(BACKOFF.delay(0)).await;
        }
    }

    fn apply(&mut self, object: DynamicObject, exists: bool) {
        self.version = object.resource_version();
        let (key, object) = entry(object);
        self.all.send_modify(|all| {
            let objects = all[self.slot].objects.get_or_insert_default();
            let _replaced = if exists { objects.insert(key, object) } else { objects.remove(&key) };
        });
    }
}

fn entry(mut object: DynamicObject) -> ((String, String), Arc<DynamicObject>) {
    object.metadata.managed_fields = None;
    ((object.namespace().unwrap_or_default(), object.name_any()), Arc::new(object))
}
