//! The built-in plugins beyond files and fetch.

mod external;
mod memory;
mod sqlite;
mod time;

use std::collections::BTreeSet;
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::support::{Outcome, Project, assert_contains};

/// Makes `builtin:NAME` the project's one plugin, with `table` as the rest of its table.
fn configure(project: &Project, name: &'static str, table: &str) {
    static COMPILED: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let source = format!("builtin:{name}");
    // The lock is held meanwhile, so that the tests do not each compile the plugin.
    let mut compiled = COMPILED.lock().unwrap();
    if compiled.insert(name) {
        Project::new().run(&["tool:list", "--plugin", &source]);
    }
    project.write(
        "toolcell.toml",
        format!("version = 1\n[plugins.{name}]\nsource = '{source}'\n{table}\n"),
    );
}

fn project_with(name: &'static str, table: &str) -> Project {
    let project = Project::new().trusted();
    configure(&project, name, table);
    project
}

/// Expects a text result that met no refusal on its way.
#[track_caller]
fn text(outcome: Outcome) -> String {
    let output = outcome.ok();
    assert_eq!(outcome.json["denials"], json!([]));
    output.as_str().unwrap().into()
}

/// The offset and the digest in a note on the next page.
fn next_page(note: &str) -> Option<(u64, String)> {
    let (offset, digest) = note
        .rsplit_once("Continue with offset=")?
        .1
        .split_once(", digest=")?;
    Some((
        offset.parse().unwrap(),
        digest.trim_end_matches(['.', ']']).into(),
    ))
}

/// Follows the notes to the last page. Gives the whole text, and how many pages it took.
#[track_caller]
fn all_pages(project: &Project, tool: &str, mut arguments: Value) -> (String, usize) {
    let mut whole = String::new();
    for count in 1..100 {
        let page = text(project.call(tool, arguments.clone()));
        assert!(page.len() <= 36_000, "{} bytes", page.len());
        let (body, note) = page.rsplit_once('\n').unwrap_or_default();
        let Some((offset, digest)) = next_page(note) else {
            return (whole + &page, count);
        };
        whole += body;
        whole += if note.contains("is cut") { "" } else { "\n" };
        (arguments["offset"], arguments["digest"]) = (offset.into(), digest.into());
    }
    panic!("the pages do not end");
}

#[test]
fn the_shelf_is_listed_and_offered_and_each_of_its_commands_works() {
    let project = Project::new();
    project.mkdir(".git/objects");
    let offered = project.run(&["init"]).success().stderr;
    let listed = project.run(&["plugin:list", "--builtin"]).success().stdout;
    assert_contains(&offered, &[&listed]);
    let shelf = project
        .run(&["plugin:list", "--builtin", "--json"])
        .success()
        .json();
    for builtin in shelf.as_array().unwrap() {
        let command = builtin["add"].as_str().unwrap();
        assert_contains(
            &listed,
            &[command, builtin["description"].as_str().unwrap()],
        );
        let words = shlex::split(command).unwrap();
        let words = Vec::from_iter(words[1..].iter().map(String::as_str).chain(["--yes"]));
        project.run(&words).success();
    }
    let tools = project.run(&["tool:list", "--json"]).success();
    assert_contains(
        &tools.tool_names().join(" "),
        &[
            "git_blame git_diff git_log git_show git_status",
            "sqlite_query sqlite_schema",
            "read_document",
            "convert_time",
            "recall",
        ],
    );
    let changing = tools
        .tools()
        .into_iter()
        .filter(|tool| tool["read_only"] == false);
    assert_eq!(
        Value::from_iter(changing.map(|tool| tool["name"].clone())),
        json!(["remember", "forget", "run_script"])
    );
    project.call("remember", json!({"text": "a"})).ok();
}

#[test]
fn read_file_names_the_plugin_that_reads_a_document_or_a_database() {
    let project = project_with("files", "read = ['.']");
    for (name, start, plugin) in [
        ("a.pdf", "%PDF-1.4\n", "builtin:documents"),
        ("a.DOCX", "PK\x03\x04\0", "builtin:documents"),
        ("a.db", "SQLite format 3\0", "builtin:sqlite"),
    ] {
        project.write(name, start);
        assert_contains(
            &project
                .call("read_file", json!({"path": name}))
                .error("failed"),
            &[plugin],
        );
    }
    project.write("notes.pdf", "only text");
    assert_eq!(
        text(project.call("read_file", json!({"path": "notes.pdf"}))),
        "only text"
    );
}
