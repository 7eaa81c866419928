//! One client's connection, from its first byte to its control plane.

use std::io;
use std::sync::LazyLock;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, ToSocketAddrs};
use tokio::time::{Instant, sleep, timeout};

use super::hello::{self, Hello, Purpose};
use super::limits::{Place, Usage};
use super::relay;
use super::routes::Routes;
use super::target::Target;
use crate::telemetry::metrics;

const HELLO_TIMEOUT: Duration = Duration::from_secs(10);
/// A Service without endpoints may drop a packet instead of refusing it, and the kernel would wait ever longer.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(50);
/// More connections try less often, so that a control plane that is down costs at most 1,000 dials a second.
const RETRYING_AT_ONCE: u32 = 50;
/// For how long a connection tries again, where its control plane cannot be waking.
const RETRY_FOR: Duration = Duration::from_secs(2);
/// The longest that it waits for a control plane to wake, or to answer.
const HOLD: Duration = Duration::from_secs(120);
/// client-go gives up on a handshake after 10 s, but repeats a read whose connection is closed before that.
const HOLD_FOR_GO: Duration = Duration::from_secs(9);

static CONNECTIONS: LazyLock<Family<[(&str, &str); 1], Counter>> = LazyLock::new(|| {
    metrics::register("airfield_gateway_connections", "Connections, by what became of them", Family::default())
});

#[derive(Clone, Copy)]
enum Refusal {
    /// It was no TLS, or did not come in time.
    NoHello,
    UnknownName,
    OverLimit,
    Unavailable,
    /// No API server has answered yet.
    TryAgain,
}

impl Refusal {
    /// The metric's label, and the TLS alert, which is all that a client can be told.
    fn describe(self) -> (&'static str, Option<u8>) {
        const ACCESS_DENIED: u8 = 49;
        const DECODE_ERROR: u8 = 50;
        const INTERNAL_ERROR: u8 = 80;
        const UNRECOGNIZED_NAME: u8 = 112;
        match self {
            Self::NoHello => ("no_hello", Some(DECODE_ERROR)),
            Self::UnknownName => ("unknown_name", Some(UNRECOGNIZED_NAME)),
            Self::OverLimit => ("over_limit", Some(ACCESS_DENIED)),
            Self::Unavailable => ("unavailable", Some(INTERNAL_ERROR)),
            Self::TryAgain => ("try_again", None),
        }
    }
}

pub async fn serve(mut client: TcpStream, place: Place, routes: &Routes, usage: &Usage) {
    if let Err(refusal) = pass(&mut client, place, routes, usage).await {
        let (label, alert) = refusal.describe();
        CONNECTIONS.get_or_create(&[("result", label)]).inc();
        if let Some(alert) = alert {
            // A record with a fatal alert. The client may have gone.
            let _ = client.write_all(&[0x15, 3, 3, 0, 2, 2, alert]).await;
        }
    }
}

async fn pass(client: &mut TcpStream, place: Place, routes: &Routes, usage: &Usage) -> Result<(), Refusal> {
    let (hello, first_bytes) = tokio::select! {
        biased;
        read = timeout(HELLO_TIMEOUT, read_hello(client)) => read.ok().flatten().ok_or(Refusal::NoHello)?,
        _ = place => return Err(Refusal::NoHello),
    };
    let target = hello.host.as_ref().and_then(|host| routes.get(host)).ok_or(Refusal::UnknownName)?;
    let _permit = usage.admit(&target.share, Instant::now()).ok_or(Refusal::OverLimit)?;
    let _visit = (hello.purpose != Purpose::Probe).then(|| target.visit());
    let (hold, late) = if hello.is_from_go { (HOLD_FOR_GO, Refusal::TryAgain) } else { (HOLD, Refusal::Unavailable) };
    let mut server = tokio::select! {
        biased;
        reached = timeout(hold, reach(&target, &hello, &first_bytes)) => reached.map_err(|_| late)?,
        () = hangs_up(client) => None,
    }
    .ok_or(Refusal::Unavailable)?;
    drop(first_bytes);
    CONNECTIONS.get_or_create(&[("result", "routed")]).inc();
    // How it ends is between the two.
    let _ = relay::both_ways(client, &mut server).await;
    Ok(())
}

async fn read_hello(client: &mut TcpStream) -> Option<(Hello, Vec<u8>)> {
    let mut bytes = Vec::new();
    client.readable().await.ok()?;
    while bytes.len() < hello::MAX_BYTES {
        bytes.reserve(2048);
        client.read_buf(&mut bytes).await.ok().filter(|count| *count > 0)?;
        if let Some(hello) = hello::parse(&bytes).ok()? {
            return Some((hello, bytes));
        }
    }
    None
}

async fn hangs_up(client: &TcpStream) {
    if client.peek(&mut [0]).await.is_ok_and(|count| count > 0) {
        std::future::pending().await
    }
}

/// A connection that has begun to answer `hello`. Until then the client has seen nothing, so another can take its place.
async fn reach(target: &Target, hello: &Hello, first_bytes: &[u8]) -> Option<TcpStream> {
    let (mut state, started) = (target.state.subscribe(), Instant::now());
    loop {
        let (address, forward, may_be_waking) = {
            let route = &state.wait_for(|state| !state.is_asleep).await.ok()?.route;
            let address = if hello.purpose == Purpose::Tunnel { route.tunnel } else { Some(route.api_server) };
            (address, route.forward.clone(), route.idle_seconds.is_some() && route.forward.is_none())
        };
        let greeted = match forward {
            // A pod's connection has its name only in the PROXY header, so the next gateway gets that too.
            Some(to) => Box::pin(greet((to.host, u16::try_from(to.port).ok()?), first_bytes)).await,
            None => greet(address?, &first_bytes[hello.start..]).await,
        };
        match greeted {
            Ok(server) => return Some(server),
            Err(_) if may_be_waking || started.elapsed() < RETRY_FOR => {
                sleep(RETRY * (1 + target.state.receiver_count() as u32 / RETRYING_AT_ONCE)).await
            }
            Err(_) => return None,
        }
    }
}

async fn greet(address: impl ToSocketAddrs, hello: &[u8]) -> io::Result<TcpStream> {
    let mut server = timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await??;
    server.set_nodelay(true)?;
    server.write_all(hello).await?;
    match server.peek(&mut [0]).await? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(server),
    }
}
