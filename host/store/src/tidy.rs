//! Removes from the data and the cache what nothing needs any more, about once a day.
//!
//! All of a user's projects and processes share these directories. So a component stays while a known lock file pins
//! it, while a process that has used it lives, and for a week after its last use. Whatever is in doubt stays too.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use toolcell_config::FILE_NAME;

use crate::history::{self, History};
use crate::uses::{self, DAY, KnownProject, age};
use crate::{Approvals, Home, Lock, cache, files, plugins};

const WEEK: Duration = DAY.saturating_mul(7);
/// The file whose time is that of the last tidying.
const STAMP: &str = "uses/v1/tidied";
/// The directories of the data in which files are replaced, and so in which a killed process can leave a draft.
const REPLACED_IN: [&str; 5] = [
    "",
    "approvals",
    "sources/v1",
    plugins::DIRECTORY,
    uses::PROJECTS,
];
const DRAFT_PREFIX: &str = ".tmp";
const DIGEST_CHARS: usize = 64;

/// The releases of toolcell whose processes use a component.
#[derive(PartialEq)]
enum Releases {
    OnlyThis,
    Others,
}

/// Whether [`run`] should be called now. Usually this costs one `stat`.
pub fn is_due(home: &Home) -> bool {
    let stamp = home.data.join(STAMP);
    match age(&stamp) {
        Some(age) => age > DAY && uses::touch(&stamp),
        // The first day begins once a component has been stored.
        None => {
            if stamp.parent().is_some_and(Path::exists) {
                uses::touch(&stamp);
            }
            false
        }
    }
}

/// Tidies up. It waits for nobody, and nobody waits for it. What it cannot remove is left for the next time.
pub fn run(home: &Home) {
    remove_leftovers(home);
    // A project that is no longer used has nobody else to end what its history keeps.
    for history in entries(&home.data.join(history::DIRECTORY)).map(History::at) {
        let _ = history.expire(None).and_then(|()| history.remove_strays());
    }
    let (Ok(running), Ok(pinned)) = (used_by_processes(home), pinned(home)) else {
        return;
    };
    let stored = home.data.join(plugins::DIRECTORY);
    let copy_of = |digest: &str| stored.join(format!("{digest}.wasm"));
    // A copy with no such record is from a release that kept none, so an unknown project may pin it.
    for last_used in entries(&home.data.join(uses::LAST_USED)) {
        let digest = name_of(&last_used);
        let is_needed = running.contains_key(digest) || pinned.contains(digest);
        if !is_needed && is_older(&last_used, WEEK) {
            remove(&copy_of(digest));
            if !copy_of(digest).exists() {
                remove(&last_used);
            }
        }
    }
    let cache = home.cache.join(cache::DIRECTORY);
    for kind in [cache::CODE, cache::DESCRIPTIONS] {
        for (digest, mut versions) in by_digest(&cache.join(kind)) {
            if running.get(&digest) == Some(&Releases::Others) {
                continue;
            }
            // Each release and kind of CPU makes its own entry. The newest is most likely the one in use.
            versions.sort_by_cached_key(|version| age(version));
            let kept = usize::from(running.contains_key(&digest) || copy_of(&digest).exists());
            (versions.iter().skip(kept))
                .filter(|version| is_older(version, WEEK))
                .for_each(|version| remove(version));
        }
    }
    for seal in entries(&cache.join(cache::CODE)) {
        if has_extension(&seal, cache::SEAL) && !seal.with_extension("").exists() {
            remove(&seal);
        }
    }
    entries(&cache.join(cache::DIGESTS))
        .filter(|memo| is_older(memo, WEEK))
        .for_each(|memo| remove(&memo));
}

/// Removes old drafts, and old lock files that nobody holds.
fn remove_leftovers(home: &Home) {
    let in_cache = || entries(&home.cache.join(cache::DIRECTORY));
    let in_data = REPLACED_IN.iter().map(|name| home.data.join(name));
    let by_key = entries(&home.data.join("verified/v1"));
    (in_data.chain(by_key).chain(in_cache()))
        .flat_map(|directory| entries(&directory))
        .filter(|path| name_of(path).starts_with(DRAFT_PREFIX) && is_older(path, DAY))
        .for_each(|draft| remove(&draft));

    let beside_their_files = (in_cache().chain([home.data.join("approvals")]))
        .flat_map(|directory| entries(&directory))
        .filter(|path| has_extension(path, "lock") || has_extension(path, "edit"));
    for path in beside_their_files.chain(entries(&home.data.join("locks"))) {
        // Whoever has opened it meanwhile finds it gone once they have the lock, and makes a new one.
        if is_older(&path, DAY)
            && let Ok(Some(_held)) = files::lock_within(&path, Duration::ZERO)
        {
            remove(&path);
        }
    }
}

/// The digests that living processes have used. It removes the records of the others.
fn used_by_processes(home: &Home) -> io::Result<HashMap<String, Releases>> {
    let mut digests = HashMap::new();
    for record in every_entry(&home.data.join(uses::PROCESSES))? {
        // A new record may not be locked yet.
        if is_older(&record, DAY) && File::open(&record)?.try_lock().is_ok() {
            remove(&record);
            continue;
        }
        let bytes = match files::read_at_most(&record, uses::MAX_RECORD_BYTES) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            bytes => bytes?,
        };
        let lines = String::from_utf8_lossy(&bytes);
        for (release, digest) in lines.lines().filter_map(|line| line.split_once(' ')) {
            let releases = digests
                .entry(digest.to_owned())
                .or_insert(Releases::OnlyThis);
            if release != uses::RELEASE {
                *releases = Releases::Others;
            }
        }
    }
    Ok(digests)
}

/// The digests that the known projects pin.
fn pinned(home: &Home) -> io::Result<HashSet<String>> {
    let pins_in = |root: &Path| {
        let lock = Lock::load(root).ok()?;
        let pins = lock.plugins.into_values().map(|pin| pin.digest.hex());
        root.join(FILE_NAME).exists().then_some(pins)
    };
    let mut digests = HashSet::new();
    for record in every_entry(&home.data.join(uses::PROJECTS))? {
        if name_of(&record).starts_with(DRAFT_PREFIX) {
            continue;
        }
        // The project's next run writes a damaged record again.
        let project = KnownProject::read(&record).ok_or(io::ErrorKind::InvalidData)?;
        match pins_in(&project.root) {
            Some(pins) => digests.extend(pins),
            None if project.downloads.is_empty() => remove(&record),
            // The project may have moved, or its disk may not be mounted, and a download may not be had again.
            None => digests.extend(project.downloads),
        }
    }
    // A project that has not been run since these records were first kept is known by its approvals.
    let approved = entries(&home.data.join("approvals"))
        .filter(|file| has_extension(file, "json"))
        .filter_map(|file| Approvals::project_of(&file));
    digests.extend(approved.filter_map(|root| pins_in(&root)).flatten());
    Ok(digests)
}

/// The cache's entries in `directory`, by the component whose digest their names start with.
fn by_digest(directory: &Path) -> HashMap<String, Vec<PathBuf>> {
    let mut found = HashMap::<_, Vec<_>>::new();
    for path in entries(directory) {
        let is_entry = !has_extension(&path, cache::SEAL) && !has_extension(&path, "lock");
        if let Some(digest) = name_of(&path).get(..DIGEST_CHARS).filter(|_| is_entry) {
            found.entry(digest.to_owned()).or_default().push(path);
        }
    }
    found
}

fn every_entry(directory: &Path) -> io::Result<Vec<PathBuf>> {
    match fs::read_dir(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        listed => listed?.map(|entry| Ok(entry?.path())).collect(),
    }
}

/// As [`every_entry`], where it does no harm to miss some.
fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    every_entry(directory).unwrap_or_default().into_iter()
}

fn name_of(path: &Path) -> &str {
    let name = path.file_name().and_then(|name| name.to_str());
    name.unwrap_or_default()
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own == extension)
}

fn is_older(path: &Path, limit: Duration) -> bool {
    age(path).is_some_and(|age| age > limit)
}

fn remove(path: &Path) {
    let _ = fs::remove_file(path);
}
