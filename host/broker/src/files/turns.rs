//! Lets a process's calls that name the same file for writing run one after the other.
//!
//! A model makes several edits of one file at once. Side by side, all but the first would end as a conflict.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{Mutex as Line, OwnedMutexGuard};
use toolcell_core::ToolError;
use toolcell_policy::{Access, Authority};

#[derive(Default)]
pub struct FileTurns {
    lines: Mutex<HashMap<PathBuf, Weak<Line<()>>>>,
}

/// Keeps the other calls for those files waiting, until it is dropped.
pub struct FileTurn {
    _files: Vec<OwnedMutexGuard<()>>,
}

impl FileTurns {
    /// Waits, no longer than the call's timeout, for each file that its arguments name for writing.
    pub async fn take(&self, authority: &Authority) -> Result<FileTurn, ToolError> {
        // Calls that name one directory mostly work on different files in it.
        let is_named = |path: &&Path| {
            authority.bound_paths.iter().any(|bound| bound == path) && !path.is_dir()
        };
        // These are sorted, so no two calls wait for each other.
        let paths = authority.files.tops(Access::Write);
        let all = async {
            let mut files = Vec::new();
            for path in paths.into_iter().filter(is_named) {
                files.push(self.line(path).lock_owned().await);
            }
            FileTurn { _files: files }
        };
        let patience = authority.limits.timeout;
        tokio::time::timeout(patience, all).await.map_err(|_| {
            ToolError::overloaded(format!(
                "other calls were writing the same file for {patience:?}"
            ))
        })
    }

    fn line(&self, path: &Path) -> Arc<Line<()>> {
        let mut lines = self.lines.lock();
        if let Some(line) = lines.get(path).and_then(Weak::upgrade) {
            return line;
        }
        // Sweeping only when it is full keeps the cost of each call constant.
        if lines.len() == lines.capacity() {
            lines.retain(|_, line| line.strong_count() > 0);
        }
        let line = Arc::default();
        lines.insert(path.to_owned(), Arc::downgrade(&line));
        line
    }
}
