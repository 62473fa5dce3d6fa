//! Parses `[server.oauth]`.

use toolcell_core::Error;
use toolcell_policy::OauthConfig;
use toolcell_policy::names::require;
use toolcell_policy::secret::is_confidential;
use url::Url;

use crate::reader::Field;

pub(crate) fn read(field: &Field<'_>) -> Result<OauthConfig, Error> {
    let table = field.table(&["issuer", "audience", "resource", "request-scopes"])?;
    let issuer = table.get("issuer", |field| field.parsed(issuer))?;
    let audience = table.get("audience", |field| field.parsed(audience))?;
    let resource = table.get("resource", |field| field.parsed(self::resource))?;
    let request_scopes = table.get("request-scopes", |field| field.list(scope))?;
    let issuer = issuer
        .ok_or_else(|| field.error("needs `issuer`, such as \"https://login.example.com\""))?;
    let audience = audience.ok_or_else(|| {
        field.error(
            "needs `audience`, the server's public URL, such as \"https://tools.example.com/mcp\"",
        )
    })?;
    let resource = resource.map_or_else(|| self::resource(&audience), Ok).map_err(|error| {
        field.error(format!("its `audience` {error}; if that is what the issuer's tokens have, give the URL as `resource`"))
    })?;
    Ok(OauthConfig {
        issuer,
        audience,
        resource,
        request_scopes,
    })
}

/// A URL that names nothing but a place, and that nobody on the way to it can listen in on.
fn plain_url(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok().filter(is_confidential)?;
    let is_plain = url.username().is_empty()
        && url.password().is_none()
        && text
            .bytes()
            .all(|byte| byte.is_ascii_graphic() && !b"?#\"\\".contains(&byte));
    is_plain.then_some(url)
}

pub(crate) fn issuer(text: &str) -> Result<String, Error> {
    let problem = "is not an issuer such as \"https://login.example.com\": it takes https, or http on loopback, and no query";
    require(plain_url(text).is_some(), text, problem)?;
    let problem = "is the address of the issuer's metadata; write the `issuer` that stands in that";
    require(!text.contains("/.well-known/"), text, problem)
}

fn audience(text: &str) -> Result<String, Error> {
    require(
        !text.is_empty() && text.trim() == text,
        text,
        "is empty, or has a space at an end",
    )
}

fn resource(text: &str) -> Result<Url, Error> {
    plain_url(text).filter(|_| !text.ends_with('/')).ok_or_else(|| {
        Error::new(format!(
            "{text:?} is not the server's public URL, such as \"https://tools.example.com/mcp\": that takes https, or http on loopback, and no final slash"
        ))
    })
}

/// A scope goes into a quoted header, so it is held to the characters of RFC 6749, 3.3.
pub(crate) fn scope(text: &str) -> Result<String, Error> {
    let is_legal = |byte: u8| byte.is_ascii_graphic() && !b"\"\\".contains(&byte);
    require(
        !text.is_empty() && text.bytes().all(is_legal),
        text,
        "is not one scope: it takes no space or quote",
    )
}
