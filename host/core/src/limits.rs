//! The limits on what one call may use, and how a `limits` table overrides them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{ErrorKind, ToolError};

/// How many calls that can call other tools run at once, apart from those that they make.
pub const MAX_TRANSACTIONS: usize = 32;
/// How many calls there can be in a chain, of which each has made the next.
pub const MAX_CALL_DEPTH: usize = 4;

/// What one call may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub timeout: Duration,
    /// The most bytes in all of the guest's memories and tables together.
    pub memory: u64,
    /// The most bytes in the result, as JSON.
    pub output: u64,
    /// The most bytes that may be written to files.
    pub disk: u64,
    /// The most bytes that may be received over HTTP.
    pub download: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(30),
            memory: 256 << 20,
            output: 4 << 20,
            disk: 256 << 20,
            download: 64 << 20,
        }
    }
}

/// A `limits` table, whose keys may each be left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LimitOverrides {
    pub timeout: Option<Duration>,
    pub memory: Option<u64>,
    pub output: Option<u64>,
    pub disk: Option<u64>,
    pub download: Option<u64>,
}

impl Limits {
    /// These limits, with each that `table` gives replaced.
    #[must_use]
    pub fn with(self, table: &LimitOverrides) -> Self {
        Self {
            timeout: table.timeout.unwrap_or(self.timeout),
            memory: table.memory.unwrap_or(self.memory),
            output: table.output.unwrap_or(self.output),
            disk: table.disk.unwrap_or(self.disk),
            download: table.download.unwrap_or(self.download),
        }
    }

    pub fn timed_out(&self) -> ToolError {
        ToolError::new(
            ErrorKind::Timeout,
            format!("the call ran longer than its limit of {:?}", self.timeout),
        )
        .with_limit_hint("timeout")
    }

    /// The key of the first limit that is higher than in `other`.
    pub fn first_above(&self, other: &Self) -> Option<&'static str> {
        [
            ("timeout", self.timeout > other.timeout),
            ("memory", self.memory > other.memory),
            ("output", self.output > other.output),
            ("disk", self.disk > other.disk),
            ("download", self.download > other.download),
        ]
        .into_iter()
        .find_map(|(key, above)| above.then_some(key))
    }
}
