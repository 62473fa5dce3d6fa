//! The rule across calls. Once a conversation has read strangers' text it is *exposed*, and a person approves each
//! call that destroys something, or could carry private data to a destination that nobody has vouched for.
//!
//! The rule never looks at what a result says. [`FlowConfig`] is what the operator wrote, and [`FlowApprovals`] says
//! how much of that is in force. [`ToolFlow`] is how one tool is judged, and [`Judge`] gives the [`Concern`]s of one call.

mod judge;
mod known;
mod terms;
mod tool;
mod words;

use std::fmt;

use serde::{Deserialize, Serialize};
use toolcell_core::Error;

pub use self::judge::{Concern, FileChanges, Judge};
use self::known::Known;
pub use self::known::{Destination, check_known};
pub use self::terms::FlowApprovals;
pub use self::tool::{ToolFlow, check_sends_to};
pub use self::words::vouched_by_prompt;
use crate::{Anchors, DenyRules};

/// The `[flow]` table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct FlowConfig {
    pub mode: Mode,
    pub known: Vec<String>,
    pub grants_vouch: bool,
    pub outside: Vec<String>,
}

impl Default for FlowConfig {
    fn default() -> Self {
        Self {
            mode: Mode::default(),
            known: Vec::new(),
            grants_vouch: true,
            outside: Vec::new(),
        }
    }
}

/// The loosest comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Off,
    #[default]
    Guard,
    Strict,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The table that is in force, ready to be asked.
#[derive(Debug, Default)]
pub struct FlowRules {
    pub config: FlowConfig,
    /// Covers the paths that hold strangers' text.
    pub outside: DenyRules,
    known: Known,
}

impl FlowRules {
    pub fn new(config: FlowConfig, anchors: &Anchors<'_>) -> Result<Self, Error> {
        Ok(Self {
            outside: DenyRules::new(&config.outside, anchors)?,
            known: Known::new(&config.known)?,
            config,
        })
    }
}
