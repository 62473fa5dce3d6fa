//! Pages of two versions are never joined.

use serde_json::{Value, json};

use super::{READ, files, project, text};
use crate::support::{Server, assert_contains};

/// `arguments`, with what the note at the end of `page` says to add.
#[track_caller]
fn continued(page: &str, mut arguments: Value) -> Value {
    for pair in page
        .split_once("Continue with ")
        .unwrap()
        .1
        .trim_end_matches(".]")
        .split(", ")
    {
        let (name, value) = pair.split_once('=').unwrap();
        arguments[name] = value.into();
    }
    arguments
}

#[test]
fn a_fetch_continues_only_if_the_earlier_text_is_the_same() {
    let fetch = |feed: &str, mut arguments: Value| {
        let site = Server::with_pages(&[("/", "200 OK", feed.as_bytes())]);
        arguments["url"] = site.url("/").into();
        project().call_with(
            "fetch_url",
            arguments,
            &["--plugin", "builtin:fetch", "--allow-http", &site.url("")],
        )
    };
    let second = continued(
        &text(fetch("\u{e9} 2 3 ", json!({"limit": 4}))),
        json!({"limit": 4}),
    );
    for changed in ["2 3 4 ", "2"] {
        assert_contains(
            &fetch(changed, second.clone()).error("failed"),
            &["has changed", "first page"],
        );
    }
    assert_eq!(text(fetch("\u{e9} 2 3 ", second.clone())), "3 ");
    let grown = "\u{e9} 2 3 4 5 ";
    let third = continued(&text(fetch(grown, second)), json!({}));
    assert_eq!(text(fetch(grown, third)), "5 ");
}

#[test]
fn a_file_or_a_list_continues_only_if_the_earlier_pages_are_the_same() {
    let project = project();
    let hold = |items: &[&str]| {
        project.write(
            "log",
            items
                .iter()
                .map(|item| format!("item{item}\n"))
                .collect::<String>(),
        );
        project.mkdir("items");
        std::fs::remove_dir_all(project.path("items")).unwrap();
        project.mkdir("items");
        items
            .iter()
            .for_each(|item| project.write(&format!("items/item{item}"), ""));
    };
    for (tool, first) in [
        ("read_file", json!({"path": "log", "line_count": 2})),
        (
            "search_files",
            json!({"path": "log", "pattern": "item", "limit": 2}),
        ),
        ("list_directory", json!({"path": "items", "limit": 2})),
        (
            "find_files",
            json!({"path": "items", "pattern": "*", "limit": 2}),
        ),
    ] {
        let call = |arguments: &Value| files(&project, &READ, tool, arguments.clone());
        hold(&["1", "2", "3"]);
        let second = continued(&text(call(&first)), first.clone());
        for changed in [&["2", "3", "4"][..], &["1"]] {
            hold(changed);
            assert_contains(
                &call(&second).error("failed"),
                &["has changed", "first page"],
            );
        }
        hold(&["1", "2", "3", "4", "5"]);
        let page = text(call(&second));
        assert_contains(&page, &["item3", "item4"]);
        assert!(
            text(call(&continued(&page, first)))
                .trim_end()
                .ends_with("item5"),
            "{tool}"
        );
    }
}
