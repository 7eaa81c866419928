//! Listening, and free loopback ports.
//!
//! A port is chosen seconds before it is bound, and kept while its process is down. So that nothing else takes it
//! meanwhile, ports lie below the kernel's ephemeral range, and all of a user's processes hand them out in turn.

use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// Clear of the usual services below, and of NodePorts above.
const USUAL: Range<u16> = 11000..30000;
const BACKLOG: u32 = 1024;

/// Whether a server could listen on this loopback port now.
pub fn is_free(port: u16) -> bool {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()
}

/// As in Kubernetes' own programs, `0.0.0.0` means every address, of both families where the host has both.
pub async fn listen(address: SocketAddr) -> io::Result<tokio::net::TcpListener> {
    let both_families = || {
        let socket = tokio::net::TcpSocket::new_v6()?;
        socket2::SockRef::from(&socket).set_only_v6(false)?;
        socket.set_reuseaddr(true)?;
        socket.bind((Ipv6Addr::UNSPECIFIED, address.port()).into())?;
        socket.listen(BACKLOG)
    };
    match address.ip().is_unspecified().then(both_families) {
        Some(Ok(listener)) => Ok(listener),
        _ => tokio::net::TcpListener::bind(address).await,
    }
}

/// `N` different ports that are free now.
pub fn pick<const N: usize>() -> io::Result<[u16; N]> {
    let range = candidates(&fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").unwrap_or_default());
    let cursor = lock_cursor();
    let mut last = [0; 2];
    let remembered = cursor.as_ref().and_then(|file| file.read_exact_at(&mut last, 0).ok());
    let last = remembered.map(|()| u16::from_be_bytes(last)).filter(|port| range.contains(port));
    let last = last.unwrap_or_else(|| rand::random_range(range.clone()));

    let mut free = (last + 1..range.end).chain(range.start..=last).filter(|port| is_free(*port));
    let mut ports = [0; N];
    for port in &mut ports {
        *port = free.next().ok_or_else(|| io::Error::other(format!("no free loopback port in {range:?}")))?;
    }
    if let (Some(file), Some(last)) = (cursor, ports.last()) {
        file.write_all_at(&last.to_be_bytes(), 0)?;
        file.unlock()?;
    }
    Ok(ports)
}

/// The file that remembers the last port handed out. Without it, a random start has to do.
fn lock_cursor() -> Option<File> {
    let folder = crate::assets::cache_dir()?;
    fs::create_dir_all(&folder).ok()?;
    let file = File::options().read(true).write(true).create(true).truncate(false).open(folder.join("port")).ok()?;
    file.lock().ok().map(|()| file)
}

/// The ports to choose from, given the kernel's ephemeral range as `LOW HIGH`.
fn candidates(ephemeral: &str) -> Range<u16> {
    let mut bounds = ephemeral.split_whitespace().filter_map(|port| port.parse::<u16>().ok());
    let (Some(low), Some(high)) = (bounds.next(), bounds.next()) else { return USUAL };
    [USUAL.start..low.min(USUAL.end), high.saturating_add(1)..u16::MAX]
        .into_iter()
        .find(|range| range.len() >= 2000)
        .unwrap_or(USUAL)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn candidates_avoid_the_ephemeral_range() {
        assert_eq!(candidates("32768\t60999\n"), USUAL);
        assert_eq!(candidates("20000 60999"), 11000..20000);
        assert_eq!(candidates("1024 60999"), 61000..65535);
        assert_eq!(candidates("1024 65535"), USUAL);
        assert_eq!(candidates(""), USUAL);
    }
}
