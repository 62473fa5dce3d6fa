//! Turns what a plugin's tools need into the grants that a person is offered.
//!
//! Nothing is granted here. Each offer is made once, with all the tools that need it.

mod entry;
mod judge;
mod offer;

use std::collections::HashMap;

use toolcell_core::{Capability, Error};
use toolcell_policy::{Config, Need, PluginConfig};
use toolcell_project::Settings;
use toolcell_schema::description::KnownTool;

use self::judge::Judge;
pub use self::offer::Offer;

/// One offer for each thing that `needs` ask for and `table` lacks. `config` includes `table`.
pub(super) fn offers<'a>(
    settings: &Settings,
    config: &Config,
    table: &PluginConfig,
    needs: impl IntoIterator<Item = (&'a KnownTool, &'a Need)>,
) -> Result<Vec<Offer>, Error> {
    let judge = Judge::new(settings, config, table)?;
    let mut offers = Vec::<Offer>::new();
    let mut positions = HashMap::new();
    for (tool, need) in needs {
        let Some(offer) = judge.offer(need) else {
            continue;
        };
        // A secret has one table, however many ways it is declared.
        let key = if need.capability == Capability::Secret {
            need.target.clone()
        } else {
            offer.grant.clone()
        };
        let key = (
            need.capability == Capability::Secret,
            key,
            offer.is_ordinary(),
        );
        let position = *positions.entry(key).or_insert_with(|| {
            offers.push(offer);
            offers.len() - 1
        });
        if offers[position].tools.last() != Some(&tool.name) {
            offers[position].tools.push(tool.name.clone());
        }
    }
    Ok(offers)
}

pub(super) fn needs_of(tools: &[KnownTool]) -> impl Iterator<Item = (&KnownTool, &Need)> {
    tools
        .iter()
        .flat_map(|tool| tool.needs.iter().flatten().map(move |need| (tool, need)))
}
