//! `--plugin` and the grant flags, as a configuration.

use std::path::Path;

use toolcell_core::config::{Config, PluginConfig, values};
use toolcell_store::files::cannot;

use crate::plugins::BUILTIN;
use crate::project::{Origin, absolute_from};
use crate::{Builder, Error};

/// The grant flags as they were typed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GrantFlags {
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub http: Vec<String>,
    pub pass_env: Vec<String>,
    pub state: bool,
}

/// A path on the command line starts at the current directory, wherever the project is.
pub(super) fn from_here(path: &str) -> Result<String, Error> {
    let here = std::env::current_dir().map_err(cannot("open", Path::new(".")))?;
    Ok(absolute_from(&here, &values::path(path)?).display().to_string())
}

/// A source on the command line, as the file would have it.
pub(super) fn source_from_here(source: &str) -> Result<String, Error> {
    if source.contains("://") || source.starts_with(BUILTIN) {
        values::source(source)
    } else {
        from_here(source)
    }
}

fn each<T>(flag: &str, values: &[String], parse: impl Fn(&str) -> Result<T, Error>) -> Result<Vec<T>, Error> {
    values.iter().map(|value| parse(value).map_err(|error| error.context(flag))).collect()
}

impl GrantFlags {
    pub(super) fn parse(&self) -> Result<PluginConfig, Error> {
        Ok(PluginConfig {
            read: each("--allow-read", &self.read, from_here)?,
            write: each("--allow-write", &self.write, from_here)?,
            http: each("--allow-http", &self.http, str::parse)?,
            pass_env: each("--pass-env", &self.pass_env, values::passed_variable)?,
            state: self.state,
            ..PluginConfig::default()
        })
    }
}

pub(super) fn plugin_name(source: &str) -> String {
    let stem = Path::new(source.strip_prefix(BUILTIN).unwrap_or(source)).file_stem().unwrap_or_default();
    let legal = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    stem.to_string_lossy().chars().map(legal).take(64).collect()
}

pub fn with_flag_plugins(mut builder: Builder, root: &Path, plugins: Vec<(String, GrantFlags)>) -> Builder {
    let plugin = |(source, flags): (String, GrantFlags)| {
        Ok(PluginConfig {
            name: plugin_name(&source),
            place: "--plugin".into(),
            source: source_from_here(&source)?,
            ..flags.parse()?
        })
    };
    let plugins: Result<_, Error> = plugins.into_iter().map(plugin).collect();
    builder.origin = Origin::Flags {
        root: root.to_owned(),
        config: plugins.map(|plugins| Config { plugins, ..Config::default() }),
    };
    builder
}
