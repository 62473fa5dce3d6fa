//! Finding and reading `toolcell.toml`.

use serde_json::json;

use crate::support::{Project, assert_contains};

#[track_caller]
fn refusal(table: &str) -> String {
    Project::with("echo", table).run(&["tool:list"]).refused()
}

#[test]
fn it_is_found_from_below_and_paths_start_at_its_directory() {
    let project = Project::with("probe", "read = ['docs']");
    project.write("docs/a.txt", "text");
    project.mkdir("deep/down");
    let read = || project.command(&["tool:call", "read_file", "path=docs/a.txt"]);
    assert_eq!(
        project
            .finish(read().current_dir(project.path("deep/down")))
            .success()
            .stdout,
        "text"
    );

    let mut elsewhere = read();
    elsewhere.current_dir(project.beside("outside"));
    insta::assert_snapshot!(project.finish(&mut elsewhere).refused(), @"error: there is no toolcell.toml in [TMP]/outside or above it; run `toolcell init` or `toolcell plugin:add`, or give a command that runs tools a --plugin");
    assert_eq!(
        project
            .finish(elsewhere.args(["--project-root", "../project"]))
            .success()
            .stdout,
        "text"
    );
}

#[test]
fn a_missing_project_root_is_named() {
    assert_contains(
        &Project::with("echo", "")
            .run(&["tool:list", "--project-root", "absent"])
            .refused(),
        &["absent"],
    );
}

#[test]
fn a_bom_crlf_spaces_and_accents_just_work() {
    let project = Project::named("mon projet d'été");
    project.install("probe", "mes outils/sondé.wasm");
    project.write("mes données/résumé final.txt", "voilà");
    let lines = [
        "\u{feff}version = 1",
        "[plugins.p]",
        "source = 'mes outils/sondé.wasm'",
        "read = ['mes données']",
        "",
    ];
    project.write("toolcell.toml", lines.join("\r\n"));
    assert_eq!(
        project.guest_read("mes données/résumé final.txt").ok(),
        "voilà"
    );
    assert_eq!(
        project
            .guest_read(&project.path("mes données/résumé final.txt"))
            .ok(),
        "voilà"
    );
}

#[test]
fn a_tilde_is_the_home_directory() {
    let project = Project::with("probe", "read = ['~/notes']").trusted();
    project.write("../home/notes/a.txt", "at home");
    assert_eq!(
        project.guest_read(&project.beside("home/notes/a.txt")).ok(),
        "at home"
    );
}

#[test]
fn an_unknown_key_gives_its_line_and_the_nearest_key() {
    let errors = [
        "raed = ['.']",
        "pass_env = ['TZ']",
        "\n[limits]\ntimeuot = '1s'",
        "[plugin.other]",
    ]
    .map(refusal);
    insta::assert_snapshot!(errors.concat(), @"
    error: toolcell.toml line 4: `plugins.echo.raed`: unknown key; did you mean `read`? The keys here are source, pin, verify-key, prefix, only, listed, ask, read, write, writes, deny, http, private-networks, origins, args, mounts, env, pass-env, state, calls, secrets, limits, tools
    error: toolcell.toml line 4: `plugins.echo.pass_env`: unknown key; did you mean `pass-env`? The keys here are source, pin, verify-key, prefix, only, listed, ask, read, write, writes, deny, http, private-networks, origins, args, mounts, env, pass-env, state, calls, secrets, limits, tools
    error: toolcell.toml line 6: `limits.timeuot`: unknown key; did you mean `timeout`? The keys here are timeout, memory, output, disk, download
    error: toolcell.toml line 4: `plugin`: unknown key; did you mean `plugins`? The keys here are version, id, limits, audit, history, server, clients, network, flow, plugins
    ");
}

#[test]
fn a_bad_value_gives_its_line() {
    let tables = [
        "read = [",
        "read = 'docs'",
        "limits.timeout = 'soon'",
        "limits.memory = 'plenty'",
        "http = ['ftp://localhost']",
        "prefix = 'No Good'",
    ];
    insta::assert_snapshot!(tables.map(refusal).concat(), @r#"
    error: toolcell.toml line 4, column 9: not valid TOML: unclosed array, expected `]`
    error: toolcell.toml line 4: `plugins.echo.read`: expected a list of strings, such as ["a", "b"], found string
    error: toolcell.toml line 4: `plugins.echo.limits.timeout`: "soon" is not a time between "1ms" and "24h", such as "30s"
    error: toolcell.toml line 4: `plugins.echo.limits.memory`: "plenty" is not a size with a unit, such as "64MiB"
    error: toolcell.toml line 4: `plugins.echo.http`: "ftp://localhost" is not an HTTP rule: the scheme must be http or https. Write one such as "GET https://api.example.com/v1/"
    error: toolcell.toml line 4: `plugins.echo.prefix`: "No Good" is not a prefix: use up to 32 lower-case letters, digits and `_`, and no digit first
    "#);
}

#[test]
fn a_file_that_is_too_new_too_deep_or_not_text_is_refused() {
    let project = Project::new();
    let deep = format!("version = 1\nid = {}", "[".repeat(100_000));
    for (contents, cause) in [
        (&b"version = 2"[..], "version"),
        (deep.as_bytes(), "line 2"),
        (b"\xff\xfev\0", "UTF-8"),
    ] {
        project.write("toolcell.toml", contents);
        let error = project.run(&["tool:list"]).refused();
        assert!(error.len() < 2000, "the error has {} bytes", error.len());
        assert_contains(&error, &["toolcell.toml", cause]);
    }
}

#[test]
fn a_missing_folder_is_named() {
    insta::assert_snapshot!(refusal("read = ['absent']"), @"error: plugin `echo` (toolcell.toml line 2): read: [TMP]/project/absent does not exist; create it, or correct the grant; to drop the grant, run: toolcell policy:revoke echo --allow-read=absent");
    assert_contains(&refusal("write = ['absent/out']"), &["absent"]);
}

#[test]
fn a_prefix_goes_in_front_of_every_name() {
    let project = Project::with("echo", "prefix = 'my'");
    assert_eq!(project.call("my_echo", json!({"text": "hi"})).ok(), "hi");
    assert_contains(
        &project
            .call("echo", json!({"text": "hi"}))
            .error("unknown-tool"),
        &["my_echo"],
    );
}

#[test]
fn only_takes_names_without_the_prefix() {
    let project = Project::with("probe", "prefix = 'p'\nonly = ['ping', 'preopens']");
    assert_eq!(
        project.run(&["tool:list", "--json"]).tool_names(),
        ["p_ping", "p_preopens"]
    );
    project.call("p_ping", json!({})).ok();
    project.call("p_env_vars", json!({})).error("unknown-tool");
}

#[test]
fn a_name_that_matches_no_tool_withholds_the_plugin() {
    insta::assert_snapshot!(refusal("only = ['ecko']"), @"error: plugin `echo` (toolcell.toml line 2): `only` names `ecko`, which is not one of its tools; did you mean `echo`?");
    assert_contains(&refusal("tools.ecko.description = 'Gone.'"), &["ecko"]);
}

#[test]
fn the_first_plugin_keeps_a_contested_name() {
    let project = Project::with("echo", "[plugins.another]\nsource = 'echo.wasm'");
    let listing = project.run(&["tool:list", "--json"]).success();
    assert_eq!(listing.tool_names(), ["echo"]);
    assert_eq!(listing.tools()[0]["plugin"], "echo");
    insta::assert_snapshot!(listing.stderr, @"warning: withheld tool `echo` of plugin `another`: the name `echo` is taken by plugin `echo`; give one of them a `prefix` in toolcell.toml");

    project.configure(
        "echo",
        "[plugins.another]\nsource = 'echo.wasm'\nprefix = 'another'",
    );
    assert_eq!(
        project.run(&["tool:list", "--json"]).tool_names(),
        ["another_echo", "echo"]
    );
}

#[test]
fn grants_belong_to_one_plugin() {
    let project = Project::with(
        "probe",
        "read = ['.']\n[plugins.twin]\nsource = 'probe.wasm'\nprefix = 'twin'",
    );
    project.write("a.txt", "text");
    project.guest_read("a.txt").ok();
    project
        .call("twin_read_file", json!({"path": "a.txt"}))
        .denied("not-granted");
}

#[test]
fn text_that_was_pasted_from_elsewhere_is_named_as_the_cause() {
    for (line, advice) in [
        ("prefix =\u{a0}'a'", "no-break space"),
        ("prefix = \u{201c}a\u{201d}", "curly quote"),
        (r#"read = ["docs\sub"]"#, "with `/`"),
        ("```", "Markdown fence"),
    ] {
        assert_contains(
            &Project::with("echo", line).run(&["tool:list"]).refused(),
            &["line 4", advice],
        );
    }
    Project::with("echo", "prefix = 'a' # \u{201c}a\u{201d}\u{a0}")
        .run(&["tool:list"])
        .success();
}

#[test]
fn a_merge_conflict_is_named() {
    assert_contains(
        &refusal("<<<<<<< HEAD\nread = []\n=======\n>>>>>>> other"),
        &["line 4", "merge conflict"],
    );
}
