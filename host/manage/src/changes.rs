//! The `change:` commands: lists and shows what calls have changed, takes it back, and forgets it.

mod lasting;
mod undo;

use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use toolcell_broker::files::changes_in_history;
use toolcell_core::{Change, Error, ToolError};
use toolcell_project::{Host, Options, Settings};
use toolcell_store::history::{Entry, follow_move};

pub use self::undo::{Target, Undone};

/// A project's history. Every method blocks.
pub struct Changes {
    host: Arc<Host>,
    /// Files that a crash has left in doubt.
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Listed {
    #[serde(flatten)]
    pub entry: Entry,
    /// The undo that has taken it back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undone_by: Option<String>,
}

impl Changes {
    /// A directory with no `toolcell.toml` has the history of the calls that were made there with `--plugin`.
    pub fn open(options: Options) -> Result<Self, Error> {
        Self::of(&Host::open(Options {
            may_be_new: true,
            ..options
        })?)
    }

    /// First settles what killed processes have left, and drops what has expired.
    pub fn of(host: &Arc<Host>) -> Result<Self, Error> {
        let warnings = host.services.journals.recover(&host.location.root);
        let retentions = Settings::read(host).ok().and_then(|it| it.retentions());
        host.history.expire(retentions.map(|it| it.history.keep))?;
        Ok(Self {
            host: host.clone(),
            warnings,
        })
    }

    pub fn root(&self) -> &Path {
        &self.host.location.root
    }

    fn listed(&self, mut entry: Entry) -> Result<Listed, Error> {
        let then = std::mem::replace(&mut entry.root, self.root().to_owned());
        let paths = entry.excerpt.changes.iter_mut().flat_map(Change::paths_mut);
        paths.for_each(|path| follow_move(path, &then, self.root()));
        Ok(Listed {
            undone_by: self.host.history.undone_by(&entry.id)?,
            entry,
        })
    }

    /// The newest `count` entries, of one run or of all, newest first.
    pub fn list(&self, run: Option<&str>, count: usize) -> Result<Vec<Listed>, Error> {
        let entries = match run {
            Some(run) => self.host.history.of_run(run)?,
            None => self.host.history.newest(0, count)?,
        };
        entries
            .into_iter()
            .take(count)
            .map(|entry| self.listed(entry))
            .collect()
    }

    /// One entry with all its changes and their diffs, or None if the history does not have it.
    pub fn show(&self, id: &str) -> Result<Option<Listed>, Error> {
        let Some(entry) = self.host.history.find(id)? else {
            return Ok(None);
        };
        let changes = changes_in_history(&self.host.history, &entry, self.root())?;
        let mut listed = self.listed(entry)?;
        (listed.entry.excerpt.changes, listed.entry.excerpt.more) = (changes, 0);
        Ok(Some(listed))
    }

    pub fn unknown(id: &str) -> Error {
        lasting::unknown("call", id)
    }

    /// Takes calls back. The outer error is for a request that names nothing to undo, and the inner one for an undo
    /// that failed and changed nothing.
    pub fn undo(
        &self,
        target: Target<'_>,
        is_dry_run: bool,
    ) -> Result<Result<Undone, ToolError>, Error> {
        undo::undo(&self.host, target, is_dry_run)
    }

    /// Deletes what is kept of one call, or of all, and gives how many entries that was.
    pub fn forget(&self, id: Option<&str>) -> Result<usize, Error> {
        match (self.host.history.forget(id)?, id) {
            (0, Some(id)) => Err(Self::unknown(id)),
            (count, _) => Ok(count),
        }
    }
}
