//! Adding entries to a user's kubeconfig file.

use std::path::Path;
use std::{fs, io};

use serde_json::Value;

use super::Error;
use crate::process::write_private;
use crate::{text, yaml};

/// Puts the clusters, users and contexts of `added` in `file`, in the place of those that have their names.
pub fn merge_into(file: &Path, added: &Value) -> Result<(), Error> {
    // The lock is kubectl's too. It is removed when this returns.
    let lock = file.with_added_extension("lock");
    fs::File::create_new(&lock).map_err(|error| Error::Write(lock.clone(), error))?;
    let _lock = tempfile::TempPath::try_from_path(&lock).map_err(|error| Error::Write(lock, error))?;

    let unreadable = |error| Error::Read(file.to_owned(), error);
    // A symbolic link stays one.
    let target = fs::canonicalize(file).map_err(unreadable)?;
    let merged = merge(&fs::read(&target).map_err(unreadable)?, added);
    let text = yaml::text(&merged.map_err(|error| Error::InFile(file.to_owned(), error.into()))?);
    write_private(&target, text.as_bytes()).map_err(|error: io::Error| Error::Write(file.to_owned(), error))
}

fn merge(own: &[u8], added: &Value) -> Result<Value, Error> {
    let documents = yaml::documents(&text::decode(own).ok_or(Error::NotText)?);
    let mut documents = documents.map_err(|error| Error::Malformed(error.to_string()))?;
    documents.retain(|document| !document.value.is_null());
    let [yaml::Document { value: own @ Value::Object(_), .. }] = &mut documents[..] else {
        return Err(Error::Malformed("it is not one map".to_owned()));
    };
    for list in ["clusters", "users", "contexts"] {
        let [mut entries, new] = [&*own, added].map(|file| file[list].as_array().cloned().unwrap_or_default());
        entries.retain(|entry| new.iter().all(|other| other["name"] != entry["name"]));
        own[list] = entries.into_iter().chain(new).collect();
    }
    Ok(own.take())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use serde_json::json;

    use super::*;

    #[test]
    fn all_else_stays_and_a_locked_file_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let [real, link, lock] = ["real", "config", "config.lock"].map(|name| folder.path().join(name));
        let own =
            "\u{feff}current-context: hub\r\nusers:\r\n- {name: hub, user: {token: '012'}}\r\n- name: a\r\nx: [1]\r\n";
        fs::write(&real, own).unwrap();
        symlink(&real, &link).unwrap();
        let added = json!({"current-context": "a", "users": [{"name": "a", "user": {}}]});

        fs::write(&lock, "").unwrap();
        assert!(merge_into(&link, &added).unwrap_err().to_string().ends_with("config.lock") && lock.exists());
        fs::remove_file(&lock).unwrap();
        merge_into(&link, &added).unwrap();
        let users = json!([{"name": "hub", "user": {"token": "012"}}, {"name": "a", "user": {}}]);
        let expected = json!({"current-context": "hub", "users": users, "x": [1], "clusters": [], "contexts": []});
        assert_eq!(yaml::documents(&fs::read_to_string(&real).unwrap()).unwrap()[0].value, expected);
        assert!(link.is_symlink() && !lock.exists());
    }
}
