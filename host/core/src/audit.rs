//! One line of the audit log. The format is stored, so every field has a default and old lines
//! still read.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::changes::outline;
use crate::{Answer, Change, ChangeKind, Denial, ErrorKind};

const MAX_CHANGES: usize = 256;

/// What one call did, or one command that changed rights or took calls back: a line of the audit log.
/// Its text may be a plugin's or a model's, unescaped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct AuditRecord {
    /// The version of this format.
    pub version: u32,
    /// When the call ended, in RFC 3339 and UTC. For one whose process was killed, when it was last heard of.
    pub time: String,
    /// Names the call. Records of toolcell 0.1 have none.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub id: String,
    /// Names the agent run, MCP connection or command that made the call.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub run: String,
    /// The id of the call whose tool made this one. What this one wrote took effect with that call, unless it is `direct`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    /// The tool's name, as the caller gave it, or the command's.
    pub tool: String,
    /// Whom the call was made for, on a server with clients.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
    /// The `sub` of the caller's token, if they have signed in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// The issuer of that token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issuer: Option<String>,
    /// The tool's plugin, or None for a native or an unknown tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plugin: Option<String>,
    /// The digest of the plugin that ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// Whether the tool runs on a remote server.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub remote: bool,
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
    /// Where the other files are that it read: `FOLDER/*` for that very folder, and `FOLDER/**` for anywhere below.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub read_folders: Vec<String>,
    /// Real paths that a call which failed was given or had looked for, and neither read nor wrote.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tried: Vec<String>,
    /// Real paths that the call wrote, made, moved or deleted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub written: Vec<String>,
    /// Where the other files are that it wrote, in the form of `read_folders`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub written_folders: Vec<String>,
    /// What its commit did to files. A deleted folder stands for all that was in it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    /// The method and URL of each request that the call sent.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<String>,
    /// Whether the call changed its plugin's state.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub state_changed: bool,
    /// Whether `written` was held back and then dropped, so that none of it took effect.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub discarded: bool,
    /// Whether `written` took effect at once, with no commit.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub direct: bool,
    /// Whether the tool did not run, since an earlier call had used its idempotency key.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub replayed: bool,
    /// What became of its question, if a person had to approve it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Answer>,
    /// How this call brought strangers' text into a conversation that was clean until then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exposed: Option<String>,
    /// For a command: what it granted, revoked or approved.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rights: Vec<String>,
    /// For an undo: the ids of the calls that it took back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub undoes: Vec<String>,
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

    /// Whether the call changed files or state, as far as the host could see.
    #[doc(hidden)]
    pub fn has_changed_something(&self) -> bool {
        self.state_changed
            || !self.changes.is_empty()
            || !(self.written.is_empty() || self.discarded || self.is_held_for_parent())
    }

    /// Whether what it wrote was left to its parent's commit.
    #[doc(hidden)]
    pub fn is_held_for_parent(&self) -> bool {
        self.parent.is_some() && !self.direct && !self.discarded
    }

    /// Whether it is the record of a person's command, and not of a call.
    #[doc(hidden)]
    pub fn is_of_command(&self) -> bool {
        !(self.rights.is_empty() && self.undoes.is_empty())
    }

    /// Gives the record the first of the `changes` to files.
    #[doc(hidden)]
    pub fn list_changes(&mut self, changes: &[Change]) {
        let of_files = outline(changes)
            .into_iter()
            .filter(|it| it.kind != ChangeKind::State);
        self.changes = of_files.take(MAX_CHANGES).cloned().collect();
    }

    /// Every real path in the record, but for those of denials.
    #[doc(hidden)]
    pub fn paths_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let lists = [
            &mut self.read,
            &mut self.read_folders,
            &mut self.tried,
            &mut self.written,
            &mut self.written_folders,
        ];
        (lists.into_iter().flatten()).chain(self.changes.iter_mut().flat_map(Change::paths_mut))
    }
}
