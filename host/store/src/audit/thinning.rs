//! Keeps a log within its age and its size.
//!
//! A file goes once its last record is too old. Over the size, records go from whoever has the most, so that one
//! client's flood costs no other anything below an equal share. Each loses its reads first, and its changes last.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::Path;
use std::time::Duration;

use toolcell_core::AuditRecord;
use toolcell_policy::Retention;

use super::segments::{self, Segment};
use crate::files;

const MAX_SEGMENT_BYTES: u64 = 16 << 20;
/// A file covers at most this part of the log's size, and of its age.
const SEGMENTS: u32 = 16;
const MAX_PASSES: u32 = 4;

/// Whose record it is. Commands count apart from calls, so that no call can push out a change of rights.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Owner {
    Client(Option<String>, Option<String>),
    Commands,
}

/// Bytes of records that only read, of those that sent or were denied something, and of the rest.
type ByWorth = [u64; 3];

fn owner_and_worth(line: &[u8]) -> (Owner, usize) {
    let record: AuditRecord = serde_json::from_slice(line).unwrap_or_default();
    let only_fetches =
        |request: &String| request.starts_with("GET ") || request.starts_with("HEAD ");
    let worth = if record.has_changed_something()
        || record.approval.is_some()
        || !record.requests.iter().all(only_fetches)
    {
        2
    } else {
        usize::from(!record.requests.is_empty() || !record.denials.is_empty())
    };
    match record.is_of_command() {
        true => (Owner::Commands, 2),
        false => (Owner::Client(record.client, record.subject), worth),
    }
}

fn segment_bytes(retention: Option<Retention>) -> u64 {
    retention.map_or(MAX_SEGMENT_BYTES, |it| {
        MAX_SEGMENT_BYTES.min(it.size / u64::from(SEGMENTS))
    })
}

/// Whether the newest file should take no more records.
pub fn is_complete(newest: &fs::Metadata, retention: Option<Retention>) -> bool {
    let begun = newest.created().or_else(|_| newest.modified());
    let age = begun
        .ok()
        .and_then(|time| time.elapsed().ok())
        .unwrap_or_default();
    newest.len() >= segment_bytes(retention)
        || (newest.len() > 0 && retention.is_some_and(|it| age > it.keep / SEGMENTS))
}

fn is_too_large(segments: &[Segment], retention: Retention) -> bool {
    let bytes: u64 = segments.iter().map(|segment| segment.metadata.len()).sum();
    bytes + segment_bytes(Some(retention)) > retention.size
}

pub fn is_due(directory: &Path, retention: Retention) -> bool {
    segments::list(directory).is_ok_and(|segments| {
        is_too_large(&segments, retention) || segments.iter().any(|it| it.age() > retention.keep)
    })
}

/// Thins the log, unless another process is doing so. Nobody else changes a numbered file, so writers go on meanwhile.
pub fn run(directory: &Path, retention: Retention) -> io::Result<()> {
    let lock = File::create(directory.join("thinning"))?;
    if !files::wait_for_lock(&lock, Duration::ZERO)? {
        return Ok(());
    }
    // A burst can fill the log again during a pass.
    (0..MAX_PASSES)
        .take_while(|_| is_due(directory, retention))
        .try_for_each(|_| pass(directory, retention))
}

fn pass(directory: &Path, retention: Retention) -> io::Result<()> {
    let (expired, segments): (Vec<_>, Vec<_>) =
        (segments::list(directory)?.into_iter()).partition(|it| it.age() > retention.keep);
    expired
        .iter()
        .try_for_each(|segment| fs::remove_file(&segment.path))?;
    if !is_too_large(&segments, retention) {
        return Ok(());
    }

    let mut held = HashMap::<Owner, ByWorth>::new();
    for segment in &segments {
        for line in lines(segment)? {
            let line = line?;
            let (owner, worth) = owner_and_worth(&line);
            held.entry(owner).or_default()[worth] += line.len() as u64 + 1;
        }
    }
    // Some room is left, since this reads the whole log.
    let mut excess = excess(held, retention.size / 4 * 3);
    for segment in &segments {
        if excess.values().flatten().any(|bytes| *bytes > 0) {
            rewrite(directory, segment, &mut excess)?;
        }
    }
    Ok(())
}

fn lines(segment: &Segment) -> io::Result<impl Iterator<Item = io::Result<Vec<u8>>>> {
    Ok(BufReader::new(File::open(&segment.path)?).split(b'\n'))
}

/// What each owner has to lose so that all fit in `room`. Those who hold little leave their share to the others.
fn excess(held: HashMap<Owner, ByWorth>, mut room: u64) -> HashMap<Owner, ByWorth> {
    let mut held = Vec::from_iter(held);
    held.sort_by_key(|(_, bytes)| bytes.iter().sum::<u64>());
    let count = held.len();
    for (done, (_, by_worth)) in held.iter_mut().enumerate() {
        let total: u64 = by_worth.iter().sum();
        let share = total.min(room / (count - done) as u64);
        room -= share;
        let mut over = total - share;
        for bytes in by_worth {
            *bytes = over.min(*bytes);
            over -= *bytes;
        }
    }
    held.into_iter().collect()
}

/// Replaces a file, in one step, with one that lacks the records that are in `excess`.
fn rewrite(
    directory: &Path,
    segment: &Segment,
    excess: &mut HashMap<Owner, ByWorth>,
) -> io::Result<()> {
    let draft = directory.join("thinned");
    let mut kept = BufWriter::new(File::create(&draft)?);
    for line in lines(segment)? {
        let line = line?;
        let (owner, worth) = owner_and_worth(&line);
        match excess.get_mut(&owner).map(|by_worth| &mut by_worth[worth]) {
            Some(over @ 1..) => *over = over.saturating_sub(line.len() as u64 + 1),
            _ => kept.write_all(&line).and_then(|()| kept.write_all(b"\n"))?,
        }
    }
    let kept = kept.into_inner()?;
    match kept.metadata()?.len() {
        0 => fs::remove_file(&segment.path).and_then(|()| fs::remove_file(&draft)),
        length if length >= segment.metadata.len() => fs::remove_file(&draft),
        _ => {
            kept.set_modified(segment.end())?;
            kept.sync_data()?;
            fs::rename(&draft, &segment.path)
        }
    }
}
