//! Parses `[server]`. No error quotes the state server's URL.

use toolcell_core::Error;
use toolcell_policy::ServerConfig;
use url::Url;

use crate::reader::Table;
use crate::{client, oauth};

pub(crate) fn read(root: &Table<'_>) -> Result<ServerConfig, Error> {
    let server = root.get("server", |field| {
        let table = field.table(&["allowed-hosts", "allowed-origins", "state-url", "oauth"])?;
        Ok(ServerConfig {
            allowed_hosts: table.list("allowed-hosts", host)?,
            allowed_origins: table.list("allowed-origins", origin)?,
            state_url: table.get("state-url", |field| field.parsed(state_url))?,
            oauth: table.get("oauth", oauth::read)?,
            clients: Vec::new(),
        })
    })?;
    let has_oauth =
        root.get("server", |field| Ok(field.item().get("oauth").is_some()))? == Some(true);
    Ok(ServerConfig {
        clients: root.named("clients", |name, field| {
            client::read(name, field, has_oauth)
        })?,
        ..server.unwrap_or_default()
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
