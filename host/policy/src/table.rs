//! A project's configuration as values. `toolcell_config` makes them from `toolcell.toml`, and commands from flags.
//!
//! Paths here are as they were written. They become real paths when a plugin is loaded.

use std::sync::Arc;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use toolcell_core::{Label, Limits};

use crate::flow::FlowConfig;
use crate::{
    Bounds, CommandLine, Delivery, HttpRule, NetworkConfig, Origins, Retentions, ServerConfig,
    Source, ToolPattern,
};

/// A project's configuration, with its paths as they were written.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {
    /// Names the project's state, wherever the project is.
    pub id: Option<String>,
    pub limits: Limits,
    /// Whether the audit log keeps arguments and query strings.
    pub audit_arguments: bool,
    pub retentions: Retentions,
    pub server: Arc<ServerConfig>,
    pub network: NetworkConfig,
    pub flow: FlowConfig,
    pub plugins: Vec<PluginConfig>,
}

/// One `[plugins.NAME]` table.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PluginConfig {
    pub name: String,
    /// The file and line of the table, for messages.
    pub place: String,
    pub source: Source,
    /// Whether the table has `pin = false`, so that the plugin follows its source.
    pub unpinned: bool,
    /// The file of the public key that must have signed the plugin.
    pub verify_key: Option<String>,
    pub prefix: Option<String>,
    pub only: Option<Vec<String>>,
    /// Whether the table has `listed = false`, so that no model is offered its tools.
    pub unlisted: bool,
    /// What a person is asked about for each tool whose own table does not say.
    pub ask: Ask,
    pub read: Vec<String>,
    pub write: Vec<String>,
    /// Whether the table has `writes = "direct"`, so that writes are not held back.
    pub direct_writes: bool,
    pub deny: Vec<String>,
    pub http: Vec<HttpRule>,
    pub private_networks: Vec<IpNet>,
    pub origins: Origins,
    /// The guest's command-line arguments.
    pub args: Vec<String>,
    /// For a WASI command: each absolute path at which it expects data, and where that is.
    pub mounts: Vec<(String, String)>,
    pub env: Vec<(String, String)>,
    pub pass_env: Vec<String>,
    pub state: bool,
    pub calls: Vec<ToolPattern>,
    pub secrets: Vec<SecretConfig>,
    pub limits: Limits,
    pub tools: Vec<ToolTable>,
}

impl PluginConfig {
    /// Every `ask` that the table or one of its tools' tables has.
    pub fn asks(&self) -> impl Iterator<Item = Ask> {
        (self.tools.iter().filter_map(|tool| tool.ask)).chain([self.ask])
    }

    /// Whether `only` leaves in the tool that the plugin itself calls `tool`.
    pub fn offers(&self, tool: &str) -> bool {
        self.only
            .as_ref()
            .is_none_or(|only| only.iter().any(|name| name == tool))
    }
}

/// What a person is asked about, for each call of a tool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ask {
    #[default]
    Nothing,
    /// Each call, before it runs.
    Call,
    /// What each call would change, after it has run.
    Changes,
}

impl Ask {
    /// What a plugin's `ask` comes to for one of its tools. A request that changes something cannot be held back
    /// and shown, so a tool that may send one is asked about before it runs.
    pub fn for_tool(self, changes_nothing: bool, may_send_changes: bool) -> Self {
        match self {
            Self::Changes if changes_nothing => Self::Nothing,
            Self::Changes if may_send_changes => Self::Call,
            ask => ask,
        }
    }

    pub(crate) fn is_nothing(&self) -> bool {
        *self == Self::Nothing
    }
}

/// One `[plugins.NAME.tools.TOOL]` table.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolTable {
    pub name: String,
    pub description: Option<String>,
    pub bounds: Bounds,
    /// None leaves it to the plugin's `ask`.
    pub ask: Option<Ask>,
    /// For a WASI command: how it is run as this tool. None for the general tool.
    pub command_line: Option<CommandLine>,
    /// For a WASI command: the exit statuses that are success, if not 0 alone.
    pub exit_codes: Option<Vec<i32>>,
    pub label: Label,
    pub limits: Limits,
}

/// One `[plugins.NAME.secrets.SECRET]` table.
#[derive(Clone, Debug, PartialEq)]
pub struct SecretConfig {
    pub name: String,
    pub source: SecretSource,
    pub delivery: Delivery,
    pub placeholder_env: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SecretSource {
    Env(String),
    File(String),
}

impl SecretSource {
    pub fn variable(&self) -> Option<&str> {
        if let Self::Env(name) = self {
            Some(name)
        } else {
            None
        }
    }

    pub fn file(&self) -> Option<&str> {
        if let Self::File(path) = self {
            Some(path)
        } else {
            None
        }
    }
}

impl Config {
    pub fn secrets(&self) -> impl Iterator<Item = &SecretConfig> {
        self.plugins.iter().flat_map(|plugin| &plugin.secrets)
    }

    /// Whether the file itself holds a password, in the URL of a proxy or a state server.
    pub fn has_password(&self) -> bool {
        let state_url = self.server.state_url.as_ref();
        self.network.has_password()
            || state_url.is_some_and(|url| url.password().is_some() || url.query().is_some())
    }
}
