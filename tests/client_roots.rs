//! A client's roots grant nothing, and those outside the project get one warning.

use serde_json::{Value, json};

use crate::support::{McpClient, Project, assert_contains, wait_until};

const WARNING: &str = "is outside the project";

/// The server's log goes to a file, so that a test can wait for a line.
fn client_with_roots(project: &Project) -> McpClient {
    let mut command = project.program("bash");
    command.args(["-c", r#"exec "$0" mcp:serve 2>../log"#, Project::binary()]);
    McpClient::start_with(command, json!({"roots": {"listChanged": true}}))
}

fn question(client: &mut McpClient) -> Value {
    client.receive(|message| message["method"] == "roots/list")["id"].take()
}

fn answer(client: &mut McpClient, paths: &[&str]) {
    let root = |path| json!({"uri": url::Url::from_file_path(path).unwrap()});
    let roots: Value = paths.iter().map(root).collect();
    let id = question(client);
    client.send_line(json!({"jsonrpc": "2.0", "id": id, "result": {"roots": roots}}).to_string());
}

fn change(client: &mut McpClient) {
    client.notify("notifications/roots/list_changed", json!({}));
}

#[test]
fn a_root_outside_the_project_is_named_once_and_grants_nothing() {
    let project = Project::with("probe", "read = ['.']");
    project.write("a", "granted");
    project.write("../outside/a", "private");
    let outside = project.beside("outside");
    let mut client = client_with_roots(&project);
    answer(&mut client, &[&project.root]);
    change(&mut client);
    let forging = format!("{outside}/\u{1b}[2J\nforged");
    answer(&mut client, &[&project.root, &forging, &outside]);
    wait_until("it warns", || project.read("../log").contains(WARNING));
    change(&mut client);

    client.call("read_file", json!({"path": "a"}));
    assert_contains(
        &client.call_error("read_file", json!({"path": format!("{outside}/a")})),
        &["denied", "is not granted"],
    );
    client.close();
    let log = project.read("../log");
    assert_eq!(log.matches(WARNING).count(), 1, "{log}");
    let named = format!(r"{outside}/\u{{1b}}[2J\nforged {WARNING} {}", project.root);
    assert_contains(&log, &[&named, "Roots grant nothing"]);
}

#[test]
fn roots_within_the_project_get_no_warning_however_they_are_spelt() {
    let project = Project::named("a é");
    project.configure("probe", "");
    project.mkdir("src");
    project.link("../link", &project.root);
    let mut client = client_with_roots(&project);
    answer(
        &mut client,
        &[&project.root, &project.path("src"), &project.beside("link")],
    );
    // The second question shows that the first answer has been judged.
    change(&mut client);
    question(&mut client);
    client.close();
    assert_eq!(project.read("../log"), "");
}

#[test]
fn a_client_that_gives_no_roots_is_served_all_the_same() {
    let project = Project::with("probe", "");
    for reply in [
        None,
        Some(("error", json!({"code": -32601, "message": "no"}))),
        Some(("result", json!({"roots": 7}))),
        Some(("result", json!({"roots": [{"uri": "not a URL"}]}))),
    ] {
        let mut client = client_with_roots(&project);
        let id = question(&mut client);
        if let Some((key, value)) = reply {
            client.send_line(json!({"jsonrpc": "2.0", "id": id, key: value}).to_string());
        }
        client.assert_healthy();
        client.close();
        assert_eq!(project.read("../log"), "");
    }
}

#[test]
fn a_client_without_the_capability_is_not_asked() {
    let project = Project::with("probe", "");
    let mut client = project.serve(&[]);
    change(&mut client);
    client.assert_healthy();
    let id = client.start_call("ping", json!({}));
    let next = client.receive(|_| true);
    assert_eq!((&next["id"], next.get("method")), (&json!(id), None));
}
