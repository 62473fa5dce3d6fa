//! Finds the links in and around a plugin's granted paths, so that a rule about a link's name can cover the
//! place that it leads to. It finds the other projects there too, so that what they close stays closed.
//!
//! The first file operation searches. Later ones look again only at directories that have changed, and no more
//! often than keeps that to about a hundredth of the time.

use std::collections::{HashMap, HashSet, VecDeque};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io};

use parking_lot::Mutex;
use toolcell_broker::files::resolve_on_disk;
use toolcell_config::FILE_NAME;
use toolcell_core::text;
use toolcell_policy::{Access, FindLinks, Links, OffLimits, holds_history, may_lead_to_protected};
use toolcell_store::files::read_at_most;

use crate::closed;
use crate::watch::Stamp;

/// Directories of installed packages. They are large, and their links are no credentials' names.
const NOT_SEARCHED: [&str; 3] = ["node_modules", "site-packages", "__pycache__"];
/// Build tools, such as Cargo, put this file in their output directory, which is not searched below its top.
const BUILD_OUTPUT_MARK: &str = "CACHEDIR.TAG";
const MAX_ENTRIES: usize = 200_000;
/// How far the search goes into the protected directories of the home and above the project.
const DEPTH_AROUND: usize = 4;
/// How long a search is taken to hold, for each directory and entry that it looked at.
const REST_PER_STEP: Duration = Duration::from_micros(400);
const MAX_REST: Duration = Duration::from_secs(2);
const MAX_GIT_FILE_BYTES: u64 = 4096;
const WRITABLE_BY_ALL: u32 = 0o002;

#[derive(Debug)]
pub struct LinkSearch {
    root: PathBuf,
    granted: Vec<PathBuf>,
    off_limits: Arc<OffLimits>,
    last: Mutex<Search>,
}

#[derive(Debug, Default)]
struct Search {
    holds_until: Option<Instant>,
    directories: HashMap<PathBuf, Listing>,
    /// The other projects' files, and how each stood when it was read.
    projects: Vec<(PathBuf, Option<Stamp>)>,
    links: Arc<Links>,
    was_cut_short: bool,
}

#[derive(Debug, Default)]
struct Listing {
    /// The directory's stamp, or None if it had changed so lately that another change might leave
    /// no trace.
    stamp: Option<Stamp>,
    entries: usize,
    directories: Vec<PathBuf>,
    links: Vec<PathBuf>,
    has_project: bool,
}

impl Listing {
    /// Whether a link may lead elsewhere, or a project be elsewhere, than `before` the directory changed. Saving a file
    /// does neither. A link may have been replaced under the same name.
    fn may_lead_elsewhere(&self, before: &Self) -> bool {
        !(self.links.is_empty() && before.links.is_empty())
            || self.has_project != before.has_project
            || self.directories != before.directories
    }
}

/// How much of a directory is searched.
#[derive(Clone, Copy, PartialEq)]
enum Extent {
    Whole,
    /// Only its protected names, down to so many levels.
    Protected(usize),
}

impl FindLinks for LinkSearch {
    fn links(&self) -> Arc<Links> {
        let mut last = self.last.lock();
        if last.holds_until.is_none_or(|until| until <= Instant::now()) {
            self.search(&mut last);
        }
        last.links.clone()
    }
}

impl LinkSearch {
    pub fn new(root: PathBuf, granted: Vec<PathBuf>, off_limits: Arc<OffLimits>) -> Self {
        Self {
            root,
            granted,
            off_limits,
            last: Mutex::default(),
        }
    }

    /// The directories where the search starts. The project and the grants come first, so that a
    /// directory that is also around them is searched whole.
    fn starts(&self) -> VecDeque<(PathBuf, Extent)> {
        let whole = [&self.root].into_iter().chain(
            self.granted
                .iter()
                .filter(|path| !path.starts_with(&self.root)),
        );
        let home = std::env::home_dir().map(|home| resolve_on_disk(&self.root, &home).real);
        let around = whole
            .clone()
            .flat_map(|top| top.ancestors().skip(1))
            .map(Path::to_owned)
            .chain(home);
        let around = around.filter(|place| !whole.clone().any(|top| place.starts_with(top)));
        let around = Vec::from_iter(around.map(|place| (place, Extent::Protected(DEPTH_AROUND))));
        whole
            .map(|top| (top.clone(), Extent::Whole))
            .chain(around)
            .collect()
    }

    fn search(&self, last: &mut Search) {
        let mut known = std::mem::take(&mut last.directories);
        let mut queue = self.starts();
        let mut seen = HashSet::new();
        let mut entries = 0;
        let mut steps = 0;
        let mut has_changed = false;
        while let Some((directory, extent)) = queue.pop_front() {
            if entries > MAX_ENTRIES {
                self.warn_once(last);
                break;
            }
            if !seen.insert(directory.clone()) {
                continue;
            }
            steps += 1;
            let Some(metadata) = fs::symlink_metadata(&directory)
                .ok()
                .filter(fs::Metadata::is_dir)
            else {
                continue;
            };
            // Another user's link in `/tmp` must not close this user's files.
            if extent != Extent::Whole && metadata.mode() & WRITABLE_BY_ALL != 0 {
                continue;
            }
            let stamp = Stamp::of(&metadata);
            let listing = match known.remove(&directory) {
                Some(listing) if listing.stamp == Some(stamp) => listing,
                before => {
                    let listing = self.list(&directory, extent, stamp);
                    steps += listing.entries / 10;
                    has_changed |= before.is_none_or(|before| listing.may_lead_elsewhere(&before));
                    listing
                }
            };
            entries += listing.entries;
            let below = match extent {
                Extent::Whole => Some(Extent::Whole),
                Extent::Protected(depth) => (depth > 1).then(|| Extent::Protected(depth - 1)),
            };
            queue.extend(
                listing
                    .directories
                    .iter()
                    .filter_map(|child| Some((child.clone(), below?))),
            );
            last.directories.insert(directory, listing);
        }
        steps += last.projects.len();
        let is_edited = |(file, stamp): &(PathBuf, Option<Stamp>)| {
            stamp.is_none() || settled_stamp(file) != *stamp
        };
        if has_changed || !known.is_empty() || last.projects.iter().any(is_edited) {
            steps += self.take_in(last);
        }
        let rest = REST_PER_STEP.saturating_mul(u32::try_from(steps).unwrap_or(u32::MAX));
        last.holds_until = Some(Instant::now() + rest.min(MAX_REST));
    }

    /// Lists one directory. One that this user cannot list counts as empty, as it is for the
    /// programs that follow its links.
    fn list(&self, directory: &Path, extent: Extent, stamp: Stamp) -> Listing {
        let mut listing = Listing {
            stamp: stamp.is_settled().then_some(stamp),
            ..Listing::default()
        };
        let is_outermost = extent == Extent::Protected(DEPTH_AROUND);
        let mut is_build_output = false;
        let listed = fs::read_dir(directory);
        // Any other failure, such as too many open files, may have passed by the next search.
        if (listed.as_ref()).is_err_and(|error| error.kind() != io::ErrorKind::PermissionDenied) {
            listing.stamp = None;
        }
        for entry in listed.into_iter().flatten().flatten().take(MAX_ENTRIES + 1) {
            listing.entries += 1;
            let (name, Ok(kind)) = (entry.file_name(), entry.file_type()) else {
                continue;
            };
            is_build_output |= name == BUILD_OUTPUT_MARK;
            listing.has_project |= extent == Extent::Whole && name == FILE_NAME;
            // A file named `.git` says where the repository is, and so is a link in all but kind.
            let is_link = kind.is_symlink() || (kind.is_file() && name == ".git");
            if !(is_link || kind.is_dir())
                || (is_outermost && !may_lead_to_protected(directory, Path::new(&name)))
            {
                continue;
            }
            let path = entry.path();
            if is_link {
                listing.links.push(path);
            } else if !NOT_SEARCHED.iter().any(|skipped| name == *skipped)
                && !holds_history(&path)
                && !self.off_limits.covers(&path, Access::Read)
                && !["/dev", "/sys"]
                    .iter()
                    .any(|system| path == Path::new(system))
            {
                listing.directories.push(path);
            }
        }
        if is_build_output && directory != self.root {
            listing.directories.clear();
        }
        listing
    }

    /// Follows the links and reads the projects in the directories that were listed. Gives how many those were.
    fn take_in(&self, last: &mut Search) -> usize {
        let mut links = Links::default();
        let mut count = 0;
        for link in last.directories.values().flat_map(|listing| &listing.links) {
            count += 1;
            let resolved = resolve_on_disk(
                &self.root,
                &git_directory(link).unwrap_or_else(|| link.clone()),
            );
            // A project may lie in a protected directory, and so also behind a link to one.
            let leads_to_project =
                self.root.starts_with(&resolved.real) && !link.starts_with(&self.root);
            if !leads_to_project && resolved.real != *link {
                links.add(link, resolved.real, resolved.links);
            }
        }
        let others = last
            .directories
            .iter()
            .filter(|(directory, listing)| listing.has_project && **directory != self.root);
        let files = others.map(|(directory, _)| directory.join(FILE_NAME));
        last.projects = files
            .map(|file| (file.clone(), settled_stamp(&file)))
            .collect();
        for (file, stamp) in &mut last.projects {
            let closed = links.closed_by_other_projects.get_or_insert_default();
            if !closed::add_nested_project(file, closed) {
                *stamp = None;
            }
        }
        last.links = Arc::new(links);
        count + last.projects.len()
    }

    fn warn_once(&self, last: &mut Search) {
        if !std::mem::replace(&mut last.was_cut_short, true) {
            tracing::warn!(
                "only the first {MAX_ENTRIES} entries in {} and its grants were searched for links, so a protected or denied link beyond them does not close its target; grant less",
                text::one_line(&self.root.to_string_lossy())
            );
        }
    }
}

fn settled_stamp(file: &Path) -> Option<Stamp> {
    fs::metadata(file)
        .ok()
        .as_ref()
        .map(Stamp::of)
        .filter(Stamp::is_settled)
}

/// Where a `.git` file points, if `file` is one.
fn git_directory(file: &Path) -> Option<PathBuf> {
    fs::symlink_metadata(file)
        .ok()
        .filter(fs::Metadata::is_file)?;
    let text = String::from_utf8(read_at_most(file, MAX_GIT_FILE_BYTES).ok()?).ok()?;
    Some(file.parent()?.join(text.strip_prefix("gitdir:")?.trim()))
}
