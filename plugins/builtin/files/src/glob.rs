//! The globs that `find_files` and `search_files` take.

use toolcell_sdk::prelude::*;

pub struct Glob<'a> {
    pattern: &'a str,
    whole_path: bool,
    only_directories: bool,
    /// The start that every match shares.
    literal: &'a str,
}

impl<'a> Glob<'a> {
    pub fn new(typed: &'a str) -> Result<Self> {
        if typed.is_empty() {
            bail!("the glob is empty; `*` matches everything");
        }
        if typed.starts_with('/') || typed.starts_with("../") {
            bail!(
                "a glob is matched below `path`, so it cannot start with / or ../; put that part in `path`"
            );
        }
        if let Err(error) = fast_glob::validate(typed) {
            bail!("the glob is not valid: {error}");
        }
        let trimmed = typed.trim_end_matches('/');
        let (pattern, whole_path) = (trimmed.trim_start_matches("./"), trimmed.contains('/'));
        let literal = pattern.split(['*', '?', '[', '{', '!', '\\']).next().filter(|_| whole_path);
        Ok(Self { pattern, whole_path, only_directories: trimmed != typed, literal: literal.unwrap_or("") })
    }

    pub fn matches(&self, path: &str, name: &str, is_directory: bool) -> bool {
        (is_directory || !self.only_directories)
            && fast_glob::glob_match(self.pattern, if self.whole_path { path } else { name })
    }

    pub fn may_match_below(&self, directory: &str) -> bool {
        directory.starts_with(self.literal) || self.literal.starts_with(directory)
    }
}
