//! Branches, tags and `HEAD`. Each is a file, or a line of `packed-refs`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use gix_hash::ObjectId;
use gix_object::bstr::ByteSlice;
use toolcell_sdk::files::{self, Standing};
use toolcell_sdk::prelude::*;

use crate::layout::{Layout, read_if_there};

const MAX_SYMBOLIC_STEPS: usize = 5;

pub struct Refs {
    own: PathBuf,
    shared: PathBuf,
    packed: Vec<u8>,
}

impl Refs {
    pub fn open(layout: &Layout) -> Result<Self> {
        Ok(Self {
            own: layout.own.clone(),
            shared: layout.shared.clone(),
            packed: read_if_there(&layout.shared.join("packed-refs"))?.unwrap_or_default(),
        })
    }

    /// Each packed ref's name, and its id in hexadecimal.
    fn packed(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let pairs = self
            .packed
            .lines()
            .filter_map(|line| line.split_once_str(" "));
        pairs
            .filter(|(id, _)| *id != b"#")
            .map(|(id, name)| (name, id))
    }

    /// Follows the ref with this full name. Gives the name at which it ends, and the id there if it has one.
    pub fn follow(&self, name: &str) -> Result<(String, Option<ObjectId>)> {
        let mut name = name.to_owned();
        for _ in 0..MAX_SYMBOLIC_STEPS {
            if gix_index::validate::reference::name(name.as_str().into()).is_err() {
                return Ok((name, None));
            }
            let directory = if name.starts_with("refs/") {
                &self.shared
            } else {
                &self.own
            };
            let loose = read_if_there(&directory.join(&name))?;
            let packed = || {
                self.packed()
                    .find(|(other, _)| *other == name.as_bytes())
                    .map(|(_, id)| id)
            };
            let Some(text) = loose.as_deref().or_else(packed) else {
                return Ok((name, None));
            };
            match text.strip_prefix(b"ref:") {
                Some(target) => name = target.trim().to_str_lossy().into_owned(),
                None => {
                    let id = ObjectId::from_hex(text.fields().next().unwrap_or_default());
                    return Ok((name, id.ok()));
                }
            }
        }
        bail!("the ref {name} leads in a circle")
    }

    /// Looks for a short name where git does.
    pub fn find(&self, name: &str) -> Result<Option<ObjectId>> {
        let as_written =
            (name.ends_with("HEAD") || name.starts_with("refs/")).then(|| name.to_owned());
        let below = ["refs/", "refs/tags/", "refs/heads/", "refs/remotes/"]
            .map(|start| format!("{start}{name}"));
        for candidate in as_written
            .into_iter()
            .chain(below)
            .chain([format!("refs/remotes/{name}/HEAD")])
        {
            // A branch may be called `config`, and `refs/config` is a closed name.
            if files::standing(self.shared.join(&candidate)) != Standing::Closed
                && let (_, Some(id)) = self.follow(&candidate)?
            {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    /// The stashes, the newest first. Only that one has a ref, and the others are in its log.
    pub fn stashes(&self) -> Result<Vec<ObjectId>> {
        let log = read_if_there(&self.shared.join("logs/refs/stash"))?.unwrap_or_default();
        let ids = log.lines().rev().filter_map(|line| line.fields().nth(1));
        Ok(ids.filter_map(|id| ObjectId::from_hex(id).ok()).collect())
    }

    /// Every ref below `refs/`, by its full name.
    pub fn all(&self) -> Result<BTreeMap<String, ObjectId>> {
        let packed = self.packed().filter_map(|(name, id)| {
            Some((name.to_str_lossy().into(), ObjectId::from_hex(id).ok()?))
        });
        let mut all = BTreeMap::from_iter(packed);
        let mut pending = vec!["refs".to_owned()];
        while let Some(directory) = pending.pop() {
            for entry in files::list_directory(self.shared.join(&directory))? {
                let name = format!("{directory}/{}", entry.name.to_str_lossy());
                if entry.mode & 0o170000 == 0o040000 {
                    pending.push(name);
                } else if let (_, Some(id)) = self.follow(&name)? {
                    all.insert(name, id);
                }
            }
        }
        Ok(all)
    }
}
