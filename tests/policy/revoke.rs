//! `policy:revoke` closes what it names, or changes nothing.

use crate::support::{Project, assert_contains};

#[test]
fn what_a_wider_grant_would_keep_open_is_not_revoked() {
    for (table, flag, named, wider) in [
        ("read = ['.', 'data']", "--allow-read", "data", "."),
        (
            "write = ['data']\nread = ['data/keep']",
            "--allow-read",
            "data/keep",
            "data",
        ),
        ("write = ['.', 'data']", "--allow-write", "data", "."),
        (
            "http = ['http://127.0.0.1:1', 'http://127.0.0.1:1/a']",
            "--allow-http",
            "http://127.0.0.1:1/a",
            "http://127.0.0.1:1",
        ),
        (
            "http = ['GET http://127.0.0.1:1', 'http://127.0.0.1:1/a']",
            "--allow-http",
            "http://127.0.0.1:1/a",
            "http://127.0.0.1:1",
        ),
    ] {
        let project = Project::with("probe", table);
        project.write("data/keep/a.txt", "text");
        let before = project.read("toolcell.toml");
        assert_contains(
            &project
                .run(&["policy:revoke", "probe", flag, named])
                .refused(),
            &["part of the wider grant"],
        );
        assert_eq!(project.read("toolcell.toml"), before);
        assert_eq!(
            project
                .run(&["policy:revoke", "probe", flag, wider])
                .success()
                .stdout
                .lines()
                .count(),
            2
        );
    }
}

#[test]
fn an_entry_that_opens_more_than_the_grant_around_it_can_go() {
    let project = Project::with(
        "probe",
        "read = ['.env', 'keep']\nwrite = ['.', 'keep/out']",
    )
    .trusted();
    for path in [".env", "keep/out/a.txt"] {
        project.write(path, "text");
    }
    project
        .run(&[
            "policy:revoke",
            "probe",
            "--allow-read",
            ".env",
            "--allow-write",
            "keep/out",
        ])
        .success();
    project.guest_read(".env").denied("protected");
    project.guest_write("keep/out/a.txt").denied("not-granted");
    project.guest_read("keep/out/a.txt").ok();
}

#[test]
fn a_read_grant_that_takes_writing_away_says_so_and_can_be_undone() {
    let project = Project::with("probe", "write = ['.']");
    project.mkdir("data");
    let grant = |flag| {
        project
            .run(&["policy:grant", "probe", flag, "data"])
            .success()
            .stdout
    };
    assert_contains(&grant("--allow-read"), &["now read-only", "--allow-write"]);
    project.guest_write("data/a.txt").denied("not-granted");
    assert_eq!(grant("--allow-write"), "granted write data\n");
    project.guest_write("data/a.txt").ok();
}
