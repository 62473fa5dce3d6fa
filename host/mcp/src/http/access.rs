//! Decides who may speak to the server, from a request's `Host`, `Origin` and bearer token.
//!
//! A token admits a client only if exactly one client has it.

use std::collections::HashMap;
use std::net::SocketAddr;

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use sha2::{Digest, Sha256};
use toolcell_core::{Error, text};
use toolcell_policy::{ClientConfig, ServerConfig, TOKEN_VARIABLE};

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

fn token_of(client: &ClientConfig) -> Option<String> {
    std::env::var(&client.token_env)
        .ok()
        .map(|token| token.trim().to_owned())
        .filter(|token| !token.is_empty())
}

fn clients(config: &ServerConfig) -> impl Iterator<Item = ClientConfig> {
    let is_taken = config
        .clients
        .iter()
        .any(|client| client.token_env == TOKEN_VARIABLE);
    config
        .clients
        .iter()
        .cloned()
        .chain((!is_taken).then(ClientConfig::default))
}

/// Refuses settings under which a client could not get in, or would be taken for another.
pub fn check_tokens(config: &ServerConfig) -> Result<(), Error> {
    if let Some(ClientConfig {
        name, token_env, ..
    }) = config
        .clients
        .iter()
        .find(|client| token_of(client).is_none())
    {
        return Err(Error::new(format!(
            "client `{name}` has no token; set {token_env}"
        )));
    }
    let mut holders = HashMap::new();
    for client in clients(config) {
        if let Some(other) =
            token_of(&client).and_then(|token| holders.insert(token, client.name.clone()))
        {
            return Err(Error::new(format!(
                "clients `{other}` and `{}` have the same token; give each its own",
                client.name
            )));
        }
    }
    if holders.is_empty() {
        return Err(Error::new(format!(
            "--http needs a token: set {TOKEN_VARIABLE}, name and approve [clients] in toolcell.toml or, on loopback, pass --no-auth"
        )));
    }
    Ok(())
}

/// The client whose token the request carries.
pub fn client_of(headers: &HeaderMap, config: &ServerConfig) -> Result<ClientConfig, Refusal> {
    let given = headers
        .get(header::AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.split_once(' '));
    let Some((_, token)) = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
        return Err(Refusal::new(
            StatusCode::UNAUTHORIZED,
            "send a token, as `Authorization: Bearer TOKEN`",
        ));
    };
    // Digests are compared, so that the time taken says nothing about a token.
    let given = Sha256::digest(token.trim());
    let mut holders = clients(config)
        .filter(|client| token_of(client).is_some_and(|token| Sha256::digest(token) == given));
    match (holders.next(), holders.next()) {
        (Some(client), None) => Ok(client),
        _ => Err(Refusal::new(
            StatusCode::UNAUTHORIZED,
            "this token is not known",
        )),
    }
}
