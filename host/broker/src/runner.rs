//! The one trait for "run this tool".
//!
//! A kind of tool is added by implementing it. The stages of a call never ask what kind a runner is. They ask what
//! it guarantees, and refuse a call that needs more.

use std::sync::Arc;

use serde_json::Value;
use toolcell_core::{Output, ToolError};

use crate::Broker;

#[async_trait::async_trait]
pub trait Runner: Send + Sync {
    fn guarantees(&self) -> Guarantees;

    /// Runs the tool once, with arguments that match its schema.
    ///
    /// It must end within the `timeout` of the broker's authority, and dropping the future must stop the tool.
    async fn run(&self, arguments: Value, broker: &Arc<Broker>) -> Result<Output, ToolError>;
}

/// What a runner promises about its tool. The default is nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Guarantees {
    /// The tool reaches nothing except through the broker, so a call can be narrowed to its arguments and the
    /// host sees its every effect.
    pub narrows: bool,
    /// What the tool changes can wait for a commit, so a person can be shown the changes first.
    pub holds_writes: bool,
    /// The tool can be run so that it changes nothing.
    pub dry_runs: bool,
}

impl Guarantees {
    /// The guarantees of a tool that runs in a sandbox.
    pub const ALL: Self = Self {
        narrows: true,
        holds_writes: true,
        dry_runs: true,
    };
}
