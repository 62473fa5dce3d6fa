//! The real file system. Each operation reaches its directory without following any link, so a
//! link that appears after the policy check makes it fail, and cannot send it elsewhere.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_fs_ext::{DirExt, SystemTimeSpec};
use cap_std::fs::{Dir, FileType, Metadata, MetadataExt};
use rustix::fs::{Mode, OFlags, RenameFlags};
use rustix::io::Errno;

use super::tree::{Contents, Kind, OpenOptions, Stat, Times, Tree, with_stats};

pub struct Disk;

/// Opens a real path in one step, and fails if any part of it is a link. None where the system cannot do that.
#[cfg(target_os = "linux")]
fn open_at_once(path: &Path, flags: OFlags, mode: Mode) -> Option<io::Result<File>> {
    use rustix::fs::{CWD, ResolveFlags, openat2};
    let flags = flags | OFlags::CLOEXEC;
    match openat2(CWD, path, flags, mode, ResolveFlags::NO_SYMLINKS) {
        // An old kernel, a seccomp filter that predates the call, or a holding name at the end of a very long path.
        Err(Errno::NOSYS | Errno::PERM | Errno::NAMETOOLONG) => None,
        opened => Some(opened.map(File::from).map_err(io::Error::from)),
    }
}

/// Opens the directory at a real path, and fails if any part of that path is a link.
fn open_dir(path: &Path) -> io::Result<Dir> {
    #[cfg(target_os = "linux")]
    if let Some(opened) = open_at_once(path, OFlags::PATH | OFlags::DIRECTORY, Mode::empty()) {
        return opened.map(Dir::from_std_file);
    }
    walk_to(path)
}

/// Does the same one name at a time, for systems without `openat2`.
fn walk_to(path: &Path) -> io::Result<Dir> {
    let top = Dir::open_ambient_dir("/", cap_std::ambient_authority())?;
    path.iter()
        .skip(1)
        .try_fold(top, |dir, name| dir.open_dir_nofollow(name))
}

/// Opens whatever is at a real path, and fails if any part of that path is a link.
fn open(path: &Path, flags: OFlags, mode: Mode) -> io::Result<File> {
    #[cfg(target_os = "linux")]
    if let Some(opened) = open_at_once(path, flags, mode) {
        return opened;
    }
    open_in_parent(path, flags, mode)
}

fn open_in_parent(path: &Path, flags: OFlags, mode: Mode) -> io::Result<File> {
    let (dir, name) = parent_of(path)?;
    let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(dir, name, flags, mode)?.into())
}

fn parent_of(path: &Path) -> io::Result<(Dir, &OsStr)> {
    Ok((
        open_dir(path.parent().unwrap_or(path))?,
        path.file_name().unwrap_or(OsStr::new(".")),
    ))
}

fn kind(file_type: FileType) -> Kind {
    if file_type.is_file() {
        Kind::File
    } else if file_type.is_dir() {
        Kind::Directory
    } else if file_type.is_symlink() {
        Kind::Link
    } else {
        Kind::Special
    }
}

fn stat(metadata: &Metadata) -> Stat {
    Stat {
        kind: kind(metadata.file_type()),
        size: metadata.len(),
        link_count: metadata.nlink(),
        mode: metadata.mode(),
        owner: (metadata.uid(), metadata.gid()),
        identity: (metadata.dev(), metadata.ino()),
        accessed: (metadata.atime(), metadata.atime_nsec()),
        modified: (metadata.mtime(), metadata.mtime_nsec()),
        changed: (metadata.ctime(), metadata.ctime_nsec()),
    }
}

pub fn stat_of(file: &File) -> io::Result<Stat> {
    Ok(stat(&Metadata::from_file(file)?))
}

pub fn set_mode_of(file: &File, mode: u32) -> io::Result<()> {
    file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(mode))
}

pub fn open_file(path: &Path, wanted: OpenOptions) -> io::Result<File> {
    open_with_stat(path, wanted).map(|(file, _)| file)
}

/// Opens a regular file, and gives its metadata at that moment.
pub fn open_with_stat(path: &Path, wanted: OpenOptions) -> io::Result<(File, Stat)> {
    // Not blocking, in case a pipe has taken the file's place.
    let mut flags = OFlags::NONBLOCK;
    flags.set(OFlags::RDWR, wanted.write);
    flags.set(OFlags::TRUNC, wanted.truncate);
    flags.set(OFlags::CREATE, wanted.create);
    flags.set(OFlags::EXCL, wanted.create && wanted.exclusive);
    let mode = if wanted.create { 0o666 } else { 0 };
    let file = open(path, flags, Mode::from_raw_mode(mode))?;
    let stat = stat_of(&file)?;
    if stat.kind != Kind::File {
        return Err(Errno::ACCESS.into());
    }
    Ok((file, stat))
}

/// Opens a directory so that it can be locked or synced, which needs the right to read it.
pub fn open_directory(path: &Path) -> io::Result<File> {
    open(path, OFlags::RDONLY | OFlags::DIRECTORY, Mode::empty())
}

/// Makes a file that only its owner can open.
pub fn create_private(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL;
    open(path, flags, Mode::RUSR | Mode::WUSR)
}

/// Fails as an attempt to change `path` would.
pub fn check_writable(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::access(path, rustix::fs::Access::WRITE_OK)?)
}

fn rename_with(from: &Path, to: &Path, flags: RenameFlags) -> io::Result<bool> {
    let (from_dir, from_name) = parent_of(from)?;
    let other_dir = (from.parent() != to.parent()).then(|| parent_of(to));
    let other_dir = other_dir.transpose()?.map(|(dir, _)| dir);
    let to_dir = other_dir.as_ref().unwrap_or(&from_dir);
    let to_name = to.file_name().ok_or(Errno::INVAL)?;
    match rustix::fs::renameat_with(&from_dir, from_name, to_dir, to_name, flags) {
        // Not every file system has the flags.
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => Ok(false),
        renamed => Ok(renamed.map(|()| true)?),
    }
}

/// Renames, unless something is at `to`.
pub fn rename_new(from: &Path, to: &Path) -> io::Result<()> {
    if rename_with(from, to, RenameFlags::NOREPLACE)? {
        return Ok(());
    }
    match Disk.stat(to) {
        Ok(_) => Err(Errno::EXIST.into()),
        Err(_) => Disk.rename(from, to),
    }
}

/// Moves one of toolcell's own files to `to`. Links are followed only on the way to that file.
pub fn move_in(own: &Path, to: &Path) -> io::Result<()> {
    let (directory, name) = parent_of(to)?;
    Ok(rustix::fs::renameat(
        rustix::fs::CWD,
        own,
        &directory,
        name,
    )?)
}

/// Moves what is at `from` among toolcell's own files. Links are followed only on the way to `own`.
pub fn move_out(from: &Path, own: &Path) -> io::Result<()> {
    let (directory, name) = parent_of(from)?;
    Ok(rustix::fs::renameat(
        &directory,
        name,
        rustix::fs::CWD,
        own,
    )?)
}

pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    let (directory, name) = parent_of(link)?;
    Ok(rustix::fs::symlinkat(target, &directory, name)?)
}

/// Swaps what two names stand for, in one step. False if the file system cannot do that.
pub fn exchange(one: &Path, other: &Path) -> io::Result<bool> {
    rename_with(one, other, RenameFlags::EXCHANGE)
}

pub fn hard_link(from: &Path, to: &Path) -> io::Result<()> {
    let (from_dir, from) = parent_of(from)?;
    let (to_dir, to) = parent_of(to)?;
    from_dir.hard_link(from, &to_dir, to)
}

/// The metadata at `path`, reached in one step that may follow a link above it. So it must not be given to a tool.
pub fn glance(path: &Path) -> io::Result<Stat> {
    let metadata = std::fs::symlink_metadata(path)?;
    Ok(stat(&Metadata::from_just_metadata(metadata)))
}

/// The metadata of `path`, or None if it or a directory above it is missing.
pub fn stat_if_there(path: &Path) -> io::Result<Option<Stat>> {
    match Disk.stat(path) {
        Err(error) if is_missing(&error) => Ok(None),
        found => found.map(Some),
    }
}

pub fn is_missing(error: &io::Error) -> bool {
    matches!(
        Errno::from_io_error(error),
        Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP)
    )
}

impl Tree for Disk {
    fn peek(&self, path: &Path) -> io::Result<Kind> {
        Ok(glance(path)?.kind)
    }

    fn read_link(&self, path: &Path) -> io::Result<PathBuf> {
        let (dir, name) = parent_of(path)?;
        dir.read_link_contents(name)
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        let (dir, name) = parent_of(path)?;
        Ok(stat(&dir.symlink_metadata(name)?))
    }

    fn stat_each(&self, path: &Path, names: Vec<OsString>) -> io::Result<Vec<(OsString, Stat)>> {
        let dir = open_dir(path)?;
        with_stats(names, |name| Ok(stat(&dir.symlink_metadata(name)?)))
    }

    fn list(
        &self,
        path: &Path,
        each: &mut dyn FnMut(OsString, Kind) -> io::Result<()>,
    ) -> io::Result<()> {
        for entry in open_dir(path)?.entries()? {
            let entry = entry?;
            // Some file systems leave the type out of their listings.
            let mut listed = kind(entry.file_type()?);
            if listed == Kind::Special {
                listed = entry
                    .metadata()
                    .map_or(Kind::Special, |found| kind(found.file_type()));
            }
            each(entry.file_name(), listed)?;
        }
        Ok(())
    }

    fn open(&mut self, path: &Path, wanted: OpenOptions) -> io::Result<Arc<Contents>> {
        let (file, stat) = open_with_stat(path, wanted)?;
        Ok(Contents::on_disk(file, stat))
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        toolcell_store::files::sync_directory(&open_directory(path)?)
    }

    fn create_dir(&mut self, path: &Path) -> io::Result<()> {
        let (dir, name) = parent_of(path)?;
        dir.create_dir(name)
    }

    fn remove_dir(&mut self, path: &Path) -> io::Result<()> {
        let (dir, name) = parent_of(path)?;
        dir.remove_dir(name)
    }

    fn remove_file(&mut self, path: &Path) -> io::Result<()> {
        let (dir, name) = parent_of(path)?;
        dir.remove_file(name)
    }

    fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let (from_dir, from) = parent_of(from)?;
        let (to_dir, to) = parent_of(to)?;
        from_dir.rename(from, &to_dir, to)
    }

    fn set_times(&mut self, path: &Path, (accessed, modified): Times) -> io::Result<()> {
        let (dir, name) = parent_of(path)?;
        let spec = |time: Option<_>| {
            time.map(|time| SystemTimeSpec::Absolute(cap_std::time::SystemTime::from_std(time)))
        };
        dir.set_symlink_times(name, spec(accessed), spec(modified))
    }

    fn set_mode(&mut self, path: &Path, mode: u32) -> io::Result<()> {
        let opened = match self.peek(path)? {
            Kind::Directory => open_directory(path)?,
            _ => open_file(path, OpenOptions::default())?,
        };
        set_mode_of(&opened, mode)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_way_to_a_file_follows_a_link() {
        let temp = tempfile::tempdir().unwrap();
        let root = temp.path().canonicalize().unwrap();
        std::fs::create_dir(root.join("real")).unwrap();
        std::fs::write(root.join("real/file"), "").unwrap();
        std::os::unix::fs::symlink("real", root.join("link")).unwrap();
        std::os::unix::fs::symlink("file", root.join("real/link")).unwrap();
        for open in [open, open_in_parent] {
            let open = |path| open(&root.join(path), OFlags::RDONLY, Mode::empty());
            assert!(open("real/file").is_ok());
            for path in ["link/file", "real/link"] {
                assert!(is_missing(&open(path).unwrap_err()), "{path}");
            }
        }
    }

    #[test]
    fn neither_way_to_a_directory_follows_a_link() {
        let temp = tempfile::tempdir().unwrap();
        let root = temp.path().canonicalize().unwrap();
        std::fs::create_dir_all(root.join("real/sub")).unwrap();
        std::os::unix::fs::symlink("real", root.join("link")).unwrap();
        for open in [open_dir, walk_to] {
            assert!(open(&root.join("real/sub")).is_ok());
            for path in ["link/sub", "link"] {
                let error = open(&root.join(path)).unwrap_err();
                assert!(
                    matches!(
                        Errno::from_io_error(&error),
                        Some(Errno::LOOP | Errno::NOTDIR)
                    ),
                    "{error}"
                );
            }
        }
    }
}
