//! The library, as a program that embeds it uses it.

use std::error::Error as _;
use std::net::TcpListener;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use serde_json::json;
use toolcell::agent::{Conversation, ModelClient};
use toolcell::{Builder, Call, Error, ErrorKind, Output, ProblemKind, Tool, Toolbox, Toolcell};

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
        .native(
            Tool::new("one", "One.", json!({"type": "object"})),
            async |_| Ok(Output::Json(json!(1))),
        )
        .on_audit(move |record| seen.lock().unwrap().push(record.tool.clone()))
        .load()
        .await
        .unwrap();
    let call = async |tool| {
        tools
            .call(Call::new(tool, json!({})))
            .await
            .result
            .map_err(|error| error.kind)
    };
    assert_eq!(call("one").await, Ok(Output::Json(json!(1))));
    assert_eq!(call("spin").await, Err(ErrorKind::Timeout));
    assert_eq!(call("ping").await, Ok(Output::Json(json!("pong"))));
    assert_eq!(*audited.lock().unwrap(), ["one", "spin", "ping"]);
}

#[tokio::test]
async fn a_native_tool_that_is_cancelled_as_it_succeeds_keeps_its_result() {
    let (project, cancel) = (Project::new(), toolcell::CancellationToken::new());
    let token = cancel.clone();
    let act = move |_| {
        token.cancel();
        async { Ok(Output::Json(json!("done"))) }
    };
    let tools = Toolcell::builder()
        .home(project.beside("toolcell-home"))
        .native(Tool::new("act", "Act.", json!({"type": "object"})), act)
        .load()
        .await
        .unwrap();
    for cancel in [Some(cancel), None] {
        let mut call = Call::new("act", json!({}));
        (call.idempotency_key, call.cancel) = (Some("key".into()), cancel);
        assert_eq!(
            tools.call(call).await.result,
            Ok(Output::Json(json!("done")))
        );
    }
}

#[tokio::test]
async fn a_native_tool_runs_once_for_each_idempotency_key() {
    static RUNS: AtomicU64 = AtomicU64::new(0);
    let project = Project::new();
    let count = async |_| Ok(Output::Json(json!(RUNS.fetch_add(1, Ordering::SeqCst))));
    let tools = Toolcell::builder()
        .home(project.beside("toolcell-home"))
        .native(
            Tool::new("count", "Count.", json!({"type": "object"})),
            count,
        )
        .load()
        .await
        .unwrap();
    for (key, expected) in [("one", 0), ("one", 0), ("two", 1)] {
        let mut call = Call::new("count", json!({}));
        call.idempotency_key = Some(key.into());
        assert_eq!(
            tools.call(call).await.result,
            Ok(Output::Json(json!(expected)))
        );
    }
}

/// The error with which the project fails to load, once `toml` is its configuration.
async fn load_error(
    project: &Project,
    toml: &str,
    adjust: impl FnOnce(Builder) -> Builder,
) -> Error {
    project.write("toolcell.toml", toml);
    let builder = Toolcell::builder()
        .home(project.beside("toolcell-home"))
        .project_root(&project.root);
    adjust(builder)
        .load()
        .await
        .err()
        .expect("the project should not load")
}

fn io_kind(error: &Error) -> Option<io::ErrorKind> {
    error
        .source()?
        .downcast_ref::<io::Error>()
        .map(io::Error::kind)
}

#[tokio::test]
async fn each_problem_with_a_project_has_its_kind() {
    let project = Project::new();
    let table = |source: &str| format!("[plugins.p]\nsource = '{source}'\n");
    project.mkdir("empty");
    project.write("ceiling.toml", "sources = []");
    // A component's header, and then a whole section of types whose one entry is not a type.
    project.write("damaged.wasm", b"\0asm\x0d\0\x01\0\x07\x02\x01\x00");

    let error = load_error(&project, "", |builder| {
        builder.project_root(project.path("empty"))
    })
    .await;
    assert_eq!(error.kind(), ProblemKind::NoProject, "{error}");
    let error = load_error(&project, &table("p.wasm"), |builder| {
        builder.ceiling(project.path("ceiling.toml"))
    })
    .await;
    assert_eq!(error.kind(), ProblemKind::Ceiling, "{error}");
    let error = load_error(&project, &table("p.wasm"), |builder| builder.locked(true)).await;
    assert_eq!(error.kind(), ProblemKind::Pin, "{error}");

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let unapproved = format!("http://{}/p.wasm", listener.local_addr().unwrap());
    for (toml, kind) in [
        ("plugin = 1".to_owned(), ProblemKind::Configuration),
        (table(&unapproved), ProblemKind::Unapproved),
        (table("builtin:none"), ProblemKind::Source),
        (table("damaged.wasm"), ProblemKind::Plugin),
    ] {
        let error = load_error(&project, &toml, |builder| builder).await;
        assert_eq!(error.kind(), kind, "{error}");
    }
    assert_eq!(Error::new("an embedder's own").kind(), ProblemKind::Other);
}

#[tokio::test]
async fn a_file_error_has_its_source_and_context_keeps_both() {
    let project = Project::new();
    let errors = [
        load_error(&project, "", |builder| {
            builder.ceiling(project.path("missing.toml"))
        })
        .await,
        load_error(
            &project,
            "[plugins.p]\nsource = 'missing.wasm'",
            |builder| builder,
        )
        .await,
        Conversation::new(None, &[])
            .save(project.path("missing/session.json"))
            .unwrap_err(),
    ];
    for error in errors {
        let wrapped = error.clone().context("starting");
        assert_eq!(wrapped.to_string(), format!("starting: {error}"));
        for error in [error, wrapped] {
            assert_eq!(error.kind(), ProblemKind::Io, "{error}");
            assert_eq!(io_kind(&error), Some(io::ErrorKind::NotFound), "{error}");
        }
    }
}

#[test]
fn a_problem_with_a_model_has_its_kind() {
    let project = Project::new();
    project.write("session.json", "not JSON");
    let errors = [
        ModelClient::new("no-provider").err(),
        ModelClient::new("openai-chat/m")
            .and_then(|model| model.base_url("not a URL"))
            .err(),
        Conversation::load(project.path("session.json")).err(),
    ];
    assert_eq!(
        errors.map(|error| error.map(|error| error.kind())),
        [Some(ProblemKind::Model); 3]
    );
}
