//! `edit_file`'s diff of a file that is too long to compare at once.

use serde_json::json;

use super::{WRITE, files, project, text};

/// The diff that these edits give, and the file afterwards.
fn edited(before: &str, edits: &[(&str, &str)]) -> (String, String) {
    let project = project();
    project.write("a", before);
    let edit =
        |(old, new): &(&str, &str)| json!({"old_text": old, "new_text": new, "replace_all": true});
    let arguments = json!({"path": "a", "edits": Vec::from_iter(edits.iter().map(edit))});
    let diff = text(files(&project, &WRITE, "edit_file", arguments));
    (diff, project.read("a"))
}

/// Applies `diff`, and checks each line that it quotes.
fn patched(before: &str, diff: &str) -> String {
    let old = Vec::from_iter(before.split_inclusive('\n'));
    let (mut after, mut at) = (String::new(), 0);
    for (mark, line) in diff
        .split_inclusive('\n')
        .skip(2)
        .map(|line| line.split_at(1))
    {
        if mark == "@" {
            let first: usize = line[3..].split(',').next().unwrap().parse().unwrap();
            after += &old[at..first - 1].concat();
            at = first - 1;
        }
        if matches!(mark, " " | "-") {
            assert_eq!(line, old[at]);
            at += 1;
        }
        if matches!(mark, " " | "+") {
            after += line;
        }
    }
    after + &old[at..].concat()
}

fn blocks(name: &str, numbers: std::ops::Range<usize>) -> String {
    numbers
        .map(|number| format!("{name}({number});\n}}\n\n"))
        .collect()
}

#[test]
fn changes_all_over_a_long_file_show_just_their_own_lines() {
    let before = blocks("old", 0..20_000);
    let (removed, added) = (blocks("old", 1101..1599), blocks("added", 0..400));
    let (diff, after) = edited(
        &before,
        &[
            (&removed, ""),
            ("old(9001);\n", &format!("{added}old(9001);\n")),
            ("00);", "00, 1);"),
        ],
    );
    assert!(patched(&before, &diff) == after, "{diff}");
    let count = |mark| {
        diff.lines()
            .skip(2)
            .filter(|line| line.starts_with(mark))
            .count()
    };
    let replaced = after.matches("00, 1);").count() - added.matches("00);").count();
    assert_eq!(
        (count('-'), count('+')),
        (3 * 498 + replaced, 3 * 400 + replaced)
    );
}

#[test]
fn a_change_longer_than_what_is_compared_at_once_still_gives_a_true_diff() {
    let before = format!("first\n{}last\n", blocks("f", 0..600));
    let (diff, after) = edited(
        &before,
        &[("first\n", &"+\n".repeat(5000)), ("last", "end")],
    );
    assert!(patched(&before, &diff) == after, "{diff}");
}

#[test]
fn more_matches_than_a_page_shows_are_all_replaced() {
    let (diff, after) = edited(&blocks("old", 0..200_000), &[("old", "new")]);
    assert!(after == blocks("new", 0..200_000));
    let body = diff.splitn(4, '\n').last().unwrap();
    let shown = body.strip_suffix("\n[The diff is cut here.]\n").unwrap();
    let whole = String::from_iter(
        (0..9000).map(|number| format!("-old({number});\n+new({number});\n }}\n \n")),
    );
    assert!((34_000..=36_000).contains(&shown.len()) && whole.starts_with(shown));
}
