//! A script's calls take effect together, or not at all.

use std::fs;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{FILES, MEMORY, caller, configure, probe, project_with, records, result, script};
use crate::history::{self, tree};
use crate::remote::scripted::Scripted;
use crate::support::{Project, Server, assert_contains, text_of, wait_until};

const JOB: &str = r#"
    await tools.write_file({path: "t/new/a.txt", content: "one\n"});
    await tools.edit_file({path: "t/new/a.txt", edits: [{old_text: "one", new_text: "two"}]});
    await tools.move_file({source: "t/old.txt", destination: "t/new/b.txt"});
    await tools.remember({text: "moved"});
    const seen = [await tools.find_files({path: "t", pattern: "*.txt"}), await tools.read_file({path: "t/new/a.txt"}), (await tools.recall()).length];
"#;

fn job_project() -> Project {
    let project = project_with(&format!("{FILES}{MEMORY}"));
    project.write("t/old.txt", "old\n");
    project
}

#[track_caller]
fn assert_untouched(project: &Project) {
    assert_eq!(project.files_under("t"), [project.path("t/old.txt")]);
    assert_eq!(
        project.call("recall", json!({})).ok(),
        "Nothing is remembered."
    );
}

#[test]
fn each_call_sees_the_earlier_ones_and_one_undo_takes_all_back() {
    let project = job_project();
    let seen = json!([["t/new/a.txt", "t/new/b.txt"], "two\n", 1]);
    let code = json!({"code": format!("{JOB} return seen;")});

    let dry = project.call_with("run_script", code.clone(), &["--dry-run"]);
    assert_eq!(dry.ok()["result"], seen);
    let kinds = Vec::from_iter(
        dry.json["changes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| &it["kind"]),
    );
    assert_eq!(kinds, ["create", "create", "move", "state"]);
    assert_eq!(dry.json["changes"][1]["diff"], "@@ -0,0 +1 @@\n+two\n");
    assert_untouched(&project);

    assert_eq!(project.call("run_script", code).ok()["result"], seen);
    assert_eq!(
        [project.read("t/new/a.txt"), project.read("t/new/b.txt")],
        ["two\n", "old\n"]
    );
    assert_contains(
        &project.call("recall", json!({})).ok().to_string(),
        &["moved"],
    );
    project.run(&["change:undo"]).success();
    assert_untouched(&project);
}

#[test]
fn a_script_that_fails_leaves_nothing_and_the_log_says_so() {
    let project = job_project();
    let failed = script(&project, &format!("{JOB} throw new Error('no');"));
    assert_contains(&failed.error("failed"), &["Error: no"]);
    assert_eq!(failed.json.get("irreversible"), None);
    let log = records(&project);
    let (outer, inner) = log.split_last().unwrap();
    assert_eq!(
        (inner.len(), &outer["id"], &outer["discarded"]),
        (7, &failed.json["id"], &json!(true))
    );
    assert!(
        inner
            .iter()
            .all(|it| it["parent"] == outer["id"] && it["run"] == outer["run"])
    );
    assert_eq!(inner[0]["plugin"], "files");
    assert_eq!(
        project.run(&["audit:show", "--changes"]).success().stdout,
        ""
    );
    assert_contains(
        &project.run(&["audit:show"]).success().stdout,
        &["part of", "drafted"],
    );
    assert_untouched(&project);
}

#[test]
fn a_call_that_fails_leaves_nothing_and_the_script_goes_on() {
    let tables = [
        FILES,
        MEMORY,
        &probe("write = ['t']"),
        &caller("c", "calls = ['*']"),
    ]
    .concat();
    let project = project_with(&tables);
    project.write("t/old.txt", "old");
    let code = r#"
        await tools.write_file({path: "t/a.txt", content: "kept"});
        await tools.remember({text: "kept"});
        const steps = [
            ["p_append_file", {path: "t/a.txt", text: " and lost"}],
            ["delete_file", {path: "t/old.txt"}],
            ["move_file", {source: "t/a.txt", destination: "t/d/b.txt"}],
            ["remember", {text: "lost"}],
        ].map(([tool, input]) => ({tool, arguments: input}));
        const error = await tools.c_relay({steps, fail: true}).catch((error) => error);
        return [error.kind, error.message, await tools.list_directory({path: "t"}), (await tools.recall()).map((it) => it.text)];
    "#;
    assert_eq!(
        result(&project, code),
        json!(["failed", "told to fail", ["a.txt", "old.txt"], ["kept"]])
    );
    assert_eq!(
        [project.read("t/a.txt"), project.read("t/old.txt")],
        ["kept", "old"]
    );
}

#[test]
fn a_plugin_keeps_its_own_file_open_across_its_calls() {
    let project = project_with(
        &[
            probe("write = ['t']"),
            caller("c", "calls = ['*']\nwrite = ['t']"),
            caller("d", "calls = ['p_*']"),
        ]
        .concat(),
    );
    for (fail, text) in [(true, "before\nafter\n"), (false, "before\ninner\nafter\n")] {
        let path = format!("t/{fail}");
        let append =
            json!({"tool": "p_append_file", "arguments": {"path": path, "text": "inner\n"}});
        let steps = json!([{"tool": "d_relay", "arguments": {"steps": [append], "fail": fail}}]);
        assert_eq!(
            project
                .call("c_write_around", json!({"path": path, "steps": steps}))
                .ok(),
            text
        );
        assert_eq!(project.read(&path), text);
    }
}

fn any_step() -> impl Strategy<Value = Value> {
    let path = || {
        prop::sample::select(
            &[
                "t/notes.txt",
                "t/d",
                "t/d/run.sh",
                "t/d/deep",
                "t/d/link",
                "t/x",
                "t/x/y",
                "t/d/empty",
            ][..],
        )
    };
    (0..7, path(), path()).prop_map(|(kind, path, other)| {
        let both = json!({"source": path, "destination": other, "overwrite": true});
        let (tool, arguments) = match kind {
            0 => ("write_file", json!({"path": path, "content": other})),
            1 => ("move_file", both),
            2 => ("copy_file", both),
            3 => ("delete_file", json!({"path": path, "recursive": true})),
            4 => ("create_directory", json!({"path": path})),
            5 => (
                "edit_file",
                json!({"path": path, "edits": [], "executable": true}),
            ),
            _ => ("p_append_file", json!({"path": path, "text": "more"})),
        };
        json!({"tool": tool, "arguments": arguments})
    })
}

/// Each step is made alone in one project. In the other, a script makes it too, after some steps that it takes back.
#[test]
fn a_script_ends_as_its_calls_would_one_by_one() {
    let tables = [
        &probe("write = ['t']"),
        &caller("c", "calls = ['*']"),
        FILES,
    ]
    .concat();
    let groups = prop::collection::vec((any_step(), prop::collection::vec(any_step(), 0..4)), 1..8);
    let mut runner = proptest::test_runner::TestRunner::new(ProptestConfig {
        failure_persistence: None,
        ..ProptestConfig::with_cases(20)
    });
    let ran = runner.run(&groups, |groups| {
        let [alone, together] = [(); 2].map(|()| {
            let project = history::project_with("").trusted();
            configure(&project, "calls = ['*']", &tables);
            project
        });
        let mut client = alone.serve(&[]);
        let mut succeeds = |step: &Value| {
            let id = client.start_call(step["tool"].as_str().unwrap(), step["arguments"].clone());
            client.result(id)["isError"] != true
        };
        let expected = Vec::from_iter(groups.iter().map(|(step, _)| succeeds(step)));
        let code = format!(
            "const ends = [];
            for (const [step, steps] of {}) {{
                await tools.c_relay({{steps, fail: true}}).catch(() => {{}});
                ends.push(await tools[step.tool](step.arguments).then(() => true, () => false));
            }}
            return ends;",
            json!(groups)
        );
        let before = tree(&together);
        prop_assert_eq!(result(&together, &code), json!(expected));
        prop_assert_eq!(tree(&together), tree(&alone));
        if tree(&together) != before {
            together.run(&["change:undo"]).success();
            prop_assert_eq!(tree(&together), before);
        }
        Ok(())
    });
    ran.unwrap();
}

#[test]
fn a_new_file_under_an_old_name_has_its_own_attributes_and_a_saved_file_keeps_the_old_ones() {
    use rustix::fs::{XattrFlags, getxattr, setxattr};
    let write = |path| format!("write_file({{path: '{path}', content: 'new'}})");
    let delete = |path| format!("delete_file({{path: '{path}'}})");
    let rename =
        |from, to| format!("move_file({{source: '{from}', destination: '{to}', overwrite: true}})");
    let (old, other) = ("t/d/run.sh", "t/x");
    for (steps, is_saved) in [
        (vec![delete(old), write(old)], false),
        (vec![delete(old), write(old), write(old)], false),
        (vec![write(other), rename(other, old)], false),
        (vec![rename(old, other), write(old), delete(other)], false),
        (vec![write(old), write(old)], true),
    ] {
        let project = history::project_with("").trusted();
        configure(&project, "calls = ['*']", FILES);
        setxattr(project.path(old), "user.mark", b"x", XattrFlags::empty()).unwrap();
        let is_marked = || getxattr(project.path(old), "user.mark", &mut [0; 8]).is_ok();
        let before = tree(&project);
        let code = String::from_iter(steps.iter().map(|step| format!("await tools.{step};")));
        result(&project, &format!("{code} return 0"));
        project.write("t/plain", "");
        let after = tree(&project);
        let like = if is_saved {
            &before[old]
        } else {
            &after["t/plain"]
        };
        assert_eq!(after[old].0, like.0, "{code}");
        assert_eq!(is_marked(), is_saved, "{code}");
        let id = records(&project).last().unwrap()["id"].clone();
        let shown = project.run(&["change:show", id.as_str().unwrap()]);
        let shown = shown.success().stdout;
        assert_contains(&shown, &["modify ", "+new"]);
        assert_eq!(shown.contains("[its mode becomes "), !is_saved, "{shown}");
        fs::remove_file(project.path("t/plain")).unwrap();
        let shown = project.run(&["change:undo", "--dry-run"]).success().stdout;
        let old_mode = format!("[its mode becomes {}]", &before[old].0[3..]);
        assert_eq!(shown.contains(&old_mode), !is_saved, "{shown}");
        project.run(&["change:undo"]).success();
        assert_eq!(tree(&project), before, "{code}");
        assert!(is_marked(), "{code}");
    }
}

#[test]
fn an_undo_shows_just_what_comes_back_in_place_of_a_new_file() {
    use std::os::unix::fs::PermissionsExt;
    for (path, told) in [
        ("t/d/link", "[it becomes a link]\n"),
        ("t/d/run.sh", "[its mode becomes 751]\n"),
    ] {
        let project = history::project_with("").trusted();
        configure(&project, "calls = ['*']", FILES);
        let set_id = fs::Permissions::from_mode(0o4751);
        fs::set_permissions(project.path("t/d/run.sh"), set_id).unwrap();
        let code = format!(
            "await tools.delete_file({{path: '{path}'}}); await tools.write_file({{path: '{path}', content: 'new'}}); return 0"
        );
        result(&project, &code);
        let tried = project.run(&["change:undo", "--dry-run"]).success().stdout;
        let undone = project.run(&["change:undo", "--json"]).json();
        let shown = project.run(&["change:show", undone["id"].as_str().unwrap()]);
        for text in [tried, shown.success().stdout] {
            assert_contains(&text, &[told]);
            assert_eq!(text.matches(" become").count(), 1, "{text}");
        }
    }
}

#[test]
fn what_cannot_be_held_back_is_refused_in_a_dry_run_and_listed_after_a_failure() {
    let (site, far) = (Server::start(), Scripted::start());
    let table = format!(
        "write = ['t']\nwrites = 'direct'\nhttp = ['{}']",
        site.url("")
    );
    let project = project_with(&format!(
        "{}[plugins.far]\nsource = 'mcp:{}'\n[flow]\nmode = 'off'",
        probe(&table),
        far.url()
    ));
    let url = site.url("/echo");
    let steps = [
        (
            format!("p_fetch({{url: '{url}?q=1', method: 'POST', body: 'x'}})"),
            format!("POST {url}"),
        ),
        (
            "p_write_file({path: 't/direct', text: 'x'})".into(),
            format!("a direct write of {}", project.path("t/direct")),
        ),
        (
            "echo_text({text: 'x'})".into(),
            "a call of echo_text, which runs outside the sandbox".into(),
        ),
    ];
    for (call, _) in &steps {
        let dry = project.call_with(
            "run_script",
            json!({"code": format!("await tools.{call}")}),
            &["--dry-run"],
        );
        assert_contains(&dry.json.to_string(), &["dry run"]);
        dry.error("denied");
    }
    assert_eq!(
        (
            site.requests().len(),
            far.calls(),
            project.exists("t/direct")
        ),
        (0, 0, false)
    );

    let calls = String::from_iter(steps.iter().map(|(call, _)| format!("await tools.{call};")));
    let code = format!("await tools.p_fetch({{url: '{url}'}}); {calls}");
    assert_eq!(script(&project, &code).json.get("irreversible"), None);
    let failing = json!({"code": format!("{code} throw 1;")});
    let effects = steps.map(|(_, effect)| effect);
    assert_eq!(
        project.call("run_script", failing.clone()).json["irreversible"],
        json!(effects)
    );
    let told = project.serve(&[]).call_error("run_script", failing.clone());
    let shown = project
        .run(&["tool:call", "run_script", &failing.to_string()])
        .exits(1)
        .stderr;
    for text in [told, shown] {
        assert_contains(&text, &["stands", &effects[0], &effects[2]]);
    }
}

#[test]
fn a_tool_that_writes_directly_is_kept_from_what_is_held_back() {
    let project = project_with(&[FILES, &probe("write = ['t']\nwrites = 'direct'")].concat());
    project.write("t/b", "old");
    let hold = "await tools.write_file({path: 't/a', content: 'held'});";
    for call in [
        "p_append_file({path: 't/a', text: 'x'})",
        "p_read_file({path: 't/a'})",
        "p_list_dir({path: 't'})",
    ] {
        assert_contains(
            &script(&project, &format!("{hold} await tools.{call}")).error("conflict"),
            &["writes directly"],
        );
        assert!(!project.exists("t/a"));
    }
    result(
        &project,
        &format!(
            "{hold} await tools.read_file({{path: 't/b'}}); await tools.p_write_file({{path: 't/b', text: 'new'}})"
        ),
    );
    assert_eq!([project.read("t/a"), project.read("t/b")], ["held", "new"]);
}

/// Runs `before`, then `meanwhile` while the script waits, and then `after`. Gives the result's text.
fn interrupted(
    project: &Project,
    site: &Server,
    before: &str,
    meanwhile: impl FnOnce(),
    after: &str,
) -> String {
    let (url, earlier) = (site.url("/"), site.requests().len());
    let wait = format!(
        "await tools.p_fetch({{url: '{url}'}}); while (!(await tools.p_list_dir({{path: 'signal'}})).length) await tools.p_sleep_for({{milliseconds: 10}});"
    );
    let mut client = project.serve(&[]);
    let id = client.start_call(
        "run_script",
        json!({"code": format!("{before}; {wait} {after}")}),
    );
    wait_until("the script waits", || site.requests().len() > earlier);
    meanwhile();
    project.write("signal/go", "");
    let text = text_of(&client.result(id)).to_owned();
    fs::remove_file(project.path("signal/go")).unwrap();
    text
}

#[test]
fn a_change_of_a_file_or_a_grant_while_the_script_runs_stops_its_commit() {
    let site = Server::start();
    let waiter = probe(&format!("read = ['signal']\nhttp = ['{}']", site.url("")));
    let project = project_with(&[FILES, &waiter].concat());
    project.mkdir("signal");
    project.write("t/a", "1");
    let (read, write) = (
        "const text = await tools.read_file({path: 't/a'})",
        "await tools.write_file({path: 't/a', content: text + '+'})",
    );
    let run = |meanwhile: &dyn Fn()| interrupted(&project, &site, read, meanwhile, write);

    assert_contains(&run(&|| project.write("t/a", "22")), &["conflict"]);
    assert_contains(&run(&|| project.write("t/other", "")), &["\"result\""]);
    assert_eq!(project.read("t/a"), "22+");
    let both = [FILES, &waiter].concat();
    for (calls, tables) in [
        (
            "calls = ['*']",
            both.replace("write = ['t']", "read = ['t']"),
        ),
        ("calls = ['p_*']", both.clone()),
    ] {
        configure(&project, "calls = ['*']", &both);
        assert_contains(
            &run(&|| configure(&project, calls, &tables)),
            &["nothing was changed", "its grant changed"],
        );
    }
    assert_eq!(project.read("t/a"), "22+");
}

#[test]
fn what_a_script_reads_does_not_count_as_shown_to_the_model() {
    let project = project_with(FILES);
    project.write("t/a", "1");
    let mut client = project.serve(&[]);
    client.call("read_file", json!({"path": "t/a"}));
    project.write("t/a", "changed elsewhere");
    let blind = "await tools.write_file({path: 't/a', content: 'x'})";
    assert_contains(
        &client.call_error("run_script", json!({"code": blind})),
        &["conflict"],
    );
    let informed = "await tools.write_file({path: 't/a', content: await tools.read_file({path: 't/a'}) + '!'})";
    assert_ne!(
        client.call("run_script", json!({"code": informed}))["isError"],
        true
    );
    assert_contains(
        &client.call_error("write_file", json!({"path": "t/a", "content": "2"})),
        &["conflict"],
    );
    assert_eq!(project.read("t/a"), "changed elsewhere!");
}

#[test]
fn a_script_under_an_idempotency_key_runs_once() {
    let site = Server::start();
    let project = project_with(&[MEMORY, &probe(&format!("http = ['{}']", site.url("")))].concat());
    let mut client = project.serve(&[]);
    let post = format!(
        "await tools.p_fetch({{url: '{}', method: 'POST', body: ''}}); throw 1",
        site.url("/echo")
    );
    for (key, code) in [
        (
            "a",
            "return (await tools.remember({text: String(Math.random())})).id",
        ),
        ("b", &post),
    ] {
        let call = json!({"name": "run_script", "arguments": {"code": code}, "_meta": {"toolcell/idempotency-key": key}});
        let [first, second] =
            [(); 2].map(|()| client.request("tools/call", call.clone())["result"].take());
        assert_eq!(
            text_of(&first).lines().next(),
            text_of(&second).lines().next()
        );
    }
    assert_eq!(
        (
            result(&project, "return (await tools.recall()).length"),
            site.requests().len()
        ),
        (json!(1), 1)
    );
}
