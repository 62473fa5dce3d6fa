//! Guests that ask for too much, against a running server. docs/security.md cites these tests.

mod commands;
mod computing;
mod filesystem;
mod guests;
mod loading;
mod network;
#[cfg(target_os = "linux")]
pub mod process;
#[cfg(target_os = "linux")]
mod releasing;
mod spares;
mod text;
mod transfers;
mod watched;

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

/// Whether this binary has a test of that name, or a module of that name with tests in it.
fn is_listed(citation: &str) -> bool {
    static LISTING: LazyLock<String> = LazyLock::new(|| {
        let listed = Command::new(env::current_exe().unwrap())
            .arg("--list")
            .output()
            .unwrap();
        String::from_utf8(listed.stdout).unwrap()
    });
    // A colon follows both a test's name and a module's.
    let start = format!("{}:", citation.trim_end_matches("::*"));
    LISTING.lines().any(|line| line.starts_with(&start))
}

/// Whether this binary or a crate's own file has this test: `limits::name` or `host/core/src/text.rs::name`.
fn is_a_test(citation: &str) -> bool {
    let (file, name) = citation.rsplit_once("::").unwrap();
    if !file.ends_with(".rs") {
        return is_listed(citation);
    }
    let source =
        fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(file)).unwrap_or_default();
    let lines: Vec<_> = source.lines().collect();
    lines.windows(2).any(|pair| {
        pair[0].contains("test]") && (name == "*" || pair[1].contains(&format!("fn {name}(")))
    })
}

#[test]
fn every_test_that_the_security_page_cites_exists() {
    let page = include_str!("../docs/security.md");
    let rows = page
        .lines()
        .filter(|line| line.starts_with("| ") && !line.ends_with("| Tests |"));
    let mut cited = Vec::new();
    for row in rows {
        let tests = row.trim_end_matches('|').rsplit('|').next().unwrap();
        assert!(tests.contains("::"), "no test is cited: {row}");
        cited.extend(tests.split('`').skip(1).step_by(2));
    }
    assert!(!cited.is_empty() && !is_a_test("containment::is_a_test"));
    cited.retain(|citation| !is_a_test(citation));
    assert_eq!(cited, [""; 0], "these are not tests");
}
