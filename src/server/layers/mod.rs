//! The steps before a handler, as tower layers. `routes` puts them in order.
//!
//! tower-http's own body limit and timeout are not used, because their refusals cannot be a `Status`.

mod audit;
mod authenticate;
mod extensions;
mod holder;
mod limit;
mod observe;

pub use audit::audit;
pub use authenticate::authenticate;
pub use extensions::{AUDIT_ID, missing_layer};
pub use holder::route_to_holder;
pub use limit::{limit, limit_body, timeout};
pub use observe::{RandomId, answer_panic, observe, span};
