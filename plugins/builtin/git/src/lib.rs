//! `builtin:git`. It reads the project's repository, and runs no hook, filter or program.
//!
//! The host cannot see into git's objects, so it is this plugin that keeps a denied or protected file's past closed. A file's
//! contents are shown only once `secrecy` has passed them, and no revision can name anything but a commit.

mod blame;
mod changes;
mod clean;
mod delta;
mod diff;
mod history;
mod index;
mod layout;
mod log;
mod objects;
mod packs;
mod patch;
mod refs;
mod renames;
mod repository;
mod revisions;
mod secrecy;
mod settings;
mod show;
mod status;
mod worktree;

use common::{ListPage, TextPage, limit_or};
use toolcell_sdk::ByCaller;
use toolcell_sdk::prelude::*;

use crate::diff::Sides;
use crate::patch::Detail;
use crate::repository::Repository;

struct Git;

/// A model often sends an empty text for what it means to leave out.
fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.trim().is_empty())
}

#[agent_tools]
impl Git {
    /// Show the branch, and the staged, unstaged and untracked files, as `git status --short` does.
    #[requires(read = "*", optional(read = ".git/objects"))]
    fn git_status(offset: Option<u32>, digest: Option<String>) -> Result<String> {
        status::show(&Repository::open()?, TextPage::new(offset, None, digest)?)
    }

    /// Show a diff: of unstaged changes, of staged ones, from a revision to the working tree, or between two revisions.
    #[requires(read = "*", optional(read = ".git/objects"))]
    fn git_diff(
        /// Such as HEAD~2, a branch, a tag, or main...HEAD for what a branch adds
        from: Option<String>,
        to: Option<String>,
        staged: Option<bool>,
        /// Only this file or directory
        path: Option<String>,
        /// Only list the files
        names_only: Option<bool>,
        offset: Option<u32>,
        digest: Option<String>,
    ) -> Result<String> {
        let repository = Repository::open()?;
        let sides = Sides::new(&repository, given(&from), given(&to), staged == Some(true))?;
        let within = repository.layout.path_of(given(&path))?;
        let page = TextPage::new(offset, None, digest)?;
        diff::show(&repository, sides, &within, Detail::new(names_only), page)
    }

    /// List commits, the newest first.
    #[requires(read = "*", optional(read = ".git/objects"))]
    fn git_log(
        /// Where to start, or a range such as main..HEAD
        revision: Option<String>,
        /// Only commits that changed this file or directory
        path: Option<String>,
        /// Commits to skip
        offset: Option<u32>,
        /// Default 20
        limit: Option<u32>,
        digest: Option<String>,
    ) -> Result<ByCaller<Vec<log::Logged>>> {
        let repository = Repository::open()?;
        let within = repository.layout.path_of(given(&path))?;
        let page = ListPage::new(offset, limit_or(limit, 20), digest)?;
        log::show(&repository, given(&revision), &within, page)
    }

    /// Show a commit's message and diff or, with `path`, that file or directory as it was in the commit.
    #[requires(read = "*", optional(read = ".git/objects"))]
    fn git_show(
        revision: String,
        path: Option<String>,
        /// List the commit's files, with no diff
        names_only: Option<bool>,
        offset: Option<u32>,
        digest: Option<String>,
    ) -> Result<String> {
        let repository = Repository::open()?;
        let page = TextPage::new(offset, None, digest)?;
        show::show(
            &repository,
            &revision,
            given(&path),
            Detail::new(names_only),
            page,
        )
    }

    /// Show the commit that last changed each line of a file.
    #[requires(read = "*", optional(read = ".git/objects"))]
    fn git_blame(
        path: String,
        /// The file as it was there, and not in the working tree
        revision: Option<String>,
        /// Lines to skip
        offset: Option<u32>,
        limit: Option<u32>,
        digest: Option<String>,
    ) -> Result<String> {
        let repository = Repository::open()?;
        let path = repository.layout.path_of(Some(&path))?;
        let page = TextPage::new(offset, limit, digest)?;
        blame::show(&repository, path.as_ref(), given(&revision), page)
    }
}
