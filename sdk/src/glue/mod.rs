//! The code that `#[agent_tools]` expands to calls into this module. None of it is public API.
//!
//! The macro implements [`Plugin`]. That implementation describes each tool with [`Tool`], decodes
//! a call with [`Arguments`], gets its `self` from [`store`], and encodes the result with
//! [`Returns`].

mod arguments;
#[cfg(target_family = "wasm")]
pub mod component;
mod output;
mod plugin;
pub mod published;
mod state;
mod tool;

pub use self::arguments::{Argument, Arguments};
pub use self::output::{AnyValue, NeverFails, Output, Returns};
#[cfg(not(target_family = "wasm"))]
pub(crate) use self::plugin::describe;
pub use self::plugin::{Plugin, unknown_tool};
pub use self::state::{NoUnit, State, Store, store};
pub use self::tool::Tool;
pub use crate::executor::block_on;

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
