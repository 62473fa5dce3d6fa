//! Keeps a secret's mask from being written over the secret.
//!
//! A result shows a secret as stars. A model that reads a file, changes one line and writes all of it back would
//! so destroy the real value, without anybody noticing.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use toolcell_core::ToolError;
use toolcell_core::scrub::Scrubber;

use super::plan::{Plan, Source};
use super::writes::HeldWrites;
use crate::files::disk;
use crate::files::tree::{Kind, OpenOptions};

/// A model does not always copy the number of stars, so a run of this many counts as any longer
/// mask.
const MIN_MASK_BYTES: usize = 8;

impl HeldWrites {
    /// Finds a file that would lose a secret and gain a mask. It blocks.
    pub fn find_masked_secret(
        &mut self,
        scrubber: &Scrubber,
    ) -> Result<Option<PathBuf>, ToolError> {
        let plan = Plan::new(&mut self.overlay);
        let overlay = &*self.overlay;
        let open = |path: &Path| disk::open_file(path, OpenOptions::default());
        for (path, source) in &plan.placed {
            let replaced = overlay
                .underneath(path)
                .filter(|old| overlay.was(old, Kind::File));
            let (old, new) = match (source, replaced) {
                (Source::Draft { file, .. }, Some(old)) => (old, File::open(file)),
                (
                    Source::Draft {
                        file,
                        origin: Some(old),
                        ..
                    },
                    None,
                ) => (old.clone(), File::open(file)),
                (Source::Moved(origin), Some(old)) if overlay.was(origin, Kind::File) => {
                    (old, open(origin))
                }
                _ => continue,
            };
            match new.and_then(|new| masks_a_secret(open(&old)?, new, scrubber)) {
                Ok(true) => return Ok(Some(path.clone())),
                Ok(false) => {}
                // The commit reports a file that has gone as a conflict.
                Err(error) if disk::is_missing(&error) => {}
                Err(error) => {
                    let path = path.display();
                    return Err(ToolError::failed(format!(
                        "nothing was changed, as {path} cannot be read: {error}"
                    )));
                }
            }
        }
        Ok(None)
    }
}

fn masks_a_secret(old: File, new: File, scrubber: &Scrubber) -> io::Result<bool> {
    let old = Text::read(old, scrubber)?;
    let Some(shortest_mask) = old.masked.lengths_added_to(&old.raw).min() else {
        return Ok(false);
    };
    let new = Text::read(new, scrubber)?;
    let is_mask = |length| length >= shortest_mask.min(MIN_MASK_BYTES);
    Ok(new.secret_bytes() < old.secret_bytes() && new.raw.lengths_added_to(&old.raw).any(is_mask))
}

/// The runs of stars in a file: as it is on disk, and as a result would show it with its secrets
/// masked.
#[derive(Default)]
struct Text {
    raw: Stars,
    masked: Stars,
}

impl Text {
    fn read(file: File, scrubber: &Scrubber) -> io::Result<Self> {
        let mut text = Self::default();
        let mut reader = BufReader::with_capacity(256 << 10, file);
        let mut stream = scrubber.stream();
        while let chunk @ [_, ..] = reader.fill_buf()? {
            let length = chunk.len();
            text.raw.count(chunk);
            text.masked.count(&stream.push(chunk));
            reader.consume(length);
        }
        text.masked.count(&stream.finish());
        text.raw.end_run();
        text.masked.end_run();
        Ok(text)
    }

    fn secret_bytes(&self) -> usize {
        self.masked.total().saturating_sub(self.raw.total())
    }
}

#[derive(Default)]
struct Stars {
    /// How many runs of stars there are of each length.
    runs: HashMap<usize, usize>,
    /// The length of the run that the last chunk ended in.
    open_run: usize,
}

impl Stars {
    fn count(&mut self, chunk: &[u8]) {
        for byte in chunk {
            if *byte == b'*' {
                self.open_run += 1
            } else {
                self.end_run()
            }
        }
    }

    fn end_run(&mut self) {
        if self.open_run > 0 {
            *self
                .runs
                .entry(std::mem::take(&mut self.open_run))
                .or_default() += 1;
        }
    }

    fn total(&self) -> usize {
        self.runs.iter().map(|(length, count)| length * count).sum()
    }

    /// The lengths of run that occur more often here than in `other`.
    fn lengths_added_to(&self, other: &Self) -> impl Iterator<Item = usize> {
        let is_added =
            |(length, count): &(&usize, &usize)| other.runs.get(*length).unwrap_or(&0) < *count;
        self.runs.iter().filter(is_added).map(|(length, _)| *length)
    }
}
