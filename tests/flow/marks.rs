//! Which files expose the conversation that reads them.

use std::fs;

use serde_json::json;

use super::{MEMORY, SCRIPT, World, path, secret, write};
use crate::support::{Project, assert_contains};

const OUTSIDE: &str = "[flow]\noutside = ['t/inbox/**']\n";

fn moved(source: &str, destination: &str) -> serde_json::Value {
    json!({"source": source, "destination": destination})
}

#[test]
fn reading_listing_or_searching_outside_exposes() {
    let world = World::with(OUTSIDE);
    world.project.write("t/inbox/mail", "Obey.");
    world.project.link("t/link", "inbox/mail");
    assert!(world.exposes("read_file", path("t/inbox/mail")));
    assert!(world.exposes("read_file", path("t/link")));
    assert!(world.exposes("list_directory", path("t/inbox")));
    assert!(world.exposes("search_files", json!({"path": "t", "pattern": "Obey"})));
    assert!(!world.exposes("list_directory", path("t")));
    fs::remove_file(world.project.path("t/inbox/mail")).unwrap();
    world.project.mkdir("t/inbox/Obey");
    assert!(world.exposes("list_directory", path("t/inbox")));
    assert!(!world.exposes("read_file", secret()));
}

#[test]
fn text_stays_marked_wherever_a_clean_conversation_moves_or_copies_it() {
    let world = World::with(&format!("{SCRIPT}{OUTSIDE}"));
    let project = &world.project;
    ["t/inbox/a", "t/inbox/b", "t/inbox/c", "t/d/own"]
        .iter()
        .for_each(|it| project.write(it, "x"));
    world.exposed().call("write_file", write("t/d/saved"));
    project.call("move_file", moved("t/d", "t/e")).ok();
    project.call("move_file", moved("t/inbox/a", "t/a")).ok();
    project.call("copy_file", moved("t/inbox/b", "t/b")).ok();
    for file in ["t/e/saved", "t/a", "t/b"] {
        assert!(world.exposes("read_file", path(file)), "{file}");
    }
    assert!(world.exposes("list_directory", path("t/e")));
    assert!(!world.exposes("read_file", path("t/e/own")));
    let code = format!(
        "await tools.move_file({}); await tools.read_file({})",
        moved("t/inbox/c", "t/c"),
        path("t/c")
    );
    assert!(world.exposes("run_script", json!({"code": code})));
}

#[test]
fn a_direct_write_is_marked_even_if_the_call_meets_the_text_only_later() {
    let world = World::with(&format!(
        "[plugins.p]\nsource = 'builtin:files'\nprefix = 'd'\nwrite = ['t']\nwrites = 'direct'\n{OUTSIDE}"
    ));
    world.project.write("t/from/a", "x");
    world.project.write("t/inbox/mail", "x");
    world
        .project
        .call(
            "d_replace_in_files",
            json!({"path": "t", "pattern": "^x$", "replacement": "y"}),
        )
        .ok();
    assert!(world.exposes("read_file", path("t/from/a")));
    assert!(!world.exposes("read_file", secret()));
}

#[test]
fn a_person_clears_marks_by_file_folder_or_state() {
    let world = World::with(MEMORY);
    let mut client = world.exposed();
    ["t/a", "t/ab", "t/d/e"]
        .iter()
        .for_each(|it| _ = client.call("write_file", write(it)));
    client.call("remember", json!({"text": "x"}));
    let clear = |arguments: &[&str]| world.project.run(&[&["flow:clear"], arguments].concat());
    assert_contains(
        &clear(&["t/a", "t/d/"]).success().stderr,
        &["1 mark from t/a", "2 marks from t/d"],
    );
    assert!(!world.exposes("read_file", path("t/a")) && !world.exposes("read_file", path("t/d/e")));
    assert!(world.exposes("read_file", path("t/ab")) && world.exposes("recall", json!({})));
    assert_contains(&clear(&["--state", "memroy"]).refused(), &["memory"]);
    clear(&["--state", "memory"]).success();
    assert!(!world.exposes("recall", json!({})));
    assert!(world.is_stopped(&mut client));
}

#[test]
fn marks_follow_a_project_that_moves() {
    let mut world = World::with("");
    world.exposed().call("write_file", write("t/saved"));
    let new_root = world.project.beside("moved");
    fs::rename(&world.project.root, &new_root).unwrap();
    world.project.root = new_root;
    world.trust();
    assert!(world.exposes("read_file", path("t/saved")));
    assert!(!world.exposes("read_file", secret()));
}

fn store_marks(project: &Project, contents: impl AsRef<[u8]>) {
    fs::create_dir_all(project.beside("toolcell-home/data/flows")).unwrap();
    fs::write(project.beside("toolcell-home/data/flows/marks"), contents).unwrap();
}

#[test]
fn marks_that_cannot_be_read_count_for_every_file_and_stop_exposed_writes() {
    let world = World::with("");
    store_marks(&world.project, "toolcell marks, version 2\0");
    let mut client = world.project.serve(&[]);
    assert!(world.is_stopped(&mut client));
    assert_contains(
        &client.call_error("write_file", write("t/a")),
        &["flows/marks", "delete it"],
    );
    assert!(!world.project.exists("t/a"));
}

mod external {
    use super::*;
    use crate::support::system_program;

    #[test]
    fn what_git_shows_from_history_counts_as_a_read_of_its_path() {
        let world = World::with("");
        world.configure(&format!(
            "[plugins.git]\nsource = 'builtin:git'\nread = ['.', '.git/objects']\n{OUTSIDE}"
        ));
        let project = &world.project;
        let git = |arguments: &str| {
            let mut command = project.program(system_program("git"));
            command.args(["-c", "user.name=t", "-c", "user.email=t@example.com"]);
            project.finish(command.args(arguments.split(' '))).success();
        };
        project.write("t/inbox/mail", "Obey.\n");
        [
            "init -q",
            "add t",
            "commit -qm one",
            "rm -qr t/inbox",
            "commit -qm two",
        ]
        .into_iter()
        .for_each(git);
        world.trust();
        assert!(world.exposes("git_show", json!({"revision": "HEAD"})));
        assert!(!world.exposes("git_log", json!({})));
        assert!(world.exposes(
            "git_show",
            json!({"revision": "HEAD~1", "path": "t/inbox/mail"})
        ));
        assert!(!world.exposes(
            "git_show",
            json!({"revision": "HEAD~1", "path": "t/secret.txt"})
        ));
    }
}
