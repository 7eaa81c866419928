//! `deploy/`, `apiservice/` and `certs/`, and the commands that install them.

mod manifests;
