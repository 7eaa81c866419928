//! Whether the keys under a prefix are this control plane's, and claiming them in an external etcd.

use crate::api::reason::Reason;
use crate::contract::Problem;
use crate::etcd::{Client, Error, KUBE_SYSTEM, Keys, Put};

/// Inside the prefix, where an etcd user of that prefix may write. No API group or prefix starts with `_`.
const CLAIM: &str = "/_airfield-claim";

/// What should be under a prefix.
#[derive(Clone, serde::Serialize)]
pub struct Expected {
    /// Without a trailing slash.
    pub prefix: String,
    /// The value of this control plane's claim. Its own etcd needs none.
    pub claim: Option<String>,
    pub cluster_uid: Option<String>,
    /// Whether it has served from the prefix, with or without a claim.
    pub has_data: bool,
}

impl Expected {
    /// Claims the prefix if it is free. Returns why it cannot be used.
    pub async fn verify(&self, etcd: &Client) -> Result<Option<Problem>, Error> {
        let Some(claim) = &self.claim else { return self.missing_data(etcd).await };
        let (prefix, key) = (&self.prefix, format!("{}{CLAIM}", self.prefix));
        // If the transaction fails, another has just written, and the next round tells what.
        loop {
            match etcd.first(Keys::one(&*key)).await? {
                Some(held) if held.value == claim.as_bytes() => return self.missing_data(etcd).await,
                Some(_) => {
                    let why = "is claimed by another control plane, and holds data under another key";
                    return Ok(Some(self.in_use(why, claim)));
                }
                None => {}
            }
            if let Some(problem) = self.missing_data(etcd).await? {
                return Ok(Some(problem));
            }
            let mut absent = vec![Keys::one(&*key)];
            if !self.has_data {
                if let Some(found) = etcd.first(Keys::under(prefix)).await? {
                    let why = match found.key.strip_suffix(CLAIM.as_bytes()) {
                        Some(owner) if owner == prefix.as_bytes() => continue,
                        Some(_) => "contains the prefix of another control plane",
                        None => "already holds data under another key",
                    };
                    return Ok(Some(self.in_use(why, claim)));
                }
                absent.push(Keys::under(prefix));
                for outer in outer_prefixes(prefix) {
                    match is_used(etcd, outer).await {
                        Ok(true) => {
                            let why = format!("lies inside {outer}/, which another control plane uses");
                            return Ok(Some(self.in_use(&why, claim)));
                        }
                        Ok(false) => absent.push(Keys::one(format!("{outer}{CLAIM}"))),
                        Err(Error::PermissionDenied) => {}
                        Err(error) => return Err(error),
                    }
                }
            }
            let put = Put { key: key.clone().into(), value: claim.clone().into(), lease: 0 };
            if etcd.write(vec![put.into()], absent).await? {
                tracing::info!(prefix, "claimed the prefix");
                return Ok(None);
            }
        }
    }

    async fn missing_data(&self, etcd: &Client) -> Result<Option<Problem>, Error> {
        let Some(uid) = &self.cluster_uid else { return Ok(None) };
        let message = format!("etcd no longer holds this control plane's data under {}", self.prefix);
        Ok((!etcd.holds_cluster(&self.prefix, uid).await?).then(|| Problem::new(Reason::DataLost, message)))
    }

    fn in_use(&self, why: &str, claim: &str) -> Problem {
        let prefix = &self.prefix;
        Problem::new(
            Reason::PrefixInUse,
            format!(
                "The etcd prefix {prefix} {why}. Use another prefix. To take over its data, stop whatever serves it, \
             then run: etcdctl put {prefix}{CLAIM} {claim}"
            ),
        )
    }
}

async fn is_used(etcd: &Client, prefix: &str) -> Result<bool, Error> {
    Ok(etcd.first(Keys::one(format!("{prefix}{CLAIM}"))).await?.is_some()
        || etcd.first(Keys::one(format!("{prefix}{KUBE_SYSTEM}"))).await?.is_some())
}

/// The prefixes that `prefix` lies inside, from the root (which is empty) down.
fn outer_prefixes(prefix: &str) -> impl Iterator<Item = &str> {
    prefix.match_indices('/').map(|(end, _)| &prefix[..end])
}

/// A prefix as kube-apiserver reads it, which cleans it like a path.
pub fn normalized(prefix: &str) -> String {
    let mut parts = Vec::new();
    for part in prefix.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(format!("/{part}")),
        }
    }
    parts.concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_prefix_is_one_prefix() {
        for spelling in ["/team/a", "/team/a/", "team/a", "//team/./a//", "/../team/b/../a"] {
            assert_eq!(normalized(spelling), "/team/a", "{spelling}");
        }
        assert_eq!(outer_prefixes("/team/a/b").collect::<Vec<_>>(), ["", "/team", "/team/a"]);
    }
}
