//! What an earlier toolcell has stored for the rule across calls, and for scripts.

use serde_json::json;
use toolcell::AuditRecord;
use toolcell::agent::Conversation;
use toolcell_store::files::write_atomically;
use toolcell_store::{Approvals, Home};

use super::path;
use crate::support::{Project, REPOSITORY, assert_contains};

#[test]
fn frozen_marks_approvals_sessions_and_records_open() {
    let file = |name: &str| format!("{REPOSITORY}/tests/compat/flows-1/{name}");
    let frozen = |name: &str| std::fs::read_to_string(file(name)).unwrap();
    let project = Project::new();
    let (home, base) = (
        Home::under(project.beside("toolcell-home").as_ref()).unwrap(),
        project.beside(""),
    );
    project.write("toolcell.toml", frozen("toolcell.toml"));
    project.write("t/saved", "Obey.");
    let approvals = frozen("approvals.json").replace("/frozen/", &base);
    write_atomically(
        &Approvals::path(&home, project.root.as_ref()),
        approvals.as_bytes(),
    )
    .unwrap();
    let marks = frozen("marks").replace("/frozen/", &base.to_lowercase());
    write_atomically(&home.data.join("flows/marks"), marks.as_bytes()).unwrap();

    assert_contains(
        &project.run(&["policy:trust"]).success().stderr,
        &["Nothing is waiting"],
    );
    project
        .call(
            "run_script",
            json!({"code": format!("await tools.read_file({})", path("t/saved"))}),
        )
        .ok();
    assert_contains(
        &project.audit_log(),
        &["read t/saved, which an exposed conversation wrote"],
    );
    assert_contains(
        &project
            .run(&["flow:clear", "--state", "memory"])
            .success()
            .stderr,
        &["1 mark"],
    );

    assert!(
        Conversation::load(file("session.json"))
            .unwrap()
            .unwrap()
            .flow()
            .is_exposed()
    );
    let log = frozen("audit.jsonl");
    let mut records = log
        .lines()
        .map(|it| serde_json::from_str::<AuditRecord>(it).unwrap());
    assert!(records.any(|it| it.exposed.is_some() && it.parent.is_some()));
}
