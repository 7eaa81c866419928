//! Follows the view and the members, for the holder's controllers.

use std::collections::HashMap;

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::members::{Link, Members};
use crate::api::kinds::Kind;
use crate::view::query::Query;
use crate::view::{Change, Object, View};

/// Calls `each` with every object of `kind`, and then with both sides of every change. It never returns.
pub async fn of_objects(view: &View, kind: Kind, mut each: impl FnMut(Option<&Object>, Option<&Object>)) {
    let (mut logged, mut cursor) = (view.subscribe(kind), 0);
    loop {
        let changes: Vec<_> = {
            let fleet = view.read();
            let store = fleet.store();
            match store.events_after(kind, std::mem::replace(&mut cursor, store.version())) {
                Ok(events) => events
                    .map(|it| (it.previous.clone(), (it.change != Change::Deleted).then(|| it.object.clone())))
                    .collect(),
                // The first round starts here too, because version 0 has always expired.
                Err(_) => (Query::everything(kind, None).select(&store.snapshot(kind), None))
                    .map(|object| (None, Some(object.clone())))
                    .collect(),
            }
        };
        changes.iter().for_each(|(before, after)| each(before.as_deref(), after.as_deref()));
        let _ = logged.changed().await;
    }
}

/// Runs `work` each time a member becomes ready, for as long as it stays so. It never returns.
pub async fn of_links<F: Future>(members: &Members, work: impl Fn(Link) -> F) {
    let (mut changed, mut running) = (members.subscribe(), FuturesUnordered::new());
    let mut started = HashMap::new();
    loop {
        started.retain(|_, link: &mut Link| !link.broken.is_cancelled());
        for link in members.all().iter().filter_map(|source| source.link().ok()) {
            if started.insert(link.uid.clone(), link.clone()).is_none() {
                running.push(link.broken.clone().run_until_cancelled_owned(work(link.clone())));
            }
        }
        tokio::select! {
            _ = changed.changed() => {}
            Some(_) = running.next() => {}
        }
    }
}
