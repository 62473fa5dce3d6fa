//! What the log can answer: who touched a file, how, and by whose leave.

use std::fs;

use serde_json::{Value, json};

use crate::history::{project_with, write};
use crate::stored::frozen_project;
use crate::support::{Project, assert_contains};

#[track_caller]
fn brief(project: &Project, flags: &[&str]) -> Vec<String> {
    let run = project.run(&[&["audit:show", "--brief"], flags].concat());
    let after_id = |line: &str| line.splitn(3, "  ").nth(2).unwrap().trim().to_owned();
    run.success().stdout.lines().map(after_id).collect()
}

fn newest(project: &Project) -> Value {
    project.run(&["audit:show", "--json", "--last", "1"]).json()
}

#[test]
fn one_command_says_who_touched_a_file_and_how() {
    let project = project_with("");
    write(&project, "t/d/a", "first");
    write(&project, "t/d/ab", "another file");
    write(&project, "t/d/a", "second");
    project.call("read_file", json!({"path": "t/d/a"})).ok();
    project
        .call("move_file", json!({"source": "t/d", "destination": "t/e"}))
        .ok();
    project
        .call("read_file", json!({"path": "t/d/a"}))
        .error("failed");
    project
        .call("delete_file", json!({"path": "t/e", "recursive": true}))
        .ok();

    let starts = |flags: &[&str], expected: &[&str]| {
        let lines = brief(&project, flags);
        let is_right = lines.len() == expected.len()
            && (lines.iter().zip(expected)).all(|(line, start)| line.starts_with(start));
        assert!(is_right, "{flags:?}: {lines:#?}");
    };
    let [created, changed, read, moved, tried, deleted] = [
        "write_file  ok  created t/d/a",
        "write_file  ok  changed t/d/a",
        "read_file  ok  read t/d/a",
        "move_file  ok  moved t/d -> t/e/",
        "read_file  failed  tried t/d/a",
        "delete_file  ok  deleted t/e/",
    ];
    starts(
        &["--path", "t/d/a"],
        &[created, changed, read, moved, tried],
    );
    starts(
        &["--path", "./t/d/a", "--changes", "--since", "1d"],
        &[created, changed, moved],
    );
    starts(&["--path", "t/e/a", "--changes"], &[moved, deleted]);
    starts(&["--path", "t/d/a", "--until", "1h"], &[]);
    starts(&["--path", "t/never"], &[]);
}

#[test]
fn a_search_of_many_files_is_recorded_by_folder() {
    let project = project_with("");
    for number in 0..700 {
        project.write(
            &format!("t/{}/{}/{number}.txt", number % 7, number % 100),
            "text",
        );
    }
    project.write("t/zz/last.txt", "needle");
    project
        .call("search_files", json!({"path": "t", "pattern": "needle"}))
        .ok();
    let record = newest(&project);
    assert!(
        record["dropped"].is_null() && record.to_string().len() < 6000,
        "{record}"
    );
    for (path, count) in [
        ("t/zz/last.txt", 1),
        ("t/6/99/699.txt", 1),
        ("elsewhere.txt", 0),
    ] {
        assert_eq!(
            brief(&project, &["--path", path]).len(),
            count,
            "{path}: {record:#}"
        );
    }
}

#[test]
fn a_misspelt_client_does_not_look_like_an_idle_one() {
    let project = project_with("[clients.intern]\ntoken-env = 'A'");
    let told = |name| {
        project
            .run(&["audit:show", "--client", name])
            .success()
            .stderr
    };
    assert_contains(&told("intren"), &["client `intren`", "intern"]);
    assert!(!told("intern").contains("warning"));
}

#[test]
fn grants_revocations_approvals_and_answers_are_on_record() {
    let project = Project::with("probe", "write = ['.']\npass-env = ['TZ']\nask = true");
    let rule = "https://example.com";
    for (command, right) in [
        (&["policy:trust", "--yes"][..], "TZ"),
        (
            &["policy:grant", "probe", "--allow-http", rule, "--yes"],
            rule,
        ),
        (&["policy:revoke", "probe", "--allow-http", rule], rule),
    ] {
        project.run(command).success();
        let record = newest(&project);
        assert_eq!([&record["tool"], &record["plugin"]], [command[0], "probe"]);
        assert_contains(&record["rights"].to_string(), &[right]);
    }
    for (typed, answer) in [("y", "granted"), ("n", "refused")] {
        project.run_on_terminal(&["tool:call", "ping"], typed);
        assert_eq!(newest(&project)["approval"], answer);
    }
    project.call("ping", json!({})).error("denied");
    assert_eq!(newest(&project)["approval"], "unanswered");
    project.run(&["plugin:remove", "probe"]).success();
    assert_eq!(newest(&project)["tool"], "plugin:remove");
}

#[test]
fn the_log_follows_a_project_that_moves_and_not_a_copy() {
    let mut project = project_with("");
    let configuration = format!("id = 'mine'\n{}", project.read("toolcell.toml"));
    project.write("toolcell.toml", &configuration);
    write(&project, "t/a", "before");
    project.write("../copy/toolcell.toml", &configuration);
    assert_eq!(brief(&project, &["--project-root", "../copy"]), [""; 0]);

    for name in ["second", "third"] {
        fs::rename(&project.root, project.beside(name)).unwrap();
        project.root = project.beside(name);
        write(&project, "t/a", name);
    }
    let lines = brief(&project, &["--path", "t/a"]);
    assert_eq!(lines.len(), 3, "{lines:#?}");
    assert_contains(&lines[0], &["created t/a"]);
}

#[test]
fn the_first_releases_records_are_found_by_the_new_filters() {
    let project = frozen_project();
    let all = brief(&project, &[]);
    assert_eq!(all.len(), project.audit_log().lines().count());
    assert_eq!(brief(&project, &["--until", "3000-01-01"]), all);
    let changes = brief(&project, &["--changes"]);
    assert!(
        !changes.is_empty() && changes.len() < all.len(),
        "{changes:?}"
    );
}
