//! A compact index of the hub's RBAC. It only proposes what a caller may get; the hub's authorizer decides.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use k8s_openapi::api::rbac::v1 as rbac;

use crate::api::kinds::Kind;
use crate::api::names::FLEET_GROUP;
use crate::view::Key;
use crate::view::query::Visible;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    User(String),
    Group(String),
}

/// What a role lets its subjects get.
#[derive(Debug, PartialEq)]
pub struct Role {
    /// A kind, and one name or all.
    readable: Vec<(Kind, Option<String>)>,
    /// Tells any change of the role, for cached decisions about other verbs.
    digest: u32,
}

impl Role {
    pub fn new(rules: &[rbac::PolicyRule]) -> Self {
        let has =
            |list: Option<&Vec<String>>, wanted: &str| list.into_iter().flatten().any(|it| it == "*" || it == wanted);
        let mut readable = Vec::new();
        for rule in
            rules.iter().filter(|rule| has(Some(&rule.verbs), "get") && has(rule.api_groups.as_ref(), FLEET_GROUP))
        {
            for kind in Kind::ALL.into_iter().filter(|kind| has(rule.resources.as_ref(), kind.info().plural)) {
                match rule.resource_names.as_deref().unwrap_or_default() {
                    [] => readable.push((kind, None)),
                    names => readable.extend(names.iter().map(|name| (kind, Some(name.clone())))),
                }
            }
        }
        readable.shrink_to_fit();
        Self { readable, digest: crc32fast::hash(&serde_json::to_vec(rules).unwrap_or_default()) }
    }
}

#[derive(Debug, PartialEq)]
pub struct Binding {
    role: Key,
    subjects: Vec<Subject>,
}

impl Binding {
    /// `namespace` is empty for a ClusterRoleBinding.
    pub fn new(namespace: &str, role: &rbac::RoleRef, subjects: &[rbac::Subject]) -> Self {
        let subject = |subject: &rbac::Subject| match subject.kind.as_str() {
            "Group" => Subject::Group(subject.name.clone()),
            "ServiceAccount" => {
                let home = subject.namespace.as_deref().filter(|home| !home.is_empty()).unwrap_or(namespace);
                Subject::User(format!("system:serviceaccount:{home}:{}", subject.name))
            }
            _ => Subject::User(subject.name.clone()),
        };
        let role = Key::new(if role.kind == "Role" { namespace } else { "" }, &role.name);
        Self { role, subjects: subjects.iter().map(subject).collect() }
    }
}

/// Cluster-wide roles and bindings have keys without a namespace.
#[derive(Default)]
pub struct Index {
    roles: HashMap<Key, Role>,
    bindings: HashMap<Key, Binding>,
    by_subject: HashMap<Subject, BTreeSet<Key>>,
    by_role: HashMap<Key, BTreeSet<Key>>,
}

impl Index {
    /// Returns the subjects whose rights may have changed.
    pub fn set_role(&mut self, key: Key, role: Option<Role>) -> Vec<Subject> {
        if self.roles.get(&key) == role.as_ref() {
            return Vec::new();
        }
        let bindings = self.by_role.get(&key).into_iter().flatten().filter_map(|binding| self.bindings.get(binding));
        let affected = bindings.flat_map(|binding| binding.subjects.clone()).collect();
        self.roles.remove(&key);
        self.roles.extend(role.map(|role| (key, role)));
        affected
    }

    /// Returns the subjects whose rights may have changed.
    pub fn set_binding(&mut self, key: Key, binding: Option<Binding>) -> Vec<Subject> {
        let before = self.bindings.remove(&key);
        let only_in = |one: Option<&Binding>, other: Option<&Binding>| -> Vec<Subject> {
            let kept = other.filter(|other| one.is_some_and(|one| one.role == other.role));
            let subjects = one.into_iter().flat_map(|one| &one.subjects);
            subjects.filter(|subject| kept.is_none_or(|kept| !kept.subjects.contains(subject))).cloned().collect()
        };
        let affected =
            [only_in(before.as_ref(), binding.as_ref()), only_in(binding.as_ref(), before.as_ref())].concat();
        if let Some(before) = before {
            unlink(&mut self.by_role, &before.role, &key);
            before.subjects.iter().for_each(|subject| unlink(&mut self.by_subject, subject, &key));
        }
        if let Some(binding) = binding {
            self.by_role.entry(binding.role.clone()).or_default().insert(key.clone());
            for subject in &binding.subjects {
                self.by_subject.entry(subject.clone()).or_default().insert(key.clone());
            }
            self.bindings.insert(key, binding);
        }
        affected
    }

    /// What RBAC lets `subjects` get of `kind`, within `namespace` if one is given.
    pub fn candidates(&self, subjects: &[Subject], kind: Kind, namespace: Option<&str>) -> Visible {
        let mut visible = Visible::default();
        for key in subjects.iter().filter_map(|subject| self.by_subject.get(subject)).flatten() {
            let home = key.namespace();
            if !home.is_empty() && (!kind.info().namespaced || namespace.is_some_and(|asked| asked != home)) {
                continue;
            }
            let role = self.bindings.get(key).and_then(|binding| self.roles.get(&binding.role));
            for (_, name) in role.into_iter().flat_map(|role| &role.readable).filter(|(of, _)| *of == kind) {
                match (home, name) {
                    ("", None) => visible.all = true,
                    ("", Some(name)) => drop(visible.names.insert(name.clone())),
                    (home, None) => drop(visible.namespaces.insert(home.to_owned())),
                    (home, Some(name)) => drop(visible.keys.insert(Key::new(home, name))),
                }
            }
        }
        visible
    }

    /// Whether a RoleBinding in `project` lets `subjects` get its control planes. Every request asks this.
    pub fn has_role_in(&self, subjects: &[Subject], project: &str) -> bool {
        let in_project = Key::all_in(project);
        let bindings = subjects.iter().filter_map(|subject| self.by_subject.get(subject));
        let keys = bindings.flat_map(|keys| keys.range::<Key, _>(&in_project.start..&in_project.end));
        let mut roles = keys.filter_map(|key| self.roles.get(&self.bindings.get(key)?.role));
        roles.any(|role| role.readable.contains(&(Kind::ControlPlane, None)))
    }
}

fn unlink<K: Eq + Hash>(links: &mut HashMap<K, BTreeSet<Key>>, from: &K, binding: &Key) {
    if links.get_mut(from).is_some_and(|bindings| bindings.remove(binding) && bindings.is_empty()) {
        links.remove(from);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn only_a_binding_in_the_project_that_shows_control_planes_is_a_role_there() {
        let mut index = Index::default();
        for (name, resource) in [("viewer", "controlplanes"), ("other", "bootstrapconfigs")] {
            let rule = json!({"apiGroups": [FLEET_GROUP], "resources": [resource], "verbs": ["get"]});
            index.set_role(Key::new("", name), Some(Role::new(&[from_value(rule).unwrap()])));
        }
        for (namespace, role) in [("", "viewer"), ("shop", "viewer"), ("lab", "other")] {
            let role = from_value(json!({"apiGroup": "", "kind": "ClusterRole", "name": role})).unwrap();
            let group = from_value(json!({"kind": "Group", "name": "retail"})).unwrap();
            index.set_binding(Key::new(namespace, "binding"), Some(Binding::new(namespace, &role, &[group])));
        }
        let has_role = |group: &str, project| index.has_role_in(&[Subject::Group(group.into())], project);
        assert!(has_role("retail", "shop"));
        assert!(!has_role("finance", "shop"));
        assert_eq!(["sho", "shop-2", "lab", "binding"].map(|project| has_role("retail", project)), [false; 4]);
    }
}
