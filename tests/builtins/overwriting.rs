//! A connection does not overwrite what another program has changed since it was read.

use serde_json::json;

use super::project;
use crate::support::{McpClient, Project, assert_contains};

fn served(writes: &str) -> (Project, McpClient) {
    let project = project();
    let table = format!("source = 'builtin:files'\nwrite = ['.']\nwrites = '{writes}'");
    project.write(
        "toolcell.toml",
        format!("version = 1\n[plugins.files]\n{table}"),
    );
    project.write("a", "one");
    let project = project.trusted();
    let client = project.serve(&[]);
    (project, client)
}

#[test]
fn another_programs_change_stays_until_it_has_been_read() {
    for writes in ["atomic", "direct"] {
        let (project, mut client) = served(writes);
        let write = json!({"path": "a", "content": "mine"});
        for read in [
            ("read_file", json!({"path": "a"})),
            ("read_files", json!({"paths": ["a"]})),
        ] {
            client.call(read.0, read.1.clone());
            project.write("a", "one, and a paragraph");
            // None of these shows the whole file.
            client.call("read_file", json!({"path": "a", "skip_bytes": 5}));
            client.call("search_files", json!({"path": "a", "pattern": "one"}));
            client.call(
                "edit_file",
                json!({"path": "a", "edits": [{"old_text": "one", "new_text": "1"}]}),
            );
            assert_contains(
                &client.call_error("write_file", write.clone()),
                &["conflict", "read the file again"],
            );
            assert_eq!(project.read("a"), "1, and a paragraph");
            client.call(read.0, read.1);
            client.call("write_file", write.clone());
            assert_eq!(project.read("a"), "mine");
        }
    }
}

#[test]
fn a_connections_own_changes_are_no_conflict() {
    for writes in ["atomic", "direct"] {
        let (project, mut client) = served(writes);
        client.call("read_file", json!({"path": "a"}));
        for (tool, arguments) in [
            (
                "edit_file",
                json!({"path": "a", "edits": [{"old_text": "one", "new_text": "1"}]}),
            ),
            (
                "replace_in_files",
                json!({"pattern": "one", "replacement": "1", "glob": "a"}),
            ),
            (
                "edit_file",
                json!({"path": "a", "edits": [], "executable": true}),
            ),
            ("move_file", json!({"source": "a", "destination": "b"})),
            (
                "copy_file",
                json!({"source": "b", "destination": "a", "overwrite": true}),
            ),
            (
                "move_file",
                json!({"source": "b", "destination": "a", "overwrite": true}),
            ),
        ] {
            client.call(tool, arguments);
            client.call("write_file", json!({"path": "a", "content": "one"}));
        }
        let new = json!({"path": "new/file", "content": "mine"});
        client.call("write_file", new.clone());
        project.write("new/file", "theirs");
        assert_contains(&client.call_error("write_file", new.clone()), &["conflict"]);
        project.serve(&[]).call("write_file", new);
    }
}

#[test]
fn a_file_that_is_out_of_date_stays_so_when_it_moves() {
    let (project, mut client) = served("atomic");
    for path in ["d/changed", "d/same"] {
        project.write(path, "one");
        client.call("read_file", json!({"path": path}));
    }
    project.write("d/changed", "one, and a paragraph");
    client.call("move_file", json!({"source": "d", "destination": "e"}));
    client.call(
        "move_file",
        json!({"source": "e/changed", "destination": "b"}),
    );
    assert_contains(
        &client.call_error("write_file", json!({"path": "b", "content": ""})),
        &["conflict"],
    );
    client.call("write_file", json!({"path": "e/same", "content": ""}));
}
