//! Hands out scratch directories, and settles what dead processes have left in theirs.
//!
//! A recovery takes the locks that its commit held. It waits for them only if the commit touched the caller's own
//! files, so one project never waits for another.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use toolcell_core::{CancellationToken, ToolError, text};
use toolcell_policy::HOLDING_PREFIX;
use toolcell_store::{Home, StateStore, files};

use super::journal::{Journal, Unreadable};
use super::locks::{GLANCE, Locks, Patience};
use super::scratch::{Scratch, last_note, stored_journal};

/// Making and removing a directory is a large part of a small commit, so this many are kept for later calls.
const MAX_SPARES: usize = 16;
/// How often a running server looks for the drafts and leftovers of dead processes.
const TIDY_EVERY: Duration = Duration::from_secs(2);
/// How long a recovery waits for a lock on the caller's own files.
const RECOVERY_PATIENCE: Duration = Duration::from_secs(1);

/// The directories that hold every writing call's scratch directory.
pub struct Journals {
    drafts: PathBuf,
    pub(super) commits: PathBuf,
    /// Where a commit is put aside if its journal cannot be read.
    damaged: PathBuf,
    pub(super) state: Arc<StateStore>,
    spares: Mutex<Vec<Scratch>>,
    /// Lets this process's commits take turns, so that they need not poll for each other's locks.
    committing: Mutex<()>,
    last_tidied: Mutex<Instant>,
    /// What was last logged, so that a commit that cannot be recovered is not reported at every call.
    last_told: Mutex<Vec<String>>,
}

/// A commit's right to change its files.
pub(super) struct Turn<'a> {
    _locks: Locks,
    _in_process: MutexGuard<'a, ()>,
}

fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = directory.read_dir().into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

fn touches(journal: &Journal, places: &[&Path]) -> bool {
    journal.directories().iter().any(|changed| {
        (places.iter()).any(|place| changed.starts_with(place) || place.starts_with(changed))
    })
}

impl Journals {
    pub fn new(home: &Home, state: Arc<StateStore>) -> Self {
        Self {
            drafts: home.data.join("drafts"),
            commits: home.data.join("commits"),
            damaged: home.data.join("damaged"),
            state,
            spares: Mutex::default(),
            committing: Mutex::default(),
            last_tidied: Mutex::new(Instant::now()),
            last_told: Mutex::default(),
        }
    }

    pub(super) fn scratch(&self) -> io::Result<Scratch> {
        let spare = self.spares.lock().pop();
        spare
            .filter(Scratch::is_in_place)
            .map_or_else(|| Scratch::create(&self.drafts), Ok)
    }

    pub(super) fn take_back(&self, mut scratch: Scratch) {
        if scratch.empty() && self.spares.lock().len() < MAX_SPARES {
            self.spares.lock().push(scratch);
        }
    }

    /// Locks the places of `journal`, with no dead process's commit left half applied in them.
    pub(super) fn lock(
        &self,
        journal: &Journal,
        patience: &Patience,
    ) -> Result<Turn<'_>, ToolError> {
        let places = journal.places();
        let root = places.first().copied().unwrap_or(Path::new("/"));
        let in_process = loop {
            match self.committing.try_lock_for(GLANCE) {
                Some(guard) => break guard,
                None => patience.check(root)?,
            }
        };
        // A commit that cannot be recovered has been reported, and must not stop all later ones.
        let mut beyond_recovery = Vec::new();
        loop {
            let locks = Locks::take(&places, patience)?;
            let is_in_the_way = |dead: &PathBuf| {
                let stored = stored_journal(dead).ok().flatten();
                let journal = stored.and_then(|(_, bytes)| Journal::parse(&bytes).ok());
                !beyond_recovery.contains(dead) && journal.is_some_and(|it| touches(&it, &places))
            };
            let Some(dead) = self.dead_commits().find(is_in_the_way) else {
                return Ok(Turn {
                    _locks: locks,
                    _in_process: in_process,
                });
            };
            drop(locks);
            match self.recover_commit(&dead, &places) {
                Some(lines) => {
                    self.tell(lines);
                    beyond_recovery.push(dead);
                }
                None => patience.check(root)?,
            }
        }
    }

    /// Whether [`Self::catch_up`] may have anything to do. Every call that has files asks, so this is quick.
    pub fn may_be_behind(&self) -> bool {
        let mut last_tidied = self.last_tidied.lock();
        if last_tidied.elapsed() >= TIDY_EVERY {
            *last_tidied = Instant::now();
            return true;
        }
        drop(last_tidied);
        self.dead_commits().next().is_some()
    }

    /// Settles what processes that have died since the start have left, and logs what a person should know of that.
    /// `places` are the caller's own. It blocks.
    pub fn catch_up(&self, places: &[&Path]) {
        self.tell(self.settle(places));
    }

    /// Does the same at the start, and returns those lines, with one for each damaged journal that is still there.
    pub fn recover(&self, root: &Path) -> Vec<String> {
        let mut lines = self.settle(&[root]);
        let damaged = entries(&self.damaged).map(|path| damage(&path));
        let damaged: Vec<_> = damaged.filter(|line| !lines.contains(line)).collect();
        lines.extend(damaged);
        self.last_told.lock().clone_from(&lines);
        lines
    }

    fn tell(&self, lines: Vec<String>) {
        let mut last_told = self.last_told.lock();
        for line in lines.iter().filter(|line| !last_told.contains(line)) {
            tracing::warn!("{}", text::one_line(line));
        }
        *last_told = lines;
    }

    fn settle(&self, places: &[&Path]) -> Vec<String> {
        let mut lines = Vec::new();
        for dead in self.dead_commits() {
            lines.extend(self.recover_commit(&dead, places).unwrap_or_default());
        }
        for path in entries(&self.drafts) {
            // Leftovers do no harm, so a failure only leaves them for the next time.
            if let Ok(Some(mut dead)) = Scratch::claim(path, Duration::ZERO) {
                lines.extend(dead.remove_leftovers().unwrap_or_default());
            }
        }
        lines
    }

    fn dead_commits(&self) -> impl Iterator<Item = PathBuf> + use<> {
        // The lock is a shared one, so that two processes that look at once do not take each other for its owner.
        entries(&self.commits)
            .filter(|path| File::open(path).is_ok_and(|file| file.try_lock_shared().is_ok()))
    }

    /// Returns what a person should know, or None if a lock was not to be had.
    fn recover_commit(&self, path: &Path, places: &[&Path]) -> Option<Vec<String>> {
        self.try_recover(path, places).unwrap_or_else(|error| {
            Some(vec![format!(
                "an interrupted call's changes may be half applied, as {} cannot be recovered: {error}",
                path.display()
            )])
        })
    }

    fn try_recover(&self, path: &Path, places: &[&Path]) -> io::Result<Option<Vec<String>>> {
        let journal = match stored_journal(path)?.map(|(_, bytes)| Journal::parse(&bytes)) {
            Some(Err(Unreadable::Damaged(_))) => return self.put_aside(path).map(Some),
            parsed => parsed.transpose().map_err(io::Error::other)?,
        };
        let is_near = journal.as_ref().is_some_and(|it| touches(it, places));
        let limit = if is_near {
            RECOVERY_PATIENCE
        } else {
            Duration::ZERO
        };
        let its_places = journal.as_ref().map(Journal::places).unwrap_or_default();
        let patience = Patience::new(limit, CancellationToken::new());
        let Ok(_locks) = Locks::take(&its_places, &patience) else {
            return Ok(None);
        };
        let dead = Scratch::claim(path.to_owned(), limit)?;
        dead.map(|mut dead| dead.recover(journal.as_ref(), &self.state))
            .transpose()
    }

    fn put_aside(&self, path: &Path) -> io::Result<Vec<String>> {
        files::create_private_dir(&self.damaged).map_err(io::Error::other)?;
        let aside = self.damaged.join(path.file_name().unwrap_or_default());
        fs::rename(path, &aside)?;
        Ok(vec![damage(&aside)])
    }
}

/// What to tell a person about the damaged journal in `directory`.
fn damage(directory: &Path) -> String {
    let id = directory.file_name().unwrap_or_default().display();
    let root = last_note(directory).ok().flatten().and_then(|it| it.root);
    let project = root.map_or("that call's project".into(), |it| it.display().to_string());
    format!(
        "an interrupted call's journal is damaged, so its changes may be half applied. Files named \
         {HOLDING_PREFIX}{id}-* in {project} hold their old and new versions: keep what you want of them, \
         delete the rest, and then delete {}",
        directory.display()
    )
}
