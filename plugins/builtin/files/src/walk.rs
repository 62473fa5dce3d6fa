//! A walk in name order that respects `.gitignore` and follows no link.

use std::io;
use std::ops::ControlFlow;
use std::path::Path;

use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::{Pattern, wildmatch};
use wasip2::filesystem::types::DirectoryEntry;

use crate::disk::{Handle, Kind, Listing};
use crate::glob::Glob;
use crate::show;

const MAX_GITIGNORE_BYTES: usize = 4 << 20;

pub struct Walk<'a> {
    top: &'a Handle,
    glob: &'a Glob,
    include_ignored: bool,
    levels: Vec<Level>,
    /// For a walk that starts below the project's directory: the way there, and the project's own patterns.
    project: Option<(String, Vec<Pattern>)>,
    passed: Passed,
}

/// What a walk left out on purpose.
#[derive(Default)]
pub struct Passed {
    ignored: usize,
    links: usize,
}

impl Passed {
    /// What to say if nothing matched, so that it is not taken to mean that nothing is there.
    pub fn no_matches(&self) -> String {
        let mut text = String::from("No matches.");
        if let Some(paths) = show::counted(self.ignored, "path", "paths") {
            text += &format!(
                "\n[Skipped {paths} that .gitignore ignores. Pass include_ignored=true to look there.]"
            );
        }
        if let Some(links) = show::counted(self.links, "link", "links") {
            text += &format!("\n[Did not follow {links}. Give a link as `path` to look there.]");
        }
        text
    }
}

/// A directory that the walk is in.
struct Level {
    entries: std::vec::IntoIter<DirectoryEntry>,
    /// The length of the directory's path, with the slash.
    path_length: usize,
    ignored: Vec<Pattern>,
}

pub enum Found {
    Match(Kind),
    /// The entry could not be read.
    Failure(io::Error),
    /// Some of this directory's entries could not be listed.
    Gap(io::Error),
}

/// Takes a path below the top, and what was found there.
type Visitor<'v> = dyn FnMut(&str, Found) -> ControlFlow<()> + 'v;

impl<'a> Walk<'a> {
    pub fn new(top: &'a Handle, path: &Path, glob: &'a Glob, include_ignored: bool) -> Self {
        Self {
            top,
            glob,
            include_ignored,
            levels: Vec::new(),
            project: if include_ignored {
                None
            } else {
                project_patterns(path)
            },
            passed: Passed::default(),
        }
    }

    /// Fails only if the top cannot be listed.
    pub fn run(mut self, visit: &mut Visitor) -> io::Result<Passed> {
        let listing = self.top.list()?;
        let _stopped_early = self.descend(listing, visit);
        Ok(self.passed)
    }

    fn descend(&mut self, listing: Listing, visit: &mut Visitor) -> ControlFlow<()> {
        let mut path = String::new();
        self.enter(&path, listing, visit)?;
        while let Some(level) = self.levels.last_mut() {
            let Some(DirectoryEntry { type_: kind, name }) = level.entries.next() else {
                self.levels.pop();
                continue;
            };
            path.truncate(level.path_length);
            path += &name;
            let is_directory = kind == Kind::Directory;
            let matches = self.glob.matches(&path, &name, is_directory);
            self.passed.links += usize::from(kind == Kind::SymbolicLink);
            if !(matches || is_directory) || name == ".git" {
                continue;
            }
            if self.is_ignored(&path, &name, is_directory) {
                self.passed.ignored += 1;
                continue;
            }
            if matches {
                visit(&path, Found::Match(kind))?;
            }
            path.push('/');
            if is_directory && self.glob.may_match_below(&path) {
                match self
                    .top
                    .open_below(&path)
                    .and_then(|directory| directory.list())
                {
                    Ok(listing) => self.enter(&path, listing, visit)?,
                    Err(error) => visit(&path, Found::Failure(error))?,
                }
            }
        }
        ControlFlow::Continue(())
    }

    fn enter(&mut self, path: &str, listing: Listing, visit: &mut Visitor) -> ControlFlow<()> {
        if let Some(gap) = listing.gap() {
            visit(path, Found::Gap(gap))?;
        }
        let entries = listing.entries;
        let mut ignored = Vec::new();
        // Opening only what is listed never meets a refusal.
        let is_gitignore =
            |entry: &DirectoryEntry| entry.name == ".gitignore" && entry.type_ == Kind::RegularFile;
        if !self.include_ignored && entries.iter().any(is_gitignore) {
            let path = format!("{path}.gitignore");
            match self
                .top
                .open_below(&path)
                .and_then(|file| file.read_all(MAX_GITIGNORE_BYTES))
            {
                Ok(bytes) => ignored = patterns(&bytes),
                Err(error) => visit(&path, Found::Failure(error))?,
            }
        }
        self.levels.push(Level {
            entries: entries.into_iter(),
            path_length: path.len(),
            ignored,
        });
        ControlFlow::Continue(())
    }

    /// The last pattern of the nearest file decides.
    fn is_ignored(&self, path: &str, name: &str, is_directory: bool) -> bool {
        let verdict = |patterns: &[Pattern], below: &str| {
            let name_start = Some(below.len() - name.len()).filter(|start| *start > 0);
            let decisive = patterns.iter().rfind(|pattern| {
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
        };
        let nearest = self
            .levels
            .iter()
            .rev()
            .find_map(|level| verdict(&level.ignored, &path[level.path_length..]));
        let in_project = || {
            self.project
                .as_ref()
                .and_then(|(way, patterns)| verdict(patterns, &format!("{way}/{path}")))
        };
        nearest.or_else(in_project) == Some(true)
    }
}

fn patterns(gitignore: &[u8]) -> Vec<Pattern> {
    gix_ignore::parse(gitignore, false)
        .map(|(pattern, ..)| pattern)
        .collect()
}

fn project_patterns(top: &Path) -> Option<(String, Vec<Pattern>)> {
    let reach = toolcell_sdk::prelude::reach();
    let way = top
        .strip_prefix(&reach.root)
        .ok()?
        .to_str()
        .filter(|way| !way.is_empty())?;
    let file = reach
        .read
        .iter()
        .find(|path| **path == reach.root.join(".gitignore"))?;
    Some((
        way.to_owned(),
        patterns(
            &Handle::open(file)
                .ok()?
                .read_all(MAX_GITIGNORE_BYTES)
                .ok()?,
        ),
    ))
}
