//! A tool's file operations. Each checks the real path against the call's authority before it acts,
//! and notes in the ledger what it read or changed.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::io::Errno;
use toolcell_core::{Cause, ShownFiles, ToolError, Touch};
use toolcell_policy::{Access, Authority};

use super::directories::OpenDirectories;
use super::disk::Disk;
use super::error::{FileError, Result};
use super::file::OpenFile;
use super::held::{HeldWrites, Journals, Overlay};
use super::locate::Base;
use super::losses::Losses;
use super::own_changes::OwnChanges;
use super::quota::{Charge, Quota};
use super::scratch_directory::WithScratch;
use super::shared::SharedDrafts;
use super::tree::{Kind, OpenOptions, Stat, Times};
use super::view::{Intent, Layer, View};
use crate::{FlowWatch, Ledger};

/// What a guest's descriptor stands for. A directory is only its path, and carries no authority.
#[derive(Clone)]
pub enum Descriptor {
    Directory(Base),
    File(Arc<OpenFile>),
}

/// A directory's visible entries, sorted.
pub struct Listing {
    entries: std::vec::IntoIter<(String, Kind)>,
    /// How many more entries have a name that is not UTF-8, which cannot be given to a guest.
    unnamed: usize,
    _memory: Charge,
}

impl Iterator for Listing {
    type Item = Result<(String, Kind)>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(entry) = self.entries.next() {
            return Some(Ok(entry));
        }
        // These come last, so that a guest that stops at an error has had every other name.
        self.unnamed = self.unnamed.checked_sub(1)?;
        Some(Err(Errno::ILSEQ.into()))
    }
}

/// One call's access to files.
pub struct Files {
    pub(super) view: View,
    pub(super) quota: Arc<Quota>,
    pub(super) directories: OpenDirectories,
    pub(super) own_changes: OwnChanges,
    pub(crate) losses: Losses,
}

impl Files {
    pub(crate) fn new(
        authority: Arc<Authority>,
        ledger: Arc<Ledger>,
        journals: &Arc<Journals>,
        shown: Option<Arc<ShownFiles>>,
        shared: Option<SharedDrafts>,
    ) -> Self {
        let quota = match &shared {
            Some(shared) => shared.quota.clone(),
            None => Arc::new(Quota::new(ledger.clone(), authority.limits.disk)),
        };
        let overlay = || Overlay::new(journals.clone(), quota.clone());
        let mut tree = match &shared {
            Some(shared) if !authority.writes_directly() => Layer::Shared(shared.clone()),
            None if authority.holds_writes() => Layer::Drafts(Box::new(overlay())),
            _ => Layer::Disk(Disk),
        };
        if authority.files.grant().has_scratch {
            tree = Layer::WithScratch(Box::new(WithScratch::new(tree, overlay())));
        }
        let guards_losses =
            authority.direct_writes && ledger.watch().is_some_and(FlowWatch::guards_losses);
        Self {
            losses: Losses::new(guards_losses),
            view: View {
                authority,
                ledger,
                tree,
                shared,
            },
            quota,
            directories: OpenDirectories::default(),
            own_changes: OwnChanges::new(shown),
        }
    }

    /// The writes that were held back, if there are any. Those of a transaction stay with it.
    pub(crate) fn into_held(self) -> Option<HeldWrites> {
        if !self.view.authority.holds_writes() {
            self.abandon();
            return None;
        }
        if let Some(shared) = &self.view.shared {
            shared.adopt(self.own_changes);
            return None;
        }
        HeldWrites::of(self.view.tree.into_drafts()?, self.own_changes)
    }

    /// Ends the call's access, and drops its drafts. What it wrote directly stays.
    pub(crate) fn abandon(self) {
        if !self.view.authority.holds_writes() {
            self.own_changes.have_taken_effect();
        }
    }

    /// Opens a file or a directory. `follow` says whether to follow a link at the end of `path`.
    pub fn open(
        &mut self,
        base: &Base,
        path: &str,
        follow: bool,
        only_directory: bool,
        mut options: OpenOptions,
    ) -> Result<Descriptor> {
        let changes = options.write || options.create || options.truncate;
        // A link that leads nowhere is still something that exists, so this must not create its target.
        let follow = follow && !(options.create && options.exclusive);
        let found = self.view.locate(
            base,
            path,
            follow,
            if changes {
                Intent::Change
            } else {
                Intent::Look
            },
        )?;
        let refusal = match found.kind {
            Some(_) if options.create && options.exclusive => Errno::EXIST,
            Some(Kind::Directory) if changes => Errno::ISDIR,
            Some(Kind::Directory) => {
                return Ok(Descriptor::Directory(Base::Directory(
                    self.directories.open(found.real),
                )));
            }
            Some(Kind::Link) => Errno::LOOP,
            None if !options.create || only_directory => {
                self.view.tree.note_missing(&found.real);
                self.view.ledger.note_missing(&found.real.to_string_lossy());
                Errno::NOENT
            }
            Some(_) if only_directory => Errno::NOTDIR,
            Some(Kind::Special) => Errno::NOTSUP,
            Some(Kind::File) | None => {
                // What only leads to a grant is visible, but must not be read if it turns out to be a file.
                if changes || self.view.authority.files.leads_to_grant(&found.real) {
                    self.require(&found.real, false, Access::Read)?;
                }
                if found.kind.is_some() && (options.write || options.truncate) {
                    self.check_loss(&found.real)?;
                }
                let slot = self.quota.open_file()?;
                if found.kind.is_none() {
                    self.quota.create()?;
                }
                let writable = options.write;
                // Creating or truncating writes to the tree, even if the tool asked for a handle that only reads.
                options.write = changes;
                if changes {
                    self.own_changes.note(&found.real);
                }
                let contents = self.view.tree.open(&found.real, options)?;
                // A file that is open for writing can be read too.
                match found.kind {
                    None => self.losses.note_created(&found.real),
                    Some(_) if options.truncate => {}
                    Some(_) => self.note_read(&found.real),
                }
                self.touch(
                    if changes { Touch::Write } else { Touch::Read },
                    &found.real,
                )?;
                if let Some(stat) = contents.as_opened.filter(|_| !changes) {
                    self.own_changes.last_read = Some((found.real, stat));
                }
                return Ok(Descriptor::File(Arc::new(OpenFile {
                    contents,
                    writable,
                    quota: self.quota.clone(),
                    _slot: slot,
                })));
            }
        };
        Err(refusal.into())
    }

    fn touch(&self, touch: Touch, path: &Path) -> Result<()> {
        if self.view.authority.files.is_scratch(path) {
            return Ok(());
        }
        let noted = self.view.ledger.touch(touch, &path.to_string_lossy());
        noted.map_err(FileError::Limit)?;
        match self.watch_of(path).filter(|_| touch == Touch::Write) {
            Some(watch) => watch.writes(path).map_err(|error| self.end_with(error)),
            None => Ok(()),
        }
    }

    fn watch_of(&self, path: &Path) -> Option<&dyn FlowWatch> {
        let watch = self.view.ledger.watch()?;
        (!self.view.authority.files.is_scratch(path)).then_some(watch)
    }

    fn end_with(&self, error: ToolError) -> FileError {
        FileError::Limit(self.view.ledger.pass_limit(error))
    }

    pub(super) fn check_loss(&mut self, path: &Path) -> Result<()> {
        match self.view.authority.files.is_scratch(path) {
            true => Ok(()),
            false => self.losses.check(path),
        }
    }

    pub(super) fn note_read(&self, path: &Path) {
        self.watch_of(path).inspect(|watch| watch.reads(path));
    }

    /// Notes that a file or a directory is about to move, by itself or inside another.
    pub(super) fn note_move(&mut self, from: &Path, to: &Path, is_dir: bool) -> Result<()> {
        self.own_changes.note_move(from, to);
        let noted = self.watch_of(to).map(|watch| watch.moves(from, to, is_dir));
        noted
            .unwrap_or(Ok(()))
            .map_err(|error| self.end_with(error))
    }

    /// Notes `paths` as written, if the operation succeeded.
    pub(super) fn record_change(&self, done: io::Result<()>, paths: &[&Path]) -> Result<()> {
        done?;
        paths
            .iter()
            .try_for_each(|path| self.touch(Touch::Write, path))
    }

    pub(super) fn require(&self, path: &Path, is_dir: bool, access: Access) -> Result<()> {
        self.view
            .authority
            .files
            .check(path, is_dir, access)
            .map_err(|cause| self.refuse(access, path, cause))
    }

    pub(super) fn refuse(&self, access: Access, path: &Path, cause: Cause) -> FileError {
        self.view.deny(access, path, cause);
        Errno::ACCESS.into()
    }

    pub fn stat(&self, base: &Base, path: &str, follow: bool) -> Result<Stat> {
        // Language runtimes look at their working directory as they start.
        if matches!(base, Base::Preopen) && path == "." {
            return Ok(self
                .view
                .tree
                .stat(&self.view.authority.files.grant().root)?);
        }
        Ok(self
            .view
            .tree
            .stat(&self.view.locate(base, path, follow, Intent::Look)?.real)?)
    }

    /// Reads a link's target, but only if the tool may see where it leads.
    pub fn read_link(&self, base: &Base, path: &str) -> Result<PathBuf> {
        let link = self.view.locate(base, path, false, Intent::Look)?;
        if link.kind == Some(Kind::Link) {
            self.view
                .locate(base, path, true, Intent::Look)
                .map(drop)
                .or_else(|error| match error {
                    FileError::Io(error) if error.kind() != io::ErrorKind::PermissionDenied => {
                        Ok(())
                    }
                    refused => Err(refused),
                })?;
        }
        let target = self.view.tree.read_link(&link.real)?;
        self.note_read(&link.real);
        Ok(target)
    }

    pub fn list(&self, base: &Base) -> Result<Listing> {
        let directory = self.view.locate(base, ".", true, Intent::Look)?.real;
        let (entries, memory) = self.visible_entries(&directory)?;
        let visible = entries.len();
        let mut entries: Vec<_> = entries
            .into_iter()
            .filter_map(|(name, kind)| Some((name.into_string().ok()?, kind)))
            .collect();
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(Listing {
            unnamed: visible - entries.len(),
            entries: entries.into_iter(),
            _memory: memory,
        })
    }

    /// The entries of a directory that the call may see. Asking for them counts as a read of it.
    pub(super) fn visible_entries(
        &self,
        directory: &Path,
    ) -> Result<(Vec<(std::ffi::OsString, Kind)>, Charge)> {
        self.view.check_is_current(directory, Intent::Look, true)?;
        let (mut entries, memory) = self.entries(directory)?;
        self.touch(Touch::Read, directory)?;
        entries.retain(|(name, kind)| {
            self.view
                .visible(&directory.join(name), *kind == Kind::Directory)
                .is_ok()
        });
        if let Some(watch) = self.watch_of(directory) {
            let mut shown = entries
                .iter()
                .map(|(name, kind)| (name, *kind == Kind::Directory));
            watch.lists(directory, &mut shown);
        }
        Ok((entries, memory))
    }

    /// All entries of a directory, visible or not, with the charge for the memory that they take.
    pub(super) fn entries(
        &self,
        directory: &Path,
    ) -> Result<(Vec<(std::ffi::OsString, Kind)>, Charge)> {
        let mut entries = Vec::new();
        let mut memory = self.quota.listing();
        let mut charged = Ok(());
        let listed = self.view.tree.list(directory, &mut |name, kind| {
            charged = self.quota.grow_listing(
                &mut memory,
                (name.len() + size_of::<(String, Kind)>()) as u64,
            );
            entries.push((name, kind));
            if charged.is_ok() {
                Ok(())
            } else {
                Err(Errno::NOMEM.into())
            }
        });
        charged?;
        Ok(listed.map(|()| (entries, memory))?)
    }

    pub fn create_dir(&mut self, base: &Base, path: &str) -> Result<()> {
        let found = self.view.locate(
            base,
            without_trailing_slash(path),
            false,
            Intent::MakeDirectory,
        )?;
        if found.kind.is_some() {
            return Err(Errno::EXIST.into());
        }
        self.quota.create()?;
        let done = self.view.tree.create_dir(&found.real);
        self.record_change(done, &[&found.real])
    }

    pub fn remove_dir(&mut self, base: &Base, path: &str) -> Result<()> {
        let found = self
            .view
            .locate(base, without_trailing_slash(path), false, Intent::Change)?;
        if ends_in_dots(path) {
            return Err(Errno::INVAL.into());
        }
        let done = self.view.tree.remove_dir(&found.real);
        self.record_change(done, &[&found.real])?;
        self.directories.note_removed(&found.real);
        Ok(())
    }

    pub fn sync_dir(&self, base: &Base) -> Result<()> {
        match base {
            // The project itself may lie outside the call's grant.
            Base::Preopen => Ok(self
                .view
                .tree
                .sync_dir(&self.view.authority.files.grant().root)?),
            Base::Directory(_) => Ok(self
                .view
                .tree
                .sync_dir(&self.view.locate(base, ".", true, Intent::Look)?.real)?),
        }
    }

    pub fn remove_file(&mut self, base: &Base, path: &str) -> Result<()> {
        let found = self.view.locate(base, path, false, Intent::Change)?;
        self.check_loss(&found.real)?;
        let done = self.view.tree.remove_file(&found.real);
        self.record_change(done, &[&found.real])
    }

    pub fn set_times(&mut self, base: &Base, path: &str, follow: bool, times: Times) -> Result<()> {
        let found = self.view.locate(base, path, follow, Intent::Change)?;
        self.own_changes.note(&found.real);
        let done = self.view.tree.set_times(&found.real, times);
        self.record_change(done, &[&found.real])
    }

    pub fn rename(&mut self, from: (&Base, &str), to: (&Base, &str)) -> Result<()> {
        let names_a_directory = from.1.ends_with('/') || to.1.ends_with('/');
        let is_unnamed = ends_in_dots(from.1) || ends_in_dots(to.1);
        let from = self.view.locate(
            from.0,
            without_trailing_slash(from.1),
            false,
            Intent::Change,
        )?;
        let to = self
            .view
            .locate(to.0, without_trailing_slash(to.1), false, Intent::Change)?;
        let closed = match from.kind {
            _ if is_unnamed => return Err(Errno::BUSY.into()),
            None => return Err(Errno::NOENT.into()),
            // A link under a new name, or in a new place, is a new link.
            Some(Kind::Link) => {
                return Err(self.refuse(Access::Write, &from.real, Cause::Protected));
            }
            Some(Kind::Directory) => self.check_move(&from.real, &to.real)?,
            Some(Kind::File | Kind::Special) if names_a_directory => {
                return Err(Errno::NOTDIR.into());
            }
            Some(Kind::File | Kind::Special) => None,
        };
        self.check_loss(&to.real)?;
        self.note_move(&from.real, &to.real, from.kind == Some(Kind::Directory))?;
        let done = self.view.tree.rename(&from.real, &to.real);
        // Told this, a tool would copy and delete, and so lose what it cannot see.
        if let (Err(error), Some((path, cause))) = (&done, closed)
            && error.kind() == io::ErrorKind::CrossesDevices
        {
            return Err(self.refuse(Access::Write, &path, cause));
        }
        self.record_change(done, &[&from.real, &to.real])?;
        self.directories.note_renamed(&from.real, &to.real);
        Ok(())
    }

    /// Refuses to create a link at `path`, and notes the denial. No grant lets a tool create one.
    pub fn refuse_link(&self, base: &Base, path: &str) -> Result<()> {
        let found = self.view.locate(base, path, false, Intent::Change)?;
        Err(self.refuse(Access::Write, &found.real, Cause::Protected))
    }
}

/// Whether `path` ends in `.` or `..`. No system removes or moves a directory by such a name.
fn ends_in_dots(path: &str) -> bool {
    matches!(
        without_trailing_slash(path).rsplit('/').next(),
        Some("." | "..")
    )
}

fn without_trailing_slash(path: &str) -> &str {
    Some(path.trim_end_matches('/'))
        .filter(|trimmed| !trimmed.is_empty())
        .unwrap_or(path)
}
