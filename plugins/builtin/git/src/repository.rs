//! The parts of an open repository, and the contents of its files.

use std::cell::RefCell;
use std::rc::Rc;

use gix_hash::Kind::Sha1;
use gix_hash::ObjectId;
use gix_object::bstr::{BStr, ByteSlice};
use gix_object::tree::EntryKind;
use toolcell_sdk::prelude::*;

use crate::changes::{Changes, Version};
use crate::clean::Cleaner;
use crate::history::Commit;
use crate::index::Index;
use crate::layout::Layout;
use crate::objects::{Bytes, MAX_OBJECT_BYTES, Objects};
use crate::refs::Refs;
use crate::settings::Settings;

/// git looks this far into a file for a zero byte.
const SNIFFED_BYTES: usize = 8_000;

pub struct Repository {
    pub layout: Layout,
    pub settings: Settings,
    pub objects: Objects,
    pub refs: Refs,
    pub cleaner: RefCell<Cleaner>,
}

/// A file's text, or why it has none to show. The reason follows the file's name in a sentence.
pub type Text = std::result::Result<Bytes, String>;

impl Repository {
    pub fn open() -> Result<Self> {
        let layout = Layout::find()?;
        let settings = Settings::read(&layout)?;
        Ok(Self {
            objects: Objects::open(&layout, &settings)?,
            refs: Refs::open(&layout)?,
            cleaner: Cleaner::new(&layout, &settings)?.into(),
            layout,
            settings,
        })
    }

    /// None before the first commit.
    pub fn head(&self) -> Result<Option<Commit>> {
        let (_, id) = self.refs.follow("HEAD")?;
        id.map(|id| Commit::read(&self.objects, &id)).transpose()
    }

    /// How the index differs from `HEAD`.
    pub fn staged(&self, index: &Index) -> Result<Changes> {
        let tree = self.head()?.map(|head| head.tree);
        index.changes_since(&self.objects, tree.unwrap_or(ObjectId::empty_tree(Sha1)))
    }

    /// The bytes of a `version` of the file, or None if they are too many. `earlier` is the version that it follows.
    pub fn contents(
        &self,
        path: &BStr,
        version: Version,
        earlier: Option<Version>,
    ) -> Result<Option<Bytes>> {
        let bytes = match version.kind {
            EntryKind::Commit => Some(format!("Subproject commit {}\n", version.id).into()),
            _ if !version.is_on_disk => return Ok(self.objects.read(&version.id)?.1),
            EntryKind::Link => Some(
                self.layout
                    .on_disk(path)
                    .read_link()?
                    .into_os_string()
                    .into_encoded_bytes(),
            ),
            _ => {
                let earlier = earlier.filter(|it| it.is_regular_file()).map(|it| it.id);
                self.cleaner
                    .borrow_mut()
                    .contents(&self.objects, path, earlier)?
            }
        };
        Ok(bytes.map(Rc::new))
    }

    /// As [`Self::contents`], for showing.
    pub fn text(&self, path: &BStr, version: Version, earlier: Option<Version>) -> Result<Text> {
        const IN_LFS: &str = "is stored in Git LFS, whose contents cannot be read";
        if version.is_on_disk {
            match self.cleaner.borrow_mut().filter_of(path)?.as_deref() {
                Some("lfs") => return Ok(Err(IN_LFS.into())),
                Some(name) => {
                    return Ok(Err(format!(
                        "is stored through the filter {name:?}, which is not run"
                    )));
                }
                None => {}
            }
        }
        Ok(match self.contents(path, version, earlier)? {
            None => Err(format!("is larger than {MAX_OBJECT_BYTES} bytes")),
            Some(bytes) if bytes.starts_with(b"version https://git-lfs.github.com/spec/") => {
                Err(IN_LFS.into())
            }
            Some(bytes) if bytes[..bytes.len().min(SNIFFED_BYTES)].contains_str("\0") => {
                Err("is binary".into())
            }
            Some(bytes) => Ok(bytes),
        })
    }
}
