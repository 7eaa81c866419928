//! The stable endpoint of the `processes` runtime, which passes TCP connections to the ready API servers.
//!
//! It is a process of its own so that connections outlive the operator. It serves the logs too.

use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};

use super::folder::Folder;
use super::logs;

/// That of its pid file and its log, by which the operators of all builds find it.
pub const NAME: &str = "gateway";

pub async fn run(folder: Folder) -> io::Result<()> {
    let ports = folder.ports()?.ok_or_else(|| io::Error::other("the state directory has no ports.json"))?;
    let (endpoint, log_server) = (listen(ports.endpoint).await?, listen(ports.logs).await?);
    loop {
        let accepted = tokio::select! {
            client = endpoint.accept() => client.map(|(client, _)| drop(tokio::spawn(forward(folder.clone(), client)))),
            client = log_server.accept() => client.map(|(client, _)| drop(tokio::spawn(logs::serve(folder.clone(), client)))),
        };
        if accepted.is_err() {
            // Out of file descriptors, most likely.
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}

async fn listen(port: u16) -> io::Result<TcpListener> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    listener.map_err(|error| io::Error::new(error.kind(), format!("cannot listen on port {port}: {error}")))
}

async fn forward(folder: Folder, mut client: TcpStream) -> io::Result<()> {
    let mut backends = folder.backends()?;
    rand::seq::SliceRandom::shuffle(&mut backends[..], &mut rand::rng());
    for port in backends {
        if let Ok(mut server) = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await {
            client.set_nodelay(true)?;
            server.set_nodelay(true)?;
            return tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop);
        }
    }
    Ok(())
}
