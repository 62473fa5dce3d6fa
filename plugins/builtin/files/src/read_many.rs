//! `read_files`. The files share one page, and one that cannot be read does not lose the others.

use std::fs;
use std::path::PathBuf;

use common::show::{self, Attempt};
use common::{PAGE_BYTES, is_for_program, result_bytes};
use toolcell_sdk::ByCaller;
use toolcell_sdk::prelude::*;

use crate::read::{self, Range};

const MAX_FILES: usize = 50;
/// What each file's heading and note may take beside its name, and the least that is shown of it.
const RESERVED_BYTES: usize = 100;

#[derive(Serialize, JsonSchema)]
pub struct FileText {
    path: String,
    text: String,
}

pub fn read(paths: &[PathBuf], is_numbered: bool) -> Result<ByCaller<Vec<FileText>>> {
    if !is_for_program() && !(1..=MAX_FILES).contains(&paths.len()) {
        bail!("paths has {} entries; give 1 to {MAX_FILES}", paths.len());
    }
    match is_for_program() {
        true => whole(paths, is_numbered).map(ByCaller::Program),
        false => page(paths, is_numbered).map(ByCaller::Model),
    }
}

/// All of each file, or a failure.
fn whole(paths: &[PathBuf], is_numbered: bool) -> Result<Vec<FileText>> {
    let mut range = Range::new(None, None, None, None)?;
    range.is_numbered = is_numbered;
    let (mut files, mut used) = (Vec::new(), 0);
    for path in paths {
        range.most_bytes = result_bytes().saturating_sub(used);
        let text = read::text(path, &range).attempt("read", path)?;
        used += text.len();
        let path = show::path(path);
        files.push(FileText { path, text });
    }
    Ok(files)
}

fn page(paths: &[PathBuf], is_numbered: bool) -> Result<String> {
    let names = Vec::from_iter(paths.iter().map(|path| show::path(path)));
    let reserved: usize = names.iter().map(|name| name.len() + RESERVED_BYTES).sum();
    let mut room = PAGE_BYTES.saturating_sub(reserved);
    // The smallest go first, so that the larger ones share what those leave.
    let mut order = Vec::from_iter(0..paths.len());
    order.sort_by_cached_key(|at| fs::metadata(&paths[*at]).map_or(0, |found| found.len()));
    let mut texts = vec![String::new(); paths.len()];
    let mut failures = 0;
    for (done, at) in order.into_iter().enumerate() {
        let mut range = Range::new(None, None, None, None)?;
        range.is_numbered = is_numbered;
        range.most_bytes = RESERVED_BYTES.max(room / (paths.len() - done));
        texts[at] = read::text(&paths[at], &range).unwrap_or_else(|error| {
            failures += 1;
            // The host leaves such a name as it was written.
            if ["\\", "://"]
                .iter()
                .any(|mark| paths[at].to_string_lossy().contains(mark))
            {
                return "[Not read: it is not a path on this machine.]".into();
            }
            format!("[Not read: {}.]", show::reason(&error))
        });
        room = room.saturating_sub(texts[at].len());
    }
    let part = |(name, text): (&String, &String)| {
        let ending = if text.ends_with('\n') { "" } else { "\n" };
        format!("==> {name} <==\n{text}{ending}")
    };
    let all = Vec::from_iter(names.iter().zip(&texts).map(part)).join("\n");
    if failures == paths.len() {
        bail!("no file could be read:\n{}", all.trim_end());
    }
    Ok(all)
}
