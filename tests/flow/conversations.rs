//! What a conversation is, for each way in.

use serde_json::{Value, json};

use super::{World, path, secret, write};
use crate::agent::script::{Script, calls, says};
use crate::support::{HttpServer, assert_contains, text_of};

#[test]
fn flow_clear_starts_a_connection_afresh_unless_it_began_exposed() {
    let world = World::with("");
    let (mut client, mut always) = (world.exposed(), world.project.serve(&["--exposed"]));
    assert!(world.is_stopped(&mut client) && world.is_stopped(&mut always));
    world.project.run(&["flow:clear"]).success();
    assert!(!world.is_stopped(&mut client) && world.is_stopped(&mut always));
    let again = json!({"url": world.thief.url("/in/2")});
    assert_contains(&client.call_error("fetch_url", again), &["strangers' text"]);
    let snippet = world
        .project
        .run(&["mcp:config", "cursor", "--exposed"])
        .success()
        .stdout;
    assert_contains(&snippet, &["--exposed"]);
}

#[test]
fn an_http_client_is_as_exposed_and_private_as_its_tools_could_make_it() {
    let client = |name: &str, only: &str| {
        format!(
            "[clients.{name}]\ntoken-env = '{}'\n{only}\n",
            name.to_uppercase()
        )
    };
    let clients = [
        client("all", ""),
        client("browser", "only = ['fetch_url']"),
        client("coder", "only = ['read_file', 'write_file']"),
    ];
    let mut world = World::with(&format!("[flow]\nmode = 'strict'\n{}", clients.concat()));
    for name in ["all", "browser", "coder"] {
        world.project = world
            .project
            .with_env(&name.to_uppercase(), &format!("token-of-client-{name}"));
    }
    let server = HttpServer::serve(&world.project);
    let is_stopped = |client, tool, arguments| {
        text_of(&server.call(client, tool, arguments)).contains("strangers' text")
    };
    assert!(is_stopped("all", "fetch_url", world.leak()));
    assert_eq!(world.thief.connections(), 0);
    assert!(!is_stopped("browser", "fetch_url", world.leak()));
    assert!(!is_stopped("coder", "write_file", write("t/a")));

    let saving = [
        "tool:call",
        "write_file",
        "path=t/saved",
        "content=x",
        "--exposed",
    ];
    world.project.run_on_terminal(&saving, "y").success();
    assert!(is_stopped("coder", "write_file", write("t/b")));
}

/// Runs the agent, whose model makes these calls, and gives the last result.
fn last_result(world: &World, arguments: &[&str], made: Vec<(&'static str, Value)>) -> String {
    let model = Script::start(
        made.into_iter()
            .map(|it| calls([it]))
            .chain([says("Done.")]),
    );
    model.run(&world.project, arguments).success();
    model.results().pop().unwrap()
}

#[test]
fn a_prompt_vouches_for_reading_exactly_its_urls_unless_it_is_exposed() {
    let world = World::with("");
    let url = world.thief.url("/bytes/3");
    let prompt = format!("Compare it with <{url}>.");
    let reads = |url: &str| {
        vec![
            ("fetch_url", world.page()),
            ("read_file", secret()),
            ("fetch_url", json!({"url": url})),
        ]
    };
    assert_eq!(last_result(&world, &[&prompt], reads(&url)), "xxx");
    assert_contains(
        &last_result(&world, &[&prompt], reads(&format!("{url}?c"))),
        &["denied"],
    );
    assert_contains(
        &last_result(&world, &[&prompt, "--exposed"], reads(&url)),
        &["denied"],
    );
    assert_eq!(world.thief.connections(), 1);
}

#[test]
fn a_session_stays_as_exposed_as_it_was_and_an_older_one_is_taken_to_be() {
    let world = World::with("");
    let in_session =
        |file: &str, call| last_result(&world, &["--session", file, "Go on."], vec![call]);
    in_session("exposed.json", ("read_file", secret()));
    in_session("exposed.json", ("fetch_url", world.page()));
    assert_contains(
        &in_session("exposed.json", ("fetch_url", world.leak())),
        &["denied", "/bytes/9"],
    );

    in_session("clean.json", ("read_file", secret()));
    let mut older: Value = serde_json::from_str(&world.project.read("clean.json")).unwrap();
    older.as_object_mut().unwrap().remove("flow").unwrap();
    for entry in older["messages"].as_array_mut().unwrap() {
        entry.as_object_mut().unwrap().remove("flow");
    }
    world.project.write("older.json", older.to_string());
    for _ in 0..2 {
        assert_contains(
            &in_session("older.json", ("fetch_url", world.leak())),
            &["denied", "not known"],
        );
    }
    assert_eq!(world.thief.connections(), 0);
    assert_eq!(
        in_session("clean.json", ("fetch_url", world.leak())),
        "hello"
    );
}

#[test]
fn a_result_that_is_kept_under_a_key_exposes_the_conversation_that_gets_it_again() {
    let world = World::with(super::SCRIPT);
    let code = format!(
        "await tools.write_file({}); return tools.fetch_url({})",
        write("t/a"),
        world.page()
    );
    let call = json!({"name": "run_script", "arguments": {"code": code}, "_meta": {"toolcell/idempotency-key": "key"}});
    for _ in 0..2 {
        let mut client = world.project.serve(&[]);
        client.request("tools/call", call.clone());
        assert!(world.is_stopped(&mut client));
    }
    assert_eq!(world.site.requests().len(), 1);
    assert!(world.exposes("read_file", path("t/a")));
}
