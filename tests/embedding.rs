//! The library, as a program that embeds it uses it.

use std::fs;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::json;
use toolcell::{Call, ErrorKind, Output, Tool, Toolbox, Toolcell};

use crate::support::{Project, fixture};

#[tokio::test]
async fn plugins_from_bytes_and_native_tools_share_one_path_on_a_single_thread() {
    let (project, audited) = (Project::new(), Arc::new(Mutex::new(Vec::new())));
    let seen = audited.clone();
    let tools = Toolcell::builder()
        .home(project.beside("toolcell-home"))
        .config(
            &project.root,
            "version = 1\n[plugins.p]\nsource = 'mine'\ntools.spin.limits.timeout = '50ms'",
        )
        .plugin_bytes("mine", fs::read(fixture("probe")).unwrap())
        .native(Tool::new("one", "One.", json!({"type": "object"})), async |_| Ok(Output::Json(json!(1))))
        .on_audit(move |record| seen.lock().unwrap().push(record.tool.clone()))
        .load()
        .await
        .unwrap();
    let call = async |tool| tools.call(Call::new(tool, json!({}))).await.result.map_err(|error| error.kind);
    assert_eq!(call("one").await, Ok(Output::Json(json!(1))));
    assert_eq!(call("spin").await, Err(ErrorKind::Timeout));
    assert_eq!(call("ping").await, Ok(Output::Json(json!("pong"))));
    assert_eq!(*audited.lock().unwrap(), ["one", "spin", "ping"]);
}

#[tokio::test]
async fn a_native_tool_runs_once_for_each_idempotency_key() {
    static RUNS: AtomicU64 = AtomicU64::new(0);
    let project = Project::new();
    let count = async |_| Ok(Output::Json(json!(RUNS.fetch_add(1, Ordering::SeqCst))));
    let tools = Toolcell::builder()
        .home(project.beside("toolcell-home"))
        .native(Tool::new("count", "Count.", json!({"type": "object"})), count)
        .load()
        .await
        .unwrap();
    for (key, expected) in [("one", 0), ("one", 0), ("two", 1)] {
        let mut call = Call::new("count", json!({}));
        call.idempotency_key = Some(key.into());
        assert_eq!(tools.call(call).await.result, Ok(Output::Json(json!(expected))));
    }
}
