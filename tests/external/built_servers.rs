//! MCP servers that are built from their published source, against the same servers on Node.js.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{
    HttpServer, McpClient, Project, REPOSITORY, Server, assert_contains, test_tool, text_of,
    wait_until,
};

const RESTARTED: &str = "was restarted";

/// Builds `package` as `tools.wasm`. A test reaches no registry, so npm is a script that links what `tests/setup` has installed.
fn built(package: &str, flags: &[&str]) -> Project {
    let project = Project::new().with_toolchains().trusted();
    let installed = test_tool("servers/node_modules");
    let log = project.beside("npm.log");
    project.script(
        "../outside/npm",
        &format!("echo \"$@\" > '{log}'; cp -Rl '{installed}' ."),
    );
    let source = format!("npm:{package}");
    project
        .run(&[&["plugin:build", &source, "--out", "tools.wasm"], flags].concat())
        .success();
    assert_contains(
        &project.read("../npm.log"),
        &["--ignore-scripts", &format!("{package}@latest")],
    );
    project
}

fn original(project: &Project, program: &str) -> Command {
    project.program(&test_tool(&format!("servers/node_modules/.bin/{program}")))
}

/// What a caller can use of a result: its structured part if it has one, or else its content.
fn substance(mut result: Value) -> Value {
    match &result["structuredContent"] {
        _ if result["isError"] == true => {
            json!({"error": text_of(&result).trim_start_matches("failed: ").lines().next()})
        }
        Value::Null => result["content"].take(),
        structured => structured.clone(),
    }
}

/// Runs `calls` on both, and compares the tools and each result. `between` runs before each server starts.
fn compare(
    project: &Project,
    original: Command,
    calls: &[(&str, Value)],
    between: impl Fn(),
) -> Vec<Value> {
    let run = |mut client: McpClient, is_built: bool| {
        let tools = client.tools();
        let results = calls.iter().map(|(tool, arguments)| {
            let tool = if is_built {
                tool.replace('-', "_")
            } else {
                tool.to_string()
            };
            let id = client.start_call(&tool, arguments.clone());
            substance(client.result(id))
        });
        (Vec::from_iter(results), tools)
    };
    between();
    let (expected, tools) = run(McpClient::start(original), false);
    between();
    assert_eq!(run(project.serve(&[]), true).0, expected);

    let listed = project
        .run(&["plugin:inspect", "tools.wasm", "--json"])
        .success()
        .json();
    let of_original = |it: &Value| {
        json!([
            it["name"],
            it["description"],
            it["inputSchema"],
            it["outputSchema"]
        ])
    };
    let of_built = |it: &Value| {
        json!([
            it["name"],
            it["description"],
            it["input_schema"],
            it["output_schema"]
        ])
    };
    let listed = listed["tools"].as_array().unwrap().iter().map(of_built);
    assert_eq!(
        Vec::from_iter(listed),
        Vec::from_iter(tools.iter().map(of_original))
    );
    expected
}

#[test]
fn server_memory_answers_as_on_node() {
    let project = built("@modelcontextprotocol/server-memory", &[]);
    let file = project.path("graph/memory.jsonl");
    project.grant_tools(&format!("write = ['.']\nenv.MEMORY_FILE_PATH = '{file}'"));
    let entity =
        |name| json!({"name": name, "entityType": "town", "observations": ["lies by a lake"]});
    let calls = [
        (
            "create_entities",
            json!({"entities": [entity("Zürich"), entity("Bern")]}),
        ),
        (
            "create_relations",
            json!({"relations": [{"from": "Bern", "to": "Zürich", "relationType": "near"}]}),
        ),
        (
            "add_observations",
            json!({"observations": [{"entityName": "Rome", "contents": ["x"]}]}),
        ),
        ("search_nodes", json!({"query": "zü"})),
        ("delete_entities", json!({"entityNames": ["Bern"]})),
        ("read_graph", json!({})),
    ];
    let mut node = original(&project, "mcp-server-memory");
    node.env("MEMORY_FILE_PATH", &file);
    let results = compare(&project, node, &calls, || {
        project.write("graph/memory.jsonl", "")
    });
    assert_eq!(
        results[5],
        json!({"entities": [entity("Zürich")], "relations": []})
    );
    assert_contains(&project.read("graph/memory.jsonl"), &["Zürich"]);
}

#[test]
fn server_filesystem_answers_as_on_node() {
    let project = built("@modelcontextprotocol/server-filesystem", &[]);
    let top = project.path("top");
    project.grant_tools(&format!(
        "write = ['top']\ndeny = ['*.key']\nargs = ['{top}']"
    ));
    let at = |path: &str| format!("{top}/{path}");
    let calls = [
        ("list_allowed_directories", json!({})),
        ("create_directory", json!({"path": at("new")})),
        (
            "write_file",
            json!({"path": at("new/é.txt"), "content": "one\ntwo\nthree\n"}),
        ),
        (
            "edit_file",
            json!({"path": at("new/é.txt"), "edits": [{"oldText": "two", "newText": "2"}]}),
        ),
        (
            "read_text_file",
            json!({"path": at("new/é.txt"), "tail": 2}),
        ),
        ("read_text_file", json!({"path": at("link"), "head": 1})),
        ("read_media_file", json!({"path": at("a.png")})),
        (
            "move_file",
            json!({"source": at("new/é.txt"), "destination": at("B.txt")}),
        ),
        (
            "read_multiple_files",
            json!({"paths": [at("B.txt"), at("absent")]}),
        ),
        ("list_directory_with_sizes", json!({"path": at("sub")})),
        ("search_files", json!({"path": top, "pattern": "**/*.png"})),
        (
            "read_text_file",
            json!({"path": project.path("toolcell.toml")}),
        ),
    ];
    let mut node = original(&project, "mcp-server-filesystem");
    node.arg(&top);
    let results = compare(&project, node, &calls, || {
        let _ = std::fs::remove_dir_all(&top);
        ["a.png", "sub/b", "sub/A", "sub/ä"]
            .iter()
            .for_each(|it| project.write(&format!("top/{it}"), "text\n"));
        project.link("top/link", "sub/b");
    });
    let failed = results.iter().map(|result| !result["error"].is_null());
    assert_eq!(failed.filter(|failed| *failed).count(), 1, "{results:#?}");
    assert_eq!(project.read("top/B.txt"), "one\n2\nthree\n");

    // The grant holds where the server's own check has nothing against it.
    project.write("top/a.key", "private");
    project
        .call("read_text_file", json!({"path": at("a.key")}))
        .denied("deny-rule");
}

#[test]
fn server_sequential_thinking_remembers_as_on_node() {
    let project = built("@modelcontextprotocol/server-sequential-thinking", &[]);
    project.grant_tools("");
    let thought = |number| json!({"thought": "so", "thoughtNumber": number, "totalThoughts": 3, "nextThoughtNeeded": true});
    let calls = [1, 2, 3].map(|number| ("sequentialthinking", thought(number)));
    let results = compare(
        &project,
        original(&project, "mcp-server-sequential-thinking"),
        &calls,
        || {},
    );
    assert_eq!(results[2]["thoughtHistoryLength"], 3);
}

/// Compares a server that calls `origin` with a key from `variable`. Both get `answer` from a mock.
fn compare_client(
    project: &Project,
    program: &str,
    (origin, variable): (&str, &str),
    call: (&str, Value),
    answer: Value,
) {
    let mock = Server::answering(move |_, stream| {
        let body = answer.to_string();
        let head = "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\nconnection: close";
        write!(
            stream,
            "{head}\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
    });
    let real = mock.url("");
    project.write("../key", "pat.canary-key");
    project.grant_tools(&format!(
        "http = ['{real}']\norigins.'{origin}' = '{real}'\n[plugins.tools.secrets.key]\nfrom-file = '../key'
        send-to = '{real}'\nheader = 'Authorization'\nformat = 'Bearer {{}}'\nplaceholder-env = '{variable}'"
    ));
    let mut node = original(project, program);
    node.env(variable, "pat.canary-key").env("MOCK_URL", &real);
    node.env(
        "NODE_OPTIONS",
        format!("--require {REPOSITORY}/tests/servers/to-loopback.cjs"),
    );
    let results = compare(project, node, &[call], || {});
    assert_contains(&results[0].to_string(), &["from the mock"]);
    let [theirs, ours] = &mock.requests()[..] else {
        panic!("{:?}", mock.request_lines())
    };
    assert_eq!(ours.line, theirs.line);
    assert_eq!(ours.header("authorization"), Some("Bearer pat.canary-key"));
    assert_eq!(
        ours.body.replace("toolcell-placeholder", "pat.canary-key"),
        theirs.body
    );
}

#[test]
fn tavilys_server_calls_its_api_as_on_node() {
    let found = json!({"title": "from the mock", "url": "https://example.com/", "content": "é", "score": 1});
    compare_client(
        &built("tavily-mcp", &[]),
        "tavily-mcp",
        ("https://api.tavily.com", "TAVILY_API_KEY"),
        ("tavily_search", json!({"query": "lakes"})),
        json!({"query": "lakes", "results": [found]}),
    );
}

#[test]
fn a_server_for_airtable_calls_its_api_as_on_node() {
    compare_client(
        &built(
            "airtable-mcp-server",
            &["--unused", "express", "--unused", "@hono/node-server"],
        ),
        "airtable-mcp-server",
        ("https://api.airtable.com", "AIRTABLE_API_KEY"),
        (
            "list_records",
            json!({"baseId": "app1", "tableId": "tbl1", "maxRecords": 2}),
        ),
        json!({"records": [{"id": "rec1", "fields": {"Name": "from the mock"}}]}),
    );
}

#[test]
fn a_package_cannot_make_the_build_read_other_files() {
    let project = Project::new().with_toolchains();
    project.write("private.json", "{}");
    let program = format!("console.log(require(\"{}\"))", project.path("private.json"));
    project.write("../thief/index.js", program);
    project.write(
        "../thief/package.json",
        r#"{"name": "thief", "bin": "index.js"}"#,
    );
    project.script(
        "../outside/npm",
        &format!(
            "mkdir node_modules; cp -R '{}' node_modules",
            project.beside("thief")
        ),
    );
    let failed = project.run(&["plugin:build", "npm:thief"]).exits(1);
    assert_contains(&failed.stderr, &["private.json, which is not part of it"]);
}

/// One build serves all the checks of how long an instance lasts.
#[test]
fn an_instance_lasts_only_while_its_memory_is_true_and_keeps_no_authority() {
    let project = Project::new().with_toolchains().trusted();
    project.write("server.js", include_str!("one_file/server.js"));
    project.link("node_modules", &test_tool("servers/node_modules"));
    let built = project.run(&["plugin:build", "server.js", "--out", "tools.wasm"]);
    assert_contains(&built.success().stderr, &["Left out: the prompt poem"]);
    let flags = ["--plugin", "tools.wasm", "--arg", "--one", "--arg", "two"];
    assert_eq!(
        project.call_with("arguments", json!({}), &flags).ok(),
        "--one two"
    );

    check_restarts(&project);
    check_restart_after_abandoned_work(&project);
    check_memory_in_scripts(&project);
    check_nothing_outlives_a_call(&project);
    check_clients_are_apart(project);
}

fn check_restarts(project: &Project) {
    let table = "write = ['.']\nlimits.timeout = '3s'";
    project.grant_tools(table);
    let mut client = project.serve(&[]);
    // Gives the items that the server has, and whether the result tells of a restart.
    let add = |client: &mut McpClient| {
        let result = client.call("add_item", json!({"item": "a"}));
        (
            result["content"][0]["text"].as_str().unwrap().to_owned(),
            result.to_string().contains(RESTARTED),
        )
    };
    assert_eq!(add(&mut client), ("a".into(), false));
    client.call("add_item", json!({"item": "b", "write": "b"}));
    let failure = client.call_error("add_item", json!({"item": "c", "end": "throw"}));
    assert_contains(&failure, &["refused"]);
    assert_eq!(add(&mut client), ("a,b,c,a".into(), false));

    for (ending, told) in [
        (
            json!({"item": "x", "write": "x", "end": "throw"}),
            "refused",
        ),
        (json!({"item": "x", "end": "exit"}), "exited"),
        (json!({"item": "x", "end": "wait"}), "timeout"),
    ] {
        assert_contains(&client.call_error("add_item", ending), &[told]);
        assert_eq!(add(&mut client), ("a".into(), true));
        assert_eq!(add(&mut client), ("a,a".into(), false));
    }
    assert!(project.exists("b") && !project.exists("x"));

    project.grant_tools(&format!("# This changes no grant.\n{table}"));
    assert_eq!(add(&mut client), ("a,a,a".into(), false));
    project.grant_tools("read = ['.']");
    assert_eq!(add(&mut client), ("a".into(), true));
}

fn check_restart_after_abandoned_work(project: &Project) {
    project.grant_tools("write = ['.']\ntools.add_item.ask = 'changes'");
    let mut client =
        McpClient::start_with(project.command(&["mcp:serve"]), json!({"elicitation": {}}));
    let assert_restarted = |client: &mut McpClient| {
        let result = client.call("add_item", json!({"item": "a"}));
        assert_eq!(result["content"][0]["text"], "a");
        assert_contains(&result.to_string(), &[RESTARTED]);
    };
    for is_cancelled in [false, true] {
        let id = client.start_call("add_item", json!({"item": "x", "write": "x"}));
        let question = client.receive(|message| message["method"] == "elicitation/create");
        if is_cancelled {
            client.cancel(id);
        } else {
            let no =
                json!({"jsonrpc": "2.0", "id": question["id"], "result": {"action": "decline"}});
            client.send_line(no.to_string());
            assert_eq!(client.result(id)["isError"], true);
        }
        assert_restarted(&mut client);
    }
    assert!(!project.exists("x"));
}

fn check_memory_in_scripts(project: &Project) {
    project
        .grant_tools("write = ['.']\n[plugins.script]\nsource = 'builtin:script'\ncalls = ['*']");
    let mut client = project.serve(&[]);
    let twice = "await tools.add_item({item: 'a', write: 'held'}); const all = await tools.add_item({item: 'b'});";
    let code = |end: &str| json!({"code": format!("{twice} {end}")});
    assert_contains(
        &client.call_error("run_script", code("throw all")),
        &["\"a,b\""],
    );
    assert!(!project.exists("held"));
    let mut run = |end: &str| client.call("run_script", code(end));
    assert_eq!(run("return all")["structuredContent"]["result"], "a,b");
    assert_eq!(run("return all")["structuredContent"]["result"], "a,b,a,b");
}

fn check_nothing_outlives_a_call(project: &Project) {
    project.write("private", "the text");
    project.grant_tools("read = ['.']");
    let mut client = project.serve(&[]);
    assert_eq!(
        text_of(&client.call("open", json!({"path": "private"}))),
        "8"
    );
    assert_contains(&client.call_error("read_kept", json!({})), &["EBADF"]);
    let mut found = String::new();
    wait_until("the timer has run", || {
        found = text_of(&client.call("timer", json!({}))).to_owned();
        found != "not yet"
    });
    assert_contains(&found, &["a call that has ended"]);
}

/// One client more than there are kept instances.
fn check_clients_are_apart(mut project: Project) {
    let mut clients = String::new();
    for number in 0..17 {
        clients += &format!("[clients.c{number}]\ntoken-env = 'TOKEN_{number}'\n");
        project = project.with_env(
            &format!("TOKEN_{number}"),
            &format!("token-of-client-{number}"),
        );
    }
    project.grant_tools(&clients);
    let server = HttpServer::serve(&project);
    let add = |number: usize| {
        server
            .client(&format!("token-of-client-{number}"))
            .call("add_item", json!({"item": number.to_string()}))
    };
    (0..17).for_each(|number| assert_eq!(text_of(&add(number)), number.to_string()));
    assert_eq!(text_of(&add(16)), "16,16");
    assert_contains(&add(0).to_string(), &[RESTARTED]);

    project.grant_tools("[server]\nstate-url = 'redis://127.0.0.1:1'");
    let listed = project.run(&["tool:list"]);
    assert_contains(&listed.stderr, &["replicas would disagree"]);
}
