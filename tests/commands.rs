//! `init`, `tool:list`, `tool:call`, `plugin:inspect` and the grant flags.

use serde_json::json;

use crate::support::{Project, Server, assert_contains, fixture};

#[test]
fn init_writes_a_file_that_loads_and_takes_a_plugin() {
    let project = Project::new();
    assert_eq!(project.run(&["init"]).success().stdout, "");
    project.tools();
    project.install("echo", "echo.wasm");
    project.write(
        "toolcell.toml",
        project.read("toolcell.toml") + "\n[plugins.echo]\nsource = 'echo.wasm'\n",
    );
    assert_eq!(project.call("echo", json!({"text": "hi"})).ok(), "hi");
}

#[test]
fn init_never_overwrites() {
    let project = Project::new();
    project.write("toolcell.toml", "version = 1 # mine\n");
    insta::assert_snapshot!(project.run(&["init"]).refused(), @"error: [TMP]/project/toolcell.toml already exists: edit it, or remove it to start again");
    assert_eq!(project.read("toolcell.toml"), "version = 1 # mine\n");
}

#[test]
fn commands_work_typed_with_a_space() {
    let project = Project::with("echo", "");
    let listing = project.run(&["tool:list"]).success().stdout;
    insta::assert_snapshot!(listing, @"
    echo(text)
        echo: func(text: string) -> string
    ");
    assert_eq!(project.run(&["tool", "list"]).success().stdout, listing);
    assert_eq!(
        project
            .run(&["tool", "call", "echo", "text=tool list"])
            .success()
            .stdout,
        "tool list"
    );
}

#[test]
fn an_unknown_command_names_the_nearest() {
    assert_contains(
        &Project::new().run(&["tool:lsit"]).refused(),
        &["tool:list"],
    );
}

#[test]
fn a_call_as_json_has_the_documented_shape() {
    let project = Project::with("probe", "");
    let shape = |tool, arguments| {
        let mut json = project.call(tool, arguments).json;
        assert!(json["duration_ms"].take().is_number());
        assert!(json["id"].take().is_string() && json["run"].take().is_string());
        format!("{json:#}").replace(&project.root, "[ROOT]")
    };
    insta::assert_snapshot!(shape("ping", json!({})), @r#"
    {
      "ok": true,
      "output": "pong",
      "id": null,
      "run": null,
      "denials": [],
      "duration_ms": null
    }
    "#);
    insta::assert_snapshot!(shape("read_file", json!({"path": "probe.wasm"})), @r#"
    {
      "ok": false,
      "error": {
        "kind": "denied",
        "message": "Permission denied (os error 2)",
        "hint": "only the user can allow this, with: toolcell policy:grant probe --allow-read [ROOT]/probe.wasm"
      },
      "id": null,
      "run": null,
      "denials": [
        {
          "capability": "read",
          "resource": "[ROOT]/probe.wasm",
          "cause": "not-granted",
          "fix": "toolcell policy:grant probe --allow-read [ROOT]/probe.wasm"
        }
      ],
      "duration_ms": null
    }
    "#);
}

#[test]
fn without_json_data_goes_to_stdout_and_errors_to_stderr() {
    let project = Project::with("probe", "");
    project.write("notes.txt", "");
    assert_eq!(
        project.run(&["tool:call", "preopens"]).success().json(),
        json!(["/"])
    );
    let denied = project
        .run(&["tool:call", "read_file", "path=notes.txt"])
        .exits(1);
    assert_eq!(denied.stdout, "");
    insta::assert_snapshot!(denied.stderr, @"
    denied: read [TMP]/project/notes.txt is not granted
      to allow it: toolcell policy:grant probe --allow-read [TMP]/project/notes.txt
    error: denied: Permission denied (os error 2)
    hint: only the user can allow this, with: toolcell policy:grant probe --allow-read [TMP]/project/notes.txt
    ");
}

#[test]
fn inspect_shows_tools_and_imports_with_no_project() {
    let project = Project::new();
    for flags in [&[][..], &["--json"]] {
        let inspect = |name| {
            project
                .run(&[&["plugin:inspect", &fixture(name)], flags].concat())
                .success()
                .stdout
        };
        assert_contains(
            &inspect("probe"),
            &["read_file", "wasi:filesystem", "wasi:http", "sha256:"],
        );
        assert_contains(
            &inspect("types"),
            &["Greets someone by name.", "new_counter", "resource"],
        );
    }
    assert!(
        project
            .run(&["plugin:inspect", &fixture("echo"), "--json"])
            .json()
            .is_object()
    );
    assert_eq!(project.files_under("."), [""; 0]);
}

#[test]
fn inspect_refuses_what_is_no_component() {
    let project = Project::new();
    project.write("notes.txt", "just some notes");
    assert_contains(
        &project.run(&["plugin:inspect", "notes.txt"]).refused(),
        &["notes.txt"],
    );
}

#[test]
fn flags_grant_with_no_file_and_no_approval() {
    let (project, server, probe) = (
        Project::new().with_env("UNITS", "metric"),
        Server::start(),
        fixture("probe"),
    );
    project.write("../outside/a.txt", "outside");
    project.mkdir("out");
    let origin = server.url("");
    for (tool, arguments, flag, value) in [
        (
            "read_file",
            json!({"path": "../outside/a.txt"}),
            "--allow-read",
            "../outside",
        ),
        (
            "write_file",
            json!({"path": "out/a.txt", "text": "new"}),
            "--allow-write",
            "out",
        ),
        ("fetch", json!({"url": origin}), "--allow-http", &origin),
    ] {
        let denial = project
            .call_with(tool, arguments.clone(), &["--plugin", &probe])
            .denied("not-granted");
        let fix = shlex::split(denial["fix"].as_str().unwrap()).unwrap();
        assert_eq!((fix.len(), fix[0].as_str()), (2, flag), "{denial}");
        project
            .call_with(
                tool,
                arguments.clone(),
                &["--plugin", &probe, flag, &fix[1]],
            )
            .ok();
        project
            .call_with(tool, arguments, &["--plugin", &probe, flag, value])
            .ok();
    }
    let passed = project.call_with(
        "env_vars",
        json!({}),
        &["--plugin", &probe, "--pass-env", "UNITS"],
    );
    assert_eq!(passed.ok(), json!([["UNITS", "metric"]]));
    assert!(!project.exists("toolcell.toml") && !project.exists("toolcell.lock"));
}

#[test]
fn a_grant_flag_belongs_to_the_plugin_before_it() {
    let (project, probe, echo) = (Project::new(), fixture("probe"), fixture("echo"));
    project.write("a.txt", "text");
    let read = |flags: &[&str]| project.call_with("read_file", json!({"path": "a.txt"}), flags);
    read(&["--plugin", &probe, "--allow-read", ".", "--plugin", &echo]).ok();
    read(&["--plugin", &echo, "--plugin", &probe, "--allow-read", "."]).ok();
    read(&["--plugin", &probe, "--plugin", &echo, "--allow-read", "."]).denied("not-granted");
    insta::assert_snapshot!(project.run(&["tool:list", "--allow-read", ".", "--plugin", &probe]).refused(), @"
    error: --allow-read belongs to the --plugin before it, and there is none
    For a plugin in toolcell.toml, run: toolcell policy:grant PLUGIN --allow-read PATH

    Usage: toolcell [OPTIONS] <COMMAND>

    For more information, try '--help'.
    ");
}

#[test]
fn the_plugin_flag_stands_in_for_the_file() {
    let project = Project::with("probe", "read = ['.']");
    let listing = project
        .run(&["tool:list", "--json", "--plugin", &fixture("echo")])
        .success();
    assert_eq!(listing.tool_names(), ["echo"]);
    assert_eq!(listing.tools()[0]["plugin"], "echo");
    let arguments = json!({"path": "toolcell.toml"});
    project
        .call_with("read_file", arguments, &["--plugin", "probe.wasm"])
        .denied("not-granted");
}

#[test]
fn bad_grant_flags_are_bad_usage() {
    let (project, probe) = (Project::new(), fixture("probe"));
    let errors = [
        ["--allow-read", "absent"],
        ["--allow-http", "ftp://localhost"],
        ["--pass-env", "TOOLCELL_HOME"],
    ]
    .map(|[flag, value]| {
        project
            .run(&["tool:list", "--plugin", &probe, flag, value])
            .refused()
    });
    insta::assert_snapshot!(errors.concat(), @r#"
    error: plugin `probe` (--plugin): read: [TMP]/project/absent does not exist; create it, or correct the grant
    error: --allow-http: "ftp://localhost" is not an HTTP rule: the scheme must be http or https. Write one such as "GET https://api.example.com/v1/"
    error: --pass-env: "TOOLCELL_HOME" is one of toolcell's own variables, which no plugin may read
    "#);
}

#[test]
fn a_signal_ends_a_call_whose_result_nobody_reads() {
    use rustix::process::{Pid, Signal, kill_process};
    let project = Project::with("probe", "");
    let mut command = project.command(&["tool:call", "big_result", "bytes=3000000"]);
    let mut child = command
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    crate::support::wait_until("toolcell ends", || child.try_wait().unwrap().is_some());
    assert_eq!(
        (
            child.wait().unwrap().code(),
            project.audit_log().lines().count()
        ),
        (Some(1), 1)
    );
}
