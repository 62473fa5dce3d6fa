//! What accepting an offer writes into a plugin's table, and whether a table already has it.

use toolcell_config::edit::PluginEditor;
use toolcell_core::{Capability, Error};
use toolcell_policy::{
    Access, Delivery, HttpRule, PluginConfig, SecretConfig, SecretSource, ToolPattern,
};
use toolcell_project::{Location, grant};

use crate::entries;

/// Something to write in a plugin's table.
#[derive(Clone, Debug)]
pub(crate) enum Entry {
    Path(Access, String),
    Http(HttpRule),
    PassEnv(String),
    State,
    Calls(ToolPattern),
    Secret {
        name: String,
        variable: String,
        delivery: Delivery,
    },
}

impl Entry {
    pub fn write(&self, editor: &mut PluginEditor) -> Result<(), Error> {
        match self {
            Self::Path(access, path) => editor.add(&Capability::from(*access).to_string(), path),
            Self::Http(rule) => editor.add("http", &rule.to_string()),
            Self::PassEnv(name) => editor.add("pass-env", name),
            Self::Calls(tools) => editor.add("calls", &tools.to_string()),
            Self::State => editor.switch("state", true),
            Self::Secret {
                name,
                variable,
                delivery,
            } => entries::add_secret(editor, name, variable, delivery),
        }
    }

    pub fn add_to(&self, table: &mut PluginConfig) {
        match self.clone() {
            Self::Path(Access::Read, path) => table.read.push(path),
            Self::Path(Access::Write, path) => table.write.push(path),
            Self::Http(rule) => table.http.push(rule),
            Self::PassEnv(name) => table.pass_env.push(name),
            Self::Calls(tools) => table.calls.push(tools),
            Self::State => table.state = true,
            Self::Secret {
                name,
                variable,
                delivery,
            } => table.secrets.push(SecretConfig {
                name,
                source: SecretSource::Env(variable),
                delivery,
                placeholder_env: None,
            }),
        }
    }

    pub fn is_in(&self, location: &Location, table: &PluginConfig) -> bool {
        match self {
            Self::Path(access, path) => {
                let granted = grant::path_list(location, table);
                granted.covers(&grant::path_entry(location, *access, path), &granted.reads)
            }
            Self::Http(rule) => rule.is_covered_by(&table.http),
            Self::PassEnv(name) => {
                table.pass_env.contains(name) || table.env.iter().any(|(set, _)| set == name)
            }
            // A need for `*` names nothing specific, so any grant meets it.
            Self::Calls(tools) if *tools == ToolPattern::any() => !table.calls.is_empty(),
            Self::Calls(tools) => tools.is_covered_by(&table.calls),
            Self::State => table.state,
            Self::Secret { name, .. } => table.secrets.iter().any(|secret| secret.name == *name),
        }
    }
}
