//! Turns `--plugin` and the grant flags into a configuration, whose values are checked like those
//! in a file.

use std::path::Path;

use toolcell_config::values;
use toolcell_core::Error;
use toolcell_policy::{Config, PluginConfig, Source};
use toolcell_project::{Options, Origin, absolute_from};
use toolcell_store::files::cannot;

/// The grant flags as they were typed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GrantFlags {
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub http: Vec<String>,
    pub pass_env: Vec<String>,
    pub state: bool,
}

/// Makes a typed path absolute. It starts at the current directory, wherever the project is.
pub(crate) fn from_here(path: &str) -> Result<String, Error> {
    let here = std::env::current_dir().map_err(cannot("open", Path::new(".")))?;
    Ok(absolute_from(&here, &values::path(path)?)
        .display()
        .to_string())
}

/// A source on the command line, as the file would have it.
pub(crate) fn source_from_here(source: &str) -> Result<Source, Error> {
    match Source::new(source) {
        Source::File(path) => from_here(&path).map(Source::File),
        _ => values::source(source),
    }
}

fn each<T>(
    flag: &str,
    values: &[String],
    parse: impl Fn(&str) -> Result<T, Error>,
) -> Result<Vec<T>, Error> {
    values
        .iter()
        .map(|value| parse(value).map_err(|error| error.context(flag)))
        .collect()
}

impl GrantFlags {
    pub(crate) fn parse(&self) -> Result<PluginConfig, Error> {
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

pub(crate) fn plugin_name(source: &Source) -> String {
    let (Source::Builtin(name) | Source::File(name) | Source::Web(name) | Source::Registry(name)) =
        source;
    let stem = Path::new(name).file_stem().unwrap_or_default();
    let legal = |c: char| {
        if c.is_ascii_alphanumeric() || c == '-' {
            c
        } else {
            '_'
        }
    };
    stem.to_string_lossy().chars().map(legal).take(64).collect()
}

pub fn with_flag_plugins(
    mut options: Options,
    root: &Path,
    plugins: Vec<(String, GrantFlags)>,
) -> Options {
    let plugin = |(source, flags): (String, GrantFlags)| {
        Ok(PluginConfig {
            name: plugin_name(&Source::new(&source)),
            place: "--plugin".into(),
            source: source_from_here(&source)?,
            ..flags.parse()?
        })
    };
    let plugins: Result<_, Error> = plugins.into_iter().map(plugin).collect();
    options.origin = Origin::Flags {
        root: root.to_owned(),
        config: plugins.map(|plugins| Config {
            plugins,
            ..Config::default()
        }),
    };
    options
}
