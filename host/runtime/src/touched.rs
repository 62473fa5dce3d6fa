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

#[derive(Clone, Copy)]
pub enum Touch {
    Read,
    Write,
    Request,
}

impl Touched {
    pub(crate) fn add(&mut self, touch: Touch, entry: &str) {
        let list = match touch {
            Touch::Read => &mut self.read,
            Touch::Write => &mut self.written,
            Touch::Request => &mut self.requests,
        };
        let entry = text::shorten(entry, MAX_ENTRY_BYTES);
        if list.len() < MAX_ENTRIES {
            list.insert(entry.into_owned());
        } else if !list.contains(&*entry) {
            self.dropped += 1;
        }
    }
}
