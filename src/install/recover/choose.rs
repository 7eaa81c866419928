//! Choosing what comes back, and from which backups.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;

use super::existing::judge;
use super::{Error, Recovery, Restored, Selection, last_known};
use crate::api::release::Version;
use crate::backup::{self, Archive, BackupId, Contents, Inventory, Manifest, Moment, Point, Sibling};
use crate::reconcile::manifest::to_json;

impl Recovery {
    /// `is_claimed` says whether the hub has a claim on the project's name.
    pub(super) async fn choose(
        &mut self,
        archive: &Archive,
        selection: &Selection,
        is_claimed: bool,
    ) -> Result<(), Error> {
        let mut newest_first = archive.list(&self.project).await?;
        newest_first.reverse();
        let lists = self.read_lists(archive, &newest_first, is_claimed).await?;
        let is_deleted = lists.iter().any(|list| list.project.is_none());
        if is_deleted && selection.include.is_empty() && self.finished.is_none() {
            return Err(Error::Deleted(self.project.clone()));
        }
        let verdict = judge(&lists, &newest_first, &self.deleted);
        let has_backups = |name: &String| newest_first.iter().any(|id| id.control_plane == *name);
        let is_known =
            |name: &&String| has_backups(name) || lists.iter().any(|it| it.control_planes.contains_key(*name));
        if let Some(name) = selection.include.iter().chain(&selection.exclude).find(|name| !is_known(name)) {
            return Err(Error::UnknownControlPlane(name.clone()));
        }

        let is_back = |name: &&String| self.finished.as_ref().is_some_and(|finished| finished.contains(*name));
        let wanted = verdict.existing.keys().filter(|name| !is_back(name)).chain(&selection.include);
        let wanted: BTreeSet<_> = wanted.filter(|name| !selection.exclude.contains(name)).collect();
        let left_out =
            verdict.deleted.values().filter(|name| !verdict.existing.contains_key(*name) && has_backups(name));
        let left_out: Vec<_> = left_out.filter(|name| !is_back(name) && !wanted.contains(name)).collect();
        for name in left_out {
            self.warn(format!(
                "control plane {name} had been deleted, and does not come back; --include {name} takes it"
            ));
        }
        for name in &wanted {
            let is_included = selection.include.contains(name);
            self.choose_backup(archive, &newest_first, name, verdict.existing.get(*name), is_included).await?;
        }
        self.deleted.extend(verdict.deleted.into_keys());
        if self.control_planes.is_empty() && !wanted.is_empty() && self.finished.is_none() {
            return Err(self.no_backup());
        }
        Ok(())
    }

    /// Every list of the project's control planes that is left. Sets the project and its bootstrap configs by them.
    async fn read_lists(
        &mut self,
        archive: &Archive,
        newest_first: &[BackupId],
        is_claimed: bool,
    ) -> Result<Vec<Inventory>, Error> {
        let (id, backup) = self.last_backup(archive, newest_first).await?;
        let backup = Inventory {
            time: id.time().unwrap_or_default(),
            project_uid: backup.project_uid,
            project: Some(backup.project),
            bootstrap_configs: backup.bootstrap_configs,
            control_planes: backup.control_planes,
            sources: Vec::new(),
        };
        let mut lists = vec![backup.clone()];
        for uid in self.former.clone() {
            let list = self.unless_damaged(archive.inventory(&self.project, &uid).await)?.flatten();
            let replaced = archive.recovered_at(&self.project, &uid).await?;
            lists.extend(list.filter(|list| replaced.is_none_or(|time| list.time <= time)));
        }
        let life = |list: &Inventory| self.former.iter().position(|uid| *uid == list.project_uid);
        let whole = lists.iter().filter(|list| list.project.is_some()).max_by_key(|list| (life(list), list.time));
        let mut latest = whole.unwrap_or(&backup).clone();
        // No backup holds them, so they are an inventory's even if that is older.
        latest.sources = lists.iter().rfind(|list| list.project.is_some()).unwrap_or(&backup).sources.clone();
        if let Some(hub) = last_known::inventory(&self.hub, &self.project).await?.filter(|hub| life(hub).is_some()) {
            update(&mut latest, &hub);
            lists.push(hub);
        }
        let last_life = lists.iter().filter_map(life).max();
        let is_only_backup = lists.len() == 1;
        lists.retain(|list| life(list) == last_life);
        self.latest = latest;

        if is_only_backup && !is_claimed && last_known::was_installed_by(&self.hub, backup.time).await? {
            // This hub had the claim when the backup was taken, and has it no more.
            lists.push(Inventory { time: Timestamp::MAX, ..Inventory::default() });
        } else if is_only_backup && self.finished.is_none() {
            self.warn(format!("nothing tells what was deleted after backup {id}; the project falls back to that time"));
        }
        Ok(lists)
    }

    /// The newest backup of the project's last life that has one. A copy from before an earlier recovery may have
    /// taken later ones, when its member returned.
    async fn last_backup(
        &mut self,
        archive: &Archive,
        newest_first: &[BackupId],
    ) -> Result<(BackupId, Contents), Error> {
        let mut best: Option<(usize, &BackupId, Contents)> = None;
        for id in newest_first {
            let Some(manifest) = self.unless_damaged(archive.manifest(id).await)? else { continue };
            if archive.is_from_replaced_copy(id, &manifest).await? {
                continue;
            }
            let Manifest { contents, .. } = manifest;
            // With no claim to say which project of that name was lost, it is the last one.
            if self.former.is_empty() {
                self.former.push(contents.project_uid.clone());
            }
            match self.former.iter().position(|uid| *uid == contents.project_uid) {
                Some(life) if life + 1 == self.former.len() => return Ok((id.clone(), contents)),
                Some(life) if best.as_ref().is_none_or(|(other, ..)| life > *other) => {
                    best = Some((life, id, contents))
                }
                _ => {}
            }
        }
        best.map(|(_, id, contents)| (id.clone(), contents)).ok_or_else(|| self.no_backup())
    }

    /// The newest whole backup of `plane`, with the changes after it. Only if it was asked for by name, else that of
    /// any that had its name.
    async fn choose_backup(
        &mut self,
        archive: &Archive,
        newest_first: &[BackupId],
        name: &str,
        plane: Option<&Sibling>,
        is_included: bool,
    ) -> Result<(), Error> {
        let (own, others): (Vec<_>, Vec<_>) = newest_first.iter().partition(|id| plane.is_some_and(|it| it.is_in(id)));
        let earlier: Vec<_> = others.into_iter().filter(|id| id.control_plane == name).collect();
        let mut is_newest = true;
        for &id in own.iter().chain(earlier.iter().filter(|_| is_included)) {
            let checked = async {
                let manifest = archive.manifest(id).await?;
                archive.verify(id, &manifest).await.map(|()| manifest)
            };
            let Some(manifest) = self.unless_damaged(checked.await)? else {
                is_newest = false;
                continue;
            };
            // `restoreFrom` is the tenant's word, and may name another project's backup.
            if !self.former.contains(&manifest.contents.project_uid)
                || archive.is_from_replaced_copy(id, &manifest).await?
            {
                continue;
            }
            let plane = plane.filter(|plane| plane.is_in(id));
            let (point, moment) = self.last_moment(archive, name, plane, id, manifest).await?;
            let (time, contents) = (moment.time.max(id.time()), moment.manifest.contents);
            if !is_newest {
                self.warn(format!("control plane {name} falls back to the older backup {id}, of {}", contents.version));
            }
            let asked = plane.and_then(|plane| plane.spec.as_ref()).unwrap_or(&contents.control_plane["spec"]);
            let asked = asked["version"].as_str().and_then(|version| version.parse::<Version>().ok());
            if let Some(asked) = asked.filter(|asked| asked.to_string() != contents.version) {
                self.warn(format!(
                    "control plane {name} falls back from {asked} to {}, its backup's version",
                    contents.version
                ));
            }
            let definition = definition(&self.project, name, plane, &point, contents);
            self.control_planes.insert(name.to_owned(), Restored { backup: id.clone(), time, definition });
            return Ok(());
        }
        let hint = match is_included || earlier.is_empty() {
            true => String::new(),
            false => format!("; --include {name} takes a deleted one of that name"),
        };
        self.warn(format!("control plane {name} has no backup, and does not come back{hint}"));
        Ok(())
    }

    /// How far the changes after a backup go, and what `spec.restoreFrom` says to get them.
    async fn last_moment(
        &mut self,
        archive: &Archive,
        name: &str,
        plane: Option<&Sibling>,
        id: &BackupId,
        manifest: Manifest,
    ) -> Result<(Point, Moment), Error> {
        // In a backup that it only started from, the changes after that start are another control plane's.
        let start = plane.filter(|plane| !id.is_of(&plane.uid)).and_then(|it| Point::parse(it.restore_from.as_ref()?));
        let until = start.map_or(Some(Timestamp::MAX), |point| point.until);
        let moment = archive.moment(id.clone(), manifest, until).await?;
        let Some(fault) = &moment.fault else { return Ok((Point::at(id.clone(), until), moment)) };
        let last_good = moment.time.map_or("the time of that backup".to_owned(), |time| time.to_string());
        self.warn(format!("{fault}; control plane {name} falls back to {last_good}"));
        Ok((Point::at(id.clone(), moment.time), moment))
    }

    fn unless_damaged<T>(&mut self, read: Result<T, backup::Error>) -> Result<Option<T>, Error> {
        use backup::Error::{BadFile, Damaged, Unreadable};
        match read {
            Err(error @ (Damaged { .. } | Unreadable(_) | BadFile(_))) => {
                self.warn(error.to_string());
                Ok(None)
            }
            other => Ok(Some(other?)),
        }
    }

    fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    fn no_backup(&self) -> Error {
        Error::NoBackup(self.project.clone(), self.warnings.iter().take(3).map(|it| format!("; {it}")).collect())
    }
}

/// Takes the project's spec and the deletions of bootstrap configs from the hub, if it knows later ones.
fn update(latest: &mut Inventory, hub: &Inventory) {
    let Some((project, known)) = latest.project.as_mut().zip(hub.project.as_ref()) else { return };
    if hub.time > latest.time {
        project["spec"] = known["spec"].clone();
        let name = |config: &Value| config["metadata"]["name"].clone();
        latest.bootstrap_configs.retain(|config| hub.bootstrap_configs.iter().any(|it| name(it) == name(config)));
    }
}

/// The control plane with its last known spec. Its version and annotations describe the data, so they are the backup's.
fn definition(project: &str, name: &str, last: Option<&Sibling>, from: &Point, contents: Contents) -> Value {
    let mut plane = contents.control_plane;
    if let Some(spec) = last.and_then(|last| last.spec.clone()) {
        plane["spec"] = spec;
    }
    if let Some(labels) = last.and_then(|last| last.labels.as_ref()) {
        plane["metadata"]["labels"] = to_json(&labels);
    }
    (plane["metadata"]["namespace"], plane["metadata"]["name"]) = (to_json(&project), to_json(&name));
    (plane["spec"]["version"], plane["spec"]["restoreFrom"]) = (to_json(&contents.version), to_json(&from.to_string()));
    plane
}
