//! `builtin:files`. A call reaches only the paths that its arguments name.

mod accents;
mod change;
mod diff;
mod digest;
mod disk;
mod edit;
mod glob;
mod lines;
mod list;
mod page;
mod read;
mod search;
mod show;
mod walk;

use toolcell_sdk::prelude::*;

use crate::edit::Edit;
use crate::glob::Glob;
use crate::page::Page;
use crate::search::Search;

struct Files;

#[agent_tools]
impl Files {
    /// Read a UTF-8 text file, or view a PNG, JPEG, GIF or WebP image. Long text is paged.
    fn read_file(
        &self,
        /// The file. Paths are relative to the project, or absolute.
        path: ReadPath,
        /// The first line, counting from 1. A negative number counts from the end: -20 gives the last 20.
        start_line: Option<i32>,
        /// The most lines to give.
        line_count: Option<u32>,
        /// Bytes of the first line to skip, to continue a line that was cut.
        skip_bytes: Option<u32>,
        /// From the note that said how to continue. With it, a change to the earlier pages is an error.
        digest: Option<String>,
    ) -> Result<Content> {
        let range = read::Range::new(start_line, line_count, skip_bytes, digest)?;
        read::read(path.as_ref(), &range)
    }

    /// List the names in one directory. A directory's name ends in `/`.
    fn list_directory(
        &self,
        /// The directory; `.` is the project.
        path: ReadPath,
        /// Also give each file's size.
        sizes: Option<bool>,
        /// Entries to skip.
        offset: Option<u32>,
        /// The most entries to give; 1000 by default.
        limit: Option<u32>,
        /// From the note that said how to continue. With it, a change to the earlier pages is an error.
        digest: Option<String>,
    ) -> Result<String> {
        list::directory(
            path.as_ref(),
            sizes.unwrap_or(false),
            Page::new(offset, limit.unwrap_or(1000), digest)?,
        )
    }

    /// Find files and directories by glob, at any depth. Skips what .gitignore ignores.
    #[requires(optional(read = ".gitignore"))]
    fn find_files(
        &self,
        /// The directory to look in; `.` is the project.
        path: ReadPath,
        /// A glob for the name (`*.{js,ts}`), or with a slash for the path below `path` (`src/**/*.rs`).
        pattern: String,
        /// Also look at what .gitignore ignores.
        include_ignored: Option<bool>,
        /// Results to skip.
        offset: Option<u32>,
        /// The most results to give; 1000 by default.
        limit: Option<u32>,
        /// From the note that said how to continue. With it, a change to the earlier pages is an error.
        digest: Option<String>,
    ) -> Result<String> {
        let page = Page::new(offset, limit.unwrap_or(1000), digest)?;
        list::find(
            path.as_ref(),
            &Glob::new(&pattern)?,
            include_ignored.unwrap_or(false),
            page,
        )
    }

    /// Find the lines that match a regular expression, as `path:line:text`. Skips binary files, and
    /// what .gitignore ignores.
    #[requires(optional(read = ".gitignore"))]
    #[expect(
        clippy::too_many_arguments,
        reason = "they are the tool's input schema"
    )]
    fn search_files(
        &self,
        /// The directory or file to search; `.` is the project.
        path: ReadPath,
        /// A regular expression, with no look-around or backreferences. Start with `(?i)` to ignore case.
        pattern: String,
        /// Search only files that match this glob, such as `*.py` or `src/**`.
        glob: Option<String>,
        /// Lines to show before and after each match, at most 20.
        context: Option<u32>,
        /// Also search what .gitignore ignores.
        include_ignored: Option<bool>,
        /// Matches to skip.
        offset: Option<u32>,
        /// The most matches to give; 100 by default.
        limit: Option<u32>,
        /// From the note that said how to continue. With it, a change to the earlier pages is an error.
        digest: Option<String>,
    ) -> Result<String> {
        let search = Search::new(
            &pattern,
            context.unwrap_or(0),
            Page::new(offset, limit.unwrap_or(100), digest)?,
        )?;
        let glob = Glob::new(
            glob.as_deref()
                .filter(|glob| !glob.is_empty())
                .unwrap_or("*"),
        )?;
        search.run(path.as_ref(), &glob, include_ignored.unwrap_or(false))
    }

    /// Give the real path, type, size and times of a file or directory.
    fn get_file_info(
        &self,
        /// The file or directory. A link is followed.
        path: ReadPath,
    ) -> Result<String> {
        list::info(path.as_ref())
    }

    /// Create a text file, or replace all of one. Missing parent directories are made.
    fn write_file(
        &self,
        /// The file.
        path: WritePath,
        /// Its whole text.
        content: String,
    ) -> Result<String> {
        change::write(path.as_ref(), &content)
    }

    /// Replace exact pieces of a text file, and give the diff. If one edit fails, none is made. Line
    /// endings are kept.
    fn edit_file(
        &self,
        /// The file.
        path: WritePath,
        /// The edits. Each applies to the result of the one before.
        edits: Vec<Edit>,
        /// Give the diff and change nothing.
        dry_run: Option<bool>,
    ) -> Result<String> {
        edit::edit(path.as_ref(), &edits, dry_run.unwrap_or(false))
    }

    /// Move or rename a file or directory. Missing parent directories are made.
    fn move_file(
        &self,
        /// What to move.
        source: WritePath,
        /// Its new path, name included.
        destination: WritePath,
        /// Replace a file that is already at `destination`.
        overwrite: Option<bool>,
    ) -> Result<String> {
        change::rename(
            source.as_ref(),
            destination.as_ref(),
            overwrite.unwrap_or(false),
        )
    }

    /// Create a directory and its missing parents. It may already exist.
    fn create_directory(
        &self,
        /// The directory.
        path: WritePath,
    ) -> Result<String> {
        change::create_directory(path.as_ref())
    }

    /// Delete a file, a link or a directory, for good.
    fn delete_file(
        &self,
        /// What to delete.
        path: WritePath,
        /// Needed for a directory: delete it and all that is in it.
        recursive: Option<bool>,
    ) -> Result<String> {
        change::delete(path.as_ref(), recursive.unwrap_or(false))
    }

    /// List the project's directory, and the paths that these tools may read and write.
    #[requires(optional(read = "*", write = "*"))]
    fn list_allowed_directories(&self) -> Result<String> {
        Ok(list::allowed())
    }
}
