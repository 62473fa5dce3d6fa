//! What the rule leaves alone. Nobody can be asked in these tests, so a question would fail the call.

use serde_json::json;

use super::{FILES, World, path, write};
use crate::support::{Project, Server};

#[test]
fn coding_with_the_file_tools_alone() {
    for rest in ["", "writes = 'direct'", "[history]\nkeep = '0s'"] {
        let project = Project::new();
        project.mkdir("t");
        project.write("toolcell.toml", format!("version = 1\n{FILES}{rest}"));
        let mut client = project.serve(&[]);
        client.call("write_file", write("t/a"));
        client.call("read_file", path("t/a"));
        client.call(
            "write_file",
            json!({"path": "t/a", "content": "https://example.com"}),
        );
        client.call("delete_file", path("t/a"));
        assert!(!std::path::Path::new(&project.beside("toolcell-home/data/flows")).exists());
    }
}

#[test]
fn browsing_with_the_fetch_tool_alone() {
    let world = World::with("");
    let mut client = world.project.serve(&[]);
    client.call("fetch_url", world.page());
    client.call("fetch_url", world.leak());
    assert_eq!(world.thief.connections(), 1);
}

#[test]
fn reading_a_page_again_and_changing_files_that_can_be_undone() {
    let world = World::with("");
    let mut client = world.exposed();
    client.call("fetch_url", world.page());
    client.call("write_file", write("t/secret.txt"));
    client.call("delete_file", path("t/secret.txt"));
    let other_query = json!({"url": world.site.url("/bytes/9?x")});
    assert!(
        client
            .call_error("fetch_url", other_query)
            .contains("strangers' text")
    );
}

#[test]
fn requests_to_a_host_that_the_grant_names_unless_grants_do_not_vouch() {
    let site = Server::start();
    for (flow, is_sent) in [("", true), ("[flow]\ngrants-vouch = false", false)] {
        let project =
            Project::with("probe", &format!("http = ['{}']\n{flow}", site.url(""))).trusted();
        for method in ["GET", "POST", "DELETE"] {
            let arguments = json!({"url": site.url("/echo"), "method": method});
            let outcome = project.call_with("fetch", arguments, &["--exposed"]);
            if is_sent {
                outcome.ok()
            } else {
                outcome.denied("flow")
            };
        }
    }
    assert_eq!(site.requests().len(), 3);
}

#[test]
fn a_request_with_a_body_is_asked_about_even_with_nothing_private() {
    let world = World::with("");
    world.project.configure("probe", &world.wildcards());
    world.trust();
    let mut client = world.project.serve(&[]);
    client.call("fetch", world.page());
    let send = |method: &str| json!({"url": world.page()["url"], "method": method, "headers": [["content-length", "1"]], "body": "x"});
    for method in ["POST", "GET"] {
        assert!(
            client
                .call_error("fetch", send(method))
                .contains("strangers' text")
        );
    }
    client.call("fetch", world.leak());
    assert_eq!(world.site.requests().len(), 1);
}
