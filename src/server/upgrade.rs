//! Connections that have switched protocols.

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;

/// Joins two upgraded connections until either ends.
pub async fn splice(one: OnUpgrade, other: OnUpgrade) {
    if let Ok((one, other)) = tokio::try_join!(one, other) {
        let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(one), &mut TokioIo::new(other)).await;
    }
}
