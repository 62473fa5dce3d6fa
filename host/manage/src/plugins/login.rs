//! Finds the remote server that `plugin:login` and `plugin:logout` are about.

use toolcell_core::Error;
use toolcell_policy::{PluginConfig, Source};
use toolcell_project::{Host, Options, Remote, Settings};

use crate::{edit, flags};

/// A remote server, and the project that its tokens are for.
pub struct NamedServer {
    pub settings: Settings,
    table: PluginConfig,
}

impl NamedServer {
    /// `named` is a plugin of the project, or an `mcp:` source that has yet to be added.
    pub fn find(options: Options, named: &str) -> Result<Self, Error> {
        let typed = Some(named).filter(|it| Source::new(it).is_server());
        let typed_source = typed.map(flags::source_from_here).transpose()?;
        let host = Host::open(Options {
            may_be_new: typed_source.is_some(),
            typed_source: typed_source.clone(),
            ..options
        })?;
        let settings = Settings::read(&host)?;
        let table = match typed_source {
            Some(source) => PluginConfig {
                name: flags::plugin_name(&source),
                limits: settings.config()?.limits,
                source,
                ..PluginConfig::default()
            },
            None if named.contains("://") => {
                return Err(Error::new("put `mcp:` in front of a server's URL"));
            }
            None => edit::find(settings.config()?, named)?.clone(),
        };
        Ok(Self { settings, table })
    }

    pub fn remote(&self) -> Result<Remote<'_>, Error> {
        Remote::of(&self.settings, &self.table)?.ok_or_else(|| {
            Error::new(format!(
                "`{}` is not a remote server, so there is no sign-in; give its token as a secret",
                self.table.name
            ))
        })
    }
}
