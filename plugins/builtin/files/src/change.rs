//! The tools that write, move and delete whole files.

use std::fs::{self, FileType};
use std::io::{self, ErrorKind};
use std::path::Path;

use toolcell_sdk::prelude::*;

use crate::show::{self, Attempt};

/// What is at `path` itself, if anything.
fn existing(path: &Path) -> io::Result<Option<FileType>> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => Ok(Some(found?.file_type())),
    }
}

/// As `existing`, but refuses a link: the call was given the link, and not its target.
pub fn existing_unless_link(path: &Path) -> io::Result<Option<FileType>> {
    match existing(path)? {
        Some(kind) if kind.is_symlink() => Err(io::Error::other(
            "it is a link; name its target, which get_file_info shows",
        )),
        kind => Ok(kind),
    }
}

fn make_parents(path: &Path) -> Result<()> {
    path.parent().map_or(Ok(()), |parent| {
        fs::create_dir_all(parent).attempt("create", parent)
    })
}

pub fn write(path: &Path, content: &str) -> Result<String> {
    let is_new = existing_unless_link(path).attempt("write", path)?.is_none();
    if is_new {
        make_parents(path)?;
    }
    fs::write(path, content).attempt("write", path)?;
    Ok(format!(
        "{} {} ({} bytes).",
        if is_new { "Created" } else { "Replaced" },
        show::path(path),
        content.len()
    ))
}

pub fn create_directory(path: &Path) -> Result<String> {
    let shown = show::path(path);
    match existing_unless_link(path).attempt("create", path)? {
        Some(kind) if kind.is_dir() => Ok(format!("{shown} already exists.")),
        Some(_) => bail!("cannot create {shown}: a file has that name"),
        None => fs::create_dir_all(path)
            .attempt("create", path)
            .map(|()| format!("Created {shown}.")),
    }
}

pub fn rename(source: &Path, destination: &Path, overwrite: bool) -> Result<String> {
    let from = show::path(source);
    let to = show::path(destination);
    let moved = fs::symlink_metadata(source).attempt("move", source)?;
    if moved.is_symlink() {
        bail!("cannot move {from}: it is a link, and tools cannot move links");
    }
    if destination.starts_with(source) {
        bail!("cannot move {from} onto or into itself");
    }
    match existing(destination).attempt("move to", destination)? {
        Some(kind) if kind.is_dir() => {
            bail!("{to} is a directory; give the whole new path, name included")
        }
        Some(_) if moved.is_dir() => bail!("{to} is a file, which a directory cannot replace"),
        Some(_) if !overwrite => bail!("{to} already exists; pass overwrite=true to replace it"),
        Some(_) => {}
        None if !moved.is_dir() && destination.as_os_str().as_encoded_bytes().ends_with(b"/") => {
            bail!("the destination ends in a slash; give the whole new path, name included")
        }
        None => make_parents(destination)?,
    }
    fs::rename(source, destination).attempt("move", source)?;
    Ok(format!("Moved {from} to {to}."))
}

pub fn delete(path: &Path, recursive: bool) -> Result<String> {
    let shown = show::path(path);
    if !fs::symlink_metadata(path).attempt("delete", path)?.is_dir() {
        fs::remove_file(path).attempt("delete", path)?;
    } else if show::root().starts_with(path) {
        bail!("cannot delete {shown}: that would delete the whole project");
    } else if recursive {
        // This changes nothing, but is refused if anything inside is closed to writing, listed or not.
        fs::rename(path, path).attempt("delete", path)?;
        fs::remove_dir_all(path).attempt("delete all of", path)?;
    } else {
        bail!("{shown} is a directory; pass recursive=true to delete it and all that is in it");
    }
    Ok(format!("Deleted {shown}."))
}
