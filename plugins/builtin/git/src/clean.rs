//! Turns a file of the working tree into what git would store: with its line endings and encoding as the attributes say.
//!
//! A `filter`, such as Git LFS, is a program, and is never run.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use common::disk::{CHUNK_BYTES, OpenFile};
use common::show::Attempt;
use gix_attributes::glob::pattern::Case;
use gix_attributes::search::{MetadataCollection, Outcome};
use gix_attributes::{Search, StateRef};
use gix_filter::eol::{AutoCrlf, Configuration};
use gix_filter::pipeline::{CrlfRoundTripCheck, Options};
use gix_hash::Kind::Sha1;
use gix_hash::ObjectId;
use gix_object::Kind;
use gix_object::bstr::{BStr, ByteSlice};
use toolcell_sdk::files::{self, Standing};
use toolcell_sdk::prelude::*;

use crate::layout::{Layout, read_if_there};
use crate::objects::{MAX_OBJECT_BYTES, Objects};
use crate::settings::Settings;

struct Attributes {
    top: PathBuf,
    case: Case,
    names: MetadataCollection,
    /// From the `.gitattributes` files, of which one that was added later wins.
    of_tree: Search,
    /// From `info/attributes`, which wins over those.
    private: Search,
    /// The folders whose file has been looked for.
    searched: HashSet<PathBuf>,
}

impl Attributes {
    fn read_those_above(&mut self, path: &BStr) -> Result<()> {
        let path = PathBuf::from(&*path.to_str_lossy());
        for folder in Vec::from_iter(path.ancestors().skip(1)).into_iter().rev() {
            let file = self.top.join(folder).join(".gitattributes");
            if self.searched.insert(folder.to_owned())
                && files::standing(&file) == Standing::Readable
                && let Some(bytes) = read_if_there(&file)?
            {
                let is_top = folder == Path::new("");
                (self.of_tree).add_patterns_buffer(
                    &bytes,
                    file,
                    Some(&self.top),
                    &mut self.names,
                    is_top,
                )?;
            }
        }
        Ok(())
    }

    fn fill(&self, path: &BStr, outcome: &mut Outcome) {
        outcome.initialize(&self.names);
        for search in [&self.private, &self.of_tree] {
            search.pattern_matching_relative_path(path, self.case, Some(false), outcome);
        }
    }
}

pub struct Cleaner {
    attributes: Attributes,
    pipeline: gix_filter::Pipeline,
}

impl Cleaner {
    pub fn new(layout: &Layout, settings: &Settings) -> Result<Self> {
        let mut names = MetadataCollection::default();
        let of_tree = Search::new_globals(None::<PathBuf>, &mut Vec::new(), &mut names)?;
        let (mut private, file) = (Search::default(), layout.shared.join("info/attributes"));
        if let Some(bytes) = read_if_there(&file)? {
            private.add_patterns_buffer(&bytes, file, None, &mut names, true)?;
        }
        // On the way into the repository, `input` does what `true` does.
        let auto_crlf = match settings.flag("core.autocrlf") {
            Some(true) => AutoCrlf::Input,
            _ => AutoCrlf::Disabled,
        };
        let options = Options {
            eol_config: Configuration {
                auto_crlf,
                eol: None,
            },
            crlf_roundtrip_check: CrlfRoundTripCheck::Skip,
            ..Options::default()
        };
        Ok(Self {
            attributes: Attributes {
                top: layout.top.clone(),
                case: settings.case(),
                names,
                of_tree,
                private,
                searched: HashSet::new(),
            },
            pipeline: gix_filter::Pipeline::new(Default::default(), Sha1, options),
        })
    }

    /// The name of the filter through which git stores the file, if there is one.
    pub fn filter_of(&mut self, path: &BStr) -> Result<Option<String>> {
        self.attributes.read_those_above(path)?;
        let mut outcome = Outcome::default();
        outcome.initialize_with_selection(&self.attributes.names, ["filter"]);
        self.attributes.fill(path, &mut outcome);
        Ok(outcome
            .iter_selected()
            .find_map(|found| match found.assignment.state {
                StateRef::Value(name) => Some(name.as_bstr().to_string()),
                _ => None,
            }))
    }

    /// None if the file is too large. `stored` is its earlier version, whose line endings may decide its own.
    pub fn contents(
        &mut self,
        objects: &Objects,
        path: &BStr,
        stored: Option<ObjectId>,
    ) -> Result<Option<Vec<u8>>> {
        self.attributes.read_those_above(path)?;
        let relative = PathBuf::from(&*path.to_str_lossy());
        let absolute = self.attributes.top.join(&relative);
        let saved = match OpenFile::open(&absolute)
            .and_then(|file| file.read_all(MAX_OBJECT_BYTES as usize))
        {
            Err(error) if error.kind() == ErrorKind::FileTooLarge => return Ok(None),
            read => read.attempt("read", &absolute)?,
        };
        let cleaned = self.pipeline.convert_to_git(
            &saved[..],
            &relative,
            &mut |path, outcome| self.attributes.fill(path, outcome),
            &mut |buffer| {
                stored.map_or(Ok(None), |id| {
                    Ok(gix_object::Find::try_find(objects, &id, buffer)?.map(drop))
                })
            },
        );
        let changed = cleaned?.as_bytes().map(Vec::from);
        Ok(Some(changed.unwrap_or(saved)))
    }

    /// The id that git would give the file. One that is too large to convert is taken as it is.
    pub fn id(
        &mut self,
        objects: &Objects,
        path: &BStr,
        stored: Option<ObjectId>,
    ) -> Result<ObjectId> {
        if let Some(contents) = self.contents(objects, path, stored)? {
            return Ok(gix_object::compute_hash(Sha1, Kind::Blob, &contents)?);
        }
        let file = OpenFile::open(&self.attributes.top.join(&*path.to_str_lossy()))?;
        let (size, mut hasher) = (file.stat()?.size, gix_hash::hasher(Sha1));
        hasher.update(&gix_object::encode::loose_header(Kind::Blob, size));
        for offset in (0..size).step_by(CHUNK_BYTES) {
            hasher.update(&file.read_at(offset, CHUNK_BYTES)?);
        }
        Ok(hasher.try_finalize()?)
    }
}
