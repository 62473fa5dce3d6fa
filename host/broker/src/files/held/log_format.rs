//! How a log of commits is stored: a line of JSON that says how much of the file has been synced, and then one for each
//! step of each commit, after a checksum. Without that, one wrong byte in a path would have a recovery move the wrong file.
//!
//! A kill or a power cut can spoil only what was not yet synced, and no move depends on that. Anything else that cannot
//! be read is damage.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use serde::{Deserialize, Serialize};
use toolcell_store::Digest;

use super::claimed::name_of;
use super::journal::{Journal, Unreadable};

/// The version of the log's format. A new version of the journal needs a new one here too.
const VERSION: u32 = 1;
const CHECKSUM_BYTES: usize = 16;
/// The log's name in its directory.
pub const LOG: &str = "log";
/// The file beside it that names the project, for the message about a damaged log.
pub const PROJECT: &str = "project";

/// How far a commit has come, and so what a recovery does about it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// Its journal is not in force. A recovery only deletes the holding names.
    Noted,
    /// It may have made any of its moves. A recovery takes them back.
    Applying,
    /// It stands. A recovery deletes the old files.
    Done,
    /// It has been taken back. A recovery deletes the new files.
    Undone,
    /// Nothing is left to do.
    Settled,
}

#[derive(Deserialize)]
struct Header {
    version: u32,
    #[serde(default)]
    synced: u64,
}

#[derive(Serialize, Deserialize)]
struct Line<J> {
    commit: String,
    stage: Stage,
    #[serde(skip_serializing_if = "Option::is_none")]
    journal: Option<J>,
}

/// What a log holds.
#[derive(Default)]
pub struct Contents {
    /// The commits that are not settled, by their ids.
    pub unsettled: BTreeMap<String, (Stage, Journal)>,
    /// Where its last readable line ends.
    pub length: u64,
}

/// The first line, which has one width so that it can be overwritten.
pub fn header(synced: u64) -> String {
    format!("{{\"version\":{VERSION},\"synced\":{synced:20}}}\n")
}

pub fn line(commit: &str, stage: Stage, journal: Option<&Journal>) -> io::Result<Vec<u8>> {
    let json = serde_json::to_vec(&Line {
        commit: commit.to_owned(),
        stage,
        journal,
    })?;
    Ok([checksum(&json).as_bytes(), b" ", &json, b"\n"].concat())
}

fn checksum(json: &[u8]) -> String {
    Digest::of(json).hex()[..CHECKSUM_BYTES].to_owned()
}

/// Reads the log in `directory`. One with no log holds no commit.
pub fn read(directory: &Path) -> io::Result<Result<Contents, Unreadable>> {
    let stored = |name| match fs::read(directory.join(name)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        bytes => bytes.map(Some),
    };
    let mut contents = Contents::default();
    // toolcell 0.1 gave each commit a directory, and named the journal's file after its stage.
    for (name, stage) in [
        ("applying", Stage::Applying),
        ("done", Stage::Done),
        ("undone", Stage::Undone),
    ] {
        match stored(name)?.map(|bytes| Journal::parse(&bytes)) {
            Some(Ok(journal)) => {
                _ = (contents.unsettled).insert(name_of(directory), (stage, journal))
            }
            Some(Err(unreadable)) => return Ok(Err(unreadable)),
            None => {}
        }
    }
    Ok(match stored(LOG)? {
        // A recovery of such a commit was killed as it began the log.
        Some(log) if log.is_empty() && !contents.unsettled.is_empty() => Ok(contents),
        Some(log) => contents.add_log(&log).map(|()| contents),
        None => Ok(contents),
    })
}

/// Reads a stored log and works out all that a recovery would, without touching the disk. Gives how many commits it
/// leaves unsettled.
pub fn check_log(log: &[u8]) -> Result<usize, String> {
    let mut contents = Contents::default();
    contents.add_log(log).map_err(|error| error.to_string())?;
    for (_, journal) in contents.unsettled.values() {
        drop((journal.replacements(), journal.directories()));
    }
    Ok(contents.unsettled.len())
}

impl Contents {
    fn add_log(&mut self, log: &[u8]) -> Result<(), Unreadable> {
        let lines = log.split_inclusive(|byte| *byte == b'\n');
        let mut lines = lines.filter(|line| line.ends_with(b"\n"));
        let first = lines.next().unwrap_or_default();
        let header: Header = serde_json::from_slice(first)?;
        if header.version > VERSION {
            return Err(Unreadable::Newer(header.version));
        }
        self.length = first.len() as u64;
        for line in lines {
            if self.add_line(line).is_err() {
                break;
            }
            self.length += line.len() as u64;
        }
        if self.length < header.synced {
            return Err(Unreadable::Damaged("a part of it is lost".into()));
        }
        Ok(())
    }

    fn add_line(&mut self, line: &[u8]) -> Result<(), Unreadable> {
        let json = (line.split_at_checked(CHECKSUM_BYTES))
            .map(|(sum, json)| (sum, json.trim_ascii()))
            .and_then(|(sum, json)| (sum == checksum(json).as_bytes()).then_some(json))
            .ok_or_else(|| Unreadable::Damaged("a line has been altered".into()))?;
        let line: Line<Journal> = serde_json::from_slice(json)?;
        let journal = line.journal.map(Journal::checked).transpose()?;
        let earlier = self.unsettled.remove(&line.commit).map(|(_, it)| it);
        if let Some(journal) = journal.or(earlier).filter(|_| line.stage != Stage::Settled) {
            self.unsettled.insert(line.commit, (line.stage, journal));
        }
        Ok(())
    }
}
