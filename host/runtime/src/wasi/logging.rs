//! `wasi:logging`, whose lines go where those of the contract's `log` do.

use toolcell_core::LogLevel;
use wasmtime::component::{ComponentType, Lift, Linker};

use crate::sandbox::Sandbox;

#[derive(Clone, Copy, ComponentType, Lift)]
#[component(enum)]
#[repr(u8)]
#[allow(
    dead_code,
    reason = "only wasmtime makes these values, from what a guest passes"
)]
enum Level {
    #[component(name = "trace")]
    Trace,
    #[component(name = "debug")]
    Debug,
    #[component(name = "info")]
    Info,
    #[component(name = "warn")]
    Warn,
    #[component(name = "error")]
    Error,
    #[component(name = "critical")]
    Critical,
}

pub fn link(linker: &mut Linker<Sandbox>) -> wasmtime::Result<()> {
    for version in ["", "@0.1.0-draft"] {
        let mut logging = linker.instance(&format!("wasi:logging/logging{version}"))?;
        logging.func_wrap(
            "log",
            |store, (level, context, message): (Level, String, String)| {
                let level = match level {
                    Level::Trace | Level::Debug => LogLevel::Debug,
                    Level::Info => LogLevel::Info,
                    Level::Warn => LogLevel::Warn,
                    Level::Error | Level::Critical => LogLevel::Error,
                };
                let separator = if context.is_empty() { "" } else { ": " };
                let line = format!("{context}{separator}{message}");
                store.data().broker.reports().log(level, line);
                Ok(())
            },
        )?;
    }
    Ok(())
}
