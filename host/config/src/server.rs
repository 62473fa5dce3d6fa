//! Parses `[server]` and `[clients]`. No error quotes the state server's URL.

use std::time::Duration;

use toolcell_core::Error;
use toolcell_policy::{ClientConfig, DEFAULT_CLIENT, MAX_CONCURRENCY, ServerConfig};
use url::Url;

use crate::reader::{Field, Table};
use crate::values;

const DEFAULT_CONCURRENCY: usize = 8;

pub(crate) fn read(root: &Table<'_>) -> Result<ServerConfig, Error> {
    let server = root.get("server", |field| {
        let table = field.table(&["allowed-hosts", "allowed-origins", "state-url"])?;
        Ok(ServerConfig {
            allowed_hosts: table.list("allowed-hosts", host)?,
            allowed_origins: table.list("allowed-origins", origin)?,
            state_url: table.get("state-url", |field| field.parsed(state_url))?,
            clients: Vec::new(),
        })
    })?;
    Ok(ServerConfig {
        clients: root.named("clients", client)?,
        ..server.unwrap_or_default()
    })
}

fn client(name: &str, field: &Field<'_>) -> Result<ClientConfig, Error> {
    let table = field.table(&["token-env", "only", "rate", "concurrency"])?;
    if name == DEFAULT_CLIENT || values::plugin_name(name).is_err() {
        return Err(field
            .error("a client's name is up to 64 letters, digits, `_` and `-`, and not `default`"));
    }
    let concurrency = table.get("concurrency", |field| {
        let count = field
            .item()
            .as_integer()
            .and_then(|count| usize::try_from(count).ok());
        count
            .filter(|count| (1..=MAX_CONCURRENCY).contains(count))
            .ok_or_else(|| field.error(format!("expected a number from 1 to {MAX_CONCURRENCY}")))
    })?;
    Ok(ClientConfig {
        name: name.to_owned(),
        token_env: (table.get("token-env", |field| field.parsed(values::variable))?)
            .ok_or_else(|| field.error("needs `token-env`, the variable that holds its token"))?,
        only: table.get("only", |field| field.list(|name| Ok(name.to_owned())))?,
        rate: table.get("rate", |field| field.parsed(rate))?,
        concurrency: concurrency.unwrap_or(DEFAULT_CONCURRENCY),
    })
}

fn rate(rate: &str) -> Result<(u32, Duration), Error> {
    let parsed = rate.split_once('/').and_then(|(count, unit)| {
        Some((
            count.trim().parse().ok().filter(|count| *count > 0)?,
            humantime::parse_duration(&format!("1{}", unit.trim())).ok()?,
        ))
    });
    let has_plain_unit = |_: &_| {
        rate.rsplit('/')
            .next()
            .is_some_and(|unit| unit.trim().chars().all(char::is_alphabetic))
    };
    parsed.filter(has_plain_unit).ok_or_else(|| {
        Error::new(format!(
            "{rate:?} is not a rate such as \"100/s\" or \"600/min\""
        ))
    })
}

fn host(host: &str) -> Result<String, Error> {
    let is_plain = !host.is_empty()
        && host
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.:[]".contains(c));
    is_plain.then(|| host.to_ascii_lowercase()).ok_or_else(|| {
        Error::new(format!("{host:?} is not a host such as \"tools.example.com\": it takes a port, but no scheme, path or `*`"))
    })
}

fn origin(origin: &str) -> Result<String, Error> {
    let url = Url::parse(origin)
        .ok()
        .filter(|url| url.origin().is_tuple() && url.path() == "/" && !origin.contains('*'));
    url.map(|url| url.origin().ascii_serialization())
        .ok_or_else(|| {
            Error::new(format!(
                "{origin:?} is not one origin such as \"https://app.example.com\""
            ))
        })
}

/// Parses a state server's URL. The error does not quote it, since it may hold a password.
pub fn state_url(url: &str) -> Result<Url, Error> {
    let parsed = Url::parse(url.trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "redis" | "rediss") && url.has_host());
    parsed.ok_or_else(|| {
        Error::new("it is not a URL such as \"redis://HOST:6379\" or, with TLS, \"rediss://…\"; a password in it has to be percent-encoded")
    })
}

/// `url` without its user, password and options.
pub fn shown(url: &Url) -> String {
    format!(
        "{}://{}",
        url.scheme(),
        &url[url::Position::BeforeHost..url::Position::AfterPath]
    )
}
