//! Merges what the members hold into the store, under the names that the claims give.

mod changes;
mod foreign_changes;
mod freshness;
mod gaps;
mod member;
mod name_table;
mod present;
mod state;

pub use freshness::{Freshness, Gap};
pub use member::Cursor;
pub use state::Fleet;
