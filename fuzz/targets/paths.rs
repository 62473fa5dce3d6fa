//! Path resolution, against the kernel's, and whether one list of paths covers another.
//!
//! The input chooses the targets of six links in a temporary directory, and the paths to look up. Only those six
//! links are ever written.
#![no_main]

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use arbitrary::{Result, Unstructured};
use tempfile::TempDir;
use toolcell_broker::files::{Kind, locate_on_disk, resolve_on_disk};
use toolcell_policy::{Access, PathEntry, PathList};

const LINKS: [&str; 6] = ["l0", "l1", "l2", "a/l0", "a/l1", "a/b/l2"];
const NAMES: [&str; 14] = [
    "a", "b", "file", "l0", "l1", "l2", "..", ".", "", "missing", "...", "chain1", "chain19",
    "chain39",
];

static TREE: LazyLock<TempDir> = LazyLock::new(|| {
    let tree = TempDir::new().unwrap();
    fs::create_dir_all(tree.path().join("a/b")).unwrap();
    for file in ["file", "a/file"] {
        fs::write(tree.path().join(file), "").unwrap();
    }
    // `chainN` takes N links to reach the top again, which tries the limit of 40 from both sides.
    symlink(".", tree.path().join("chain1")).unwrap();
    for length in 2..40 {
        let link = tree.path().join(format!("chain{length}"));
        symlink(format!("chain{}", length - 1), link).unwrap();
    }
    tree
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut input = Unstructured::new(data);
    _ = match input.arbitrary() {
        Ok(true) => resolve(&mut input),
        _ => cover(&mut input),
    };
});

fn path(input: &mut Unstructured, root: &Path) -> Result<PathBuf> {
    let mut path = if input.ratio(1, 4)? {
        root
    } else {
        Path::new(".")
    }
    .as_os_str()
    .to_owned();
    for _ in 0..input.int_in_range(0..=7)? {
        path.push("/");
        match input.int_in_range(0..=NAMES.len())? {
            index if index < NAMES.len() => path.push(NAMES[index]),
            _ => path.push("n".repeat(256)),
        }
    }
    Ok(path.into())
}

fn resolve(input: &mut Unstructured) -> Result<()> {
    let root = TREE.path().canonicalize().unwrap();
    for link in LINKS.map(|link| root.join(link)) {
        _ = fs::remove_file(&link);
        symlink(path(input, &root)?, link).unwrap();
    }
    for _ in 0..4 {
        let path = path(input, &root)?;
        let ours = resolve_on_disk(&root, &path);
        // A user's trailing slash is documented to make no difference.
        let whole = root.join(path.components().as_path());
        match fs::metadata(&whole) {
            Ok(kernels) => {
                let found = fs::symlink_metadata(&ours.real).unwrap();
                assert_eq!((found.dev(), found.ino()), (kernels.dev(), kernels.ino()));
                assert_eq!(ours.real.as_os_str(), ours.real.canonicalize().unwrap());
                let kind = if kernels.is_dir() {
                    Kind::Directory
                } else {
                    Kind::File
                };
                assert_eq!((ours.kind, ours.broken), (Some(kind), None), "{path:?}");
            }
            Err(error) => {
                assert_eq!(ours.kind, None, "{path:?}");
                match ours.broken {
                    Some(errno) => assert_eq!(Some(errno.raw_os_error()), error.raw_os_error()),
                    None => assert_eq!(error.kind(), std::io::ErrorKind::NotFound, "{path:?}"),
                }
            }
        }
        assert!(ours.links.iter().all(|link| link.is_symlink()));
        let located = locate_on_disk(&root, &path, Access::Read);
        assert_eq!(located.link.is_some(), whole.is_symlink(), "{path:?}");
        assert!(ours.kind.is_none() || located.real == ours.real, "{path:?}");
    }
    Ok(())
}

fn access_to_path(input: &mut Unstructured) -> Result<(Access, PathBuf)> {
    let names = [
        "a",
        "ab",
        "A",
        ".env",
        ".git",
        "config",
        "hooks",
        ".ssh",
        "toolcell.toml",
    ];
    let mut path = PathBuf::from(*input.choose(&["/p", "/"])?);
    for _ in 0..input.int_in_range(0..=4)? {
        path.push(input.choose(&names)?);
    }
    Ok((*input.choose(&[Access::Read, Access::Write])?, path))
}

fn list(input: &mut Unstructured) -> Result<PathList> {
    let entry = |(access, path)| PathEntry::new(access, path, &[], Path::new("/p"));
    (0..input.int_in_range(0..=4)?)
        .map(|_| access_to_path(input).map(entry))
        .collect()
}

fn cover(input: &mut Unstructured) -> Result<()> {
    let (wide, narrow) = (list(input)?, list(input)?);
    assert!(wide.covers_all(&wide));
    for entry in &wide.entries {
        assert!(wide.covers(entry, &wide.reads), "{entry:?} in {wide:?}");
    }
    if wide.covers_all(&narrow) {
        let (access, below) = access_to_path(input)?;
        for entry in wide.entries.iter().chain(&narrow.entries) {
            let deeper = entry.real.join(below.strip_prefix("/").unwrap());
            for path in [&entry.real, &deeper, &below] {
                let opens = |list: &PathList| list.opener(path, access).is_some();
                assert!(
                    !opens(&narrow) || opens(&wide),
                    "{access:?} {path:?}: {wide:?} > {narrow:?}"
                );
            }
        }
    }
    Ok(())
}
