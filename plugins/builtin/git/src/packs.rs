//! Reads objects out of packs, a block at a time, so that a pack's size costs no memory.

use std::collections::HashMap;
use std::io::{self, BufRead, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use common::disk::OpenFile;
use common::show::Attempt;
use gix_hash::Kind::Sha1;
use gix_hash::{ObjectId, Prefix, oid};
use gix_object::Kind;
use gix_pack::data::Entry;
use gix_pack::data::entry::Header;
use gix_zlib::Decompress;
use toolcell_sdk::files;
use toolcell_sdk::prelude::*;

use crate::delta;

/// A larger object is never loaded. Its diff would need several times as much.
pub const MAX_OBJECT_BYTES: u64 = 20 << 20;
const MAX_INDEX_BYTES: usize = 200 << 20;
const BLOCK_BYTES: u64 = 16 << 10;
const MAX_KEPT_BLOCKS: usize = 256;
const MAX_KEPT_OBJECT_BYTES: usize = 16 << 20;
/// git makes no chain of deltas longer than 4,095, so a longer one is a circle.
const MAX_DELTAS: usize = 5_000;
const DAMAGED: &str = "a pack of the repository is damaged; `git fsck` says more";

pub type Bytes = Rc<Vec<u8>>;

#[derive(Clone)]
pub struct Object {
    pub kind: Kind,
    /// None if it is larger than [`MAX_OBJECT_BYTES`].
    pub bytes: Option<Bytes>,
}

const TOO_LARGE: Object = Object {
    kind: Kind::Blob,
    bytes: None,
};

struct Pack {
    path: PathBuf,
    index: gix_pack::index::File<Vec<u8>>,
    file: Option<OpenFile>,
}

/// A pack's position in the list, and a number within that pack.
type Place = (usize, u64);

#[derive(Default)]
pub struct Packs {
    packs: Vec<Pack>,
    blocks: HashMap<Place, Bytes>,
    /// The objects that deltas were lately built on. Neighbouring commits share most of theirs.
    kept: HashMap<Place, Object>,
    kept_bytes: usize,
}

impl Packs {
    /// Adds the packs in `directory`.
    pub fn add(&mut self, directory: &Path) -> Result<()> {
        let entries = match files::list_directory(directory) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            listed => listed.attempt("list", directory)?,
        };
        for entry in entries.iter().filter(|entry| entry.name.ends_with(b".idx")) {
            let path = directory.join(&*String::from_utf8_lossy(&entry.name));
            let bytes = OpenFile::open(&path).and_then(|file| file.read_all(MAX_INDEX_BYTES));
            let index =
                gix_pack::index::File::from_data(bytes.attempt("read", &path)?, path.clone(), Sha1);
            self.packs.push(Pack {
                path: path.with_extension("pack"),
                index: index.context(DAMAGED)?,
                file: None,
            });
        }
        Ok(())
    }

    pub fn with_prefix(&self, prefix: Prefix) -> impl Iterator<Item = ObjectId> {
        self.packs.iter().flat_map(move |Pack { index, .. }| {
            let mut matches = 0..0;
            index.lookup_prefix(prefix, Some(&mut matches));
            matches.map(|at| index.oid_at_index(at).to_owned())
        })
    }

    fn place_of(&self, id: &oid) -> Option<Place> {
        let mut packs = self.packs.iter().enumerate();
        packs.find_map(|(at, Pack { index, .. })| {
            Some((at, index.pack_offset_at_index(index.lookup(id)?)))
        })
    }

    /// None if no pack has the object.
    pub fn read(&mut self, id: &oid, zlib: &mut Decompress) -> Result<Option<Object>> {
        let Some(mut place) = self.place_of(id) else {
            return Ok(None);
        };
        let mut deltas = Vec::new();
        let mut object = loop {
            if let Some(object) = self.kept.get(&place) {
                break object.clone();
            }
            let (entry, bytes) = self.entry(place, zlib).context(DAMAGED)?;
            let Some(bytes) = bytes else {
                return Ok(Some(TOO_LARGE));
            };
            let base = match entry.header {
                Header::OfsDelta { base_distance } => entry
                    .checked_base_pack_offset(base_distance)
                    .map(|at| (place.0, at)),
                Header::RefDelta { base_id } => self.place_of(&base_id),
                whole => break self.keep(place, whole.as_kind().context(DAMAGED)?, bytes),
            };
            if delta::result_size(&bytes).context(DAMAGED)? > MAX_OBJECT_BYTES {
                return Ok(Some(TOO_LARGE));
            }
            deltas.push((place, bytes));
            place = base
                .filter(|_| deltas.len() < MAX_DELTAS)
                .context(DAMAGED)?;
        };
        while let Some((place, delta)) = deltas.pop() {
            let bytes = object.bytes.and_then(|base| delta::apply(&base, &delta));
            object = self.keep(place, object.kind, bytes.context(DAMAGED)?);
        }
        Ok(Some(object))
    }

    fn keep(&mut self, place: Place, kind: Kind, bytes: Vec<u8>) -> Object {
        self.kept_bytes += bytes.len() + size_of::<(Place, Object, Vec<u8>)>();
        if self.kept_bytes > MAX_KEPT_OBJECT_BYTES {
            self.kept.clear();
            self.kept_bytes = bytes.len();
        }
        let bytes = Some(Rc::new(bytes));
        self.kept
            .entry(place)
            .or_insert(Object { kind, bytes })
            .clone()
    }

    /// The entry at `place`, and its unpacked bytes unless they are too many.
    fn entry(
        &mut self,
        (pack, offset): Place,
        zlib: &mut Decompress,
    ) -> io::Result<(Entry, Option<Vec<u8>>)> {
        let mut cursor = Cursor {
            packs: self,
            pack,
            offset,
            block: None,
        };
        let entry = Entry::from_read(&mut cursor, offset, Sha1.len_in_bytes())?;
        let size = entry.decompressed_size;
        if size > MAX_OBJECT_BYTES {
            return Ok((entry, None));
        }
        zlib.reset();
        inflate_rest(&mut cursor, zlib, &[], size as usize).map(|bytes| (entry, Some(bytes)))
    }

    fn block(&mut self, (pack, number): Place) -> io::Result<Bytes> {
        if let Some(block) = self.blocks.get(&(pack, number)) {
            return Ok(block.clone());
        }
        if self.blocks.len() == MAX_KEPT_BLOCKS {
            self.blocks.clear();
        }
        let Pack { path, file, .. } = &mut self.packs[pack];
        let file = match file {
            Some(file) => file,
            None => file.insert(OpenFile::open(path)?),
        };
        let block = Rc::new(file.read_at(number * BLOCK_BYTES, BLOCK_BYTES as usize)?);
        self.blocks.insert((pack, number), block.clone());
        Ok(block)
    }
}

/// Unpacks the rest of `size` bytes, of which `start` have come already.
pub fn inflate_rest(
    source: &mut impl BufRead,
    zlib: &mut Decompress,
    start: &[u8],
    size: usize,
) -> io::Result<Vec<u8>> {
    // The spare byte makes zlib read to the end of its stream, where it checks a sum.
    let mut bytes = start.to_vec();
    bytes.resize(size.max(start.len()) + 1, 0);
    if start.len() + gix_zlib::stream::inflate::read(source, zlib, &mut bytes[start.len()..])?
        != size
    {
        return Err(io::Error::other("an object has the wrong size"));
    }
    bytes.pop();
    Ok(bytes)
}

/// Reads a pack from some offset on.
struct Cursor<'a> {
    packs: &'a mut Packs,
    pack: usize,
    offset: u64,
    block: Option<(u64, Bytes)>,
}

impl BufRead for Cursor<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        let number = self.offset / BLOCK_BYTES;
        let block = match self.block.take().filter(|(held, _)| *held == number) {
            Some((_, block)) => block,
            None => self.packs.block((self.pack, number))?,
        };
        let (_, block) = self.block.insert((number, block));
        Ok(block
            .get((self.offset % BLOCK_BYTES) as usize..)
            .unwrap_or_default())
    }

    fn consume(&mut self, count: usize) {
        self.offset += count as u64;
    }
}

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
