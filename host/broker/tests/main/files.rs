//! Which files a run reaches, and how much it may write.

use std::io::ErrorKind::PermissionDenied;
use std::os::unix::fs::symlink;

use toolcell_broker::files::{Base, FileError};
use toolcell_core::{Capability, Cause, ErrorKind};
use toolcell_policy::Access::{Read, Write};
use toolcell_policy::Scope;

use crate::harness::{Project, causes, io_kind, read, whole, write};

#[tokio::test]
async fn a_read_is_refused_with_the_cause_that_closes_the_file() {
    let project = Project::with(&["in/a.txt", "in/a.db", "in/.env", "out/a.txt"]);
    for (path, cause) in [
        ("out/a.txt", Cause::NotGranted),
        ("in/a.db", Cause::DenyRule),
        ("in/.env", Cause::Protected),
    ] {
        let broker = project.broker(whole(project.grant(&[(Read, "in")]))).await;
        assert_eq!(read(&broker, "in/a.txt").unwrap(), "old\n");
        assert_eq!(io_kind(read(&broker, path)), PermissionDenied);
        let activity = broker.take_activity().unwrap_or_default();
        assert_eq!(
            causes(&activity.denials),
            [(Capability::Read, project.path(path), cause)]
        );
        assert_eq!(activity.read, [project.path("in/a.txt")].into());
    }
}

#[tokio::test]
async fn a_write_is_refused_with_the_cause_that_closes_the_file() {
    let project = Project::with(&["in/a.txt", "out/a.txt"]);
    for (path, cause) in [
        ("in/a.txt", Cause::NotGranted),
        ("out/a.db", Cause::DenyRule),
        ("out/toolcell.toml", Cause::Protected),
    ] {
        let broker = project
            .broker(whole(project.grant(&[(Read, "in"), (Write, "out")])))
            .await;
        write(&broker, "out/a.txt", "new\n").unwrap();
        assert_eq!(io_kind(write(&broker, path, "new\n")), PermissionDenied);
        let activity = broker.take_activity().unwrap_or_default();
        assert_eq!(
            causes(&activity.denials),
            [(Capability::Write, project.path(path), cause)]
        );
        assert_eq!(activity.written, [project.path("out/a.txt")].into());
    }
}

#[tokio::test]
async fn a_protected_file_opens_to_a_grant_that_names_it() {
    let project = Project::with(&[".env"]);
    let broker = project
        .broker(whole(project.grant(&[(Read, ".env")])))
        .await;
    assert_eq!(read(&broker, ".env").unwrap(), "old\n");
}

#[tokio::test]
async fn a_narrowed_call_reaches_only_its_part_of_the_grant() {
    let project = Project::with(&["a.txt", "b.txt"]);
    let mut authority = whole(project.grant(&[(Read, ".")]));
    authority.files.confine(
        Cause::Narrowed,
        Scope(vec![(Read, project.root.join("a.txt"))].into()),
    );
    let broker = project.broker(authority).await;
    assert_eq!(read(&broker, "a.txt").unwrap(), "old\n");
    assert_eq!(io_kind(read(&broker, "b.txt")), PermissionDenied);
    let denials = broker.take_activity().unwrap_or_default().denials;
    assert_eq!(
        causes(&denials),
        [(Capability::Read, project.path("b.txt"), Cause::Narrowed)]
    );
}

#[tokio::test]
async fn a_listing_leaves_out_what_is_closed() {
    let project = Project::with(&["a.txt", "a.db", ".env"]);
    let broker = project.broker(whole(project.grant(&[(Read, ".")]))).await;
    let listing = broker.files().list(&Base::Preopen).unwrap();
    assert_eq!(
        listing.map(|entry| entry.unwrap().0).collect::<Vec<_>>(),
        ["a.txt"]
    );
}

#[tokio::test]
async fn a_path_is_judged_by_where_it_leads() {
    let project = Project::with(&["in/a.txt", "out/a.txt"]);
    symlink("a.txt", project.root.join("in/near")).unwrap();
    symlink("../out/a.txt", project.root.join("in/far")).unwrap();
    for (allowed, refused) in [("in/near", "in/far"), ("in/../in/a.txt", "in/../out/a.txt")] {
        let broker = project.broker(whole(project.grant(&[(Read, "in")]))).await;
        assert_eq!(read(&broker, allowed).unwrap(), "old\n");
        assert_eq!(io_kind(read(&broker, refused)), PermissionDenied);
        let denials = broker.take_activity().unwrap_or_default().denials;
        assert_eq!(
            causes(&denials),
            [(
                Capability::Read,
                project.path("out/a.txt"),
                Cause::NotGranted
            )]
        );
    }
}

#[tokio::test]
async fn a_file_can_be_renamed_but_a_link_cannot() {
    let project = Project::with(&["a.txt"]);
    symlink("a.txt", project.root.join("link")).unwrap();
    let broker = project.broker(whole(project.full_grant())).await;
    let rename = |from, to| {
        broker
            .files()
            .rename((&Base::Preopen, from), (&Base::Preopen, to))
    };
    assert_eq!(io_kind(rename("link", "moved")), PermissionDenied);
    rename("a.txt", "moved").unwrap();
    let denials = broker.take_activity().unwrap_or_default().denials;
    assert_eq!(
        causes(&denials),
        [(Capability::Write, project.path("link"), Cause::Protected)]
    );
}

#[tokio::test]
async fn passing_the_disk_limit_fails_the_run_even_if_the_tool_carries_on() {
    let project = Project::with(&[]);
    let mut authority = whole(project.full_grant());
    authority.limits.disk = 4;
    let broker = project.broker(authority).await;
    write(&broker, "a.txt", "1234").unwrap();
    assert_eq!(broker.ledger().judge(Ok(())), Ok(()));

    let Err(FileError::Limit(limit)) = write(&broker, "b.txt", "5") else {
        panic!("no limit was passed")
    };
    assert!(
        limit.kind == ErrorKind::Limit && limit.message.contains("disk limit"),
        "{limit}"
    );
    assert_eq!(broker.ledger().judge(Ok(())), Err(limit));
}
