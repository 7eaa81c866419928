//! Structured logs: one JSON object a line, on standard error.

use tracing_subscriber::EnvFilter;

/// Starts logging. `AIRFIELD_LOG` holds the filter.
pub fn init() {
    let filter = EnvFilter::try_from_env("AIRFIELD_LOG")
        .unwrap_or_else(|_| EnvFilter::new("warn,airfield=info,kube_client::client::builder=off"));
    tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_span_list(false)
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .init();
}
