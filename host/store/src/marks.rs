//! Marks the files and the state that may hold strangers' text, so that one conversation cannot leave it for the next.
//!
//! All projects share one list, since they can share files. It is a file that marks are appended to, each ended by a
//! zero byte. A process keeps their hashes, and looks whether the file has grown each time that it is asked.

use std::collections::HashSet;
use std::fs::{self, File};
use std::hash::BuildHasher;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use foldhash::fast::RandomState;
use parking_lot::Mutex;
use toolcell_core::Error;
use toolcell_policy::fold;

use crate::Home;
use crate::files::{self, cannot};

const HEADER: &[u8] = b"toolcell marks, version 1\0";

/// What can be marked: a real path, or a plugin's state. Names are folded, as some file systems fold them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Markable(String);

impl Markable {
    pub fn path(real: &Path) -> Self {
        Self(fold(real).trim_end_matches('/').to_owned())
    }

    /// The state of `plugin`, for every client. `owner` is the project's `id`, or else its directory.
    pub fn state(owner: &str, plugin: &str) -> Self {
        Self(format!("state:{owner}/{plugin}"))
    }

    /// The rest of `name`, if that is this or lies below it.
    fn rest_of<'a>(&self, name: &'a [u8]) -> Option<&'a [u8]> {
        let rest = name.strip_prefix(self.0.as_bytes())?;
        (rest.is_empty() || rest.starts_with(b"/")).then_some(rest)
    }
}

pub struct Marks {
    path: PathBuf,
    loaded: Mutex<LoadedMarks>,
}

/// The marks as they were when the file was last looked at.
#[derive(Default)]
pub struct LoadedMarks {
    /// Kept open, so that no later file can have its inode. With it are that inode, and how much has been read.
    file: Option<(File, u64, u64)>,
    hasher: RandomState,
    marked: HashSet<u64, RandomState>,
    /// Each folder that has a mark somewhere below it.
    above: HashSet<u64, RandomState>,
}

impl LoadedMarks {
    pub fn has(&self, it: &Markable) -> bool {
        self.marked.contains(&self.hasher.hash_one(it.0.as_bytes()))
    }

    pub fn has_below(&self, folder: &Markable) -> bool {
        self.above
            .contains(&self.hasher.hash_one(folder.0.as_bytes()))
    }

    pub fn is_empty(&self) -> bool {
        self.marked.is_empty()
    }

    fn insert(&mut self, name: &[u8]) {
        self.marked.insert(self.hasher.hash_one(name));
        for end in memchr::memrchr_iter(b'/', name) {
            if !self.above.insert(self.hasher.hash_one(&name[..end])) {
                break;
            }
        }
    }

    fn refresh(&mut self, path: &Path) -> io::Result<()> {
        let found = match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            found => Some(found?),
        };
        let is_same = |(_, inode, read): &(File, u64, u64)| {
            (found.as_ref()).is_some_and(|it| it.ino() == *inode && it.len() >= *read)
        };
        if self.file.as_ref().is_some_and(|it| !is_same(it)) {
            *self = Self::default();
        }
        let Some(found) = found else { return Ok(()) };
        let (file, _, read) = match &mut self.file {
            Some(open) => open,
            None => self.file.insert(open(path)?),
        };
        if found.len() == *read {
            return Ok(());
        }
        let mut added = Vec::new();
        file.seek(SeekFrom::Start(*read))?;
        file.read_to_end(&mut added)?;
        // A mark that has no end yet is still being written.
        added.truncate(memchr::memrchr(0, &added).map_or(0, |end| end + 1));
        *read += added.len() as u64;
        self.marked.reserve(memchr::memchr_iter(0, &added).count());
        names(&added).for_each(|name| self.insert(name));
        Ok(())
    }
}

fn open(path: &Path) -> io::Result<(File, u64, u64)> {
    let (mut file, mut header) = (File::open(path)?, [0; HEADER.len()]);
    if file.read_exact(&mut header).is_err() || header != HEADER {
        return Err(io::Error::other(
            "it is damaged, or of a later version; upgrade toolcell, or delete it to clear every mark",
        ));
    }
    let inode = file.metadata()?.ino();
    Ok((file, inode, HEADER.len() as u64))
}

fn names(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|byte| *byte == 0)
        .filter(|name| !name.is_empty())
}

impl Marks {
    pub fn new(home: &Home) -> Self {
        Self {
            path: home.data.join("flows/marks"),
            loaded: Mutex::default(),
        }
    }

    /// Puts `question` to the marks as they are now.
    pub fn ask<T>(&self, question: impl FnOnce(&LoadedMarks) -> T) -> Result<T, Error> {
        let mut loaded = self.loaded.lock();
        loaded
            .refresh(&self.path)
            .map_err(cannot("read", &self.path))?;
        Ok(question(&loaded))
    }

    /// Adds marks. They outlast a kill, and with `sync` a power cut too.
    pub fn add(&self, mut wanted: Vec<Markable>, sync: bool) -> Result<(), Error> {
        self.ask(|marks| wanted.retain(|it| !marks.has(it)))?;
        if wanted.is_empty() {
            return Ok(());
        }
        let _lock = self.lock()?;
        if !self.path.exists() {
            files::write_atomically(&self.path, HEADER)?;
        }
        // The first zero ends whatever a killed process has left unfinished.
        let mut bytes = vec![0];
        wanted
            .iter()
            .for_each(|it| bytes.extend(it.0.bytes().chain([0])));
        let append = || {
            let mut file = File::options().append(true).open(&self.path)?;
            file.write_all(&bytes)?;
            if sync { file.sync_data() } else { Ok(()) }
        };
        append().map_err(cannot("write", &self.path))
    }

    /// Removes the marks at and below each of `tops`, and says how many those were.
    pub fn remove(&self, tops: &[Markable]) -> Result<usize, Error> {
        self.rewrite(|name| {
            tops.iter()
                .any(|top| top.rest_of(name).is_some())
                .then(Vec::new)
        })
    }

    /// Takes along the marks of a project that has moved from one directory to another.
    pub(crate) fn follow_move(&self, from: &Path, to: &Path) -> Result<(), Error> {
        let state_of = |root: &Path| Markable(format!("state:{}", root.display()));
        let moves = [
            (Markable::path(from), Markable::path(to)),
            (state_of(from), state_of(to)),
        ];
        let moved = |name: &[u8]| {
            (moves.iter())
                .find_map(|(from, to)| Some([to.0.as_bytes(), from.rest_of(name)?].concat()))
        };
        self.rewrite(moved).map(drop)
    }

    /// Replaces each mark for which `replacement` has a new name, or an empty one, and says how many those were.
    fn rewrite(&self, replacement: impl Fn(&[u8]) -> Option<Vec<u8>>) -> Result<usize, Error> {
        if self.ask(LoadedMarks::is_empty)? {
            return Ok(0);
        }
        let _lock = self.lock()?;
        let list = fs::read(&self.path).map_err(cannot("read", &self.path))?;
        let (mut rewritten, mut count) = (HEADER.to_vec(), 0);
        for name in names(&list).skip(1) {
            let replaced = replacement(name);
            count += usize::from(replaced.is_some());
            let name = replaced.as_deref().unwrap_or(name);
            rewritten.extend(name.iter().chain((!name.is_empty()).then_some(&0)));
        }
        files::write_atomically(&self.path, &rewritten).map(|()| count)
    }

    fn lock(&self) -> Result<File, Error> {
        files::lock(&self.path.with_extension("lock"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> Markable {
        Markable::path(Path::new(text))
    }

    #[test]
    fn another_process_sees_each_change_and_a_torn_mark_spoils_no_other() {
        let directory = tempfile::tempdir().unwrap();
        let home = Home::under(directory.path()).unwrap();
        let (writer, reader) = (Marks::new(&home), Marks::new(&home));
        let has = |text| reader.ask(|marks| marks.has(&path(text))).unwrap();
        assert!(!has("/p/a/b"));
        writer
            .add(vec![path("/p/a/b"), path("/p/ab")], true)
            .unwrap();
        let mut file = File::options().append(true).open(&writer.path).unwrap();
        file.write_all(b"/p/tor").unwrap();
        assert!(has("/p/A/b") && !has("/p/a") && !has("/p/tor"));
        writer.add(vec![path("/p/c")], false).unwrap();
        assert!(
            has("/p/c")
                && reader
                    .ask(|it| it.has_below(&path("/p/a")) && it.has_below(&path("/")))
                    .unwrap()
        );

        assert_eq!(writer.remove(&[path("/p/a")]), Ok(1));
        assert!(!has("/p/a/b") && has("/p/ab"));
        writer
            .follow_move(Path::new("/p"), Path::new("/q"))
            .unwrap();
        assert!(has("/q/ab") && !has("/p/ab"));
    }
}
