//! What a client needs to start this project's server from anywhere.

use std::collections::BTreeSet;

use toolcell_core::config::{PluginConfig, SecretSource};

use crate::project::Origin;
use crate::{Builder, Error, approvals};

pub struct Launch {
    /// After `mcp:serve`, with absolute paths.
    pub arguments: Vec<String>,
    /// The variables that plugins' secrets and `pass-env` come from.
    pub variables: BTreeSet<String>,
}

pub fn launch(builder: &Builder) -> Result<Launch, Error> {
    let project = approvals::open_project(builder, &builder.find_home()?)?;
    let config = project.config()?;
    let root =
        project.root.to_str().ok_or_else(|| Error::new("the project's path is not UTF-8; rename it"))?;
    let mut arguments = vec!["--project-root".to_owned(), root.to_owned()];
    arguments.extend(builder.locked.then(|| "--locked".into()));
    arguments
        .extend(builder.ceilings.iter().flat_map(|file| ["--ceiling".into(), file.display().to_string()]));
    if matches!(project.origin, Origin::Flags { .. }) {
        arguments.extend(config.plugins.iter().flat_map(flags));
    }
    let secrets = config.secrets().filter_map(|secret| match &secret.source {
        SecretSource::Env(name) => Some(name),
        SecretSource::File(_) => None,
    });
    let variables =
        config.plugins.iter().flat_map(|plugin| &plugin.pass_env).chain(secrets).cloned().collect();
    Ok(Launch { arguments, variables })
}

fn flags(plugin: &PluginConfig) -> Vec<String> {
    let rules: Vec<_> = plugin.http.iter().map(ToString::to_string).collect();
    let lists = [
        ("--plugin", std::slice::from_ref(&plugin.source)),
        ("--allow-read", &plugin.read),
        ("--allow-write", &plugin.write),
        ("--allow-http", &rules),
        ("--pass-env", &plugin.pass_env),
    ];
    let pairs = lists
        .into_iter()
        .flat_map(|(flag, values)| values.iter().flat_map(|value| [flag.to_owned(), value.clone()]));
    pairs.chain(plugin.state.then(|| "--allow-state".into())).collect()
}
