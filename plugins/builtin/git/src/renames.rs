//! Finds the deleted and added files that are one file under two names: as for git, those that share half their bytes.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hasher};

use gix_object::bstr::{BStr, BString, ByteSlice};
use toolcell_sdk::prelude::*;

use crate::changes::{Change, Changes, Version};
use crate::repository::Repository;

/// With more pairs than this, git too finds only the files that were renamed unchanged.
pub const MAX_PAIRS: usize = 1_000_000;
const PIECE_BYTES: usize = 64;

pub type File<'a> = (&'a BStr, Version);

/// The deleted files, and the added ones.
pub fn candidates(changes: &Changes) -> [Vec<File<'_>>; 2] {
    let those = |side: fn(&Change) -> (Option<Version>, Option<Version>)| {
        Vec::from_iter(
            changes
                .iter()
                .filter_map(|(path, change)| match side(change) {
                    (Some(version), None) if version.has_contents() => {
                        Some((path.as_bstr(), version))
                    }
                    _ => None,
                }),
        )
    };
    [
        those(|change| (change.old, change.new)),
        those(|change| (change.new, change.old)),
    ]
}

/// A file as its lines, in no order.
struct Fingerprint {
    size: usize,
    /// The hash and the length of each line, or of each piece of a long one, sorted.
    pieces: Vec<(u32, u8)>,
}

impl Fingerprint {
    fn of(repository: &Repository, (path, version): File<'_>) -> Result<Self> {
        let bytes = repository
            .contents(path, version, None)?
            .unwrap_or_default();
        let pieces = bytes
            .lines_with_terminator()
            .flat_map(|line| line.chunks(PIECE_BYTES));
        let mut pieces = Vec::from_iter(pieces.map(|piece| {
            let mut hasher = DefaultHasher::new();
            hasher.write(piece.trim_end_with(|c| c == '\n' || c == '\r'));
            (hasher.finish() as u32, piece.len() as u8)
        }));
        pieces.sort_unstable();
        Ok(Self {
            size: bytes.len(),
            pieces,
        })
    }

    /// How many bytes in a hundred the two share, if that is half or more.
    fn likeness(&self, other: &Self) -> Option<u64> {
        let larger = self.size.max(other.size);
        if larger == 0 || 2 * self.size.min(other.size) < larger {
            return None;
        }
        let (mut theirs, mut shared) = (other.pieces.iter().peekable(), 0);
        for (hash, length) in &self.pieces {
            while theirs.next_if(|(other, _)| other < hash).is_some() {}
            shared += theirs
                .next_if(|(other, _)| other == hash)
                .map_or(0, |_| u64::from(*length));
        }
        Some(100 * shared / larger as u64).filter(|percent| *percent >= 50)
    }
}

/// Each pair of files that are alike: how alike, and their positions in the two lists.
pub fn alike(
    repository: &Repository,
    ones: &[File<'_>],
    others: &[File<'_>],
) -> Result<Vec<(u64, usize, usize)>> {
    let mut pairs = Vec::new();
    if ones.is_empty() || others.is_empty() {
        return Ok(pairs);
    }
    let prints = ones.iter().map(|file| Fingerprint::of(repository, *file));
    let prints = prints.collect::<Result<Vec<_>>>()?;
    for (other, file) in others.iter().enumerate() {
        let theirs = Fingerprint::of(repository, *file)?;
        let prints = prints.iter().enumerate();
        pairs.extend(prints.filter_map(|(one, ours)| Some((ours.likeness(&theirs)?, one, other))));
    }
    Ok(pairs)
}

/// Makes each renamed file one change, at its new path.
pub fn join(repository: &Repository, changes: &mut Changes) -> Result<()> {
    let [deleted, added] = candidates(changes);
    let mut by_id = HashMap::<_, Vec<_>>::new();
    for (path, version) in deleted.iter().rev() {
        by_id.entry(version.id).or_default().push(*path);
    }
    let unchanged = (added.iter())
        .filter_map(|(path, version)| Some((by_id.get_mut(&version.id)?.pop()?, *path)));
    let mut pairs = Vec::from_iter(unchanged);
    let mut taken = HashSet::<&BStr>::from_iter(pairs.iter().flat_map(|(old, new)| [*old, *new]));
    let [deleted, added] = [deleted, added]
        .map(|files| Vec::from_iter(files.into_iter().filter(|(path, _)| !taken.contains(path))));
    if deleted.len().saturating_mul(added.len()) <= MAX_PAIRS {
        let mut found = alike(repository, &deleted, &added)?;
        found.sort_by_key(|(likeness, ..)| std::cmp::Reverse(*likeness));
        for (old, new) in found
            .into_iter()
            .map(|(_, old, new)| (deleted[old].0, added[new].0))
        {
            if !taken.contains(old) && taken.insert(new) {
                taken.insert(old);
                pairs.push((old, new));
            }
        }
    }
    let pairs = Vec::from_iter(
        pairs
            .into_iter()
            .map(|(old, new)| (BString::from(old), BString::from(new))),
    );
    for (old_path, new_path) in pairs {
        let old = changes.remove(&old_path).and_then(|deletion| deletion.old);
        let renamed = changes.entry(new_path).or_default();
        (renamed.old, renamed.old_path) = (old, Some(old_path));
    }
    Ok(())
}
