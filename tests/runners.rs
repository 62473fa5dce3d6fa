//! A kind of tool that no stage of a call has heard of takes the whole path.

use std::path::Path;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use toolcell::{AuditRecord, Call, ErrorKind, Output, Tool, ToolError, Toolbox, Toolcell};
use toolcell_broker::files::Base;
use toolcell_broker::{Broker, Guarantees, Runner};
use toolcell_project::{Options, Origin};

use crate::support::{Project, assert_contains};

/// Says whether the path in its arguments exists, and asks the broker to find out.
struct Exists(Guarantees);

#[async_trait::async_trait]
impl Runner for Exists {
    fn guarantees(&self) -> Guarantees {
        self.0
    }

    async fn run(&self, arguments: Value, broker: &Arc<Broker>) -> Result<Output, ToolError> {
        let Some(path) = arguments["path"].as_str() else {
            return Ok(Output::Json(json!("no path")));
        };
        Ok(Output::Json(json!(
            broker.files().stat(&Base::Preopen, path, true).is_ok()
        )))
    }
}

async fn host_of(project: &Project, runner: Exists) -> (Toolcell, Arc<Mutex<Vec<AuditRecord>>>) {
    let schema = json!({"type": "object", "properties": {"path": {"type": "string"}}});
    let options = Options {
        origin: Origin::Text {
            root: Path::new(&project.root).into(),
            toml: "version = 1".into(),
        },
        home: Some(project.beside("toolcell-home").into()),
        own_tools: vec![(
            Tool::new("exists", "Looks for a file.", schema),
            toolcell::Label::default(),
            Arc::new(runner),
        )],
        ..Options::default()
    };
    let audited = Arc::new(Mutex::new(Vec::new()));
    let seen = audited.clone();
    let on_audit = Arc::new(move |record: &AuditRecord| seen.lock().unwrap().push(record.clone()));
    (
        Toolcell::over(
            toolcell_project::Project::load(options).await.unwrap(),
            Some(on_audit),
        ),
        audited,
    )
}

#[tokio::test]
async fn a_new_runner_is_validated_confined_and_recorded() {
    let project = Project::new();
    project.write("notes.txt", "text");
    let (tools, audited) = host_of(&project, Exists(Guarantees::ALL)).await;
    let call = async |arguments| tools.call(Call::new("exists", arguments)).await;

    assert_eq!(
        call(json!({})).await.result,
        Ok(Output::Json(json!("no path")))
    );
    assert_eq!(
        call(json!({"path": [1]})).await.result.unwrap_err().kind,
        ErrorKind::InvalidArguments
    );
    // The tool has no grant, so the broker keeps the file from it.
    let outcome = call(json!({"path": "notes.txt"})).await;
    assert_eq!(outcome.result, Ok(Output::Json(json!(false))));
    assert_contains(&outcome.denials[0].resource, &["notes.txt"]);

    let records = Vec::from_iter(
        audited
            .lock()
            .unwrap()
            .iter()
            .map(|record| (record.error, record.denials.len())),
    );
    assert_eq!(
        records,
        [(None, 0), (Some(ErrorKind::InvalidArguments), 0), (None, 1)]
    );
}

#[tokio::test]
async fn a_dry_run_needs_a_runner_that_guarantees_it() {
    let project = Project::new();
    let dry_run = async |guarantees| {
        let mut call = Call::new("exists", json!({}));
        call.dry_run = true;
        host_of(&project, Exists(guarantees))
            .await
            .0
            .call(call)
            .await
            .result
    };
    assert_eq!(
        dry_run(Guarantees::ALL).await,
        Ok(Output::Json(json!("no path")))
    );
    let error = dry_run(Guarantees::default()).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::Denied);
    assert_contains(&error.message, &["dry run"]);
}
