//! A run does not overwrite what another program has changed since the run read it.

use serde_json::json;

use super::script::{Script, calls, says};
use crate::support::{Project, Server, assert_contains};

#[test]
fn a_file_that_changed_since_it_was_read_has_to_be_read_again() {
    let project = Project::new();
    project.write("a", "one");
    let path = project.path("a");
    let editor = Server::answering(move |_, stream| {
        std::fs::write(&path, "one, and a paragraph")?;
        stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
    });
    let read = || calls([("read_file", json!({"path": "a"}))]);
    let write = || calls([("write_file", json!({"path": "a", "content": "mine"}))]);
    let edit_elsewhere = calls([("fetch_url", json!({"url": editor.url("/")}))]);
    let script = Script::start([
        read(),
        edit_elsewhere,
        write(),
        read(),
        write(),
        says("Done."),
    ]);
    let files = ["--plugin", "builtin:files", "--allow-write", "."];
    let fetch = ["--plugin", "builtin:fetch", "--allow-http", &editor.url("")];
    script
        .run(&project, &[&["Go."][..], &files, &fetch].concat())
        .success();
    let results = script.results();
    assert_contains(&results[2], &["conflict", "read the file again"]);
    assert_eq!(
        [&*results[3], &project.read("a")],
        ["one, and a paragraph", "mine"]
    );
}
