//! What accepting an offer writes into a plugin's table, and whether a table already has it.

use toolcell_config::edit::PluginEditor;
use toolcell_core::{Capability, Error};
use toolcell_policy::{Access, Delivery, HttpRule, PluginConfig};
use toolcell_project::{Location, grant};

/// Something to write in a plugin's table.
#[derive(Clone, Debug)]
pub(crate) enum Entry {
    Path(Access, String),
    Http(HttpRule),
    PassEnv(String),
    State,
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
            Self::State => editor.switch("state", true),
            Self::Secret {
                name,
                variable,
                delivery:
                    Delivery {
                        send_to,
                        header,
                        query,
                        format,
                    },
            } => {
                editor.set(&["secrets", name], "from-env", variable)?;
                let keys = [
                    ("send-to", send_to),
                    ("header", header),
                    ("query", query),
                    ("format", format),
                ];
                let mut given = keys
                    .into_iter()
                    .filter_map(|(key, value)| Some((key, value.as_ref()?)));
                given.try_for_each(|(key, value)| editor.set(&["secrets", name], key, value))
            }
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
            Self::State => table.state,
            Self::Secret { name, .. } => table.secrets.iter().any(|secret| secret.name == *name),
        }
    }
}
