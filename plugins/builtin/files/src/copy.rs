//! Copies a file or a directory, with its permissions.

use std::fs::{self, File};
use std::io::{self, BufRead, Write};
use std::path::{Path, PathBuf};

use common::show::{self, Attempt};
use toolcell_sdk::files;
use toolcell_sdk::prelude::*;

use crate::disk::{Handle, Kind};

#[derive(Default)]
pub struct Copied {
    pub files: u64,
    pub bytes: u64,
    /// The links and special files, which no tool can make.
    pub left_out: Vec<PathBuf>,
}

/// Copies `source` to `destination`, where there is no directory yet. For a move, files keep their times too.
pub fn copy(source: &Path, destination: &Path, is_move: bool) -> Result<Copied> {
    let mut copied = Copied::default();
    let mut pending = vec![(source.to_owned(), destination.to_owned())];
    while let Some((from, to)) = pending.pop() {
        let opened = Handle::open(&from).attempt("copy", &from)?;
        let mode = files::permissions(&from).attempt("copy", &from)?;
        if !opened.is_directory() {
            // Neither a private file that is copied, nor one that is replaced, may become readable to more people.
            let replaced = (!is_move && to.exists()).then(|| files::permissions(&to));
            let replaced = replaced.transpose().attempt("write", &to)?;
            let mode = replaced.map_or(mode, |own| own & (mode | 0o711));
            let file = File::create(&to).attempt("write", &to)?;
            files::set_permissions(&to, mode).attempt("write", &to)?;
            copied.bytes += fill(&file, &opened).attempt("copy", &from)?;
            copied.files += 1;
            if is_move {
                let modified = fs::metadata(&from).and_then(|found| found.modified());
                let kept = modified.and_then(|time| file.set_modified(time));
                kept.attempt("write", &to)?;
            }
            continue;
        }
        let listing = opened.list().attempt("copy", &from)?;
        if let Some(gap) = listing.gap() {
            bail!("cannot copy {}: {gap}", show::path(&from));
        }
        let made = fs::create_dir(&to).and_then(|()| files::set_permissions(&to, mode));
        made.attempt("create", &to)?;
        for entry in listing.entries {
            let from = from.join(&entry.name);
            match entry.type_ {
                Kind::Directory | Kind::RegularFile => pending.push((from, to.join(entry.name))),
                _ => copied.left_out.push(from),
            }
        }
    }
    Ok(copied)
}

fn fill(mut file: &File, source: &Handle) -> io::Result<u64> {
    let mut reader = source.reader();
    let mut size = 0;
    while let chunk @ [_, ..] = reader.fill_buf()? {
        file.write_all(chunk)?;
        let length = chunk.len();
        reader.consume(length);
        size += length as u64;
    }
    Ok(size)
}
