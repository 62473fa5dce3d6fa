//! The ceiling's file: the most that any plugin may have.

use ipnet::IpNet;
use url::Url;

use super::network::{self, NetworkConfig};
use super::reader::{Field, Source};
use super::{Config, SecretSource, check_version, limits, values};
use crate::policy::HttpRule;
use crate::{Error, Limits};

/// A ceiling, with its paths as they were written.
#[derive(Clone, Debug)]
pub struct CeilingConfig {
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub http: Vec<HttpRule>,
    pub private_networks: Vec<IpNet>,
    pub pass_env: Vec<String>,
    pub state: bool,
    pub limits: Limits,
    pub secrets: Vec<SecretSource>,
    /// None allows any.
    pub sources: Option<Vec<SourcePrefix>>,
    /// None asks for no signature.
    pub verify_keys: Option<Vec<String>>,
    pub network: NetworkConfig,
}

/// An entry of `sources`.
#[derive(Clone, Debug)]
pub enum SourcePrefix {
    /// `builtin:NAME`, or `builtin:` for all of them.
    Builtin(String),
    Web(HttpRule),
    /// What follows `oci://`.
    Registry(String),
    Path(String),
}

const BUILTIN: &str = "builtin:";
const OCI: &str = "oci://";

impl SourcePrefix {
    fn parse(entry: &str) -> Result<Self, Error> {
        Ok(match entry.strip_prefix(OCI) {
            Some(rest) if rest.is_empty() || rest.contains('*') => {
                return Err(Error::new(
                    "name a registry, with no `*`, as in \"oci://registry.example.com/acme/\"",
                ));
            }
            Some(rest) => Self::Registry(rest.to_owned()),
            None if entry.starts_with(BUILTIN) => Self::Builtin(entry.to_owned()),
            None if entry.contains("://") => Self::Web(entry.parse()?),
            None => Self::Path(values::path(entry)?),
        })
    }

    /// Whether `source` begins with this, on whole segments. `holds` decides that for a local file.
    pub fn matches(&self, source: &str, holds: impl Fn(&str) -> bool) -> bool {
        match self {
            Self::Builtin(name) => source == name || (name == BUILTIN && source.starts_with(BUILTIN)),
            Self::Web(rule) => {
                source.contains("://") && Url::parse(source).is_ok_and(|url| rule.matches("GET", &url))
            }
            Self::Registry(prefix) => source.strip_prefix(OCI).is_some_and(|name| is_below(name, prefix)),
            Self::Path(top) => !source.starts_with(BUILTIN) && !source.contains("://") && holds(top),
        }
    }
}

fn is_below(reference: &str, prefix: &str) -> bool {
    let is_plain = reference.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c))
        && reference.split('/').all(|segment| !matches!(segment, "" | "." | ".."));
    // After a bare host, `:` would begin another port.
    let is_version = |rest: &str| prefix.contains('/') && rest.starts_with([':', '@']) && !rest.contains('/');
    let on_boundary =
        |rest: &str| rest.is_empty() || prefix.ends_with('/') || rest.starts_with('/') || is_version(rest);
    is_plain && reference.strip_prefix(prefix).is_some_and(on_boundary)
}

fn secret(entry: &str) -> Result<SecretSource, Error> {
    if entry.contains(['/', '.']) {
        values::path(entry).map(SecretSource::File)
    } else {
        values::passed_variable(entry).map(SecretSource::Env)
    }
}

impl CeilingConfig {
    /// Parses `text`. Errors begin with `label`.
    pub fn parse(label: &str, text: &str) -> Result<Self, Error> {
        let source = Source::parse(label, text)?;
        check_version(&source)?;
        let root = source.root().table(&[
            "version",
            "read",
            "write",
            "http",
            "private-networks",
            "pass-env",
            "state",
            "limits",
            "secrets",
            "sources",
            "verify-keys",
            "network",
        ])?;
        Ok(Self {
            read: root.list("read", values::granted_path)?,
            write: root.list("write", values::granted_path)?,
            http: root.list("http", str::parse)?,
            private_networks: root.list("private-networks", values::network)?,
            pass_env: root.list("pass-env", values::passed_variable)?,
            state: root.get("state", Field::boolean)? == Some(true),
            limits: Limits::default().with(&root.get("limits", limits)?.unwrap_or_default()),
            secrets: root.list("secrets", secret)?,
            sources: root.get("sources", |field| field.list(SourcePrefix::parse))?,
            verify_keys: root.get("verify-keys", |field| field.list(values::path))?,
            network: root.get("network", network::read)?.unwrap_or_default(),
        })
    }

    /// Lowers the limits that `config` left to their defaults.
    pub fn cap_limits(&self, config: &mut Config) {
        let most = self.limits;
        let cap = |limits: &mut Limits| {
            *limits = Limits {
                timeout: limits.timeout.min(most.timeout),
                memory: limits.memory.min(most.memory),
                output: limits.output.min(most.output),
                disk: limits.disk.min(most.disk),
                download: limits.download.min(most.download),
            };
        };
        cap(&mut config.limits);
        for plugin in &mut config.plugins {
            cap(&mut plugin.limits);
            plugin.tools.iter_mut().for_each(|tool| cap(&mut tool.limits));
        }
    }
}

/// A project's configuration as it was written, for naming the line of an entry.
pub struct Written(Source);

impl Written {
    pub fn parse(label: &str, text: &str) -> Result<Self, Error> {
        Source::parse(label, text).map(Self)
    }

    /// An error at the deepest of `keys` that is there, or at entry `index` of that list.
    pub fn error(&self, keys: &[&str], index: Option<usize>, problem: &str) -> Error {
        let field = keys.iter().fold(self.0.root(), |field, key| {
            let member = field.entries().unwrap_or_default().into_iter().find(|(name, _)| name == key);
            member.map_or(field, |(_, member)| member)
        });
        index.and_then(|index| field.entry(index)).unwrap_or(field).error(problem)
    }

    /// Refuses the first limit that is set above `most`, those of the ceiling `name`.
    pub fn check_limits(&self, most: &Limits, name: &str) -> Result<(), Error> {
        check_limits(&self.0.root(), &["plugins", "tools"], most, name)
    }
}

/// `nested` are the keys, one for each level down, under which more tables have `limits`.
fn check_limits(table: &Field<'_>, nested: &[&str], most: &Limits, name: &str) -> Result<(), Error> {
    for (key, field) in table.entries()? {
        if key == "limits"
            && let Some(above) = most.with(&limits(&field)?).first_above(most)
        {
            let size = |bytes| bytesize::ByteSize(bytes).to_string();
            let allowed = match above {
                "timeout" => humantime::format_duration(most.timeout).to_string(),
                "memory" => size(most.memory),
                "output" => size(most.output),
                "disk" => size(most.disk),
                _ => size(most.download),
            };
            let entry = field.entries()?.into_iter().find(|(key, _)| *key == above);
            let problem = format!("the ceiling {name} allows at most {allowed}; lower this");
            return Err(entry.map_or(field, |(_, entry)| entry).error(problem));
        }
        if nested.first() == Some(&key) {
            field
                .entries()?
                .iter()
                .try_for_each(|(_, inner)| check_limits(inner, &nested[1..], most, name))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ceiling_sources_match_on_whole_segments() {
        for (prefix, inside, outside) in [
            ("builtin:files", "builtin:files", "builtin:filesystem"),
            ("builtin:", "builtin:fetch", "fetch.wasm"),
            ("https://h.example/acme", "https://H.example/acme/a.wasm", "https://h.example/acme2/a.wasm"),
            ("https://h.example/acme/", "https://h.example/acme/a?v=1", "https://h.example/acme/../b/a"),
            ("https://h.example", "https://h.example/a", "https://h.example.org/a"),
            ("oci://r.example/acme/", "oci://r.example/acme/a:1", "oci://r.example/acme/../b:1"),
            ("oci://r.example/acme/a", "oci://r.example/acme/a:1", "oci://r.example/acme/ab:1"),
            ("oci://r.example", "oci://r.example/a", "oci://r.example:5000/a"),
            ("vendor", "vendor/a.wasm", "https://h.example/vendor/a.wasm"),
        ] {
            let prefix = SourcePrefix::parse(prefix).unwrap();
            assert!(prefix.matches(inside, |_| true), "{inside}");
            assert!(!prefix.matches(outside, |_| true), "{outside}");
        }
    }
}
