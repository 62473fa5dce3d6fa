//! No file is read past its limit.

use std::fs::File;

use serde_json::json;

use super::{answering, with_guest};
use crate::support::{Project, assert_contains};

/// Makes a file far larger than memory. It takes no room on the disk.
fn inflate(path: &str) {
    let file = File::options().append(true).open(path).unwrap();
    file.set_len(1 << 40).unwrap();
}

#[test]
fn an_enormous_file_of_the_project_is_refused_unread() {
    for (file, cause) in [
        (
            "toolcell.toml",
            "toolcell.toml is larger than the limit of 4 MiB",
        ),
        ("toolcell.lock", "at most 64 MiB"),
        ("ca.pem", "at most 4 MiB"),
    ] {
        let project = Project::with("echo", "[network]\nca-file = 'ca.pem'");
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        project.write("ca.pem", identity.cert.pem());
        project.tools();
        inflate(&project.path(file));
        assert_contains(&project.run(&["tool:list"]).refused(), &[cause]);
    }
}

#[test]
fn enormous_approvals_are_refused_with_the_remedy() {
    let project = Project::with("echo", "read = ['../outside']");
    project.run(&["policy:trust", "--yes"]).success();
    project.tools();
    let files = project.files_under("../toolcell-home/data/approvals");
    inflate(files.iter().find(|path| path.ends_with(".json")).unwrap());
    assert_contains(
        &project.run(&["tool:list"]).refused(),
        &["at most 64", "delete it"],
    );
}

#[test]
fn an_enormous_key_copy_or_cache_entry_is_made_again() {
    let project = with_guest(&answering(1, 0), "");
    assert_eq!(project.call("run", json!({})).ok(), 1);
    let mut files = project.files_under("../toolcell-home/cache");
    files.extend(project.files_under("../toolcell-home/data/plugins"));
    files.push(project.beside("toolcell-home/data/cache.key"));
    for path in files {
        inflate(&path);
        assert_eq!(project.call("run", json!({})).ok(), 1, "{path}");
    }
}
