//! What a call touched and what was refused to it.
//!
//! A tool decides how much goes into these lists, so each has a bound of its own. A flood of reads cannot crowd
//! out a write. Paths that did not fit are summed up by folder, and the rest is counted.

use std::borrow::Cow;
use std::collections::BTreeSet;

use crate::folders::Folders;
use crate::{Denial, text};

const MAX_ENTRIES: usize = 256;
/// A search reads thousands of files, and its record should still be small.
const MAX_READS: usize = 32;
const MAX_DENIALS: usize = 100;
const MAX_ENTRY_BYTES: usize = 4096;

#[derive(Clone, Debug, Default)]
pub struct Activity {
    /// Real paths that were opened or listed.
    pub read: BTreeSet<String>,
    /// Where the reads are that `read` had no room for.
    pub read_folders: Folders,
    /// Real paths that were looked for and not found, or that a run which failed was given.
    pub missing: BTreeSet<String>,
    /// Real paths that were written, made, moved or deleted.
    pub written: BTreeSet<String>,
    pub written_folders: Folders,
    /// The method and URL of each request.
    pub requests: BTreeSet<String>,
    pub denials: Vec<Denial>,
    /// How many writes, requests and denials there was no room for.
    pub dropped: u64,
}

/// Which of the lists an entry belongs in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Touch {
    Read,
    Write,
    Request,
}

/// What became of an entry that was offered to a list.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Listed {
    Added,
    AlreadyThere,
    NoRoom,
}

impl Activity {
    /// Cuts an entry to the length that the lists keep.
    pub fn shorten(entry: &str) -> Cow<'_, str> {
        text::shorten(entry, MAX_ENTRY_BYTES)
    }

    /// Adds `entry` to one of the lists. The caller has already cut it with [`Self::shorten`].
    pub fn touch(&mut self, touch: Touch, entry: &str) -> Listed {
        let (list, room) = match touch {
            Touch::Read => (&mut self.read, MAX_READS),
            Touch::Write => (&mut self.written, MAX_ENTRIES),
            Touch::Request => (&mut self.requests, MAX_ENTRIES),
        };
        if list.contains(entry) {
            return Listed::AlreadyThere;
        }
        if list.len() >= room {
            match touch {
                Touch::Read => self.read_folders.add(entry),
                Touch::Write => self.written_folders.add(entry),
                Touch::Request => {}
            }
            self.dropped += u64::from(touch != Touch::Read);
            return Listed::NoRoom;
        }
        list.insert(entry.to_owned());
        Listed::Added
    }

    pub fn miss(&mut self, path: &str) {
        if self.missing.len() < MAX_READS {
            self.missing.insert(Self::shorten(path).into_owned());
        }
    }

    pub fn deny(&mut self, mut denial: Denial) {
        if denial.resource.len() > MAX_ENTRY_BYTES {
            denial.resource = Self::shorten(&denial.resource).into_owned();
            denial.fix = None;
        }
        if self.denials.contains(&denial) {
            return;
        }
        if self.denials.len() < MAX_DENIALS {
            self.denials.push(denial);
        } else {
            self.dropped += 1;
        }
    }

    pub fn has_touched_nothing(&self) -> bool {
        self.read.is_empty() && self.written.is_empty() && self.requests.is_empty()
    }

    /// Whether there is nothing to tell. Folders and counts are used only once a list is full.
    pub fn is_empty(&self) -> bool {
        self.has_touched_nothing() && self.denials.is_empty() && self.missing.is_empty()
    }

    /// Adds the writes of a call that this one has made.
    pub fn adopt_writes(&mut self, inner: &Self) {
        for path in &inner.written {
            self.touch(Touch::Write, path);
        }
        self.written_folders.extend(inner.written_folders.clone());
    }

    /// Adds what happened `later` in the same call.
    pub fn extend(&mut self, later: Self) {
        if self.is_empty() {
            *self = later;
            return;
        }
        for (touch, entries) in [
            (Touch::Read, later.read),
            (Touch::Write, later.written),
            (Touch::Request, later.requests),
        ] {
            for entry in entries {
                self.touch(touch, &entry);
            }
        }
        later
            .denials
            .into_iter()
            .for_each(|denial| self.deny(denial));
        later.missing.iter().for_each(|path| self.miss(path));
        self.read_folders.extend(later.read_folders);
        self.written_folders.extend(later.written_folders);
        self.dropped += later.dropped;
    }
}
