//! Finds where a path really leads. It decides nothing, and reports what policy must look at.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use toolcell_policy::{Access, Located};

use super::disk::Disk;
use super::tree::{Kind, Tree};

const MAX_LINKS: usize = 40;
const MAX_STEPS: usize = 1024;

#[derive(Debug)]
pub struct Resolved {
    /// Where the path leads. If the walk broke, the names after that point are appended as they
    /// were written.
    pub real: PathBuf,
    /// What is at `real`, or None if nothing is.
    pub kind: Option<Kind>,
    /// The links that were followed.
    pub links: Vec<PathBuf>,
    /// The whole path as it stood at each of those links, before the link was followed.
    pub aliases: Vec<PathBuf>,
    /// The directories that the path itself left by `..`. Policy checks them too, since passing
    /// through one reveals that it exists.
    pub left: Vec<PathBuf>,
    /// Why the walk did not reach the last name.
    pub broken: Option<Errno>,
}

struct Step {
    name: OsString,
    from_link: bool,
}

/// Queues the names of `path`, last first. A trailing slash becomes `.`, which demands a directory.
fn queue(steps: &mut Vec<Step>, path: &Path, from_link: bool) {
    let names = path
        .as_os_str()
        .as_bytes()
        .split(|byte| *byte == b'/')
        .rev();
    let names = names
        .enumerate()
        .filter(|(from_end, name)| *from_end == 0 || !name.is_empty());
    let name = |name: &[u8]| {
        if name.is_empty() {
            ".".into()
        } else {
            std::ffi::OsStr::from_bytes(name).to_owned()
        }
    };
    steps.extend(names.map(|(_, bytes)| Step {
        name: name(bytes),
        from_link,
    }));
}

/// Resolves `path` from `base`, a real directory.
pub fn resolve(tree: &dyn Tree, base: &Path, path: &Path, follow_last: bool) -> Resolved {
    let real = if path.is_absolute() {
        "/".into()
    } else {
        base.to_owned()
    };
    let mut at = Resolved {
        real,
        kind: Some(Kind::Directory),
        links: Vec::new(),
        aliases: Vec::new(),
        left: Vec::new(),
        broken: None,
    };
    let mut steps = Vec::new();
    let mut taken = 0;
    queue(&mut steps, path, false);
    while let Some(step) = steps.pop() {
        taken += 1;
        if taken > MAX_STEPS || at.links.len() > MAX_LINKS {
            at.broken.get_or_insert(Errno::LOOP);
        }
        match at.kind {
            Some(Kind::Directory) => {}
            None => _ = at.broken.get_or_insert(Errno::NOENT),
            Some(_) => _ = at.broken.get_or_insert(Errno::NOTDIR),
        }
        if step.name == ".." {
            if !step.from_link && taken <= MAX_STEPS {
                at.left.push(at.real.clone());
            }
            at.real.pop();
        } else if step.name != "." {
            at.real.push(&step.name);
            if at.broken.is_none() {
                let follow = follow_last || !steps.is_empty();
                at.broken = enter(tree, &mut at, &mut steps, follow)
                    .err()
                    .map(|error| Errno::from_io_error(&error).unwrap_or(Errno::INVAL));
            }
        }
    }
    if at.broken.is_some() {
        at.kind = None;
    }
    at
}

/// An absolute `path` from the project's `root` on, if it lies below it. The root is real, so the walk can start there.
pub fn below_root<'a>(root: &Path, path: &'a Path) -> Option<&'a Path> {
    // This compares bytes, since `Path` would drop a slash at the end.
    let rest = (path.as_os_str().as_bytes()).strip_prefix(root.as_os_str().as_bytes())?;
    let rest = rest.strip_prefix(b"/")?;
    let is_name = rest.first().is_some_and(|first| *first != b'/');
    is_name.then(|| Path::new(std::ffi::OsStr::from_bytes(rest)))
}

/// Looks at the name that was just added to `at.real`. If it is a link to follow, queues its
/// target.
fn enter(
    tree: &dyn Tree,
    at: &mut Resolved,
    steps: &mut Vec<Step>,
    follow: bool,
) -> std::io::Result<()> {
    match tree.peek(&at.real) {
        Ok(Kind::Link) if follow => {
            let target = tree.read_link(&at.real)?;
            at.links.push(at.real.clone());
            at.aliases.extend(alias(&at.real, steps));
            at.real.pop();
            if target.is_absolute() {
                at.real = "/".into();
            }
            queue(steps, &target, true);
        }
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => at.kind = None,
        kind => at.kind = Some(kind?),
    }
    Ok(())
}

/// Joins `link` and the `steps` that remain. None if they lead back out of it by `..`.
fn alias(link: &Path, steps: &[Step]) -> Option<PathBuf> {
    let mut below = PathBuf::new();
    for step in steps.iter().rev().filter(|step| step.name != ".") {
        if step.name != ".." {
            below.push(&step.name);
        } else if !below.pop() {
            return None;
        }
    }
    Some(link.components().chain(below.components()).collect())
}

/// Resolves a path that the user wrote, as the shell would. A trailing slash makes no difference.
pub fn resolve_on_disk(base: &Path, path: &Path) -> Resolved {
    resolve(&Disk, base, path.components().as_path(), true)
}

/// Resolves a path as [`resolve_on_disk`] does, and adds the facts that policy needs to narrow a
/// call to it.
pub fn locate_on_disk(root: &Path, path: &Path, access: Access) -> Located {
    locate_in(&Disk, root, path, access)
}

pub fn locate_in(tree: &dyn Tree, root: &Path, path: &Path, access: Access) -> Located {
    let path = below_root(root, path).unwrap_or(path);
    let mut last = resolve(tree, root, path.components().as_path(), false);
    let mut aliases = std::mem::take(&mut last.aliases);
    let mut links = std::mem::take(&mut last.links);
    let (found, link) = match last.kind {
        Some(Kind::Link) => (resolve(tree, root, &last.real, true), Some(last.real)),
        _ => (last, None),
    };
    let changed_link = link.as_ref().filter(|_| access == Access::Write);
    if changed_link.is_none() {
        aliases.extend(found.aliases);
    }
    links.extend(found.links);
    let grantable = match (found.kind, changed_link) {
        (Some(_), None) => Some(found.real.clone()),
        _ => grantable(tree, changed_link.unwrap_or(&found.real), access).map(Path::to_owned),
    };
    Located {
        exists: found.kind.is_some(),
        is_dir: found.kind == Some(Kind::Directory),
        real: found.real,
        aliases,
        links,
        link,
        grantable,
    }
}

/// Whether `name` looks like a glob. A grant of such a name, with nothing there, is taken for a
/// mistake.
pub fn looks_like_pattern(name: &str) -> bool {
    name.contains(['*', '?', '\\'])
}

/// The nearest path that a grant could name: a read grant must exist, and a write grant's parent must.
pub fn grantable<'a>(tree: &dyn Tree, path: &'a Path, access: Access) -> Option<&'a Path> {
    let exists = |path: &Path| tree.peek(path).is_ok();
    match access {
        Access::Read => Some(path).filter(|path| exists(path)),
        Access::Write => path.ancestors().find(|path| match tree.peek(path) {
            // A grant of a link is one of its target.
            Ok(kind) => kind != Kind::Link,
            Err(_) => {
                path.parent().is_none_or(exists)
                    && !looks_like_pattern(&path.file_name().unwrap_or_default().to_string_lossy())
            }
        }),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn path(names: std::ops::Range<usize>) -> impl Strategy<Value = String> {
        let name = prop::sample::select(vec![
            "a", "b", "file", "l0", "l1", "l2", "..", ".", "", "missing",
        ]);
        prop::collection::vec(name, names).prop_map(|names| format!("./{}", names.join("/")))
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 128, ..Config::default() })]

        #[test]
        fn paths_lead_where_the_kernel_leads_them(
            links in prop::collection::vec((path(1..4), any::<bool>()), 6),
            paths in prop::collection::vec(path(1..6), 40),
        ) {
            let temp = tempfile::tempdir().unwrap();
            let root = temp.path().canonicalize().unwrap();
            std::fs::create_dir_all(root.join("a/b")).unwrap();
            std::fs::write(root.join("file"), "").unwrap();
            std::fs::write(root.join("a/file"), "").unwrap();
            for (index, (target, absolute)) in links.iter().enumerate() {
                let target = if *absolute { root.join(target) } else { target.into() };
                symlink(target, root.join(["", "a"][index / 3]).join(format!("l{}", index % 3))).unwrap();
            }
            for path in paths {
                let ours = resolve(&Disk, &root, Path::new(&path), true);
                match std::fs::metadata(root.join(&path)) {
                    Ok(found) => {
                        prop_assert_eq!(&ours.real, &root.join(&path).canonicalize().unwrap());
                        prop_assert_eq!(ours.kind, Some(if found.is_dir() { Kind::Directory } else { Kind::File }));
                    }
                    Err(error) => {
                        prop_assert_eq!(ours.kind, None);
                        prop_assert_eq!(Some(ours.broken.unwrap_or(Errno::NOENT)), Errno::from_io_error(&error));
                    }
                }
            }
        }
    }
}
