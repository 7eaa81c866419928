//! Small values in kubectl's cache folder, for their owner alone. Without that folder everything works, only slower.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::process::write_private;
use crate::reconcile::manifest::{fingerprint, to_json};

/// A folder whose files are removed after `kept_for`.
pub struct Cache {
    name: &'static str,
    kept_for: Duration,
}

pub const CREDENTIALS: Cache = Cache { name: "credentials", kept_for: Duration::from_mins(10) };
/// Where each hub's kubeconfig was last found.
pub(super) const HUBS: Cache = Cache { name: "hubs", kept_for: Duration::from_hours(365 * 24) };

impl Cache {
    fn folder(&self) -> Option<PathBuf> {
        let chosen = std::env::var_os("KUBECACHEDIR").filter(|folder| !folder.is_empty()).map(PathBuf::from);
        Some(chosen.or_else(|| Some(std::env::home_dir()?.join(".kube/cache")))?.join("airfield").join(self.name))
    }

    /// A file that another account could have written or read does not count.
    pub fn get<T: DeserializeOwned>(&self, key: &impl Serialize) -> Option<T> {
        let file = File::open(self.folder()?.join(fingerprint(key))).ok()?;
        let is_private =
            |file: &fs::Metadata| file.uid() == rustix::process::geteuid().as_raw() && file.mode() & 0o077 == 0;
        file.metadata().ok().filter(is_private)?;
        serde_json::from_reader(std::io::BufReader::new(file)).ok()
    }

    pub fn put(&self, key: &impl Serialize, value: &impl Serialize) {
        let Some(folder) = self.folder() else { return };
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            let age = entry.metadata().and_then(|file| file.modified()).ok().and_then(|time| time.elapsed().ok());
            if age.is_some_and(|age| age > self.kept_for) {
                let _ = fs::remove_file(entry.path());
            }
        }
        let _ = write_private(&folder.join(fingerprint(key)), to_json(value).to_string().as_bytes());
    }
}
