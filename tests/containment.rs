//! Guests that ask for too much, against a running server. docs/security.md cites these tests.

mod computing;
mod filesystem;
mod guests;
mod loading;
mod network;
#[cfg(target_os = "linux")]
pub mod process;
#[cfg(target_os = "linux")]
mod releasing;
mod text;
mod transfers;
mod watched;

use std::fs;
use std::path::Path;

/// Whether `tests/MODULE.rs` or a crate's own file has this test: `limits::name` or `host/core/src/text.rs::name`.
fn is_a_test(citation: &str) -> bool {
    let (place, name) = citation.rsplit_once("::").unwrap();
    let file =
        if place.ends_with(".rs") { place.into() } else { format!("tests/{}.rs", place.replace("::", "/")) };
    let source = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(file)).unwrap_or_default();
    let lines: Vec<_> = source.lines().collect();
    lines
        .windows(2)
        .any(|pair| pair[0].contains("test]") && (name == "*" || pair[1].contains(&format!("fn {name}("))))
}

#[test]
fn every_test_that_the_security_page_cites_exists() {
    let page = include_str!("../docs/security.md");
    let rows = page.lines().filter(|line| line.starts_with("| ") && !line.ends_with("| Tests |"));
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
