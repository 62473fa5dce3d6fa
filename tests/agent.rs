//! The agent loop, through `agent:run` and `agent:chat`.

mod chat;
mod context;
mod overwriting;
mod saving;
pub mod script;
mod sessions;
mod undo;

use serde_json::{Value, json};

use self::script::{Script, calls, events, refuses, says, signal};
use crate::support::{Project, Server, assert_contains, wait_until};

fn ping() -> (&'static str, Value) {
    ("ping", json!({}))
}

fn append(text: &str) -> (&'static str, Value) {
    ("append_file", json!({"path": "log.txt", "text": text}))
}

/// A project that can write `log.txt` and reach `server`.
fn project_with(server: &Server) -> Project {
    let project = Project::with(
        "probe",
        &format!("write = ['.']\nhttp = ['{}']", server.url("")),
    )
    .trusted();
    project.write("log.txt", "");
    project
}

#[test]
fn the_answer_goes_to_stdout_and_the_tools_to_stderr() {
    let project = Project::new();
    project.write("docs/a.txt", "the code is 4711");
    project.write("private.txt", "hidden");
    let read = |path| ("read_file", json!({"path": path}));
    for (flags, stdout) in [(&[][..], "4711\n"), (&["--stream"], "Let me look.\n4711\n")] {
        let script = Script::start([
            calls([read("docs/a.txt"), read("private.txt")]).after("Let me look."),
            says("4711"),
        ]);
        let grants = [
            "Which code?",
            "--plugin",
            "builtin:files",
            "--allow-read",
            "docs",
        ];
        let run = script.run(&project, &[&grants, flags].concat()).success();
        assert_eq!(run.stdout, stdout);
        assert_contains(
            &run.stderr,
            &[
                "tool: read_file {\"path\":\"docs/a.txt\"}\n",
                "done: read_file in ",
            ],
        );
        assert_contains(
            &run.stderr,
            &["the code is 4711", "failed: read_file in ", "denied: read "],
        );
        assert_contains(&run.stderr, &["to allow it: ", "--allow-read"]);
        assert_eq!(
            run.stderr.matches("is not granted").count(),
            1,
            "{}",
            run.stderr
        );
        let results = script.results();
        assert_contains(&results[0], &["the code is 4711"]);
        assert!(
            results[1].contains("denied") && !results[1].contains("hidden"),
            "{results:?}"
        );
    }
}

#[test]
fn json_gives_each_event_and_ends_in_done_or_error() {
    let project = Project::with("probe", "");
    let script = Script::start([calls([ping()]), says("Fine."), refuses()]);
    let run = script.run(&project, &["Ping.", "--json"]).success();
    assert_eq!(run.stderr, "");
    let all = events(&run);
    let mut kinds: Vec<_> = all
        .iter()
        .map(|event| event["event"].as_str().unwrap())
        .collect();
    kinds.retain(|kind| *kind != "usage");
    kinds.dedup();
    assert_eq!(kinds, ["tool_start", "tool_end", "text", "done"]);
    let end = all
        .iter()
        .find(|event| event["event"] == "tool_end")
        .unwrap();
    assert!(
        end["outcome"]["ok"] == true && end["duration_ms"].is_number(),
        "{end}"
    );
    assert_eq!(
        all.last().unwrap(),
        &json!({"event": "done", "stop": "answered"})
    );

    let failed = events(&script.run(&project, &["Again.", "--json"]).exits(1));
    assert_eq!(failed.last().unwrap()["event"], "error");
    assert_contains(
        failed.last().unwrap()["message"].as_str().unwrap(),
        &["400", "not today"],
    );
}

#[test]
fn the_model_is_told_done_only_by_a_tool_that_has_no_result() {
    let echo = |tool, value: Value| (tool, json!({"value": value}));
    let requests = [
        echo("echo_option", Value::Null),
        ("do_nothing", json!({})),
        echo("echo_string", json!("")),
        echo("echo_string", json!(" \n")),
    ];
    let script = Script::start([calls(requests), says("Fine.")]);
    script.run(&Project::with("types", ""), &["Go."]).success();
    assert_eq!(
        script.results(),
        ["null", "done", "[empty]", r#"[only whitespace: " \n"]"#]
    );

    let script = Script::start([calls([("paint", json!({"color": "red"}))]), says("Fine.")]);
    script
        .run(
            &Project::with("sampler", "state = true").trusted(),
            &["Go."],
        )
        .success();
    assert_eq!(script.results(), ["done"]);
}

#[test]
fn read_only_calls_of_a_turn_overlap() {
    let server = Server::start();
    let project = Project::with("probe", &format!("http = ['GET {}']", server.url(""))).trusted();
    let fetch = ("fetch", json!({"url": server.url("/gather/3")}));
    let script = Script::start([calls([fetch.clone(), fetch.clone(), fetch]), says("Done.")]);
    script.run(&project, &["Fetch."]).success();
    let results = script.results();
    assert!(
        results.len() == 3 && results.iter().all(|result| result.contains("hello")),
        "{results:?}"
    );
}

#[test]
fn other_calls_run_one_at_a_time_and_in_order() {
    let project = project_with(&Server::start());
    let script = Script::start([
        calls([append("a"), append("b"), append("c")]),
        says("Done."),
    ]);
    let all = events(&script.run(&project, &["Write.", "--json"]).success());
    let steps = all
        .iter()
        .filter_map(|event| event["event"].as_str()?.strip_prefix("tool_"));
    assert_eq!(steps.collect::<Vec<_>>(), ["start", "end"].repeat(3));
    assert_eq!(project.read("log.txt"), "abc");
}

#[test]
fn every_kind_of_failure_is_a_result_and_the_run_goes_on() {
    let project = Project::with("probe", "read = ['.']\ntools.spin.limits.timeout = '100ms'");
    let script = Script::start([
        calls([
            ("read_file", json!({"path": "missing.txt"})),
            ("spin", json!({})),
            ("trap", json!({})),
            ("ReadFile", json!({"path": "a.txt"})),
            ("read_file", json!({"file": 1})),
            ping(),
        ]),
        says("Sorry."),
    ]);
    assert_eq!(script.run(&project, &["Try."]).success().stdout, "Sorry.\n");
    let results = script.results();
    assert_eq!(results.len(), 6);
    for (result, part) in results.iter().zip([
        "failed: ",
        "timeout: ",
        "crashed: ",
        "`read_file`",
        "invalid-arguments: ",
        "pong",
    ]) {
        assert_contains(result, &[part]);
    }
}

#[test]
fn five_turns_are_allowed_and_a_sixth_is_not() {
    for (turns, status) in [(5, 0), (6, 1)] {
        let project = project_with(&Server::start());
        let script = Script::start(
            (0..turns)
                .map(|_| calls([append("x")]))
                .chain([says("Done.")]),
        );
        let run = script.run(&project, &["Write."]).exits(status);
        assert_eq!(project.read("log.txt"), "xxxxx");
        assert_eq!(
            run.stderr.contains("--max-turns") && run.stderr.contains("--session"),
            status == 1
        );
    }
}

#[test]
fn a_long_result_is_cut_and_says_so() {
    let project = Project::with("probe", "");
    let big = |bytes: usize| ("big_result", json!({"bytes": bytes}));
    let script = Script::start([calls([big(128 << 10), big(1 << 20)]), says("Long.")]);
    let run = script.run(&project, &["Read."]).success();
    assert!(
        run.stderr.len() < 1000 && run.stderr.contains("(1048576 bytes)"),
        "{:.2000}",
        run.stderr
    );
    let results = script.results();
    assert_eq!(results[0].len(), 128 << 10);
    assert!(results[1].len() < 129 << 10 && results[1].contains("The result was cut"));
}

#[test]
fn control_codes_from_the_model_never_reach_a_terminal() {
    let project = Project::with("probe", "");
    let nasty = "a\x1b]0;title\x07\u{202e}\rb\r\nc";
    let replies = || {
        [
            calls([("x\x1b]0;\ndone: y", json!({"key": nasty}))]),
            says(nasty),
        ]
    };
    for flags in [&["Hi."][..], &["Hi.", "--stream"], &["Hi.", "--json"]] {
        let script = Script::start(replies());
        let shown = script
            .on_terminal(&project, "agent:run", flags, &[])
            .success()
            .stdout;
        for raw in ["\x1b]", "\x07", "\u{202e}", "\rb", "\ndone: y"] {
            assert!(!shown.contains(raw), "{shown:?}");
        }
        assert!(
            flags.contains(&"--json") || shown.ends_with("\\u{202e}\\rb\r\nc\r\n"),
            "{shown:?}"
        );
    }
    assert_eq!(
        Script::start(replies())
            .run(&project, &["Hi."])
            .success()
            .stdout,
        format!("{nasty}\n")
    );
}

#[test]
fn an_ask_tool_runs_only_if_a_person_allows_it() {
    let project = Project::with("probe", "write = ['.']\ntools.append_file.ask = true");
    project.write("log.txt", "");
    let script = Script::start([
        calls([append("a")]),
        says("No."),
        calls([append("b")]),
        says("Yes."),
    ]);
    assert_contains(
        &script.run(&project, &["Write."]).success().stderr,
        &["denied: approval"],
    );
    assert_contains(&script.results()[0], &["nobody to ask"]);
    script
        .on_terminal(&project, "agent:run", &["Write."], &[("[y/N] ", "y\n")])
        .success();
    assert_eq!(project.read("log.txt"), "b");
}

#[test]
fn waiting_grants_are_offered_on_a_terminal_and_left_out_elsewhere() {
    let project = Project::with("probe", "read = ['../outside']");
    project.write("../outside/a.txt", "far away");
    let read = || {
        calls([(
            "read_file",
            json!({"path": project.beside("outside/a.txt")}),
        )])
    };
    let script = Script::start([read(), says("No."), read(), says("Yes.")]);
    assert_contains(
        &script.run(&project, &["Read."]).success().stderr,
        &["policy:trust"],
    );
    assert_contains(&script.results()[0], &["denied"]);
    script
        .on_terminal(&project, "agent:run", &["Read."], &[("[y/N] ", "y\n")])
        .success();
    assert_eq!(script.results(), ["far away"]);
}

#[test]
fn ctrl_c_ends_a_reply_that_is_still_coming() {
    let project = Project::with("probe", "");
    let script = Script::start([says("Thinking").stalled()]);
    let running = script.spawn(&project, &["Think.", "--json"]);
    wait_until("the model is asked", || script.requests().len() == 1);
    let run = signal(running, rustix::process::Signal::INT).exits(1);
    assert_eq!(
        events(&run).last().unwrap(),
        &json!({"event": "done", "stop": "cancelled"})
    );
}

#[test]
fn only_a_whole_answer_is_a_success() {
    let project = Project::with("probe", "");
    let script = Script::start([says(""), says("Half").truncated()]);
    assert_contains(
        &script.run(&project, &["Hi."]).exits(1).stderr,
        &["no answer"],
    );
    let run = script.run(&project, &["Hi."]).exits(1);
    assert_eq!(run.stdout, "Half\n");
    assert_contains(&run.stderr, &["token limit", "--max-tokens"]);
}

#[test]
fn a_prompt_comes_from_stdin_as_people_save_it() {
    let project = Project::with("probe", "");
    let script = Script::start([says("Oui.")]);
    let from_stdin =
        |input: &[u8]| project.run_with_stdin(&script.arguments("agent:run", &["-"]), input);
    assert_contains(&from_stdin(b"\xef\xbb\xbf \r\n").refused(), &["blank"]);
    assert_contains(&from_stdin(b"\xff\xfeh\0").refused(), &["UTF-8"]);
    assert_contains(
        &from_stdin(&vec![b'x'; (8 << 20) + 1]).refused(),
        &["8 MiB"],
    );
    from_stdin("\u{feff}Café?\r\nThé?\r\n".as_bytes()).success();
    assert_eq!(script.said("user"), ["Café?\nThé?"]);
}

#[test]
fn bad_usage_sends_nothing() {
    let project = Project::with("probe", "");
    let script = Script::start([says("Hello.")]);
    assert_contains(&script.run(&project, &[" "]).refused(), &["blank"]);
    assert_contains(&script.run(&project, &[]).refused(), &["no prompt"]);
    assert_contains(
        &script.run(&project, &["--session", "new.json"]).refused(),
        &["no prompt"],
    );
    assert_contains(
        &script
            .run(&project, &["Hi.", "--max-tokens", "0"])
            .refused(),
        &["--max-tokens"],
    );
    let no_model = ["agent:run", "Hi.", "--base-url", &script.url];
    assert_contains(&project.run(&no_model).refused(), &["--model"]);
    assert_contains(
        &project
            .run(&[&no_model[..], &["--model", "nameless"]].concat())
            .refused(),
        &["anthropic"],
    );
    assert!(script.requests().is_empty() && !project.exists("new.json"));

    project
        .with_env("TOOLCELL_MODEL", "openai-chat/chosen")
        .run(&no_model)
        .success();
    assert_eq!(script.requests()[0]["model"], "chosen");
}

#[test]
fn a_closed_stdout_cancels_the_run() {
    let project = Project::with("probe", "");
    let script = Script::start([says("Thinking").stalled()]);
    let mut running = script.spawn(&project, &["Think."]);
    wait_until("the model is asked", || script.requests().len() == 1);
    running.stdout = None;
    wait_until("toolcell ends", || running.try_wait().unwrap().is_some());
    assert_eq!(running.wait().unwrap().code(), Some(1));
}

#[test]
fn a_call_that_gives_a_key_twice_is_not_run() {
    let request = |arguments| toolcell::agent::ToolRequest::from_json("1", "echo", arguments);
    let problem = request(r#"{"text": "a", "text": "b"}"#).problem.unwrap();
    assert_contains(&problem, &["ambiguous", "`text` is given twice"]);
    assert_eq!(
        request(r#"{"text": "a", "other": {"text": "b"}}"#).problem,
        None
    );
}
