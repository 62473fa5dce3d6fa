//! The cache of compiled code and descriptions.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::thread;

use serde_json::json;

use crate::support::{Project, assert_contains};

const CACHE: &str = "../toolcell-home/cache";

#[track_caller]
fn assert_echoes(project: &Project) {
    assert_eq!(project.call("echo", json!({"text": "hi"})).ok(), "hi");
}

/// Each entry, with what changes when it is written again.
fn entries(project: &Project) -> Vec<(String, u64, i64, i64)> {
    let identify = |path: String| {
        let metadata = fs::metadata(&path).unwrap();
        (path, metadata.ino(), metadata.mtime(), metadata.mtime_nsec())
    };
    // Notes of a file's digest come and go with the clock.
    project.files_under(CACHE).into_iter().filter(|path| !path.contains("/digests/")).map(identify).collect()
}

#[test]
fn the_same_bytes_are_compiled_once_whatever_their_name() {
    let project = Project::with("echo", "").with_private_cache();
    assert_echoes(&project);
    let first = entries(&project);
    assert!(!first.is_empty());

    assert_echoes(&project);
    project.tools();
    project.install("echo", "copy.wasm");
    project.call_with("echo", json!({"text": ""}), &["--plugin", "copy.wasm"]).ok();
    assert_eq!(entries(&project), first);
}

#[test]
fn a_changed_file_is_not_served_from_the_cache() {
    let project = Project::with("echo", "pin = false");
    assert_echoes(&project);
    project.install("probe", "echo.wasm");
    assert_eq!(project.call("ping", json!({})).ok(), "pong");
    project.call("echo", json!({"text": "hi"})).error("unknown-tool");
}

#[test]
fn damaged_entries_are_rebuilt() {
    let project = Project::with("echo", "").with_private_cache();
    assert_echoes(&project);
    for path in project.files_under(CACHE) {
        let bytes = fs::read(&path).unwrap();
        fs::remove_file(&path).unwrap();
        fs::write(&path, &bytes[..bytes.len() / 2]).unwrap();
        assert_echoes(&project);
    }
    fs::remove_dir_all(project.path(CACHE)).unwrap();
    assert_echoes(&project);
}

#[test]
fn an_altered_description_is_not_believed() {
    let project = Project::with("echo", "").with_private_cache();
    let tools = project.tools();
    let mut altered = 0;
    for path in project.files_under(CACHE) {
        let mut bytes = fs::read(&path).unwrap();
        if let Some(start) = bytes.windows(6).position(|window| window == br#""text""#) {
            bytes[start + 1] = b'n';
            fs::remove_file(&path).unwrap();
            fs::write(&path, bytes).unwrap();
            altered += 1;
        }
    }
    assert!(altered > 0);
    assert_eq!(project.tools(), tools);
}

#[test]
fn processes_can_fill_one_cache_at_once() {
    let project = Project::with("echo", "").with_private_cache();
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| assert_echoes(&project));
        }
    });
    assert_echoes(&project);
}

#[test]
fn compiling_is_silent_without_a_terminal_and_stays_out_of_the_project() {
    let project = Project::new().with_private_cache();
    project.install("echo", "echo.wasm");
    let run = project.run(&["tool:call", "echo", "text=hi", "--plugin", "echo.wasm"]).success();
    assert_eq!((run.stdout.as_str(), run.stderr.as_str()), ("hi", ""));
    assert_eq!(project.files_under("."), [project.path("echo.wasm")]);
    assert_eq!(project.files_under("../home"), [""; 0]);
}

#[test]
fn a_terminal_shows_what_is_being_compiled() {
    let project = Project::with("echo", "").with_private_cache();
    let screen = || project.run_on_terminal(&["tool:call", "echo", "text=hi"], "").success().stdout;
    assert_contains(&screen(), &["Compiling echo", "hi"]);
    assert_eq!(screen(), "hi\r\n");
}

#[test]
fn compiling_has_a_deadline() {
    let project = Project::with("echo", "").with_private_cache();
    let hurried = project.finish(project.command(&["tool:list"]).env("TOOLCELL_COMPILE_TIMEOUT", "1ms"));
    assert_contains(&hurried.refused(), &["longer than 1ms", "TOOLCELL_COMPILE_TIMEOUT"]);
    assert_echoes(&project);
}
