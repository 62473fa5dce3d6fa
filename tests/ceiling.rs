//! A ceiling that projects cannot raise.

use serde_json::json;

use crate::support::{Project, Server, assert_contains};

/// A trusted project with the probe, whose table goes on from line 4, under a ceiling beside it.
fn under(ceiling: &str, table: &str) -> Project {
    let project = Project::with("probe", table).trusted();
    project.write("../ceiling.toml", ceiling);
    let file = project.beside("ceiling.toml");
    project.with_env("TOOLCELL_CEILING", &file)
}

#[track_caller]
fn refusal(project: &Project) -> String {
    project.run(&["tool:list", "--trust"]).refused()
}

#[test]
fn each_excess_is_refused_with_its_line() {
    let secret =
        |from| format!("[plugins.probe.secrets.s]\nsend-to = 'a.example'\nheader = 'k'\n{from}");
    let (variable, file) = (secret("from-env = 'KEY'"), secret("from-file = '../key'"));
    for (table, line, too_low, enough) in [
        (
            "read = [\n'a',\n'.',\n]",
            6,
            "read = ['project/a']",
            "write = ['project']",
        ),
        (
            "write = ['a']",
            4,
            "read = ['project']",
            "write = ['project/a']",
        ),
        (
            "write = ['a']",
            4,
            "write = ['project']\nread = ['project/a/f']",
            "write = ['project']",
        ),
        (
            "read = ['a/f']\nwrite = ['a']",
            5,
            "write = ['project']\nread = ['project/a']",
            "write = ['project']\nread = ['project/a/f']",
        ),
        (
            "read = ['.npmrc']",
            4,
            "read = ['project']",
            "read = ['project/.npmrc']",
        ),
        (
            "read = ['link']",
            4,
            "read = ['project']",
            "read = ['outside']",
        ),
        (
            "read = ['.env']",
            4,
            "read = ['project']",
            "read = ['project/.env']",
        ),
        (
            "write = ['.git/hooks']",
            4,
            "write = ['project']",
            "write = ['project/.git']",
        ),
        (
            "http = ['a.example/v1']",
            4,
            "http = ['GET a.example']",
            "http = ['a.example']",
        ),
        (
            "http = ['http://localhost']",
            4,
            "http = ['*']",
            "http = ['http://localhost']",
        ),
        (
            "private-networks = ['10.0.0.0/9']",
            4,
            "",
            "private-networks = ['10.0.0.0/8']",
        ),
        (
            "pass-env = ['TZ']",
            4,
            "secrets = ['TZ']",
            "pass-env = ['TZ']",
        ),
        ("state = true", 4, "", "state = true"),
        (
            "[limits]\ndisk = '1MiB'\ntimeout = '31s'",
            6,
            "",
            "limits.timeout = '1m'",
        ),
        (
            "tools.ping.limits.disk = '2MiB'",
            4,
            "limits.disk = '1MiB'",
            "",
        ),
        (&variable, 7, "pass-env = ['KEY']", "secrets = ['KEY']"),
        (&file, 7, "secrets = ['key']", "secrets = ['./key']"),
        (
            "",
            3,
            "sources = ['proj', 'builtin:']",
            "sources = ['project']",
        ),
        (
            "[network]\nproxy = 'http://p.example'",
            5,
            "",
            "network.proxy = 'http://p.example'",
        ),
    ] {
        let project = under(too_low, table);
        ["a/f", ".env", ".git/hooks/f"]
            .iter()
            .for_each(|path| project.write(path, "text"));
        project.link("link", "../outside");
        project.link(".npmrc", "a/f");
        assert_contains(
            &refusal(&project),
            &[&format!("toolcell.toml line {line}:"), "[TMP]/ceiling.toml"],
        );
        project.write(
            "../ceiling.toml",
            format!("\u{feff}version = 1\r\n{enough}\r\n"),
        );
        assert!(!project.tools().is_empty(), "{table}");
    }
}

#[test]
fn flags_are_held_to_every_ceiling() {
    let project = under("read = ['project']", "");
    project.write("a/f", "text");
    project.write("../outside/narrow.toml", "read = ['../project/a', '.']");
    let list = |path, flags: &[&str]| {
        project.run(
            &[
                &["tool:list", "--plugin", "probe.wasm", "--allow-read", path],
                flags,
            ]
            .concat(),
        )
    };
    let narrow = ["--ceiling", "../outside/narrow.toml"];
    list(".", &[]).success();
    list("a", &narrow).success();
    assert_contains(
        &list(".", &narrow).refused(),
        &["--allow-read", "narrow.toml"],
    );
    assert_contains(
        &list("../outside", &narrow).refused(),
        &["--allow-read", "[TMP]/ceiling.toml"],
    );

    project.configure("probe", "read = ['.']");
    let both = project.run(&[
        narrow[0],
        narrow[1],
        "tool:list",
        "--ceiling",
        "../ceiling.toml",
    ]);
    assert_contains(&both.refused(), &["narrow.toml"]);
    assert_contains(
        &project.run(&["mcp:config", "cursor"]).success().stdout,
        &["--ceiling", "ceiling.toml"],
    );
}

#[test]
fn a_ceiling_that_cannot_be_read_stops_every_command() {
    let project = under("raed = []", "");
    for command in ["tool:list", "audit:show", "init"] {
        assert_contains(
            &project.run(&[command]).refused(),
            &["ceiling.toml line 1", "did you mean `read`"],
        );
    }
    project.write("../ceiling.toml", "");
    project.run(&["tool:list"]).success();
    assert_contains(
        &project
            .run(&["tool:list", "--ceiling", "gone.toml"])
            .refused(),
        &["gone.toml"],
    );
    assert_contains(
        &refusal(&project.with_env("TOOLCELL_CEILING", "")),
        &["is empty"],
    );
}

#[test]
fn an_unset_limit_is_the_lower_of_the_default_and_the_ceiling() {
    let project = under("read = ['project']\nlimits.output = '1KiB'", "read = ['.']");
    project.write("small", "x");
    project.write("large", "x".repeat(2000));
    project.guest_read("small").ok();
    project.guest_read("large").error("limit");
    project.write(
        "../ceiling.toml",
        "read = ['project']\nlimits.output = '1GiB'",
    );
    project.write("huge", "x".repeat(5 << 20));
    project.guest_read("large").ok();
    project.guest_read("huge").error("limit");
}

#[test]
fn a_source_is_refused_before_it_is_fetched() {
    let (server, project) = (Server::start(), under("sources = ['project']", ""));
    let url = server.url("/a.wasm");
    assert_contains(
        &project.run(&["plugin:inspect", &url]).refused(),
        &["does not allow the source"],
    );
    assert_contains(
        &project.run(&["tool:list", "--plugin", &url]).refused(),
        &["--plugin", "the ceiling"],
    );
    assert_eq!(server.connections(), 0);
    project.run(&["plugin:inspect", "probe.wasm"]).success();
}

#[test]
fn with_verify_keys_only_built_ins_go_unsigned() {
    let project = under("verify-keys = ['ours.pub']", "");
    project.write("../ours.pub", "key");
    assert_contains(
        &refusal(&project),
        &["toolcell.toml line 2", "`verify-keys`"],
    );
    project
        .run(&["tool:list", "--plugin", "builtin:files"])
        .success();
}

#[test]
fn a_project_does_not_say_where_state_is_kept() {
    let project = under("", "[server]\nstate-url = 'redis://state.example'");
    assert_contains(
        &refusal(&project),
        &["toolcell.toml line 5", "TOOLCELL_STATE_URL"],
    );
    project.configure("probe", "[server]\nallowed-hosts = ['tools.example']");
    project.run(&["tool:list"]).success();
}

#[test]
fn nothing_is_installed_past_it() {
    let project = under("read = ['project/a']\nsources = ['project']", "");
    project.write("a/f", "text");
    project.install("echo", "echo.wasm");
    project.install("echo", "../outside/echo.wasm");
    let before = project.read("toolcell.toml");
    let add = |source, path| {
        project.run(&[
            "plugin:add",
            source,
            "--prefix=e",
            "--allow-read",
            path,
            "--yes",
        ])
    };
    for (source, path) in [("../outside/echo.wasm", "a"), ("echo.wasm", ".")] {
        assert_contains(&add(source, path).refused(), &["the ceiling"]);
        assert_eq!(project.read("toolcell.toml"), before);
    }
    add("echo.wasm", "a").success();

    project.install("notes", "notes.wasm");
    let added = project
        .run(&["plugin:add", "notes.wasm", "--yes", "--json"])
        .success()
        .json();
    assert_eq!(added["granted"], json!([]));
    assert_ne!(added["ungranted"], json!([]));
    for offer in added["ungranted"].as_array().unwrap() {
        assert_eq!(
            (&offer["caution"], &offer["fix"]),
            (&json!("the ceiling does not allow it"), &json!(null))
        );
    }
}

#[test]
fn commands_write_nothing_that_it_would_refuse() {
    let project = under("read = ['project/a']\nlimits.timeout = '20s'", "");
    for path in ["a/f", "b/f"] {
        project.write(path, "text");
        project.guest_read(path).denied("not-granted");
    }
    let before = project.read("toolcell.toml");
    let refused = project
        .run(&["policy:grant", "probe", "--allow-read", "b"])
        .refused();
    assert_contains(&refused, &["--allow-read", "the ceiling"]);
    assert_eq!(project.read("toolcell.toml"), before);

    project.run(&["policy:suggest", "--yes"]).success();
    project.guest_read("a/f").ok();
    project.guest_read("b/f").denied("not-granted");
    project
        .run(&["policy:grant", "probe", "--allow-read", "a"])
        .success();

    project.configure("probe", "read = ['b']");
    project
        .run(&["policy:revoke", "probe", "--allow-read", "b"])
        .success();
    project.run(&["tool:list"]).success();
}

#[test]
fn no_guest_changes_the_ceiling_or_reads_its_secrets() {
    let project =
        Project::with("probe", "write = ['.']").with_env("TOOLCELL_CEILING", "etc/most.toml");
    project.write("etc/most.toml", "write = ['..']\nsecrets = ['./key']");
    project.write("etc/key", "private");
    project.guest_write("etc/most.toml").denied("protected");
    project.guest_rename("etc", "moved").denied("protected");
    project.guest_read("etc/key").denied("protected");
    project.guest_write("etc/other").ok();
}

#[test]
fn a_running_server_follows_it() {
    let project = under("read = ['project']", "read = ['.']");
    let mut client = project.serve(&[]);
    project.write("../ceiling.toml", "");
    assert_contains(
        &client.call_error("ping", json!({})),
        &["toolcell.toml line 4", "the ceiling"],
    );
    std::fs::remove_file(project.beside("ceiling.toml")).unwrap();
    assert_contains(&client.call_error("ping", json!({})), &["cannot read"]);
    project.write("../ceiling.toml", "read = ['project']");
    assert_ne!(client.call("ping", json!({}))["isError"], true);
}

#[test]
fn managing_plugins_is_refused_as_running_them_is() {
    for command in [
        &["plugin:sync"][..],
        &["plugin:list"],
        &["plugin:update", "--yes"],
    ] {
        let project = under("limits.timeout = '10s'", "[limits]\ntimeout = '20s'");
        assert_contains(
            &project.run(command).refused(),
            &["toolcell.toml line 5:", "ceiling.toml"],
        );
        assert!(!project.exists("toolcell.lock"));
        project.write("../ceiling.toml", "limits.timeout = '20s'");
        project.run(command).success();
    }
}

#[test]
fn a_denial_offers_no_fix_that_the_ceiling_would_refuse() {
    let (allowed, other) = (Server::start(), Server::start());
    let project = under(
        &format!("read = ['project/open']\nhttp = ['{}']", allowed.url("")),
        "",
    );
    ["open", "closed"]
        .iter()
        .for_each(|path| project.write(path, "text"));
    for refused in [
        project.guest_read("closed"),
        project.guest_write("open"),
        project.guest_fetch(&other.url("/")),
    ] {
        assert_eq!(refused.denied("not-granted").get("fix"), None);
    }
    project.run_fix(&project.guest_read("open").denied("not-granted"));
    project.run_fix(&project.guest_fetch(&allowed.url("/")).denied("not-granted"));
    project.guest_read("open").ok();
    project.guest_fetch(&allowed.url("/")).ok();
}
