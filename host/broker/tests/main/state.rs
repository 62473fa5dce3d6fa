//! Who may change a plugin's state, and where the change is stored.

use toolcell_broker::state::{StatePlace, StateRefusal};
use toolcell_core::{Capability, Cause, ErrorKind, ToolError};
use toolcell_policy::{Access, Grant};
use toolcell_store::MAX_STATE_BYTES;

use crate::harness::{Project, causes, whole};

#[tokio::test]
async fn only_a_run_that_may_write_state_can_set_it() {
    let project = Project::with(&[]);
    let writer = project.broker(whole(project.full_grant())).await;
    writer.set_state(b"first".to_vec()).unwrap();
    assert_eq!(writer.state().unwrap(), b"first");
    writer
        .take_effects()
        .uncommitted
        .commit(whole(project.full_grant()), None)
        .await
        .unwrap();

    let mut reader = whole(project.full_grant());
    reader.state = Some(Access::Read);
    for (authority, seen, cause) in [
        (reader, Some(b"first".to_vec()), Cause::NotDeclared),
        (whole(Grant::default()), None, Cause::NotGranted),
    ] {
        let broker = project.broker(authority).await;
        assert_eq!(
            broker.set_state(b"second".to_vec()),
            Err(StateRefusal::Denied)
        );
        assert_eq!(broker.state(), seen);
        let effects = broker.take_effects();
        assert_eq!(
            causes(&effects.activity.unwrap().denials),
            [(Capability::State, "between calls".to_owned(), cause)]
        );
        assert!(!effects.uncommitted.has_state());
    }
}

#[tokio::test]
async fn state_past_its_limit_is_refused_and_explains_a_later_failure() {
    let project = Project::with(&[]);
    let broker = project.broker(whole(project.full_grant())).await;
    broker.set_state(vec![0; MAX_STATE_BYTES]).unwrap();
    let refusal = StateRefusal::TooLarge {
        limit: MAX_STATE_BYTES as u64,
    };
    assert_eq!(broker.set_state(vec![0; MAX_STATE_BYTES + 1]), Err(refusal));
    assert_eq!(broker.ledger().judge(Ok(())), Ok(()));
    let error = broker
        .ledger()
        .judge::<()>(Err(ToolError::failed("gave up")))
        .unwrap_err();
    assert!(
        error.kind == ErrorKind::Limit && error.message.ends_with("of state: gave up"),
        "{error}"
    );
}

#[tokio::test]
async fn a_change_is_refused_once_state_is_revoked_or_has_moved() {
    let project = Project::with(&[]);
    let granted = whole(project.full_grant());
    let broker = project.broker(granted.clone()).await;
    broker.set_state(b"new".to_vec()).unwrap();
    let uncommitted = broker.take_effects().uncommitted;
    let mut place = StatePlace::default();
    uncommitted
        .check_state_grant(&place.key.plugin, &granted, Some(&place))
        .unwrap();

    let halt = uncommitted
        .check_state_grant(&place.key.plugin, &whole(Grant::default()), Some(&place))
        .unwrap_err();
    assert_eq!(halt.error.kind, ErrorKind::Denied);
    assert_eq!(
        causes(&halt.denials),
        [(
            Capability::State,
            "between calls".to_owned(),
            Cause::NotGranted
        )]
    );

    place.key.project = "another".into();
    let error = uncommitted
        .check_state_grant(&place.key.plugin, &granted, Some(&place))
        .unwrap_err()
        .error;
    assert!(
        error.kind == ErrorKind::Conflict && error.message.contains("the project's `id`"),
        "{error}"
    );
}
