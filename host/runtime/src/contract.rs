//! The host's side of `toolcell:plugin`, the interface that SDK plugins use.
//!
//! Its imports hand progress, logs and state to the broker. A tool's result is checked for size
//! before it is parsed.

use std::path::Path;

use serde_json::Value;
use toolcell_broker::state::StateRefusal;
use toolcell_core::{Content, ErrorKind, LogLevel, Output, ToolError, json, text};
use toolcell_policy::{Access, Authority};
use toolcell_schema::contract::VERSION;
use wasmtime::Store;
use wasmtime::component::{ComponentExportIndex, ComponentType, Instance, Lift, Linker, Lower};

use crate::sandbox::Sandbox;

#[derive(ComponentType, Lift)]
#[component(variant)]
pub enum GuestOutput {
    #[component(name = "text")]
    Text(String),
    #[component(name = "json")]
    Json(String),
    #[component(name = "content")]
    Content(String),
}

#[derive(ComponentType, Lift)]
#[component(variant)]
pub enum GuestError {
    #[component(name = "invalid-arguments")]
    InvalidArguments(String),
    #[component(name = "failed")]
    Failed(String),
}

#[derive(Clone, Copy, ComponentType, Lift, Lower)]
#[component(enum)]
#[repr(u8)]
#[allow(
    dead_code,
    reason = "only wasmtime makes these values, from what a guest passes"
)]
enum Level {
    #[component(name = "debug")]
    Debug,
    #[component(name = "info")]
    Info,
    #[component(name = "warn")]
    Warn,
    #[component(name = "error")]
    Error,
}

#[derive(ComponentType, Lift, Lower)]
#[component(variant)]
enum StateError {
    #[component(name = "denied")]
    Denied,
    #[component(name = "too-large")]
    TooLarge(u64),
    #[component(name = "other")]
    Other(String),
}

#[derive(ComponentType, Lower)]
#[component(variant)]
enum Caller {
    #[component(name = "model")]
    Model,
    #[component(name = "program")]
    Program(u64),
}

pub fn link(linker: &mut Linker<Sandbox>) -> wasmtime::Result<()> {
    let mut context = linker.instance(&format!("toolcell:plugin/context@{VERSION}"))?;
    context.func_wrap(
        "progress",
        |store, (done, total, message): (f64, Option<f64>, Option<String>)| {
            store.data().broker.reports().progress(done, total, message);
            Ok(())
        },
    )?;
    context.func_wrap("log", |store, (level, message): (Level, String)| {
        let level = match level {
            Level::Debug => LogLevel::Debug,
            Level::Info => LogLevel::Info,
            Level::Warn => LogLevel::Warn,
            Level::Error => LogLevel::Error,
        };
        store.data().broker.reports().log(level, message);
        Ok(())
    })?;
    context.func_wrap("reach", |store, (): ()| {
        Ok((reach(store.data().broker.authority()).to_string(),))
    })?;

    context.func_wrap("get-caller", |store, (): ()| {
        let broker = &store.data().broker;
        Ok((match broker.is_inner() {
            true => Caller::Program(broker.authority().limits.output),
            false => Caller::Model,
        },))
    })?;
    context.func_wrap("result-too-large", |store, (): ()| {
        let broker = &store.data().broker;
        let limit = broker.authority().limits.output;
        (broker.ledger()).pass_limit(ToolError::past_limit(
            "the whole result is larger",
            "output",
            limit,
        ));
        Ok(())
    })?;
    let mut state = linker.instance(&format!("toolcell:plugin/state@{VERSION}"))?;
    state.func_wrap("get", |store, (): ()| {
        Ok((Ok::<_, StateError>(store.data().broker.state()),))
    })?;
    state.func_wrap("set", |store, (value,): (Vec<u8>,)| {
        Ok((set_state(store.data(), value),))
    })
}

fn set_state(sandbox: &Sandbox, value: Vec<u8>) -> Result<(), StateError> {
    sandbox
        .broker
        .set_state(value)
        .map_err(|refusal| match refusal {
            StateRefusal::Denied => StateError::Denied,
            StateRefusal::TooLarge { limit } => StateError::TooLarge(limit),
        })
}

/// Describes to a tool what its call may reach. Variables are named without their values.
fn reach(authority: &Authority) -> Value {
    let paths = |access| {
        authority
            .files
            .tops(access)
            .into_iter()
            .filter_map(Path::to_str)
            .collect::<Vec<_>>()
    };
    let read = paths(Access::Read);
    let mut granted_write = read.clone();
    granted_write
        .retain(|path| (authority.files.grant()).allows(path.as_ref(), true, Access::Write));
    serde_json::json!({
        "root": authority.files.grant().root.to_string_lossy(),
        "read": read,
        "write": paths(Access::Write),
        "granted_write": granted_write,
        "http": authority.http.reach().iter().map(ToString::to_string).collect::<Vec<_>>(),
        "env": authority.env.iter().map(|(name, _)| name).collect::<Vec<_>>(),
    })
}

/// Calls the guest's `call` with a tool's name and its arguments.
pub async fn call(
    store: &mut Store<Sandbox>,
    instance: Instance,
    export: ComponentExportIndex,
    params: (String, String),
) -> wasmtime::Result<Result<GuestOutput, GuestError>> {
    let function = instance.get_typed_func::<_, (_,)>(&mut *store, &export)?;
    Ok(function.call_async(store, params).await?.0)
}

/// Turns what the guest's `call` returned into an output of at most `limit` bytes, or an error.
pub fn result(returned: Result<GuestOutput, GuestError>, limit: u64) -> Result<Output, ToolError> {
    let malformed = |error: serde_json::Error| {
        ToolError::failed(format!(
            "the tool's result is malformed: {}",
            text::shorten(&error.to_string(), 300)
        ))
    };
    if let Ok(GuestOutput::Json(text) | GuestOutput::Content(text)) = &returned
        && text.len() as u64 <= limit
    {
        json::check_values(text.as_bytes(), json::values_within(limit as usize)).map_err(
            |error| {
                ToolError::new(ErrorKind::Limit, format!("the result holds {error}"))
                    .with_limit_hint("output")
            },
        )?;
    }
    match returned {
        Ok(GuestOutput::Text(text) | GuestOutput::Json(text) | GuestOutput::Content(text))
            if text.len() as u64 > limit =>
        {
            Err(ToolError::past_limit(
                "the result is larger",
                "output",
                limit,
            ))
        }
        Ok(GuestOutput::Text(text)) => Ok(Output::Json(text.into())),
        Ok(GuestOutput::Json(json)) => serde_json::from_str(&json)
            .map(Output::Json)
            .map_err(malformed),
        Ok(GuestOutput::Content(json)) => {
            let mut parts: Vec<Content> = serde_json::from_str(&json).map_err(malformed)?;
            parts
                .iter()
                .try_for_each(toolcell_schema::contract::check_content)?;
            Ok(match &mut parts[..] {
                [Content::Text { text }] => Output::Json(std::mem::take(text).into()),
                _ => Output::Content(parts),
            })
        }
        Err(GuestError::InvalidArguments(message)) => {
            Err(ToolError::new(ErrorKind::InvalidArguments, message))
        }
        Err(GuestError::Failed(message)) => Err(ToolError::failed(message)),
    }
}
