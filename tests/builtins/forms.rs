//! Encodings, byte order marks and line endings.

use std::fs;

use serde_json::{Value, json};

use super::{WRITE, files, project, text};
use crate::support::{Outcome, Project, assert_contains};

#[track_caller]
fn on_a(project: &Project, tool: &str, mut arguments: Value) -> Outcome {
    arguments["path"] = "a".into();
    files(project, &WRITE, tool, arguments)
}

fn bytes(project: &Project) -> Vec<u8> {
    fs::read(project.path("a")).unwrap()
}

#[test]
fn utf16_with_a_mark_is_read_searched_and_edited_and_stays_utf16() {
    let project = project();
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let wide = |text: &str| {
            Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes))
        };
        // The two halves of the last character lie in different reads.
        let filler = "x".repeat((64 << 10) - 12);
        project.write("a", wide(&format!("caf\u{e9}\r\n{filler}\r\nab\u{1f600}")));
        assert!(
            text(on_a(&project, "read_file", json!({"line_count": 1})))
                .starts_with("caf\u{e9}\r\n[Lines 1-1.")
        );
        assert_eq!(
            text(on_a(&project, "read_file", json!({"start_line": -1}))),
            "ab\u{1f600}"
        );
        assert_eq!(
            text(on_a(
                &project,
                "search_files",
                json!({"pattern": "^caf\u{e9}$"})
            )),
            "a:1:caf\u{e9}"
        );
        text(on_a(
            &project,
            "edit_file",
            json!({"edits": [{"old_text": "caf\u{e9}", "new_text": "t\n\u{e9}"}]}),
        ));
        text(on_a(
            &project,
            "replace_in_files",
            json!({"pattern": "x+", "replacement": "y"}),
        ));
        assert_eq!(bytes(&project), wide("t\r\n\u{e9}\r\ny\r\nab\u{1f600}"));
        text(on_a(&project, "write_file", json!({"content": "new\n"})));
        assert_eq!(bytes(&project), wide("new\r\n"));
    }
}

#[test]
fn any_other_encoding_is_named_and_never_guessed() {
    let project = project();
    project.write("a", b"\x93\x8c\x8b\x9e\n");
    assert_contains(
        &on_a(&project, "read_file", json!({})).error("failed"),
        &["`encoding`"],
    );
    assert_eq!(
        text(on_a(
            &project,
            "read_file",
            json!({"encoding": "Shift-JIS"})
        )),
        "\u{6771}\u{4eac}\n"
    );
    let found = on_a(
        &project,
        "search_files",
        json!({"pattern": "\u{4eac}", "encoding": "sjis"}),
    );
    assert_eq!(text(found), "a:1:\u{6771}\u{4eac}");
    let edit = |new: &str| {
        on_a(
            &project,
            "edit_file",
            json!({"edits": [{"old_text": "\u{6771}", "new_text": new}], "encoding": "shift_jis"}),
        )
    };
    assert_contains(&edit("\u{1f600}").error("failed"), &["Shift_JIS has no"]);
    text(edit("x"));
    assert_eq!(bytes(&project), b"x\x8b\x9e\n");
    // The last character has another spelling, which an encoder would choose.
    project.write("a", b"\x93\x8c\x87\x90");
    assert_contains(&edit("x").error("failed"), &["would change other bytes"]);
    project.write("a", b"\x93");
    let cut = on_a(&project, "read_file", json!({"encoding": "shift_jis"}));
    assert_contains(&cut.error("failed"), &["line 1 is not Shift_JIS"]);
    assert_contains(
        &on_a(&project, "read_file", json!({"encoding": "klingon"})).error("failed"),
        &["not known"],
    );
}

#[test]
fn a_replaced_file_keeps_its_form_or_the_result_says_what_changed() {
    let project = project();
    for (before, content, encoding, after, note) in [
        (&b"a\r\nb\r\n"[..], "a\nc\n", "", &b"a\r\nc\r\n"[..], ""),
        (b"\xef\xbb\xbfa\n", "b\n", "", b"\xef\xbb\xbfb\n", ""),
        (
            b"\xef\xbb\xbfa\n",
            "\u{feff}b\n",
            "",
            b"\xef\xbb\xbfb\n",
            "",
        ),
        (
            b"a\n",
            "b\r\n",
            "",
            b"b\r\n",
            " Its line endings were LF, and are now CRLF.",
        ),
        (
            b"a\r\nb\n",
            "c\n",
            "",
            b"c\n",
            " Its line endings were mixed, and are now LF.",
        ),
        (
            b"\xe9\n",
            "\u{e9}\n",
            "",
            b"\xc3\xa9\n",
            " It was not UTF-8, and now is.",
        ),
        (b"\xe9\n", "\u{e8}\n", "latin_1", b"\xe8\n", ""),
        (
            b"\xef\xbb\xbfa\r\n",
            "b\n",
            "utf-8",
            b"b\n",
            " Its byte order mark is gone. Its line endings were CRLF, and are now LF.",
        ),
    ] {
        project.write("a", before);
        let result = text(on_a(
            &project,
            "write_file",
            json!({"content": content, "encoding": encoding}),
        ));
        assert_eq!(
            result,
            format!(
                "Replaced a ({} bytes; it had {}).{note}",
                after.len(),
                before.len()
            )
        );
        assert_eq!(bytes(&project), after);
    }
}
