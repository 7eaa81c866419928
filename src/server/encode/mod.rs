//! Writes objects in the form that a client asked for, from the bytes that the view has already.

pub mod accept;
mod encoder;
mod gzip;
mod list;
mod partial;
mod table;

pub use self::encoder::{Encoder, Payload};
pub use self::list::ListMeta;
