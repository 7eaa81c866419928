//! Follows a collection for ever, for those who keep their own digest of it instead of the objects.

use std::collections::HashSet;
use std::fmt::Debug;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;

use super::Key;
use crate::backoff::Backoff;
use crate::telemetry::chain;

const BACKOFF: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));

pub enum Seen<K> {
    /// Also repeated for unchanged objects, when the collection is listed again.
    Present(K),
    Gone(Key),
    /// A full list has been reported.
    Synced,
}

pub async fn follow_changes<K>(api: Api<K>, config: watcher::Config, mut handle: impl FnMut(Seen<K>))
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let (mut known, mut listed) = (HashSet::new(), HashSet::new());
    follow_events(api, config, |event| match event {
        Event::Init => listed.clear(),
        Event::InitApply(object) => {
            listed.insert(Key::of(&object));
            known.insert(Key::of(&object));
            handle(Seen::Present(object));
        }
        Event::InitDone => {
            let listed = std::mem::take(&mut listed);
            known.extract_if(|key| !listed.contains(key)).for_each(|key| handle(Seen::Gone(key)));
            handle(Seen::Synced);
        }
        Event::Apply(object) => {
            known.insert(Key::of(&object));
            handle(Seen::Present(object));
        }
        Event::Delete(object) => {
            known.remove(&Key::of(&object));
            handle(Seen::Gone(Key::of(&object)));
        }
    })
    .await;
}

/// kube's watcher, with logging and a short backoff.
pub(super) async fn follow_events<K>(api: Api<K>, config: watcher::Config, mut handle: impl FnMut(Event<K>))
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let path = api.resource_url().to_owned();
    let (mut events, mut failures) = (pin!(watcher(api, config)), 0);
    while let Some(event) = events.next().await {
        match event {
            Ok(event) => {
                // Every attempt to list starts with Init, even one that fails.
                if !matches!(event, Event::Init) {
                    failures = 0;
                }
                handle(event);
            }
            Err(error) => {
                tracing::warn!(path, error = chain(&error), "cannot watch");
                tokio::time::sleep(BACKOFF.delay(failures)).await;
                failures = failures.saturating_add(1);
            }
        }
    }
}
