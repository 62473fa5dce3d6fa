//! Decides in whose results each secret is masked.

use std::collections::HashMap;
use std::sync::Arc;

use toolcell_core::Error;
use toolcell_core::scrub::Scrubber;

use crate::plugin::LoadedPlugin;
use crate::secrets::values;

/// The shortest secret that is masked in every plugin's results. A shorter value, such as
/// `postgres`, turns up in ordinary text, so only its own plugin's results mask it.
const MIN_CHARS_TO_MASK_EVERYWHERE: usize = 16;

/// The scrubbers for what calls return, log and record.
#[derive(Default)]
pub struct Masks {
    /// Finds the secrets that are long enough to be masked in every call.
    common: Scrubber,
    /// For each plugin with shorter secrets, finds those as well.
    by_plugin: HashMap<String, Scrubber>,
    all: Scrubber,
}

impl Masks {
    pub fn new(plugins: &[Arc<LoadedPlugin>]) -> Result<Self, Error> {
        let is_long = |value: &&str| value.chars().count() >= MIN_CHARS_TO_MASK_EVERYWHERE;
        let every_value = || plugins.iter().flat_map(|plugin| values(&plugin.grant));
        let common = Scrubber::new(every_value().filter(is_long))?;
        let mut by_plugin = HashMap::new();
        for plugin in plugins
            .iter()
            .filter(|plugin| !values(&plugin.grant).all(|value| is_long(&value)))
        {
            let masked = every_value()
                .filter(is_long)
                .chain(values(&plugin.grant).filter(|value| !is_long(value)));
            by_plugin.insert(plugin.config.name.clone(), Scrubber::new(masked)?);
        }
        let all = if by_plugin.is_empty() {
            common.clone()
        } else {
            Scrubber::new(every_value())?
        };
        Ok(Self {
            common,
            by_plugin,
            all,
        })
    }

    /// The scrubber for a call of `plugin`, which is None for a native or an unknown tool.
    pub fn of(&self, plugin: Option<&LoadedPlugin>) -> &Scrubber {
        plugin
            .and_then(|plugin| self.by_plugin.get(&plugin.config.name))
            .unwrap_or(&self.common)
    }

    /// Finds whatever any call's result may have masked.
    pub fn all(&self) -> &Scrubber {
        &self.all
    }
}
