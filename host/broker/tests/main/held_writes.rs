//! Writes wait for a commit, which applies all of them or none.

use std::io::ErrorKind::NotFound;

use toolcell_broker::Uncommitted;
use toolcell_broker::files::Base;
use toolcell_core::{Capability, Cause, ChangeKind, ErrorKind};
use toolcell_policy::{Access, Grant};

use crate::harness::{Project, causes, io_kind, read, whole, write};

const BEFORE: [Option<&str>; 3] = [Some("old\n"), Some("old\n"), None];
const AFTER: [Option<&str>; 3] = [Some("new\n"), None, Some("made\n")];

/// Runs a tool that edits one file, deletes another, makes a third and sets its state.
async fn edit() -> (Project, Uncommitted) {
    let project = Project::with(&["edited", "deleted"]);
    let broker = project.broker(whole(project.full_grant())).await;
    write(&broker, "edited", "new\n").unwrap();
    write(&broker, "made", "made\n").unwrap();
    broker
        .files()
        .remove_file(&Base::Preopen, "deleted")
        .unwrap();
    broker.set_state(b"new".to_vec()).unwrap();
    assert_eq!(read(&broker, "edited").unwrap(), "new\n");
    assert_eq!(read(&broker, "made").unwrap(), "made\n");
    assert_eq!(io_kind(read(&broker, "deleted")), NotFound);
    let uncommitted = broker.take_effects().uncommitted;
    (project, uncommitted)
}

/// Checks the three files, and that nothing else is in the project.
#[track_caller]
fn assert_disk(project: &Project, expected: [Option<&str>; 3]) {
    let found = ["edited", "deleted", "made"].map(|name| project.on_disk(name));
    assert_eq!(found, expected.map(|text| text.map(str::to_owned)));
    assert_eq!(
        project.root.read_dir().unwrap().count(),
        expected.iter().flatten().count()
    );
}

#[tokio::test]
async fn writes_are_seen_by_the_run_and_reach_the_disk_with_the_state_at_the_commit() {
    let (project, uncommitted) = edit().await;
    assert_disk(&project, BEFORE);
    assert_eq!(project.stored_state().await, None);
    uncommitted
        .commit(whole(project.full_grant()), None)
        .await
        .unwrap();
    assert_disk(&project, AFTER);
    assert_eq!(project.stored_state().await.unwrap(), b"new");
    // The drafts are cleared away after the commit has replied.
    for _ in (0..1000).take_while(|_| project.runs_with_drafts() > 0) {
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
    assert_eq!(project.runs_with_drafts(), 0);
}

#[tokio::test]
async fn a_preview_shows_each_change_and_applies_none() {
    let (project, uncommitted) = edit().await;
    let (uncommitted, changes) = uncommitted.preview().await.unwrap();
    let shown: Vec<_> = changes
        .iter()
        .map(|change| (change.kind, change.path.clone()))
        .collect();
    let expected = [
        (ChangeKind::Delete, project.path("deleted")),
        (ChangeKind::Modify, project.path("edited")),
        (ChangeKind::Create, project.path("made")),
        (ChangeKind::State, String::new()),
    ];
    assert_eq!(shown, expected);
    assert_eq!(
        changes[1].diff.as_deref(),
        Some("@@ -1 +1 @@\n-old\n+new\n")
    );
    drop(uncommitted);
    assert_disk(&project, BEFORE);
    assert_eq!(project.runs_with_drafts(), 0);
}

#[tokio::test]
async fn a_file_that_changed_meanwhile_is_a_conflict_and_nothing_is_applied() {
    let (project, uncommitted) = edit().await;
    std::fs::write(project.root.join("edited"), "theirs\n").unwrap();
    let error = uncommitted
        .commit(whole(project.full_grant()), None)
        .await
        .unwrap_err()
        .error;
    assert!(
        error.kind == ErrorKind::Conflict && error.message.contains(&project.path("edited")),
        "{error}"
    );
    assert_disk(&project, [Some("theirs\n"), Some("old\n"), None]);
    assert_eq!(project.stored_state().await, None);
}

#[tokio::test]
async fn a_grant_that_is_revoked_before_the_commit_stops_all_of_it() {
    let (project, uncommitted) = edit().await;
    let narrower = project.grant(&[(Access::Write, "edited"), (Access::Write, "deleted")]);
    let halt = uncommitted.commit(whole(narrower), None).await.unwrap_err();
    assert_eq!(halt.error.kind, ErrorKind::Denied);
    assert_eq!(
        causes(&halt.denials),
        [(Capability::Write, project.path("made"), Cause::NotGranted)]
    );
    assert_disk(&project, BEFORE);
    assert_eq!(project.stored_state().await, None);
}

#[tokio::test]
async fn a_direct_write_is_on_disk_at_once_and_leaves_nothing_to_commit() {
    let project = Project::with(&[]);
    let broker = project
        .broker(whole(Grant {
            direct_writes: true,
            ..project.full_grant()
        }))
        .await;
    write(&broker, "made", "made\n").unwrap();
    assert_eq!(project.on_disk("made").unwrap(), "made\n");
    assert!(!broker.take_effects().uncommitted.has_writes());
}
