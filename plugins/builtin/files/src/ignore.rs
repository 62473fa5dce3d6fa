//! The ignore files of one directory.

use std::io;
use std::path::Path;

use common::show;
use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::{Pattern, wildmatch};

use crate::disk::Handle;

/// A later one wins over an earlier one.
pub const FILES: [&str; 3] = [".git/info/exclude", ".gitignore", ".ignore"];
const MAX_FILE_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Rules(Vec<Pattern>);

impl Rules {
    pub fn add(&mut self, file: &Handle) -> io::Result<()> {
        let bytes = file.read_all(MAX_FILE_BYTES)?;
        (self.0).extend(gix_ignore::parse(&bytes, false).map(|(pattern, ..)| pattern));
        Ok(())
    }

    /// The rules of each directory above `top`, the nearest first, with the way from there to `top`.
    pub fn above(top: &Path, on_failure: &mut dyn FnMut(&Path, io::Error)) -> Vec<(String, Self)> {
        let reach = show::reach();
        let is_outside =
            |above: &Path| top.starts_with(&reach.root) && !above.starts_with(&reach.root);
        let mut found = Vec::new();
        for above in top
            .ancestors()
            .skip(1)
            .take_while(|above| !is_outside(above))
        {
            let mut rules = Self::default();
            // The host gives the call just those files that are there and are granted.
            for file in FILES
                .map(|name| above.join(name))
                .iter()
                .filter(|it| reach.read.contains(it))
            {
                if let Err(error) = Handle::open(file).and_then(|opened| rules.add(&opened)) {
                    on_failure(file, error);
                }
            }
            let way = top.strip_prefix(above).unwrap_or(top).to_string_lossy();
            found.extend((!rules.0.is_empty()).then(|| (way.into_owned(), rules)));
        }
        found
    }

    /// Whether the last rule that matches ignores the path `below` this directory. None if none matches.
    pub fn verdict(&self, below: &str, name: &str, is_directory: bool) -> Option<bool> {
        let name_start = Some(below.len() - name.len()).filter(|start| *start > 0);
        let decisive = self.0.iter().rfind(|pattern| {
            let mode = wildmatch::Mode::NO_MATCH_SLASH_LITERAL;
            pattern.matches_repo_relative_path(
                below.into(),
                name_start,
                Some(is_directory),
                Case::Sensitive,
                mode,
            )
        });
        decisive.map(|pattern| !pattern.is_negative())
    }
}
