//! All that is needed to list a plugin's tools, whatever kind of plugin it is.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolcell_core::{Capability, json};

use crate::contract::{self, BuiltServer, Described, Listed};
use crate::wit::{PublishedTypes, Withheld};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// A component that exports the `toolcell:plugin` contract.
    Sdk,
    /// An MCP server that was built into such a component.
    Server,
    /// A component whose exported functions are its tools.
    Plain,
    /// A WASI command.
    Command,
    /// An MCP server that runs elsewhere.
    Remote,
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// A schema that has been checked, as indented JSON. That is how a pin has it, and takes far less memory than a tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SchemaText(Box<str>);

impl SchemaText {
    fn of(schema: Value) -> Self {
        Self(format!("{schema:#}").into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The schema as a tree. The text was written from one, but if it did not parse, nothing would match.
    pub fn value(&self) -> Value {
        let parsed = serde_json::from_str(&self.0).unwrap_or(Value::Bool(false));
        json::compact(&parsed)
    }
}

/// A tool of a loaded plugin.
pub type KnownTool = Described<SchemaText>;

impl Described {
    pub fn into_known(self) -> KnownTool {
        self.map_schemas(SchemaText::of)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Description {
    pub kind: Kind,
    pub imports: Vec<String>,
    pub tools: Vec<KnownTool>,
    pub withheld: Vec<Withheld>,
    pub published: PublishedTypes,
    pub server: Option<BuiltServer>,
    pub has_scratch: bool,
}

impl Description {
    /// A plugin that has these tools, and imports and publishes nothing.
    pub fn new(kind: Kind, listed: Listed) -> Self {
        Self {
            kind,
            imports: Vec::new(),
            tools: listed
                .tools
                .into_iter()
                .map(Described::into_known)
                .collect(),
            withheld: listed.withheld,
            published: PublishedTypes::default(),
            server: listed.server,
            has_scratch: kind == Kind::Command,
        }
    }

    pub fn uses_state(&self) -> bool {
        self.uses(Capability::State)
    }

    /// A built server's instance outlasts a call, so it cannot be one whose calls are a transaction.
    pub fn uses_calls(&self) -> bool {
        self.server.is_none() && self.uses(Capability::Calls)
    }

    /// Whether it imports the contract's interface of that name, and has a tool that may ask for it.
    fn uses(&self, capability: Capability) -> bool {
        let may_ask = |tool: &KnownTool| match &tool.needs {
            Some(needs) => needs.iter().any(|need| need.capability == capability),
            None => self.server.is_none(),
        };
        let interface = capability.to_string();
        let is_imported =
            (self.imports.iter()).any(|name| contract::is_interface(name, &interface));
        is_imported && self.tools.iter().any(may_ask)
    }
}
