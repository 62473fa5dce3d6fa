//! One plugin as it is loaded: its component, and the grant that is in force for it.

use std::sync::Arc;

use toolcell_broker::state::StatePlace;
use toolcell_policy::{Approved, Grant, PluginConfig};
use toolcell_runtime::Plugin;

pub struct LoadedPlugin {
    pub config: PluginConfig,
    pub plugin: Arc<Plugin>,
    pub grant: Arc<Grant>,
    /// What an approval of the plugin is tied to: its digest or, if it is not pinned, its source.
    pub subject: String,
    /// The whole table, as a person's yes to it would be stored. None if nothing waits.
    pub to_approve: Option<Box<Approved>>,
    /// The key that has become less strict since the last approval.
    pub loosened: Option<String>,
    /// Where the plugin's state is. A server there also keeps its results and open questions.
    pub state: StatePlace,
}

impl LoadedPlugin {
    /// What identifies its code, in a question and in the audit log.
    pub fn digest(&self) -> String {
        self.plugin.digest.to_string()
    }

    /// Whether the plugin has the same bytes, table and approvals as `other`. Its place in the file
    /// does not count.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.config
            == PluginConfig {
                place: self.config.place.clone(),
                ..other.config.clone()
            }
            && self.plugin.digest == other.plugin.digest
            && self.grant.pending == other.grant.pending
    }
}
