//! A run that is dropped halfway, as a timeout or a cancellation drops it.

use std::io::ErrorKind::PermissionDenied;
use std::time::Duration;

use toolcell_broker::Stream;
use toolcell_broker::state::StatePlace;
use toolcell_core::{Capability, Cause, ErrorKind};
use toolcell_policy::Access;

use crate::harness::{Project, Server, causes, io_kind, read, send, whole, with_http, write};

#[tokio::test]
async fn a_dropped_run_keeps_its_activity_and_loses_its_drafts() {
    let project = Project::with(&["a.txt", ".env"]);
    let server = Server::start().await;
    let url = server.url("/silent");
    let broker = project
        .broker(whole(with_http(project.full_grant(), &[server.url("")])))
        .await;
    let run = async {
        read(&broker, "a.txt").unwrap();
        assert_eq!(io_kind(read(&broker, ".env")), PermissionDenied);
        write(&broker, "b.txt", "new\n").unwrap();
        broker.set_state(b"new".to_vec()).unwrap();
        broker.reports().print(Stream::Stdout, b"working");
        send(&broker, "GET", &url).await
    };
    tokio::select! {
        answer = run => panic!("the run ended with {answer:?}"),
        () = server.is_stalling.notified() => {}
    }
    assert_eq!(project.runs_with_drafts(), 1);
    let next_writer = |patience| {
        project
            .states
            .open(StatePlace::default(), Access::Write, None, patience)
    };
    let error = next_writer(Duration::ZERO).await.map(drop).unwrap_err();
    assert!(
        error.kind == ErrorKind::Overloaded && error.message.contains("held this plugin's state"),
        "{error}"
    );

    let activity = broker.take_activity().unwrap_or_default();
    assert_eq!(activity.read, [project.path("a.txt")].into());
    assert_eq!(activity.written, [project.path("b.txt")].into());
    assert_eq!(activity.requests, [format!("GET {url}")].into());
    assert_eq!(
        causes(&activity.denials),
        [(Capability::Read, project.path(".env"), Cause::Protected)]
    );
    assert_eq!(broker.reports().take_printed().unwrap(), "working");

    // The broker is still alive here, and no longer holds the drafts or the state.
    assert_eq!(project.runs_with_drafts(), 0);
    assert_eq!(project.on_disk("b.txt"), None);
    assert_eq!(project.stored_state().await, None);
    next_writer(Duration::from_secs(30)).await.unwrap();
}
