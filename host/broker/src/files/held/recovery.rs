//! Hands out scratch directories and the log, and settles what dead processes have left in theirs.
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

use super::claimed::{Claimed, name_of};
use super::journal::{Journal, Unreadable};
use super::kept::Kept;
use super::locks::{GLANCE, Locks, Patience};
use super::log::Log;
use super::log_format::{self, Contents, PROJECT, Stage};
use super::progress::{Progress, settle_unjournalled};
use super::scratch::Scratch;

/// Making and removing a directory is a large part of a small commit, so this many are kept for later calls.
const MAX_SPARES: usize = 16;
/// How often a running server looks for the drafts and leftovers of dead processes.
const TIDY_EVERY: Duration = Duration::from_secs(2);
/// How long a recovery waits for a lock on the caller's own files.
const RECOVERY_PATIENCE: Duration = Duration::from_secs(1);

/// The directories that hold every process's drafts and logs.
pub struct Journals {
    home: Home,
    drafts: PathBuf,
    commits: PathBuf,
    /// Where a log is put aside if it cannot be read.
    damaged: PathBuf,
    pub(crate) state: Arc<StateStore>,
    spares: Mutex<Vec<Scratch>>,
    /// The log that new commits use.
    log: Mutex<Option<Arc<Log>>>,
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

/// The journals of the commits that may be half applied.
fn in_force(log: &Contents) -> impl Iterator<Item = &Journal> {
    let unsettled = log.unsettled.values();
    unsettled.filter_map(|(stage, journal)| (*stage != Stage::Noted).then_some(journal))
}

fn touches(log: &Contents, places: &[&Path]) -> bool {
    in_force(log).flat_map(Journal::directories).any(|changed| {
        (places.iter()).any(|place| changed.starts_with(place) || place.starts_with(changed))
    })
}

impl Journals {
    pub fn new(home: &Home, state: Arc<StateStore>) -> Self {
        Self {
            home: home.clone(),
            drafts: home.data.join("drafts"),
            commits: home.data.join("commits"),
            damaged: home.data.join("damaged"),
            state,
            spares: Mutex::default(),
            log: Mutex::default(),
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

    /// The log for a new commit of the project at `root`.
    pub(super) fn log(&self, root: &Path) -> io::Result<Arc<Log>> {
        let mut current = self.log.lock();
        current.take_if(|log| log.is_closed() || !log.is_in_place());
        let log = match current.take() {
            Some(log) => log,
            None => Arc::new(Log::create(&self.drafts, &self.commits, root)?),
        };
        Ok(current.insert(log).clone())
    }

    /// Lets go of a log that takes no more commits, so that it is deleted or recovered without waiting for the next.
    pub(super) fn release_closed_log(&self) {
        self.log.lock().take_if(|log| log.is_closed());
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
                !beyond_recovery.contains(dead)
                    && matches!(log_format::read(dead), Ok(Ok(log)) if touches(&log, &places))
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
            lines.extend(remove_dead_drafts(&self.home, path).unwrap_or_default());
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
                "an interrupted call's changes in {} may be half applied, as they cannot be recovered: {error}. \
                 Mend that, or delete {} to keep the files as they are",
                project_of(path),
                path.display()
            )])
        })
    }

    fn try_recover(&self, path: &Path, places: &[&Path]) -> io::Result<Option<Vec<String>>> {
        let log = match log_format::read(path)? {
            Err(Unreadable::Damaged(_)) => return self.put_aside(path).map(Some),
            log => log.map_err(io::Error::other)?,
        };
        let limit = if touches(&log, places) {
            RECOVERY_PATIENCE
        } else {
            Duration::ZERO
        };
        let its_places = Vec::from_iter(in_force(&log).flat_map(Journal::places));
        let patience = Patience::new(limit, CancellationToken::new());
        let Ok(_locks) = Locks::take(&its_places, &patience) else {
            return Ok(None);
        };
        let Some(dead) = Claimed::take(path.to_owned(), limit)? else {
            return Ok(None);
        };
        // Another recovery may have got further since the log was read.
        let Contents { unsettled, length } = log_format::read(path)?.map_err(io::Error::other)?;
        if unsettled.is_empty() {
            dead.remove();
            return Ok(Some(Vec::new()));
        }
        let log = Arc::new(Log::resume(dead, &self.commits, length)?);
        // All are taken over first, so that the log stays if one fails before the others have had their turn.
        let commits: Vec<_> = (unsettled.into_iter())
            .map(|(id, (stage, journal))| (Progress::resume(id, stage, log.clone()), journal))
            .collect();
        let mut lines = Vec::new();
        for (mut progress, journal) in commits {
            progress.kept = Kept::of_journal(&self.home, &journal);
            lines.extend(progress.recover(&journal, &self.state)?);
        }
        Ok(Some(lines))
    }

    fn put_aside(&self, path: &Path) -> io::Result<Vec<String>> {
        files::create_private_dir(&self.damaged).map_err(io::Error::other)?;
        let aside = self.damaged.join(path.file_name().unwrap_or_default());
        fs::rename(path, &aside)?;
        Ok(vec![damage(&aside)])
    }
}

/// Deletes a directory under `drafts/` if its process has died, and the holding names that a log in it has. None of that
/// log's journals was ever in force, so a log that cannot be read costs only those.
fn remove_dead_drafts(home: &Home, path: PathBuf) -> io::Result<Vec<String>> {
    let mut lines = Vec::new();
    if let Some(dead) = Claimed::take(path, Duration::ZERO)? {
        let log = log_format::read(dead.path())?.unwrap_or_default();
        for (_, journal) in log.unsettled.values() {
            lines.extend(settle_unjournalled(
                journal,
                Kept::of_journal(home, journal),
            )?);
        }
        dead.remove();
    }
    Ok(lines)
}

fn project_of(directory: &Path) -> String {
    fs::read_to_string(directory.join(PROJECT)).unwrap_or_else(|_| "that call's project".into())
}

/// What to tell a person about the damaged log in `directory`.
fn damage(directory: &Path) -> String {
    let (id, project) = (name_of(directory), project_of(directory));
    format!(
        "an interrupted call's journal is damaged, so its changes may be half applied. Files named \
         {HOLDING_PREFIX}{id}-* in {project} hold their old and new versions: keep what you want of them, \
         delete the rest, and then delete {}",
        directory.display()
    )
}
