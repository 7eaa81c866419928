//! The gateway: one address for all Shared control planes of a member. It routes by TLS server name and never ends TLS.

mod connection;
mod hello;
mod limits;
mod relay;
mod routes;
mod target;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use kube::Client;
pub use limits::Limits;
use limits::{Unrouted, Usage};
use routes::Routes;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpListener;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use crate::process::ports;

/// A client that has vanished would otherwise keep its control plane awake.
const KEEP_ALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(60)).with_interval(Duration::from_secs(10)).with_retries(3);
/// After an `accept` that failed, most likely for want of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(20);

/// How a gateway that is told to stop lets go of its connections.
#[derive(Clone, Copy)]
pub struct Drain {
    /// It takes new ones for this long, until load balancers have noticed.
    pub delay: Duration,
    /// Then open ones have this long. Watches never end, so what is left is closed bit by bit in the second half.
    pub timeout: Duration,
}

pub struct Gateway {
    routes: Arc<Routes>,
    usage: Arc<Usage>,
    _watch: AbortOnDropHandle<()>,
}

impl Gateway {
    /// Returns once it knows every route. It keeps them while the member's API server is away.
    pub async fn start(member: Client, limits: Limits) -> Self {
        let routes = Arc::new(Routes::default());
        let _watch = AbortOnDropHandle::new(tokio::spawn(routes.clone().follow(member)));
        routes.synced().await;
        Self { routes, usage: Arc::new(Usage::new(limits)), _watch }
    }

    pub async fn listen(address: SocketAddr) -> io::Result<TcpListener> {
        let listener = ports::listen(address).await?;
        // Connections inherit these, which spares each of them the system calls.
        let socket = SockRef::from(&listener);
        socket.set_tcp_nodelay(true)?;
        socket.set_tcp_keepalive(&KEEP_ALIVE)?;
        // The kernel cuts this to its own maximum.
        socket.listen(i32::MAX)?;
        Ok(listener)
    }

    /// Serves until `shutdown`, and returns once it has drained.
    pub async fn serve(self, listener: TcpListener, drain: Drain, shutdown: CancellationToken) {
        let (connections, draining, mut unrouted) = (TaskTracker::new(), CancellationToken::new(), Unrouted::default());
        let accept = async {
            loop {
                let Ok((client, _)) = listener.accept().await else {
                    sleep(ACCEPT_PAUSE).await;
                    continue;
                };
                let (routes, usage, draining) = (self.routes.clone(), self.usage.clone(), draining.clone());
                let place = unrouted.enter();
                connections.spawn(async move {
                    let cut_off = async {
                        draining.cancelled().await;
                        sleep(drain.timeout.mul_f64(rand::random_range(0.5..1.0))).await;
                    };
                    tokio::select! {
                        biased;
                        () = connection::serve(client, place, &routes, &usage) => {}
                        () = cut_off => {}
                    }
                });
            }
        };
        let stop = async {
            shutdown.cancelled().await;
            sleep(drain.delay).await;
        };
        tokio::select! {
            () = accept => {}
            () = stop => {}
        }
        drop(listener);
        tracing::info!(connections = connections.len(), "draining");
        draining.cancel();
        connections.close();
        connections.wait().await;
    }
}
