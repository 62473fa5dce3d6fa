//! Everything that the SDK asks of a host.
//!
//! In a component, `component`, `wasi_http` and `reactor` call the real host. On any other target,
//! `native` stands in for it. Both offer the same functions, so the rest of the SDK works alike in
//! a plugin and in its tests.

#[cfg_attr(target_family = "wasm", path = "component_calls.rs")]
#[cfg_attr(not(target_family = "wasm"), path = "native_calls.rs")]
pub(crate) mod calls;
#[cfg(target_family = "wasm")]
pub mod component;
#[cfg_attr(target_family = "wasm", path = "component_files.rs")]
#[cfg_attr(not(target_family = "wasm"), path = "native_files.rs")]
pub(crate) mod files;
#[cfg(not(target_family = "wasm"))]
pub(crate) mod native;
#[cfg(target_family = "wasm")]
pub(crate) mod reactor;
#[cfg(not(target_family = "wasm"))]
pub(crate) mod records;
mod values;
#[cfg(target_family = "wasm")]
mod wasi_http;

#[cfg(not(target_family = "wasm"))]
pub(crate) use self::native::{
    Body, caller, get_state, log, progress, reach, result_too_large, send, set_state, wake_next,
};
pub use self::values::{Caller, Entry, Failure, Level, Reach, Removed, Standing, Summary};
pub(crate) use self::values::{Incoming, Outgoing};
#[cfg(target_family = "wasm")]
pub(crate) use self::{
    component::{caller, get_state, log, progress, reach, result_too_large, set_state},
    reactor::wake_next,
    wasi_http::{Body, send},
};
