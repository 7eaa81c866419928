//! A semaphore of which each party gets only a share, and whose waiters take turns.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::{Flow, Party, Shares};
use crate::api::error::ApiError;

#[derive(Clone)]
pub struct Limit(Arc<Mutex<State>>);

struct State {
    /// What is counted, in the plural.
    what: String,
    shares: Shares,
    free: usize,
    /// Only parties that hold a permit are in it.
    held: HashMap<Party, usize>,
    waiting: HashMap<Flow, VecDeque<oneshot::Sender<Permit>>>,
    /// The keys of `waiting`, in the order of their turns.
    turns: VecDeque<Flow>,
}

/// Counts against its flow until it is dropped.
pub struct Permit {
    limit: Limit,
    flow: Flow,
}

impl Limit {
    pub fn new(what: impl Into<String>, permits: usize, shares: Shares) -> Self {
        let (held, waiting, turns) = Default::default();
        Self(Arc::new(Mutex::new(State { what: what.into(), shares, free: permits, held, waiting, turns })))
    }

    /// A permit, or 429 at once.
    pub fn try_acquire(&self, flow: &Flow) -> Result<Permit, ApiError> {
        let mut state = self.0.lock();
        if state.allows(flow) { Ok(self.grant(&mut state, flow)) } else { Err(state.refusal(flow)) }
    }

    /// A permit, or 429 after `max_wait`. The caller bounds how many wait.
    pub async fn acquire(&self, flow: &Flow, max_wait: Duration) -> Result<Permit, ApiError> {
        let granted = {
            let mut state = self.0.lock();
            // This overtakes nobody: a flow waits only while it may not have a permit.
            if state.allows(flow) {
                return Ok(self.grant(&mut state, flow));
            }
            state.enqueue(flow)
        };
        let granted = timeout(max_wait, granted).await;
        granted.ok().and_then(Result::ok).ok_or_else(|| self.0.lock().refusal(flow))
    }

    fn grant(&self, state: &mut State, flow: &Flow) -> Permit {
        state.free -= 1;
        flow.iter().for_each(|party| *state.held.entry(party.clone()).or_default() += 1);
        Permit { limit: self.clone(), flow: flow.clone() }
    }
}

impl State {
    fn over_its_share<'a>(&self, flow: &'a Flow) -> Option<&'a Party> {
        flow.iter().find(|party| self.held.get(party).is_some_and(|held| !self.shares.allow(party, *held, self.free)))
    }

    fn allows(&self, flow: &Flow) -> bool {
        self.free > 0 && self.over_its_share(flow).is_none()
    }

    fn refusal(&self, flow: &Flow) -> ApiError {
        let whose = self.over_its_share(flow).filter(|_| self.free > 0).map(Party::describe).unwrap_or_default();
        ApiError::TooManyRequests(format!("too many {}{whose} are under way", self.what))
    }

    fn enqueue(&mut self, flow: &Flow) -> oneshot::Receiver<Permit> {
        let (sender, receiver) = oneshot::channel();
        let queue = self.waiting.entry(flow.clone()).or_insert_with(|| {
            self.turns.push_back(flow.clone());
            VecDeque::new()
        });
        queue.retain(|waiter| !waiter.is_closed());
        queue.push_back(sender);
        receiver
    }

    fn release(&mut self, flow: &Flow) {
        self.free += 1;
        for party in flow.iter() {
            match self.held.get_mut(party) {
                Some(held) if *held > 1 => *held -= 1,
                _ => drop(self.held.remove(party)),
            }
        }
    }

    /// The first waiter of the next flow that may have a permit. That flow's next turn comes last.
    fn next_waiter(&mut self) -> Option<(Flow, oneshot::Sender<Permit>)> {
        loop {
            let turn = self.turns.iter().take_while(|_| self.free > 0).position(|flow| self.allows(flow))?;
            let flow = self.turns.remove(turn)?;
            let mut queue = self.waiting.remove(&flow)?;
            let waiter = std::iter::from_fn(|| queue.pop_front()).find(|waiter| !waiter.is_closed());
            if !queue.is_empty() {
                self.waiting.insert(flow.clone(), queue);
                self.turns.push_back(flow.clone());
            }
            if let Some(waiter) = waiter {
                return Some((flow, waiter));
            }
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let (mut state, mut granted) = (self.limit.0.lock(), Vec::new());
        state.release(&self.flow);
        while let Some((flow, waiter)) = state.next_waiter() {
            granted.push((waiter, self.limit.grant(&mut state, &flow)));
        }
        // A waiter that has just left drops its permit, which takes the lock.
        drop(state);
        granted.into_iter().for_each(|(waiter, permit)| drop(waiter.send(permit)));
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    const LONG: Duration = Duration::from_secs(3600);

    fn flow(user: &str, project: &str) -> Flow {
        [Party::User(user.to_owned()), Party::Namespace(project.to_owned())].into()
    }

    fn take_all(limit: &Limit, flows: impl IntoIterator<Item = Flow>) -> Vec<Permit> {
        flows.into_iter().filter_map(|flow| limit.try_acquire(&flow).ok()).collect()
    }

    #[test]
    fn neither_many_projects_nor_many_identities_take_everything() {
        let limit = Limit::new("requests", 100, Shares::DEFAULT);
        assert_eq!(take_all(&limit, (0..200).map(|n| flow("one", &n.to_string()))).len(), 50);
        assert_eq!(take_all(&limit, (0..200).map(|n| flow(&n.to_string(), "one"))).len(), 66);

        let ten_busy_users = (0..2000).map(|n| (n % 10).to_string()).map(|name| flow(&name, &name));
        let held = take_all(&limit, ten_busy_users);
        assert!(held.len() > 80 && limit.try_acquire(&flow("new", "new")).is_ok());
        drop(held);
        assert!(limit.0.lock().held.is_empty());
    }

    #[test]
    fn a_busy_user_leaves_room_in_the_same_project() {
        let limit = Limit::new("requests", 100, Shares::DEFAULT);
        let _held = take_all(&limit, vec![flow("busy", "shop"); 200]);
        let refusal = limit.try_acquire(&flow("busy", "shop")).err().unwrap();
        assert!(refusal.to_string().ends_with("too many requests of this user are under way"));
        assert_eq!(take_all(&limit, vec![flow("colleague", "shop"); 200]).len(), 16);
    }

    #[tokio::test]
    async fn waiting_flows_take_turns_and_those_that_left_are_skipped() {
        let limit = Limit::new("writes", 1, Shares::DEFAULT);
        let flows = ["gone", "busy", "busy", "busy", "quiet"].map(|name| flow(name, name));
        let mut permit = limit.try_acquire(&flows[1]).unwrap();
        let mut waiters: Vec<_> = flows.iter().map(|flow| Box::pin(limit.acquire(flow, LONG))).collect();
        assert!(waiters.iter_mut().all(|waiter| waiter.now_or_never().is_none()));
        drop(waiters.remove(0));
        for next in [0, 3, 1, 2] {
            drop(permit);
            permit = (&mut waiters[next]).now_or_never().unwrap().unwrap();
        }
        assert_eq!(limit.acquire(&flows[4], Duration::ZERO).await.err().unwrap().code(), 429);
        drop(permit);
        let state = limit.0.lock();
        assert!(state.free == 1 && state.waiting.is_empty() && state.turns.is_empty());
    }
}
