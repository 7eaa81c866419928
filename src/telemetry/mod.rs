//! Logs and metrics.

pub mod endpoint;
pub mod logs;
pub mod metrics;
pub mod redact;

pub use redact::chain;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_told_by_its_message_and_reason() {
        let refusal = || kube::Error::Api(kube::core::Status::failure("no room", "Forbidden").with_code(403).boxed());
        assert_eq!(chain(&refusal()), "no room: Forbidden");
        let wrapped = anyhow::Error::new(refusal()).context("cannot write");
        assert_eq!(chain(wrapped.as_ref()), "cannot write: no room: Forbidden");
    }
}
