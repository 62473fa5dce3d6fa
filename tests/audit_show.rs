//! `audit:show`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Project, Server, assert_contains, fixture, wait_until};

#[track_caller]
fn tools(project: &Project, flags: &[&str]) -> Vec<String> {
    let run = project
        .run(&[&["audit:show", "--json"], flags].concat())
        .success();
    let tool = |line| {
        serde_json::from_str::<Value>(line).unwrap()["tool"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    run.stdout.lines().map(tool).collect()
}

fn append(project: &Project, lines: &str) {
    let files = project.files_under("../toolcell-home/data/audit");
    let log = files
        .iter()
        .find(|path| path.ends_with("audit.jsonl"))
        .unwrap();
    File::options()
        .append(true)
        .open(log)
        .unwrap()
        .write_all(lines.as_bytes())
        .unwrap();
}

fn pinged() -> Project {
    let project = Project::with("probe", "");
    project.call("ping", json!({})).ok();
    project
}

#[test]
fn a_call_is_a_line_with_what_it_touched_below() {
    let server = Server::start();
    let project = Project::with(
        "probe",
        &format!("write = ['docs']\nhttp = ['{}']", server.url("")),
    )
    .trusted();
    project.write("docs/a.txt", "a");
    project
        .call(
            "copy_file",
            json!({"path": "docs/a.txt", "to": "docs/b.txt"}),
        )
        .ok();
    project.guest_fetch(&server.url("/a?key=private")).ok();
    project.guest_write("c.txt").denied("not-granted");

    let shown = project.run(&["audit:show"]).success().stdout;
    let (calls, details): (Vec<_>, Vec<_>) = shown.lines().partition(|line| !line.starts_with(' '));
    let words: Vec<Vec<_>> = calls
        .iter()
        .map(|line| line.split_whitespace().collect())
        .collect();
    assert!(
        words
            .iter()
            .all(|words| humantime::parse_rfc3339(words[0]).is_ok() && words[4] == "ms"),
        "{shown}"
    );
    let outcomes: Vec<_> = words.iter().map(|words| (words[1], words[2])).collect();
    assert_eq!(
        outcomes,
        [
            ("copy_file", "ok"),
            ("fetch", "ok"),
            ("write_file", "denied")
        ]
    );
    let sent = format!("    sent      GET {}\n", server.url("/a"));
    assert_contains(
        &details.join("\n"),
        &[
            "read      docs/a.txt",
            "created   docs/b.txt",
            &sent,
            "denied    write c.txt (not-granted)",
            "policy:grant",
        ],
    );
}

#[test]
fn filters_combine() {
    let project = pinged();
    project.write("a.txt", "a");
    project
        .call("read_or", json!({"path": "a.txt", "fallback": ""}))
        .ok();
    project.guest_read("a.txt").denied("not-granted");
    project.call("trap", json!({})).error("crashed");
    project.call("absent", json!({})).error("unknown-tool");
    append(
        &project,
        "{\"time\":\"2001-02-03T04:05:06.000Z\",\"tool\":\"old\",\"ok\":true}\n",
    );

    assert_eq!(tools(&project, &["--tool", "ping"]), ["ping"]);
    assert_eq!(tools(&project, &["--denied"]), ["read_or", "read_file"]);
    assert_eq!(
        tools(&project, &["--failed"]),
        ["read_file", "trap", "absent"]
    );
    assert_eq!(
        tools(&project, &["--failed", "--plugin", "probe", "--last", "1"]),
        ["trap"]
    );
    assert_eq!(tools(&project, &["--plugin", "other"]), [""; 0]);
    for (since, count) in [
        ("1day", 5),
        ("2001-02-04", 5),
        ("2001-02-03", 6),
        ("2001-02-03T04:05:06Z", 6),
        ("9000years", 6),
    ] {
        assert_eq!(tools(&project, &["--since", since]).len(), count, "{since}");
    }
    assert_contains(
        &project.run(&["audit:show", "--since", "lately"]).refused(),
        &["such as 90m"],
    );
}

#[test]
fn the_newest_fifty_are_shown_and_damage_is_mentioned() {
    let project = pinged();
    assert_eq!(project.run(&["audit:show"]).success().stderr, "");
    let line = |number| {
        format!(
            "{}\n",
            json!({"time": "2001-02-03T04:05:06.000Z", "tool": format!("t{number}")})
        )
    };
    append(
        &project,
        &format!(
            "{{\"tool\":\n{{}}\n{}",
            (0..60).map(line).collect::<String>()
        ),
    );
    assert_eq!(
        tools(&project, &[]),
        (10..60)
            .map(|number| format!("t{number}"))
            .collect::<Vec<_>>()
    );
    assert_contains(
        &project.run(&["audit:show"]).success().stderr,
        &["2 damaged lines", "last 50 of 61"],
    );
}

#[test]
fn it_needs_neither_a_working_file_nor_a_plugin() {
    let project = pinged();
    project.write("toolcell.toml", "[broken");
    fs::remove_file(project.path("probe.wasm")).unwrap();
    project.mkdir("below");
    let below = project.finish(
        project
            .command(&["audit:show"])
            .current_dir(project.path("below")),
    );
    assert_contains(&below.success().stdout, &["ping"]);

    let bare = Project::new();
    assert_contains(
        &bare.run(&["audit:show"]).success().stderr,
        &["has no such call"],
    );
    bare.call_with("ping", json!({}), &["--plugin", &fixture("probe")])
        .ok();
    assert_eq!(tools(&bare, &["--plugin", "probe"]), ["ping"]);
    assert_eq!(tools(&bare, &["--project-root", "."]), ["ping"]);
}

#[test]
fn a_records_text_stays_text() {
    let project = Project::with("probe", "");
    project
        .guest_write("a\n2001 forged\x1b[2J\u{202e}")
        .denied("not-granted");
    project
        .call("x  ok\n\x1b[2J", json!({}))
        .error("unknown-tool");
    for flags in [&["audit:show"][..], &["audit:show", "--json"]] {
        let shown = project.run(flags).success().stdout;
        assert!(
            shown.contains("forged") && !shown.contains(['\x1b', '\u{202e}']),
            "{shown}"
        );
        assert_eq!(
            shown.lines().filter(|line| !line.starts_with(' ')).count(),
            2,
            "{shown}"
        );
    }
}

#[test]
fn following_shows_new_calls_until_ctrl_c_or_a_closed_pipe() {
    let project = pinged();
    for interrupt in [true, false] {
        // A test run that a script put in the background inherits SIGINT as ignored.
        let mut command = project.program("env");
        command.args(["--default-signal=INT", Project::binary()]);
        command.args(["audit:show", "--follow", "--last", "1", "--plugin", "probe"]);
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert_contains(&lines.next().unwrap().unwrap(), &["  ok "]);
        project.call("absent", json!({})).error("unknown-tool");
        project.call("unix_seconds", json!({})).ok();
        assert_contains(&lines.next().unwrap().unwrap(), &["unix_seconds"]);

        if interrupt {
            let pid = rustix::process::Pid::from_child(&child);
            rustix::process::kill_process(pid, rustix::process::Signal::INT).unwrap();
        } else {
            drop(lines);
        }
        wait_until("it has ended", || child.try_wait().unwrap().is_some());
        let status = child.wait().unwrap();
        assert!(
            if interrupt {
                status.signal() == Some(2)
            } else {
                status.success()
            },
            "{status}"
        );
    }
}
