//! Turns `--plugin` and the grant flags into a configuration, whose values are checked like those
//! in a file.

use std::path::Path;

use toolcell_config::values;
use toolcell_core::Error;
use toolcell_policy::{Config, Delivery, PluginConfig, SecretConfig, SecretSource, Source};
use toolcell_project::{Options, Origin, absolute_from};
use toolcell_store::files::cannot;

/// The grant flags as they were typed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GrantFlags {
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub http: Vec<String>,
    pub pass_env: Vec<String>,
    /// Each is `NAME=VARIABLE`.
    pub secrets: Vec<String>,
    pub state: bool,
    pub calls: Vec<String>,
    /// The guest's command-line arguments, which only `--plugin` takes.
    pub args: Vec<String>,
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

fn secret(flag: &str) -> Result<SecretConfig, Error> {
    // The flag is not quoted, since a person may have typed the secret itself.
    let expected = || {
        Error::new(
            "write NAME=VARIABLE: the name that the plugin declares, and the variable that holds the value",
        )
    };
    let (name, variable) = flag.split_once('=').ok_or_else(expected)?;
    // A token is a valid name for a variable too, and must not be written into toolcell.toml.
    if variable.contains(char::is_lowercase) && std::env::var_os(variable).is_none() {
        return Err(expected());
    }
    Ok(SecretConfig {
        name: values::variable(name)?,
        source: SecretSource::Env(values::passed_variable(variable)?),
        delivery: Delivery::default(),
        placeholder_env: None,
    })
}

impl GrantFlags {
    pub(crate) fn parse(&self) -> Result<PluginConfig, Error> {
        Ok(PluginConfig {
            read: each("--allow-read", &self.read, from_here)?,
            write: each("--allow-write", &self.write, from_here)?,
            http: each("--allow-http", &self.http, str::parse)?,
            pass_env: each("--pass-env", &self.pass_env, values::passed_variable)?,
            secrets: each("--secret", &self.secrets, secret)?,
            state: self.state,
            calls: each("--allow-call", &self.calls, str::parse)?,
            args: self.args.clone(),
            ..PluginConfig::default()
        })
    }
}

/// A server's name, which is `example` for `https://mcp.example.com/mcp`.
fn server_name(url: &str) -> String {
    let url = url::Url::parse(url).ok();
    let labels = url
        .iter()
        .filter_map(url::Url::domain)
        .flat_map(|it| it.split('.'));
    let mut telling = labels.filter(|it| !matches!(*it, "mcp" | "api" | "www" | "localhost"));
    telling.next().unwrap_or("remote").to_owned()
}

pub(crate) fn plugin_name(source: &Source) -> String {
    let name = match source {
        Source::Server(url) => return server_name(url),
        Source::Builtin(name) | Source::File(name) | Source::Web(name) | Source::Registry(name) => {
            name
        }
    };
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
        config: Box::new(plugins.map(|plugins| Config {
            plugins,
            ..Config::default()
        })),
    };
    options
}
