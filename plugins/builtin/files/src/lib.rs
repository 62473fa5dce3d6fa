//! `builtin:files`. A call reaches only the paths that its arguments name.
//!
//! A model reads every description here on each turn, so an argument whose name says enough has none.

mod accents;
mod change;
mod copy;
mod diff;
mod disk;
mod edit;
mod form;
mod glob;
mod ignore;
mod lines;
mod list;
mod page;
mod pattern;
mod read;
mod read_many;
mod replace;
mod search;
mod skim;
mod text_file;
mod walk;
mod write;

use std::path::PathBuf;

use common::{limit_or, show};
use toolcell_sdk::ByCaller;
use toolcell_sdk::prelude::*;

use crate::edit::{Edit, FileEdit};
use crate::glob::Glob;
use crate::list::{Allowed, Info, Listed};
use crate::page::Page;
use crate::pattern::Pattern;
use crate::read_many::FileText;
use crate::replace::Replacement;
use crate::search::{Found, Output, Search};
use crate::walk::Filter;

struct Files;

#[agent_tools]
#[expect(
    clippy::too_many_arguments,
    reason = "they are the tools' input schemas"
)]
impl Files {
    /// Read a text file or view an image. Paths are relative to the project, or absolute. A long result
    /// ends with the arguments for its next page.
    fn read_file(
        &self,
        path: ReadPath,
        /// From 1; -20 gives the last 20
        start_line: Option<i32>,
        line_count: Option<u32>,
        line_numbers: Option<bool>,
        /// Such as shift_jis, if not UTF-8 or UTF-16
        encoding: Option<String>,
        /// Continues a line that was cut
        skip_bytes: Option<u32>,
        /// From the note at the end of the last page
        digest: Option<String>,
    ) -> Result<Content> {
        let mut range = read::Range::new(start_line, line_count, skip_bytes, digest)?;
        range.is_numbered = line_numbers == Some(true);
        read::read(&path, &range, form::encoding(encoding)?)
    }

    /// Read up to 50 text files at once. Continue a long one with read_file.
    #[requires(each(read = "{paths}"))]
    fn read_files(
        &self,
        paths: Vec<PathBuf>,
        line_numbers: Option<bool>,
    ) -> Result<ByCaller<Vec<FileText>>> {
        read_many::read(&paths, line_numbers == Some(true))
    }

    /// List one directory.
    fn list_directory(
        &self,
        #[default(".")] path: ReadPath,
        sizes: Option<bool>,
        /// Results to skip
        offset: Option<u32>,
        limit: Option<u32>,
        digest: Option<String>,
    ) -> Result<ByCaller<Vec<Listed>>> {
        let page = Page::new(offset, limit_or(limit, 1000), digest)?;
        list::directory(&path, sizes == Some(true), page)
    }

    /// Show a directory as an indented tree, without what .gitignore ignores.
    #[requires(optional(read = ".gitignore above {path}", read = ".ignore above {path}"))]
    #[requires(optional(read = ".git/info/exclude above {path}"))]
    fn directory_tree(
        &self,
        #[default(".")] path: ReadPath,
        /// Default 3
        depth: Option<u32>,
        include_ignored: Option<bool>,
        offset: Option<u32>,
        digest: Option<String>,
    ) -> Result<ByCaller<Vec<String>>> {
        let mut filter = Filter::new(None, include_ignored)?;
        filter.depth = limit_or(depth, 3) as usize;
        list::tree(&path, &filter, Page::new(offset, u32::MAX, digest)?)
    }

    /// Find files and directories by glob, without what .gitignore ignores.
    #[requires(optional(read = ".gitignore above {path}", read = ".ignore above {path}"))]
    #[requires(optional(read = ".git/info/exclude above {path}"))]
    fn find_files(
        &self,
        #[default(".")] path: ReadPath,
        /// A name at any depth (*.{js,ts}), or a path below `path` (src/**/*.rs)
        pattern: String,
        include_ignored: Option<bool>,
        /// Results to skip
        offset: Option<u32>,
        limit: Option<u32>,
        digest: Option<String>,
    ) -> Result<ByCaller<Vec<String>>> {
        let page = Page::new(offset, limit_or(limit, 1000), digest)?;
        let mut filter = Filter::new(None, include_ignored)?;
        filter.glob = Glob::new(&pattern)?;
        list::find(&path, &filter, page)
    }

    /// Search a directory or a file, giving path:line:text. Skips what .gitignore ignores.
    #[requires(optional(read = ".gitignore above {path}", read = ".ignore above {path}"))]
    #[requires(optional(read = ".git/info/exclude above {path}"))]
    fn search_files(
        &self,
        #[default(".")] path: ReadPath,
        /// A regex with no look-around. (?i) ignores case; with \n it spans lines
        pattern: String,
        /// The pattern is plain text
        literal: Option<bool>,
        /// Such as *.py or src/**
        glob: Option<String>,
        /// Matching lines, or only the files' names, or a count for each
        output: Option<Output>,
        /// Lines around each match
        context: Option<u32>,
        include_ignored: Option<bool>,
        encoding: Option<String>,
        /// Results to skip
        offset: Option<u32>,
        limit: Option<u32>,
        digest: Option<String>,
    ) -> Result<ByCaller<Vec<Found>>> {
        let search = Search::new(
            Pattern::new(&pattern, literal == Some(true))?,
            output.unwrap_or(Output::Lines),
            context.unwrap_or(0),
            form::encoding(encoding)?,
            Page::new(offset, limit_or(limit, 100), digest)?,
        )?;
        search.run(&path, &Filter::new(glob, include_ignored)?)
    }

    /// Give the real path, type, size, times and mode.
    fn get_file_info(&self, path: ReadPath) -> Result<ByCaller<Info>> {
        list::info(&path)
    }

    /// Create a text file and its parents, or replace all of one. Without `encoding`, a replaced file
    /// keeps its line endings.
    fn write_file(
        &self,
        path: WritePath,
        content: String,
        executable: Option<bool>,
        encoding: Option<String>,
    ) -> Result<String> {
        let written = write::write(&path, &content, form::encoding(encoding)?)?;
        Ok(written + change::set_executable(&path, executable)?)
    }

    /// Replace exact pieces of a file, in order and all or none, and give the diff. Each old_text must occur
    /// once, unless replace_all. `executable` needs no edits.
    fn edit_file(
        &self,
        path: WritePath,
        edits: Vec<Edit>,
        /// Only give the diff
        dry_run: Option<bool>,
        executable: Option<bool>,
        encoding: Option<String>,
    ) -> Result<String> {
        let (encoding, dry_run) = (form::encoding(encoding)?, dry_run == Some(true));
        let edited = match executable {
            Some(_) if edits.is_empty() => format!("{} has the same text.", show::path(&path)),
            _ => edit::edit(&path, &edits, encoding, dry_run)?,
        };
        Ok(edited + change::set_executable(&path, executable.filter(|_| !dry_run))?)
    }

    /// As edit_file, in several files, all or none.
    #[requires(write = "{edits.path}")]
    fn edit_files(&self, edits: Vec<FileEdit>, dry_run: Option<bool>) -> Result<String> {
        edit::edit_many(edits, dry_run == Some(true))
    }

    /// Replace every match in the files that search_files would search, all or none. Use it to rename
    /// across files. dry_run gives the diff.
    #[requires(optional(read = ".gitignore above {path}", read = ".ignore above {path}"))]
    #[requires(optional(read = ".git/info/exclude above {path}"))]
    fn replace_in_files(
        &self,
        #[default(".")] path: WritePath,
        /// A regex, such as \bOld\b
        pattern: String,
        /// ${1} is a group, and $$ is $
        replacement: String,
        /// Both are plain text
        literal: Option<bool>,
        glob: Option<String>,
        dry_run: Option<bool>,
        include_ignored: Option<bool>,
        encoding: Option<String>,
    ) -> Result<String> {
        let replacement = Replacement::new(&pattern, &replacement, literal == Some(true))?;
        let filter = Filter::new(glob, include_ignored)?;
        replacement.run(
            &path,
            &filter,
            form::encoding(encoding)?,
            dry_run == Some(true),
        )
    }

    /// Move or rename a file or directory. `destination` includes the name.
    fn move_file(
        &self,
        source: WritePath,
        destination: WritePath,
        overwrite: Option<bool>,
    ) -> Result<String> {
        change::rename(&source, &destination, overwrite == Some(true))
    }

    /// Copy a file or directory, without links and protected files. `destination` includes the name.
    fn copy_file(
        &self,
        source: ReadPath,
        destination: WritePath,
        overwrite: Option<bool>,
    ) -> Result<String> {
        change::copy(&source, &destination, overwrite == Some(true))
    }

    /// Create a directory and its parents.
    fn create_directory(&self, path: WritePath) -> Result<String> {
        change::create_directory(&path)
    }

    /// Delete a file, a link or, with `recursive`, a directory.
    fn delete_file(&self, path: WritePath, recursive: Option<bool>) -> Result<String> {
        change::delete(&path, recursive == Some(true))
    }

    /// List the paths that these tools may read and write.
    #[requires(optional(read = "*"))]
    fn list_allowed_directories(&self) -> Result<ByCaller<Vec<Allowed>>> {
        Ok(list::allowed())
    }
}
