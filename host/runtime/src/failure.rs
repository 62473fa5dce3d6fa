//! Turns the ways in which a guest can end abnormally into errors that name the cause.

use std::char::CharTryFromError;
use std::num::TryFromIntError;

use toolcell_broker::Broker;
use toolcell_core::{ErrorKind, Limits, ToolError, text};
use wasmtime::Trap;
use wasmtime::component::ResourceTableError;
use wasmtime_wasi::I32Exit;

use crate::capacity::MAX_HANDLES;

pub fn memory(limits: &Limits) -> ToolError {
    ToolError::past_limit("the call needed more memory", "memory", limits.memory)
}

/// The error for a guest that trapped, exited, or passed one of wasmtime's limits.
pub fn of_guest(error: &wasmtime::Error, broker: &Broker) -> ToolError {
    if let Some(ResourceTableError::Full) = error.downcast_ref() {
        return ToolError::fixed_limit(format!("{MAX_HANDLES} open handles"));
    }
    // wasmtime keeps private the type of its "transfer too large" error. It has no size, and
    // otherwise only the errors of a failed conversion have none.
    let cause = error.root_cause();
    if size_of_val(cause) == 0 && !cause.is::<CharTryFromError>() && !cause.is::<TryFromIntError>()
    {
        return ToolError::past_limit(
            "the tool handed over more data",
            "output",
            broker.authority().limits.output,
        );
    }
    let ending = match (
        error.downcast_ref::<I32Exit>(),
        error.downcast_ref::<Trap>(),
    ) {
        (Some(I32Exit(status)), _) => format!("the tool exited with status {status}"),
        (_, Some(trap)) => format!("the tool crashed ({trap})"),
        _ => format!(
            "the tool was stopped ({})",
            text::shorten(&cause.to_string(), 500)
        ),
    };
    let last_words = broker.reports().last_words();
    ToolError::new(
        ErrorKind::Crashed,
        if last_words.is_empty() {
            ending
        } else {
            format!("{ending}: {last_words}")
        },
    )
}
