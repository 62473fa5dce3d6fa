//! Lets one call of a transaction fail, and leave the drafts of the others as they were.
//!
//! A draft is changed in place, since the calling tool may have it open. So one that is older than the latest mark is
//! copied first, and a failure copies it back.

use std::collections::HashMap;
use std::fs::{self, File, FileTimes};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

#[derive(Default)]
pub struct Backups {
    /// For each mark, and each draft that has been written since: how it was, or None if it is newer.
    marks: Vec<HashMap<PathBuf, Option<Backup>>>,
    /// How many copies have been made, which gives each a name.
    made_count: u64,
}

struct Backup {
    copy: PathBuf,
    times: FileTimes,
    /// The draft's flag, and its value then.
    was_written: (Arc<AtomicBool>, bool),
}

impl Backup {
    fn put_back(&self, draft: &Path) -> io::Result<()> {
        let (flag, then) = &self.was_written;
        flag.store(*then, Ordering::Relaxed);
        let mut file = File::create(draft)?;
        io::copy(&mut File::open(&self.copy)?, &mut file)?;
        file.set_times(self.times)
    }
}

impl Drop for Backup {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.copy);
    }
}

impl Backups {
    pub fn mark(&mut self) {
        self.marks.push(HashMap::new());
    }

    /// Ends the latest mark. The changes since are kept, or else taken back.
    pub fn end_mark(&mut self, keeps: bool) -> io::Result<()> {
        for (draft, backup) in self.marks.pop().unwrap_or_default() {
            match (keeps, self.marks.last_mut(), backup) {
                (true, Some(earlier), backup) => _ = earlier.entry(draft).or_insert(backup),
                (false, _, Some(backup)) => backup.put_back(&draft)?,
                _ => {}
            }
        }
        Ok(())
    }

    pub fn note_new(&mut self, draft: &Path) {
        if let Some(mark) = self.marks.last_mut() {
            mark.insert(draft.to_owned(), None);
        }
    }

    /// Copies `draft`, which is about to change, if the latest mark could not otherwise put it back.
    pub fn back_up(&mut self, draft: &Path, was_written: &Arc<AtomicBool>) -> io::Result<()> {
        let Some(mark) = self.marks.last_mut().filter(|it| !it.contains_key(draft)) else {
            return Ok(());
        };
        self.made_count += 1;
        let metadata = draft.metadata()?;
        let times = FileTimes::new().set_accessed(metadata.accessed()?);
        let backup = Backup {
            copy: draft.with_extension(self.made_count.to_string()),
            times: times.set_modified(metadata.modified()?),
            was_written: (was_written.clone(), was_written.load(Ordering::Relaxed)),
        };
        fs::copy(draft, &backup.copy)?;
        mark.insert(draft.to_owned(), Some(backup));
        Ok(())
    }
}
