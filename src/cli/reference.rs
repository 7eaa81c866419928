//! Renders docs/reference/cli.md, and checks the examples.

use clap::{Command, CommandFactory};

use super::{Cli, examples};
use crate::golden::assert_generated;

/// `command`, which is at `path`, and every command below it that is not hidden.
fn visible(command: &Command, path: &str) -> Vec<(String, Command)> {
    let below = command.get_subcommands().filter(|it| !it.is_hide_set() && it.get_name() != "help");
    let below = below.flat_map(|it| visible(it, format!("{path} {}", it.get_name()).trim_start()));
    [(path.to_owned(), command.clone())].into_iter().chain(below).collect()
}

#[test]
fn every_command_has_an_example_that_parses() {
    for path in visible(&Cli::command(), "").into_iter().map(|(path, _)| path).chain(["operator".to_owned()]) {
        assert!(!examples::of(&path).is_empty(), "add an example of {path:?} to cli/examples.rs");
        for line in examples::of(&path) {
            Cli::command().try_get_matches_from(line.split(' ')).unwrap_or_else(|error| panic!("{line}: {error}"));
        }
    }
}

#[test]
fn the_reference_is_current() {
    let mut top = examples::add(Cli::command(), "");
    top.build();
    let mut text = "# Commands\n\n<!-- Written by hack/generate from src/cli. Do not edit. -->\n".to_owned();
    for (path, mut command) in visible(&top, "") {
        let title = format!("airfield {path}");
        text += &format!("\n## {}\n\n```text\n{}```\n", title.trim_end(), command.render_help());
    }
    assert_generated("docs/reference/cli.md", &text);
}
