use std::borrow::Cow;
use std::collections::BTreeSet;

use toolcell_core::text;

const MAX_ENTRIES: usize = 256;
const MAX_ENTRY_BYTES: usize = 4096;

/// What a call read, wrote and requested. Each list has its own bound, so that reads cannot crowd out a write.
#[derive(Debug, Default)]
pub struct Touched {
    pub read: BTreeSet<String>,
    pub written: BTreeSet<String>,
    pub requests: BTreeSet<String>,
    /// How many entries and denials there was no room for.
    pub dropped: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Touch {
    Read,
    Write,
    Request,
}

/// A request that is about to be sent, or a path that is being written.
pub struct Effect<'a> {
    pub touch: Touch,
    /// The method and URL, or the path.
    pub entry: &'a str,
    pub listed: Listed,
}

/// What became of an entry in the call's lists.
#[derive(Clone, Copy, PartialEq)]
pub enum Listed {
    Added,
    AlreadyThere,
    NoRoom,
}

impl Touched {
    /// Cuts an entry to the length that the lists keep.
    pub(crate) fn shorten(entry: &str) -> Cow<'_, str> {
        text::shorten(entry, MAX_ENTRY_BYTES)
    }

    pub(crate) fn add(&mut self, touch: Touch, entry: &str) -> Listed {
        let list = match touch {
            Touch::Read => &mut self.read,
            Touch::Write => &mut self.written,
            Touch::Request => &mut self.requests,
        };
        if list.contains(entry) {
            return Listed::AlreadyThere;
        }
        if list.len() >= MAX_ENTRIES {
            self.dropped += 1;
            return Listed::NoRoom;
        }
        list.insert(entry.to_owned());
        Listed::Added
    }
}
