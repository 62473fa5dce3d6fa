//! A rule about a link's name covers the place that the link leads to.

use serde_json::json;

use crate::support::{Project, assert_contains, text_of, wait_until};

fn project(table: &str) -> Project {
    let project = Project::with(
        "probe",
        &format!("{table}\n[plugins.files]\nsource = 'builtin:files'\nprefix = 'f'\n{table}"),
    );
    for path in [
        "config/prod",
        "config/notes",
        "scripts/hooks/pre-push",
        "scripts/build",
        ".git/HEAD",
        "api/main.py",
    ] {
        project.write(path, "text");
    }
    project.link(".env", "config/prod");
    project.link("api/.env", "../config/prod");
    project.link(".git/hooks", "../scripts/hooks");
    project
}

#[test]
fn a_protected_name_covers_its_target_by_either_name() {
    let project = project("write = ['.']");
    for path in [".env", "config/prod"] {
        project.guest_read(path).denied("protected");
        project
            .call("f_read_file", json!({"path": path}))
            .denied("protected");
    }
    for path in [".git/hooks/pre-commit", "scripts/hooks/pre-push"] {
        project.guest_write(path).denied("protected");
        project
            .call("f_write_file", json!({"path": path, "content": ""}))
            .denied("protected");
    }
    project.guest_rename("config", "moved").denied("protected");
    project
        .guest_rename("scripts/hooks", "moved")
        .denied("protected");

    assert_eq!(project.guest_list("config").ok(), json!(["notes"]));
    project.guest_read("scripts/hooks/pre-push").ok();
    project.guest_write("scripts/build").ok();
}

#[test]
fn it_covers_a_target_that_is_missing_or_behind_further_links() {
    let project = project("write = ['.']");
    project.link(".envrc", "config/missing");
    project.write("dotfiles/gh/hosts.yml", "text");
    project.write("dotfiles/vim/rc", "text");
    project.link(".config", "dotfiles");
    project.link(".netrc", "step");
    project.link("step", "config/notes");
    project.guest_write("config/missing").denied("protected");
    project
        .guest_read("dotfiles/gh/hosts.yml")
        .denied("protected");
    project.guest_read("config/notes").denied("protected");
    project
        .call("remove_file", json!({"path": "step"}))
        .denied("protected");
    project.guest_read("dotfiles/vim/rc").ok();
}

#[test]
fn links_in_the_home_directory_and_git_files_count_too() {
    let project = project("write = ['.']");
    project.link("../home/.bashrc", &project.path("scripts/build"));
    project.link("../home/notes", &project.path("config/notes"));
    project.write("api/.git", "gitdir: ../meta\n");
    project.write("meta/config", "text");
    project.guest_write("scripts/build").denied("protected");
    project.guest_read("meta/config").denied("protected");
    project.guest_write("config/notes").ok();
}

#[test]
fn a_denied_name_and_a_linked_lock_file_cover_their_targets() {
    let project = project("write = ['.']\ndeny = ['private', '*.pem']");
    project.write("stored/a.txt", "text");
    project.link("private", "stored");
    project.link("key.pem", "config/notes");
    project.write("nested/pins", "");
    project.link("nested/toolcell.lock", "pins");
    for path in ["private/a.txt", "stored/a.txt", "key.pem", "config/notes"] {
        project.guest_read(path).denied("deny-rule");
        project
            .call("f_read_file", json!({"path": path}))
            .denied("deny-rule");
    }
    project.guest_write("nested/pins").denied("protected");
    project.guest_write("nested/other").ok();
}

#[test]
fn the_name_is_closed_even_where_links_are_not_searched_for() {
    let project = project("write = ['.']");
    project.mkdir("node_modules/a/.git");
    project.link("node_modules/a/.env", "../../config/notes");
    project.link("node_modules/a/.git/hooks", "../../../api");
    project
        .call("f_read_file", json!({"path": "node_modules/a/.env"}))
        .denied("protected");
    project
        .guest_write("node_modules/a/.git/hooks/pre-commit")
        .denied("protected");
    project.guest_write("api/pre-commit").ok();
}

#[test]
fn only_an_approved_grant_of_the_protected_name_opens_the_place() {
    let project = project("read = ['config/prod']");
    project.guest_read("config/prod").denied("protected");
    let by_target = project.run(&["policy:grant", "probe", "--allow-read", "config/prod"]);
    assert_contains(&by_target.refused(), &["grant it by that name"]);

    project.configure("probe", "read = ['.', '.env']");
    project.guest_read("config/prod").denied("untrusted");
    assert_contains(
        &project.run(&["policy:trust", "--yes"]).success().stderr,
        &["config/prod (as [TMP]/project/.env)"],
    );
    assert_eq!(project.guest_read(".env").ok(), "text");
}

#[test]
fn a_running_server_learns_of_a_new_link() {
    let project = project("read = ['.']");
    let mut client = project.serve(&[]);
    let mut read = || {
        let id = client.start_call("read_file", json!({"path": "config/notes"}));
        text_of(&client.result(id)).to_owned()
    };
    assert_eq!(read(), "text");
    project.link("api/.npmrc", "../config/notes");
    wait_until("the target is closed", || read().contains("is protected"));
}

#[test]
fn a_protected_link_to_the_project_itself_covers_all_of_it() {
    let project = project("write = ['.']");
    project.link("api/up", "..");
    project.guest_write("pre-commit").ok();
    project.link(".husky", ".");
    project.guest_write("pre-commit").denied("protected");
    project.guest_read("pre-commit").ok();
}
