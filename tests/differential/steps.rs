//! The tree that each sequence starts from, and random steps over its names.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};

/// The times that steps set are below this, and so can be told from the clock's.
pub const LATEST_SET_TIME: u64 = 1000;

/// Whether this is one of the project's own files, which no step names.
pub fn is_toolcells(path: &Path) -> bool {
    path.extension().is_some()
}

/// Puts the first tree back under `root`. Its one absolute link leads into `project`.
pub fn reset(root: &Path, project: &Path) {
    for path in root.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        if !is_toolcells(&path) {
            fs::remove_file(&path)
                .or_else(|_| fs::remove_dir_all(&path))
                .unwrap();
        }
    }
    for directory in ["a/b", "b/a"] {
        fs::create_dir_all(root.join(directory)).unwrap();
    }
    for file in ["f", "g", "a/f", "a/b/f", "b/g"] {
        fs::write(root.join(file), format!("The file {file}")).unwrap();
    }
    for (link, target) in [
        ("l", "a"),
        ("m", "f"),
        ("b/l", "../a/f"),
        ("b/m", "n"),
        ("b/f", "f"),
    ] {
        symlink(target, root.join(link)).unwrap();
    }
    symlink(project.join("g"), root.join("b/b")).unwrap();
}

fn path() -> impl Strategy<Value = String> {
    let directory = prop_oneof![
        8 => select(&["", "", "a/", "b/"][..]),
        3 => select(&["n/", "l/", "a/b/", "b/a/"][..]),
        1 => select(&["./", "../", "a/../", "l/../", "a//", "f/", "m/", "/"][..]),
    ];
    let name = prop_oneof![
        40 => select(&["a", "b", "f", "f", "g", "n", "n"][..]).prop_map(String::from),
        8 => select(&["l", "m"][..]).prop_map(String::from),
        6 => select(&[".", "..", "", "a/", "f/", "n/", "l/", "m/"][..]).prop_map(String::from),
        1 => select(vec!["x".repeat(255), "x".repeat(256), "nul\0".into()]),
    ];
    (directory, name).prop_map(|(directory, name)| format!("{directory}{name}"))
}

fn mode() -> impl Strategy<Value = Vec<&'static str>> {
    let flags = vec![
        "read",
        "write",
        "mutate-directory",
        "create",
        "directory",
        "exclusive",
        "truncate",
        "no-follow",
        "file-integrity-sync",
    ];
    prop_oneof![
        3 => Just(vec!["read"]),
        2 => Just(vec!["read", "write"]),
        2 => Just(vec!["read", "write", "create"]),
        1 => Just(vec!["write", "create", "truncate"]),
        1 => Just(vec!["write", "create", "exclusive"]),
        3 => subsequence(flags, 0..4),
    ]
}

fn step<T: serde::Serialize + std::fmt::Debug>(
    names: &'static [&'static str],
    payload: impl Strategy<Value = T>,
) -> impl Strategy<Value = Value> {
    (select(names), payload).prop_map(|(name, payload)| json!({name: payload}))
}

fn on_path() -> impl Strategy<Value = Value> {
    prop_oneof![
        16 => step(&["open-at"], (path(), mode())),
        10 => step(&["create-directory-at", "remove-directory-at", "unlink-file-at"], path()),
        8 => step(&["rename-at"], (path(), path())),
        6 => step(&["stat-at", "lstat-at", "readlink-at", "metadata-hash-at"], path()),
        2 => step(&["set-times-at"], (path(), 0..LATEST_SET_TIME)),
        1 => step(&["link-at", "symlink-at"], (select(&["f", "n"][..]), path())),
    ]
}

fn on_handle() -> impl Strategy<Value = Value> {
    prop_oneof![
        5 => select(&["stat", "stat", "read-directory", "read-directory", "sync"][..]).prop_map(Value::from),
        4 => step(&["read", "read-via-stream"], (0..12, select(&[0, 3, 100, 100][..]))),
        4 => step(&["write", "write-via-stream", "write-zeroes"], (0..20, 0..6)),
        2 => step(&["append-via-stream", "set-size"], 0..20),
        1 => step(&["set-times"], 0..LATEST_SET_TIME),
        1 => step(&["splice-from"], (0..8, 1..8)),
    ]
}

/// Most paths start at the preopen, since the current handle is often a file.
pub fn sequence() -> impl Strategy<Value = Vec<Value>> {
    let group = prop_oneof![
        5 => on_path().prop_map(|step| vec![json!({"select": 0}), step]),
        2 => (0..8, on_path()).prop_map(|(handle, step)| vec![json!({"select": handle}), step]),
        4 => (1..8, on_handle()).prop_map(|(handle, step)| vec![json!({"select": handle}), step]),
        2 => on_handle().prop_map(|step| vec![step]),
    ];
    vec(group, 20..50).prop_map(|groups| groups.concat())
}
