//! Holds all the plugins of a project to one definition of each published type.

use std::sync::Arc;

use toolcell_core::text;

use crate::Error;
use crate::load::LoadedPlugin;

/// Gives back the `newcomer`, unless it defines a type differently from a plugin that is already loaded.
pub fn admit(loaded: &[Arc<LoadedPlugin>], newcomer: LoadedPlugin) -> Result<LoadedPlugin, Error> {
    for holder in loaded {
        let held = &holder.plugin.description.published;
        let mut types = newcomer.plugin.description.published.iter();
        if let Some((name, _)) = types.find(|(name, own)| held.get(*name).is_some_and(|other| other != *own))
        {
            return Err(Error::new(format!(
                "it defines the published type `{}` differently from plugin `{}`; build both from one copy \
                 of that package, or publish the changed one under a new version",
                text::shorten(name, 200),
                holder.config.name
            )));
        }
    }
    Ok(newcomer)
}
