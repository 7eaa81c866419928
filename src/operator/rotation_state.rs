//! How far the latest rotation has come. It is stored among the keys, so that one write changes both and a backup has it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::api::conditions::whole_seconds;
use crate::api::credential::Credential;
use crate::api::reason::Reason;
use crate::api::rotation::{NodesLeft, Phase, RotationStatus, Until};
use crate::contract::Problem;
use crate::contract::secrets::{Files, KEYS_SECRET};
use crate::reconcile::manifest::to_json;

const FILE: &str = "rotation.json";

/// Instances of two steps in a row work together, so each can be rolled out and repeated.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step {
    /// The components learn to trust the next keys.
    Trusting,
    /// The next keys sign and encrypt, and the stored Secrets are rewritten.
    Signing,
    /// Workers and clients change over.
    Prepared,
    /// The next keys have become the current ones, and the components forget the old.
    Dropping,
    Completed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RotationState {
    pub serial: i32,
    pub step: Step,
    pub credentials: Vec<Credential>,
    /// With `force`, what the spec last asked for. It holds when the spec no longer says anything.
    pub until: Until,
    pub force: bool,
    /// If not, the credentials that let anyone in were replaced at the start.
    pub is_gradual: bool,
    /// A later, forced rotation that has replaced those already, because this one may be stuck.
    pub overtaken_by: Option<i32>,
    /// Counts the steps, of all rotations, that had to be rolled out.
    pub rollouts: u32,
    /// The fingerprints of the latest public keys that were in use before.
    pub retired: Vec<String>,
    pub started_at: Timestamp,
    pub prepared_at: Option<Timestamp>,
    pub completed_at: Option<Timestamp>,
    /// The fingerprint of the keys before their last change, which the record may still have.
    pub replaces: String,
    /// The fingerprint of the first keys.
    pub origin: String,
    /// The last serial for which the pods of the add-ons had to start again.
    pub restarted_addons: Option<i32>,
}

impl RotationState {
    pub fn read(keys: &Files) -> Result<Option<Self>, Problem> {
        keys.get(FILE).map(|json| serde_json::from_str(json)).transpose().map_err(|error| {
            Problem::new(Reason::Unreadable, format!("{FILE} in the Secret {KEYS_SECRET} cannot be read: {error}"))
        })
    }

    /// `keys` with this state.
    pub fn written_to(&self, mut keys: Files) -> Files {
        keys.insert(FILE.to_owned(), to_json(self).to_string());
        keys
    }

    /// Whether the components have a step to roll out.
    pub fn is_rolling(&self) -> bool {
        !matches!(self.step, Step::Prepared | Step::Completed)
    }

    /// A bootstrap token depends on no key. Until it has been deleted, it would get a certificate from the new CA.
    pub fn suspends_bootstrap_tokens(&self) -> bool {
        self.overtaken_by.is_some()
            || !self.is_gradual && self.step == Step::Trusting && self.replaces(Credential::ClusterCA)
    }

    pub fn replaces(&self, credential: Credential) -> bool {
        self.credentials.contains(&credential)
    }

    pub fn status(&self, nodes_left: Option<NodesLeft>) -> RotationStatus {
        RotationStatus {
            serial: self.serial,
            phase: match self.step {
                Step::Trusting | Step::Signing => Phase::Preparing,
                Step::Prepared => Phase::Prepared,
                Step::Dropping => Phase::Completing,
                Step::Completed => Phase::Completed,
            },
            credentials: self.credentials.clone(),
            started_at: whole_seconds(self.started_at),
            prepared_at: self.prepared_at.map(whole_seconds),
            completed_at: self.completed_at.map(whole_seconds),
            nodes_left: nodes_left.filter(|_| self.step == Step::Prepared),
        }
    }
}
