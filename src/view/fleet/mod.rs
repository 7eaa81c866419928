//! Merges what the members hold into the store, under the names that the claims give.

mod changes;
mod foreign_changes;
mod gaps;
mod member;
mod name_table;
mod present;
mod replication;
mod rights;
mod state;
mod term;

pub use state::Fleet;
pub use term::Succession;
