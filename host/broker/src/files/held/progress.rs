//! One commit's way through its stages. Each is written in the log before anything depends on it, so that another
//! process can go on from there.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toolcell_policy::HOLDING_PREFIX;
use toolcell_store::StateStore;

use super::journal::Journal;
use super::kept::Kept;
use super::log::Log;
use super::log_format::Stage;
use crate::files::disk::Disk;
use crate::files::tree::Tree;

/// Dropping this before the commit is settled leaves the rest to a recovery.
pub struct Progress {
    log: Arc<Log>,
    id: String,
    /// The last stage that the log has. A commit that has written nothing there has nothing to settle.
    stage: Stage,
    is_journalled: bool,
    holding_count: u64,
    /// The commit's entry in the history, from when it is added until it has its files or is withdrawn.
    pub kept: Option<Kept>,
    /// Why the history has no entry for it, though it should.
    pub not_kept: Option<String>,
}

impl Progress {
    pub fn new(log: Arc<Log>) -> Self {
        Self::resume(log.new_commit_id(), Stage::Settled, log)
    }

    /// Takes over the commit of a dead process.
    pub fn resume(id: String, stage: Stage, log: Arc<Log>) -> Self {
        Self {
            log,
            id,
            stage,
            is_journalled: matches!(stage, Stage::Applying | Stage::Done | Stage::Undone),
            holding_count: 0,
            kept: None,
            not_kept: None,
        }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// Whether the commit's journal has been put in force.
    pub fn is_journalled(&self) -> bool {
        self.is_journalled
    }

    /// A holding name in `directory` that no commit has used.
    pub fn holding_name(&mut self, directory: &Path) -> PathBuf {
        self.holding_count += 1;
        directory.join(format!(
            "{HOLDING_PREFIX}{}-{}",
            self.id, self.holding_count
        ))
    }

    fn enter(&mut self, stage: Stage, journal: Option<&Journal>) -> io::Result<u64> {
        let length = self.log.append(&self.id, stage, journal)?;
        self.stage = stage;
        Ok(length)
    }

    /// Writes down the holding names in `journal`, so that they are deleted even if this process is killed. This is not
    /// synced, since nothing but tidiness depends on it.
    pub fn note(&mut self, journal: &Journal) -> io::Result<()> {
        if journal.prepared.is_empty() && journal.discarded.is_empty() && journal.history.is_none()
        {
            return Ok(());
        }
        self.enter(Stage::Noted, Some(journal)).map(drop)
    }

    /// Puts the journal in force, unless it is already. From here on a recovery undoes the commit.
    pub fn begin(&mut self, journal: &Journal) -> io::Result<()> {
        if self.is_journalled {
            return Ok(());
        }
        let length = self.enter(Stage::Applying, Some(journal))?;
        self.is_journalled = true;
        self.log.sync(length)
    }

    /// Decides a journalled commit. After this a recovery finishes it, and no longer undoes it.
    pub fn mark_done(&mut self) -> io::Result<()> {
        let length = self.enter(Stage::Done, None)?;
        self.log.sync(length).or_else(|error| {
            // A power cut could take this mark back, so the commit must not be acknowledged.
            let Ok(length) = self.enter(Stage::Applying, None) else {
                return Ok(());
            };
            let _ = self.log.sync(length);
            Err(error)
        })
    }

    /// Clears up after a commit that stands. Returns a line for each thing that had to be kept.
    pub fn finish(&mut self, journal: &Journal, state: &StateStore) -> io::Result<Vec<String>> {
        if let Some(Err(why)) = self.kept.take().map(|it| it.take_old_files(journal)) {
            self.not_kept = Some(why);
        }
        let kept = journal.remove(&journal.discarded)?;
        if journal.with_state {
            let forgotten = state.forget_commit(journal.state_project.as_deref(), &self.id);
            forgotten.map_err(io::Error::other)?;
        }
        self.settle();
        Ok(kept)
    }

    /// Takes back every move that was made. Returns a line for each thing that could not be put back.
    pub fn undo(&mut self, journal: &Journal) -> io::Result<Vec<String>> {
        let replacements = journal.replacements();
        let unmoved = journal.unmoved()?;
        let moves = journal.moves.iter().rev();
        let mut kept = Vec::new();
        for step in moves.filter(|step| !unmoved.contains(&step.from)) {
            kept.extend(step.undo(replacements.get(step.to.as_path()).copied())?);
        }
        // A power cut must not bring back what the caller is told has failed. The failure may be this disk's.
        for directory in journal.directories() {
            let _ = Disk.sync_dir(directory);
        }
        // Nothing is left to put back, so what fails from here on is only litter for the next recovery.
        kept.extend(self.withdraw(journal).unwrap_or_default());
        Ok(kept)
    }

    /// Deletes the new files of a commit that has no move in effect.
    pub fn withdraw(&mut self, journal: &Journal) -> io::Result<Vec<String>> {
        if self.stage == Stage::Applying {
            // On a full disk this fails, and the new files have to go all the more. The log then goes with them.
            let marked = self.enter(Stage::Undone, None);
            let _ = marked.and_then(|length| self.log.sync(length));
        }
        self.kept.take().into_iter().for_each(Kept::withdraw);
        let kept = journal.remove(&journal.prepared)?;
        self.settle();
        Ok(kept)
    }

    fn settle(&mut self) {
        if self.stage != Stage::Settled {
            // Without this line a recovery only looks for files that are gone.
            let _ = self.log.append(&self.id, Stage::Settled, None);
            self.stage = Stage::Settled;
        }
    }

    /// Finishes or undoes a dead process's commit. Returns what a person should know of that.
    pub fn recover(mut self, journal: &Journal, state: &StateStore) -> io::Result<Vec<String>> {
        let was_stored = |id: &str| {
            let found = state.has_commit(journal.state_project.as_deref(), id);
            found.map_err(io::Error::other)
        };
        match self.stage {
            Stage::Noted | Stage::Settled => {
                settle_unjournalled(journal, self.kept.take()).inspect(|_| self.settle())
            }
            Stage::Undone => self.withdraw(journal),
            Stage::Done => self.finish(journal, state),
            Stage::Applying if journal.with_state && was_stored(&self.id)? => {
                self.mark_done().and_then(|()| self.finish(journal, state))
            }
            Stage::Applying => {
                let mut directories = journal.directories().into_iter();
                let gone = directories.find(|directory| !directory.exists());
                let mut kept = self.undo(journal)?;
                kept.extend(gone.map(|gone| {
                    format!(
                        "{} is gone; if it was moved, it may hold half of the call's changes",
                        gone.display()
                    )
                }));
                let told = |line| format!("an interrupted call was undone, but {line}");
                Ok(kept.iter().map(told).collect())
            }
        }
    }
}

/// Clears up after a commit whose process died with no journal in force.
pub fn settle_unjournalled(journal: &Journal, kept: Option<Kept>) -> io::Result<Vec<String>> {
    kept.map_or(Ok(()), |kept| kept.settle_unjournalled(journal))?;
    journal.remove_leftovers()
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.stage != Stage::Settled {
            self.log.leave_to_recovery();
        }
    }
}
