//! What a client needs to start this project's server from anywhere.

use std::collections::BTreeSet;

use toolcell_core::Error;
use toolcell_policy::PluginConfig;
use toolcell_project::{Host, Options, Origin};

pub struct Launch {
    /// The arguments that follow `mcp:serve`, with absolute paths.
    pub arguments: Vec<String>,
    /// The variables that plugins' secrets and `pass-env` come from.
    pub variables: BTreeSet<String>,
}

pub fn launch(options: Options) -> Result<Launch, Error> {
    let host = Host::open(options)?;
    let Host {
        location, options, ..
    } = &*host;
    let config = location.config()?;
    let root = location
        .root
        .to_str()
        .ok_or_else(|| Error::new("the project's path is not UTF-8; rename it"))?;
    let mut arguments = vec!["--project-root".to_owned(), root.to_owned()];
    arguments.extend(options.locked.then(|| "--locked".into()));
    arguments.extend(options.exposed.then(|| "--exposed".into()));
    arguments.extend(
        options
            .ceilings
            .iter()
            .flat_map(|file| ["--ceiling".into(), file.display().to_string()]),
    );
    if matches!(location.origin, Origin::Flags { .. }) {
        arguments.extend(config.plugins.iter().flat_map(flags));
    }
    let secrets = config
        .secrets()
        .filter_map(|secret| secret.source.variable());
    let variables = config
        .plugins
        .iter()
        .flat_map(|plugin| &plugin.pass_env)
        .map(String::as_str)
        .chain(secrets)
        .map(str::to_owned)
        .collect();
    Ok(Launch {
        arguments,
        variables,
    })
}

fn flags(plugin: &PluginConfig) -> Vec<String> {
    let rules: Vec<_> = plugin.http.iter().map(ToString::to_string).collect();
    let calls: Vec<_> = plugin.calls.iter().map(ToString::to_string).collect();
    let secrets = Vec::from_iter(
        (plugin.secrets.iter())
            .filter_map(|secret| Some(format!("{}={}", secret.name, secret.source.variable()?))),
    );
    let lists = [
        ("--plugin", &[plugin.source.to_string()][..]),
        ("--allow-read", &plugin.read),
        ("--allow-write", &plugin.write),
        ("--allow-http", &rules),
        ("--allow-call", &calls),
        ("--pass-env", &plugin.pass_env),
        ("--secret", &secrets),
        ("--arg", &plugin.args),
    ];
    let pairs = lists.into_iter().flat_map(|(flag, values)| {
        values
            .iter()
            .flat_map(|value| [flag.to_owned(), value.clone()])
    });
    pairs
        .chain(plugin.state.then(|| "--allow-state".into()))
        .collect()
}
