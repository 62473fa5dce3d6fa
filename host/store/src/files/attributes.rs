//! Makes a new file the same as the one that it will replace, in everything but its contents.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

use rustix::fs::{self as sys, XattrFlags};
use rustix::io::Errno;

/// The system computes these extended attributes for each file, so they cannot be copied.
const COMPUTED: [&str; 4] = [
    "security.evm",
    "security.ima",
    "com.apple.macl",
    "com.apple.provenance",
];
const CAPABILITIES: &str = "security.capability";
const SET_USER_ID: u32 = 0o4000;
/// The set-group-id bit gives a privilege only to a file that its group may run.
const SET_GROUP_ID: u32 = 0o2010;
/// The bits of a file's mode that [`resemble`] does not give to its copy.
pub const SET_ID_BITS: u32 = 0o6000;

#[derive(PartialEq)]
struct Attributes {
    owner: (u32, u32),
    mode: u32,
    /// On Linux these include the ACL and the SELinux label.
    extended: BTreeMap<OsString, Vec<u8>>,
    /// The flags that `chattr` sets.
    flags: u32,
}

impl Attributes {
    fn of(file: &File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        Ok(Self {
            owner: (metadata.uid(), metadata.gid()),
            mode: metadata.mode() & 0o7777,
            extended: extended(file)?,
            flags: flags::get(file),
        })
    }

    fn gives_privileges(&self) -> bool {
        self.mode & SET_USER_ID != 0
            || self.mode & SET_GROUP_ID == SET_GROUP_ID
            || self.extended.contains_key(OsStr::new(CAPABILITIES))
    }
}

/// Gives `new` the owner, mode, ACL, extended attributes and flags of `old`, and checks that it has them.
///
/// `new` must be empty and private, or lie in a private directory, so that nobody reads its contents under other rules. If it cannot stand
/// in for `old`, the error has the kind [`io::ErrorKind::Unsupported`] and says why.
pub fn inherit(old: &File, new: &File) -> io::Result<()> {
    let names = old.metadata()?.nlink();
    if names > 1 {
        return Err(refusal(format!(
            "it has {names} hard links, and the others would keep the old contents"
        )));
    }
    let wanted = Attributes::of(old)?;
    if wanted.gives_privileges() {
        return Err(refusal(
            "it is set-id or has capabilities, which new contents must not inherit".into(),
        ));
    }
    give(&wanted, old, new)
}

/// Does the same for the copy of a file or a directory, but leaves out what gives a program privileges.
///
/// If this user cannot give it the rest, its group may not be the one that the mode was meant for. That group then
/// gets no more than everybody does.
pub fn resemble(old: &File, new: &File) -> io::Result<()> {
    let mut wanted = Attributes::of(old)?;
    if old.metadata()?.is_file() {
        wanted.mode &= !SET_ID_BITS;
        wanted.extended.remove(OsStr::new(CAPABILITIES));
    }
    let cautious = wanted.mode & (0o707 | (wanted.mode & 0o007) << 3);
    give(&wanted, old, new).or_else(|_| new.set_permissions(Permissions::from_mode(cautious)))
}

fn give(wanted: &Attributes, old: &File, new: &File) -> io::Result<()> {
    let found = Attributes::of(new)?;
    if found.owner != wanted.owner {
        let (user, group) = wanted.owner;
        fchown(new, Some(user), Some(group)).map_err(lost(format!("owner {user}:{group}")))?;
    }
    if found.flags != wanted.flags {
        flags::set(new, wanted.flags).map_err(lost("flags".into()))?;
    }
    copy_extended(wanted, &found, new)?;
    copy_acl(old, new).map_err(lost("ACL".into()))?;
    // Setting an ACL has usually set the mode too, and some file systems drop the ACL at any `chmod`.
    if new.metadata()?.mode() & 0o7777 != wanted.mode {
        new.set_permissions(Permissions::from_mode(wanted.mode))
            .map_err(lost("mode".into()))?;
    }

    // A file system may accept a change and not make it.
    if Attributes::of(new)? != *wanted {
        return Err(refusal(
            "its file system did not give a new file the same owner, mode and attributes".into(),
        ));
    }
    Ok(())
}

fn refusal(cause: String) -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, cause)
}

fn lost<E: Into<io::Error>>(what: String) -> impl FnOnce(E) -> io::Error {
    move |error| refusal(format!("its {what} cannot be kept: {}", error.into()))
}

fn extended(file: &File) -> io::Result<BTreeMap<OsString, Vec<u8>>> {
    let mut names = match sys::flistxattr_query(file) {
        Ok(0) | Err(Errno::NOTSUP) => return Ok(BTreeMap::new()),
        size => vec![0; size?],
    };
    let length = sys::flistxattr(file, &mut names[..])?;
    let mut attributes = BTreeMap::new();
    for name in names[..length]
        .split(|byte| *byte == 0)
        .map(OsStr::from_bytes)
    {
        if name.is_empty() || COMPUTED.iter().any(|computed| name == *computed) {
            continue;
        }
        let mut value = vec![0; sys::fgetxattr_query(file, name)?];
        let length = sys::fgetxattr(file, name, &mut value[..])?;
        value.truncate(length);
        attributes.insert(name.to_owned(), value);
    }
    Ok(attributes)
}

fn copy_extended(wanted: &Attributes, found: &Attributes, new: &File) -> io::Result<()> {
    // A directory's default ACL gives a new file entries that the old one may not have had.
    for name in found
        .extended
        .keys()
        .filter(|name| !wanted.extended.contains_key(*name))
    {
        sys::fremovexattr(new, name.as_os_str())
            .map_err(lost(format!("lack of {}", name.display())))?;
    }
    let mut missing: Vec<_> = wanted
        .extended
        .iter()
        .filter(|(name, value)| found.extended.get(*name) != Some(*value))
        .collect();
    // The ACL comes last, because it may take away the right to set the others.
    missing.sort_by_key(|(name, _)| name.as_bytes().starts_with(b"system."));
    for (name, value) in missing {
        sys::fsetxattr(new, name.as_os_str(), value, XattrFlags::empty())
            .map_err(lost(format!("attribute {}", name.display())))?;
    }
    Ok(())
}

/// macOS keeps a file's ACL apart from its extended attributes.
#[cfg(target_vendor = "apple")]
fn copy_acl(old: &File, new: &File) -> io::Result<()> {
    use std::os::fd::AsRawFd;
    // SAFETY: both descriptors are open for the whole call, and `fcopyfile` takes a null state.
    #[expect(unsafe_code)]
    let status = unsafe {
        libc::fcopyfile(
            old.as_raw_fd(),
            new.as_raw_fd(),
            std::ptr::null_mut(),
            libc::COPYFILE_ACL,
        )
    };
    if status < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}

#[cfg(not(target_vendor = "apple"))]
fn copy_acl(_: &File, _: &File) -> io::Result<()> {
    Ok(())
}

#[cfg(target_os = "linux")]
mod flags {
    use std::fs::File;

    use rustix::fs::{IFlags, ioctl_getflags, ioctl_setflags};

    /// The flags that a person chooses. The others describe how the file system stores the file.
    const CHOSEN: IFlags = IFlags::COMPRESSED
        .union(IFlags::JOURNALING)
        .union(IFlags::NOATIME)
        .union(IFlags::NOCOW)
        .union(IFlags::NODUMP)
        .union(IFlags::SECURE_REMOVAL)
        .union(IFlags::SYNC)
        .union(IFlags::UNRM);

    /// A file system that has no flags answers with an error.
    pub fn get(file: &File) -> u32 {
        ioctl_getflags(file).map_or(0, |flags| (flags & CHOSEN).bits())
    }

    pub fn set(file: &File, chosen: u32) -> rustix::io::Result<()> {
        ioctl_setflags(
            file,
            ioctl_getflags(file)?.difference(CHOSEN) | IFlags::from_bits_retain(chosen),
        )
    }
}

#[cfg(not(target_os = "linux"))]
mod flags {
    use std::fs::File;

    pub fn get(_: &File) -> u32 {
        0
    }

    pub fn set(_: &File, _: u32) -> rustix::io::Result<()> {
        Err(rustix::io::Errno::NOTSUP)
    }
}
