//! Finds a plugin's component as it is pinned. This is the one step of loading that can be slow, since it may have
//! to download and compile.

use std::sync::Arc;

use toolcell_core::{Error, ProblemKind};
use toolcell_policy::PluginConfig;
use toolcell_runtime::Plugin;
use toolcell_store::Pin;

use crate::pins::{self, Obtained};
use crate::settings::Settings;

#[derive(Clone)]
pub struct Component {
    pub plugin: Arc<Plugin>,
    pub obtained: Obtained,
    /// A pin for it, if it should have one and has none.
    pub new_pin: Option<Pin>,
}

/// The component, if it is what the lock file says. `earlier` is what this process has had from the same source. It
/// saves downloading a component that has no pin, and is held to `settings` as a pin would be.
pub async fn find(
    settings: &Settings,
    config: &PluginConfig,
    earlier: Option<Obtained>,
) -> Result<Component, Error> {
    let host = &settings.host;
    let pinned = settings.pin_of(config)?;
    if host.options.locked && pinned.is_none() && !config.source.is_builtin() {
        let problem = if config.unpinned {
            "--locked refuses `pin = false`; remove that, and run `toolcell plugin:sync`"
        } else if host.is_pinned(config) {
            "--locked refuses to pin it; run `toolcell plugin:sync`, and commit toolcell.lock"
        } else {
            "--locked needs a toolcell.toml and its toolcell.lock"
        };
        return Err(Error::of_kind(ProblemKind::Pin, problem));
    }
    let is_being_developed = config.unpinned && !host.options.bytes.contains_key(&config.source);
    // A name with a colon is more likely a registry's reference, for which there is better advice.
    if let Some(path) = config
        .source
        .file()
        .filter(|path| is_being_developed && !path.contains(':'))
        && host.location.resolve(path).kind.is_none()
    {
        return Err(Error::of_kind(
            ProblemKind::Source,
            format!("{path} does not exist; run `toolcell plugin:build`"),
        ));
    }
    let obtained = match (pinned, earlier) {
        (None, Some(Obtained { digest, manifest })) => {
            let provisional = Pin {
                source: config.source.to_string(),
                digest,
                manifest,
                tools: Default::default(),
            };
            settings.obtain(config, Some(&provisional)).await?
        }
        _ => settings.obtain_as_pinned(config, pinned).await?,
    };
    let plugin = host.load_plugin(&config.name, obtained.digest).await?;
    let found = host
        .is_pinned(config)
        .then(|| pins::pin(&config.source, obtained, &plugin.description));
    if let (Some(pinned), Some(found)) = (pinned, &found) {
        pins::check_tools(config, pinned, found)?;
    }
    Ok(Component {
        plugin,
        obtained,
        new_pin: found.filter(|_| pinned.is_none()),
    })
}
