//! Compiles plugins and runs each call in a new sandbox. The only crate that links wasmtime.
//!
//! Internal to toolcell: embedders use the `toolcell` crate.

mod blame;
mod compiler;
mod contract;
mod describe;
mod engine;
mod env;
mod failure;
mod fs;
mod http;
mod memory;
mod plugin;
mod printed;
mod queue;
mod record;
mod runtime;
mod sandbox;
mod sockets;
mod ticker;
mod touched;
mod turns;
mod values;

pub use compiler::compiler_main;
pub use describe::Description;
pub use fs::{
    HeldWrites, Journals, Kind, Resolved, StateCommit, locate_on_disk, looks_like_pattern, resolve_on_disk,
};
pub use plugin::Plugin;
pub use record::Record;
pub use runtime::{Progress, Runtime};
pub use touched::{Effect, Listed, Touch, Touched};

/// Locks a mutex whose contents stay valid even if a holder panicked.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
