//! Finds the project's repository, and turns its paths into the host's and back.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use common::disk::OpenFile;
use common::show::{self, Attempt};
use gix_object::bstr::{BString, ByteSlice};
use toolcell_sdk::files::{self, Standing};
use toolcell_sdk::prelude::*;

/// The most that is read of one of git's own files, other than a pack or the index.
const MAX_FILE_BYTES: usize = 64 << 20;

pub struct Layout {
    /// The top of the working tree.
    pub top: PathBuf,
    /// Where this working tree has its `HEAD` and its index.
    pub own: PathBuf,
    /// Where all of the repository's working trees have their objects and branches.
    pub shared: PathBuf,
}

/// The contents of a file, or None if there is no file there.
pub fn read_if_there(path: &Path) -> Result<Option<Vec<u8>>> {
    let file = OpenFile::open_if_there(path).attempt("read", path)?;
    match file.map(|file| file.read_all(MAX_FILE_BYTES)).transpose() {
        Err(error) if error.kind() == ErrorKind::IsADirectory => Ok(None),
        read => read.attempt("read", path),
    }
}

/// Joins the two, and takes each `..` back by its name alone.
pub fn joined(start: &Path, rest: &str) -> PathBuf {
    let mut path = PathBuf::new();
    for component in start.join(rest).components() {
        match component {
            Component::ParentDir => _ = path.pop(),
            name => path.push(name),
        }
    }
    path
}

impl Layout {
    pub fn find() -> Result<Self> {
        let is_top = |above: &&Path| {
            let marker = above.join(".git");
            files::standing(&marker) == Standing::Readable && marker.exists()
        };
        let Some(top) = show::reach().root.ancestors().find(is_top) else {
            bail!(
                "no git repository is within this plugin's grant. It has to read the top of the repository, and its objects \
                 by name: --allow-read TOP --allow-read TOP/.git/objects, where TOP is . or a folder above, such as .."
            );
        };
        let marker = top.join(".git");
        // A linked working tree has a file here, which says where its directory is.
        let own = match read_if_there(&marker)? {
            Some(text) => {
                let place = text
                    .strip_prefix(b"gitdir:")
                    .context("the file .git names no directory")?;
                joined(top, &place.trim().to_str_lossy())
            }
            None => marker,
        };
        let shared = read_if_there(&own.join("commondir")).map_err(|error| {
            // A submodule has objects of its own there, and a linked working tree shares the main one's.
            let main = own
                .ancestors()
                .skip(1)
                .find(|above| above.ends_with("worktrees"));
            let main = main.and_then(Path::parent).unwrap_or(&own).display();
            error.context(format!(
                "its git directory is elsewhere, so grant {main} and {main}/objects too"
            ))
        })?;
        let shared = shared.map_or(own.clone(), |place| {
            joined(&own, &place.trim().to_str_lossy())
        });
        let top = top.to_owned();
        Ok(Self { top, own, shared })
    }

    pub fn on_disk(&self, path: &[u8]) -> PathBuf {
        self.top.join(&*path.to_str_lossy())
    }

    /// Tells the host that the file's name or contents are about to be shown.
    pub fn note_read(&self, path: &[u8]) {
        files::note_read(self.on_disk(path));
    }

    pub fn standing(&self, path: &[u8]) -> Standing {
        // git never makes such a path, but a tree could hold one.
        if path.starts_with(b"/") {
            return Standing::Closed;
        }
        files::standing(self.on_disk(path))
    }

    /// The repository's name for a path that the caller gave. It is empty for the top, and for no path.
    pub fn path_of(&self, given: Option<&str>) -> Result<BString> {
        let Some(given) = given else {
            return Ok(BString::default());
        };
        let absolute = joined(&show::reach().root, given);
        let path = absolute.strip_prefix(&self.top);
        let path = path
            .map_err(|_| Error::invalid_arguments(format!("{given} is outside the repository")))?;
        // The host's own refusal puts the denial on record, with its fix. It lets a folder above a grant pass.
        if files::standing(&absolute) != Standing::Readable && absolute.symlink_metadata().is_err()
        {
            bail!("cannot read {}: permission denied", show::path(&absolute));
        }
        if given.contains('*') && absolute.symlink_metadata().is_err() {
            return Err(Error::invalid_arguments(
                "path is no pattern: name one file or directory",
            ));
        }
        Ok(path.to_string_lossy().as_bytes().into())
    }

    /// A path as the file tools take it, which is from the project.
    pub fn shown(&self, path: &[u8]) -> String {
        self.note_read(path);
        let project = show::reach()
            .root
            .strip_prefix(&self.top)
            .unwrap_or(Path::new(""));
        let (mut rest, mut steps_up) = (path, 0);
        for name in project {
            let below = rest
                .strip_prefix(name.as_encoded_bytes())
                .and_then(|it| it.strip_prefix(b"/"));
            match below.filter(|_| steps_up == 0) {
                Some(below) => rest = below,
                None => steps_up += 1,
            }
        }
        match "../".repeat(steps_up) + &rest.to_str_lossy() {
            shown if shown.is_empty() => "./".into(),
            shown => show::one_line(&shown).into_owned(),
        }
    }
}

/// Whether `path` is `top`, or lies below it. Everything lies below the empty path.
pub fn is_within(path: &[u8], top: &[u8]) -> bool {
    let rest = path.strip_prefix(top);
    top.is_empty() || rest.is_some_and(|rest| matches!(rest.first(), None | Some(b'/')))
}
