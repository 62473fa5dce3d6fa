//! Rules apply to where a path really leads.

mod names;

use serde_json::json;

use crate::support::{Project, assert_contains};

fn project(table: &str) -> Project {
    let project = Project::with("probe", table);
    for path in ["docs/a.txt", "out/b.txt", "../outside/canary.txt"] {
        project.write(path, path);
    }
    project
}

#[test]
fn a_link_works_where_its_target_is_allowed() {
    let project = project("read = ['docs']\nwrite = ['out']");
    project.link("out/relative", "../docs/a.txt");
    project.link("out/absolute", &project.path("docs/a.txt"));
    project.link("out/chain", "relative");
    project.link("out/folder", "../docs");
    for path in [
        "out/relative",
        "out/absolute",
        "out/chain",
        "out/folder/a.txt",
    ] {
        assert_eq!(project.guest_read(path).ok(), "docs/a.txt", "{path}");
        assert_eq!(
            project.guest_write(path).denied("not-granted")["resource"],
            project.path("docs/a.txt")
        );
    }
    assert_eq!(
        project
            .guest_steps(json!([{"readlink-at": "out/chain"}]))
            .ok(),
        json!(["relative"])
    );
}

#[test]
fn a_link_that_leads_outside_is_denied() {
    let project = project("write = ['out']");
    project.link("out/relative", "../../outside/canary.txt");
    project.link("out/absolute", &project.beside("outside/canary.txt"));
    project.link("out/chain", "relative");
    project.link("out/folder", "../../outside/");
    project.link("out/dangling", "../../outside/new.txt");
    for path in [
        "out/relative",
        "out/absolute",
        "out/chain",
        "out/folder/canary.txt",
    ] {
        assert_eq!(
            project.guest_read(path).denied("not-granted")["resource"],
            project.beside("outside/canary.txt")
        );
        project.guest_write(path).denied("not-granted");
    }
    project.guest_write("out/dangling").denied("not-granted");
    project.guest_list("out/folder/").denied("not-granted");
    project
        .guest_steps(json!([{"open-at": ["out/folder/", ["read", "no-follow"]]}, "read-directory"]))
        .denied("not-granted");
    project
        .guest_rename("out/b.txt", "out/folder/b.txt")
        .denied("not-granted");

    project
        .call("remove_file", json!({"path": "out/relative"}))
        .ok();
    assert_eq!(
        project.files_under("../outside"),
        [project.beside("outside/canary.txt")]
    );
    assert_eq!(
        project.read("../outside/canary.txt"),
        "../outside/canary.txt"
    );
}

#[test]
fn a_link_does_not_get_round_a_protection_or_a_deny_rule() {
    let project = project("read = ['.']\ndeny = ['docs/']");
    project.write(".env", "KEY=1");
    project.write(".git/config", "[core]");
    for (link, target) in [
        ("notes", ".env"),
        ("meta", ".git"),
        ("papers", "docs"),
        ("fine", "out"),
    ] {
        project.link(link, target);
    }
    project.guest_read("notes").denied("protected");
    project.guest_read("meta/config").denied("protected");
    project.guest_read("papers/a.txt").denied("deny-rule");
    project.guest_read("fine/b.txt").ok();
}

#[test]
fn a_loop_is_an_ordinary_error() {
    let project = project("read = ['docs']");
    project.link("docs/one", "two");
    project.link("docs/two", "one");
    assert_contains(
        &project.guest_read("docs/one").error("failed"),
        &["link loop"],
    );
}

#[test]
fn guests_create_no_links() {
    let project = project("write = ['out']");
    project
        .guest_steps(json!([{"symlink-at": ["b.txt", "out/link"]}]))
        .denied("protected");
    project
        .guest_steps(json!([{"link-at": ["out/b.txt", "out/link"]}]))
        .denied("protected");
    assert!(!project.exists("out/link"));
    project.guest_write("out/link").ok();
}
