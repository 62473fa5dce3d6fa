//! A tool's table binds an unmodified component's calls to their arguments.

use serde_json::json;

use crate::support::{Project, Server, assert_contains};

fn project(table: &str) -> Project {
    let project = Project::with("probe", table).trusted();
    for name in [
        "docs/a.txt",
        "docs/b.txt",
        "docs/*.txt",
        "docs/.env",
        "other/c.txt",
        "../home/h.txt",
    ] {
        project.write(name, name);
    }
    project
}

#[test]
fn a_call_opens_what_its_argument_names_and_nothing_else() {
    let project = project(
        "write = ['.']\ntools.copy_file = { read = ['{path}'], write = ['{to}'] }\ntools.rename_path.write = ['{path}']",
    );
    project
        .call(
            "copy_file",
            json!({"path": "docs/a.txt", "to": "other/new.txt"}),
        )
        .ok();
    assert_eq!(
        project
            .guest_rename("docs/a.txt", "docs/b.txt")
            .denied("narrowed")["resource"],
        project.path("docs/b.txt")
    );
    assert_eq!(project.read("docs/b.txt"), "docs/b.txt");
}

#[test]
fn an_argument_never_widens_the_grant_or_lifts_a_protection() {
    let project =
        project("read = ['docs', '~']\ndeny = ['b.txt']\ntools.read_file.read = ['{path}']");
    project.link("docs/out", "../other/c.txt");
    project.link("docs/in", "a.txt");
    for (path, cause) in [
        ("other/c.txt", "not-granted"),
        ("docs/../other/c.txt", "not-granted"),
        ("docs/out", "not-granted"),
        ("docs/.env", "protected"),
        ("docs/b.txt", "deny-rule"),
    ] {
        let outcome = project.guest_read(path);
        outcome.denied(cause);
        assert_contains(&outcome.error("denied"), &["did not run"]);
    }
    assert_eq!(project.guest_read("docs/in").ok(), "docs/a.txt");
    assert_eq!(project.guest_read("~/h.txt").ok(), "../home/h.txt");
}

#[test]
fn a_value_is_a_literal_or_a_list_of_them_and_an_empty_one_grants_nothing() {
    let project = project("");
    project.configure("contract", "read = ['.']\ntools.anything.read = ['{path}']");
    let read = |path, read| project.call("anything", json!({"path": path, "read": read}));
    read(json!("docs/*.txt"), "docs/*.txt").ok();
    read(json!(["docs/b.txt", "docs/a.txt"]), "docs/a.txt").ok();
    for nothing in [
        json!("docs/*.txt"),
        json!("*"),
        json!("{read}"),
        json!(""),
        json!([]),
        json!(null),
        json!(["docs/b.txt"]),
    ] {
        read(nothing, "docs/a.txt").denied("narrowed");
    }
    for unusable in [
        json!({"a": "docs"}),
        json!("docs\0"),
        json!(vec!["docs"; 1025]),
    ] {
        read(unusable, "docs/a.txt").error("invalid-arguments");
    }
}

#[test]
fn giving_read_takes_writing_away() {
    let project =
        project("write = ['.']\ntools.write_file.read = ['*']\ntools.append_file.http = []");
    project.guest_write("docs/a.txt").denied("narrowed");
    project
        .call("append_file", json!({"path": "docs/a.txt", "text": "!"}))
        .ok();
}

#[test]
fn a_bound_url_covers_reading_it_and_the_redirects_seen_from_it() {
    let (server, granted, ungranted) = (Server::start(), Server::start(), Server::start());
    let bound = "tools.fetch.http = ['{url}']\ntools.fetch_following.http = ['{url}']";
    let project = project(&format!(
        "http = {:?}\n{bound}",
        [server.url(""), granted.url("")]
    ));
    let follow = |to: &Server| {
        project.call(
            "fetch_following",
            json!({"url": server.url(&format!("/redirect?to={}", to.url("/x")))}),
        )
    };
    follow(&granted).ok();
    follow(&ungranted).denied("not-granted");
    project
        .call("fetch", json!({"url": server.url("/a"), "method": "POST"}))
        .denied("narrowed");
    project
        .guest_fetch(&ungranted.url("/"))
        .denied("not-granted");
    assert_eq!(ungranted.connections(), 0);

    project.configure("contract", &format!("http = ['{}']", server.url("")));
    let get = |path| {
        project.call(
            "fetcher",
            json!({"url": server.url("/a?q=1"), "get": server.url(path)}),
        )
    };
    get("/a?q=1").ok();
    for other in ["/a", "/a?q=stolen", "/a/b?q=1"] {
        get(other).denied("narrowed");
    }
}

#[test]
fn a_segment_is_one_literal_segment() {
    let (server, project) = (Server::start(), project(""));
    project.configure(
        "contract",
        &format!(
            "http = ['{}']\ntools.anything.http = ['{}']",
            server.url(""),
            server.url("/repos/{url}/")
        ),
    );
    let get =
        |segment, path| project.call("anything", json!({"url": segment, "get": server.url(path)}));
    get(json!("a b"), "/repos/a%20b/issues").ok();
    get(json!([7, "c"]), "/repos/7").ok();
    for other in [json!("c"), json!("*"), json!(""), json!(null)] {
        get(other, "/repos/a/issues").denied("narrowed");
    }
    for escape in ["..", ".", "a/b", "%2e%2e", "a\\b"] {
        get(json!(escape), "/repos/a/b").error("invalid-arguments");
    }
}

#[test]
fn an_entry_that_could_not_work_is_refused() {
    for (table, why) in [
        ("tools.read_file.read = ['{pth}']", "did you mean `{path}`"),
        ("tools.read_file.read = ['docs/{path}']", "whole entry"),
        (
            "tools.fetch.http = ['example.com/{url.json']",
            "within one segment",
        ),
        (
            "tools.fetch.http = ['example.com/{$}/a']",
            "must end a path",
        ),
        ("http = ['example.com/a/{$}']", "only a tool's table"),
        ("http = ['example.com/{url}']", "only a tool's table"),
        ("read = ['{path}']", "only a tool's table"),
        ("write = ['{path}']", "only a tool's table"),
    ] {
        assert_contains(&project(table).run(&["tool:list"]).refused(), &[why]);
    }
}
