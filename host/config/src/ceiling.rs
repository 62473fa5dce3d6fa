//! Parses a ceiling's file, and finds the line of a project's entry that a ceiling refuses.

use ipnet::IpNet;
use toolcell_core::{Error, Limits, ProblemKind};
use toolcell_policy::{HttpRule, NetworkConfig, SecretSource, SourcePrefix, ToolPattern};

use crate::common::{check_version, limits};
use crate::reader::{Field, TomlFile};
use crate::{network, oauth, values};

/// A ceiling, with its paths as they were written.
#[derive(Clone, Debug)]
pub struct CeilingConfig {
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub http: Vec<HttpRule>,
    pub private_networks: Vec<IpNet>,
    pub pass_env: Vec<String>,
    pub state: bool,
    pub calls: Vec<ToolPattern>,
    pub limits: Limits,
    pub secrets: Vec<SecretSource>,
    pub issuers: Vec<String>,
    pub token_files: Vec<String>,
    /// The sources that plugins may come from, or None to allow any.
    pub sources: Option<Vec<SourcePrefix>>,
    /// The files of the keys of which one must have signed a plugin, or None to ask for no
    /// signature.
    pub verify_keys: Option<Vec<String>>,
    pub network: NetworkConfig,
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
        let source = TomlFile::parse(label, text)?;
        check_version(&source)?;
        let root = source.root().table(&[
            "version",
            "read",
            "write",
            "http",
            "private-networks",
            "pass-env",
            "state",
            "calls",
            "limits",
            "secrets",
            "issuers",
            "token-files",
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
            calls: root.list("calls", str::parse)?,
            limits: Limits::default().with(&root.get("limits", limits)?.unwrap_or_default()),
            secrets: root.list("secrets", secret)?,
            issuers: root.list("issuers", oauth::issuer)?,
            token_files: root.list("token-files", values::path)?,
            sources: root.get("sources", |field| field.list(SourcePrefix::parse))?,
            verify_keys: root.get("verify-keys", |field| field.list(values::path))?,
            network: root.get("network", network::read)?.unwrap_or_default(),
        })
    }
}

/// A project's configuration as it was written, for naming the line of an entry.
pub struct Written(TomlFile);

impl Written {
    pub fn parse(label: &str, text: &str) -> Result<Self, Error> {
        TomlFile::parse(label, text).map(Self)
    }

    /// An error at the deepest of `keys` that is there, or at entry `index` of that list.
    pub fn error(
        &self,
        keys: &[&str],
        index: Option<usize>,
        problem: impl std::fmt::Display,
    ) -> Error {
        let field = keys.iter().fold(self.0.root(), |field, key| {
            let member = field
                .entries()
                .unwrap_or_default()
                .into_iter()
                .find(|(name, _)| name == key);
            member.map_or(field, |(_, member)| member)
        });
        let at_line = index
            .and_then(|index| field.entry(index))
            .unwrap_or(field)
            .error(problem);
        Error::of_kind(ProblemKind::Ceiling, at_line.to_string())
    }

    /// Refuses the first limit that is set above `most`, those of the ceiling `name`.
    pub fn check_limits(&self, most: &Limits, name: &str) -> Result<(), Error> {
        check_limits(&self.0.root(), &["plugins", "tools"], most, name)
    }
}

/// Checks the `limits` of `table` and of the tables below it. `nested` has the key that leads to
/// each further level.
fn check_limits(
    table: &Field<'_>,
    nested: &[&str],
    most: &Limits,
    name: &str,
) -> Result<(), Error> {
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
            let at_line = entry.map_or(field, |(_, entry)| entry).error(problem);
            return Err(Error::of_kind(ProblemKind::Ceiling, at_line.to_string()));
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
