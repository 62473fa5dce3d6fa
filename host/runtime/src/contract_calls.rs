//! The host's side of the contract's `calls` interface. It only translates, and the path of each call decides.

use serde_json::{Value, json};
use toolcell_core::{Output, ToolError};
use toolcell_schema::contract::VERSION;
use wasmtime::component::{ComponentType, Lift, Linker, Lower};

use crate::sandbox::Sandbox;

#[derive(ComponentType, Lift)]
#[component(record)]
struct Call {
    tool: String,
    arguments: String,
}

#[derive(ComponentType, Lower)]
#[component(variant)]
enum Answer {
    #[component(name = "text")]
    Text(String),
    #[component(name = "json")]
    Json(String),
}

#[derive(ComponentType, Lower)]
#[component(record)]
struct Failure {
    kind: String,
    message: String,
    hint: Option<String>,
}

#[derive(ComponentType, Lower)]
#[component(record)]
struct Summary {
    name: String,
    description: String,
}

fn for_guest(ended: Result<Output, ToolError>) -> Result<Answer, Failure> {
    let failure = |error: ToolError| Failure {
        kind: error.kind.to_string(),
        message: error.message,
        hint: error.hint,
    };
    match ended.map_err(failure)? {
        Output::Json(Value::String(text)) => Ok(Answer::Text(text)),
        Output::Json(value) => Ok(Answer::Json(value.to_string())),
        Output::Content(parts) => Ok(Answer::Json(json!(parts).to_string())),
        _ => Err(failure(ToolError::failed(
            "this kind of result cannot be passed on",
        ))),
    }
}

pub fn link(linker: &mut Linker<Sandbox>) -> wasmtime::Result<()> {
    let mut interface = linker.instance(&format!("toolcell:plugin/calls@{VERSION}"))?;
    interface.func_wrap_async("list-tools", |store, (): ()| {
        let calls = store.data().broker.calls();
        Box::new(async move {
            let tools = calls.list().await.into_iter();
            Ok((Vec::from_iter(
                tools.map(|(name, description)| Summary { name, description }),
            ),))
        })
    })?;
    interface.func_wrap_async("describe-tool", |store, (name,): (String,)| {
        let calls = store.data().broker.calls();
        Box::new(async move { Ok((calls.describe(name).await.map(|it| it.to_string()),)) })
    })?;
    interface.func_wrap_async("call-all", |store, (batch,): (Vec<Call>,)| {
        let broker = store.data().broker.clone();
        Box::new(async move {
            let batch = batch.into_iter().map(|it| (it.tool, it.arguments));
            let ended = broker.calls().call_all(batch.collect()).await;
            let ended = ended.map_err(|refusal| broker.ledger().pass_limit(refusal))?;
            Ok((Vec::from_iter(ended.into_iter().map(for_guest)),))
        })
    })
}
