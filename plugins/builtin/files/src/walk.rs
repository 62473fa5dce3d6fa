//! A walk in name order that respects ignore files and follows no link.

use std::io::{self, ErrorKind};
use std::ops::ControlFlow;
use std::path::Path;

use common::show;
use wasip2::filesystem::types::DirectoryEntry;

use crate::disk::{Handle, Kind, Listing};
use crate::glob::Glob;
use crate::ignore::{self, Rules};
use crate::page::Page;

/// Which entries a walk gives.
pub struct Filter {
    pub glob: Glob,
    include_ignored: bool,
    /// How many levels it goes down.
    pub depth: usize,
}

impl Filter {
    pub fn new(glob: Option<String>, include_ignored: Option<bool>) -> toolcell_sdk::Result<Self> {
        Ok(Self {
            glob: Glob::new(
                glob.as_deref()
                    .filter(|glob| !glob.is_empty())
                    .unwrap_or("*"),
            )?,
            include_ignored: include_ignored == Some(true),
            depth: usize::MAX,
        })
    }
}

struct Walk<'a> {
    top: &'a Handle,
    /// What goes in front of a path below the top, to show it.
    prefix: String,
    filter: &'a Filter,
    page: &'a mut Page,
    levels: Vec<Level>,
    /// The rules of the directories above the top, each with the way from there.
    above: Vec<(String, Rules)>,
    passed: Passed,
}

/// What a walk left out on purpose.
#[derive(Default)]
pub struct Passed {
    ignored: usize,
    links: usize,
    /// The directories that lay at the greatest depth.
    pub unopened: usize,
    /// How to write the glob, while it has matched nothing and seems to be in another syntax.
    advice: Option<&'static str>,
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
        text + self.advice.unwrap_or_default()
    }
}

/// A directory that the walk is in.
struct Level {
    entries: std::vec::IntoIter<DirectoryEntry>,
    /// The length of the directory's path, with the slash.
    path_length: usize,
    rules: Rules,
}

/// Takes an entry's path below the top, and its kind.
type Visitor<'v> = dyn FnMut(&str, Kind, &mut Page) -> ControlFlow<()> + 'v;
/// Takes an open file, its path, and that path as it is shown.
type FileVisitor<'v> =
    dyn FnMut(&Handle, &Path, &str, &mut Page) -> io::Result<ControlFlow<()>> + 'v;

/// Visits what `filter` gives below `top`, which is open at `path`. It fails only if the top cannot be listed, and
/// notes any other failure on the page.
pub fn walk(
    top: &Handle,
    path: &Path,
    filter: &Filter,
    page: &mut Page,
    visit: &mut Visitor,
) -> io::Result<Passed> {
    let listing = top.list()?;
    let above = if filter.include_ignored {
        Vec::new()
    } else {
        Rules::above(path, &mut |file, error| {
            page.note_failure(&show::path(file), &error)
        })
    };
    let mut walk = Walk {
        top,
        prefix: show::prefix(path),
        filter,
        page,
        levels: Vec::new(),
        above,
        passed: Passed {
            advice: filter.glob.advice,
            ..Passed::default()
        },
    };
    let _stopped_early = walk.descend(listing, visit);
    Ok(walk.passed)
}

/// Visits the file at `path`, or the files below it. Gives what to say if nothing is found in them.
pub fn each_file(
    path: &Path,
    filter: &Filter,
    page: &mut Page,
    visit: &mut FileVisitor,
) -> io::Result<String> {
    let top = Handle::open(path)?;
    if !top.is_directory() {
        let _page_is_full = visit(&top, path, &show::path(path), page)?;
        return Ok(Passed::default().no_matches());
    }
    let prefix = show::prefix(path);
    let mut files = Opener {
        top: &top,
        last: None,
    };
    let passed = walk(&top, path, filter, page, &mut |below, kind, page| {
        if kind != Kind::RegularFile {
            return ControlFlow::Continue(());
        }
        let name = [&prefix, below].concat();
        let shown = show::one_line(&name);
        let file = files.open(below);
        match file.and_then(|file| visit(&file, &path.join(below), &shown, page)) {
            Ok(flow) => return flow,
            Err(error) if error.kind() == ErrorKind::InvalidData => page.note_binary(&shown),
            Err(error) => page.note_failure(&name, &error),
        }
        ControlFlow::Continue(())
    });
    Ok(passed?.no_matches())
}

/// Opens files from their own directory, since the host looks at each name of a path.
struct Opener<'a> {
    top: &'a Handle,
    /// The directory of the last file, with its path below the top.
    last: Option<(String, Handle)>,
}

impl Opener<'_> {
    fn open(&mut self, below: &str) -> io::Result<Handle> {
        let Some((directory, name)) = below.rsplit_once('/') else {
            return self.top.open_below(below);
        };
        let last = match self.last.take() {
            Some(last) if last.0 == directory => last,
            _ => (directory.to_owned(), self.top.open_below(directory)?),
        };
        self.last.insert(last).1.open_below(name)
    }
}

impl Walk<'_> {
    fn descend(&mut self, listing: Listing, visit: &mut Visitor) -> ControlFlow<()> {
        let glob = &self.filter.glob;
        let mut path = String::new();
        self.enter(&path, listing);
        while let Some(level) = self.levels.last_mut() {
            let Some(DirectoryEntry { type_: kind, name }) = level.entries.next() else {
                self.levels.pop();
                continue;
            };
            path.truncate(level.path_length);
            path += &name;
            let is_directory = kind == Kind::Directory;
            let matches = glob.matches(&path, &name, is_directory);
            self.passed.links += usize::from(kind == Kind::SymbolicLink);
            if !(matches || is_directory) || name == ".git" {
                continue;
            }
            if self.is_ignored(&path, &name, is_directory) {
                self.passed.ignored += 1;
                continue;
            }
            if matches {
                self.passed.advice = None;
                visit(&path, kind, self.page)?;
            }
            path.push('/');
            if !(is_directory && glob.may_match_below(&path)) {
                continue;
            }
            if self.levels.len() >= self.filter.depth {
                self.passed.unopened += 1;
                continue;
            }
            match self
                .top
                .open_below(&path)
                .and_then(|directory| directory.list())
            {
                Ok(listing) => self.enter(&path, listing),
                Err(error) => self
                    .page
                    .note_failure(&[&self.prefix, &*path].concat(), &error),
            }
        }
        ControlFlow::Continue(())
    }

    fn enter(&mut self, path: &str, listing: Listing) {
        if let Some(gap) = listing.gap() {
            self.page.note_gap(&[&self.prefix, path].concat(), &gap);
        }
        let entries = listing.entries;
        // Opening only what is listed meets no refusal.
        let is_listed = |file: &&str| {
            let (name, kind) = (file.split_once('/'))
                .map_or((*file, Kind::RegularFile), |(name, _)| {
                    (name, Kind::Directory)
                });
            entries
                .iter()
                .any(|entry| entry.name == name && entry.type_ == kind)
        };
        let mut rules = Rules::default();
        for file in ignore::FILES
            .into_iter()
            .filter(|file| !self.filter.include_ignored && is_listed(file))
        {
            let file = [path, file].concat();
            match self
                .top
                .open_below(&file)
                .and_then(|opened| rules.add(&opened))
            {
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    self.page
                        .note_failure(&[&self.prefix, &*file].concat(), &error);
                }
                _ => {}
            }
        }
        self.levels.push(Level {
            entries: entries.into_iter(),
            path_length: path.len(),
            rules,
        });
    }

    /// The nearest directory that has a rule about `path` decides.
    fn is_ignored(&self, path: &str, name: &str, is_directory: bool) -> bool {
        let within = |level: &Level| {
            level
                .rules
                .verdict(&path[level.path_length..], name, is_directory)
        };
        let above = |(way, rules): &(String, Rules)| {
            rules.verdict(&format!("{way}/{path}"), name, is_directory)
        };
        let nearest = self.levels.iter().rev().find_map(within);
        nearest.or_else(|| self.above.iter().find_map(above)) == Some(true)
    }
}
