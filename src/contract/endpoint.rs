//! Whether a control plane's published endpoint answers.

use std::io;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::time::timeout;

use super::problem::Problem;
use crate::api::control_plane::ApiEndpoint;
use crate::api::reason::Reason;

pub const TIMEOUT: Duration = Duration::from_secs(5);

pub async fn connect(address: &ApiEndpoint) -> io::Result<TcpStream> {
    let port = u16::try_from(address.port).map_err(io::Error::other)?;
    timeout(TIMEOUT, TcpStream::connect((address.host.as_str(), port))).await?
}

pub fn unreachable(endpoint: &ApiEndpoint, cause: &str) -> Problem {
    Problem::new(
        Reason::EndpointUnreachable,
        format!("{} does not answer from inside the member: {cause}", endpoint.url()),
    )
}
