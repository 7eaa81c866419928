//! A network between the server and a real member, in which writes can be delayed or their replies lost.

use std::sync::Arc;

use anyhow::{Result, bail};
use axum::body::Body;
use http::{Method, Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use super::objects::{redirected, register, until_member};
use crate::harness::{DEADLINE, Fleet};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Open,
    /// Writes wait until the mode changes.
    HoldingWrites,
    /// The next write reaches the member, and then the relay goes `Down` before the member can tell of it.
    LosingReply,
    /// Watches that start now are accepted, and never deliver anything.
    StallingWatches,
    /// Every connection is closed.
    Down,
}

#[derive(Clone)]
struct Link {
    member: kube::Client,
    mode: watch::Sender<Mode>,
    requests: watch::Sender<usize>,
    held: watch::Sender<usize>,
}

pub struct Relay {
    link: Link,
    _running: JoinSet<()>,
}

impl Relay {
    /// Leads the hub's connection to `member-<number>` through a new relay.
    pub async fn insert(fleet: &Fleet, number: usize) -> Self {
        let (member, name) = (fleet.member(number), format!("member-{number}"));
        let pki = fleet.dir.join("clusters").join(&name).join("pki");
        let certificate = CertificateDer::from_pem_file(pki.join("apiserver.crt")).unwrap();
        let key = PrivateKeyDer::from_pem_file(pki.join("apiserver.key")).unwrap();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let tls = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
        let tls = tls.with_no_client_auth().with_single_cert(vec![certificate], key);
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let (mode, requests, held) = (watch::Sender::new(Mode::Open), Default::default(), Default::default());
        let link = Link { member: member.client().await, mode, requests, held };
        let mut running = JoinSet::new();
        running.spawn(link.clone().accept(listener, Arc::new(tls.unwrap()).into()));

        let hub = fleet.hub.http().await;
        register(&hub, &name, &redirected(&member, port)).await;
        reaches(&link.requests, 1).await;
        until_member(&hub, &name, None).await;
        Self { link, _running: running }
    }

    pub fn set(&self, mode: Mode) {
        self.link.mode.send_replace(mode);
    }

    pub async fn until_holding(&self, requests: usize) {
        reaches(&self.link.held, requests).await;
    }
}

async fn reaches(counter: &watch::Sender<usize>, count: usize) {
    let mut counter = counter.subscribe();
    let reached = tokio::time::timeout(DEADLINE, counter.wait_for(|seen| *seen >= count)).await.is_ok();
    assert!(reached, "the relay got {} of {count} requests", *counter.borrow());
}

impl Link {
    async fn accept(self, listener: TcpListener, tls: TlsAcceptor) {
        let mut connections = JoinSet::new();
        while let Ok((socket, _)) = listener.accept().await {
            let (link, tls) = (self.clone(), tls.clone());
            connections.spawn(async move {
                let serve = async {
                    let stream = TokioIo::new(tls.accept(socket).await.ok()?);
                    let service = hyper::service::service_fn(|request| link.clone().pass(request));
                    hyper::server::conn::http1::Builder::new().serve_connection(stream, service).await.ok()
                };
                tokio::select! {
                    biased;
                    _ = link.until(|mode| mode == Mode::Down) => {}
                    _ = serve => {}
                }
            });
        }
    }

    async fn until(&self, wanted: impl Fn(Mode) -> bool) -> Mode {
        *self.mode.subscribe().wait_for(|mode| wanted(*mode)).await.unwrap()
    }

    async fn pass(self, request: Request<Incoming>) -> Result<Response<Body>> {
        self.requests.send_modify(|count| *count += 1);
        let (mut head, body) = request.into_parts();
        head.headers.remove("host");
        let is_write = head.method != Method::GET && !head.uri.query().is_some_and(|query| query.contains("dryRun"));
        if *self.mode.borrow() == Mode::StallingWatches && head.uri.query().is_some_and(|it| it.contains("watch=true"))
        {
            self.held.send_modify(|count| *count += 1);
            return Ok(Response::new(Body::from_stream(futures::stream::pending::<Result<Vec<u8>>>())));
        }
        let request = Request::from_parts(head, body.collect().await?.to_bytes().into());
        if is_write && *self.mode.borrow() == Mode::HoldingWrites {
            self.held.send_modify(|count| *count += 1);
        }
        if is_write && self.until(|mode| mode != Mode::HoldingWrites).await == Mode::LosingReply {
            self.mode.send_replace(Mode::Down);
            tokio::spawn(async move { self.member.send(request).await.map(drop) });
            bail!("the reply is lost");
        }
        Ok(self.member.send(request).await?.map(Body::new))
    }
}
