//! What a restore asks for: a backup, a moment, or both.

use std::fmt;

use jiff::Timestamp;

use super::BackupId;

const LATEST: &str = "latest";

/// `PROJECT/NAME/BACKUP`, or `PROJECT/NAME` with or without a backup, followed by `@TIME` or `@latest`.
#[derive(Clone, Debug, PartialEq)]
pub struct Point {
    pub project: String,
    pub control_plane: String,
    /// Without one, it is the newest from before `until`.
    pub backup: Option<BackupId>,
    /// Without one, no change is applied to the backup.
    pub until: Option<Timestamp>,
}

impl Point {
    pub fn parse(text: &str) -> Option<Self> {
        let Some((path, time)) = text.split_once('@') else {
            return BackupId::parse(text).map(|id| Self::at(id, None));
        };
        let until = Some(if time == LATEST { Timestamp::MAX } else { time.parse().ok()? });
        match BackupId::parse(path) {
            Some(id) => Some(Self::at(id, until)),
            None => BackupId::parse(&format!("{path}/0")).map(|any| Self { backup: None, ..Self::at(any, until) }),
        }
    }

    pub fn at(backup: BackupId, until: Option<Timestamp>) -> Self {
        let BackupId { project, control_plane, .. } = backup.clone();
        Self { project, control_plane, backup: Some(backup), until }
    }
}

impl fmt::Display for Point {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.backup {
            Some(backup) => write!(out, "{backup}")?,
            None => write!(out, "{}/{}", self.project, self.control_plane)?,
        }
        match self.until {
            Some(time) if time == Timestamp::MAX => write!(out, "@{LATEST}"),
            Some(time) => write!(out, "@{time}"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_reads_back_and_none_leaves_its_folder() {
        for text in ["a/b/c", "a/b@latest", "a/b@2027-01-02T03:04:05.5Z", "a/b/c@latest"] {
            assert_eq!(Point::parse(text).unwrap().to_string(), text);
        }
        assert_eq!(Point::parse("a/b@2027-01-02T04:00:00+01:00"), Point::parse("a/b@2027-01-02T03:00:00Z"));
        for bad in ["a/b", "a@latest", "a/..@latest", "a/b@", "a/b@2027-01-02T03:04:05", "a/b@2027-13-02T03:04:05Z"] {
            assert_eq!(Point::parse(bad), None, "{bad}");
        }
    }
}
