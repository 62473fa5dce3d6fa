//! Where a plugin comes from, and which sources an entry of a ceiling's `sources` allows.

use std::fmt;
use std::path::PathBuf;

use toolcell_core::{Error, Sandbox};
use url::Url;

use crate::{HttpRule, names};

const BUILTIN: &str = "builtin:";
const MCP: &str = "mcp:";
const OCI: &str = "oci://";

/// A plugin's `source`. It prints exactly as it was written, which is how the lock file holds it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// `builtin:NAME`, which is part of the program.
    Builtin(String),
    /// A path on this machine.
    File(String),
    /// Any other URL. Whether it can be used is checked when it is fetched, so that it withholds only its plugin.
    Web(String),
    /// A reference in a registry, without its `oci://`.
    Registry(String),
    /// The URL of a remote MCP server, without its `mcp:`.
    Server(String),
}

impl Source {
    pub fn new(written: &str) -> Self {
        if let Some(reference) = written.strip_prefix(OCI) {
            Self::Registry(reference.to_owned())
        } else if let Some(url) = written.strip_prefix(MCP) {
            Self::Server(url.to_owned())
        } else if written.contains("://") {
            Self::Web(written.to_owned())
        } else if let Some(name) = written.strip_prefix(BUILTIN) {
            Self::Builtin(name.to_owned())
        } else {
            Self::File(written.to_owned())
        }
    }

    pub fn file(&self) -> Option<&str> {
        if let Self::File(path) = self {
            Some(path)
        } else {
            None
        }
    }

    pub fn is_builtin(&self) -> bool {
        matches!(self, Self::Builtin(_))
    }

    pub fn is_downloaded(&self) -> bool {
        matches!(self, Self::Web(_) | Self::Registry(_))
    }

    pub fn is_server(&self) -> bool {
        matches!(self, Self::Server(_))
    }

    /// Whether the plugin can be looked at with no request.
    pub fn is_local(&self) -> bool {
        matches!(self, Self::Builtin(_) | Self::File(_))
    }

    pub fn sandbox(&self) -> Sandbox {
        if self.is_server() {
            Sandbox::Remote
        } else {
            Sandbox::Wasm
        }
    }
}

impl Default for Source {
    fn default() -> Self {
        Self::File(String::new())
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Builtin(name) => write!(f, "{BUILTIN}{name}"),
            Self::File(written) | Self::Web(written) => f.write_str(written),
            Self::Registry(reference) => write!(f, "{OCI}{reference}"),
            Self::Server(url) => write!(f, "{MCP}{url}"),
        }
    }
}

/// An entry of a ceiling's `sources`.
#[derive(Clone, Debug)]
pub enum SourcePrefix {
    /// One built-in plugin, or with an empty name all of them.
    Builtin(String),
    Directory(PathBuf),
    Web(HttpRule),
    /// The start of a reference in a registry, without its `oci://`.
    Registry(String),
    Server(HttpRule),
}

impl SourcePrefix {
    pub fn parse(entry: &str) -> Result<Self, Error> {
        Ok(match Source::new(entry) {
            Source::Registry(rest) if rest.is_empty() || rest.contains('*') => {
                return Err(Error::new(
                    "name a registry, with no `*`, as in \"oci://registry.example.com/acme/\"",
                ));
            }
            Source::Registry(rest) => Self::Registry(rest),
            Source::Builtin(name) => Self::Builtin(name),
            Source::Web(url) => Self::Web(url.parse()?),
            Source::Server(url) => Self::Server(url.parse()?),
            Source::File(path) => Self::Directory(names::path(&path)?.into()),
        })
    }

    /// Whether `source` begins with this, on whole segments. `real` says where a local file really is.
    pub fn covers(&self, source: &Source, real: &dyn Fn(&str) -> PathBuf) -> bool {
        match (self, source) {
            (Self::Builtin(allowed), Source::Builtin(name)) => {
                allowed.is_empty() || allowed == name
            }
            (Self::Directory(top), Source::File(path)) => real(path).starts_with(top),
            (Self::Web(rule), Source::Web(url)) | (Self::Server(rule), Source::Server(url)) => {
                Url::parse(url).is_ok_and(|url| rule.matches("GET", &url))
            }
            (Self::Registry(prefix), Source::Registry(reference)) => is_below(reference, prefix),
            _ => false,
        }
    }
}

fn is_below(reference: &str, prefix: &str) -> bool {
    let is_plain = reference
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c))
        && reference
            .split('/')
            .all(|segment| !matches!(segment, "" | "." | ".."));
    // A `:` or `@` begins a version only after a repository's name. After a bare host, `:` would
    // begin another port.
    let is_version =
        |rest: &str| prefix.contains('/') && rest.starts_with([':', '@']) && !rest.contains('/');
    let on_boundary = |rest: &str| {
        rest.is_empty() || prefix.ends_with('/') || rest.starts_with('/') || is_version(rest)
    };
    is_plain && reference.strip_prefix(prefix).is_some_and(on_boundary)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ceiling_sources_match_on_whole_segments() {
        for (prefix, inside, outside) in [
            ("builtin:files", "builtin:files", "builtin:filesystem"),
            ("builtin:", "builtin:fetch", "fetch.wasm"),
            (
                "https://h.example/acme",
                "https://H.example/acme/a.wasm",
                "https://h.example/acme2/a.wasm",
            ),
            (
                "https://h.example/acme/",
                "https://h.example/acme/a?v=1",
                "https://h.example/acme/../b/a",
            ),
            (
                "https://h.example",
                "https://h.example/a",
                "https://h.example.org/a",
            ),
            (
                "oci://r.example/acme/",
                "oci://r.example/acme/a:1",
                "oci://r.example/acme/../b:1",
            ),
            (
                "oci://r.example/acme/a",
                "oci://r.example/acme/a:1",
                "oci://r.example/acme/ab:1",
            ),
            (
                "oci://r.example",
                "oci://r.example/a",
                "oci://r.example:5000/a",
            ),
            ("vendor", "vendor/a.wasm", "https://h.example/vendor/a.wasm"),
        ] {
            let prefix = SourcePrefix::parse(prefix).unwrap();
            assert!(
                prefix.covers(&Source::new(inside), &|path| path.into()),
                "{inside}"
            );
            assert!(
                !prefix.covers(&Source::new(outside), &|path| path.into()),
                "{outside}"
            );
        }
    }
}
