//! Which tools a plugin may call, and who says so.

use serde_json::{Value, json};

use super::{FILES, MEMORY, caller, configure, probe, project_with, result, script};
use crate::support::{HttpServer, Project, assert_contains, text_of};

const READ: &str = "return await tools.read_file({path: 't/a'})";

fn untrusted(calls: &str, tables: &str) -> Project {
    let project = Project::new();
    project.write("t/a", "text");
    configure(&project, calls, tables);
    project
}

#[test]
fn flags_are_enough_to_run_a_script_over_files() {
    let project = Project::new();
    project.write("notes/a.md", "text");
    let code = r#"
        const paths = await tools.find_files({ path: "notes", pattern: "*.md" });
        for (const path of paths) {
          const text = await tools.read_file({ path });
          await tools.write_file({ path, content: `# ${path}\n\n${text}` });
        }
        return paths.length;"#;
    let flags = [
        "--plugin",
        "builtin:files",
        "--allow-write",
        ".",
        "--plugin",
        "builtin:script",
    ];
    let run = |more: &[&str]| {
        project.call_with(
            "run_script",
            json!({"code": code}),
            &[&flags, more].concat(),
        )
    };
    assert_eq!(
        run(&[]).denied("not-granted")["fix"],
        "--allow-call find_files"
    );
    assert_eq!(run(&["--allow-call", "*"]).ok()["result"], 1);
    assert_eq!(project.read("notes/a.md"), "# notes/a.md\n\ntext");
}

#[test]
fn a_grant_is_approved_for_the_plugins_that_it_then_matches() {
    let project = untrusted("calls = ['*']", FILES);
    let denial = script(&project, READ).denied("untrusted");
    assert_eq!(
        [&denial["capability"], &denial["fix"]],
        ["calls", "toolcell policy:trust script"]
    );
    assert_contains(&project.run(&["plugin:list"]).success().stdout, &["script"]);
    project.run(&["policy:trust", "--yes"]).success();
    assert_eq!(result(&project, READ), "text");

    configure(&project, "calls = ['*']", &[FILES, MEMORY].concat());
    script(&project, "await tools.recall()").denied("untrusted");
    assert_eq!(result(&project, READ), "text");
    assert_eq!(result(&project, "return 'recall' in tools"), false);
    assert_contains(
        &project.run(&["policy:show"]).success().stdout,
        &["* of files", "calls * of memory"],
    );
    project.run(&["policy:trust", "--yes"]).success();
    assert_eq!(result(&project, "return await tools.recall()"), json!([]));

    configure(&project, "calls = ['read_*']", &[FILES, MEMORY].concat());
    assert_eq!(
        result(&project, "return Object.keys(tools)"),
        json!(["read_file", "read_files"])
    );
}

#[test]
fn commands_add_grant_and_revoke_calls() {
    let project = Project::new();
    project.write("t/a", "text");
    project
        .run(&["plugin:add", "builtin:files", "--allow-read", "t", "--yes"])
        .success();
    let added = project
        .run(&[
            "plugin:add",
            "builtin:script",
            "--allow-call",
            "list_*",
            "--yes",
        ])
        .success();
    assert!(
        added.stderr.ends_with("Granted:\n  calls list_*\n"),
        "{}",
        added.stderr
    );
    assert_eq!(
        result(&project, "return await tools.list_directory({path: 't'})"),
        json!(["a"])
    );
    project.run_fix(&script(&project, READ).denied("not-granted"));
    assert_eq!(result(&project, READ), "text");
    for (command, cause) in [
        (
            ["policy:revoke", "script", "--allow-call", "list_directory"],
            "wider grant",
        ),
        (
            ["policy:revoke", "script", "--allow-call", "other"],
            "no grant of calls other",
        ),
        (
            ["policy:grant", "script", "--allow-call", "*_file"],
            "not a tool's whole name",
        ),
        (
            ["policy:grant", "files", "--allow-call", "*"],
            "this is none",
        ),
    ] {
        assert_contains(&project.run(&command).refused(), &[cause]);
    }
    project
        .run(&["policy:revoke", "script", "--allow-call", "read_*"])
        .success();
    script(&project, READ).denied("not-granted");
    result(&project, "await tools.list_directory({path: 't'})");
}

#[test]
fn a_ceiling_allows_only_the_calls_that_it_names() {
    let project = untrusted("calls = ['read_file']", FILES).trusted();
    let ceiling = project.beside("ceiling.toml");
    let call = [
        "tool:call",
        "run_script",
        &json!({"code": READ}).to_string(),
        "--ceiling",
        &ceiling,
    ];
    for (calls, is_allowed) in [
        ("", false),
        ("calls = ['read_files']", false),
        ("calls = ['read_*']", true),
    ] {
        project.write(
            "../ceiling.toml",
            format!("version = 1\nwrite = ['project']\n{calls}"),
        );
        match is_allowed {
            true => _ = project.run(&call).success(),
            false => assert_contains(
                &project.run(&call).refused(),
                &["calls", "does not allow read_file"],
            ),
        }
    }
}

#[test]
fn each_inner_call_has_its_own_authority_and_the_caller_gains_none() {
    let project = project_with(&[FILES, &caller("c", "calls = ['*']")].concat());
    project.write("t/a", "text");
    project.write("t/.env", "KEY=1");
    project.write("closed", "");
    let steps =
        |tool: &str, arguments: Value| json!({"steps": [{"tool": tool, "arguments": arguments}]});
    let read = |path: &str| steps("read_file", json!({"path": path}));
    assert_eq!(
        project.call("c_relay_reads", read("t/a")).ok(),
        json!(["text"])
    );
    assert_contains(
        project
            .call("c_relay", read("closed"))
            .denied("not-granted")["fix"]
            .as_str()
            .unwrap(),
        &["policy:grant files"],
    );
    project.call("c_relay", read("t/.env")).denied("protected");
    project
        .call("c_read_directly", json!({"path": "t/a"}))
        .denied("not-granted");
    let write = steps("write_file", json!({"path": "t/b", "content": ""}));
    project
        .call("c_relay_reads", write.clone())
        .denied("not-declared");
    project.call("c_relay", write).ok();
    // The denials are the file plugin's, and no grant to the caller would lift them.
    let suggested = project.run(&["policy:suggest", "--json"]).success().stdout;
    assert!(!suggested.contains("c_relay\""), "{suggested}");
}

#[test]
fn a_clients_only_rate_and_state_hold_inside_a_script() {
    let clients = "[clients.a]\ntoken-env = 'A'\nonly = ['run_script', 'search_tools', 'recall', 'remember']\nconcurrency = 1\n\
        [clients.b]\ntoken-env = 'B'\nrate = '6/h'";
    let project = project_with(&[FILES, MEMORY, clients].concat())
        .with_env("A", "token-of-client-a")
        .with_env("B", "token-of-client-b");
    project.write("t/a", "text");
    let team = HttpServer::serve(&project);
    let run = |client, code: &str| {
        text_of(&team.call(client, "run_script", json!({"code": code}))).to_owned()
    };
    assert_contains(&run("a", READ), &["no tool named `read_file`"]);
    assert_contains(
        &run(
            "a",
            "await tools.remember({text: 'x'}); return Object.keys(tools)",
        ),
        &[r#"["remember","recall"]"#],
    );
    assert!(
        !text_of(&team.call("a", "search_tools", json!({"query": "read_file"})))
            .contains("read_file(")
    );
    assert_contains(
        &run(
            "b",
            "return [await tools.recall(), await tools.read_file({path: 't/a'})]",
        ),
        &[r#"[[],"text"]"#],
    );
    assert_contains(
        &run("b", "for (let n = 0; n < 3; n++) await tools.recall()"),
        &["at its limit of 6 calls"],
    );
}

#[test]
fn hints_and_flags_count_all_that_a_tool_can_reach() {
    let others = [
        FILES,
        &probe("http = ['GET https://*']"),
        &caller("c", "calls = ['write_file']"),
    ]
    .concat();
    let project = project_with(&others);
    for (calls, read_only, open_world, is_flagged) in [
        ("'read_file'", true, false, false),
        ("'c_relay'", false, false, false),
        ("'p_fetch'", true, true, false),
        ("'read_file', 'p_fetch'", true, true, true),
    ] {
        configure(&project, &format!("calls = [{calls}]"), &others);
        let tools = project.tools();
        let hints = |name| {
            tools
                .iter()
                .find(|it| it["name"] == name)
                .map(|it| json!([it["read_only"], it["open_world"]]))
        };
        assert_eq!(
            hints("run_script").unwrap(),
            json!([read_only, open_world]),
            "{calls}"
        );
        assert_eq!(hints("search_tools").unwrap(), json!([true, false]));
        let flags = project.run(&["policy:show", "--json"]).success().json()["flags"].to_string();
        assert_eq!(flags.contains("run_script"), is_flagged, "{calls}");
    }
}

#[test]
fn an_unlisted_tool_is_reached_only_by_a_script_or_a_person() {
    let table = FILES.replace("['t']", "['t', '../outside']");
    let project = untrusted("calls = ['*']", &format!("{table}listed = false"));
    project.run(&["policy:trust", "--yes"]).success();
    let names = |flags: &[&str]| {
        project
            .run(&[&["tool:list", "--json"], flags].concat())
            .success()
            .tool_names()
    };
    assert_eq!(names(&[]), ["run_script", "search_tools"]);
    assert!(names(&["--all"]).contains(&"read_file".into()));
    let (mut client, read) = (project.serve(&[]), json!({"path": "t/a"}));
    assert_eq!(client.tools().len(), 2);
    assert_contains(
        &client.call_error("read_file", read.clone()),
        &["unknown-tool", "only a script"],
    );
    assert!(
        !client
            .call_error("read_fil", read.clone())
            .contains("`read_file`")
    );
    assert_eq!(project.call("read_file", read.clone()).ok(), "text");
    assert_eq!(result(&project, READ), "text");

    configure(&project, "calls = ['*']", &table);
    assert_eq!(text_of(&client.call("read_file", read)), "text");
    project
        .call("list_directory", json!({"path": "../outside"}))
        .denied("untrusted");
}

#[test]
fn a_plugins_name_in_place_of_a_tools_gets_a_warning() {
    let project = project_with("");
    for (name, is_warned_of) in [("files", true), ("read_file", false)] {
        configure(&project, &format!("calls = ['{name}']"), FILES);
        let warnings = project.run(&["tool:list"]).success().stderr;
        assert_eq!(warnings.contains("is a plugin's"), is_warned_of);
    }
}
