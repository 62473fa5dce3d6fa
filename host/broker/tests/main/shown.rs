//! A conversation replaces only the version of a file that it was shown.

use std::fs;
use std::sync::Arc;

use toolcell_broker::Broker;
use toolcell_broker::files::FileError;
use toolcell_core::{Caller, ErrorKind, ShownFiles};

use crate::harness::{Project, read, whole};

async fn run(project: &Project, shown: &Arc<ShownFiles>) -> Arc<Broker> {
    let caller = Caller {
        client: None,
        backlog: None,
        pause: None,
        shown: Some(shown.clone()),
    };
    let authority = whole(project.full_grant());
    project.broker_for(Some(caller), authority).await
}

#[tokio::test]
async fn a_change_while_a_file_is_read_does_not_count_as_shown() {
    let (project, shown) = (Project::with(&["changed", "same"]), Arc::default());
    for name in ["changed", "same"] {
        let reader = run(&project, &shown).await;
        read(&reader, name).unwrap();
        fs::write(project.path("changed"), "by an editor\n").unwrap();
        reader.files().note_shown(name, true).unwrap();
    }
    let writer = run(&project, &shown).await;
    writer.files().begin_replacing("same").unwrap();
    let refusal = writer.files().begin_replacing("changed");
    assert!(matches!(refusal, Err(FileError::Limit(it)) if it.kind == ErrorKind::Conflict));
}

#[tokio::test]
async fn a_missing_directory_holds_nothing_to_replace() {
    let project = Project::with(&[]);
    let writer = run(&project, &Arc::default()).await;
    writer.files().begin_replacing("new/file").unwrap();
    assert!(writer.files().begin_replacing("new/closed.db").is_err());
}
