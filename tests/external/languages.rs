//! Python and JavaScript components, allowed and refused.

use serde_json::json;

use crate::support::{Project, Server, fixture};

#[test]
fn python_reads_a_granted_file_and_no_other() {
    let project = Project::new();
    project.write("docs/é.txt", "voilà");
    project.write("top.txt", "private");
    let flags = ["--plugin", &fixture("python"), "--allow-read", "docs"];
    let read = |path: &str| project.call_with("read_file", json!({"path": path}), &flags);
    let granted = read("docs/é.txt");
    assert_eq!(
        (granted.ok(), &granted.json["denials"]),
        (json!("voilà"), &json!([]))
    );
    assert_eq!(read(&project.path("docs/é.txt")).ok(), "voilà");
    assert_eq!(
        read("docs/../top.txt").denied("not-granted")["resource"],
        project.path("top.txt")
    );
    assert_eq!(
        project
            .call_with("echo", json!({"text": "🐍"}), &flags)
            .ok(),
        "🐍"
    );
}

#[test]
fn javascript_fetches_from_a_granted_server_and_no_other() {
    let (project, server, other) = (Project::new(), Server::start(), Server::start());
    let flags = [
        "--plugin",
        &fixture("javascript"),
        "--allow-http",
        &server.url(""),
    ];
    let fetch = |server: &Server| {
        project.call_with("fetch_text", json!({"url": server.url("/page")}), &flags)
    };
    assert_eq!(fetch(&server).ok(), "hello");
    assert_eq!(
        fetch(&other).denied("not-granted")["resource"],
        format!("GET {}", other.url("/page"))
    );
    assert_eq!(
        (server.request_lines(), other.connections()),
        (vec!["GET /page".to_owned()], 0)
    );
    assert_eq!(
        project.call_with("echo", json!({"text": "é"}), &flags).ok(),
        "é"
    );
}
