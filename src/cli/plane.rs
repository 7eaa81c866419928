//! The arguments that name a control plane.

use std::fmt;

use anyhow::{Result, bail, ensure};

use crate::api::names::{FLEET_API_VERSION, is_dns_label};

#[derive(clap::Args)]
pub struct PlaneArgs {
    /// The control plane. A project's own is named default
    #[arg(value_name = "[PROJECT/]NAME")]
    control_plane: String,
    /// The control plane's project
    #[arg(short = 'n', long, value_name = "PROJECT")]
    namespace: Option<String>,
}

pub struct PlaneName {
    pub project: String,
    pub name: String,
}

impl PlaneArgs {
    pub fn name(&self) -> Result<PlaneName> {
        let (project, name) = match (self.control_plane.split_once('/'), self.namespace.as_deref()) {
            (Some((project, _)), Some(other)) if project != other => {
                bail!("{:?} is in project {project:?}, but -n names {other:?}", self.control_plane)
            }
            (Some(both), _) => both,
            (None, Some(project)) => (project, self.control_plane.as_str()),
            (None, None) => bail!("name the project too: PROJECT/NAME, such as shop/staging, or -n PROJECT NAME"),
        };
        for (what, text) in [("project", project), ("control plane", name)] {
            ensure!(
                text.split('.').all(is_dns_label),
                "{text:?} cannot be the name of a {what}; expected PROJECT/NAME"
            );
        }
        Ok(PlaneName { project: project.to_owned(), name: name.to_owned() })
    }
}

impl PlaneName {
    pub fn object_path(&self) -> String {
        format!("/apis/{FLEET_API_VERSION}/namespaces/{}/controlplanes/{}", self.project, self.name)
    }

    pub fn path(&self, subresource: &str) -> String {
        format!("{}/{subresource}", self.object_path())
    }
}

impl fmt::Display for PlaneName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.project, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(text: &str, namespace: Option<&str>) -> String {
        let args = PlaneArgs { control_plane: text.into(), namespace: namespace.map(Into::into) };
        args.name().map_or_else(|error| error.to_string(), |it| format!("{} {}", it.project, it.name))
    }

    #[test]
    fn the_project_is_named_once_in_either_form() {
        for (text, namespace) in [("shop/a", None), ("a", Some("shop")), ("shop/a", Some("shop"))] {
            assert_eq!(named(text, namespace), "shop a");
        }
        assert!(named("a", None).starts_with("name the project too"));
        assert!(named("shop/a", Some("other")).ends_with("but -n names \"other\""));
        assert!(named("a", Some("..")).starts_with("\"..\" cannot be the name of a project"));
        assert!(named("shop/a/b", None).starts_with("\"a/b\" cannot be the name of a control plane"));
    }
}
