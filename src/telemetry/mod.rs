//! Logs and metrics.

pub mod endpoint;
pub mod logs;
pub mod metrics;
pub mod redact;

/// An error with all of its causes, on one line. No cause quotes a credential.
pub fn chain(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        if let Some(safe) = redact::replacement(cause) {
            let quoting = cause.to_string();
            return if text.contains(&quoting) { text.replace(&quoting, &safe) } else { format!("{text}: {safe}") };
        }
        // kube's wording of a refusal ends in a dump of the whole Status.
        if let Some(status) = cause.downcast_ref::<Box<kube::core::Status>>() {
            text = text.replace(&kube::Error::Api(status.clone()).to_string(), &status.to_string());
        }
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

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
