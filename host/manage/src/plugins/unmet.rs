//! Offers the needs that a plugin of the project declares, and that its table does not meet.

use std::sync::Arc;

use toolcell_core::Error;
use toolcell_policy::PluginConfig;
use toolcell_project::{Host, Options, Settings, component};

use super::offers::{self, Offer};
use crate::edit;

pub struct UnmetNeeds {
    pub offers: Vec<Offer>,
    host: Arc<Host>,
    plugin: String,
}

impl UnmetNeeds {
    pub async fn of(options: Options, plugin: &str) -> Result<Self, Error> {
        let host = Host::open(options)?;
        let settings = Settings::read(&host)?;
        let table = edit::find(&settings.written, plugin)?;
        let found = component::find(&settings, table, None).await?.plugin;
        let needs = offers::needs_of(&found.description.tools);
        Ok(Self {
            offers: offers::offers(&settings, &settings.written, table, needs)?,
            host,
            plugin: plugin.to_owned(),
        })
    }

    /// Grants the `accepted` offers, and gives a line for each.
    pub async fn grant(&self, accepted: &[&Offer]) -> Result<Vec<String>, Error> {
        let mut change = PluginConfig::default();
        (accepted.iter().flat_map(|offer| &offer.entry)).for_each(|it| it.add_to(&mut change));
        if accepted.is_empty() {
            return Ok(Vec::new());
        }
        edit::apply(&self.host, &self.plugin, edit::GrantEdit::Grant, change).await
    }
}
