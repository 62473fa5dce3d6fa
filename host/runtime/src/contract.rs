//! The host's side of `toolcell:plugin`.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use toolcell_core::policy::{Access, Authority};
use toolcell_core::{CallEvent, Content, ErrorKind, LogLevel, Output, ToolError, text};
use toolcell_schema::contract::VERSION;
use toolcell_store::MAX_STATE_BYTES;
use wasmtime::component::{ComponentType, Lift, Linker, Lower};
use wasmtime_wasi::{Deterministic, HostMonotonicClock, HostWallClock, WasiCtxBuilder};

use crate::failure;
use crate::sandbox::Sandbox;

const MAX_MESSAGE_BYTES: usize = 4 << 10;
const LEVELS: [(Level, LogLevel); 4] = [
    (Level::Debug, LogLevel::Debug),
    (Level::Info, LogLevel::Info),
    (Level::Warn, LogLevel::Warn),
    (Level::Error, LogLevel::Error),
];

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

#[derive(Clone, Copy, PartialEq, ComponentType, Lift, Lower)]
#[component(enum)]
#[repr(u8)]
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

pub fn link(linker: &mut Linker<Sandbox>) -> wasmtime::Result<()> {
    let short = |message: String| text::shorten(&message, MAX_MESSAGE_BYTES).into_owned();
    let mut context = linker.instance(&format!("toolcell:plugin/context@{VERSION}"))?;
    context.func_wrap(
        "progress",
        move |store, (done, total, message): (f64, Option<f64>, Option<String>)| {
            if done.is_finite() {
                let total = total.filter(|total| total.is_finite());
                store.data().record.report(CallEvent::progress(done, total, message.map(short)));
            }
            Ok(())
        },
    )?;
    context.func_wrap("log", move |store, (level, message): (Level, String)| {
        let level =
            LEVELS.iter().find(|(theirs, _)| *theirs == level).map_or(LogLevel::Error, |(_, ours)| *ours);
        store.data().record.report(CallEvent::log(level, short(message)));
        Ok(())
    })?;
    context.func_wrap("reach", |store, (): ()| Ok((reach(&store.data().authority).to_string(),)))?;

    let mut state = linker.instance(&format!("toolcell:plugin/state@{VERSION}"))?;
    state.func_wrap("get", |store, (): ()| Ok((Ok::<_, StateError>(store.data().record.state()),)))?;
    state.func_wrap("set", |store, (value,): (Vec<u8>,)| Ok((set_state(store.data(), value),)))
}

fn set_state(Sandbox { authority, record, .. }: &Sandbox, value: Vec<u8>) -> Result<(), StateError> {
    if authority.state != Some(Access::Write) {
        record.deny(authority.state_denial());
        return Err(StateError::Denied);
    }
    if value.len() > MAX_STATE_BYTES {
        record.note_shortage(failure::fixed_limit(format!(
            "{} of state",
            failure::size(MAX_STATE_BYTES as u64)
        )));
        return Err(StateError::TooLarge(MAX_STATE_BYTES as u64));
    }
    record.change_state(value);
    Ok(())
}

fn reach(authority: &Authority) -> Value {
    let paths =
        |access| authority.files.tops(access).into_iter().filter_map(Path::to_str).collect::<Vec<_>>();
    json!({
        "root": authority.files.grant().root.to_string_lossy(),
        "read": paths(Access::Read),
        "write": paths(Access::Write),
        "http": authority.http.reach().iter().map(ToString::to_string).collect::<Vec<_>>(),
        "env": authority.env.iter().map(|(name, _)| name).collect::<Vec<_>>(),
    })
}

pub fn result(returned: Result<GuestOutput, GuestError>, limit: u64) -> Result<Output, ToolError> {
    let malformed = |error: serde_json::Error| {
        ToolError::failed(format!(
            "the tool's result is malformed: {}",
            text::shorten(&error.to_string(), 300)
        ))
    };
    match returned {
        Ok(GuestOutput::Text(text) | GuestOutput::Json(text) | GuestOutput::Content(text))
            if text.len() as u64 > limit =>
        {
            Err(ToolError::past_limit("the result is larger", "output", limit))
        }
        Ok(GuestOutput::Text(text)) => Ok(Output::Json(text.into())),
        Ok(GuestOutput::Json(json)) => serde_json::from_str(&json).map(Output::Json).map_err(malformed),
        Ok(GuestOutput::Content(json)) => {
            let mut parts: Vec<Content> = serde_json::from_str(&json).map_err(malformed)?;
            parts.iter().try_for_each(toolcell_schema::contract::check_content)?;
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

/// Stops the clocks and fixes the random numbers, so that a plugin describes itself the same way to everyone.
pub fn freeze(wasi: &mut WasiCtxBuilder) {
    wasi.wall_clock(Stopped)
        .monotonic_clock(Stopped)
        .secure_random(Deterministic::new((1..=255).collect()))
        .insecure_random(Deterministic::new((1..=255).collect()))
        .insecure_random_seed(1);
}

struct Stopped;

impl HostWallClock for Stopped {
    fn resolution(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn now(&self) -> Duration {
        Duration::ZERO
    }
}

impl HostMonotonicClock for Stopped {
    fn resolution(&self) -> u64 {
        1
    }

    fn now(&self) -> u64 {
        0
    }
}
