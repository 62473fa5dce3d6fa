//! Plugins that are one Python or TypeScript file. A build is slow, so each language has one, and many checks of it.

use serde_json::{Value, json};

use crate::support::{Project, REPOSITORY, Server, assert_contains, test_tool};

const VENDOR: &str = "https://api.vendor.example";

/// The blocks of `language` in the README and in `page`.
fn examples(page: &str, language: &str) -> Vec<String> {
    let read = |page| std::fs::read_to_string(format!("{REPOSITORY}/{page}")).unwrap();
    let text = read("README.md") + &read(page);
    let fence = format!("\n```{language}\n");
    let blocks = text.split(&fence).skip(1);
    Vec::from_iter(blocks.map(|rest| rest.split("\n```").next().unwrap().to_owned() + "\n"))
}

fn listed(project: &Project, tool: &str) -> Value {
    let inspection = project.run(&["plugin:inspect", "tools.wasm", "--json"]);
    let tools = inspection.success().json()["tools"].take();
    let mut tools = tools.as_array().unwrap().iter();
    tools.find(|it| it["name"] == tool).unwrap().clone()
}

fn check_files(project: &Project) {
    project.grant_tools("write = ['.']");
    project.write("a", "text");
    project.call("copy", json!({"source": "a", "to": "b"})).ok();
    assert_eq!(project.read("b"), "text");
    let copy = |to, also| project.call("copy", json!({"source": "a", "to": to, "also": also}));
    copy("c", "b").denied("narrowed");
    assert!(!project.exists("c"));
    copy("c", "a").ok();
    let failed = project.run(&["tool:call", "copy", "source=a", "to=new/d"]);
    assert_contains(
        &failed.exits(1).stderr,
        &["the folder of new/d does not exist"],
    );
}

fn check_call(project: &Project, file: &str, failing_line: &str) {
    project.grant_tools("state = true");
    assert_eq!(
        project.call("greet", json!({"name": "é"})).ok(),
        "Hello, é!"
    );
    let [one, other] = [(); 2].map(|()| project.call("roll", json!({})).ok());
    (0..one.as_array().unwrap().len()).for_each(|at| assert_ne!(one[at], other[at]));

    assert_eq!(project.call("count", json!({})).ok(), 1);
    let failed = project.run(&["tool:call", "count", "fail=true", "--stream"]);
    let told = [
        file,
        failing_line,
        "failed: it went wrong",
        "half",
        "counted",
    ];
    assert_contains(&failed.exits(1).stderr, &told);
    assert_eq!(project.call("count", json!({})).ok(), 2);

    let picture = project.run(&["tool:call", "picture", "--json"]).success();
    let image = json!({"type": "image", "data": "iVBORw==", "mimeType": "image/png"});
    assert_eq!(
        picture.json()["content"],
        json!([{"type": "text", "text": "a dot"}, image])
    );
    let refused = project.call("picture", json!({"ok": false}));
    assert_contains(&refused.error("invalid-arguments"), &["ask nicely"]);

    // The top of the file reads this variable, which the build did not have.
    project.grant_tools("env.GREETING = 'Hi'");
    assert_eq!(
        project.call("greet", json!({"name": "you"})).ok(),
        "Hi, you!"
    );
}

/// The tool was written for a vendor's host, and `origins` moves it to a server of the test's, over TLS.
fn check_requests(project: &Project, server: &Server, libraries: &[&str]) {
    let real = server.url("/v3");
    let secret = "secrets.token.from-env = 'TOKEN'";
    project.grant_tools(&format!(
        "http = ['{real}']\norigins.'{VENDOR}' = '{real}'\n{secret}"
    ));
    for library in libraries {
        let arguments = json!({"repo": "group/app", "library": library});
        assert_eq!(project.call("issues", arguments).ok(), "hello", "{library}");
        let request = server.requests().pop().unwrap();
        assert_eq!(request.line, "POST /v3/repos/group%2Fapp/issues?a=1");
        assert_eq!(request.header("authorization"), Some("Bearer canary-token"));
        assert_eq!(request.body, "body");
        let elsewhere = json!({"repo": "group/app", "library": library, "path": "other"});
        project.call("issues", elsewhere).denied("narrowed");
    }
    project.grant_tools(&format!("http = ['{}']", server.url("")));
    let moved = server.url("/redirect?to=/page");
    let pages = project.call("fetch", json!({"url": moved})).ok();
    assert_eq!(pages, json!(["hello", "hello", "hello"]));
}

/// The README's tool, and those of the language's page.
fn check_examples(project: &Project, server: &Server) {
    let real = server.url("");
    let api = format!("http = ['{real}']\norigins.'https://api.example.com' = '{real}'");
    project.grant_tools(&format!(
        "read = ['.']\nstate = true\n{api}\nsecrets.api_token.from-env = 'TOKEN'"
    ));
    project
        .run(&["plugin:remove", "tools", "--only-state"])
        .success();
    project.write("words", "one two three");
    assert_eq!(
        project.call("count_words", json!({"path": "words"})).ok(),
        3
    );
    let bill = json!({"total": 101});
    assert_eq!(
        project.call("split_bill", bill).ok(),
        json!({"each": 50, "left_over": 1})
    );
    assert_eq!(
        project.call("list_issues", json!({"repo": "a/b"})).ok(),
        "hello"
    );
    assert_eq!(
        project.call("remember", json!({"note": "x"})).ok(),
        json!(["x"])
    );
}

fn with_server() -> (Project, Server) {
    let (server, certificate) = Server::start_tls();
    let project = Project::new().with_toolchains().trusted();
    project.write("../root.pem", certificate);
    let root = project.beside("root.pem");
    let project = project.with_env("SSL_CERT_FILE", &root);
    (project.with_env("TOKEN", "canary-token"), server)
}

#[test]
fn a_python_file_is_a_plugin() {
    let (project, server) = with_server();
    let mut source = include_str!("one_file/tools.py").to_owned();
    for (number, example) in examples("docs/python.md", "python").iter().enumerate() {
        project.write(&format!("example{number}.py"), example);
        source += &format!("import example{number}\n");
    }
    project.write("tools.py", source);
    project.run(&["plugin:build", "tools.py"]).success();
    assert!(!project.exists("__pycache__"));
    check_files(&project);
    check_call(
        &project,
        "\"tools.py\", line",
        "raise ValueError(\"it went wrong\")",
    );
    check_requests(&project, &server, &["urllib", "requests", "httpx", "async"]);
    check_examples(&project, &server);
    assert_eq!(
        project
            .call("get_page", json!({"url": server.url("/")}))
            .ok(),
        "hello"
    );

    let silent = server.url("/silent");
    let unusual = |power| json!({"url": silent, "power": power});
    let called = project.run(&["tool:call", "unusual", &unusual(63).to_string(), "--json"]);
    let called = called.success().json();
    assert_eq!(
        called["output"],
        json!(["httpx", format!("GET {silent} timed out"), (1u64 << 63) + 1])
    );
    assert_eq!(called["denials"], json!([]));
    assert_contains(
        &project.call("unusual", unusual(64)).error("failed"),
        &["64 bits"],
    );

    let order = listed(&project, "order");
    assert_eq!(order["description"], "Order an item.");
    let properties = &order["input_schema"]["properties"];
    assert_eq!(
        properties["item"]["description"],
        "What to order, with its parts."
    );
    assert_eq!(
        properties["speed"],
        json!({"type": "string", "enum": ["slow", "fast"], "default": "slow"})
    );
    let item = json!({"name": "a", "parts": [{"name": "b", "size": "large"}]});
    let receipt = project.call(
        "order",
        json!({"item": item, "day": "2030-01-31", "note": 7}),
    );
    assert_eq!(
        receipt.ok(),
        json!({"sizes": ["SMALL", "LARGE"], "due": "2030-02-07", "note": 7})
    );
    let no_day = project.call("order", json!({"item": item, "day": "2030-02-31"}));
    assert_contains(&no_day.error("invalid-arguments"), &["day"]);

    // This needs no grant, and the second call finds nothing of the first's.
    project.grant_tools("");
    for _ in 0..2 {
        let called = project.run(&["tool:call", "everyday", "module=wave", "--json"]);
        let called = called.success().json();
        assert_eq!(
            called["output"],
            json!(["1", "42", "2030-07-01T21:00:00+09:00", "wave"])
        );
        assert_eq!(
            (&called["denials"], &called["changes"]),
            (&json!([]), &Value::Null)
        );
    }
}

#[test]
fn a_typescript_file_is_a_plugin() {
    let (project, server) = with_server();
    let mut source = include_str!("one_file/tools.ts").to_owned();
    for (number, example) in examples("docs/javascript.md", "ts").iter().enumerate() {
        project.write(&format!("example{number}.ts"), example);
        source += &format!("export * from './example{number}.ts';\n");
    }
    project.write("tools.ts", source);
    project.run(&["plugin:build", "tools.ts"]).success();
    check_files(&project);
    check_call(&project, "(tools.ts:", "throw new Error(\"it went wrong\")");
    check_requests(&project, &server, &["fetch"]);
    check_examples(&project, &server);
    let source = &listed(&project, "copy")["input_schema"]["properties"]["source"];
    assert_eq!(
        source,
        &json!({"type": "string", "description": "What to copy."})
    );
    assert_contains(
        &project.call("tokyo", json!({})).error("failed"),
        &["time zones"],
    );

    assert_eq!(project.call("local_hour", json!({})).ok(), 0);
    project.grant_tools("env.TZ = 'Asia/Tokyo'");
    assert_contains(
        &project.call("local_hour", json!({})).error("failed"),
        &["TZ is Asia/Tokyo"],
    );

    let gzip = b"\x1f\x8b\x08\0\0\0\0\0\0\x03\xcb\xc8\x04\0\xac\x2a\x93\xd8\x02\0\0\0";
    let packed = Server::with_pages(&[
        ("/gzip", "200 OK\ncontent-encoding: gzip", gzip),
        ("/br", "200 OK\ncontent-encoding: br", b"?"),
    ]);
    project.grant_tools(&format!("http = ['{}']", packed.url("")));
    let fetch = |path| project.call("fetch", json!({"url": packed.url(path)}));
    assert_eq!(fetch("/gzip").ok()[0], "hi");
    assert_contains(&fetch("/br").error("failed"), &["encoding br"]);

    project.grant_tools("limits.disk = '10B'");
    assert_contains(
        &project.call("everyday", json!({})).error("limit"),
        &["disk"],
    );
    project.grant_tools("");
    install_sdk(&project);
    project.write("package.json", r#"{"type": "module"}"#);
    let script = "console.log(JSON.stringify(await (await import('./tools.ts')).everyday()))";
    let mut node = project.program(&test_tool("conda/bin/node"));
    let in_node = project.finish(node.args(["--input-type=module", "-e", script]));
    assert_eq!(
        project.call("everyday", json!({})).ok(),
        in_node.success().json()
    );
    check_types(&project, "tools.ts");
}

/// Installs the SDK's tarball, and links to the packages that go with it.
fn install_sdk(project: &Project) {
    project.mkdir("node_modules/toolcell");
    let tarball = test_tool("sdks/toolcell-0.1.0.tgz");
    let unpack = [
        "-xzf",
        &tarball,
        "-C",
        "node_modules/toolcell",
        "--strip-components=1",
    ];
    project
        .finish(project.program("tar").args(unpack))
        .success();
    for package in ["zod", "@types"] {
        let installed = test_tool(&format!("toolchains/js/node_modules/{package}"));
        project.link(&format!("node_modules/{package}"), &installed);
    }
}

fn check_types(project: &Project, file: &str) {
    let mut tsc = project.program(&test_tool("node/node_modules/.bin/tsc"));
    tsc.args([
        "--noEmit",
        "--strict",
        "--skipLibCheck",
        "--allowImportingTsExtensions",
    ]);
    tsc.args(["--module", "nodenext", "--types", "node", file]);
    project.finish(&mut tsc).success();
}

/// Runs `plugin:new`, and moves into the project that it made.
fn started(language: &str) -> Project {
    let mut project = Project::new().with_toolchains();
    project
        .run(&["plugin:new", "notes", "--lang", language])
        .success();
    project.root = project.path("notes");
    project
}

fn check_new_project(project: &Project) {
    project.run(&["plugin:build"]).success();
    assert_eq!(
        project.call("greet", json!({"name": "world"})).ok(),
        "Hello, world!"
    );
    project.write("note", "one two");
    assert_eq!(project.call("count_words", json!({"path": "note"})).ok(), 2);
}

#[test]
fn a_new_python_project_is_tested_with_no_build_and_then_built() {
    let project = started("python");
    let tested = project.finish(&mut project.program(&test_tool("venv/bin/pytest")));
    assert_contains(&tested.success().stdout, &["2 passed"]);
    let mut mypy = project.program(&test_tool("venv/bin/mypy"));
    project.finish(mypy.args(["--strict", "app.py"])).success();
    check_new_project(&project);
}

#[test]
fn a_new_javascript_or_typescript_project_is_tested_with_no_build_and_then_built() {
    for language in ["js", "ts"] {
        let project = started(language);
        install_sdk(&project);
        let mut node = project.program(&test_tool("conda/bin/node"));
        let tested = project.finish(node.args(["--test", "--test-reporter=tap"]));
        assert_contains(&tested.success().stdout, &["# pass 2"]);
        if language == "ts" {
            check_types(&project, "app.test.ts");
            check_new_project(&project);
        }
    }
}

#[test]
fn the_python_sdks_own_tests_pass_against_its_wheel() {
    let project = Project::new().with_env(
        "PYTHONPATH",
        &test_tool("sdks/toolcell-0.1.0-py3-none-any.whl"),
    );
    project.write("test_sdk.py", include_str!("one_file/test_sdk.py"));
    project
        .finish(&mut project.program(&test_tool("venv/bin/pytest")))
        .success();
}

#[test]
fn a_javascript_dependency_that_cannot_work_fails_the_build() {
    let project = Project::new().with_toolchains();
    let tool = "import { tool } from 'toolcell'; import { two } from 'helper';
        export const number = tool({ description: 'Two.', run: two });";
    project.write("tools.js", tool);
    project.write("node_modules/helper/addon.node", "");
    for (import, told) in [
        ("./addon.node", "is native code"),
        ("node:net", "needs sockets"),
        ("child_process", "starts programs"),
    ] {
        let helper = format!(
            "const other = require('{import}'); exports.two = () => 2; exports.other = other;"
        );
        project.write("node_modules/helper/index.js", helper);
        let failed = project.run(&["plugin:build", "tools.js"]).exits(1);
        assert_contains(&failed.stderr, &["helper imports", told, "--unused"]);
        assert!(!project.exists("tools.wasm"));
    }
    project
        .run(&["plugin:build", "tools.js", "--unused", "child_process"])
        .success();
    project.grant_tools("");
    assert_eq!(project.call("number", json!({})).ok(), 2);

    for (mistake, told) in [
        (
            "run: two, needs: { raed: '.' }",
            "`raed` is not one of the keys",
        ),
        ("run: two, needs: { read: '{path}' }", "would be withheld"),
    ] {
        project.write("tools.js", tool.replace("run: two", mistake));
        let failed = project.run(&["plugin:build", "tools.js", "--unused", "child_process"]);
        assert_contains(&failed.exits(1).stderr, &[told]);
    }
}

#[test]
fn a_python_dependency_that_cannot_work_fails_the_build() {
    let project = Project::new().with_toolchains();
    let packages = ".venv/lib/python3.12/site-packages";
    project.write(
        &format!("{packages}/fast/__init__.py"),
        "from . import _core",
    );
    project.write(
        &format!("{packages}/fast/_core.cpython-312-x86_64-linux-gnu.so"),
        "",
    );
    project.write(
        &format!("{packages}/shell.py"),
        "import subprocess as s\ndef go(): s.run(['ls'])",
    );
    for (import, told) in [
        ("fast", "fast has native code"),
        ("shell", "shell calls subprocess.run"),
        ("mcp.server.fastmcp", "pydantic 2"),
    ] {
        let tool =
            format!("from toolcell import tool\n@tool\ndef go():\n  'Go.'\n  import {import}\n");
        project.write("tools.py", tool);
        let failed = project.run(&["plugin:build", "tools.py"]).exits(1);
        assert_contains(&failed.stderr, &[told]);
        assert!(!failed.stderr.contains("Traceback"), "{}", failed.stderr);
    }
}
