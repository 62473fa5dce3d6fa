//! The running call: its environment, its reports, its state and its randomness.

use rquickjs::convert::List;
use rquickjs::{Ctx, Object, Result};
use toolcell_sdk::glue::component::bindings::toolcell::plugin::context::{self, Level};
use toolcell_sdk::glue::component::bindings::toolcell::plugin::state;
use wasip2::cli::{environment, exit, stderr, stdout};
use wasip2::random::random;

use crate::binding::{Bytes, provide, throw};

/// The most that WASI lets one write hold.
const WRITE_BYTES: usize = 4096;

pub fn provide_to<'js>(host: &Object<'js>) -> Result<()> {
    provide!(host, {
        print: print,
        variables: || Vec::from_iter(environment::get_environment().into_iter().map(List)),
        commandLine: environment::get_arguments,
        exit: |status: i32| exit::exit(if status == 0 { Ok(()) } else { Err(()) }),
        reach: context::reach,
        progress: |done, total, message: Option<String>| context::progress(done, total, message.as_deref()),
        log: log,
        getState: get_state,
        setState: set_state,
        randomBytes: |ctx: Ctx<'js>, count: u32| Bytes::new(ctx, random::get_random_bytes(count.into())),
        random: || (random::get_random_u64() >> 11) as f64 / (1u64 << 53) as f64,
    });
    Ok(())
}

pub fn print(is_error: bool, text: String) {
    let stream = match is_error {
        true => stderr::get_stderr(),
        false => stdout::get_stdout(),
    };
    for chunk in text.as_bytes().chunks(WRITE_BYTES) {
        let _ = stream.blocking_write_and_flush(chunk);
    }
}

fn log(level: String, message: String) {
    let level = match level.as_str() {
        "debug" => Level::Debug,
        "info" => Level::Info,
        "warn" => Level::Warn,
        _ => Level::Error,
    };
    context::log(level, &message);
}

fn get_state(ctx: Ctx<'_>) -> Result<Option<String>> {
    let stored = state::get().map_err(|error| refusal(&ctx, error))?;
    let text = stored.map(String::from_utf8).transpose();
    text.map_err(|_| throw(&ctx, "the stored state is not text"))
}

fn set_state(ctx: Ctx<'_>, json: String) -> Result<()> {
    state::set(json.as_bytes()).map_err(|error| refusal(&ctx, error))
}

fn refusal(ctx: &Ctx<'_>, error: state::Error) -> rquickjs::Error {
    throw(ctx, toolcell_sdk::glue::component::explain(error))
}
