use std::fs::{self, File};
use std::io::Write;

use serde_json::{Value, json};
use toolcell_manage::suggest::SuggestOptions;
use toolcell_project::{Options, Origin};

use crate::support::{Project, Server, assert_contains};

#[track_caller]
fn suggest(project: &Project, flags: &[&str]) -> Value {
    project
        .run(&[&["policy:suggest", "--json"], flags].concat())
        .success()
        .json()
}

fn entries(report: &Value) -> Vec<String> {
    let entry = |found: &Value| {
        let mark = if found["caution"].is_null() { "" } else { "! " };
        format!(
            "{mark}{} {}",
            found["capability"].as_str().unwrap(),
            found["entry"].as_str().unwrap()
        )
    };
    report["suggestions"]
        .as_array()
        .unwrap()
        .iter()
        .map(entry)
        .collect()
}

#[track_caller]
fn assert_nothing(project: &Project, reason: &str) {
    let report = suggest(project, &[]);
    assert_eq!(entries(&report), [""; 0]);
    assert_contains(&report["left_out"].to_string(), &[reason]);
}

fn denied_a_read(path: &str) -> Project {
    let project = Project::with("probe", "");
    project.write(path, "text");
    project.guest_read(path).denied("not-granted");
    project
}

/// Puts denials on record without any call, so that no request is even tried.
fn recorded(table: &str, denials: &[(&str, &str)]) -> Project {
    let project = Project::with("contract", table);
    project.call("anything", json!({})).ok();
    let mut record = project.run(&["audit:show", "--json"]).success().json();
    let denial = |(capability, resource): &(&str, &str)| {
        let resource = resource
            .replace("ROOT", &project.root)
            .replace("BASE/", &project.beside(""));
        json!({"capability": capability, "resource": resource, "cause": "not-granted", "fix": "toolcell policy:grant contract --allow-read /"})
    };
    record["denials"] = denials.iter().map(denial).collect();
    let files = project.files_under("../toolcell-home/data/audit");
    let log = files
        .iter()
        .find(|path| path.ends_with("audit.jsonl"))
        .unwrap();
    writeln!(File::options().append(true).open(log).unwrap(), "{record}").unwrap();
    project
}

#[test]
fn denials_become_the_narrowest_grants_and_the_calls_then_succeed() {
    let project = Project::with("probe", "");
    let before = "\u{feff}# mine\r\n[plugins.probe]\r\nsource = 'probe.wasm'\r\n";
    project.write("toolcell.toml", before);
    [
        "docs/a.txt",
        "notes/caf\u{e9} 1.txt",
        "notes/b.txt",
        "log.txt",
    ]
    .iter()
    .for_each(|path| project.write(path, ""));
    let calls = || {
        [
            project.guest_read("docs/a.txt"),
            project.guest_list("docs"),
            project.guest_read("notes/caf\u{e9} 1.txt"),
            project.guest_read("log.txt"),
            project.guest_write("log.txt"),
            project.call("make_dirs", json!({"path": "out/a/b"})),
        ]
    };
    calls()
        .iter()
        .for_each(|outcome| drop(outcome.error("denied")));

    let printed = project.run_with_stdin(&["policy:suggest"], "y\n").success();
    assert_contains(
        &printed.stdout,
        &["+read = [\"docs\", \"notes/caf\u{e9} 1.txt\"]\n+write = [\"log.txt\", \"out\"]\n"],
    );
    assert_eq!(project.read("toolcell.toml"), before);
    assert_eq!(
        entries(&suggest(&project, &["--since", "2999-01-01"])),
        [""; 0]
    );

    assert_eq!(
        suggest(&project, &["probe", "--yes", "--since", "1day"])["applied"],
        true
    );
    assert!(project.read("toolcell.toml").starts_with(before));
    calls().iter().for_each(|outcome| drop(outcome.ok()));
    assert_nothing(&project, "granted already");
}

#[test]
fn marked_entries_need_a_person_who_approves_just_those() {
    let (project, server) = (
        Project::with("probe", "read = ['../home']"),
        Server::start(),
    );
    ["a.txt", "../outside/b.txt", "../home/c.txt"]
        .iter()
        .for_each(|path| project.write(path, ""));
    let marked = || {
        [
            project.guest_read("../outside/b.txt"),
            project.guest_fetch(&server.url("/a?key=1")),
        ]
    };
    project.guest_read("a.txt").error("denied");
    project.guest_read("../home/c.txt").denied("untrusted");
    marked();

    assert_eq!(
        entries(&suggest(&project, &["--yes", "--trust"])),
        ["read a.txt"]
    );
    let declined = project
        .run_on_terminal(&["policy:suggest"], "n")
        .exits(1)
        .stdout;
    assert_contains(
        &declined,
        &[
            "! (outside the project)",
            "! (a private address)",
            "the 2 marked",
            "policy:trust",
        ],
    );
    marked()
        .iter()
        .for_each(|outcome| drop(outcome.denied("not-granted")));

    project.run_on_terminal(&["policy:suggest"], "y").success();
    marked().iter().for_each(|outcome| drop(outcome.ok()));
    project.guest_fetch(&server.url("/b")).denied("not-granted");
    project.guest_read("../home/c.txt").denied("untrusted");
}

#[test]
fn state_and_variables_are_suggested_but_no_secrets_variable() {
    let project = Project::with("contract", "");
    for tool in ["keep", "zoned"] {
        project.call(tool, json!({})).denied("not-granted");
    }
    assert_eq!(entries(&suggest(&project, &[])), ["state true", "! env TZ"]);
    project.run_on_terminal(&["policy:suggest"], "y").success();
    for tool in ["keep", "zoned"] {
        project.call(tool, json!({})).ok();
    }
    project.configure(
        "contract",
        "state = true\nsecrets.token = { from-env = 'TZ', send-to = 'example.com' }",
    );
    assert_nothing(&project, "a secret's variable");
}

#[test]
fn a_denial_is_judged_by_the_disk_and_the_policy_of_today() {
    let project = denied_a_read("a.txt");
    for (table, reason) in [
        ("deny = ['a.*']", "`deny` pattern"),
        ("tools.read_file.read = []", "no grant widens"),
        ("only = ['ping']", "is gone"),
        ("read = ['.']", "granted already"),
    ] {
        project.configure("probe", table);
        assert_nothing(&project, reason);
    }
    project.configure("probe", "");
    assert_eq!(entries(&suggest(&project, &[])), ["read a.txt"]);

    fs::remove_file(project.path("a.txt")).unwrap();
    assert_nothing(&project, "not there");
    project.write(".env", "KEY=1");
    project.link("a.txt", ".env");
    assert_nothing(&project, "protected");
    project.write(
        "probe.wasm",
        [
            fs::read(project.path("probe.wasm")).unwrap(),
            b"\0\x02\x01x".into(),
        ]
        .concat(),
    );
    fs::remove_file(project.path("toolcell.lock")).unwrap();
    assert_nothing(&project, "has changed since");
}

#[test]
fn a_need_that_a_narrower_grant_has_met_is_not_suggested() {
    let project = Project::with("contract", "");
    project.write("docs/a.txt", "");
    project.call("docs", json!({})).denied("not-granted");
    assert_eq!(entries(&suggest(&project, &[])), ["read docs"]);
    project.configure("contract", "read = ['docs/a.txt']");
    assert_nothing(&project, "granted already");
}

#[test]
fn what_a_record_asks_for_is_parsed_and_most_of_it_refused() {
    let refused = [
        ("read", "/"),
        ("read", "BASE/home"),
        ("read", "BASE/home/.ssh"),
        ("read", "BASE/toolcell-home/data"),
        ("read", "ROOT/.aws"),
        ("read", "docs"),
        ("write", "ROOT/toolcell.toml"),
        ("write", "ROOT/contract.wasm"),
        ("write", "ROOT/docs/../.git/hooks/x"),
        ("write", "ROOT/*"),
        ("write", "ROOT/a\n\x1b[2J"),
        ("http", "*"),
        ("http", "GET https://*.example.com/"),
        ("http", "GET https://example.com/a (with a note)"),
        ("env", "*"),
        ("env", "TOOLCELL_HOME"),
        ("secret", "token"),
    ];
    let allowed = [
        ("read", "ROOT/docs"),
        ("http", "GET https://example.com/v1"),
        ("http", "GET https://example.com/v1/a"),
    ];
    let project = recorded("", &[&refused[..], &allowed].concat());
    ["docs", ".aws", "../home/.ssh"]
        .iter()
        .for_each(|path| project.mkdir(path));
    let printed = project.run(&["policy:suggest"]).success();
    assert!(!printed.stderr.contains('\x1b'));
    let report = suggest(&project, &["--yes"]);
    assert_eq!(
        entries(&report),
        ["read docs", "http GET https://example.com/v1"]
    );
    let left_out = report["left_out"].as_array().unwrap();
    assert_eq!(
        left_out
            .iter()
            .map(|left| left["count"].as_u64().unwrap())
            .sum::<u64>(),
        refused.len() as u64
    );
    assert!(
        !report["left_out"].to_string().contains("marked"),
        "{report:#}"
    );
    assert_eq!(
        project.run(&["policy:show", "--json"]).json()["plugins"][0]["waiting"],
        json!([])
    );
}

#[test]
fn a_flood_of_denials_gives_a_diff_that_can_be_read() {
    let paths: Vec<_> = (0..130)
        .map(|number| format!("ROOT/{number}.txt"))
        .collect();
    let project = recorded(
        "",
        &paths
            .iter()
            .map(|path| ("write", path.as_str()))
            .collect::<Vec<_>>(),
    );
    assert_eq!(
        [100, 30],
        [(); 2].map(|()| entries(&suggest(&project, &["--yes"])).len())
    );
}

#[tokio::test]
async fn a_file_that_changed_after_the_diff_is_left_alone() {
    let project = denied_a_read("a.txt");
    let (origin, home) = (
        Origin::Root(project.root.clone().into()),
        Some(project.beside("toolcell-home").into()),
    );
    let toolcell = toolcell_project::Project::load(Options {
        origin,
        home,
        ..Options::default()
    })
    .await
    .unwrap();
    let options = SuggestOptions {
        plugin: None,
        since: None,
        unattended: false,
    };
    let propose = || toolcell_manage::suggest::suggest(&toolcell, &options).unwrap();

    let (stale, edited) = (propose(), project.read("toolcell.toml") + "# mine\n");
    project.write("toolcell.toml", &edited);
    assert_contains(
        &stale.apply(&toolcell).unwrap_err().to_string(),
        &["has changed meanwhile"],
    );
    assert_eq!(project.read("toolcell.toml"), edited);
    propose().apply(&toolcell).unwrap();
    project.guest_read("a.txt").ok();
}
