//! Writes a commit's new files under holding names beside their places, and works out its moves.
//!
//! Every later step is then a rename within one file system, wherever toolcell's data is. This is the slow part of a
//! commit, and it holds no lock, so it keeps no other call waiting.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use toolcell_core::ToolError;
use toolcell_store::files;

use super::failure::{conflict, failed, unwritable_data};
use super::journal::Journal;
use super::kept;
use super::moves::{Move, MoveKind};
use super::overlay::Overlay;
use super::plan::{Plan, Source};
use super::progress::Progress;
use crate::files::disk::{self, Disk};
use crate::files::tree::{OpenOptions, Stat, Tree};

/// In a directory with this bit, only the owner of a file may delete it.
const STICKY: u32 = 0o1000;

/// Fills in `journal`. If this fails, the journal still names each file that may have been made.
pub fn prepare(
    plan: &Plan,
    overlay: &Overlay,
    progress: &mut Progress,
    journal: &mut Journal,
) -> Result<(), ToolError> {
    // A commit with state must be able to take its move back after a crash, which needs a holding name.
    if let Some((origin, path)) = plan.only_move().filter(|_| !journal.with_state) {
        let stat = first_seen(overlay, origin)?;
        let step = Move::new(MoveKind::Direct, origin.into(), path.into(), stat);
        journal.moves.push(step);
        return Ok(());
    }
    let (mut moves, discarded) = vacate(plan, overlay, progress)?;
    let held: HashMap<_, _> = moves.iter().map(|step| (&*step.from, &step.to)).collect();
    let mut placed_from = Vec::new();
    for (path, source) in &plan.placed {
        placed_from.push(match source {
            Source::Moved(origin) => held[origin.as_path()].clone(),
            _ => {
                let holding = progress.holding_name(plan.anchor(path));
                journal.prepared.push(holding.clone());
                holding
            }
        });
    }
    progress.note(journal).map_err(unwritable_data)?;

    let makes_directories = (plan.placed.values()).any(|it| matches!(it, Source::Directory));
    let mut placings = Vec::new();
    for ((path, source), from) in plan.placed.iter().zip(placed_from) {
        let mode = overlay.modes.get(path).copied();
        let (kind, stat) = match source {
            Source::Moved(origin) => (MoveKind::Place, Ok(first_seen(overlay, origin)?)),
            Source::Directory => (
                MoveKind::PlaceNew,
                create_directory(&from, mode, overlay.restored_from(path)),
            ),
            Source::Draft { file, .. } if overlay.is_undo => {
                (MoveKind::PlaceNew, restore(file, &from))
            }
            Source::Draft {
                file,
                origin,
                inherits,
            } => {
                // A plan that makes directories may be made again, and then needs its drafts again.
                let may_move = !makes_directories;
                let succeeds = origin.as_deref().filter(|_| *inherits);
                let stored = store_draft(file, &from, succeeds, mode, may_move);
                (MoveKind::PlaceNew, stored)
            }
        };
        let mut step = Move::new(kind, from, path.clone(), stat.map_err(failed(path))?);
        if let Source::Draft {
            origin: Some(origin),
            ..
        } = source
        {
            step.backup = held.get(origin.as_path()).copied().cloned();
        }
        placings.push(step);
    }
    moves.extend(placings);
    journal.moves = moves;
    journal.discarded = discarded;
    Ok(())
}

fn first_seen(overlay: &Overlay, origin: &Path) -> Result<Stat, ToolError> {
    overlay.first_seen(origin).ok_or_else(|| conflict(origin))
}

/// Gives the moves that take each origin out of its place, and the holding names of those that get no new one. Both
/// lists have the deepest first.
fn vacate(
    plan: &Plan,
    overlay: &Overlay,
    progress: &mut Progress,
) -> Result<(Vec<Move>, Vec<PathBuf>), ToolError> {
    let moved: HashSet<_> = (plan.placed.values())
        .filter_map(|source| match source {
            Source::Moved(origin) => Some(origin),
            _ => None,
        })
        .collect();
    let mut deleted_directories = HashMap::<&Path, (PathBuf, Stat)>::new();
    let mut moves = Vec::new();
    let mut discarded = Vec::new();
    for origin in &plan.vacated {
        let stat = first_seen(overlay, origin)?;
        if origin.to_str().is_none() {
            let problem = format!("nothing was changed, since the name of {origin:?} is not UTF-8");
            return Err(
                ToolError::failed(problem).with_hint("the user can rename or delete that file")
            );
        }
        let is_discarded = !moved.contains(origin);
        // What could not be deleted gets a rename of its own, which fails while the commit can still be undone.
        let carrier = (origin.parent())
            .and_then(|parent| deleted_directories.get(parent))
            .filter(|(_, parent)| parent.identity.0 == stat.identity.0 && parent.mode & STICKY == 0)
            .filter(|_| is_discarded);
        let (kind, holding) = match carrier.zip(origin.file_name()) {
            Some(((parent, _), name)) => (MoveKind::Carried, parent.join(name)),
            None => (MoveKind::Vacate, progress.holding_name(plan.anchor(origin))),
        };
        let step = Move::new(kind, origin.clone(), holding, stat);
        if is_discarded {
            discarded.push(step.to.clone());
        }
        if is_discarded && step.is_of_directory() {
            deleted_directories.insert(origin, (step.to.clone(), stat));
        }
        moves.push(step);
    }
    moves.reverse();
    discarded.reverse();
    Ok((moves, discarded))
}

/// Puts a copy of what the history has kept under a holding name. The history stays as it is.
fn restore(kept: &Path, holding: &Path) -> io::Result<Stat> {
    kept::copy(kept, holding)?.map_or(Ok(()), |file| file.sync_all())?;
    Disk.stat(holding)
}

fn create_directory(holding: &Path, mode: Option<u32>, kept: Option<&Path>) -> io::Result<Stat> {
    Disk.create_dir(holding)?;
    kept.map_or(Ok(()), |kept| kept::copy_attributes(kept, holding))?;
    mode.map_or(Ok(()), |mode| Disk.set_mode(holding, mode))?;
    Disk.stat(holding)
}

/// Puts a draft on the disk under its holding name. If it `succeeds` an old file, it takes that file's owner and
/// attributes, and its mode unless the tool has set one.
fn store_draft(
    path: &Path,
    holding: &Path,
    succeeds: Option<&Path>,
    mode: Option<u32>,
    may_move: bool,
) -> io::Result<Stat> {
    let draft = File::open(path)?;
    let old = succeeds.map(|old| disk::open_file(old, OpenOptions::default()));
    let old = old.transpose()?;
    // Moving costs less than copying. It fails between file systems, and a file that succeeds none has to be made in
    // its own directory, which gives it a group and an ACL.
    let move_in = |old: &File| {
        files::inherit(old, &draft)?;
        mode.map_or(Ok(()), |mode| disk::set_mode_of(&draft, mode))?;
        disk::move_in(path, holding)
    };
    let file = match &old {
        Some(old) if may_move && move_in(old).is_ok() => draft,
        old => copy_draft(draft, holding, old.as_ref(), mode)?,
    };
    file.sync_all()?;
    disk::stat_of(&file)
}

fn copy_draft(
    mut draft: File,
    holding: &Path,
    succeeds: Option<&File>,
    mode: Option<u32>,
) -> io::Result<File> {
    let mut file = match succeeds {
        Some(old) => {
            let file = disk::create_private(holding)?;
            files::inherit(old, &file)?;
            file
        }
        None if mode.is_some() => disk::create_private(holding)?,
        None => disk::open_file(
            holding,
            OpenOptions {
                write: true,
                create: true,
                exclusive: true,
                truncate: false,
            },
        )?,
    };
    mode.map_or(Ok(()), |mode| disk::set_mode_of(&file, mode))?;
    let times = draft.metadata()?;
    io::copy(&mut draft, &mut file)?;
    file.set_times(
        std::fs::FileTimes::new()
            .set_accessed(times.accessed()?)
            .set_modified(times.modified()?),
    )?;
    Ok(file)
}
