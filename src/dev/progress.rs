//! Tells the user what a command is doing.

use std::io::Write;

pub(super) fn progress(message: &str) {
    // A closed terminal must not stop a fleet half-way.
    let _ = writeln!(std::io::stderr(), "* {message}");
}
