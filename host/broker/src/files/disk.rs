//! The real file system. Each operation reaches its directory without following any link, so a
//! link that appears after the policy check makes it fail, and cannot send it elsewhere.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_fs_ext::{
    DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt, SystemTimeSpec,
};
use cap_std::fs::{Dir, FileType, Metadata, MetadataExt, OpenOptionsExt};
use rustix::io::Errno;

use super::tree::{Contents, Kind, OpenOptions, Stat, Times, Tree};

pub struct Disk;

/// Opens the directory at a real path, and fails if any part of that path is a link.
#[cfg(target_os = "linux")]
fn open_dir(path: &Path) -> io::Result<Dir> {
    use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    match openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
        // An old kernel, or a seccomp filter that predates the call.
        Err(Errno::NOSYS | Errno::PERM) => walk_to(path),
        opened => Ok(Dir::from_std_file(opened?.into())),
    }
}

#[cfg(not(target_os = "linux"))]
use walk_to as open_dir;

/// Does the same one name at a time, for systems without `openat2`.
fn walk_to(path: &Path) -> io::Result<Dir> {
    let top = Dir::open_ambient_dir("/", cap_std::ambient_authority())?;
    path.iter()
        .skip(1)
        .try_fold(top, |dir, name| dir.open_dir_nofollow(name))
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
    let (dir, name) = parent_of(path)?;
    let mut options = cap_std::fs::OpenOptions::new();
    options
        .read(true)
        .write(wanted.write)
        .create(wanted.create)
        .create_new(wanted.create && wanted.exclusive);
    // Not blocking, in case a pipe has taken the file's place.
    let file = dir.open_with(
        name,
        options
            .truncate(wanted.truncate)
            .follow(FollowSymlinks::No)
            .nonblock(true),
    )?;
    if !file.metadata()?.is_file() {
        return Err(Errno::ACCESS.into());
    }
    Ok(file.into_std())
}

/// Opens a directory so that it can be locked or synced, which needs the right to read it.
pub fn open_directory(path: &Path) -> io::Result<File> {
    use rustix::fs::{Mode, OFlags};
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(open_dir(path)?, ".", flags, Mode::empty())?.into())
}

/// Makes a file that only its owner can open.
pub fn create_private(path: &Path) -> io::Result<File> {
    let (dir, name) = parent_of(path)?;
    let mut options = cap_std::fs::OpenOptions::new();
    Ok(dir
        .open_with(
            name,
            options.read(true).write(true).create_new(true).mode(0o600),
        )?
        .into_std())
}

/// Fails as an attempt to change `path` would.
pub fn check_writable(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::access(path, rustix::fs::Access::WRITE_OK)?)
}

/// Renames, unless something is at `to`.
pub fn rename_new(from: &Path, to: &Path) -> io::Result<()> {
    let (from_dir, from) = parent_of(from)?;
    let (to_dir, to) = parent_of(to)?;
    match rustix::fs::renameat_with(
        &from_dir,
        from,
        &to_dir,
        to,
        rustix::fs::RenameFlags::NOREPLACE,
    ) {
        // Not every file system has the flag.
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => match to_dir.symlink_metadata(to) {
            Ok(_) => Err(Errno::EXIST.into()),
            Err(_) => from_dir.rename(from, &to_dir, to),
        },
        renamed => Ok(renamed?),
    }
}

/// Swaps what two names stand for, in one step. False if the file system cannot do that.
pub fn exchange(one: &Path, other: &Path) -> io::Result<bool> {
    let (one_dir, one) = parent_of(one)?;
    let (other_dir, other) = parent_of(other)?;
    match rustix::fs::renameat_with(
        &one_dir,
        one,
        &other_dir,
        other,
        rustix::fs::RenameFlags::EXCHANGE,
    ) {
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => Ok(false),
        exchanged => Ok(exchanged.map(|()| true)?),
    }
}

pub fn hard_link(from: &Path, to: &Path) -> io::Result<()> {
    let (from_dir, from) = parent_of(from)?;
    let (to_dir, to) = parent_of(to)?;
    from_dir.hard_link(from, &to_dir, to)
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
        Ok(kind(
            Metadata::from_just_metadata(std::fs::symlink_metadata(path)?).file_type(),
        ))
    }

    fn read_link(&self, path: &Path) -> io::Result<PathBuf> {
        let (dir, name) = parent_of(path)?;
        dir.read_link_contents(name)
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        let (dir, name) = parent_of(path)?;
        Ok(stat(&dir.symlink_metadata(name)?))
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
        Ok(Contents::new(open_file(path, wanted)?, Arc::default()))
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
