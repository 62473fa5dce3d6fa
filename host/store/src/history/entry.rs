//! What the history keeps of one call. These types are stored.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use toolcell_core::changes::Excerpt;

use crate::StateKey;

/// What a list shows of a call that changed something.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Entry {
    pub id: String,
    pub run: String,
    /// When it was committed, in RFC 3339 and UTC.
    pub time: String,
    pub tool: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plugin: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// The project's directory at that time.
    pub root: PathBuf,
    #[serde(flatten)]
    pub excerpt: Excerpt,
    /// For an undo: the calls that it took back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub undoes: Vec<String>,
}

/// All else that it takes to undo the call.
#[derive(Default, Serialize, Deserialize)]
pub struct Details<Steps> {
    /// What it did to files. The broker knows their form.
    pub steps: Steps,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<KeptResult>,
}

/// Where a call's result is kept under its idempotency key.
#[derive(Clone, Serialize, Deserialize)]
pub struct KeptResult {
    pub owner: StateKey,
    pub key: String,
    pub is_on_server: bool,
}

/// A plugin's state before a call changed it.
#[derive(Clone)]
pub struct FormerState {
    /// The project in it plays no part, since a project can gain an `id` or move.
    pub key: StateKey,
    pub before: Option<Vec<u8>>,
    /// The digest of what the call left, or None if it left no state.
    pub after: Option<String>,
}

/// How many old files or trees a call leaves to the history, and their size in all.
#[derive(Clone, Copy, Default)]
pub struct OldFiles {
    pub count: usize,
    pub bytes: u64,
}

/// Turns a `path` of the project, as it was at `then`, into that of the project at `now`.
pub fn follow_move(path: &mut String, then: &Path, now: &Path) {
    if let Ok(inside) = Path::new(path).strip_prefix(then) {
        let moved: PathBuf = now.iter().chain(inside).collect();
        *path = moved.to_string_lossy().into_owned();
    }
}
