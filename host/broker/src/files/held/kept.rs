//! Gets a commit's old files into the history, and copies them out of it again.
//!
//! Keeping a file or a tree is one rename. It is a copy only between file systems, and for a file that has another
//! name, through which it could still be changed.

use std::fs::{self, File, FileTimes};
use std::io;
use std::path::Path;
use std::sync::Arc;

use toolcell_store::history::History;
use toolcell_store::{Home, files};

use super::journal::Journal;
use super::moves::{Move, MoveKind};
use crate::files::disk::{self, Disk};
use crate::files::tree::{Kind, Stat, Tree};

/// A commit's entry in the history.
pub struct Kept {
    history: Arc<History>,
    id: String,
}

impl Kept {
    pub fn new(history: Arc<History>, id: String) -> Self {
        Self { history, id }
    }

    /// The entry of a dead process's commit, if it had got as far as adding one.
    pub fn of_journal(home: &Home, journal: &Journal) -> Option<Self> {
        let (name, id) = journal.history.as_ref()?;
        let history = History::named(home, name);
        // A history that cannot be read must not keep the project's files from being recovered.
        history.find(id).ok()??;
        Some(Self::new(Arc::new(history), id.clone()))
    }

    /// For a commit that has changed nothing. An entry that stays does no harm: undoing it is a conflict.
    pub fn withdraw(self) {
        let _ = self.history.withdraw(&self.id);
    }

    /// Where the old file of `step` is. A kill in the middle of an exchange leaves it under the new file's holding name.
    fn holding<'a>(journal: &'a Journal, step: &'a Move) -> io::Result<Option<(&'a Path, Stat)>> {
        let exchanged = journal.prepared.iter().filter(|_| journal.is_one_step());
        for holding in [&step.to].into_iter().chain(exchanged) {
            if let Some(found) =
                disk::stat_if_there(holding)?.filter(|it| it.identity.1 == step.inode)
            {
                return Ok(Some((holding, found)));
            }
        }
        Ok(None)
    }

    /// Takes the old files of a commit that stands. It can be repeated. If it fails, the entry is dropped.
    pub fn take_old_files(self, journal: &Journal) -> Result<(), String> {
        let taken = journal
            .old_files()
            .enumerate()
            .try_for_each(|(number, step)| {
                let place = self.history.old_file(&self.id, number);
                match Self::holding(journal, step)? {
                    // What another program has written to stays in the project, and is reported.
                    Some((holding, found)) if step.is_disturbed(holding, found, |_| true)? => {
                        Err(io::Error::other("another program has written to one"))
                    }
                    Some((holding, found)) => keep(holding, found, &place),
                    None => disk::glance(&place).map(drop),
                }
            });
        taken.map_err(|error| {
            let _ = self.history.forget(Some(&self.id));
            format!("its old files could not be kept: {error}")
        })
    }

    /// Settles the entry of a commit that was killed with no journal in force, and so has made its one rename or none.
    pub fn settle_unjournalled(self, journal: &Journal) -> io::Result<()> {
        let has_taken_effect = match (journal.old_files().next(), journal.moves.first()) {
            _ if !journal.is_one_step() => false,
            (Some(old), _) => {
                Self::holding(journal, old)?.is_some()
                    || disk::glance(&self.history.old_file(&self.id, 0)).is_ok()
            }
            (None, Some(only)) if matches!(only.kind, MoveKind::PlaceNew | MoveKind::Direct) => {
                disk::stat_if_there(&only.to)?.is_some_and(|there| there.identity.1 == only.inode)
            }
            (None, _) => true,
        };
        match has_taken_effect {
            true => _ = self.take_old_files(journal),
            false => self.withdraw(),
        }
        Ok(())
    }
}

fn keep(holding: &Path, found: Stat, place: &Path) -> io::Result<()> {
    // An earlier try has copied it, and was killed while it deleted the original.
    if disk::glance(place).is_ok() {
        return Ok(());
    }
    let has_one_name = found.kind == Kind::Directory || found.link_count == 1;
    if has_one_name && disk::move_out(holding, place).is_ok() {
        return Ok(());
    }
    let directory = place.parent().unwrap_or(place).canonicalize()?;
    let draft = directory.join(place.with_extension("part").file_name().unwrap_or_default());
    let _ = fs::remove_dir_all(&draft).or_else(|_| fs::remove_file(&draft));
    if found.kind == Kind::Special {
        return Ok(());
    }
    copy_tree(holding, &draft)?;
    fs::rename(draft, place)
}

fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    let mut pending = vec![(from.to_owned(), to.to_owned())];
    let mut directories = Vec::new();
    while let Some((from, to)) = pending.pop() {
        match Disk.peek(&from)? {
            Kind::Directory => {
                Disk.create_dir(&to)?;
                Disk.list(&from, &mut |name, _| {
                    pending.push((from.join(&name), to.join(name)));
                    Ok(())
                })?;
                directories.push((from, to));
            }
            Kind::File | Kind::Link => _ = copy(&from, &to)?,
            Kind::Special => {}
        }
    }
    (directories.iter().rev()).try_for_each(|(from, to)| copy_attributes(from, to))
}

/// Makes the directory `to` like the directory `from`.
pub fn copy_attributes(from: &Path, to: &Path) -> io::Result<()> {
    files::resemble(&File::open(from)?, &File::open(to)?)
}

/// Copies a file or a link, with its times and as many of its other attributes as this user can give.
pub fn copy(from: &Path, to: &Path) -> io::Result<Option<File>> {
    let found = fs::symlink_metadata(from)?;
    if found.is_symlink() {
        disk::symlink(&fs::read_link(from)?, to)?;
        Disk.set_times(to, (None, Some(found.modified()?)))?;
        return Ok(None);
    }
    let (mut old, mut new) = (File::open(from)?, disk::create_private(to)?);
    files::resemble(&old, &new)?;
    io::copy(&mut old, &mut new)?;
    new.set_times(
        FileTimes::new()
            .set_accessed(found.accessed()?)
            .set_modified(found.modified()?),
    )?;
    Ok(Some(new))
}
