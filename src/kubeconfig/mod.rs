//! Kubeconfigs as kubectl loads them, and clients for them. No message quotes a value, which may be a credential.

mod client;
mod entries;
mod load;
mod merge;

use std::path::PathBuf;

pub use client::{client, direct_client, embed_certificate, tls};
pub use entries::{Entries, Selection};
pub use load::{config, default_files, from_file, home_file, in_cluster, listed_files, load, merged};
pub use merge::merge_into;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}", .0.display())]
    Read(PathBuf, #[source] std::io::Error),
    #[error("cannot write {}", .0.display())]
    Write(PathBuf, #[source] std::io::Error),
    #[error("{}: {}", .0.display(), .1)]
    InFile(PathBuf, Box<Error>),
    #[error("the kubeconfig is neither UTF-8 nor UTF-16 text")]
    NotText,
    #[error("the text is not a kubeconfig in YAML or JSON: {0}")]
    Malformed(String),
    #[error("the kubeconfig has no contexts")]
    NoContexts,
    #[error("the kubeconfig has {0} contexts and no current-context")]
    NoCurrentContext(usize),
    #[error("the kubeconfig has no {kind} {name:?}")]
    Missing { kind: &'static str, name: String },
    #[error("the kubeconfig's {kind} has a bad {field}: {cause}")]
    BadField { kind: &'static str, field: String, cause: String },
    #[error("the token holds a line break or a control character")]
    BadToken,
    #[error("cannot use the kubeconfig: {0}")]
    Unusable(String),
    #[error("cannot use the client certificate")]
    Certificate(#[source] crate::pki::Error),
    #[error(
        "an X.509 version 1 client certificate does not work through a proxy; \
         list the cluster in NO_PROXY, or use a token or a version 3 certificate"
    )]
    OldCertificateThroughProxy,
    #[error("no cluster to talk to; pass --kubeconfig, or set KUBECONFIG to a file that has a context")]
    NoCluster,
    #[error(transparent)]
    Client(#[from] Box<kube::Error>),
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        Self::Client(error.into())
    }
}
