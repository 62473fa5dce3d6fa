//! Spares a plain Python project its toolchain's long run, when only its needs have changed.
//!
//! The built plugin notes what its sources were, in a section that follows the toolchain's own output.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use toolcell_config::manifest;
use toolcell_store::files::read_at_most;
use toolcell_store::{Digest, MAX_PLUGIN_BYTES};

use super::sections::custom_section;

const SECTION: &str = "toolcell-sources";
/// What a build writes, or what no import can read.
const NOT_SOURCES: [&str; 5] = [
    manifest::FILE_NAME,
    "toolcell.toml",
    "toolcell.lock",
    "__pycache__",
    ".git",
];

/// The section that stands for the files at and below `inputs`, as they are now. None if one cannot be read.
pub fn mark(inputs: &[&Path], output: &Path) -> Option<Vec<u8>> {
    let mut listing = env!("CARGO_PKG_VERSION").to_owned();
    let mut pending = Vec::from_iter(inputs.iter().map(|input| input.to_path_buf()));
    while let Some(path) = pending.pop() {
        // A circle of links ends here too, as an error.
        let found = fs::metadata(&path).ok()?;
        if !found.is_dir() {
            listing += &format!(
                "{:?}",
                (path, found.len(), found.ctime(), found.ctime_nsec())
            );
            continue;
        }
        let mut entries = Vec::new();
        for entry in path.read_dir().ok()? {
            entries.push(entry.ok()?.path());
        }
        entries.retain(|it| it != output && !NOT_SOURCES.iter().any(|name| it.ends_with(name)));
        entries.sort();
        pending.extend(entries);
    }
    Some(custom_section(
        SECTION,
        Digest::of(listing).hex().as_bytes(),
    ))
}

/// The toolchain's part of the plugin at `output`, if that was built from the sources that `mark` stands for.
pub fn earlier_build(output: &Path, mark: &[u8]) -> Option<Vec<u8>> {
    let mut built = read_at_most(output, MAX_PLUGIN_BYTES).ok()?;
    built.truncate(built.windows(mark.len()).rposition(|part| part == mark)?);
    Some(built)
}
