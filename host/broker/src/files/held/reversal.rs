//! Drafts the opposite of a commit's steps. Like a tool, it changes only an overlay, and the commit does the rest.
//!
//! Several calls are reversed on one overlay, newest first, so each finds the files as it had left them.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use toolcell_core::{Change, ChangeKind, ErrorKind, ToolError};
use toolcell_store::history::History;

use super::moves::mark;
use super::overlay::{Draft, Node, Overlay};
use super::plan::{Item, Plan};
use super::recovery::Journals;
use super::steps::Step;
use super::writes::HeldWrites;
use crate::files::disk;
use crate::files::own_changes::OwnChanges;
use crate::files::quota::Quota;
use crate::files::tree::{Kind, Tree};

/// Where in the overlay a moved thing waits while its old place is being cleared. Nothing of it reaches the disk.
const ON_THE_WAY: &str = "/.toolcell-undo";

fn changed_since(path: &Path, how: &str) -> ToolError {
    ToolError::new(ErrorKind::Conflict, format!("nothing was undone, since {} {how}", path.display()))
        .with_hint("put it back as the call left it, or first undo the later call, which `toolcell audit:show --changes --path PATH` shows")
}

fn unusable(path: &Path) -> impl Fn(io::Error) -> ToolError {
    move |error| match disk::is_missing(&error) {
        true => changed_since(path, "is gone"),
        false => ToolError::failed(format!(
            "nothing was undone, as {} cannot be changed: {error}",
            path.display()
        )),
    }
}

impl HeldWrites {
    pub fn for_undo(journals: Arc<Journals>) -> Self {
        // An undo drafts no bytes of its own, so it needs no quota.
        let mut overlay = Overlay::new(journals, Arc::new(Quota::new(Arc::default(), 0)));
        overlay.is_undo = true;
        Self {
            overlay: Box::new(overlay),
            retired: Vec::new(),
            own_changes: Box::new(OwnChanges::new(None)),
        }
    }

    /// The changes so far, with no diffs.
    pub fn changes(&mut self) -> Vec<Change> {
        let plan = Plan::new(&mut self.overlay);
        plan.items(&self.overlay).iter().map(Item::change).collect()
    }

    /// Drafts the opposite of the `steps` of the call `id`. Gives a line for each thing that has to stay as it is.
    pub fn reverse(
        &mut self,
        steps: &[Step],
        history: &History,
        id: &str,
    ) -> Result<Vec<String>, ToolError> {
        let overlay = &mut *self.overlay;
        let of_kind = |is_wanted: fn(ChangeKind) -> bool| {
            steps
                .iter()
                .enumerate()
                .filter(move |(_, it)| is_wanted(it.change.kind))
        };
        let placed = || of_kind(|kind| !matches!(kind, ChangeKind::Delete | ChangeKind::Touch));
        let waiting_place = |number: usize| Path::new(ON_THE_WAY).join(number.to_string());
        let mut lines = Vec::new();

        placed().try_for_each(|(_, step)| check_is_as_left(overlay, step))?;
        for (_, step) in of_kind(|kind| kind == ChangeKind::Touch) {
            put_time_back(overlay, step);
        }
        // What is in a folder is taken out before that folder.
        for (number, step) in placed().rev() {
            let path = Path::new(&step.change.path);
            let taken_out = if step.origin.is_some() && step.kept(history, id).is_none() {
                overlay.carry(path, &waiting_place(number))
            } else if step.change.directory {
                overlay.remove_dir(path)
            } else {
                overlay.remove_file(path)
            };
            match taken_out {
                Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {
                    lines.push(format!(
                        "the folder {} stays, since other files are in it by now",
                        path.display()
                    ));
                }
                taken_out => taken_out.map_err(unusable(path))?,
            }
        }
        let origins = steps.iter().enumerate();
        let mut origins = Vec::from_iter(
            origins.filter_map(|(number, it)| Some((Path::new(it.origin.as_ref()?), number))),
        );
        origins.sort();
        for (origin, number) in origins {
            let step = &steps[number];
            check_is_free(overlay, origin)?;
            match step.kept(history, id) {
                Some(kept) => put_back(overlay, origin, kept)?,
                None if step.change.kind == ChangeKind::Move => {
                    overlay
                        .carry(&waiting_place(number), origin)
                        .map_err(unusable(origin))?;
                }
                None => lines.push(format!(
                    "{} was a pipe, a socket or a device, and is not made again",
                    origin.display()
                )),
            }
        }
        steps
            .iter()
            .try_for_each(|step| check_holds_the_same(overlay, step))?;
        Ok(lines)
    }
}

/// Text is compared, so that saving a file unchanged is no conflict. Anything else goes by its size and its time.
fn check_is_as_left(overlay: &mut Overlay, step: &Step) -> Result<(), ToolError> {
    let path = Path::new(&step.change.path);
    let found = overlay.rely_on(path).map_err(unusable(path))?;
    let is_same = match (&step.text, step.left, overlay.backing(path)) {
        (Some(text), Some((size, mode, _)), Some(file))
            if (found.size, found.mode) == (size, mode) =>
        {
            fs::read(file).map_err(unusable(path))? == text.as_bytes()
        }
        _ => mark(found) == step.left,
    };
    is_same
        .then_some(())
        .ok_or_else(|| changed_since(path, "has changed after that call"))
}

/// A folder that has been moved back must hold just what it held before the call.
fn check_holds_the_same(overlay: &Overlay, step: &Step) -> Result<(), ToolError> {
    let both = step.held.as_ref().zip(step.origin.as_ref());
    let Some(inner) = both.and_then(|(held, origin)| held.difference(overlay, Path::new(origin)))
    else {
        return Ok(());
    };
    let path: PathBuf = Path::new(&step.change.path).iter().chain(&inner).collect();
    Err(changed_since(&path, "has changed after that call"))
}

fn check_is_free(overlay: &mut Overlay, path: &Path) -> Result<(), ToolError> {
    let parent = path.parent().unwrap_or(path);
    if overlay.rely_on(parent).map_err(unusable(parent))?.kind != Kind::Directory {
        return Err(changed_since(parent, "is no longer a folder"));
    }
    match overlay.peek(path) {
        Ok(_) => Err(changed_since(path, "has been made again after that call")),
        Err(error) if disk::is_missing(&error) => Ok(()),
        Err(error) => Err(unusable(path)(error)),
    }
}

fn put_time_back(overlay: &mut Overlay, step: &Step) {
    let path = Path::new(&step.change.path);
    let time = step.was_modified.and_then(|(seconds, nanoseconds)| {
        SystemTime::UNIX_EPOCH.checked_add(Duration::new(
            seconds.try_into().ok()?,
            nanoseconds.try_into().ok()?,
        ))
    });
    if time.is_some() && overlay.peek(path).is_ok() {
        overlay.times.insert(path.to_owned(), (None, time));
    }
}

fn put_back(overlay: &mut Overlay, path: &Path, kept: PathBuf) -> Result<(), ToolError> {
    let found = disk::glance(&kept).map_err(|error| {
        ToolError::failed(format!(
            "nothing was undone, as the history has lost the old {}: {error}",
            path.display()
        ))
    })?;
    if found.kind == Kind::Directory {
        overlay.restore_directory(path, kept);
        return Ok(());
    }
    let draft = Draft {
        file: kept,
        origin: None,
        was_written: Arc::new(true.into()),
        is_save: false,
    };
    overlay.nodes.insert(path.to_owned(), Node::File(draft));
    Ok(())
}
