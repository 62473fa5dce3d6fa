//! The tools that move, copy and delete whole files. Each result says how much was lost.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use common::show::{self, Attempt};
use toolcell_sdk::files;
use toolcell_sdk::prelude::*;

use crate::copy;

fn if_there<T>(found: io::Result<T>) -> io::Result<Option<T>> {
    match found {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    }
}

pub fn size_if_there(path: &Path) -> io::Result<Option<u64>> {
    Ok(if_there(fs::metadata(path))?.map(|found| found.len()))
}

pub fn make_parents(path: &Path) -> Result<()> {
    path.parent().map_or(Ok(()), |parent| {
        fs::create_dir_all(parent).attempt("create", parent)
    })
}

/// Lets those who may read the file run it, or lets nobody. Gives what to add to the result.
pub fn set_executable(path: &Path, executable: Option<bool>) -> Result<&'static str> {
    let Some(executable) = executable else {
        return Ok("");
    };
    if path.is_dir() {
        bail!("{} is a directory", show::path(path));
    }
    let old = files::permissions(path).attempt("inspect", path)?;
    let (new, note) = if executable {
        (old | (old & 0o444) >> 2, "\nIt is executable.")
    } else {
        (old & !0o111, "\nIt is not executable.")
    };
    if new != old {
        files::set_permissions(path, new).attempt("change the mode of", path)?;
    }
    Ok(note)
}

pub fn create_directory(path: &Path) -> Result<String> {
    let shown = show::path(path);
    match if_there(fs::metadata(path)).attempt("create", path)? {
        Some(found) if found.is_dir() => Ok(format!("{shown} already exists.")),
        Some(_) => bail!("cannot create {shown}: a file has that name"),
        None => fs::create_dir_all(path)
            .attempt("create", path)
            .map(|()| format!("Created {shown}.")),
    }
}

/// Checks that `source` may go to `destination`, where `there` is now, and makes its parents. Gives what the result
/// has to say about a file that is replaced.
fn make_way(
    source: &Path,
    destination: &Path,
    there: io::Result<fs::Metadata>,
    overwrite: bool,
) -> Result<String> {
    let to = show::path(destination);
    let is_directory = source.is_dir();
    if destination.starts_with(source) {
        bail!("{} cannot go onto or into itself", show::path(source));
    }
    match if_there(there).attempt("write", destination)? {
        Some(there) if there.is_dir() => {
            bail!("{to} is a directory; give the whole new path, name included")
        }
        Some(_) if is_directory => bail!("{to} is a file, which a directory cannot replace"),
        Some(_) if !overwrite => bail!("{to} already exists; pass overwrite=true to replace it"),
        Some(there) if there.is_symlink() => Ok(", in place of a link".into()),
        Some(there) => {
            files::begin_replacing(destination).attempt("replace", destination)?;
            Ok(format!(", in place of {}", show::bytes(there.len())))
        }
        None if !is_directory && destination.as_os_str().as_encoded_bytes().ends_with(b"/") => {
            bail!("the destination ends in a slash; give the whole new path, name included")
        }
        None => make_parents(destination).map(|()| String::new()),
    }
}

pub fn rename(source: &Path, destination: &Path, overwrite: bool) -> Result<String> {
    let from = show::path(source);
    let moved = fs::symlink_metadata(source).attempt("move", source)?;
    if moved.is_symlink() {
        bail!("cannot move {from}: it is a link, and tools cannot move links");
    }
    let replaced = make_way(
        source,
        destination,
        fs::symlink_metadata(destination),
        overwrite,
    )?;
    match fs::rename(source, destination) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            move_between_devices(source, destination, moved.is_dir())?;
        }
        moved => moved.attempt("move", source)?,
    }
    Ok(format!(
        "Moved {from} to {}{replaced}.",
        show::path(destination)
    ))
}

fn move_between_devices(source: &Path, destination: &Path, is_directory: bool) -> Result<()> {
    if destination.is_symlink() {
        fs::remove_file(destination).attempt("replace", destination)?;
    }
    if let Some(link) = copy::copy(source, destination, true)?.left_out.first() {
        bail!(
            "cannot move {} to another device: it is a link or a special file, which tools cannot make",
            show::path(link)
        );
    }
    if is_directory {
        return files::remove_tree(source).map(drop).attempt("move", source);
    }
    fs::remove_file(source).attempt("move", source)
}

pub fn copy(source: &Path, destination: &Path, overwrite: bool) -> Result<String> {
    let is_directory = fs::metadata(source).attempt("copy", source)?.is_dir();
    // Writing through a link to the source would empty it.
    let identity = |path| crate::disk::Handle::open(path)?.identity();
    if identity(destination).ok() == Some(identity(source).attempt("copy", source)?) {
        bail!("{} cannot go onto or into itself", show::path(source));
    }
    let replaced = make_way(source, destination, fs::metadata(destination), overwrite)?;
    let copied = copy::copy(source, destination, false)?;
    let size = if is_directory {
        show::amount(copied.files, copied.bytes)
    } else {
        show::bytes(copied.bytes)
    };
    let [from, to] = [source, destination].map(show::path);
    let mut text = format!("Copied {from} to {to} ({size}){replaced}.");
    if is_directory {
        // The host does not tell a tool whether there are any.
        text += " Any protected or denied files in it were left out.";
    }
    if let [first, ..] = &copied.left_out[..] {
        let (count, first) = (copied.left_out.len(), show::path(first));
        text += &format!("\n[Links and special files were left out: {count}, such as {first}.]");
    }
    Ok(text)
}

pub fn delete(path: &Path, recursive: bool) -> Result<String> {
    let shown = show::path(path);
    let found = fs::symlink_metadata(path).attempt("delete", path)?;
    let lost = if found.is_symlink() {
        fs::remove_file(path).attempt("delete", path)?;
        "only the link".into()
    } else if !found.is_dir() {
        fs::remove_file(path).attempt("delete", path)?;
        show::bytes(found.len())
    } else if show::reach().root.starts_with(path) {
        bail!("cannot delete {shown}: that would delete the whole project");
    } else if recursive {
        let removed = files::remove_tree(path).attempt("delete", path)?;
        show::amount(removed.files, removed.bytes)
    } else {
        bail!("{shown} is a directory; pass recursive=true to delete it and all that is in it");
    };
    Ok(format!("Deleted {shown} ({lost})."))
}
