//! One log line for each write, upgraded connection and credential that is handed out. It never holds a body.

use axum::middleware::Next;
use http::header::UPGRADE;
use tracing::Instrument;

use super::extensions::{audit_id, caller, target};
use super::observe::answer_panic;
use crate::api::error::ApiError;
use crate::api::kinds::Subresource;
use crate::server::call::Audited;
use crate::server::respond::{Request, Response};

const MAX_PATH: usize = 1024;

pub async fn audit(mut request: Request, next: Next) -> Result<Response, ApiError> {
    let target = target(&request)?.clone();
    if target.verb.reads() && !(target.connects() && request.headers().contains_key(UPGRADE)) {
        return Ok(next.run(request).await);
    }
    let (user, audit_id, audited) = (caller(&request)?.user.clone(), audit_id(&request).to_owned(), Audited::default());
    let (report, _connected) = (audited.report.clone(), audited.hung_up.clone().drop_guard());
    request.extensions_mut().insert(audited);
    // In a task of its own, so that a client that hangs up leaves no write half done or unaudited.
    let write = async move {
        let response = next.run(request).await;
        tracing::info!(
            user = user.name,
            verb = target.verb.name(),
            resource = target.kind.info().plural,
            subresource = target.subresource.map(Subresource::name),
            namespace = target.scope(),
            name = report.name.lock().as_ref().unwrap_or(&target.name),
            path = Some(&target.rest[..target.rest.floor_char_boundary(MAX_PATH)]).filter(|path| !path.is_empty()),
            member = report.member.lock().as_deref(),
            code = response.status().as_u16(),
            dry_run = *report.dry_run.lock(),
            audit_id,
            "audit"
        );
        response
    };
    Ok(tokio::spawn(write.in_current_span()).await.unwrap_or_else(|panic| answer_panic(Box::new(panic))))
}
