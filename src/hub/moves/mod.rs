//! The hub's part in moving a project: the destination's first object, the claim, and the end of the source's copy.
//! The two managers do the rest, through the backup target.

mod plan;
mod steps;

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

pub use self::plan::needs_claim;
use self::plan::{Counterparts, Step};
use super::state::{Hub, UpkeepError};
use crate::reconcile::{Key, Next, Queue};
use crate::view::Fleet;

const WORKERS: usize = 8;
const STEP_TIMEOUT: Duration = Duration::from_secs(20);
/// How long a flip waits for counterparts that may never come.
const COUNTERPARTS_MAY_LAG: Duration = Duration::from_secs(10);
/// For a step that had no effect, as when its member is away.
const RECHECK: Duration = Duration::from_secs(1);

pub async fn keep(hub: &Hub) {
    let queue = Queue::new("moves");
    let doubted_since = Mutex::new(HashMap::new());
    let reconcile = async |key: Key| {
        let name = &key.name;
        let planned = |fleet: &Fleet| Some((plan::next(fleet, name)?, fleet.names().claim(name)?.clone()));
        let planned = planned(&hub.view.read());
        if let Some((Step::Flip(_, Counterparts::Doubtful), _)) = planned {
            let waited = doubted_since.lock().entry(name.clone()).or_insert_with(Instant::now).elapsed();
            if waited < COUNTERPARTS_MAY_LAG {
                return Ok(Next::After(COUNTERPARTS_MAY_LAG - waited));
            }
        } else {
            doubted_since.lock().remove(name);
        }
        let Some((step, claim)) = planned else { return Ok(Next::OnChange) };
        match timeout(STEP_TIMEOUT, steps::take(hub, name, &claim, step)).await? {
            // The view was behind.
            Err(kube::Error::Api(status)) if status.code == 409 => {}
            outcome => outcome?,
        }
        Ok::<_, UpkeepError>(Next::After(RECHECK))
    };
    tokio::join!(queue_new_steps(hub, &queue), queue.run(WORKERS, &reconcile));
}

/// A hidden copy makes no events, so this looks at every change of the view, but only at the few names in transit.
async fn queue_new_steps(hub: &Hub, queue: &Queue) {
    let mut known = BTreeMap::new();
    loop {
        let changed = |fleet: &Fleet| {
            let steps = fleet.names().in_transit().filter_map(|name| Some((name.clone(), plan::next(fleet, name)?)));
            Some(steps.collect::<BTreeMap<_, _>>()).filter(|steps| *steps != known)
        };
        let steps = hub.view.until(changed).await;
        let new = steps.iter().filter(|(name, step)| known.get(*name) != Some(*step));
        new.for_each(|(name, _)| queue.push(Key::cluster(name)));
        known = steps;
    }
}
