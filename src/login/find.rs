//! Finds the caller's own login to a hub.
//!
//! Each file is read by itself. Merged, a shared file could pair its own server with the user of another file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use kube::Config;
use serde::{Deserialize, Serialize};

use super::cache::HUBS;
use crate::kubeconfig::{self, Entries};
use crate::reconcile::manifest::to_json;

/// Chooses among several contexts for one hub.
const CHOICE: &str = "AIRFIELD_HUB_CONTEXT";

pub struct Login {
    pub config: Config,
}

/// Where `airfield kubeconfig` last found a hub. The file may be one that only its flag named.
#[derive(Serialize, Deserialize)]
struct Place {
    file: PathBuf,
    context: String,
    /// If flags chose it, the files that would have been used without them.
    chosen_over: Option<Vec<PathBuf>>,
}

pub fn hub_url(config: &Config) -> String {
    config.cluster_url.to_string().trim_end_matches('/').to_owned()
}

impl Login {
    pub fn find(hub: &str) -> Result<Self> {
        let last: Option<Place> = HUBS.get(&hub);
        let choice = std::env::var(CHOICE).ok().filter(|name| !name.is_empty());
        let flagged = last.as_ref().filter(|last| last.chosen_over == Some(kubeconfig::default_files()));
        let [flagged_file, last_file] = [flagged, last.as_ref()].map(|place| place.map(|it| vec![it.file.clone()]));
        let home = kubeconfig::home_file().map(|file| vec![file]);
        for files in [flagged_file, kubeconfig::listed_files(), last_file, home].into_iter().flatten() {
            let each = files
                .iter()
                .map(|file| kubeconfig::merged(std::slice::from_ref(file)))
                .collect::<Result<Vec<_>, _>>()?;
            let mut found = Vec::from_iter(each.iter().flat_map(|entries| contexts_for(entries, hub)));
            found.retain(|(name, _)| choice.as_deref().is_none_or(|chosen| chosen == *name));
            let [flagged, last] = [flagged, last.as_ref()].map(|place| place.map(|it| &*it.context));
            if let Some(config) = choose(found, [flagged, each.iter().find_map(Entries::current_context), last])? {
                return Ok(Self { config });
            }
        }
        let own_account = kubeconfig::in_cluster().ok().filter(|config| hub_url(config) == hub);
        let called = choice.map(|name| format!(" called {name:?}")).unwrap_or_default();
        own_account.map(|config| Self { config }).with_context(|| {
            format!(
                "you need a login of your own to the hub {hub}, but no file in $KUBECONFIG or ~/.kube/config has a \
                 context{called} with that server and its user"
            )
        })
    }

    /// Notes for [`Self::find`] the file and context that `file` and `context` select, and returns that file.
    pub fn remember(hub: &str, file: Option<&Path>, context: Option<&str>) -> Result<Option<PathBuf>> {
        let files = file.map_or_else(kubeconfig::default_files, |file| vec![file.to_owned()]);
        let chosen_over = (file.is_some() || context.is_some()).then(kubeconfig::default_files);
        let all = kubeconfig::merged(&files)?;
        let Some(context) = context.or(all.current_context()) else { return Ok(None) };
        for file in files {
            let entries = kubeconfig::merged(std::slice::from_ref(&file))?;
            if contexts_for(&entries, hub).iter().any(|(name, _)| *name == context) {
                let file = std::path::absolute(file)?;
                HUBS.put(&hub, &Place { file: file.clone(), context: context.to_owned(), chosen_over });
                return Ok(Some(file));
            }
        }
        bail!("the hub's context {context:?}, its cluster and its user must be in one file")
    }
}

fn contexts_for<'a>(entries: &'a Entries, hub: &str) -> Vec<(&'a str, Config)> {
    let config = |name| {
        let selection = entries.select(Some(name)).ok().filter(|it| it.unknown_user.is_none())?;
        // Loading reads files, so most contexts are passed over before that.
        selection.cluster.server.as_ref().filter(|server| server.trim_end_matches('/').eq_ignore_ascii_case(hub))?;
        Some((name, kubeconfig::config(selection).ok()?))
    };
    entries.contexts().filter_map(config).collect()
}

/// It never guesses who the caller is.
fn choose(mut found: Vec<(&str, Config)>, preferred: [Option<&str>; 3]) -> Result<Option<Config>> {
    let place = |wanted| found.iter().position(|(name, _)| *name == wanted);
    if let Some(index) = preferred.into_iter().flatten().find_map(place) {
        return Ok(Some(found.swap_remove(index).1));
    }
    let is_one_user = found.windows(2).all(|pair| to_json(&pair[0].1.auth_info) == to_json(&pair[1].1.auth_info));
    let names = Vec::from_iter(found.iter().map(|(name, _)| *name));
    ensure!(is_one_user, "the contexts {names:?} have different users for the hub; name one in {CHOICE}");
    Ok(found.pop().map(|(_, config)| config))
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    #[test]
    fn only_a_whole_context_for_that_server_counts_and_no_user_is_guessed() {
        let file = "
clusters: [{name: hub, cluster: {server: 'https://hub.test/'}}, {name: other, cluster: {server: 'https://hub.test.evil'}}]
users: [{name: a, user: {token: a}}, {name: b, user: {token: b}}]
contexts:
- {name: a, context: {cluster: hub, user: a}}
- {name: b, context: {cluster: hub, user: b}}
- {name: borrowed, context: {cluster: hub, user: of-another-file}}
- {name: other, context: {cluster: other, user: a}}";
        let mut entries = Entries::default();
        entries.add(file.as_bytes(), Path::new("/")).unwrap();
        let token = |preferred| {
            let config =
                choose(contexts_for(&entries, "https://hub.test"), preferred).map_err(|error| error.to_string());
            config.map(|config| config.unwrap().auth_info.token.unwrap().expose_secret().to_owned())
        };
        assert_eq!(token([Some("other"), Some("b"), Some("a")]).unwrap(), "b");
        assert!(token([Some("borrowed"), None, None]).unwrap_err().contains(r#"["a", "b"]"#));
    }
}
