//! Passes any request to a control plane's API server.

use std::sync::Arc;

use axum::body::Body;
use http::header::{CONNECTION, LOCATION, SEC_WEBSOCKET_PROTOCOL, UPGRADE};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use hyper::upgrade::OnUpgrade;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::sanitize;
use super::stream::Stream;
use crate::api::error::ApiError;
use crate::api::impersonation::Impersonation;
use crate::hub::hosted_user::HostedUser;
use crate::hub::location::{Location, Plane};
use crate::server::call::Call;
use crate::server::connector;
use crate::server::respond::{Request, Response};
use crate::server::upgrade::splice;

/// What must be escaped again in a path that arrived decoded.
const ESCAPED: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'%')
    .add(b'<')
    .add(b'>')
    .add(b'?')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

const HOP_BY_HOP: [&str; 7] =
    ["connection", "keep-alive", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade"];
/// The starts of the names of headers that hold the caller's credentials or identity, or describe the hub.
const KEPT_OUT: [&str; 9] = [
    "authorization",
    "proxy-authorization",
    "cookie",
    "forwarded",
    "host",
    "impersonate-",
    "x-airfield-",
    "x-forwarded-",
    "x-remote-",
];
/// Browsers cannot set headers on a WebSocket, so they send their token as a protocol.
const TOKEN_PROTOCOL: &str = "base64url.bearer.authorization.k8s.io.";

pub async fn pass(
    call: &mut Call,
    plane: &Plane,
    location: &Location,
    user: &HostedUser,
    body: Body,
    stream: &Arc<Stream>,
) -> Result<Response, ApiError> {
    let (impersonation, path) = Impersonation::split(&call.target.rest);
    let path = path_and_query(path, call.head.uri.query())?;
    let mut request = Request::new(stream.body(body));
    *request.method_mut() = call.head.method.clone();
    *request.uri_mut() = connector::url(plane, &location.access(plane)?.endpoint, &path)?;
    *request.headers_mut() = inward(&call.head.headers);
    if let Some(impersonation) = &impersonation {
        impersonate(request.headers_mut(), impersonation)?;
    }
    let mut answer = call.server.connector.pools.send(plane, location, user, request).await?;
    if answer.status().is_redirection() && answer.headers().contains_key(LOCATION) {
        // client-go would follow it to any address, with the caller's token for the hub.
        let key = &plane.object.key;
        return Err(ApiError::BadGateway(format!(
            "control plane {key} answered with a redirect, which is not passed on"
        )));
    }

    let mut response = if answer.status() == StatusCode::SWITCHING_PROTOCOLS {
        let caller = call.head.extensions.remove::<OnUpgrade>().filter(|_| call.is_upgrade());
        let caller = caller.ok_or_else(|| plane.unavailable("switched protocols unasked"))?;
        let joined = splice(caller, hyper::upgrade::on(&mut answer));
        tokio::spawn(stream.clone().run(joined));
        answer.map(|_| Body::empty())
    } else {
        answer.map(|body| stream.body(Body::new(body)))
    };
    *response.headers_mut() = outward(response.headers(), response.status());
    Ok(response)
}

fn path_and_query(rest: &str, query: Option<&str>) -> Result<String, ApiError> {
    if rest.split('/').any(|segment| segment == "." || segment == "..") {
        return Err(ApiError::BadRequest("a proxied path may not have '.' or '..' as a segment".to_owned()));
    }
    let path = utf8_percent_encode(if rest.is_empty() { "/" } else { rest }, ESCAPED);
    Ok(query.map_or_else(|| path.to_string(), |query| format!("{path}?{query}")))
}

/// The control plane decides whether the caller may.
fn impersonate(headers: &mut HeaderMap, Impersonation { user, groups }: &Impersonation) -> Result<(), ApiError> {
    let groups = groups.iter().map(|group| ("impersonate-group", group));
    for (header, name) in [("impersonate-user", user)].into_iter().chain(groups) {
        // An API server takes an empty name for none, and would serve the caller as themselves.
        let value = HeaderValue::try_from(name).ok().filter(|_| !name.trim().is_empty());
        let refusal = || ApiError::BadRequest(format!("{name:?} cannot be the name of a user or group to act as"));
        headers.append(header, value.ok_or_else(refusal)?);
    }
    Ok(())
}

fn inward(headers: &HeaderMap) -> HeaderMap {
    let is_kept_out = |name: &HeaderName| KEPT_OUT.iter().any(|start| name.as_str().starts_with(start));
    let mut passed = end_to_end(headers, true, |name| is_kept_out(name) || name == SEC_WEBSOCKET_PROTOCOL);
    let protocols = listed(headers, SEC_WEBSOCKET_PROTOCOL).filter(|protocol| !protocol.starts_with(TOKEN_PROTOCOL));
    let protocols = HeaderValue::try_from(protocols.collect::<Vec<_>>().join(", ")).ok();
    passed.extend(protocols.filter(|value| !value.is_empty()).map(|value| (SEC_WEBSOCKET_PROTOCOL, value)));
    passed
}

fn outward(headers: &HeaderMap, status: StatusCode) -> HeaderMap {
    end_to_end(headers, status == StatusCode::SWITCHING_PROTOCOLS, |name| !sanitize::is_passed(name))
}

fn end_to_end(headers: &HeaderMap, may_upgrade: bool, left_out: impl Fn(&HeaderName) -> bool) -> HeaderMap {
    let is_hop_by_hop = |name: &HeaderName| {
        HOP_BY_HOP.contains(&name.as_str())
            || listed(headers, CONNECTION).any(|it| it.eq_ignore_ascii_case(name.as_str()))
    };
    let passed = headers.iter().filter(|(name, _)| !is_hop_by_hop(name) && !left_out(name));
    let mut passed: HeaderMap = passed.map(|(name, value)| (name.clone(), value.clone())).collect();
    if let Some(protocol) = headers.get(UPGRADE).filter(|_| may_upgrade) {
        passed.extend([(UPGRADE, protocol.clone()), (CONNECTION, HeaderValue::from_static("Upgrade"))]);
    }
    passed
}

fn listed(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    let values = headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split(',')).map(str::trim)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&'static str, &'static str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value))).collect()
    }

    #[test]
    fn a_path_stays_a_path_and_cannot_climb() {
        assert_eq!(path_and_query("", None).unwrap(), "/");
        assert_eq!(
            path_and_query("/a b/%2e%2e/c?d#e:f", Some("x=%2F")).unwrap(),
            "/a%20b/%252e%252e/c%3Fd%23e:f?x=%2F"
        );
        for path in ["/..", "/api/../x", "//../", "/./api"] {
            assert_eq!(path_and_query(path, None).unwrap_err().code(), 400, "{path}");
        }
    }

    #[test]
    fn no_credential_goes_in() {
        let passed = [("accept", "*/*"), ("upgrade", "websocket"), ("x-stream-protocol-version", "v4")];
        let secret = ["authorization", "cookie", "impersonate-user", "x-remote-extra-a", "x-airfield-user", "x-hop"];
        let mut sent = headers(&passed);
        sent.extend(headers(&secret.map(|name| (name, "secret"))));
        sent.extend(headers(&[
            ("connection", "Upgrade, X-Hop"),
            ("sec-websocket-protocol", "base64url.bearer.authorization.k8s.io.secret, v5.channel.k8s.io"),
        ]));
        let mut expected = headers(&passed);
        expected.extend(headers(&[("connection", "Upgrade"), ("sec-websocket-protocol", "v5.channel.k8s.io")]));
        assert_eq!(inward(&sent), expected);
    }

    #[test]
    fn no_cookie_comes_out() {
        let answered = headers(&[("set-cookie", "a=b"), ("upgrade", "h2c"), ("warning", "299 - \"old\"")]);
        assert_eq!(outward(&answered, StatusCode::OK), headers(&[("warning", "299 - \"old\"")]));
    }
}
