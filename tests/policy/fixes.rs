//! A denial's `fix`, when run, makes the same call succeed.

use serde_json::{Value, json};

use crate::support::{Project, Server, fixture};

fn prepare(project: &Project, server: &Server) -> Vec<(&'static str, Value)> {
    let mut calls = vec![(
        "fetch",
        json!({"url": server.url("/a%20b/caf%C3%A9?key=1&b"), "method": "POST"}),
    )];
    for (number, place) in [String::new(), "../outside/".into(), project.beside("home/")]
        .iter()
        .enumerate()
    {
        for name in [
            "plain",
            "two words",
            "it's \"so\" $(x)",
            "caf\u{e9}",
            "-dash",
        ] {
            let path = format!("{place}{name}");
            project.write(
                &format!("{}{name}.txt", ["", "../outside/", "../home/"][number]),
                "text",
            );
            calls.push(("read_file", json!({"path": format!("{path}.txt")})));
            calls.push((
                "write_file",
                json!({"path": format!("{path}.new"), "text": "new"}),
            ));
        }
    }
    calls
        .extend(["new/b/c", "../outside/new/b/c"].map(|path| ("make_dirs", json!({"path": path}))));
    calls
}

#[track_caller]
fn assert_all_landed(project: &Project, server: &Server) {
    for path in [
        "caf\u{e9}.new",
        "../outside/two words.new",
        "../home/-dash.new",
        "new/b/c",
        "../outside/new/b/c",
    ] {
        assert!(project.exists(path), "{path}");
    }
    assert_eq!(server.request_lines(), ["POST /a%20b/caf%C3%A9?key=1&b"]);
}

#[test]
fn a_command_mends_its_call() {
    let (project, server) = (Project::with("probe", ""), Server::start());
    for (tool, arguments) in prepare(&project, &server) {
        project.run_fix(&project.call(tool, arguments.clone()).denied("not-granted"));
        project.call(tool, arguments).ok();
    }
    assert_all_landed(&project, &server);
}

#[test]
fn a_flag_mends_its_call() {
    let (project, server, probe) = (Project::new(), Server::start(), fixture("probe"));
    for (tool, arguments) in prepare(&project, &server) {
        let denial = project
            .call_with(tool, arguments.clone(), &["--plugin", &probe])
            .denied("not-granted");
        let words = shlex::split(denial["fix"].as_str().unwrap()).unwrap();
        let flags: Vec<_> = ["--plugin", &probe]
            .into_iter()
            .chain(words.iter().map(String::as_str))
            .collect();
        project.call_with(tool, arguments, &flags).ok();
    }
    assert_all_landed(&project, &server);
}

#[test]
fn a_bound_write_below_missing_directories_is_mended() {
    let project = Project::with("probe", "tools.make_dirs.write = ['{path}']");
    for path in [project.path("a/b/c"), project.beside("outside/a/b/c")] {
        project.run_fix(
            &project
                .call("make_dirs", json!({"path": path}))
                .denied("not-granted"),
        );
        project.call("make_dirs", json!({"path": path})).ok();
        assert!(std::path::Path::new(&path).is_dir());
    }
}

#[test]
fn an_untrusted_grant_is_mended_on_a_terminal() {
    let project = Project::with("probe", "read = ['../outside']");
    project.write("../outside/a.txt", "a");
    let denial = project.guest_read("../outside/a.txt").denied("untrusted");
    let words = shlex::split(denial["fix"].as_str().unwrap()).unwrap();
    project
        .run_on_terminal(
            &words[1..].iter().map(String::as_str).collect::<Vec<_>>(),
            "y",
        )
        .success();
    project.guest_read("../outside/a.txt").ok();
}

#[test]
fn a_fix_finds_the_project_that_was_named() {
    let (elsewhere, project) = (Project::new(), Project::named("it's a caf\u{e9}"));
    project.configure("probe", "");
    project.write("a.txt", "a");
    project.write("../outside/b.txt", "b");
    for path in ["a.txt", "../outside/b.txt"] {
        let read = || {
            elsewhere.call_with(
                "read_file",
                json!({"path": path}),
                &["--project-root", &project.root],
            )
        };
        elsewhere.run_fix(&read().denied("not-granted"));
        read().ok();
    }
}

#[test]
fn a_link_to_a_granted_file_is_mended() {
    let project = Project::with("probe", "read = ['docs']");
    project.write("docs/a.txt", "a");
    project.link("latest", "docs/a.txt");
    project.run_fix(&project.guest_read("latest").denied("not-granted"));
    assert_eq!(project.guest_read("latest").ok(), "a");
}

#[test]
fn deleting_a_link_and_writing_an_odd_name_are_mended() {
    for (tool, arguments) in [
        ("delete_file", json!({"path": "d/link"})),
        ("write_file", json!({"path": "d/what?.md", "content": ""})),
    ] {
        let project = Project::new();
        project.write(
            "toolcell.toml",
            "version = 1\n[plugins.files]\nsource = 'builtin:files'",
        );
        project.write("target", "kept");
        project.mkdir("d");
        project.link("d/link", "../target");
        project.run_fix(&project.call(tool, arguments.clone()).denied("not-granted"));
        project.call(tool, arguments).ok();
        project
            .call("delete_file", json!({"path": "target"}))
            .denied("not-granted");
    }
}

#[test]
fn a_grant_whose_path_is_gone_names_the_command_that_drops_it() {
    let project = Project::with("probe", "read = ['-two words']");
    let refusal = project.run(&["tool:list"]).refused();
    project.run_fix(&json!({"fix": refusal.split_once("run: ").unwrap().1.trim()}));
    project.call("ping", json!({})).ok();

    for command in [
        &["policy:grant", "probe"][..],
        &["plugin:add", "builtin:fetch", "--yes"],
    ] {
        let refusal = project
            .run(&[command, &["--allow-read", "absent"]].concat())
            .refused();
        assert!(
            refusal.contains("does not exist") && !refusal.contains("policy:revoke"),
            "{refusal}"
        );
    }
}
