//! Compiles plugins, and runs each call in a new instance. It is the only crate that links wasmtime.
//!
//! It decides nothing about access. Each guest interface has one thin binding in `wasi` or `contract`, which hands
//! the operation to the call's broker. What this crate does enforce is what only an engine can: time, memory,
//! handles, and that no machine code runs but what our own compiler made.
//!
//! [`Runtime`] loads a [`Plugin`], from the cache where it can. [`Plugin::runner`] gives one of its tools to the path
//! of a call.
//!
//! Internal to toolcell: embedders use the `toolcell` crate.

mod capacity;
mod code;
mod command;
mod compiler;
mod contract;
mod contract_calls;
mod contract_files;
mod describe;
mod engine;
mod failure;
mod frozen;
mod layout;
mod memory;
mod plugin;
mod preview1;
mod queue;
mod runtime;
mod sandbox;
mod saved_memory;
mod servers;
mod spare;
mod stopgap;
mod ticker;
mod turns;
mod values;
mod wasi;

pub use code::Progress;
pub use command::Invocation;
pub use compiler::compiler_main;
pub use plugin::Plugin;
pub use runtime::Runtime;
pub use stopgap::Haste;
