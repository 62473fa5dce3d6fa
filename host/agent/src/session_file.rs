//! The file that a conversation is saved in.
//!
//! The file is one JSON document, laid out so that a save writes only what is new. The first line
//! ends by opening the list of messages, each message has a line, and the last line closes the list:
//!
//! ```text
//! {"version":1,"flow":{"version":1,"facts":[]},"tools":[],"messages":[
//! {"role":"user","parts":[{"type":"text","text":"Hello?"}]}
//! ,{"role":"assistant","parts":[{"type":"text","text":"Hello."}]}
//! ]}
//! ```
//!
//! A save removes the last line, and writes the new lines and the last line again. One that is
//! killed leaves every earlier line whole, so the reader takes those and closes the list itself. A
//! file in any other layout is read as plain JSON, and the first save replaces it.

use std::borrow::Cow;
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use toolcell_core::{Error, Fact, ProblemKind, Tool, json, text};

use crate::reduction::Reduction;
use crate::{Part, Role};

pub const VERSION: u64 = 1;
pub const FLOW_VERSION: u64 = 1;
const MAX_FILE_BYTES: usize = 256 << 20;
/// A file may hold so many JSON values more than its length allows, since short messages are dense.
const SPARE_VALUES: usize = 1_000_000;
const END_OF_FIRST_LINE: &[u8] = b"\"messages\":[";
const LAST_LINE: &[u8] = b"]}\n";

/// A conversation in its JSON form.
#[derive(Serialize, Deserialize)]
pub struct Document<'a> {
    pub version: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub system: Option<Cow<'a, str>>,
    /// None in a file from before the rule across calls.
    #[serde(default)]
    pub flow: Option<SavedFlow>,
    pub tools: Cow<'a, [Tool]>,
    pub messages: Vec<Entry<'a>>,
}

/// What the rule across calls knew of the conversation when its file was last replaced.
#[derive(Serialize, Deserialize)]
pub struct SavedFlow {
    pub version: u64,
    pub facts: Vec<Fact>,
}

/// A message, or a reduction. A reduction has the form of a message with no parts, so that a
/// program that reads only messages passes over it.
#[derive(Serialize, Deserialize)]
pub struct Entry<'a> {
    pub role: Role,
    pub parts: Cow<'a, [Part]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reduction: Option<Cow<'a, Reduction>>,
    /// What the rule has learnt since the save before. It is on a save's first line, so no result is kept without it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub flow: Vec<Fact>,
}

/// A file as it was last read or written, which can be added to for as long as it stays so.
#[derive(Debug)]
pub struct Mark {
    stamp: Stamp,
    /// The file holds at most so many JSON values.
    values: usize,
    has_entries: bool,
}

/// What changes when a file is replaced, written, linked or opened to others.
#[derive(Debug, PartialEq)]
struct Stamp {
    file: (u64, u64),
    changed: (i64, i64),
    bytes: u64,
    is_private: bool,
}

impl Stamp {
    fn of(found: &Metadata) -> Self {
        Self {
            file: (found.dev(), found.ino()),
            changed: (found.ctime(), found.ctime_nsec()),
            bytes: found.len(),
            is_private: found.mode() & 0o077 == 0 && found.nlink() == 1,
        }
    }
}

pub struct Loaded {
    pub document: Document<'static>,
    /// None if the file is not in the layout that can be added to.
    pub mark: Option<Mark>,
    /// Whether the file's last save was left unfinished.
    pub is_torn: bool,
}

/// Reads a file. None if there is no such file, or it is empty.
pub fn load(path: &Path) -> Result<Option<Loaded>, Error> {
    let unreadable =
        |error: io::Error| Error::io(format!("{} cannot be read: {error}", path.display()), error);
    let found = match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        found => found.map_err(unreadable)?,
    };
    if !found.is_file() || found.len() > MAX_FILE_BYTES as u64 {
        return Err(unusable(path, "is not a regular file of at most 256 MiB"));
    }
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(unreadable)?;
    if text::without_bom(&bytes[..]).trim_ascii().is_empty() {
        return Ok(None);
    }
    let is_torn = mend(&mut bytes);
    let (document, values) = decode(&bytes).map_err(|problem| unusable(path, &problem))?;
    let ends_in_last_line = bytes
        .strip_suffix(LAST_LINE)
        .is_some_and(|rest| rest.ends_with(b"\n"));
    let mark = (!is_torn && has_first_line(&bytes) && ends_in_last_line).then(|| Mark {
        stamp: Stamp::of(&found),
        values,
        has_entries: !document.messages.is_empty(),
    });
    Ok(Some(Loaded {
        document,
        mark,
        is_torn,
    }))
}

/// The error for a file that holds no conversation.
pub fn unusable(path: &Path, problem: &str) -> Error {
    Error::of_kind(
        ProblemKind::Model,
        format!("{} {}", path.display(), text::shorten(problem, 500)),
    )
}

pub fn damaged(error: impl std::fmt::Display) -> String {
    format!("is not a saved conversation ({error}); name another file to start a new one")
}

fn has_first_line(bytes: &[u8]) -> bool {
    let end = bytes.iter().position(|&byte| byte == b'\n');
    end.is_some_and(|end| bytes[..end].ends_with(END_OF_FIRST_LINE))
}

/// Closes the list after the last whole line, if a save was left unfinished. Says whether it was.
fn mend(bytes: &mut Vec<u8>) -> bool {
    let is_torn = has_first_line(bytes)
        && !bytes.trim_ascii_end().ends_with(b"\n]}")
        && version(bytes).is_err();
    if is_torn {
        let last_break = bytes.iter().rposition(|&byte| byte == b'\n');
        bytes.truncate(last_break.map_or(0, |at| at + 1));
        bytes.extend(LAST_LINE);
    }
    is_torn
}

fn version(bytes: &[u8]) -> serde_json::Result<u64> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }
    serde_json::from_slice(text::without_bom(bytes)).map(|found: Versioned| found.version)
}

fn check_length(bytes: usize) -> Result<(), String> {
    if bytes <= MAX_FILE_BYTES {
        return Ok(());
    }
    Err(format!(
        "is larger than the limit of {} MiB; name another file to start a new conversation",
        MAX_FILE_BYTES >> 20
    ))
}

fn max_values(bytes: usize) -> usize {
    json::values_within(bytes) + SPARE_VALUES
}

/// Reads a file's contents and counts their values, or says what is wrong with the file.
fn decode(bytes: &[u8]) -> Result<(Document<'static>, usize), String> {
    check_length(bytes.len())?;
    let found = version(bytes).map_err(damaged)?;
    if found != VERSION {
        return Err(format!(
            "has version {found}, and this toolcell reads {VERSION}; upgrade toolcell"
        ));
    }
    let values = json::check_values(bytes, max_values(bytes.len()))
        .map_err(|error| damaged(format_args!("it holds {error}")))?;
    let document = serde_json::from_slice(text::without_bom(bytes)).map_err(damaged)?;
    Ok((document, values))
}

fn lines(entries: &[Entry], follow_others: bool) -> serde_json::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for (number, entry) in entries.iter().enumerate() {
        bytes.extend((follow_others || number > 0).then_some(b','));
        serde_json::to_writer(&mut bytes, entry)?;
        bytes.push(b'\n');
    }
    Ok(bytes)
}

/// Adds `entries` to the file that `mark` describes. None if that cannot be done, and the file has
/// to be replaced, which is also how the cause is reported.
pub fn append(path: &Path, mark: Mark, entries: &[Entry]) -> Option<Mark> {
    let is_as_marked = |found: Metadata| Stamp::of(&found) == mark.stamp;
    if !mark.stamp.is_private || !fs::metadata(path).is_ok_and(is_as_marked) {
        return None;
    }
    if entries.is_empty() {
        return Some(mark);
    }
    let mut added = lines(entries, mark.has_entries).ok()?;
    let bytes = usize::try_from(mark.stamp.bytes).ok()? + added.len();
    check_length(bytes).ok()?;
    // The lines are read back at the depth that they have in the file, so that it stays loadable.
    let nested = [b"[[", added.strip_prefix(b",").unwrap_or(&added), b"]]"].concat();
    let room = max_values(bytes).checked_sub(mark.values)?;
    let values = mark.values + json::check_values(&nested, room).ok()?;
    serde_json::from_slice::<[Vec<Entry>; 1]>(&nested).ok()?;

    let file = File::options().append(true).open(path).ok()?;
    if !file.metadata().is_ok_and(is_as_marked) {
        return None;
    }
    let kept = mark.stamp.bytes.checked_sub(LAST_LINE.len() as u64)?;
    let end_with = |ending: &[u8]| {
        file.set_len(kept)?;
        (&file).write_all(ending)?;
        file.sync_data()
    };
    added.extend(LAST_LINE);
    if end_with(&added).is_err() {
        // If this fails too, the file still loads, as one whose last save was left unfinished.
        let _ = end_with(LAST_LINE);
        return None;
    }
    Some(Mark {
        stamp: Stamp::of(&file.metadata().ok()?),
        values,
        has_entries: true,
    })
}

/// Replaces the file in one step, unless [`load`] would refuse the new one.
pub fn replace(path: &Path, mut document: Document) -> Result<Mark, Error> {
    let cannot_save = |problem: &str| {
        format!(
            "cannot save the conversation to {}: {problem}",
            path.display()
        )
    };
    let unwritable = |error: io::Error| Error::io(cannot_save(&error.kind().to_string()), error);
    let entries = std::mem::take(&mut document.messages);
    let encode = || -> io::Result<Vec<u8>> {
        let mut bytes = serde_json::to_vec(&document)?;
        bytes.truncate(bytes.len() - "]}".len());
        bytes.push(b'\n');
        bytes.extend(lines(&entries, false)?);
        bytes.extend(LAST_LINE);
        Ok(bytes)
    };
    let bytes = encode().map_err(unwritable)?;
    let (_, values) = decode(&bytes).map_err(|problem| {
        let problem = format!("the file stays as it was, since the new one {problem}");
        Error::of_kind(
            ProblemKind::Model,
            cannot_save(&text::shorten(&problem, 500)),
        )
    })?;
    let write = || -> io::Result<Metadata> {
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        file.write_all(&bytes)?;
        file.as_file().sync_data()?;
        file.persist(path)?.metadata()
    };
    Ok(Mark {
        stamp: Stamp::of(&write().map_err(unwritable)?),
        values,
        has_entries: !entries.is_empty(),
    })
}
