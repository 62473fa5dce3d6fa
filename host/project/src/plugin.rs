//! One plugin as it is loaded: what runs its tools, and the grant that is in force for it.

use std::sync::Arc;

use toolcell_broker::Runner;
use toolcell_broker::state::StatePlace;
use toolcell_core::Error;
use toolcell_policy::{Approved, Grant, PluginConfig, ToolTable};
use toolcell_runtime::Invocation;
use toolcell_schema::command;
use toolcell_schema::description::{Description, Kind};
use toolcell_store::Digest;

use crate::client::Server;

/// A plugin's tools, as one table has them, and what runs them. It has no grant yet.
pub struct Plugin {
    pub digest: Digest,
    pub description: Arc<Description>,
    pub(crate) backend: Backend,
}

pub(crate) enum Backend {
    Wasm(Arc<toolcell_runtime::Plugin>),
    Remote(Arc<Server>),
    /// A remote server that has no pin, and that cannot be asked for its tools before a person approves it.
    Unlisted,
}

impl Plugin {
    pub(crate) fn of_wasm(
        wasm: Arc<toolcell_runtime::Plugin>,
        table: &PluginConfig,
    ) -> Result<Self, Error> {
        let mut description = wasm.description.clone();
        if description.kind == Kind::Command {
            Arc::make_mut(&mut description).tools = command::tools(table)?;
        }
        Ok(Self {
            digest: wasm.digest,
            description,
            backend: Backend::Wasm(wasm),
        })
    }

    /// Whether its tools are known.
    pub fn is_listed(&self) -> bool {
        !matches!(self.backend, Backend::Unlisted)
    }

    /// Links the plugin ahead of its first call, and compiles it if the cache lacks its code.
    pub async fn prepare(&self) -> Result<(), Error> {
        match &self.backend {
            Backend::Wasm(wasm) => wasm.prepare().await,
            Backend::Remote(_) | Backend::Unlisted => Ok(()),
        }
    }

    /// Compiles the plugin if the cache lacks its code, and keeps nothing in memory.
    pub async fn compile(&self) -> Result<(), Error> {
        match &self.backend {
            Backend::Wasm(wasm) => wasm.compile().await,
            Backend::Remote(_) | Backend::Unlisted => Ok(()),
        }
    }

    /// The runner for the tool at `index` in the description, whose table is `table`.
    pub(crate) fn runner(
        &self,
        index: usize,
        table: Option<&ToolTable>,
    ) -> Option<Arc<dyn Runner>> {
        Some(match &self.backend {
            Backend::Wasm(wasm) if self.description.kind == Kind::Command => {
                wasm.command_runner(Invocation::new(table))
            }
            Backend::Wasm(wasm) => wasm.runner(index),
            Backend::Remote(server) => {
                let pinned = self.description.tools[index].clone();
                server.runner(pinned.map_schemas(|text| text.value()))
            }
            Backend::Unlisted => return None,
        })
    }
}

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

    /// Differs once the plugin's bytes, table or approvals do. Its place in the file does not count.
    pub fn revision(&self) -> String {
        let table = PluginConfig {
            place: String::new(),
            ..self.config.clone()
        };
        Digest::of(format!(
            "{:?}",
            (table, self.plugin.digest, &self.grant.pending)
        ))
        .hex()
    }
}
