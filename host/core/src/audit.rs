//! One line of the audit log. The format is stored, so every field has a default and old lines
//! still read.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Denial, ErrorKind};

/// What one call did: a line of the audit log. Its text may be a plugin's or a model's, unescaped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct AuditRecord {
    /// The version of this format.
    pub version: u32,
    /// When the call ended, in RFC 3339 and UTC. For one whose process was killed, when it was last heard of.
    pub time: String,
    /// The tool's name, as the caller gave it.
    pub tool: String,
    /// Whom the call was made for, on a server with clients.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
    /// The tool's plugin, or None for a native or an unknown tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plugin: Option<String>,
    /// The digest of the plugin that ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// Whether the call succeeded.
    pub ok: bool,
    /// How the call failed. The message is left out, since it may quote arguments.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<ErrorKind>,
    /// How long the call took.
    pub duration_ms: f64,
    /// Real paths that the call opened or listed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub read: Vec<String>,
    /// Real paths that the call wrote, made, moved or deleted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub written: Vec<String>,
    /// The method and URL of each request that the call sent.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<String>,
    /// Whether the call changed its plugin's state.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub state_changed: bool,
    /// Whether `written` was held back and then dropped, so that none of it took effect.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub discarded: bool,
    /// Whether the tool did not run, since an earlier call had used its idempotency key.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub replayed: bool,
    /// What was refused to the call.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub denials: Vec<Denial>,
    /// How many entries the lists above had no room for.
    #[serde(skip_serializing_if = "is_zero")]
    pub dropped: u64,
    /// How many calls, just before this one, its client's rate refused without a record of their own.
    #[serde(skip_serializing_if = "is_zero")]
    pub unrecorded: u64,
    /// The call's arguments, if the configuration has the audit log keep them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Value>,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl AuditRecord {
    #[doc(hidden)]
    pub const VERSION: u32 = 1;
}
