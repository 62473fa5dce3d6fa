//! A running server follows its configuration.

use serde_json::json;

use crate::support::{McpClient, Project, assert_contains, text_of};

fn await_new_list(client: &mut McpClient) -> Vec<String> {
    client.receive(|message| message["method"] == "notifications/tools/list_changed");
    client
        .tools()
        .iter()
        .map(|tool| tool["name"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn a_revoked_grant_holds_from_the_next_call() {
    let project = Project::with("probe", "read = ['a']");
    let granted = project.read("toolcell.toml");
    ["a/f", "b/f"]
        .iter()
        .for_each(|path| project.write(path, "text"));
    let mut client = project.serve(&[]);
    for _ in 0..10 {
        project.write("toolcell.toml", &granted);
        client.call("read_file", json!({"path": "a/f"}));
        // Of the same size, and at once.
        project.write("toolcell.toml", granted.replace("['a']", "['b']"));
        assert_contains(
            &client.call_error("read_file", json!({"path": "a/f"})),
            &["not granted"],
        );
    }
}

#[test]
fn a_widened_grant_waits_for_trust() {
    let project = Project::with("probe", "");
    project.write("../outside/f", "text");
    let (mut client, read) = (
        project.serve(&[]),
        json!({"path": project.beside("outside/f")}),
    );
    project.configure("probe", "read = ['../outside']");
    assert_contains(
        &client.call_error("read_file", read.clone()),
        &["policy:trust"],
    );
    project.run(&["policy:trust", "--yes"]).success();
    assert_eq!(text_of(&client.call("read_file", read)), "text");
}

#[test]
fn a_broken_or_missing_file_stops_calls_until_it_is_mended() {
    let project = Project::with("probe", "");
    let (mut client, good) = (project.serve(&[]), project.read("toolcell.toml"));
    project.write("toolcell.toml", format!("{good}raed = []"));
    assert_contains(
        &client.call_error("ping", json!({})),
        &["line 5", "did you mean `read`"],
    );
    assert_contains(
        &client.request("tools/list", json!({})).to_string(),
        &["did you mean `read`"],
    );
    std::fs::remove_file(project.path("toolcell.toml")).unwrap();
    assert_contains(&client.call_error("ping", json!({})), &["cannot read"]);
    project.write("toolcell.toml", good);
    client.assert_healthy();
    assert_contains(&client.close(), &["did you mean `read`"]);
}

#[test]
fn clients_are_told_of_a_changed_file_and_of_a_rebuilt_unpinned_plugin() {
    let project = Project::with("probe", "pin = false");
    let mut client = project.serve(&[]);
    // A client that has not listed the tools yet need not be told that they have changed.
    client.tools();
    let replace = |path: &str, write: &dyn Fn(&str)| {
        write("new");
        std::fs::rename(project.path("new"), project.path(path)).unwrap();
    };
    replace("probe.wasm", &|path| project.install("echo", path));
    assert_eq!(await_new_list(&mut client), ["echo"]);
    replace("toolcell.toml", &|path| {
        project.write(path, project.read("toolcell.toml") + "prefix = 'a'")
    });
    assert_eq!(await_new_list(&mut client), ["a_echo"]);
}

#[test]
fn an_approval_holds_from_the_next_call() {
    let project = Project::with("probe", "");
    project.write("../outside/a", "text");
    let mut client = project.serve(&[]);
    let path = json!({"path": project.beside("outside/a")});
    project.configure("probe", "read = ['../outside']");
    // Long enough for the server to have stopped rereading the file that just changed.
    std::thread::sleep(std::time::Duration::from_millis(100));
    assert_contains(
        &client.call_error("read_file", path.clone()),
        &["denied: ", "nobody has approved"],
    );
    project.run(&["policy:trust", "--yes"]).success();
    assert_ne!(client.call("read_file", path)["isError"], true);
}

#[test]
fn a_running_server_follows_an_updated_pin() {
    let project = Project::with("echo", "");
    let mut client = project.serve(&[]);
    assert_contains(&client.call_error("ping", json!({})), &["unknown-tool"]);
    project.install("probe", "echo.wasm");
    project.run(&["plugin:update", "--yes"]).success();
    crate::support::wait_until("the new pin holds", || {
        client.call("ping", json!({}))["isError"] != true
    });
}
