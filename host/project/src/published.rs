//! Holds all the plugins of a project to one definition of each published type.

use std::sync::Arc;

use toolcell_core::{Error, ProblemKind, text};
use toolcell_schema::description::Description;

use crate::plugin::LoadedPlugin;

/// Refuses a `newcomer` that defines a type differently from the plugin named `holder`.
pub fn check(newcomer: &Description, holder: &str, held: &Description) -> Result<(), Error> {
    let mut types = newcomer.published.iter();
    match types.find(|(name, own)| held.published.get(*name).is_some_and(|other| other != *own)) {
        None => Ok(()),
        Some((name, _)) => Err(Error::of_kind(
            ProblemKind::Plugin,
            format!(
                "it defines the published type `{}` differently from plugin `{holder}`; build both from one copy \
             of that package, or publish the changed one under a new version",
                text::shorten(name, 200),
            ),
        )),
    }
}

/// Gives back the `newcomer`, if it agrees with the plugins that are already loaded.
pub fn admit(loaded: &[Arc<LoadedPlugin>], newcomer: LoadedPlugin) -> Result<LoadedPlugin, Error> {
    let own = &newcomer.plugin.description;
    if !own.published.is_empty() {
        loaded
            .iter()
            .try_for_each(|holder| check(own, &holder.config.name, &holder.plugin.description))?;
    }
    Ok(newcomer)
}
