//! The drafts that the calls of one transaction share.
//!
//! Sharing gives no authority: each call still has every path checked against its own before it comes here.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use toolcell_core::{ErrorKind, ToolError};

use super::held::{HeldWrites, Journals, Overlay};
use super::own_changes::OwnChanges;
use super::quota::Quota;
use super::tree::{Contents, Kind, OpenOptions, Stat, Times, Tree};
use crate::Ledger;

#[derive(Default)]
struct Drafts {
    /// It is made when a call first uses files.
    overlay: Option<Box<Overlay>>,
    own_changes: Option<OwnChanges>,
    /// The files that an inner call has read whole. The transaction knows them, though the conversation may not.
    read_whole: HashSet<PathBuf>,
}

/// One call's way to the drafts.
#[derive(Clone)]
pub struct SharedDrafts {
    drafts: Arc<Mutex<Drafts>>,
    journals: Arc<Journals>,
    pub(super) quota: Arc<Quota>,
    pub(super) is_inner: bool,
}

impl SharedDrafts {
    /// For the call that has `ledger` and `disk_limit`. What it writes counts against its `outer` call too.
    pub fn new(
        journals: Arc<Journals>,
        ledger: Arc<Ledger>,
        disk_limit: u64,
        outer: Option<&Self>,
    ) -> Self {
        let quota = Quota::new(ledger, disk_limit).within(outer.map(|it| it.quota.clone()));
        Self {
            drafts: outer.map(|it| it.drafts.clone()).unwrap_or_default(),
            journals,
            quota: Arc::new(quota),
            is_inner: outer.is_some(),
        }
    }

    pub fn overlay(&self) -> MappedMutexGuard<'_, Overlay> {
        MutexGuard::map(self.drafts.lock(), |drafts| {
            let new = || Box::new(Overlay::new(self.journals.clone(), self.quota.clone()));
            let overlay = drafts.overlay.get_or_insert_with(new);
            overlay.quota = self.quota.clone();
            &mut **overlay
        })
    }

    pub(super) fn note_read_whole(&self, path: PathBuf) {
        self.drafts.lock().read_whole.insert(path);
    }

    pub(super) fn has_read_whole(&self, path: &Path) -> bool {
        self.drafts.lock().read_whole.contains(path)
    }

    pub(super) fn adopt(&self, changes: OwnChanges) {
        match &mut self.drafts.lock().own_changes {
            Some(earlier) => earlier.extend(changes),
            none => *none = Some(changes),
        }
    }

    /// Ends the transaction, and gives its writes if there are any.
    pub fn take_writes(&self) -> Option<HeldWrites> {
        let drafts = std::mem::take(&mut *self.drafts.lock());
        HeldWrites::of(drafts.overlay?, drafts.own_changes?)
    }

    /// Keeps a call that writes directly, and so sees only the disk, from a path where that is out of date.
    pub(super) fn check_is_on_disk(
        &self,
        path: &Path,
        changes: bool,
        lists: bool,
    ) -> Result<(), ToolError> {
        let mut overlay = self.overlay();
        if overlay.has_changed(path, lists || changes) {
            let problem = format!(
                "this tool writes directly, so it cannot see the changes to {} that are held back",
                path.display()
            );
            return Err(ToolError::new(ErrorKind::Conflict, problem)
                .with_hint("make this call first, or by itself afterwards"));
        }
        if changes {
            overlay.forget_seen(path);
        }
        Ok(())
    }
}

impl Tree for SharedDrafts {
    fn peek(&self, path: &Path) -> io::Result<Kind> {
        self.overlay().peek(path)
    }

    fn read_link(&self, path: &Path) -> io::Result<PathBuf> {
        self.overlay().read_link(path)
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        self.overlay().stat(path)
    }

    fn list(
        &self,
        path: &Path,
        each: &mut dyn FnMut(OsString, Kind) -> io::Result<()>,
    ) -> io::Result<()> {
        self.overlay().list(path, each)
    }

    fn open(&mut self, path: &Path, options: OpenOptions) -> io::Result<Arc<Contents>> {
        self.overlay().open(path, options)
    }

    fn note_missing(&mut self, path: &Path) {
        self.overlay().note_missing(path);
    }

    fn note_swept(&mut self, path: &Path) {
        self.overlay().note_swept(path);
    }

    fn create_dir(&mut self, path: &Path) -> io::Result<()> {
        self.overlay().create_dir(path)
    }

    fn remove_dir(&mut self, path: &Path) -> io::Result<()> {
        self.overlay().remove_dir(path)
    }

    fn remove_file(&mut self, path: &Path) -> io::Result<()> {
        self.overlay().remove_file(path)
    }

    fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        self.overlay().rename(from, to)
    }

    fn set_times(&mut self, path: &Path, times: Times) -> io::Result<()> {
        self.overlay().set_times(path, times)
    }

    fn set_mode(&mut self, path: &Path, mode: u32) -> io::Result<()> {
        self.overlay().set_mode(path, mode)
    }
}
