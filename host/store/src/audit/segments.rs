//! The files of one log. Records are added to the newest, which is given a number once it is full or old.

use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// Release 0.1 numbered its files from 1 to 4, with the oldest last.
const LAST_NUMBER_OF_0_1: i64 = 4;

/// A file that takes no more records.
pub struct Segment {
    /// Higher for a newer one.
    pub order: i64,
    pub path: PathBuf,
    pub metadata: Metadata,
}

impl Segment {
    /// When its last record was written.
    pub fn end(&self) -> SystemTime {
        self.metadata
            .modified()
            .unwrap_or_else(|_| SystemTime::now())
    }

    pub fn age(&self) -> Duration {
        self.end().elapsed().unwrap_or_default()
    }
}

pub fn newest(directory: &Path) -> PathBuf {
    directory.join("audit.jsonl")
}

/// The numbered files, oldest first.
pub fn list(directory: &Path) -> io::Result<Vec<Segment>> {
    let segment = |entry: fs::DirEntry| {
        let name = entry.file_name();
        let number = name
            .to_str()?
            .strip_prefix("audit.")?
            .strip_suffix(".jsonl")?;
        let number: i64 = number.parse().ok()?;
        Some(Segment {
            order: if number <= LAST_NUMBER_OF_0_1 {
                -number
            } else {
                number
            },
            metadata: entry.metadata().ok()?,
            path: entry.path(),
        })
    };
    let entries = fs::read_dir(directory)?.collect::<io::Result<Vec<_>>>()?;
    let mut segments = Vec::from_iter(entries.into_iter().filter_map(segment));
    segments.sort_by_key(|segment| segment.order);
    Ok(segments)
}

/// Makes `file` the last of the numbered files. The caller holds the log's lock.
pub fn add(directory: &Path, file: &Path) -> io::Result<()> {
    let now = SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_millis() as i64;
    let after_last = list(directory)?
        .last()
        .map_or(0, |last| last.order.saturating_add(1));
    fs::rename(
        file,
        directory.join(format!("audit.{}.jsonl", now.max(after_last))),
    )
}
