//! Calls the real host, through the imports of the `toolcell:plugin` contract.

use self::bindings::toolcell::plugin::{context, state};
use crate::{Caller, Error, Level, Reach, Result};

#[doc(hidden)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "wit",
        world: "plugin",
        pub_export_macro: true,
        export_macro_name: "export_component",
        default_bindings_module: "::toolcell_sdk::glue::component::bindings",
    });
}

pub(crate) fn progress(done: f64, total: Option<f64>, message: Option<&str>) {
    context::progress(done, total, message);
}

pub(crate) fn log(level: Level, message: &str) {
    let level = match level {
        Level::Debug => context::Level::Debug,
        Level::Info => context::Level::Info,
        Level::Warn => context::Level::Warn,
        Level::Error => context::Level::Error,
    };
    context::log(level, message);
}

pub(crate) fn reach() -> Reach {
    serde_json::from_str(&context::reach()).expect("the contract fixes this JSON")
}

pub(crate) fn caller() -> Caller {
    match context::get_caller() {
        context::Caller::Model => Caller::Model,
        context::Caller::Program(most_bytes) => Caller::Program { most_bytes },
    }
}

pub(crate) fn result_too_large() {
    context::result_too_large();
}

pub(crate) fn get_state() -> Result<Option<Vec<u8>>> {
    state::get().map_err(explain)
}

pub(crate) fn set_state(value: &[u8]) -> Result<()> {
    state::set(value).map_err(explain)
}

/// A refusal of state, in words for a model.
pub fn explain(error: state::Error) -> Error {
    match error {
        state::Error::Denied => Error::msg("the host denied this call the plugin's state"),
        state::Error::TooLarge(quota) => Error::msg(format_args!(
            "the plugin's state would pass its quota of {quota} bytes, so it was not changed"
        )),
        state::Error::Other(message) => Error::msg(message),
    }
}
