//! Checks where a request comes from, by its `Host` and `Origin`, and finds its token.

use std::net::SocketAddr;

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use toolcell_core::text;
use toolcell_policy::ServerConfig;

use super::refusal::Refusal;

/// Refuses a request whose `Host` or `Origin` is not allowed. A web page can reach a local port,
/// even by pointing its own name at it, but cannot forge these two headers.
pub fn check_host_and_origin(
    request: &Request,
    config: &ServerConfig,
    own: SocketAddr,
) -> Result<(), Refusal> {
    let value = |name| {
        let mut values = request.headers().get_all(name).iter();
        let first = values
            .next()?
            .to_str()
            .ok()
            .filter(|_| values.next().is_none());
        Some(first.unwrap_or("?").to_ascii_lowercase())
    };
    let host = value(header::HOST).unwrap_or_default();
    let is_allowed = host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host();
        !host.contains('@')
            && (["localhost", "127.0.0.1", "[::1]"].contains(&name)
                || (host == own.to_string() && !own.ip().is_unspecified())
                || (config.oauth.as_ref()).is_some_and(|it| it.resource.host_str() == Some(name))
                || config
                    .allowed_hosts
                    .iter()
                    .any(|allowed| *allowed == name || *allowed == host))
    });
    if !is_allowed {
        return Err(unlisted("Host", &host, "allowed-hosts"));
    }
    let is_own = |origin: &str| {
        ["http://", "https://"]
            .iter()
            .any(|scheme| origin.strip_prefix(scheme) == Some(&host))
    };
    match value(header::ORIGIN) {
        Some(origin) if !is_own(&origin) && !config.allowed_origins.contains(&origin) => {
            Err(unlisted("Origin", &origin, "allowed-origins"))
        }
        _ => Ok(()),
    }
}

fn unlisted(header: &str, value: &str, key: &str) -> Refusal {
    let value = text::shorten(value, 256);
    Refusal::new(
        StatusCode::FORBIDDEN,
        format!("the {header} {value:?} is not in `{key}` under [server]"),
    )
}

/// The answer to a browser that asks before it posts, from an origin that has been checked.
pub fn preflight(headers: &HeaderMap) -> Response {
    let asked = headers
        .get(header::ACCESS_CONTROL_REQUEST_HEADERS)
        .cloned()
        .unwrap_or(HeaderValue::from_static(""));
    let allowed = [
        (
            header::ACCESS_CONTROL_ALLOW_METHODS,
            HeaderValue::from_static("POST"),
        ),
        (header::ACCESS_CONTROL_ALLOW_HEADERS, asked),
    ];
    (StatusCode::NO_CONTENT, allowed).into_response()
}

/// The token that a request carries, if it has one.
pub fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers
        .get(header::AUTHORIZATION)?
        .to_str()
        .ok()?
        .split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
