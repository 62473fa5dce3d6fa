//! The repository's objects, packed or loose.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use common::disk::OpenFile;
use common::show::Attempt;
use gix_hash::Kind::Sha1;
use gix_hash::{ObjectId, Prefix, oid};
use gix_object::bstr::ByteSlice;
use gix_object::{Data, Kind};
use gix_zlib::Decompress;
use toolcell_sdk::files;
use toolcell_sdk::prelude::*;

use crate::layout::{Layout, joined, read_if_there};
pub use crate::packs::{Bytes, MAX_OBJECT_BYTES};
use crate::packs::{Object, Packs, inflate_rest};
use crate::settings::Settings;

pub struct Objects {
    /// The repository's own, and then those that it borrows from other clones.
    directories: Vec<PathBuf>,
    packs: RefCell<Packs>,
    zlib: RefCell<Decompress>,
    /// The commits at which a shallow clone ends.
    shallow: HashSet<ObjectId>,
    is_partial_clone: bool,
}

impl Objects {
    pub fn open(layout: &Layout, settings: &Settings) -> Result<Self> {
        let own = layout.shared.join("objects");
        require_granted(&own)?;
        let borrowed = read_if_there(&own.join("info/alternates"))?.unwrap_or_default();
        let borrowed = borrowed
            .lines()
            .filter(|line| !matches!(line.first(), None | Some(b'#')));
        let mut directories = vec![own.clone()];
        directories.extend(borrowed.map(|line| joined(&own, &line.to_str_lossy())));
        let mut packs = Packs::default();
        for directory in &directories {
            require_granted(directory)?;
            packs.add(&directory.join("pack"))?;
        }
        let shallow = read_if_there(&layout.shared.join("shallow"))?.unwrap_or_default();
        Ok(Self {
            directories,
            packs: packs.into(),
            zlib: Decompress::new().into(),
            shallow: shallow
                .lines()
                .filter_map(|line| ObjectId::from_hex(line).ok())
                .collect(),
            is_partial_clone: settings.is_partial_clone(),
        })
    }

    pub fn is_end_of_shallow_clone(&self, commit: &oid) -> bool {
        self.shallow.contains(commit)
    }

    /// The object's kind, and its bytes unless it is too large.
    pub fn read(&self, id: &oid) -> Result<(Kind, Option<Bytes>)> {
        if id == ObjectId::empty_tree(Sha1) {
            return Ok((Kind::Tree, Some(Bytes::default())));
        }
        let Object { kind, mut bytes } = self.find(id)?;
        // Without its parents, such a commit is a root to every walk, as it is to git.
        if kind == Kind::Commit && self.shallow.contains(id) {
            bytes = bytes.map(|bytes| Rc::new(without_parents(&bytes)));
        }
        Ok((kind, bytes))
    }

    /// The bytes of a commit, a tree or a tag.
    pub fn read_as(&self, wanted: Kind, id: &oid) -> Result<Bytes> {
        match self.read(id)? {
            (kind, Some(bytes)) if kind == wanted => Ok(bytes),
            _ => bail!("the object {id} is not a {wanted}"),
        }
    }

    fn find(&self, id: &oid) -> Result<Object> {
        let zlib = &mut *self.zlib.borrow_mut();
        if let Some(object) = self.packs.borrow_mut().read(id, zlib)? {
            return Ok(object);
        }
        let name = id.to_string();
        for directory in &self.directories {
            let path = directory.join(&name[..2]).join(&name[2..]);
            match read_loose(&path, zlib) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                read => return read.attempt("read the object", &path),
            }
        }
        if self.is_partial_clone {
            bail!(
                "this is a partial clone, and git has not fetched the object {id}; this plugin fetches nothing"
            );
        }
        bail!("the object {id} is missing from the repository")
    }

    pub fn with_prefix(&self, prefix: Prefix) -> BTreeSet<ObjectId> {
        let mut found = BTreeSet::from_iter(self.packs.borrow().with_prefix(prefix));
        let folder = &prefix.to_string()[..2];
        for directory in &self.directories {
            let entries = files::list_directory(directory.join(folder)).unwrap_or_default();
            let ids = entries.iter().filter_map(|entry| {
                ObjectId::from_hex(&[folder.as_bytes(), &entry.name].concat()).ok()
            });
            found.extend(ids.filter(|id| prefix.cmp_oid(id).is_eq()));
        }
        found
    }
}

/// Asks for the folder itself, so that a denial's fix names it and not one file in it.
fn require_granted(directory: &Path) -> Result<()> {
    OpenFile::open_if_there(directory)
        .map(drop)
        .attempt("read", directory)
}

fn without_parents(commit: &[u8]) -> Vec<u8> {
    let mut lines = commit.lines_with_terminator();
    let tree = lines.next().into_iter();
    let rest = lines.skip_while(|line| line.starts_with(b"parent "));
    tree.chain(rest).flatten().copied().collect()
}

fn read_loose(path: &Path, zlib: &mut Decompress) -> io::Result<Object> {
    let mut file = BufReader::new(std::fs::File::open(path)?);
    let mut start = [0; 32];
    zlib.reset();
    let length = gix_zlib::stream::inflate::read(&mut file, zlib, &mut start)?;
    let (kind, size, header) =
        gix_object::decode::loose_header(&start[..length]).map_err(io::Error::other)?;
    let read = || inflate_rest(&mut file, zlib, &start[header..length], size as usize).map(Rc::new);
    let bytes = (size <= MAX_OBJECT_BYTES).then(read).transpose()?;
    Ok(Object { kind, bytes })
}

fn for_gitoxide(error: impl ToString) -> gix_error::Error {
    gix_error::Error::from_error(io::Error::other(error.to_string()))
}

impl gix_object::Find for Objects {
    fn try_find<'a>(
        &self,
        id: &oid,
        buffer: &'a mut Vec<u8>,
    ) -> gix_error::Result<Option<Data<'a>>> {
        let (kind, bytes) = self.read(id).map_err(for_gitoxide)?;
        let too_large = || {
            for_gitoxide(format!(
                "the object {id} is larger than {MAX_OBJECT_BYTES} bytes"
            ))
        };
        buffer.clone_from(&*bytes.ok_or_else(too_large)?);
        Ok(Some(Data::new(buffer, kind, Sha1)))
    }
}

impl gix_object::FindHeader for Objects {
    fn try_header(&self, id: &oid) -> gix_error::Result<Option<gix_object::Header>> {
        let (kind, bytes) = self.read(id).map_err(for_gitoxide)?;
        let size = bytes.map_or(u64::MAX, |bytes| bytes.len() as u64);
        Ok(Some(gix_object::Header { kind, size }))
    }
}
