//! `read_file`, `get_file_info` and `list_allowed_directories`.

use std::fs::File;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::{PNG, PNG_IN_BASE64, READ, any_digest, files, project, text};
use crate::support::{Outcome, Project, assert_contains, text_of};

#[track_caller]
fn read(project: &Project, arguments: Value) -> Outcome {
    files(project, &READ, "read_file", arguments)
}

#[test]
fn a_small_file_comes_back_byte_for_byte() {
    let project = project();
    let mut client = project.serve(&["--plugin", "builtin:files", "--allow-read", "."]);
    for contents in [
        "",
        "no newline",
        "\u{feff}caf\u{e9}\r\n\r\n",
        &"\n".repeat(35_000),
    ] {
        project.write("my caf\u{e9}.png", contents);
        assert_eq!(
            text_of(&client.call("read_file", json!({"path": "my caf\u{e9}.png"}))),
            contents
        );
    }
}

#[test]
fn only_granted_and_unprotected_files_are_read() {
    let project = project();
    for path in ["a.txt", ".env", "../outside/b.txt"] {
        project.write(path, "text");
    }
    project.link("inward", "a.txt");
    project.link("outward", "../outside/b.txt");
    for path in ["a.txt", "inward", &project.path("a.txt")] {
        assert_eq!(text(read(&project, json!({"path": path}))), "text");
    }
    read(&project, json!({"path": ".env"})).denied("protected");
    for path in ["../outside/b.txt", "outward"] {
        read(&project, json!({"path": path})).denied("not-granted");
    }
    let outside = json!({"path": "../outside/b.txt"});
    assert_eq!(
        text(files(
            &project,
            &["--allow-read", "../outside"],
            "read_file",
            outside
        )),
        "text"
    );
}

#[test]
fn line_ranges_count_from_either_end() {
    let project = project();
    project.write("a", "1\n2\n3\n4\n");
    let range = |start: i32, count: u32| {
        read(
            &project,
            json!({"path": "a", "start_line": start, "line_count": count}),
        )
    };
    assert_eq!(
        any_digest(text(range(2, 2))),
        "2\n3\n[Lines 2-3. Continue with start_line=4, digest=D.]"
    );
    assert_eq!(text(range(4, 1)), "4\n");
    assert_eq!(text(range(-2, 9)), "3\n4\n");
    assert_eq!(text(range(-9, 9)), "1\n2\n3\n4\n");
    assert_contains(
        &range(5, 1).error("failed"),
        &["start_line is 5", "ends at line 4"],
    );
    assert_contains(
        &range(1, 0).error("failed"),
        &["line_count must be at least 1"],
    );
}

#[test]
fn line_numbers_count_against_the_page() {
    let project = project();
    project.write("a", "\n".repeat(20_000) + "last");
    let numbered = |start: i32| {
        text(read(
            &project,
            json!({"path": "a", "start_line": start, "line_numbers": true}),
        ))
    };
    assert_eq!(numbered(-2), "20000\t\n20001\tlast");
    let page = numbered(1);
    assert!(page.starts_with("1\t\n2\t\n") && page.len() <= 36_000);
    assert_contains(
        &page,
        &["\n5000\t\n[Lines 1-5000. Continue with start_line=5001"],
    );
}

#[test]
fn following_the_notes_gives_the_whole_file() {
    let project = project();
    let contents = format!(
        "{}x{}\nend",
        "a short line\n".repeat(10_000),
        "\u{20ac}".repeat(80_000)
    );
    project.write("a", &contents);
    let (mut arguments, mut gathered) = (json!({"path": "a"}), String::new());
    for _ in 0..20 {
        let page = text(read(&project, arguments));
        let Some((body, note)) = page.split_once("\n[Line ").or(page.split_once("[Lines ")) else {
            assert!(gathered.len() > 300_000);
            assert!(gathered + &page == contents);
            return;
        };
        assert!(page.len() <= 36_000);
        gathered += body;
        arguments = json!({"path": "a"});
        for pair in note
            .split_once("Continue with ")
            .unwrap()
            .1
            .trim_end_matches(".]")
            .split(", ")
        {
            let (name, value) = pair.split_once('=').unwrap();
            arguments[name] = value.parse::<u64>().map_or(value.into(), Value::from);
        }
    }
    panic!("the pages never end");
}

#[test]
fn a_line_larger_than_the_memory_limit_is_passed_over() {
    let project = project();
    project.write("a", "x".repeat(24 << 20) + "\nlast");
    project.write(
        "toolcell.toml",
        "version = 1\n[plugins.files]\nsource = 'builtin:files'\nread = ['.']\nlimits = { memory = '8MiB' }\n",
    );
    assert_eq!(
        text(project.call("read_file", json!({"path": "a", "start_line": -1}))),
        "last"
    );
    assert!(
        any_digest(text(project.call("read_file", json!({"path": "a"}))))
            .ends_with("start_line=1, skip_bytes=35000, digest=D.]")
    );
}

#[test]
fn an_image_is_known_by_its_content() {
    let project = project();
    project.write("picture", PNG);
    assert_eq!(
        read(&project, json!({"path": "picture"})).json["content"],
        json!([{"type": "image", "data": PNG_IN_BASE64, "mimeType": "image/png"}])
    );
    project.write("notes", "GIF89a is a format");
    assert_eq!(
        read(&project, json!({"path": "notes"})).ok(),
        "GIF89a is a format"
    );
    project.write("moving", b"GIF89a\x01\0\x01\0");
    assert_eq!(
        read(&project, json!({"path": "moving"})).json["content"][0]["mimeType"],
        "image/gif"
    );
    project.write("large.png", [PNG, &vec![0; 3_000_000]].concat());
    assert_contains(
        &read(&project, json!({"path": "large.png"})).error("failed"),
        &["larger than 3000000"],
    );
}

#[test]
fn what_is_not_text_is_an_error_that_says_why() {
    let project = project();
    project.write("binary", b"a\0b");
    project.write("latin", b"fine\ncaf\xe9\n");
    project.write("wide", b"a\0b\0");
    project.mkdir("folder");
    for (path, reason) in [
        ("binary", "it is a binary file"),
        ("latin", "line 2 is not UTF-8"),
        (
            "wide",
            "it is a binary file, or UTF-16 with no byte order mark",
        ),
        ("folder", "it is a directory"),
        ("missing", "it does not exist"),
    ] {
        let message = read(&project, json!({"path": path})).error("failed");
        assert_contains(&message, &[&format!("cannot read {path}: {reason}")]);
    }
}

#[test]
fn file_info_describes_a_links_target() {
    let project = project();
    project.write("docs/a", "12345");
    project.link("link", "docs/a");
    let time = SystemTime::UNIX_EPOCH + Duration::from_secs(86_400);
    File::open(project.path("docs/a"))
        .unwrap()
        .set_modified(time)
        .unwrap();
    let info = |path: &str| files(&project, &READ, "get_file_info", json!({"path": path}));
    assert_contains(
        &text(info("link")),
        &["path: docs/a\ntype: file\nsize: 5 bytes\nmodified: 1970-01-02T00:00:00Z"],
    );
    assert_contains(&text(info(".")), &["path: .\ntype: directory\n"]);
    info("../outside").denied("not-granted");
}

#[test]
fn allowed_directories_are_the_grant() {
    let project = project();
    let allowed = |grants: &[&str]| {
        text(files(
            &project,
            grants,
            "list_allowed_directories",
            json!({}),
        ))
    };
    assert_eq!(
        allowed(&["--allow-read", ".", "--allow-write", "out"]),
        format!("project: {}\nread: .\nread and write: out", project.root)
    );
    assert_contains(&allowed(&[]), &["No path is allowed"]);
    let tools = project
        .serve(&["--plugin", "builtin:files", "--allow-write", "."])
        .tools();
    let hints =
        |name: &str| &tools.iter().find(|tool| tool["name"] == name).unwrap()["annotations"];
    assert_eq!(hints("list_allowed_directories")["destructiveHint"], false);
    assert_eq!(hints("write_file")["destructiveHint"], true);
}

#[test]
fn every_tool_ends_a_line_at_lf_crlf_or_cr() {
    let project = project();
    project.write("a", "1\r2\r\n3\n\r5\r");
    let line = |start: i32| {
        text(read(
            &project,
            json!({"path": "a", "start_line": start, "line_count": 1}),
        ))
    };
    assert_eq!(
        any_digest(line(2)),
        "2\r\n[Lines 2-2. Continue with start_line=3, digest=D.]"
    );
    assert_eq!([line(5), line(-1)], ["5\r", "5\r"]);
    let found = text(files(
        &project,
        &READ,
        "search_files",
        json!({"path": "a", "pattern": "^\\d$"}),
    ));
    assert_eq!(found, "a:1:1\na:2:2\na:3:3\na:5:5");

    // The CRLF lies across the end of a page, and then across two reads.
    for length in [34_999, (128 << 10) - 1] {
        project.write("a", "x".repeat(length) + "\r\nlast");
        assert_eq!(line(2), "last");
        assert_contains(&line(1), &["x\n[Line 1 is cut."]);
    }
}
