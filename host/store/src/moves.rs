//! Takes a project's audit log, history and marks along when its directory moves.
//!
//! They are kept by directory, so that a copy of a project has its own, and so that they are found even when the
//! configuration is broken. The project's `id` tells a move from a new project.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use toolcell_core::Error;

use crate::files::{self, cannot};
use crate::{AuditLog, Digest, Home, Marks, history};

/// The file, beside the log, that lists the project's moves.
const MOVES: &str = "moves.json";
const MAX_FILE_BYTES: u64 = 16 << 20;

/// A directory that the project has left.
#[derive(Serialize, Deserialize)]
pub struct Move {
    pub from: PathBuf,
    /// When toolcell first saw the project in its next one. Older records have paths below `from`.
    pub time: String,
}

/// The moves of the project whose log this is, oldest first.
pub fn moves_of(log: &AuditLog) -> Vec<Move> {
    let stored = files::read_at_most(&log.directory().join(MOVES), MAX_FILE_BYTES);
    serde_json::from_slice(&stored.unwrap_or_default()).unwrap_or_default()
}

/// Notes that the project with this `id` is at `root`. If it was last somewhere that no longer `has_it`, its records
/// come from there.
pub fn follow(
    home: &Home,
    id: &str,
    root: &Path,
    has_it: impl Fn(&Path) -> bool,
) -> Result<(), Error> {
    let note = home.data.join("places").join(Digest::of(id).hex());
    let last_place = || {
        let stored = files::read_at_most(&note, MAX_FILE_BYTES).ok()?;
        Some(PathBuf::from(OsStr::from_bytes(&stored)))
    };
    if last_place().is_some_and(|place| place == root || has_it(&place)) {
        return Ok(());
    }
    let _lock = files::lock(&note.with_extension("lock"))?;
    if let Some(former) = last_place().filter(|place| place != root) {
        take_along(home, former, root)?;
    }
    files::write_atomically(&note, root.as_os_str().as_bytes())
}

fn take_along(home: &Home, former: PathBuf, root: &Path) -> Result<(), Error> {
    Marks::new(home).follow_move(&former, root)?;
    let [from, to] = [&former, root].map(|root| home.of_project(history::DIRECTORY, root));
    // A history that the new place already has stays, and the other expires where it is.
    if from.exists() && !to.exists() {
        fs::rename(&from, to).map_err(cannot("move", &from))?;
    }

    let [old_log, log] = [&former, root].map(|root| AuditLog::new(home, root));
    let mut moves = moves_of(&old_log);
    moves.push(Move {
        from: former,
        time: humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
    });
    let moves = serde_json::to_vec(&moves).map_err(|error| Error::new(error.to_string()))?;
    files::write_atomically(&log.directory().join(MOVES), &moves)?;
    log.take_over(&old_log)?;
    // Another project may come to the old place.
    let _ = fs::remove_file(old_log.directory().join(MOVES));
    Ok(())
}
