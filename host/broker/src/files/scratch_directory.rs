//! The directory that `TMPDIR` names. It is an overlay over nothing, which is never committed.

use std::ffi::OsString;
use std::io;
use std::ops::DerefMut;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::io::Errno;
use toolcell_policy::SCRATCH_DIRECTORY;

use super::held::Overlay;
use super::tree::{Contents, Kind, OpenOptions, Stat, Times, Tree};

/// The tree of a call that has a scratch directory. To the tool that directory is a file system of its own.
pub struct WithScratch<Rest> {
    pub rest: Rest,
    scratch: Overlay,
}

impl<Rest: DerefMut<Target = dyn Tree>> WithScratch<Rest> {
    /// `scratch` is a new overlay.
    pub fn new(rest: Rest, mut scratch: Overlay) -> Self {
        scratch.add_directory(SCRATCH_DIRECTORY.as_ref());
        Self { rest, scratch }
    }

    fn of(&self, path: &Path) -> &dyn Tree {
        match path.starts_with(SCRATCH_DIRECTORY) {
            true => &self.scratch,
            false => &*self.rest,
        }
    }

    fn of_mut(&mut self, path: &Path) -> &mut dyn Tree {
        match path.starts_with(SCRATCH_DIRECTORY) {
            true => &mut self.scratch,
            false => &mut *self.rest,
        }
    }
}

impl<Rest: DerefMut<Target = dyn Tree> + Send> Tree for WithScratch<Rest> {
    fn peek(&self, path: &Path) -> io::Result<Kind> {
        self.of(path).peek(path)
    }

    fn read_link(&self, path: &Path) -> io::Result<PathBuf> {
        self.of(path).read_link(path)
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        self.of(path).stat(path)
    }

    fn list(
        &self,
        path: &Path,
        each: &mut dyn FnMut(OsString, Kind) -> io::Result<()>,
    ) -> io::Result<()> {
        self.of(path).list(path, each)
    }

    fn open(&mut self, path: &Path, options: OpenOptions) -> io::Result<Arc<Contents>> {
        self.of_mut(path).open(path, options)
    }

    fn note_missing(&mut self, path: &Path) {
        self.of_mut(path).note_missing(path);
    }

    fn note_swept(&mut self, path: &Path) {
        self.of_mut(path).note_swept(path);
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        self.of(path).sync_dir(path)
    }

    fn create_dir(&mut self, path: &Path) -> io::Result<()> {
        self.of_mut(path).create_dir(path)
    }

    fn remove_dir(&mut self, path: &Path) -> io::Result<()> {
        self.of_mut(path).remove_dir(path)
    }

    fn remove_file(&mut self, path: &Path) -> io::Result<()> {
        self.of_mut(path).remove_file(path)
    }

    fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        if from.starts_with(SCRATCH_DIRECTORY) != to.starts_with(SCRATCH_DIRECTORY) {
            return Err(Errno::XDEV.into());
        }
        self.of_mut(from).rename(from, to)
    }

    fn set_times(&mut self, path: &Path, times: Times) -> io::Result<()> {
        self.of_mut(path).set_times(path, times)
    }

    fn set_mode(&mut self, path: &Path, mode: u32) -> io::Result<()> {
        self.of_mut(path).set_mode(path, mode)
    }
}
