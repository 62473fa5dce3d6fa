//! `search_files` passes over many lines at a time, and has to find what it would find in each by itself.

use serde_json::json;

use super::{READ, project};
use crate::support::text_of;

/// Some 300 kB, so that it is read in several pieces. Rare lines fall at uneven places, and the last has no ending.
fn lines(is_ascii: bool) -> Vec<String> {
    let line = |number: usize| match number {
        _ if number.is_multiple_of(1_999) => format!("needle {number};"),
        _ if number.is_multiple_of(1_777) => String::new(),
        _ if number.is_multiple_of(2_333) => format!("a needle in line {number}"),
        _ if number.is_multiple_of(501) && !is_ascii => format!("café {number}"),
        _ => format!("hay and more hay, in line {number}"),
    };
    (0..=9_995).map(line).collect()
}

#[test]
fn every_pattern_finds_the_same_lines_whatever_the_file_is_like() {
    type Matches = fn(&str) -> bool;
    let patterns: [(&str, Matches); 8] = [
        ("needle", |line| line.contains("needle")),
        ("^needle", |line| line.starts_with("needle")),
        (";$", |line| line.ends_with(';')),
        ("^$", str::is_empty),
        (r"\Aa needle", |line| line.starts_with("a needle")),
        (r"\d;\z", |line| line.ends_with(';')),
        // In a block, these two could run from one line into another.
        ("needle[^;]*;", |line| line.starts_with("needle")),
        (r"\d\s+hay", |_| false),
    ];
    let project = project();
    let mut client = project.serve(&[&["--plugin", "builtin:files"], &READ[..]].concat());
    for (ending, is_ascii) in [("\n", true), ("\n", false), ("\r\n", true), ("\r", true)] {
        let lines = lines(is_ascii);
        project.write("a", lines.join(ending));
        for (pattern, matches) in patterns {
            for context in [0, 2] {
                let shown = |(at, line): (usize, &String)| {
                    let around =
                        &lines[at.saturating_sub(context)..lines.len().min(at + context + 1)];
                    let mark = if matches(line) { ':' } else { '-' };
                    (around.iter().any(|it| matches(it)))
                        .then(|| format!("a{mark}{}{mark}{line}", at + 1))
                };
                let wanted = Vec::from_iter(lines.iter().enumerate().filter_map(shown)).join("\n");
                let arguments = json!({"path": "a", "pattern": pattern, "context": context});
                assert_eq!(
                    text_of(&client.call("search_files", arguments)),
                    if wanted.is_empty() {
                        "No matches."
                    } else {
                        &wanted
                    },
                    "{pattern} with {ending:?}"
                );
            }
        }
    }
}
