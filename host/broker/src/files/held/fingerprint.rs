//! Sums up all that is in a folder, so that an undo can tell whether a moved folder still holds what it did.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;
use toolcell_store::Digest;

use super::moves::{Mark, mark};
use super::overlay::Overlay;
use crate::files::disk::{self, Disk};
use crate::files::tree::{Kind, Tree};

/// This form is stored.
#[derive(Serialize, Deserialize)]
pub struct Fingerprint {
    /// Of each name below the folder, with a file's size, mode and time.
    digest: String,
    /// When its newest file was modified.
    newest: (i64, i64),
}

impl Fingerprint {
    /// Also gives the way down to the newest file. What cannot be read counts as absent, at both times alike.
    fn with_newest_file(
        tree: &impl Tree,
        folder: &Path,
        mark_of: impl Fn(&Path) -> Option<Mark>,
    ) -> (Self, PathBuf) {
        let (mut listing, mut newest) = (String::new(), ((i64::MIN, 0), PathBuf::new()));
        let mut pending = vec![PathBuf::new()];
        while let Some(inner) = pending.pop() {
            let mut entries = Vec::new();
            let _ = tree.list(
                &folder.iter().chain(&inner).collect::<PathBuf>(),
                &mut |name, kind| {
                    // An undo does not make a pipe, a socket or a device again.
                    entries.extend((kind != Kind::Special).then(|| (inner.join(name), kind)));
                    Ok(())
                },
            );
            entries.sort_by(|a, b| a.0.cmp(&b.0));
            for (path, kind) in entries {
                let mark = mark_of(&folder.join(&path));
                let _ = writeln!(
                    listing,
                    "{} {}",
                    path.as_os_str().as_encoded_bytes().escape_ascii(),
                    json!(mark)
                );
                if kind == Kind::Directory {
                    pending.push(path);
                } else if let Some((.., time)) = mark.filter(|(.., time)| *time > newest.0) {
                    newest = (time, path);
                }
            }
        }
        let digest = Digest::of(listing).hex().to_string();
        (
            Self {
                digest,
                newest: newest.0,
            },
            newest.1,
        )
    }

    pub fn of_disk(folder: &Path) -> Self {
        Self::with_newest_file(&Disk, folder, |path| mark(Disk.stat(path).ok()?)).0
    }

    /// None if `folder` is as it was. Otherwise the way down to a file that has changed, or an empty one if no file is newer.
    pub fn difference(&self, overlay: &Overlay, folder: &Path) -> Option<PathBuf> {
        let (now, newest) = Self::with_newest_file(overlay, folder, |path| {
            let (size, mode, time) = mark(disk::glance(&overlay.backing(path)?).ok()?)?;
            Some((size, mode, overlay.modified(path, time)))
        });
        (now.digest != self.digest).then(|| {
            if now.newest > self.newest {
                newest
            } else {
                PathBuf::new()
            }
        })
    }
}
