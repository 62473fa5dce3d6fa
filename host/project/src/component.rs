//! Finds a plugin's component as it is pinned. This is the one step of loading that can be slow, since it may have
//! to download and compile, or to ask a remote server for its tools.

use std::sync::Arc;

use toolcell_core::{Error, ProblemKind};
use toolcell_policy::PluginConfig;
use toolcell_store::Pin;

use crate::load::Loader;
use crate::pins::{self, Obtained};
use crate::plugin::{LoadedPlugin, Plugin};
use crate::remote::Remote;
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
    earlier: Option<Component>,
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
    if let Some(remote) = Remote::of(settings, config)? {
        let plugin = match (pinned, earlier.filter(|it| it.plugin.is_listed())) {
            (Some(pin), _) => remote.as_pinned(pin)?,
            (None, Some(earlier)) => earlier.plugin,
            (None, None) => match Box::pin(remote.list()).await {
                // It loads with no tools, so that a person can be asked about its grant.
                Err(error) if error.kind() == ProblemKind::Unapproved => remote.unlisted(),
                listed => listed?,
            },
        };
        let obtained = Obtained::unpackaged(plugin.digest);
        let needs_pin = pinned.is_none() && plugin.is_listed() && host.is_pinned(config);
        return Ok(Component {
            new_pin: needs_pin.then(|| pins::pin(&config.source, obtained, &plugin.description)),
            plugin,
            obtained,
        });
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
    let obtained = match (pinned, earlier.map(|earlier| earlier.obtained)) {
        (None, Some(Obtained { digest, manifest })) => {
            let provisional = Pin {
                source: config.source.to_string(),
                digest,
                manifest,
                command: false,
                tools: Default::default(),
            };
            settings.obtain(config, Some(&provisional)).await?
        }
        _ => settings.obtain_as_pinned(config, pinned).await?,
    };
    let plugin = host.load_plugin(config, obtained.digest).await?;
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

impl<'a> Loader<'a> {
    /// Loads one plugin, however long that takes.
    pub async fn load(&mut self, config: &'a PluginConfig) -> Result<LoadedPlugin, Error> {
        let Component {
            plugin, new_pin, ..
        } = find(self.settings, config, None).await?;
        self.finish(config, plugin, new_pin)
    }
}
