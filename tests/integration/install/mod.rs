//! `deploy/`, `apiservice/` and `certs/`, and the commands that install them.

mod certificate;
mod lab;
mod manifests;
mod members;
