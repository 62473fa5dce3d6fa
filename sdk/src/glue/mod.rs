//! What `#[agent_tools]` expands to. None of it is public API.

mod arguments;
mod output;
pub mod published;
mod state;
mod tool;

use serde_json::{Value, json};

pub use self::arguments::{Argument, Arguments};
pub use self::output::{AnyValue, NeverFails, Output, Returns};
pub use self::state::{NoUnit, State, Store, store};
pub use self::tool::Tool;
pub use crate::executor::block_on;
#[cfg(target_family = "wasm")]
pub use crate::host::component;
use crate::{Error, Result};

/// A type with an `#[agent_tools]` block, which alone implements this.
#[diagnostic::on_unimplemented(message = "`{Self}` has no `#[agent_tools]` block")]
pub trait Plugin {
    #[doc(hidden)]
    fn tools() -> Vec<Tool>;
    #[doc(hidden)]
    fn call(name: &str, arguments: Arguments) -> Result<Output>;
}

pub(crate) fn describe<P: Plugin>() -> Value {
    let mut description = json!({});
    description["tools"] = P::tools().into_iter().map(Tool::into_json).collect();
    description
}

pub(crate) fn call<P: Plugin>(name: &str, arguments: &str) -> Result<Output> {
    P::call(name, Arguments::parse(arguments)?)
}

pub fn unknown_tool(name: &str) -> Error {
    Error::msg(format_args!("this plugin has no tool named {name:?}"))
}

#[cfg(target_family = "wasm")]
#[doc(hidden)]
#[macro_export]
macro_rules! export_plugin {
    ($plugin:ty) => {
        const _: () = {
            type ToolcellExports = $crate::glue::component::Exports<$plugin>;
            $crate::glue::component::bindings::export_component!(ToolcellExports);
        };
    };
}

/// Exports nothing, and keeps the tools from counting as dead code.
#[cfg(not(target_family = "wasm"))]
#[doc(hidden)]
#[macro_export]
macro_rules! export_plugin {
    ($plugin:ty) => {
        const _: () = {
            let _ = <$plugin as $crate::glue::Plugin>::call;
        };
    };
}
