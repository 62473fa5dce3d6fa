//! Checks single values. Keys in a file and flags both come through here, so they are held to the
//! same rules.

use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;
use toolcell_core::Error;
use toolcell_policy::names::require;
use toolcell_policy::{RemoteServer, Source};

pub use toolcell_policy::names::{path, variable};

const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

pub fn plugin_name(name: &str) -> Result<String, Error> {
    let legal = name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && name.len() <= 64
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    require(
        legal,
        name,
        "is not a plugin name: use up to 64 letters, digits, `_` and `-`",
    )
}

pub fn id(id: &str) -> Result<String, Error> {
    let legal = (1..=128).contains(&id.len())
        && id
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    require(
        legal,
        id,
        "is not an id: use up to 128 letters, digits, `_`, `-` and `.`",
    )
}

pub fn prefix(prefix: &str) -> Result<String, Error> {
    let legal = prefix.starts_with(|c: char| c.is_ascii_lowercase() || c == '_')
        && prefix.len() <= 32
        && prefix
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
    require(
        legal,
        prefix,
        "is not a prefix: use up to 32 lower-case letters, digits and `_`, and no digit first",
    )
}

/// An entry of a plugin's own `read` or `write`.
pub fn granted_path(entry: &str) -> Result<String, Error> {
    let is_argument = entry.starts_with('{') && entry.ends_with('}');
    require(
        !is_argument,
        entry,
        "names an argument, which only a tool's table can do",
    )?;
    path(entry)
}

pub fn key_file(file: &str) -> Result<String, Error> {
    // The error does not quote the value, since it may be a private key that was pasted by mistake.
    if file.trim().is_empty() || file.contains("://") || file.contains("-----BEGIN") {
        return Err(Error::new(
            "name the file that holds the public key, such as \"cosign.pub\"",
        ));
    }
    path(file)
}

pub fn source(source: &str) -> Result<Source, Error> {
    let authority = source
        .split_once("://")
        .and_then(|(_, rest)| rest.split('/').next());
    if authority.is_some_and(|authority| authority.contains('@')) {
        return Err(Error::new(
            "the source holds credentials; take them out, and run `docker login` for a registry or `toolcell plugin:login` for a server",
        ));
    }
    require(
        !source.trim().is_empty(),
        source,
        "is empty: name a component, such as \"tool.wasm\"",
    )?;
    let source = Source::new(&path(source)?);
    RemoteServer::of(&source).map(|_| source)
}

pub fn passed_variable(name: &str) -> Result<String, Error> {
    require(
        !variable(name)?.starts_with("TOOLCELL_"),
        name,
        "is one of toolcell's own variables, which no plugin may read",
    )
}

pub fn network(range: &str) -> Result<IpNet, Error> {
    let parsed = range
        .parse()
        .or_else(|_| range.parse::<IpAddr>().map(IpNet::from));
    parsed.map_err(|_| {
        Error::new(format!(
            "{range:?} is not an address range such as \"10.0.0.0/8\""
        ))
    })
}

pub fn size(size: &str) -> Result<u64, Error> {
    let parsed = size
        .trim()
        .parse::<bytesize::ByteSize>()
        .ok()
        .map(|size| size.as_u64());
    parsed
        .filter(|bytes| *bytes == 0 || size.contains(char::is_alphabetic))
        .ok_or_else(|| {
            Error::new(format!(
                "{size:?} is not a size with a unit, such as \"64MiB\""
            ))
        })
}

pub fn duration(duration: &str) -> Result<Duration, Error> {
    humantime::parse_duration(duration)
        .ok()
        .filter(|parsed| !parsed.is_zero() && *parsed <= MAX_TIMEOUT)
        .ok_or_else(|| {
            Error::new(format!(
                "{duration:?} is not a time between \"1ms\" and \"24h\", such as \"30s\""
            ))
        })
}
